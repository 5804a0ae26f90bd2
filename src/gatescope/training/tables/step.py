"""One whole training step: the compiled code's only entry point."""

import math

from . import by_patterns
from .layout import Batch, Settings, Workspace
from .logits import fold_unembedding, fold_unembedding_backward
from .sequence import read_labels, read_tokens, run_sequence
from .stages import inlined, stage, workspace_at
from .tables import fill_scores, fill_scores_backward, fill_table, fill_table_backward
from .vectors import (
    FLUSH_DENORMALS,
    float_mode,
    load,
    set_float_mode,
    splat,
    sqrt,
    store,
)


@stage
def choose_pivot(w: Workspace, labels: Batch) -> None:
    """Take the first label. The pivot's gradient is minus the sum of the others, and their rounding
    errors would swamp the tiny gradient of a token that is never the answer."""
    w.pivot = 0
    for label in labels.flat:
        if label >= 0:
            w.pivot = int(label)
            return


@inlined
def _power(base: float, exponent: int) -> float:
    """By squaring, since each system's `pow` rounds in its own way."""
    result = 1.0
    while exponent:
        result *= base if exponent & 1 else 1.0
        base, exponent = base * base, exponent >> 1
    return result


@stage
def adamw(w: Workspace, settings: Settings) -> None:
    rate, beta1, beta2, eps, weight_decay, number = settings
    bias1, bias2 = 1 - _power(beta1, int(number)), 1 - _power(beta2, int(number))
    decay, step_size = splat(1 - rate * weight_decay), splat(rate / bias1)
    correction, trained = splat(1 / math.sqrt(bias2)), w.trained
    weights, firsts, seconds = w.parameters, w.first_moments, w.second_moments
    for index in range(w.trained_count):
        j = trained[index]
        gradient, first, second = load(w.d_parameters, j), load(firsts, j), load(seconds, j)
        first = first + (gradient - first) * splat(1 - beta1)
        second = second * splat(beta2) + splat(1 - beta2) * gradient * gradient
        change = step_size * first / (sqrt(second) * correction + splat(eps))
        store(weights, j, load(weights, j) * decay - change)
        store(firsts, j, first)
        store(seconds, j, second)


def take_step(
    address: int, tokens: Batch, labels: Batch, share: float, update: bool, settings: Settings
) -> float:
    """`share` times the summed loss. Find its gradients and, if `update`, apply them."""
    w, mode = workspace_at(address), float_mode()
    set_float_mode(mode | FLUSH_DENORMALS)

    choose_pivot(w, labels)
    fold_unembedding(w)
    fill_table(w)
    fill_scores(w)
    if w.by_patterns:
        by_patterns.begin_step(w)
    loss = 0.0
    for n in range(len(tokens)):
        read_labels(w, labels, n)
        if w.count:
            read_tokens(w, tokens, n)
            loss += run_sequence(w, share)
    if w.by_patterns:
        by_patterns.end_step(w)
    fill_scores_backward(w)
    fill_table_backward(w)
    fold_unembedding_backward(w)
    if update:
        adamw(w, settings)

    set_float_mode(mode)
    return loss * share
