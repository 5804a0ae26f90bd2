"""What the kernel keeps in memory, and where.

A *row* is a (position, token) pair that can occur. A name that starts with `d_` is a gradient, and
one that ends with `_t` is a transposed copy. Widths are padded with zeros to whole vectors.

Everything that reads the residual stream is one block of columns of the matrix `readers`:

    layer 0                | layer 1
    query0, key0, value0   | key1, value1, query1, direct

`value1` is W_V W_O W_U for each head, and `direct` is W_U. Everything that writes to the stream
before layer 1 is a block of rows of `writers`: W_E, W_pos and layer 0's W_O. The passes over
sequences need only `writers @ readers`, so d_model plays no part in them.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from .columns import assign_columns
from .routes import patterns_pay

# These name what compiled code sees. In Python they are addresses: see `matrices.matrix`.
Matrix = Annotated[Any, "matrix"]
Floats = Annotated[Any, "floats"]
Indices = Annotated[Any, "indices"]

Array = NDArray[np.float32]


def padded(size: int) -> int:
    """Round up to whole vectors, which is also whole blocks for transposing."""
    return max(8, -(-size // 8) * 8)


@dataclass(frozen=True)
class Sizes:
    positions: int
    vocabulary: int
    heads: int
    d_model: int
    d_head: int
    rows: int  # row number `rows` is blank, and pads sequences to whole vectors
    keys: int  # columns of the affinity table: see `columns.py`
    head_width: int
    width: int  # of all heads side by side
    logit_width: int
    key0: int  # where each block of columns starts; query0 is first
    value0: int
    key1: int
    value1: int
    query1: int
    direct: int
    columns: int
    by_patterns: bool  # which route the sequences take
    table_columns: int  # `columns`, and on that route the carried ones
    embeddings: int  # rows of `writers` before W_O


def measure(allowed: NDArray[np.bool_], heads: int, d_model: int, d_head: int) -> Sizes:
    positions, vocabulary = allowed.shape
    width = heads * padded(d_head)
    logit_width = padded(vocabulary - 1)  # one token's logit is held at zero: see `tables.py`
    query1 = 4 * width + heads * logit_width
    rows, columns = int(allowed.sum()), query1 + width + logit_width
    by_patterns = patterns_pay(positions, rows, heads, width, logit_width)
    return Sizes(
        positions=positions,
        vocabulary=vocabulary,
        heads=heads,
        d_model=d_model,
        d_head=d_head,
        rows=rows,
        keys=int(assign_columns(allowed)[1].max(initial=7)) + 1,
        head_width=padded(d_head),
        width=width,
        logit_width=logit_width,
        key0=width,
        value0=2 * width,
        key1=3 * width,
        value1=4 * width,
        query1=query1,
        direct=query1 + width,
        columns=columns,
        by_patterns=by_patterns,
        table_columns=columns + by_patterns * heads * (columns - 3 * width),
        embeddings=padded(vocabulary + positions),
    )


class Workspace(Sizes):
    """The record that every compiled stage receives. `memory.py` fills it in."""

    scale: float  # of attention scores
    pivot: int  # the token whose logit is held at zero in this step
    fallbacks: int  # how many layer-0 patterns have underflowed and been recomputed

    # The task.
    row_of: Indices  # [position * vocabulary + token], or -1
    row_position: Indices
    row_token: Indices
    row_key: Indices  # its column as a key
    row_reach: Indices  # the last such column that it may see
    key_position: Floats  # infinite in the gaps between keys
    diagonal: Indices  # 0, 1, 2...: the reach of a square causal matrix
    last_logit: Indices  # the reach of the logits

    # The weights, as one flat array for the optimiser and as matrices over the same memory.
    parameter_count: int
    parameters: Floats
    d_parameters: Floats
    first_moments: Floats
    second_moments: Floats
    trainable: Floats  # 0 for padding, derived columns and frozen tensors
    writers: Matrix
    d_writers: Matrix
    readers: Matrix
    d_readers: Matrix
    w_v1: Matrix
    d_w_v1: Matrix
    w_o1: Matrix
    d_w_o1: Matrix
    unembed: Matrix  # W_U, with b_U as its last row
    d_unembed: Matrix

    # Once per step.
    relative: Matrix  # `unembed` minus its pivot column
    d_relative: Matrix
    head_logits: Matrix  # layer 1's W_O @ relative
    d_head_logits: Matrix
    projected: Matrix  # writers @ readers
    d_projected: Matrix
    through: Matrix  # its last rows: what each reader sees of layer 0's heads
    d_through: Matrix
    through_t: Matrix
    table: Matrix  # what each reader sees of each row's embedding
    d_table: Matrix
    key_table: Matrix  # the table's rows in the order of the keys
    d_key_table: Matrix
    affinity: Matrix  # [head * (rows + 1) + query row, key]: exponentiated layer-0 scores
    d_scores: Matrix
    spare_t: Matrix

    # Once per sequence, by position.
    sequence: Indices  # its rows
    picks: Indices  # the column where each masked load from the affinity table starts
    pick_masks: Floats  # a vector of ones and zeros for each
    first_pick: Indices  # of each group of eight positions
    seen: Matrix  # table[sequence]
    d_seen: Matrix
    seen_t: Matrix
    seen_affinity: Matrix  # affinity[sequence], one head at a time; or d_scores
    pattern: Matrix  # [head * length + query, key], of layer 0
    d_pattern: Matrix  # one head at a time

    # Once per sequence, by scored position.
    scored: Indices  # the positions
    scored_by_head: Indices  # each repeated `heads` times
    scored_by_pair: Indices  # and `2 * heads` times
    answers: Indices  # the labels' columns among the logits
    scored_seen: Matrix
    d_scored_seen: Matrix
    asked: Matrix  # layer 1's queries, and then the logits
    d_asked: Matrix

    # Once per sequence, by [scored position * heads + head], and then again head by head.
    attention: Matrix  # layer 1's pattern
    d_attention: Matrix

    # The route `by_outputs`.
    z: Matrix  # the outputs of layer 0's heads, before W_O
    d_z: Matrix
    z_t: Matrix
    scored_z: Matrix
    d_scored_z: Matrix
    probe: Matrix  # a query, carried back through W_K and layer 0's W_O to meet z
    d_probe: Matrix
    mixed: Matrix  # attention @ z
    d_mixed: Matrix
    pair_weights: Matrix  # the rows of attention and d_attention in turn
    pair_vectors: Matrix  # the rows of d_mixed and probe in turn
    d_value_through_t: Matrix  # the columns `value1` of `d_through`, too narrow to add into

    # The route `by_patterns`.
    values: Matrix  # [position, head * logit_width + logit], of layer 1
    d_values: Matrix
    scored_pattern: Matrix  # one head's rows at the scored positions
    d_scored_pattern: Matrix
    matches: Matrix  # [a row of attention, layer 0's head * length + position]
    d_matches: Matrix  # one head of layer 0 at a time
