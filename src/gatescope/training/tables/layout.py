"""What the kernel keeps in memory, and where.

A *feature* is a position or a token: a row of W_pos or of W_E. What a sequence holds at a position
is the sum of two features, and so is any linear reading of it. A name that starts with `d_` is a
gradient, and one that ends with `_t` is a transposed copy. Widths are padded to whole vectors.

Everything that reads the residual stream is one block of columns of the matrix `readers`:

    layer 0                | layer 1
    query0, key0, value0   | key1, value1, query1, direct

`direct` is W_U, and `logits.py` says what `value1` is. Only the features and layer 0's W_O write to
the stream before layer 1. The passes over sequences need only their products with `readers`, the
*table* and `through`, so d_model plays no part in them.
"""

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


class Sizes:
    """A model's shape, and every width and offset that follows from it. All are whole numbers."""

    def __init__(
        self, positions: int, vocabulary: int, heads: int, d_model: int, d_head: int
    ) -> None:
        self.positions, self.vocabulary = positions, vocabulary
        self.heads, self.d_model, self.d_head = heads, d_model, d_head
        self.span = padded(positions)  # also the first token's number as a feature
        self.features = self.span + vocabulary
        self.feature_width = padded(self.features)
        self.bias = padded(d_model)  # the row of b_U below W_U
        self.head_width = slot(d_head)
        self.width = padded(heads * self.head_width)  # of all heads side by side
        self.logit_width = slot(vocabulary - 1)  # one logit is held at zero: see `logits.py`
        value_width = min(self.logit_width, self.head_width)
        self.folded = value_width == self.logit_width  # whether layer 1's values are logits already

        # Where each block of columns starts; query0 is first.
        self.key0 = self.width
        self.value0 = 2 * self.width
        self.key1 = 3 * self.width
        self.value1 = 4 * self.width
        self.query1 = self.value1 + padded(heads * value_width)
        self.direct = self.query1 + self.width
        self.columns = self.direct + padded(self.logit_width)
        # The first column in `asked` of layer 1's outputs, if not `folded`.
        self.outputs = self.width + padded(vocabulary)

        # Which route the sequences take, and the columns that it adds to the table.
        self.by_patterns = patterns_pay(positions, vocabulary, heads, d_head)
        carried = heads * (self.columns - self.key1) if self.by_patterns else 0
        self.table_columns = self.columns + carried
        # How many numbers say what layer 0 did at a position.
        self.probe_width = heads * self.span if self.by_patterns else self.width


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
    embeddings: Matrix  # W_pos, and from row `span` W_E
    d_embeddings: Matrix
    w_o0: Matrix
    d_w_o0: Matrix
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
    head_logits_t: Matrix
    table: Matrix  # what each reader sees of each feature
    d_table: Matrix
    through: Matrix  # what each reader sees of layer 0's heads
    d_through: Matrix
    through_t: Matrix
    scores: Matrix  # layer 0's: [the key's feature, head * padded features + the query's]
    d_scores: Matrix
    spare_t: Matrix

    # Once per sequence.
    length: int  # up to its last scored position
    count: int  # of scored positions
    group_count: int
    groups: Indices  # the first token of each group of `NARROW` from which it has any
    group_used: Indices  # zeros, between sequences

    # By position.
    sequence: Indices  # its tokens
    to_token: Indices  # how far its token's row in a table is from its own: see `matrices.py`
    seen: Matrix  # `table`, so paired: what the readers see of each position's two features
    d_seen: Matrix
    seen_t: Matrix  # some of its columns
    by_key: Matrix  # `scores`, so paired: [key, head * padded features + the query's feature]
    d_by_key: Matrix
    by_token: Matrix  # layer 0's scores: [the query's token, key], one head at a time
    pattern: Matrix  # [query, head * span + key], of layer 0
    d_pattern: Matrix  # one head at a time

    # By scored position.
    scored: Indices  # the positions
    answers: Indices  # the labels' columns among the logits
    picked: Matrix  # what layer 0 did there
    d_picked: Matrix
    asked: Matrix  # layer 1's queries, the logits, and layer 1's outputs
    d_asked: Matrix

    # By [head * positions + scored position]. The rows of `attention` go on into `d_attention`, and
    # those of `d_mixed` into `probe`, so that one loop over heads takes both sides.
    attention: Matrix  # layer 1's pattern
    d_attention: Matrix
    probe: Matrix  # a query, carried back through W_K to meet what layer 0 did
    d_probe: Matrix
    mixed: Matrix  # attention @ what layer 0 did
    d_mixed: Matrix

    # What layer 0 did: on the route `by_outputs`, its heads' outputs before W_O.
    z: Matrix
    d_z: Matrix
    did_t: Matrix  # `z` or the patterns, transposed


_SIZE_NAMES = list(vars(Sizes(1, 1, 1, 1, 1)))  # every shape has the same
FIELDS = dict.fromkeys(_SIZE_NAMES, int) | get_type_hints(Workspace, include_extras=True)
RECORD = np.dtype(
    [
        (name, (np.int64, 3) if kind == Matrix else np.float64 if kind is float else np.int64)
        for name, kind in FIELDS.items()
    ]
)
