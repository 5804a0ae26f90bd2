"""The route for narrow heads or long sequences: it forms `z`, the outputs of layer 0's heads.

The residual stream at a position is its row's embedding plus `z @ W_O`, so every reading of it has
two parts: one from the table (`seen`) and one from `z` by way of `through`. Keys and values are
never formed. Instead the few queries are carried back to meet `z`, and `z` is mixed before it is
carried on to the logits.
"""

from .layer0 import add_score_gradients, head_pattern, look_up_pattern, plan_picks
from .layer1 import cross_entropy, match_backward, of_head
from .layout import Workspace
from .matrices import at
from .products import (
    ADD,
    CAUSAL_A,
    CAUSAL_C,
    DENSE,
    SET,
    clear,
    copy_rows,
    multiply,
    multiply_transposed,
    select_rows,
    transpose,
)
from .softmax import softmax, softmax_backward
from .vectors import stage


@stage
def run(w: Workspace, length: int, count: int, share: float) -> float:
    """One sequence, forward and backward. Returns its summed loss."""
    layer0(w, length)
    ask(w, count)
    attend(w, length, count)
    answer(w, length, count)
    loss = cross_entropy(w, count, share)
    answer_backward(w, length, count)
    attend_backward(w, length, count)
    ask_backward(w, count)
    layer0_backward(w, length)
    return loss


@stage
def begin_step(w: Workspace) -> None:
    clear(w.d_value_through_t, w.heads * w.logit_width, w.width)


@stage
def end_step(w: Workspace) -> None:
    transpose(at(w.d_through, 0, w.value1), w.d_value_through_t, w.heads * w.logit_width, w.width)


@stage
def layer0(w: Workspace, length: int) -> None:
    head = w.head_width
    plan_picks(w, length)
    for h in range(w.heads):
        look_up_pattern(w, h, length)
        z, values = at(w.z, 0, h * head), at(w.seen, 0, w.value0 + h * head)
        multiply(z, SET, head_pattern(w, h), values, length, head, length, CAUSAL_A, w.diagonal)


@stage
def layer0_backward(w: Workspace, length: int) -> None:
    head, reach = w.head_width, w.diagonal
    for h in range(w.heads):
        column, pattern = w.value0 + h * head, head_pattern(w, h)
        d_z, d_values = at(w.d_z, 0, h * head), at(w.d_seen, 0, column)
        multiply_transposed(d_values, ADD, pattern, d_z, length, head, length, CAUSAL_A, reach)
        transpose(w.seen_t, at(w.seen, 0, column), length, head)
        multiply(w.d_pattern, SET, d_z, w.seen_t, length, length, w.d_head, CAUSAL_C, reach)
        add_score_gradients(w, h, length)


@stage
def ask(w: Workspace, count: int) -> None:
    """The queries, and beside them the part of the logits that bypasses layer 1."""
    select_rows(w.scored_z, w.z, w.scored, count)
    n = w.width + w.logit_width
    copy_rows(w.asked, SET, at(w.scored_seen, 0, w.query1), count, n)
    through = at(w.through, 0, w.query1)
    multiply(w.asked, ADD, w.scored_z, through, count, n, w.width, DENSE, w.scored)


@stage
def ask_backward(w: Workspace, count: int) -> None:
    select_rows(w.d_scored_z, w.d_z, w.scored, count)
    n, width, none = w.width + w.logit_width, w.width, w.scored
    copy_rows(at(w.d_scored_seen, 0, w.query1), ADD, w.d_asked, count, n)
    d_through, through_t = at(w.d_through, 0, w.query1), at(w.through_t, w.query1, 0)
    multiply_transposed(d_through, ADD, w.scored_z, w.d_asked, width, n, count, DENSE, none)
    multiply(w.d_scored_z, ADD, w.d_asked, through_t, count, width, n, DENSE, none)


