"""The route for narrow heads or long sequences: it forms `z`, the outputs of layer 0's heads.

The residual stream at a position is its features plus `z @ W_O`, so every reading of it has two
parts: one from the table (`seen`) and one from `z` by way of `through`. Keys and values are never
formed. Instead the few queries are carried back to meet `z`, and `z` is mixed before it is carried
on to the logits.
"""

from .layer0 import add_score_gradients, find_pattern, head_pattern
from .layer1 import d_seen, head_side, of_head, seen
from .layout import Matrix, Workspace
from .matrices import at
from .products import (
    ADD,
    CAUSAL_A,
    CAUSAL_C,
    DENSE,
    SET,
    multiply,
    multiply_transposed,
    pick_rows,
    transpose,
)
from .stages import stage


@stage
def layer0(w: Workspace) -> None:
    """Find `z`, and add its part of the queries and of the direct logits."""
    head, length, n = w.head_width, w.length, w.width + w.logit_width
    for h in range(w.heads):
        find_pattern(w, h)
        z, values = at(w.z, 0, h * head), at(seen(w), 0, w.value0 + h * head)
        multiply(z, SET, head_pattern(w, h), values, length, head, length, CAUSAL_A, w.diagonal)
    transpose(w.did_t, SET, w.z, length, w.width)
    picked = pick_rows(w, w.z, w.scored, w.count)
    through = at(w.through, 0, w.query1)
    multiply(w.asked, ADD, picked, through, w.count, n, w.width, DENSE, w.scored)


@stage
def compare(w: Workspace, side: bool, scores: Matrix, vectors: Matrix, probes: Matrix) -> None:
    """`probes = vectors @ through.T`, and `scores += probes @ z.T`."""
    for h in range(w.heads):
        column, own, n = head_side(w, side, h)
        probe, through_t = of_head(w, probes, h), at(w.through_t, column, 0)
        multiply(probe, SET, at(vectors, 0, own), through_t, w.count, w.width, n, DENSE, w.scored)
    m, reach = w.count * w.heads, w.scored_by_head
    multiply(scores, ADD, probes, w.did_t, m, w.length, w.width, CAUSAL_C, reach)


@stage
def collect(w: Workspace, side: bool, vectors: Matrix, weights: Matrix, mixed: Matrix) -> None:
    """`mixed = weights @ z`, and `vectors += mixed @ through`."""
    m, reach = w.count * w.heads, w.scored_by_head
    multiply(mixed, SET, weights, w.z, m, w.width, w.length, CAUSAL_A, reach)
    for h in range(w.heads):
        column, own, n = head_side(w, side, h)
        target, through = at(vectors, 0, own), at(w.through, 0, column)
        multiply(target, ADD, of_head(w, mixed, h), through, w.count, n, w.width, DENSE, reach)


@stage
def credit(w: Workspace, side: bool, vectors: Matrix, mixed: Matrix) -> None:
    """`d_through += mixed.T @ vectors`."""
    for h in range(w.heads):
        column, own, n = head_side(w, side, h)
        target, left, right = at(w.d_through, 0, column), of_head(w, mixed, h), at(vectors, 0, own)
        multiply_transposed(target, ADD, left, right, w.width, n, w.count, DENSE, w.scored)


@stage
def layer0_backward(w: Workspace) -> None:
    head, width, length, count = w.head_width, w.width, w.length, w.count
    # z served both as keys and as values. One product over interleaved rows adds the two up.
    pairs, reach = 2 * count * w.heads, w.scored_by_pair
    weights, vectors = w.pair_weights, w.pair_vectors
    multiply_transposed(w.d_z, SET, weights, vectors, length, width, pairs, CAUSAL_A, reach)
    n, reach = width + w.logit_width, w.diagonal
    d_through, through_t = at(w.d_through, 0, w.query1), at(w.through_t, w.query1, 0)
    picked = pick_rows(w, w.z, w.scored, count)
    multiply_transposed(d_through, ADD, picked, w.d_asked, width, n, count, DENSE, reach)
    picked = pick_rows(w, w.d_z, w.scored, count)
    multiply(
        picked, ADD, w.d_asked, through_t, count, width, width + w.vocabulary - 1, DENSE, reach
    )
    transpose(w.seen_t, SET, at(seen(w), 0, w.value0), length, width)
    for h in range(w.heads):
        column, pattern = w.value0 + h * head, head_pattern(w, h)
        d_z, d_values = at(w.d_z, 0, h * head), at(d_seen(w), 0, column)
        multiply_transposed(d_values, ADD, pattern, d_z, length, head, length, CAUSAL_A, reach)
        values_t = at(w.seen_t, h * head, 0)
        multiply(w.d_pattern, SET, d_z, values_t, length, length, w.d_head, CAUSAL_C, reach)
        add_score_gradients(w, h)
