"""One sequence, forward and backward, by either route."""

import numpy as np

from . import by_outputs, by_patterns
from .lanes import LANES, NARROW
from .layer1 import KEYS, VALUES, collect_rows, compare_rows, credit_rows, d_seen, of_head, seen
from .layout import Batch, Matrix, Workspace
from .logits import find_loss, logit_column
from .matrices import at
from .products import clear, gather, scatter
from .softmax import softmax, softmax_backward
from .stages import stage


@stage
def read_labels(w: Workspace, labels: Batch, n: int) -> None:
    count, scored = 0, w.scored
    for p in range(w.positions):
        # No branch, as scored positions may be unpredictable. See `products.first_row`.
        scored[count], scored[-1 - p] = p, count
        count += labels[n, p] >= 0
    w.count, w.length = count, scored[count - 1] + 1 if count else 0
    for i in range(count):
        w.answers[i] = logit_column(w, np.int64(labels[n, scored[i]]))


@stage
def read_tokens(w: Workspace, tokens: Batch, n: int) -> None:
    """Pair each position with its token, and list the groups that the tokens come from."""
    sequence, to_token, groups, used, span = w.sequence, w.to_token, w.groups, w.group_used, w.span
    for p in range(w.length):
        token = sequence[p] = tokens[n, p]
        to_token[p] = (span + token - p) * LANES
        used[token // NARROW] = 1
    count = 0
    for group in range((w.vocabulary + NARROW - 1) // NARROW):
        groups[count] = group * NARROW
        count += used[group]
        used[group] = 0
    w.group_count = count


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
    count, reach, asked = w.count, w.scored, w.width + w.logit_width
    gather(w.asked, at(seen(w), 0, w.query1), reach, count, asked)
    if not w.folded:
        clear(at(w.asked, 0, w.outputs), count, w.width)
    if w.by_patterns:
        by_patterns.layer0(w)
    else:
        by_outputs.layer0(w)
    _compare(w, KEYS, w.attention, w.asked, w.probe)
    for h in range(w.heads):
        softmax(of_head(w, w.attention, h), count, reach, w.scale)
    _collect(w, VALUES, w.asked, w.attention, w.mixed)

    loss = find_loss(w, share)

    # With the sides swapped, the probes are the gradient of `mixed`, and the reverse.
    _compare(w, VALUES, w.d_attention, w.d_asked, w.d_mixed)
    _credit(w, VALUES, w.d_asked, w.attention, w.mixed)
    for h in range(w.heads):
        gradient, pattern = of_head(w, w.d_attention, h), of_head(w, w.attention, h)
        softmax_backward(gradient, pattern, count, reach, w.scale)
    clear(w.d_asked, count, w.width)
    _collect(w, KEYS, w.d_asked, w.d_attention, w.d_probe)
    _credit(w, KEYS, w.asked, w.d_attention, w.d_probe)
    scatter(at(d_seen(w), 0, w.query1), w.d_asked, reach, count, asked)
    if w.by_patterns:
        by_patterns.layer0_backward(w)
    else:
        by_outputs.layer0_backward(w)
    return loss
