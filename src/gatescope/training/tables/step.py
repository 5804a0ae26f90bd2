"""One whole training step: the compiled code's only entry point."""

import math

import numpy as np
from numpy.typing import NDArray

from . import by_outputs, by_patterns
from .layout import Workspace
from .products import select_rows
from .tables import (
    fill_affinity,
    fill_affinity_backward,
    fill_table,
    fill_table_backward,
    fold_unembedding,
    fold_unembedding_backward,
    logit_column,
)
from .vectors import (
    FLUSH_DENORMALS,
    LANES,
    float_mode,
    load,
    set_float_mode,
    splat,
    sqrt,
    stage,
    store,
    where_positive,
)

Batch = NDArray[np.int16]

# The learning rate, both betas, epsilon, the weight decay, and the step's number, counted from 1.
Settings = tuple[float, float, float, float, float, float]


@stage
def survey(w: Workspace, tokens: Batch, labels: Batch) -> int:
    """Count the scored positions, or return -1 if any token or label is out of place."""
    count, vocabulary, row_of = 0, w.vocabulary, w.row_of
    for n in range(len(tokens)):
        for p in range(w.positions):
            token, label = tokens[n, p], labels[n, p]
            if not (0 <= token < vocabulary and -1 <= label < vocabulary):
                return -1
            if row_of[p * vocabulary + token] < 0:
                return -1
            count += label >= 0
    return count


@stage
def choose_pivot(w: Workspace, labels: Batch) -> None:
    """Take the first label. The pivot's gradient is minus the sum of the others, and their rounding
    errors would swamp the tiny gradient of a token that is never the answer."""
    w.pivot = 0
    for label in labels.flat:
        if label >= 0:
            w.pivot = int(label)
            return


@stage
def read_sequence(w: Workspace, tokens: Batch, labels: Batch, n: int) -> tuple[int, int]:
    """Point the workspace at sequence `n`. Return its padded length and its scored positions."""
    count, heads, scored = 0, w.heads, w.scored
    for p in range(w.positions):
        scored[count] = p  # no branch, as scored positions may be unpredictable
        count += labels[n, p] >= 0
    if count == 0:
        return 0, 0
    last, sequence, row_of, vocabulary = scored[count - 1], w.sequence, w.row_of, w.vocabulary
    length = (last & -LANES) + LANES
    for p in range(last + 1):
        sequence[p] = row_of[p * vocabulary + tokens[n, p]]
    for p in range(last + 1, length):
        sequence[p] = w.rows
    select_rows(w.seen, w.table, sequence, length)
    select_rows(w.d_seen, w.d_table, sequence, length)
    select_rows(w.scored_seen, w.seen, scored, count)
    select_rows(w.d_scored_seen, w.d_seen, scored, count)
    by_head, by_pair = w.scored_by_head, w.scored_by_pair
    for i in range(count):
        p = scored[i]
        w.answers[i] = logit_column(w, np.int64(labels[n, p]))
        for j in range(i * heads, (i + 1) * heads):
            by_head[j] = by_pair[2 * j] = by_pair[2 * j + 1] = p
    return length, count


@stage
def adamw(w: Workspace, settings: Settings) -> None:
    rate, beta1, beta2, eps, weight_decay, number = settings
    decay, step_size = splat(1 - rate * weight_decay), splat(rate / (1 - beta1**number))
    correction = splat(math.sqrt(1 - beta2**number))
    for j in range(0, w.parameter_count, LANES):
        old, gradient = load(w.parameters, j), load(w.d_parameters, j)
        first, second = load(w.first_moments, j), load(w.second_moments, j)
        first = first + (gradient - first) * splat(1 - beta1)
        second = second * splat(beta2) + splat(1 - beta2) * gradient * gradient
        new = old * decay - step_size * first / (sqrt(second) / correction + splat(eps))
        store(w.parameters, j, where_positive(load(w.trainable, j), new, old))
        store(w.first_moments, j, first)
        store(w.second_moments, j, second)


def take_step(
    w: Workspace, tokens: Batch, labels: Batch, update: bool, settings: Settings
) -> tuple[bool, float]:
    """Find the gradients and, if `update`, apply them. Return (the batch was valid, its loss)."""
    scored = survey(w, tokens, labels)
    if scored < 0:
        return False, math.nan
    share = 1 / max(scored, 1)
    mode = float_mode()
    set_float_mode(mode | FLUSH_DENORMALS)

    choose_pivot(w, labels)
    fold_unembedding(w)
    fill_table(w)
    fill_affinity(w)
    if w.by_patterns:
        by_patterns.begin_step(w)
    else:
        by_outputs.begin_step(w)
    loss = 0.0
    for n in range(len(tokens)):
        length, count = read_sequence(w, tokens, labels, n)
        if count and w.by_patterns:
            loss += by_patterns.run(w, length, count, share)
        elif count:
            loss += by_outputs.run(w, length, count, share)
    if w.by_patterns:
        by_patterns.end_step(w)
    else:
        by_outputs.end_step(w)
    fill_affinity_backward(w)
    fill_table_backward(w)
    fold_unembedding_backward(w)
    if update:
        adamw(w, settings)

    set_float_mode(mode)
    return True, loss * share
