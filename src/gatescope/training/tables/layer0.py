"""Layer 0's patterns for one sequence, from the table of scores, and their gradients.

A score is the sum of four entries: the key's position and token, by the query's. The table has a
row for each feature of a key, so pairing its rows adds those up. Transposed, that gives a row of
scores for each feature of a query, and a query's are the sum of two such rows. The scores of later
positions are minus infinity in the table, which makes the patterns causal.
"""

import math

from .lanes import LANES, NARROW
from .layout import Matrix, Workspace
from .matrices import at, read, write
from .products import clear, transpose
from .softmax import finish_softmax, weighted_means
from .stages import inlined, stage
from .vectors import advance, maximum, new_square, splat, store


@inlined
def head_pattern(w: Workspace, h: int) -> Matrix:
    return at(w.pattern, 0, h * w.span)


@inlined
def head_scores(w: Workspace, scores: Matrix, h: int) -> Matrix:
    return at(scores, 0, h * w.feature_width)


@stage
def find_pattern(w: Workspace, h: int) -> None:
    scores, pattern = head_scores(w, w.by_key, h), head_pattern(w, h)
    length, by_token, square = w.length, w.by_token, new_square()
    for index in range(w.group_count):
        token = w.groups[index]
        transpose(at(by_token, token, 0), at(scores, 0, w.span + token), length, NARROW)
    for first in range(0, length, LANES):
        rows, count, end = at(pattern, first, 0), min(LANES, length - first), first + LANES
        transpose(rows, at(scores, 0, first), end, count)
        tokens = advance(w.sequence, first)
        for i in range(count):
            token, top = tokens[i], splat(-math.inf)
            for j in range(0, end, LANES):
                whole = read(rows, i, j) + read(by_token, token, j)
                write(rows, i, j, whole)
                top = maximum(top, whole)
            store(square, i * LANES, top)
        finish_softmax(rows, count, advance(w.diagonal, first), square, w.scale)
    clear(at(pattern, length, 0), -length % LANES, length)


@stage
def add_score_gradients(w: Workspace, h: int) -> None:
    """Take `d_pattern` back through the softmax, and add it into the scores' gradients."""
    d_scores, pattern = head_scores(w, w.d_by_key, h), head_pattern(w, h)
    length, by_token, means, scale = w.length, w.by_token, new_square(), splat(w.scale)
    for index in range(w.group_count):
        clear(at(by_token, w.groups[index], 0), NARROW, length)
    clear(at(w.d_pattern, length, 0), -length % LANES, length)
    for first in range(0, length, LANES):
        rows, weights = at(w.d_pattern, first, 0), at(pattern, first, 0)
        count, end, tokens = min(LANES, length - first), first + LANES, advance(w.sequence, first)
        weighted_means(means, rows, weights, count, advance(w.diagonal, first))
        for i in range(count):
            token, mean = tokens[i], splat(means[i])
            for j in range(0, end, LANES):
                change = (read(rows, i, j) - mean) * read(weights, i, j) * scale
                write(rows, i, j, change)
                write(by_token, token, j, read(by_token, token, j) + change)
        transpose(at(d_scores, 0, first), rows, count, first + count)
    for index in range(w.group_count):
        token = w.groups[index]
        transpose(at(d_scores, 0, w.span + token), at(by_token, token, 0), NARROW, length)
