"""What the kernel keeps in memory, and where.

A *feature* is a position or a token: a row of W_pos or of W_E. What a sequence holds at a position
is the sum of two features, and so is any linear reading of it. A name that starts with `d_` is a
gradient, and one that ends with `_t` is a transposed copy. Widths are padded to whole vectors.

Everything that reads the residual stream is one block of columns of the matrix `readers`:

    layer 0                | layer 1
    query0, key0, value0   | key1, value1, query1, direct

`value1` is W_V W_O W_U for each head, and `direct` is W_U. Everything that writes to the stream
before layer 1 is a block of rows of `writers`: W_pos, W_E and layer 0's W_O. The passes over
sequences need only `writers @ readers`, the *table*, so d_model plays no part in them.
"""

from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

import numpy as np
from numpy.typing import NDArray

from .lanes import padded, slot
from .routes import patterns_pay

# These name what compiled code sees. In Python they are addresses: see `matrices.py`.
Matrix = Annotated[Any, "matrix"]
Floats = Annotated[Any, "floats"]
Indices = Annotated[Any, "indices"]

Array = NDArray[np.float32]
Batch = NDArray[np.int16]

# The learning rate, both betas, epsilon, the weight decay, and the step's number, counted from 1.
Settings = tuple[float, float, float, float, float, float]


@dataclass(frozen=True)
class Sizes:
    positions: int
    vocabulary: int
    heads: int
    d_model: int
    d_head: int
    span: int  # the positions in whole vectors, and so the first token's number as a feature
    features: int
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
    by_patterns: int  # which route the sequences take
    table_columns: int  # `columns`, and on that route the carried ones
    probe_width: int  # how many numbers say what layer 0 did at a position


def measure(positions: int, vocabulary: int, heads: int, d_model: int, d_head: int) -> Sizes:
    span, width = padded(positions), padded(heads * slot(d_head))
    logit_width = slot(vocabulary - 1)  # one token's logit is held at zero: see `tables.py`
    query1 = 4 * width + padded(heads * logit_width)
    columns = query1 + width + padded(logit_width)
    by_patterns = patterns_pay(positions, vocabulary, heads, d_head)
    return Sizes(
        positions=positions,
        vocabulary=vocabulary,
        heads=heads,
        d_model=d_model,
        d_head=d_head,
        span=span,
        features=span + vocabulary,
        head_width=slot(d_head),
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
        probe_width=heads * span if by_patterns else width,
    )


class Workspace(Sizes):
    """The record that every compiled stage receives. `memory.py` fills it in."""

    scale: float  # of attention scores
    pivot: int  # the token whose logit is held at zero in this step
    diagonal: Indices  # 0, 1, 2...: the reach of a square causal matrix
    last_logit: Indices  # the reach of the logits

    # The weights, as one flat array for the optimiser and as matrices over the same memory.
    parameters: Floats
    d_parameters: Floats
    first_moments: Floats
    second_moments: Floats
    trained_count: int
    trained: Indices  # where each vector starts that holds weights which are not frozen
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
    table: Matrix  # what each reader sees of each feature
    d_table: Matrix
    through: Matrix  # its last rows: what each reader sees of layer 0's heads
    d_through: Matrix
    through_t: Matrix
    scores: Matrix  # layer 0's: [head * padded features + the query's feature, the key's]
    d_scores: Matrix
    crossed: Matrix  # part of it, transposed: [the key's token, head * span + the query's position]
    d_crossed: Matrix
    spare_t: Matrix

    # Once per sequence.
    length: int  # up to its last scored position
    count: int  # of scored positions
    kinds: int  # of tokens in it
    sequence: Indices  # its tokens, as features
    kind_features: Indices  # the distinct ones
    kind_at: Indices  # each position's number among those
    kind_of: Indices  # each feature's, or -1

    kind_scores: Matrix  # [the query's kind of token, the key's position], one head at a time
    kind_by_kind: Matrix  # [the key's kind of token, the query's], likewise

    # By position: the rows that its token has in other matrices. `memory.py` goes by `_rows`.
    table_rows: Matrix
    d_table_rows: Matrix
    crossed_rows: Matrix
    d_crossed_rows: Matrix
    kind_scores_rows: Matrix
    kind_by_kind_rows: Matrix

    # By position.
    seen_t: Matrix  # some columns of `layer1.seen`
    pattern: Matrix  # [head * span + query, key], of layer 0
    d_pattern: Matrix  # one head at a time

    # By scored position.
    scored: Indices  # the positions
    scored_by_head: Indices  # each repeated `heads` times
    scored_by_pair: Indices  # and `2 * heads` times
    answers: Indices  # the labels' columns among the logits
    picked: Matrix  # some rows of another matrix: see `products.pick_rows`
    asked: Matrix  # layer 1's queries, and then the logits
    d_asked: Matrix

    # By [scored position * heads + head], and then again head by head.
    attention: Matrix  # layer 1's pattern
    d_attention: Matrix
    probe: Matrix  # a query, carried back through W_K to meet what layer 0 did
    d_probe: Matrix
    mixed: Matrix  # attention @ what layer 0 did
    d_mixed: Matrix
    pair_weights: Matrix  # the rows of attention and d_attention in turn
    pair_vectors: Matrix  # the rows of d_mixed and probe in turn

    # What layer 0 did: on the route `by_outputs`, its heads' outputs before W_O.
    z: Matrix
    d_z: Matrix
    did_t: Matrix  # `z` or the patterns, transposed


FIELDS = get_type_hints(Workspace, include_extras=True)
RECORD = np.dtype(
    [
        (name, (np.int64, 3) if kind == Matrix else np.float64 if kind is float else np.int64)
        for name, kind in FIELDS.items()
    ]
)
