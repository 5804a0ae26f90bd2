"""What both routes share of layer 1, which is computed at the scored positions only.

Attention *compares* a query with the keys, and then *collects* the values. Its backward pass is the
same two steps with the *sides* swapped: it compares the outputs' gradient with the values, and then
collects the keys. Here are both steps for the features' own rows. A route adds what layer 0 wrote.
"""

from .layout import Matrix, Workspace
from .matrices import at
from .products import ADD, CAUSAL_A, CAUSAL_C, SET, multiply, multiply_transposed, transpose
from .stages import inlined, stage

KEYS, VALUES = False, True


@inlined
def of_head(w: Workspace, m: Matrix, h: int) -> Matrix:
    return at(m, h * w.positions, 0)


@inlined
def head_side(w: Workspace, side: bool, h: int) -> tuple[int, int, int]:
    """A head's first column in the table, its first in `asked`, and how many it has."""
    if side == KEYS:
        return w.key1 + h * w.head_width, h * w.head_width, w.d_head
    if w.folded:
        return w.value1 + h * w.logit_width, w.width, w.vocabulary - 1
    return w.value1 + h * w.head_width, w.outputs + h * w.head_width, w.d_head


@stage
def compare_rows(w: Workspace, side: bool, scores: Matrix, vectors: Matrix, rows: Matrix) -> None:
    """Set `scores` to the vectors times one side's keys or values, as `rows` has them."""
    first, end = head_side(w, side, 0)[0], head_side(w, side, w.heads)[0]
    transpose(w.seen_t, at(rows, 0, first), w.length, end - first)
    for h in range(w.heads):
        column, own, n = head_side(w, side, h)
        target, left = of_head(w, scores, h), at(vectors, 0, own)
        right = at(w.seen_t, column - first, 0)
        multiply(target, SET, left, right, w.count, w.length, n, CAUSAL_C, w.scored)


@stage
def collect_rows(w: Workspace, side: bool, vectors: Matrix, weights: Matrix, rows: Matrix) -> None:
    """Add one side's keys or values in `rows`, so weighted, to `vectors`."""
    for h in range(w.heads):
        column, own, n = head_side(w, side, h)
        target, left, right = at(vectors, 0, own), of_head(w, weights, h), at(rows, 0, column)
        multiply(target, ADD, left, right, w.count, n, w.length, CAUSAL_A, w.scored)


@stage
def credit_rows(w: Workspace, side: bool, vectors: Matrix, weights: Matrix, d_rows: Matrix) -> None:
    """The rows' gradient, from the weights that collected them and the vectors that met them."""
    for h in range(w.heads):
        column, own, n = head_side(w, side, h)
        target, left, right = at(d_rows, 0, column), of_head(w, weights, h), at(vectors, 0, own)
        multiply_transposed(target, ADD, left, right, w.length, n, w.count, CAUSAL_A, w.scored)
