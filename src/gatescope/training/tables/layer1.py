"""What both routes share of layer 1, which is computed at the scored positions only.

Attention *compares* a query with the keys, and then *collects* the values. Its backward pass is the
same two steps with the *sides* swapped: it compares the logits' gradient with the values, and then
collects the keys. Here are both steps for the features' own rows. A route adds what layer 0 wrote.
"""

import math

from .lanes import LANES
from .layout import Matrix, Workspace
from .matrices import at, paired, row
from .products import (
    ADD,
    CAUSAL_A,
    CAUSAL_C,
    SET,
    copy_rows,
    dot_rows,
    multiply,
    multiply_transposed,
    transpose,
)
from .softmax import softmax
from .stages import inlined, stage
from .vectors import lane_sum, load, splat, store

KEYS, VALUES = False, True

# Rows are dotted as they lie, unless they are short or meet many vectors. Transposing then pays.
_SHORT_ROW = 16
_FEW_VECTORS = 16


@inlined
def seen(w: Workspace) -> Matrix:
    """What the readers see of each position's two features."""
    return paired(w.table, w.table_rows)


@inlined
def d_seen(w: Workspace) -> Matrix:
    return paired(w.d_table, w.d_table_rows)


@inlined
def of_head(w: Workspace, m: Matrix, h: int) -> Matrix:
    """`m[h::heads]`, whose rows are listed again after all those of `m`."""
    return at(m, (w.heads + h) * w.positions, 0)


@inlined
def head_side(w: Workspace, side: bool, h: int) -> tuple[int, int, int]:
    """A head's first column in the table, its first in `asked`, and how many it has."""
    if side == VALUES:
        return w.value1 + h * w.logit_width, w.width, w.vocabulary - 1
    return w.key1 + h * w.head_width, h * w.head_width, w.d_head


@stage
def compare_rows(w: Workspace, side: bool, scores: Matrix, vectors: Matrix, rows: Matrix) -> None:
    count, length, (first, _, n) = w.count, w.length, head_side(w, side, 0)
    transposing = n <= _SHORT_ROW or count > _FEW_VECTORS
    if transposing:
        transpose(w.seen_t, SET, at(rows, 0, first), length, head_side(w, side, w.heads)[0] - first)
    for h in range(w.heads):
        column, own, _ = head_side(w, side, h)
        target, left, right = (
            of_head(w, scores, h),
            at(vectors, 0, own),
            at(w.seen_t, column - first, 0),
        )
        if transposing:
            multiply(target, SET, left, right, count, length, n, CAUSAL_C, w.scored)
        else:
            dot_rows(target, SET, left, at(rows, 0, column), count, length, n, w.scored)


@stage
def collect_rows(w: Workspace, side: bool, vectors: Matrix, weights: Matrix, rows: Matrix) -> None:
    for h in range(w.heads):
        column, own, n = head_side(w, side, h)
        target, right = at(vectors, 0, own), at(rows, 0, column)
        multiply(
            target, ADD, of_head(w, weights, h), right, w.count, n, w.length, CAUSAL_A, w.scored
        )


@stage
def credit_rows(w: Workspace, side: bool, vectors: Matrix, weights: Matrix, d_rows: Matrix) -> None:
    """The rows' gradient, from the weights that collected them and the vectors that met them."""
    for h in range(w.heads):
        column, own, n = head_side(w, side, h)
        target, left, right = at(d_rows, 0, column), of_head(w, weights, h), at(vectors, 0, own)
        multiply_transposed(target, ADD, left, right, w.length, n, w.count, CAUSAL_A, w.scored)


@stage
def cross_entropy(w: Workspace, share: float) -> float:
    """Return the summed loss, and set the logits' gradient for `share` times that."""
    logits, d_logits, last = at(w.asked, 0, w.width), at(w.d_asked, 0, w.width), w.vocabulary - 1
    for i in range(w.count):
        row(logits, i)[last] = 0  # the pivot's
    copy_rows(d_logits, logits, w.count, w.vocabulary)
    softmax(d_logits, w.count, 0, w.last_logit, 1.0)
    loss = 0.0
    for i in range(w.count):
        line, p, right = row(logits, i), row(d_logits, i), w.answers[i]
        # On a trained model p - 1 cancels to nothing, so sum the other probabilities instead.
        p_right, p[right], others = p[right], 0, splat(0)
        for j in range(0, w.vocabulary, LANES):
            others = others + load(p, j)
        wrong = lane_sum(others)
        if p_right > 1e-30:
            loss -= math.log1p(-wrong) if wrong < 0.5 else math.log(p_right)
        else:  # it may have underflowed, so measure from the likeliest token
            best = 0
            for j in range(w.vocabulary):
                best = j if p[j] > p[best] else best
            loss += line[best] - line[right] - math.log(p[best])
        for j in range(0, last, LANES):
            store(p, j, load(p, j) * splat(share))
        p[right], p[last] = -wrong * share, 0
    return loss
