"""The route for wide heads and short sequences, on which layer 0's outputs are never formed.

For each head of layer 0, the table also holds what layer 1 would read if that head attended to the
row alone: its *carried* columns. The patterns mix those directly. Keys are too wide for that, so
each query meets the carried keys first, and only the resulting numbers, its *matches*, are mixed.
"""

from .layer0 import add_score_gradients, head_pattern, look_up_pattern, plan_picks
from .layer1 import cross_entropy, match, match_backward, of_head
from .layout import Matrix, Workspace
from .matrices import at
from .products import (
    ADD,
    CAUSAL_A,
    CAUSAL_C,
    DENSE,
    LOWER,
    SET,
    UPPER,
    clear,
    copy_rows,
    multiply,
    multiply_transposed,
    select_rows,
    transpose,
    transpose_lower,
)
from .softmax import softmax, softmax_backward
from .vectors import LANES, stage


@stage
def run(w: Workspace, length: int, count: int, share: float) -> float:
    """One sequence, forward and backward. Returns its summed loss."""
    gather(w, length, count)
    attend(w, length, count)
    answer(w, length, count)
    loss = cross_entropy(w, count, share)
    answer_backward(w, length, count)
    attend_backward(w, length, count)
    gather_backward(w, length, count)
    return loss


@stage
def begin_step(w: Workspace) -> None:
    head, late, none = w.head_width, w.columns - w.key1, w.diagonal
    for h in range(w.heads):
        carried, values = (
            at(_carried(w, w.table, h), 0, w.key1),
            at(w.table, 0, w.value0 + h * head),
        )
        through = at(w.through, h * head, w.key1)
        multiply(carried, SET, values, through, w.rows, late, head, DENSE, none)
    # Matches beyond a query's reach are multiplied by zero, so none may be an earlier run's NaN.
    clear(w.matches, w.heads * w.positions, w.heads * ((w.positions + LANES - 1) & -LANES))


@stage
def end_step(w: Workspace) -> None:
    head, late, rows, none = w.head_width, w.columns - w.key1, w.rows, w.diagonal
    for h in range(w.heads):
        d_carried, column = at(_carried(w, w.d_table, h), 0, w.key1), w.value0 + h * head
        values, d_values = at(w.table, 0, column), at(w.d_table, 0, column)
        through_t, d_through = at(w.through_t, w.key1, h * head), at(w.d_through, h * head, w.key1)
        multiply(d_values, SET, d_carried, through_t, rows, head, late, DENSE, none)
        multiply_transposed(d_through, SET, values, d_carried, head, late, rows, DENSE, none)


@stage
def _carried(w: Workspace, table: Matrix, h: int) -> Matrix:
    """Shifted so that `key1`, `value1` and `query1` name head `h`'s carried columns."""
    return at(table, 0, (h + 1) * (w.columns - w.key1))


@stage
def gather(w: Workspace, length: int, count: int) -> None:
    """Layer 1's values and queries, and the part of the logits that bypasses it."""
    n, asked = w.heads * w.logit_width, w.width + w.logit_width
    copy_rows(w.values, SET, at(w.seen, 0, w.value1), length, n)
    copy_rows(w.asked, SET, at(w.scored_seen, 0, w.query1), count, asked)
    plan_picks(w, length)
    for h in range(w.heads):
        look_up_pattern(w, h, length)
        pattern, carried = head_pattern(w, h), _carried(w, w.seen, h)
        values, queries = at(carried, 0, w.value1), at(carried, 0, w.query1)
        multiply(w.values, ADD, pattern, values, length, n, length, CAUSAL_A, w.diagonal)
        select_rows(w.scored_pattern, pattern, w.scored, count)
        multiply(w.asked, ADD, w.scored_pattern, queries, count, asked, length, CAUSAL_A, w.scored)


