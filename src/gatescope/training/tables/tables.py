"""Once per step: from the weights to the tables, and from the tables' gradients to the weights'.

A softmax ignores a constant added to its logits. So one token, the *pivot*, has its column of the
unembedding subtracted from the others and is then left out: nine tokens fit one vector. The last
token takes the pivot's column, and the pivot's logit, zero, comes last.
"""

import math

from .lanes import LANES
from .layer0 import head_scores
from .layout import Workspace
from .matrices import at, row
from .products import (
    ADD,
    DENSE,
    SET,
    add_rows,
    clear,
    copy_rows,
    multiply,
    multiply_transposed,
    transpose,
)
from .stages import inlined, stage


@inlined
def logit_column(w: Workspace, token: int) -> int:
    """Where a token stands among the logits. As a swap, this is its own inverse."""
    last = w.vocabulary - 1
    return last if token == w.pivot else w.pivot if token == last else token


@stage
def fold_unembedding(w: Workspace) -> None:
    """Derive the columns `value1` and `direct` of `readers`."""
    model, head, logits, none = w.d_model, w.head_width, w.logit_width, w.diagonal
    for i in range(model + 1):
        full, relative = row(w.unembed, i), row(w.relative, i)
        for j in range(w.vocabulary - 1):
            relative[j] = full[logit_column(w, j)] - full[w.pivot]
    copy_rows(at(w.readers, 0, w.direct), w.relative, model, logits)
    multiply(w.head_logits, SET, w.w_o1, w.relative, w.width, logits, model, DENSE, none)
    for h in range(w.heads):
        folded = at(w.readers, 0, w.value1 + h * logits)
        w_v, head_logits = at(w.w_v1, 0, h * head), at(w.head_logits, h * head, 0)
        multiply(folded, SET, w_v, head_logits, model, logits, head, DENSE, none)


@stage
def fold_unembedding_backward(w: Workspace) -> None:
    model, head, logits, none = w.d_model, w.head_width, w.logit_width, w.diagonal
    transpose(w.spare_t, SET, w.head_logits, w.width, logits)
    for h in range(w.heads):
        d_folded = at(w.d_readers, 0, w.value1 + h * logits)
        d_w_v, head_logits_t = at(w.d_w_v1, 0, h * head), at(w.spare_t, 0, h * head)
        multiply(d_w_v, SET, d_folded, head_logits_t, model, head, logits, DENSE, none)
        d_logits, w_v = at(w.d_head_logits, h * head, 0), at(w.w_v1, 0, h * head)
        multiply_transposed(d_logits, SET, w_v, d_folded, head, logits, model, DENSE, none)
    transpose(w.spare_t, SET, w.relative, model, logits)
    multiply(w.d_w_o1, SET, w.d_head_logits, w.spare_t, w.width, model, logits, DENSE, none)
    copy_rows(w.d_relative, at(w.d_readers, 0, w.direct), model, logits)
    multiply_transposed(
        w.d_relative, ADD, w.w_o1, w.d_head_logits, model, logits, w.width, DENSE, none
    )
    for i in range(model + 1):
        d_full, d_relative, total = row(w.d_unembed, i), row(w.d_relative, i), 0.0
        for j in range(w.vocabulary - 1):
            d_full[logit_column(w, j)] = d_relative[j]
            total += d_relative[j]
        d_full[w.pivot] = -total


@stage
def fill_table(w: Workspace) -> None:
    rows, columns, model, none = w.features, w.columns, w.d_model, w.diagonal
    multiply(w.table, SET, w.writers, w.readers, rows, columns, model, DENSE, none)
    # Layer 0 does not read what it writes, so `through` has only the columns from `key1` on.
    through, late = at(w.through, 0, w.key1), columns - w.key1
    w_o, late_readers = at(w.writers, rows, 0), at(w.readers, 0, w.key1)
    multiply(through, SET, w_o, late_readers, w.width, late, model, DENSE, none)
    transpose(at(w.through_t, w.key1, 0), SET, through, w.width, late)
    for token in range(w.span, rows):  # every position has one token, so tokens can carry b_U
        add_rows(at(w.table, token, w.direct), at(w.relative, model, 0), 1, w.logit_width)
    clear(w.d_table, rows, w.table_columns)
    clear(at(w.d_through, 0, w.key1), w.width, late)


@stage
def fill_table_backward(w: Workspace) -> None:
    rows, columns, model, none = w.features, w.columns, w.d_model, w.diagonal
    d_bias = at(w.d_relative, model, 0)
    clear(d_bias, 1, w.logit_width)
    for token in range(w.span, rows):
        add_rows(d_bias, at(w.d_table, token, w.direct), 1, w.logit_width)
    transpose(w.spare_t, SET, w.readers, model, columns)
    multiply(w.d_writers, SET, w.d_table, w.spare_t, rows, model, columns, DENSE, none)
    early, late = w.key1, columns - w.key1
    d_w_o, d_through = at(w.d_writers, rows, 0), at(w.d_through, 0, early)
    multiply(d_w_o, SET, d_through, at(w.spare_t, early, 0), w.width, model, late, DENSE, none)
    for first, n, k in (0, early, rows), (early, late, rows + w.width):
        d_readers, d_table = at(w.d_readers, 0, first), at(w.d_table, 0, first)
        multiply_transposed(d_readers, SET, w.writers, d_table, model, n, k, DENSE, none)


@stage
def fill_scores(w: Workspace) -> None:
    """Layer 0's score of every feature as a query by every feature as a key."""
    n, head, span = w.features, w.head_width, w.span
    transpose(w.spare_t, SET, at(w.table, 0, w.key0), n, w.width)
    for h in range(w.heads):
        scores, queries = head_scores(w, w.scores, h), at(w.table, 0, h * head)
        multiply(
            scores, SET, queries, at(w.spare_t, h * head, 0), n, n, w.d_head, DENSE, w.diagonal
        )
        transpose(at(w.crossed, 0, h * span), SET, at(scores, 0, span), span, w.vocabulary)
        for query in range(span):
            line = row(scores, query)
            for key in range(query + 1, (query & -LANES) + LANES):
                line[key] = -math.inf
        clear(head_scores(w, w.d_scores, h), n, n)
    clear(w.d_crossed, w.vocabulary, w.heads * span)


@stage
def fill_scores_backward(w: Workspace) -> None:
    n, head, span, none = w.features, w.head_width, w.span, w.diagonal
    for h in range(w.heads):
        d_scores, column = head_scores(w, w.d_scores, h), w.key0 + h * head
        transpose(at(d_scores, 0, span), SET, at(w.d_crossed, 0, h * span), w.vocabulary, span)
        queries, d_queries = at(w.table, 0, h * head), at(w.d_table, 0, h * head)
        keys, d_keys = at(w.table, 0, column), at(w.d_table, 0, column)
        multiply(d_queries, SET, d_scores, keys, n, head, n, DENSE, none)
        multiply_transposed(d_keys, SET, d_scores, queries, n, head, n, DENSE, none)
