"""Layer 1 and the loss for one sequence, at its `count` scored positions only.

The residual stream at a position is its row's embedding plus `z @ W_O`, so every reading of it has
two parts: one from the table (`seen`) and one from `z` by way of `through`. Keys and values are
never formed. Instead the few queries are carried back to meet `z`, and `z` is mixed before it is
carried on to the logits.
"""

import math

from .layout import Matrix, Workspace
from .matrices import at, row
from .products import (
    ADD,
    CAUSAL_A,
    CAUSAL_C,
    DENSE,
    SET,
    copy_rows,
    multiply,
    multiply_transposed,
    transpose,
)
from .softmax import softmax, softmax_backward
from .vectors import stage


@stage
def _of_head(w: Workspace, m: Matrix, h: int) -> Matrix:
    """`m[h::heads]`, whose rows are listed again after all those of `m`."""
    return at(m, (w.heads + h) * w.positions, 0)


@stage
def ask(w: Workspace, count: int) -> None:
    """The queries, and beside them the part of the logits that bypasses layer 1."""
    n = w.width + w.logit_width
    copy_rows(w.asked, SET, at(w.scored_seen, 0, w.query1), count, n)
    through = at(w.through, 0, w.query1)
    multiply(w.asked, ADD, w.scored_z, through, count, n, w.width, DENSE, w.scored)


@stage
def ask_backward(w: Workspace, count: int) -> None:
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
        probe, scores = _of_head(w, w.probe, h), _of_head(w, w.attention, h)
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
    reach = w.scored
    for h in range(heads):
        column = w.key1 + h * head
        d_probe, d_scores = _of_head(w, w.d_probe, h), _of_head(w, w.d_attention, h)
        queries, d_queries = at(w.asked, 0, h * head), at(w.d_asked, 0, h * head)
        keys, d_keys = at(w.seen, 0, column), at(w.d_seen, 0, column)
        through, d_through = at(w.through, 0, column), at(w.d_through, 0, column)
        multiply(d_queries, SET, d_scores, keys, count, head, length, CAUSAL_A, reach)
        multiply(d_queries, ADD, d_probe, through, count, head, width, DENSE, reach)
        multiply_transposed(d_keys, ADD, d_scores, queries, length, head, count, CAUSAL_A, reach)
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
        attention, mixed = _of_head(w, w.attention, h), _of_head(w, w.mixed, h)
        multiply(logits, ADD, attention, values, count, n, length, CAUSAL_A, reach)
        multiply(logits, ADD, mixed, through, count, n, width, DENSE, reach)


@stage
def answer_backward(w: Workspace, length: int, count: int) -> None:
    """All but the gradient of `z`, which `attend_backward` takes care of."""
    heads, n, width, reach = w.heads, w.logit_width, w.width, w.scored
    d_logits, live = at(w.d_asked, 0, width), w.vocabulary - 1
    for h in range(heads):
        column = w.value1 + h * n
        attention, d_attention = _of_head(w, w.attention, h), _of_head(w, w.d_attention, h)
        mixed, d_mixed = _of_head(w, w.mixed, h), _of_head(w, w.d_mixed, h)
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


@stage
def cross_entropy(w: Workspace, count: int, share: float) -> float:
    """Return the summed loss, and set the logits' gradient for `share` times that."""
    logits, d_logits, last = at(w.asked, 0, w.width), at(w.d_asked, 0, w.width), w.vocabulary - 1
    for i in range(count):
        row(logits, i)[last] = 0  # the pivot's
    copy_rows(d_logits, SET, logits, count, w.vocabulary)
    softmax(d_logits, count, 0, w.last_logit, 1.0)
    loss = 0.0
    for i in range(count):
        line, p, right = row(logits, i), row(d_logits, i), w.answers[i]
        # On a trained model p - 1 cancels to nothing, so sum the other probabilities instead.
        p_right, p[right], wrong = p[right], 0, 0.0
        for j in range(last + 1):
            wrong += p[j]
        if p_right > 1e-30:
            loss -= math.log1p(-wrong) if wrong < 0.5 else math.log(p_right)
        else:  # it may have underflowed, so measure from the likeliest token
            best = 0
            for j in range(last + 1):
                best = j if p[j] > p[best] else best
            loss += line[best] - line[right] - math.log(p[best])
        p[right], p[last] = -wrong, 0
        for j in range(last):
            p[j] *= share
    return loss
