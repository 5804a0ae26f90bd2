"""Once per step: from the weights to the tables, and from the tables' gradients to the weights'.

A softmax ignores a constant added to its logits. So one token, the *pivot*, has its column of the
unembedding subtracted from the others and is then left out: nine tokens fit one vector. The last
token takes the pivot's column, and the pivot's logit, zero, comes last.
"""

import math

from .layout import Matrix, Workspace
from .matrices import at, row
from .products import (
    ADD,
    CAUSAL_A,
    CAUSAL_C,
    DENSE,
    SET,
    clear,
    copy_rows,
    multiply,
    multiply_transposed,
    transpose,
)
from .softmax import softmax
from .vectors import LANES, load, splat, stage, store, where_positive


@stage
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
    copy_rows(at(w.readers, 0, w.direct), SET, w.relative, model, logits)
    multiply(w.head_logits, SET, w.w_o1, w.relative, w.width, logits, model, DENSE, none)
    for h in range(w.heads):
        folded = at(w.readers, 0, w.value1 + h * logits)
        w_v, head_logits = at(w.w_v1, 0, h * head), at(w.head_logits, h * head, 0)
        multiply(folded, SET, w_v, head_logits, model, logits, head, DENSE, none)


@stage
def fold_unembedding_backward(w: Workspace) -> None:
    model, head, logits, none = w.d_model, w.head_width, w.logit_width, w.diagonal
    transpose(w.spare_t, w.head_logits, w.width, logits)
    for h in range(w.heads):
        d_folded = at(w.d_readers, 0, w.value1 + h * logits)
        d_w_v, head_logits_t = at(w.d_w_v1, 0, h * head), at(w.spare_t, 0, h * head)
        multiply(d_w_v, SET, d_folded, head_logits_t, model, head, logits, DENSE, none)
        d_logits, w_v = at(w.d_head_logits, h * head, 0), at(w.w_v1, 0, h * head)
        multiply_transposed(d_logits, SET, w_v, d_folded, head, logits, model, DENSE, none)
    transpose(w.spare_t, w.relative, model, logits)
    multiply(w.d_w_o1, SET, w.d_head_logits, w.spare_t, w.width, model, logits, DENSE, none)
    copy_rows(w.d_relative, SET, at(w.d_readers, 0, w.direct), model, logits)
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
    """Project tokens and positions apart, as they are fewer than the rows, and add them up."""
    rows, columns, model, none = w.embeddings, w.columns, w.d_model, w.diagonal
    multiply(w.projected, SET, w.writers, w.readers, rows, columns, model, DENSE, none)
    # Layer 0 does not read what it writes, so `through` has only the columns from `key1` on.
    through, late = at(w.through, 0, w.key1), columns - w.key1
    w_o, late_readers = at(w.writers, rows, 0), at(w.readers, 0, w.key1)
    multiply(through, SET, w_o, late_readers, w.width, late, model, DENSE, none)
    transpose(at(w.through_t, w.key1, 0), through, w.width, late)
    bias = at(w.relative, w.d_model, 0)
    for token in range(w.vocabulary):  # every row has one token, so tokens can carry b_U
        copy_rows(at(w.projected, token, w.direct), ADD, bias, 1, w.logit_width)
    for r in range(w.rows):
        line, token = row(w.table, r), row(w.projected, w.row_token[r])
        position = row(w.projected, w.vocabulary + w.row_position[r])
        for j in range(0, columns, LANES):
            store(line, j, load(token, j) + load(position, j))
    clear(w.d_table, w.rows + 1, w.table_columns)
    clear(w.d_projected, rows + w.width, columns)


@stage
def fill_table_backward(w: Workspace) -> None:
    rows, columns, model, none = w.embeddings, w.columns, w.d_model, w.diagonal
    for r in range(w.rows):
        for writer in (w.row_token[r], w.vocabulary + w.row_position[r]):
            copy_rows(at(w.d_projected, writer, 0), ADD, at(w.d_table, r, 0), 1, columns)
    d_bias = at(w.d_relative, model, 0)
    for token in range(w.vocabulary):
        copy_rows(d_bias, token > 0, at(w.d_projected, token, w.direct), 1, w.logit_width)
    transpose(w.spare_t, w.readers, model, columns)
    multiply(w.d_writers, SET, w.d_projected, w.spare_t, rows, model, columns, DENSE, none)
    early, late = w.key1, columns - w.key1
    d_w_o, d_through = at(w.d_writers, rows, 0), at(w.d_through, 0, early)
    multiply(d_w_o, SET, d_through, at(w.spare_t, early, 0), w.width, model, late, DENSE, none)
    for first, n, k in (0, early, rows), (early, late, rows + w.width):
        d_readers, d_projected = at(w.d_readers, 0, first), at(w.d_projected, 0, first)
        multiply_transposed(d_readers, SET, w.writers, d_projected, model, n, k, DENSE, none)


@stage
def _hide_unseen_keys(w: Workspace, scores: Matrix) -> None:
    """A row meets itself and earlier positions. No other key may set its softmax's maximum."""
    for r in range(w.rows + 1):
        line, position = row(scores, r), splat(w.row_position[r])
        own = line[w.row_key[r]] if r < w.rows else 0
        for j in range(0, w.row_reach[r], LANES):
            earlier = position - load(w.key_position, j)
            store(line, j, where_positive(earlier, load(line, j), splat(-math.inf)))
        if r < w.rows:
            line[w.row_key[r]] = own


@stage
def fill_affinity(w: Workspace) -> None:
    """A layer-0 score depends only on its two rows, so exponentiate them all once."""
    rows, head = w.rows + 1, w.head_width
    transpose(w.spare_t, at(w.key_table, 0, w.key0), w.keys, w.width)
    for h in range(w.heads):
        scores = at(w.affinity, h * rows, 0)
        queries, keys_t = at(w.table, 0, h * head), at(w.spare_t, h * head, 0)
        multiply(scores, SET, queries, keys_t, rows, w.keys, w.d_head, CAUSAL_C, w.row_reach)
        _hide_unseen_keys(w, scores)
        softmax(scores, rows, w.keys, w.row_reach, w.scale)
    clear(w.d_scores, w.heads * rows, w.keys)


@stage
def fill_affinity_backward(w: Workspace) -> None:
    rows, head, reach = w.rows, w.head_width, w.row_reach
    for h in range(w.heads):
        d_scores, column = at(w.d_scores, h * (rows + 1), 0), w.key0 + h * head
        queries, d_queries = at(w.table, 0, h * head), at(w.d_table, 0, h * head)
        keys, d_keys = at(w.key_table, 0, column), at(w.d_key_table, 0, column)
        multiply(d_queries, SET, d_scores, keys, rows, head, w.keys, CAUSAL_A, reach)
        multiply_transposed(d_keys, SET, d_scores, queries, w.keys, head, rows, CAUSAL_A, reach)
