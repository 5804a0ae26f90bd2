"""The route for wide heads and short sequences, on which layer 0's outputs are never formed.

For each head of layer 0, the table also holds what layer 1 would read if that head attended to the
row alone: its *carried* columns. The patterns mix those directly. Keys are too wide for that, so
each query meets the carried keys first, and only the resulting numbers, its *matches*, are mixed.
"""

from .layer0 import add_score_gradients, head_pattern, look_up_pattern, plan_picks
from .layer1 import cross_entropy, match_backward, of_head
from .layout import Matrix, Workspace
from .matrices import at
from .products import (
    ADD,
    CAUSAL_A,
    CAUSAL_C,
    DENSE,
    LOWER,
    SET,
    clear,
    copy_rows,
    dot_rows,
    multiply,
    multiply_transposed,
    select_rows,
    transpose,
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
        carried = at(_carried(w, w.table, h), 0, w.key1)
        values, through = at(w.table, 0, w.value0 + h * head), at(w.through, h * head, w.key1)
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
        carried, matches = _carried(w, w.seen, h), at(w.matches, 0, h * length)
        values, queries = at(carried, 0, w.value1), at(carried, 0, w.query1)
        transpose(w.seen_t, values, length, n)
        multiply(w.d_pattern, SET, w.d_values, w.seen_t, length, length, n, CAUSAL_C, square)
        select_rows(w.d_scored_pattern, w.d_pattern, scored, count)
        dot_rows(
            w.d_scored_pattern, ADD, w.d_asked, queries, count, length, asked, CAUSAL_C, scored
        )
        multiply_transposed(
            w.d_pattern, ADD, w.d_attention, matches, length, length, m, LOWER, w.scored_by_head
        )
        add_score_gradients(w, h, length)


@stage
def _match(w: Workspace, matches: Matrix, seen: Matrix, length: int, count: int) -> None:
    """Each query times the `key1` columns of each row of `seen`."""
    head = w.head_width
    for h in range(w.heads):
        queries, keys = at(w.asked, 0, h * head), at(seen, 0, w.key1 + h * head)
        dot_rows(
            of_head(w, matches, h), SET, queries, keys, count, length, head, CAUSAL_C, w.scored
        )


@stage
def attend(w: Workspace, length: int, count: int) -> None:
    m, reach = count * w.heads, w.scored_by_head
    _match(w, w.attention, w.seen, length, count)
    for h in range(w.heads):
        matches = at(w.matches, 0, h * length)
        _match(w, matches, _carried(w, w.seen, h), length, count)
        dot_rows(w.attention, ADD, matches, head_pattern(w, h), m, length, length, LOWER, reach)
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
    d_logits, n, reach = at(w.d_asked, 0, w.width), w.logit_width, w.scored
    for h in range(w.heads):
        attention, d_attention = of_head(w, w.attention, h), of_head(w, w.d_attention, h)
        d_values = at(w.d_values, 0, h * n)
        multiply_transposed(d_values, SET, attention, d_logits, length, n, count, CAUSAL_A, reach)
        dot_rows(
            d_attention, SET, d_logits, at(w.values, 0, h * n), count, length, n, CAUSAL_C, reach
        )
