"""The softmax of a causal matrix's rows, and its gradient. Both work in place."""

import math

from .layout import Indices, Matrix, Workspace
from .matrices import row
from .vectors import (
    LANES,
    exp,
    fma,
    keep_through,
    lane_max,
    lane_sum,
    load,
    maximum,
    splat,
    stage,
    store,
)


@stage
def softmax(w: Workspace, scores: Matrix, m: int, n: int, reach: Indices, scale: float) -> None:
    """Softmax `scale * scores[i, : reach[i] + 1]`, and zero the rest of the first `n` columns.

    Leaves each row's maximum in `w.tops` and its sum of exponentials in `w.totals`. There are three
    passes so that the processor can overlap neighbouring rows.
    """
    tops, totals = w.tops, w.totals
    for i in range(m):
        line, last = row(scores, i), reach[i] & -LANES
        top = keep_through(load(line, last), reach[i] - last, -math.inf)
        store(line, last, top)
        for j in range(0, last, LANES):
            top = maximum(top, load(line, j))
        tops[i] = lane_max(top)
    for i in range(m):
        line, top, total = row(scores, i), splat(tops[i]), splat(0)
        for j in range(0, reach[i] + 1, LANES):
            weight = exp((load(line, j) - top) * splat(scale))
            store(line, j, weight)
            total = total + weight
        totals[i] = lane_sum(total)
    for i in range(m):
        line, share, end = row(scores, i), splat(1) / splat(totals[i]), (reach[i] & -LANES) + LANES
        for j in range(0, end, LANES):
            store(line, j, load(line, j) * share)
        for j in range(end, n, LANES):
            store(line, j, splat(0))


@stage
def expectations(w: Workspace, values: Matrix, pattern: Matrix, m: int, reach: Indices) -> None:
    """Set `w.totals[i]` to the mean of `values[i]` under `pattern[i]`."""
    totals = w.totals
    for i in range(m):
        line, weights, total = row(values, i), row(pattern, i), splat(0)
        for j in range(0, reach[i] + 1, LANES):
            total = fma(load(line, j), load(weights, j), total)
        totals[i] = lane_sum(total)


@stage
def softmax_backward(
    w: Workspace, gradient: Matrix, pattern: Matrix, m: int, n: int, reach: Indices, scale: float
) -> None:
    """Turn the gradient of `pattern` into that of its scores, zero beyond each row's reach."""
    expectations(w, gradient, pattern, m, reach)
    for i in range(m):
        line, weights, mean = row(gradient, i), row(pattern, i), splat(w.totals[i])
        end = (reach[i] & -LANES) + LANES
        for j in range(0, end, LANES):
            store(line, j, (load(line, j) - mean) * load(weights, j) * splat(scale))
        for j in range(end, n, LANES):
            store(line, j, splat(0))