@stage
def attend(w: Workspace, length: int, count: int) -> None:
    heads, head, width, reach = w.heads, w.head_width, w.width, w.scored
    for h in range(heads):
        queries, through_t = at(w.asked, 0, h * head), at(w.through_t, w.key1 + h * head, 0)
        probe, scores = of_head(w, w.probe, h), of_head(w, w.attention, h)
        multiply(probe, SET, queries, through_t, count, width, w.d_head, DENSE, reach)
        transpose(w.seen_t, at(w.seen, 0, w.key1 + h * head), length, head)
        multiply(scores, SET, queries, w.seen_t, count, length, w.d_head, CAUSAL_C, reach)
    m, reach = count * heads, w.scored_by_head
    transpose(w.z_t, w.z, length, width)
    multiply(w.attention, ADD, w.probe, w.z_t, m, length, width, CAUSAL_C, reach)
    softmax(w.attention, m, length, reach, w.scale)


@stage
def attend_backward(w: Workspace, length: int, count: int) -> None:
    heads, head, width = w.heads, w.head_width, w.width
    m, reach = count * heads, w.scored_by_head
    softmax_backward(w.d_attention, w.attention, m, length, reach, w.scale)
    multiply(w.d_probe, SET, w.d_attention, w.z, m, width, length, CAUSAL_A, reach)
    # z served both as keys and as values. One product over interleaved rows adds the two up.
    multiply_transposed(
        w.d_z, SET, w.pair_weights, w.pair_vectors, length, width, 2 * m, CAUSAL_A, w.scored_by_pair
    )
    match_backward(w, SET, w.d_attention, w.seen, w.d_seen, length, count)
    for h in range(heads):
        column, d_probe = w.key1 + h * head, of_head(w, w.d_probe, h)
        queries, d_queries = at(w.asked, 0, h * head), at(w.d_asked, 0, h * head)
        through, d_through = at(w.through, 0, column), at(w.d_through, 0, column)
        multiply(d_queries, ADD, d_probe, through, count, head, width, DENSE, reach)
        multiply_transposed(d_through, ADD, d_probe, queries, width, head, count, DENSE, reach)


@stage
def answer(w: Workspace, length: int, count: int) -> None:
    """Add what the heads attend to into the logits."""
    heads, n, width, reach = w.heads, w.logit_width, w.width, w.scored
    logits = at(w.asked, 0, width)
    multiply(
        w.mixed, SET, w.attention, w.z, count * heads, width, length, CAUSAL_A, w.scored_by_head
    )
    for h in range(heads):
        values, through = at(w.seen, 0, w.value1 + h * n), at(w.through, 0, w.value1 + h * n)
        attention, mixed = of_head(w, w.attention, h), of_head(w, w.mixed, h)
        multiply(logits, ADD, attention, values, count, n, length, CAUSAL_A, reach)
        multiply(logits, ADD, mixed, through, count, n, width, DENSE, reach)


@stage
def answer_backward(w: Workspace, length: int, count: int) -> None:
    """All but the gradient of `z`, which `attend_backward` takes care of."""
    heads, n, width, reach = w.heads, w.logit_width, w.width, w.scored
    d_logits, live = at(w.d_asked, 0, width), w.vocabulary - 1
    for h in range(heads):
        column = w.value1 + h * n
        attention, d_attention = of_head(w, w.attention, h), of_head(w, w.d_attention, h)
        mixed, d_mixed = of_head(w, w.mixed, h), of_head(w, w.d_mixed, h)
        d_values, d_through_t = at(w.d_seen, 0, column), at(w.d_value_through_t, h * n, 0)
        multiply_transposed(d_values, ADD, attention, d_logits, length, n, count, CAUSAL_A, reach)
        multiply_transposed(d_through_t, ADD, d_logits, mixed, n, width, count, DENSE, reach)
        multiply(
            d_mixed, SET, d_logits, at(w.through_t, column, 0), count, width, live, DENSE, reach
        )
        transpose(w.seen_t, at(w.seen, 0, column), length, n)
        multiply(d_attention, SET, d_logits, w.seen_t, count, length, live, CAUSAL_C, reach)
    m, reach = count * heads, w.scored_by_head
    multiply(w.d_attention, ADD, w.d_mixed, w.z_t, m, length, width, CAUSAL_C, reach)
