"""The softmax of a causal matrix's rows, and its gradient. Both work in place.

Rows are only a few vectors long, so combining each one's lanes would take longer than the rest.
Instead `LANES` rows each leave one vector in a *square*, and those are combined together.
"""

import math

from .lanes import LANES
from .layout import Floats, Indices, Matrix
from .matrices import at, read, write
from .stages import stage
from .vectors import (
    advance,
    exp2,
    fma,
    keep_through,
    maximum,
    new_square,
    row_maxima,
    row_sums,
    splat,
    store,
)

_LOG2_E = 1.4426950408889634


@stage
def finish_softmax(scores: Matrix, m: int, reach: Indices, square: Floats, scale: float) -> None:
    """For up to `LANES` rows whose hidden scores are minus infinity, given their largest ones."""
    by_row, factor = new_square(), splat(scale * _LOG2_E)
    store(by_row, 0, row_maxima(square))
    for i in range(m):
        top, total = splat(by_row[i]), splat(0)
        for j in range(0, reach[i] + 1, LANES):
            weights = exp2((read(scores, i, j) - top) * factor)
            write(scores, i, j, weights)
            total = total + weights
        store(square, i * LANES, total)
    store(by_row, 0, splat(1) / row_sums(square))
    for i in range(m):
        share = splat(by_row[i])
        for j in range(0, reach[i] + 1, LANES):
            write(scores, i, j, read(scores, i, j) * share)


@stage
def weighted_means(means: Floats, values: Matrix, pattern: Matrix, m: int, reach: Indices) -> None:
    """Of up to `LANES` rows."""
    square = new_square()
    for i in range(m):
        total = splat(0)
        for j in range(0, reach[i] + 1, LANES):
            total = fma(read(values, i, j), read(pattern, i, j), total)
        store(square, i * LANES, total)
    store(means, 0, row_sums(square))


@stage
def softmax(scores: Matrix, m: int, reach: Indices, scale: float) -> None:
    """Softmax `scale * scores[i, : reach[i] + 1]`, with zeros beyond."""
    square, hidden, n = new_square(), splat(-math.inf), reach[m - 1] + 1
    for first in range(0, m, LANES):
        rows, count, ends = at(scores, first, 0), min(LANES, m - first), advance(reach, first)
        for i in range(count):
            last = ends[i] & -LANES
            top = keep_through(read(rows, i, last), ends[i] - last, hidden)
            write(rows, i, last, top)
            for j in range(0, last, LANES):
                top = maximum(top, read(rows, i, j))
            for j in range(last + LANES, n, LANES):
                write(rows, i, j, splat(0))
            store(square, i * LANES, top)
        finish_softmax(rows, count, ends, square, scale)


@stage
def softmax_backward(
    gradient: Matrix, pattern: Matrix, m: int, reach: Indices, scale: float
) -> None:
    """Turn the gradient of `pattern` into that of its scores, zero beyond each row's reach."""
    means, factor, n = new_square(), splat(scale), reach[m - 1] + 1
    for first in range(0, m, LANES):
        rows, weights = at(gradient, first, 0), at(pattern, first, 0)
        count, ends = min(LANES, m - first), advance(reach, first)
        weighted_means(means, rows, weights, count, ends)
        for i in range(count):
            mean = splat(means[i])
            for j in range(0, n, LANES):
                write(rows, i, j, (read(rows, i, j) - mean) * read(weights, i, j) * factor)
