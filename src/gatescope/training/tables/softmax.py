"""The softmax of a causal matrix's rows, and its gradient. Both work in place.

Rows are only a few vectors long, so combining each one's lanes would take longer than the rest.
Instead `LANES` rows each leave one vector in a *square*, and those are combined together.
"""

import math

from .lanes import LANES
from .layout import Floats, Indices, Matrix
from .matrices import at, row
from .stages import stage
from .vectors import (
    advance,
    exp2,
    fma,
    keep_through,
    load,
    maximum,
    new_square,
    row_maxima,
    row_sums,
    splat,
    store,
)


@stage
def finish_softmax(scores: Matrix, m: int, reach: Indices, square: Floats, scale: float) -> None:
    """For up to `LANES` rows whose hidden scores are minus infinity, given their largest ones."""
    by_row, factor = new_square(), splat(scale / math.log(2))
    store(by_row, 0, row_maxima(square))
    for i in range(m):
        line, top, total = row(scores, i), splat(by_row[i]), splat(0)
        for j in range(0, reach[i] + 1, LANES):
            weights = exp2((load(line, j) - top) * factor)
            store(line, j, weights)
            total = total + weights
        store(square, i * LANES, total)
    store(by_row, 0, splat(1) / row_sums(square))
    for i in range(m):
        line, share = row(scores, i), splat(by_row[i])
        for j in range(0, reach[i] + 1, LANES):
            store(line, j, load(line, j) * share)


@stage
def weighted_means(means: Floats, values: Matrix, pattern: Matrix, m: int, reach: Indices) -> None:
    """Of up to `LANES` rows."""
    square = new_square()
    for i in range(m):
        line, weights, total = row(values, i), row(pattern, i), splat(0)
        for j in range(0, reach[i] + 1, LANES):
            total = fma(load(line, j), load(weights, j), total)
        store(square, i * LANES, total)
    store(means, 0, row_sums(square))


@stage
def _hide(scores: Matrix, m: int, n: int, reach: Indices, filler: float) -> None:
    """Beyond each row's reach: `filler` to the end of that vector, and then zeros."""
    for i in range(m):
        line, last = row(scores, i), reach[i] & -LANES
        store(line, last, keep_through(load(line, last), reach[i] - last, splat(filler)))
        for j in range(last + LANES, n, LANES):
            store(line, j, splat(0))


@stage
def softmax(scores: Matrix, m: int, n: int, reach: Indices, scale: float) -> None:
    """Softmax `scale * scores[i, : reach[i] + 1]`, and zero the rest of the first `n` columns."""
    _hide(scores, m, n, reach, -math.inf)
    square = new_square()
    for first in range(0, m, LANES):
        rows, count, ends = at(scores, first, 0), min(LANES, m - first), advance(reach, first)
        for i in range(count):
            line, top = row(rows, i), splat(-math.inf)
            for j in range(0, ends[i] + 1, LANES):
                top = maximum(top, load(line, j))
            store(square, i * LANES, top)
        finish_softmax(rows, count, ends, square, scale)


@stage
def softmax_backward(
    gradient: Matrix, pattern: Matrix, m: int, n: int, reach: Indices, scale: float
) -> None:
    """Turn the gradient of `pattern` into that of its scores, zero beyond each row's reach."""
    _hide(gradient, m, n, reach, 0)
    means, factor = new_square(), splat(scale)
    for first in range(0, m, LANES):
        count, ends = min(LANES, m - first), advance(reach, first)
        weighted_means(means, at(gradient, first, 0), at(pattern, first, 0), count, ends)
        for i in range(count):
            line, weights, mean = row(gradient, first + i), row(pattern, first + i), splat(means[i])
            for j in range(0, ends[i] + 1, LANES):
                store(line, j, (load(line, j) - mean) * load(weights, j) * factor)
