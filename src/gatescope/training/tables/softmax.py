"""The softmax of a causal matrix's rows, and its gradient. Both work in place."""

import math

from .bands import (
    ROWS,
    band,
    exp,
    filled,
    fma,
    keep_through,
    load_block,
    maximum,
    row_maxima,
    row_sums,
    spread,
    store_block,
)
from .layout import Indices, Matrix
from .vectors import LANES, stage


@stage
def softmax(scores: Matrix, m: int, n: int, reach: Indices, scale: float) -> None:
    """Softmax `scale * scores[i, : reach[i] + 1]`, and zero the rest of the first `n` columns."""
    for i in range(0, m, ROWS):
        rows, end = band(scores, i, m), (reach[min(i + ROWS, m) - 1] & -LANES) + LANES
        last, top, total = spread(reach, i, m), filled(-math.inf), filled(0)
        for j in range(0, end, LANES):
            visible = keep_through(load_block(rows, j), last - filled(j), -math.inf)
            store_block(rows, j, visible)
            top = maximum(top, visible)
        top = row_maxima(top)
        for j in range(0, end, LANES):
            weights = exp((load_block(rows, j) - top) * filled(scale))
            store_block(rows, j, weights)
            total = total + weights
        share = filled(1) / row_sums(total)
        for j in range(0, end, LANES):
            store_block(rows, j, load_block(rows, j) * share)
        for j in range(end, n, LANES):
            store_block(rows, j, filled(0))


@stage
def softmax_backward(
    gradient: Matrix, pattern: Matrix, m: int, n: int, reach: Indices, scale: float
) -> None:
    """Turn the gradient of `pattern` into that of its scores, zero beyond each row's reach."""
    for i in range(0, m, ROWS):
        rows, weights = band(gradient, i, m), band(pattern, i, m)
        end = (reach[min(i + ROWS, m) - 1] & -LANES) + LANES
        last, total = spread(reach, i, m), filled(0)
        for j in range(0, end, LANES):
            visible = keep_through(load_block(rows, j), last - filled(j), 0)
            store_block(rows, j, visible)
            total = fma(visible, load_block(weights, j), total)
        mean = row_sums(total)
        for j in range(0, end, LANES):
            change = (load_block(rows, j) - mean) * load_block(weights, j)
            store_block(rows, j, change * filled(scale))
        for j in range(end, n, LANES):
            store_block(rows, j, filled(0))