@stage
def gather_backward(w: Workspace, length: int, count: int) -> None:
    n, asked, m = w.heads * w.logit_width, w.width + w.logit_width, count * w.heads
    square, scored = w.diagonal, w.scored
    copy_rows(at(w.d_seen, 0, w.value1), ADD, w.d_values, length, n)
    copy_rows(at(w.d_scored_seen, 0, w.query1), ADD, w.d_asked, count, asked)
    for h in range(w.heads):
        pattern, d_carried = head_pattern(w, h), _carried(w, w.d_seen, h)
        d_values, d_queries = at(d_carried, 0, w.value1), at(d_carried, 0, w.query1)
        multiply_transposed(d_values, ADD, pattern, w.d_values, length, n, length, CAUSAL_A, square)
        select_rows(w.scored_pattern, pattern, scored, count)
        multiply_transposed(
            d_queries, ADD, w.scored_pattern, w.d_asked, length, asked, count, CAUSAL_A, scored
        )
        # The pattern served values, queries and keys.
        transpose(w.seen_t, at(_carried(w, w.seen, h), 0, w.value1), length, n + asked)
        multiply(w.d_pattern, SET, w.d_values, w.seen_t, length, length, n, CAUSAL_C, square)
        select_rows(w.d_scored_pattern, w.d_pattern, scored, count)
        queries_t, matches = at(w.seen_t, n, 0), at(w.matches, 0, h * length)
        multiply(
            w.d_scored_pattern, ADD, w.d_asked, queries_t, count, length, asked, CAUSAL_C, scored
        )
        multiply_transposed(
            w.d_pattern, ADD, w.d_attention, matches, length, length, m, LOWER, w.scored_by_head
        )
        add_score_gradients(w, h, length)


@stage
def attend(w: Workspace, length: int, count: int) -> None:
    m, reach = count * w.heads, w.scored_by_head
    match(w, w.attention, w.seen, length, count)
    for h in range(w.heads):
        matches = at(w.matches, 0, h * length)
        match(w, matches, _carried(w, w.seen, h), length, count)
        transpose_lower(w.pattern_t, head_pattern(w, h), length)
        multiply(w.attention, ADD, matches, w.pattern_t, m, length, length, UPPER, reach)
    softmax(w.attention, m, length, reach, w.scale)


@stage
def attend_backward(w: Workspace, length: int, count: int) -> None:
    m, reach = count * w.heads, w.scored_by_head
    softmax_backward(w.d_attention, w.attention, m, length, reach, w.scale)
    match_backward(w, SET, w.d_attention, w.seen, w.d_seen, length, count)
    for h in range(w.heads):
        multiply(
            w.d_matches, SET, w.d_attention, head_pattern(w, h), m, length, length, LOWER, reach
        )
        seen, d_seen = _carried(w, w.seen, h), _carried(w, w.d_seen, h)
        match_backward(w, ADD, w.d_matches, seen, d_seen, length, count)


@stage
def answer(w: Workspace, length: int, count: int) -> None:
    logits, n = at(w.asked, 0, w.width), w.logit_width
    for h in range(w.heads):
        attention, values = of_head(w, w.attention, h), at(w.values, 0, h * n)
        multiply(logits, ADD, attention, values, count, n, length, CAUSAL_A, w.scored)


@stage
def answer_backward(w: Workspace, length: int, count: int) -> None:
    d_logits, n, live, reach = at(w.d_asked, 0, w.width), w.logit_width, w.vocabulary - 1, w.scored
    for h in range(w.heads):
        attention, d_attention = of_head(w, w.attention, h), of_head(w, w.d_attention, h)
        d_values = at(w.d_values, 0, h * n)
        multiply_transposed(d_values, SET, attention, d_logits, length, n, count, CAUSAL_A, reach)
        transpose(w.seen_t, at(w.values, 0, h * n), length, n)
        multiply(d_attention, SET, d_logits, w.seen_t, count, length, live, CAUSAL_C, reach)
