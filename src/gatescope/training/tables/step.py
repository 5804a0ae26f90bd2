"""One whole training step, whose `take_step` is the compiled code's only entry point.

It goes from the weights to the tables, through the sequences, and from the tables' gradients back.
"""

import math

from . import by_patterns
from .lanes import LANES
from .layer0 import head_scores
from .layout import Batch, Settings, Workspace
from .logits import fold_unembedding, fold_unembedding_backward
from .matrices import at, cell
from .products import ADD, DENSE, SET, clear, multiply, multiply_transposed, scatter, transpose
from .sequence import read_labels, read_tokens, run_by_outputs, run_by_patterns
from .stages import inlined, stage, workspace_at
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


@stage
def fill_table(w: Workspace) -> None:
    rows, columns, model, none = w.features, w.columns, w.d_model, w.diagonal
    multiply(w.table, SET, w.embeddings, w.readers, rows, columns, model, DENSE, none)
    # Layer 0 does not read what it writes, so `through` has only the columns from `key1` on.
    through, late = at(w.through, 0, w.key1), columns - w.key1
    multiply(through, SET, w.w_o0, at(w.readers, 0, w.key1), w.width, late, model, DENSE, none)
    transpose(at(w.through_t, w.key1, 0), through, w.width, late)
    for token in range(w.span, rows):  # every position has one token, so tokens can carry b_U
        scatter(at(w.table, token, w.direct), at(w.relative, w.bias, 0), none, 1, w.logit_width)
    clear(w.d_table, rows, w.table_columns)
    clear(at(w.d_through, 0, w.key1), w.width, late)
    clear(w.d_head_logits, w.width, w.logit_width)


@stage
def fill_table_backward(w: Workspace) -> None:
    rows, columns, model, none = w.features, w.columns, w.d_model, w.diagonal
    d_bias = at(w.d_relative, w.bias, 0)
    clear(d_bias, 1, w.logit_width)
    for token in range(w.span, rows):
        scatter(d_bias, at(w.d_table, token, w.direct), none, 1, w.logit_width)
    transpose(w.spare_t, w.readers, model, columns)
    multiply(w.d_embeddings, SET, w.d_table, w.spare_t, rows, model, columns, DENSE, none)
    d_readers, late = w.d_readers, columns - w.key1
    multiply_transposed(d_readers, SET, w.embeddings, w.d_table, model, columns, rows, DENSE, none)
    d_through, d_readers = at(w.d_through, 0, w.key1), at(d_readers, 0, w.key1)
    multiply(w.d_w_o0, SET, d_through, at(w.spare_t, w.key1, 0), w.width, model, late, DENSE, none)
    multiply_transposed(d_readers, ADD, w.w_o0, d_through, model, late, w.width, DENSE, none)


@stage
def fill_scores(w: Workspace) -> None:
    """Layer 0's score of every feature as a key by every feature as a query."""
    n, head, none = w.features, w.head_width, w.diagonal
    transpose(w.spare_t, w.table, n, w.width)
    for h in range(w.heads):
        scores, keys = head_scores(w, w.scores, h), at(w.table, 0, w.key0 + h * head)
        multiply(scores, SET, keys, at(w.spare_t, h * head, 0), n, n, w.d_head, DENSE, none)
        for key in range(w.span):
            for query in range(key & -LANES, key):
                cell(scores, key, query)[0] = -math.inf
        clear(head_scores(w, w.d_scores, h), n, n)


@stage
def fill_scores_backward(w: Workspace) -> None:
    n, head, none = w.features, w.head_width, w.diagonal
    for h in range(w.heads):
        d_scores, column = head_scores(w, w.d_scores, h), w.key0 + h * head
        queries, d_queries = at(w.table, 0, h * head), at(w.d_table, 0, h * head)
        keys, d_keys = at(w.table, 0, column), at(w.d_table, 0, column)
        multiply(d_keys, SET, d_scores, queries, n, head, n, DENSE, none)
        multiply_transposed(d_queries, SET, d_scores, keys, n, head, n, DENSE, none)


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
    address: int, tokens: Batch, labels: Batch, share: float, settings: Settings
) -> float:
    """Return `share` times the summed loss, after finding its gradients and applying them."""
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
            loss += run_by_patterns(w, share) if w.by_patterns else run_by_outputs(w, share)
    if w.by_patterns:
        by_patterns.end_step(w)
    fill_scores_backward(w)
    fill_table_backward(w)
    fold_unembedding_backward(w)
    adamw(w, settings)

    set_float_mode(mode)
    return loss * share
