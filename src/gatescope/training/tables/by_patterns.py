"""The route for wide heads and short sequences, on which layer 0's outputs are never formed.

For each head of layer 0, the table also holds what layer 1 would read if that head attended to the
feature alone: its *carried* columns. A query meets the carried keys first, and the patterns mix the
resulting numbers. Layer 1's attention goes back through the patterns first, and only then collects
the carried values. So nothing wide is computed for a position that is not scored.
"""

from .lanes import LANES
from .layer0 import add_score_gradients, find_pattern, head_pattern
from .layer1 import collect_rows, compare_rows, credit_rows, of_head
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
    gather,
    multiply,
    multiply_transposed,
    scatter,
    transpose,
)
from .stages import inlined, stage


@inlined
def _carried(w: Workspace, table: Matrix, h: int) -> Matrix:
    """Shifted so that `key1`, `value1` and `query1` name head `h`'s carried columns."""
    return at(table, 0, (h + 1) * (w.columns - w.key1))


@stage
def begin_step(w: Workspace) -> None:
    head, late, none = w.head_width, w.columns - w.key1, w.diagonal
    for h in range(w.heads):
        carried = at(_carried(w, w.table, h), 0, w.key1)
        values, through = at(w.table, 0, w.value0 + h * head), at(w.through, h * head, w.key1)
        multiply(carried, SET, values, through, w.features, late, head, DENSE, none)


@stage
def end_step(w: Workspace) -> None:
    head, late, rows, none = w.head_width, w.columns - w.key1, w.features, w.diagonal
    for h in range(w.heads):
        d_carried, column = at(_carried(w, w.d_table, h), 0, w.key1), w.value0 + h * head
        values, d_values = at(w.table, 0, column), at(w.d_table, 0, column)
        through_t, d_through = at(w.through_t, w.key1, h * head), at(w.d_through, h * head, w.key1)
        multiply(d_values, SET, d_carried, through_t, rows, head, late, DENSE, none)
        multiply_transposed(d_through, SET, values, d_carried, head, late, rows, DENSE, none)


@stage
def layer0(w: Workspace) -> None:
    """Find the patterns, and add their part of the queries and of the direct logits."""
    length, n = w.length, w.width + w.vocabulary - 1
    for h in range(w.heads):
        find_pattern(w, h)
        pattern, queries = head_pattern(w, h), at(_carried(w, w.seen, h), 0, w.query1)
        for i in range(0, length, LANES):
            transpose(at(w.did_t, h * w.span, i), at(pattern, i, 0), LANES, i + LANES)
        picked = at(w.picked, 0, h * w.span)
        gather(picked, pattern, w.scored, w.count, length)
        multiply(w.asked, ADD, picked, queries, w.count, n, length, CAUSAL_A, w.scored)


@stage
def compare(w: Workspace, side: bool, scores: Matrix, vectors: Matrix, probes: Matrix) -> None:
    """For each head of layer 0: `probes = vectors @ carried.T`; `scores += probes @ pattern.T`."""
    for h in range(w.heads):
        own, pattern_t = at(probes, 0, h * w.span), at(w.did_t, h * w.span, 0)
        compare_rows(w, side, own, vectors, _carried(w, w.seen, h))
        for late in range(w.heads):
            target, probe = of_head(w, scores, late), of_head(w, own, late)
            multiply(target, ADD, probe, pattern_t, w.count, w.length, w.length, UPPER, w.scored)


@stage
def collect(w: Workspace, side: bool, vectors: Matrix, weights: Matrix, mixed: Matrix) -> None:
    """For each head of layer 0: `mixed = weights @ pattern`; `vectors += mixed @ carried`."""
    for h in range(w.heads):
        own, pattern = at(mixed, 0, h * w.span), head_pattern(w, h)
        for late in range(w.heads):
            mix, left = of_head(w, own, late), of_head(w, weights, late)
            multiply(mix, SET, left, pattern, w.count, w.length, w.length, LOWER, w.scored)
        collect_rows(w, side, vectors, own, _carried(w, w.seen, h))


@stage
def credit(w: Workspace, side: bool, vectors: Matrix, mixed: Matrix) -> None:
    """For each head of layer 0: `d_carried += mixed.T @ vectors`."""
    for h in range(w.heads):
        credit_rows(w, side, vectors, at(mixed, 0, h * w.span), _carried(w, w.d_seen, h))


@stage
def layer0_backward(w: Workspace) -> None:
    length, count, n, reach = w.length, w.count, w.width + w.vocabulary - 1, w.scored
    for h in range(w.heads):
        # The pattern served values and keys, and then queries.
        d_pattern, probes = w.d_pattern, at(w.d_mixed, 0, h * w.span)
        for late in range(2 * w.heads):
            left, right, add = of_head(w, w.attention, late), of_head(w, probes, late), late > 0
            multiply_transposed(d_pattern, add, left, right, length, length, count, LOWER, reach)
        picked, d_queries = at(w.picked, 0, h * w.span), at(_carried(w, w.d_seen, h), 0, w.query1)
        multiply_transposed(d_queries, ADD, picked, w.d_asked, length, n, count, CAUSAL_A, reach)
        transpose(w.seen_t, at(_carried(w, w.seen, h), 0, w.query1), length, n)
        multiply(w.d_picked, SET, w.d_asked, w.seen_t, count, length, n, CAUSAL_C, reach)
        scatter(w.d_pattern, w.d_picked, reach, count, length)
        add_score_gradients(w, h)
