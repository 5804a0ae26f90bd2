"""Layer 0's patterns for one sequence, from the table of scores, and their gradients.

A score is the sum of four entries: the query's position and token, by the key's. Vectors run along
the keys. That suits the key's position. The key's token by the query's position is whole rows of
a transposed table. Only token by token is looked up number by number, once for each distinct token.
The scores of later positions are minus infinity in the table, which makes the patterns causal.
"""

import math

from .lanes import LANES
from .layout import Matrix, Workspace
from .matrices import at, row
from .products import ADD, SET, add_rows, clear, copy_rows, pick_rows, transpose
from .softmax import finish_softmax, weighted_means
from .stages import inlined, stage
from .vectors import advance, load, maximum, new_square, splat, store, whole_vectors


@inlined
def head_pattern(w: Workspace, h: int) -> Matrix:
    return at(w.pattern, h * w.span, 0)


@inlined
def head_scores(w: Workspace, scores: Matrix, h: int) -> Matrix:
    return at(scores, h * whole_vectors(w.features), 0)


@stage
def find_pattern(w: Workspace, h: int) -> None:
    scores, length, kinds = head_scores(w, w.scores, h), w.length, w.kinds
    features, kind_by_kind = w.kind_features, w.kind_by_kind
    by_kind = pick_rows(w, scores, features, kinds)
    for key in range(kinds):
        line, feature = row(kind_by_kind, key), features[key]
        for query in range(kinds):
            line[query] = row(by_kind, query)[feature]
    copy_rows(w.kind_scores, by_kind, kinds, length)
    transpose(w.kind_scores, ADD, w.kind_by_kind_rows, length, kinds)

    pattern, across = head_pattern(w, h), at(w.crossed_rows, 0, h * w.span)
    square, by_token = new_square(), w.kind_scores_rows
    for first in range(0, length, LANES):
        rows, count, end = at(pattern, first, 0), min(LANES, length - first), first + LANES
        transpose(rows, SET, at(across, 0, first), end, LANES)
        for i in range(count):
            line, top = row(rows, i), splat(-math.inf)
            of_position, of_token = row(scores, first + i), row(by_token, first + i)
            for j in range(0, end, LANES):
                whole = load(line, j) + load(of_position, j) + load(of_token, j)
                store(line, j, whole)
                top = maximum(top, whole)
            store(square, i * LANES, top)
        finish_softmax(rows, count, advance(w.diagonal, first), square, w.scale)


@stage
def add_score_gradients(w: Workspace, h: int) -> None:
    """Take `d_pattern` back through the softmax, and add it into the scores' gradients."""
    d_scores, length, kinds = head_scores(w, w.d_scores, h), w.length, w.kinds
    pattern, across = head_pattern(w, h), at(w.d_crossed_rows, 0, h * w.span)
    clear(w.kind_scores, whole_vectors(kinds), length)
    clear(at(w.d_pattern, length, 0), -length % LANES, length)
    means, scale, by_token = new_square(), splat(w.scale), w.kind_scores_rows
    for first in range(0, length, LANES):
        rows, count, end = at(w.d_pattern, first, 0), min(LANES, length - first), first + LANES
        weighted_means(means, rows, at(pattern, first, 0), count, advance(w.diagonal, first))
        for i in range(count):
            line, weights, mean = row(rows, i), row(pattern, first + i), splat(means[i])
            of_position, of_token = row(d_scores, first + i), row(by_token, first + i)
            for j in range(0, end, LANES):
                change = (load(line, j) - mean) * load(weights, j) * scale
                store(line, j, change)
                store(of_position, j, load(of_position, j) + change)
                store(of_token, j, load(of_token, j) + change)
        transpose(at(across, 0, first), ADD, rows, LANES, end)

    features, kind_by_kind = w.kind_features, w.kind_by_kind
    by_kind = pick_rows(w, d_scores, features, kinds)
    add_rows(by_kind, w.kind_scores, kinds, length)
    clear(kind_by_kind, kinds, kinds)
    transpose(w.kind_by_kind_rows, ADD, w.kind_scores, kinds, length)
    for key in range(kinds):
        line, feature = row(kind_by_kind, key), features[key]
        for query in range(kinds):
            row(by_kind, query)[feature] += line[query]
