"""The route for narrow heads or long sequences: it forms `z`, the outputs of layer 0's heads.

The residual stream at a position is its features plus `z @ W_O`, so every reading of it has two
parts: one from the table (`seen`) and one from `z` by way of `through`. Keys and values are never
formed. Instead the few queries are carried back to meet `z`, and `z` is mixed before it is carried
on to the logits.
"""

from .layer0 import add_score_gradients, find_pattern, head_pattern
from .layer1 import head_side, of_head
from .layout import Matrix, Workspace
from .matrices import at
from .products import (
    ADD,
    CAUSAL_A,
    CAUSAL_C,
    DENSE,
    SET,
    gather,
    multiply,
    multiply_transposed,
    scatter,
    transpose,
)
from .stages import stage


@stage
def layer0(w: Workspace) -> None:
    """Find `z`, and add its part of the queries and of the direct logits."""
    head, length, n = w.head_width, w.length, w.width + w.vocabulary - 1
    for h in range(w.heads):
        find_pattern(w, h)
        z, values = at(w.z, 0, h * head), at(w.seen, 0, w.value0 + h * head)
        multiply(z, SET, head_pattern(w, h), values, length, w.d_head, length, CAUSAL_A, w.diagonal)
    transpose(w.did_t, w.z, length, w.width)
    gather(w.picked, w.z, w.scored, w.count, w.width)
    through = at(w.through, 0, w.query1)
    multiply(w.asked, ADD, w.picked, through, w.count, n, w.width, DENSE, w.scored)


@stage
def compare(w: Workspace, side: bool, scores: Matrix, vectors: Matrix, probes: Matrix) -> None:
    """`probes = vectors @ through.T`, and `scores += probes @ z.T`."""
    count, width, reach = w.count, w.width, w.scored
    for h in range(w.heads):
        column, own, n = head_side(w, side, h)
        probe, through_t = of_head(w, probes, h), at(w.through_t, column, 0)
        multiply(probe, SET, at(vectors, 0, own), through_t, count, width, n, DENSE, reach)
        target = of_head(w, scores, h)
        multiply(target, ADD, probe, w.did_t, count, w.length, width, CAUSAL_C, reach)


@stage
def collect(w: Workspace, side: bool, vectors: Matrix, weights: Matrix, mixed: Matrix) -> None:
    """`mixed = weights @ z`, and `vectors += mixed @ through`."""
    count, width, reach = w.count, w.width, w.scored
    for h in range(w.heads):
        column, own, n = head_side(w, side, h)
        mix, through = of_head(w, mixed, h), at(w.through, 0, column)
        multiply(mix, SET, of_head(w, weights, h), w.z, count, width, w.length, CAUSAL_A, reach)
        multiply(at(vectors, 0, own), ADD, mix, through, count, n, width, DENSE, reach)


@stage
def credit(w: Workspace, side: bool, vectors: Matrix, mixed: Matrix) -> None:
    """`d_through += mixed.T @ vectors`."""
    for h in range(w.heads):
        column, own, n = head_side(w, side, h)
        target, left, right = at(w.d_through, 0, column), of_head(w, mixed, h), at(vectors, 0, own)
        multiply_transposed(target, ADD, left, right, w.width, n, w.count, DENSE, w.scored)


@stage
def layer0_backward(w: Workspace) -> None:
    head, width, length, count, reach = w.head_width, w.width, w.length, w.count, w.scored
    for h in range(2 * w.heads):  # z served as values, and then as keys
        weights, vectors = of_head(w, w.attention, h), of_head(w, w.d_mixed, h)
        multiply_transposed(w.d_z, h > 0, weights, vectors, length, width, count, CAUSAL_A, reach)
    n = width + w.vocabulary - 1
    d_through, through_t = at(w.d_through, 0, w.query1), at(w.through_t, w.query1, 0)
    multiply_transposed(d_through, ADD, w.picked, w.d_asked, width, n, count, DENSE, reach)
    multiply(w.d_picked, SET, w.d_asked, through_t, count, width, n, DENSE, reach)
    scatter(w.d_z, w.d_picked, reach, count, width)
    transpose(w.seen_t, at(w.seen, 0, w.value0), length, width)
    for h in range(w.heads):
        column, pattern, reach = w.value0 + h * head, head_pattern(w, h), w.diagonal
        d_z, d_values = at(w.d_z, 0, h * head), at(w.d_seen, 0, column)
        multiply_transposed(d_values, ADD, pattern, d_z, length, w.d_head, length, CAUSAL_A, reach)
        values_t = at(w.seen_t, h * head, 0)
        multiply(w.d_pattern, SET, d_z, values_t, length, length, w.d_head, CAUSAL_C, reach)
        add_score_gradients(w, h)
