"""One sequence, forward and backward, by either route."""

import numpy as np

from . import by_outputs, by_patterns
from .layer1 import (
    KEYS,
    VALUES,
    collect_rows,
    compare_rows,
    credit_rows,
    cross_entropy,
    d_seen,
    seen,
)
from .layout import Batch, Matrix, Workspace
from .matrices import at
from .products import add_rows, clear, copy_rows, pick_rows, select_rows
from .softmax import softmax, softmax_backward
from .stages import stage
from .tables import logit_column
from .vectors import whole_vectors


@stage
def read_labels(w: Workspace, labels: Batch, n: int) -> None:
    count, heads, scored = 0, w.heads, w.scored
    for p in range(w.positions):
        scored[count] = p  # no branch, as scored positions may be unpredictable
        count += labels[n, p] >= 0
    w.count, w.length = count, scored[count - 1] + 1 if count else 0
    by_head, by_pair = w.scored_by_head, w.scored_by_pair
    for i in range(count):
        p = scored[i]
        w.answers[i] = logit_column(w, np.int64(labels[n, p]))
        for j in range(i * heads, (i + 1) * heads):
            by_head[j] = by_pair[2 * j] = by_pair[2 * j + 1] = p


@stage
def read_tokens(w: Workspace, tokens: Batch, n: int) -> None:
    """Number the distinct tokens, and find each position's rows. The last token pads the rest."""
    sequence, kind_at, kind_of, features = w.sequence, w.kind_at, w.kind_of, w.kind_features
    kinds, last, length = 0, w.length - 1, whole_vectors(w.length)
    for p in range(length):
        feature = sequence[p] = features[kinds] = w.span + tokens[n, min(p, last)]
        known = kind_of[feature]
        kind_at[p] = kind_of[feature] = kinds if known < 0 else known
        kinds += known < 0
    for kind in range(kinds):
        kind_of[features[kind]] = -1
    w.kinds = kinds
    select_rows(w.kind_scores_rows, w.kind_scores, kind_at, length)
    select_rows(w.kind_by_kind_rows, w.kind_by_kind, kind_at, length)
    select_rows(w.table_rows, w.table, sequence, length)
    select_rows(w.d_table_rows, w.d_table, sequence, length)
    # These have rows for tokens only, and as features those are numbered from `span`.
    select_rows(w.crossed_rows, at(w.crossed, -w.span, 0), sequence, length)
    select_rows(w.d_crossed_rows, at(w.d_crossed, -w.span, 0), sequence, length)


@stage
def _compare(w: Workspace, side: bool, scores: Matrix, vectors: Matrix, probes: Matrix) -> None:
    """Set `scores` to the vectors times one side's keys or values, and keep `probes` on the way."""
    compare_rows(w, side, scores, vectors, seen(w))
    if w.by_patterns:
        by_patterns.compare(w, side, scores, vectors, probes)
    else:
        by_outputs.compare(w, side, scores, vectors, probes)


@stage
def _collect(w: Workspace, side: bool, vectors: Matrix, weights: Matrix, mixed: Matrix) -> None:
    """Add one side's keys or values, so weighted, to `vectors`, and keep `mixed` on the way."""
    collect_rows(w, side, vectors, weights, seen(w))
    if w.by_patterns:
        by_patterns.collect(w, side, vectors, weights, mixed)
    else:
        by_outputs.collect(w, side, vectors, weights, mixed)


@stage
def _credit(w: Workspace, side: bool, vectors: Matrix, weights: Matrix, mixed: Matrix) -> None:
    """Add to the gradient of one side's columns in the table."""
    credit_rows(w, side, vectors, weights, d_seen(w))
    if w.by_patterns:
        by_patterns.credit(w, side, vectors, mixed)
    else:
        by_outputs.credit(w, side, vectors, mixed)


@stage
def run_sequence(w: Workspace, share: float) -> float:
    """Return its summed loss, and add the gradient of `share` times that into the tables'."""
    m, reach, asked = w.count * w.heads, w.scored_by_head, w.width + w.logit_width
    copy_rows(w.asked, at(pick_rows(w, seen(w), w.scored, w.count), 0, w.query1), w.count, asked)
    if w.by_patterns:
        by_patterns.layer0(w)
    else:
        by_outputs.layer0(w)
    _compare(w, KEYS, w.attention, w.asked, w.probe)
    softmax(w.attention, m, w.length, reach, w.scale)
    _collect(w, VALUES, w.asked, w.attention, w.mixed)

    loss = cross_entropy(w, share)

    # With the sides swapped, the probes are the gradient of `mixed`, and the reverse.
    _compare(w, VALUES, w.d_attention, w.d_asked, w.d_mixed)
    _credit(w, VALUES, w.d_asked, w.attention, w.mixed)
    softmax_backward(w.d_attention, w.attention, m, w.length, reach, w.scale)
    clear(w.d_asked, w.count, w.width)
    _collect(w, KEYS, w.d_asked, w.d_attention, w.d_probe)
    _credit(w, KEYS, w.asked, w.d_attention, w.d_probe)
    add_rows(at(pick_rows(w, d_seen(w), w.scored, w.count), 0, w.query1), w.d_asked, w.count, asked)
    if w.by_patterns:
        by_patterns.layer0_backward(w)
    else:
        by_outputs.layer0_backward(w)
    return loss
