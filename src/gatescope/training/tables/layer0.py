"""Layer 0 for one sequence. Its patterns are looked up, and its output stops short of W_O."""

import numpy as np

from .layout import Matrix, Workspace
from .matrices import at, row
from .products import (
    ADD,
    CAUSAL_A,
    CAUSAL_C,
    SET,
    multiply,
    multiply_transposed,
    transpose,
)
from .softmax import expectations, softmax
from .vectors import LANES, fma, gather, lane_sum, load, scatter_add, splat, stage, store

# A row of the affinity table is scaled to suit its likeliest key, which a sequence may lack. When
# the keys that it has sum to less than this, underflow may have eaten some that matter.
SMALLEST_SUM = np.float32(1e-20)


@stage
def _head_pattern(w: Workspace, h: int) -> Matrix:
    return at(w.pattern, h * ((w.positions + LANES - 1) & -LANES), 0)


@stage
def _recompute_pattern(w: Workspace, h: int, query: int) -> None:
    """One query's pattern by an ordinary softmax."""
    scores, start = at(_head_pattern(w, h), query, 0), h * w.head_width
    for key in range(query + 1):
        q, k, total = row(w.seen, query), row(at(w.seen, 0, w.key0), key), splat(0)
        for j in range(start, start + w.head_width, LANES):
            total = fma(load(q, j), load(k, j), total)
        row(scores, 0)[key] = lane_sum(total)
    w.reach_of_one[0] = query
    softmax(w, scores, 1, 0, w.reach_of_one, w.scale)
    w.fallbacks += 1


@stage
def look_up_pattern(w: Workspace, h: int, length: int) -> None:
    pattern, affinity = _head_pattern(w, h), at(w.affinity, h * (w.rows + 1), 0)
    sequence, sums = w.sequence, w.sums
    for i in range(length):
        line, source, total = row(pattern, i), row(affinity, sequence[i]), splat(0)
        for j in range(0, i + 1, LANES):
            weight = gather(source, sequence, j)  # later keys have zeros in the table
            store(line, j, weight)
            total = total + weight
        sums[i] = lane_sum(total)
    for i in range(length):
        if sums[i] < SMALLEST_SUM:
            _recompute_pattern(w, h, i)
        else:
            line, share = row(pattern, i), splat(np.float32(1) / sums[i])
            for j in range(0, i + 1, LANES):
                store(line, j, load(line, j) * share)


@stage
def add_score_gradients(w: Workspace, h: int, length: int) -> None:
    """Take `d_pattern` back through the softmax, and add it into the table of score gradients."""
    pattern, d_scores = _head_pattern(w, h), at(w.d_scores, h * (w.rows + 1), 0)
    sequence, scale = w.sequence, splat(w.scale)
    expectations(w, w.d_pattern, pattern, length, w.diagonal)
    for i in range(length):
        line, weights, mean = row(w.d_pattern, i), row(pattern, i), splat(w.totals[i])
        target = row(d_scores, sequence[i])
        for j in range(0, i + 1, LANES):
            scatter_add(target, sequence, j, (load(line, j) - mean) * load(weights, j) * scale)


@stage
def layer0(w: Workspace, length: int) -> None:
    head = w.head_width
    for h in range(w.heads):
        look_up_pattern(w, h, length)
        z, values = at(w.z, 0, h * head), at(w.seen, 0, w.value0 + h * head)
        multiply(z, SET, _head_pattern(w, h), values, length, head, length, CAUSAL_A, w.diagonal)


@stage
def layer0_backward(w: Workspace, length: int) -> None:
    head, reach = w.head_width, w.diagonal
    for h in range(w.heads):
        column = w.value0 + h * head
        d_z, d_values, pattern = (
            at(w.d_z, 0, h * head),
            at(w.d_seen, 0, column),
            _head_pattern(w, h),
        )
        multiply_transposed(d_values, ADD, pattern, d_z, length, head, length, CAUSAL_A, reach)
        transpose(w.seen_t, at(w.seen, 0, column), length, head)
        multiply(w.d_pattern, SET, d_z, w.seen_t, length, length, w.d_head, CAUSAL_C, reach)
        add_score_gradients(w, h, length)
