"""One sequence, forward and backward, by either route."""

from types import ModuleType
from typing import Any

import numpy as np

from . import by_outputs, by_patterns
from .lanes import LANES, NARROW
from .layer1 import KEYS, VALUES, collect_rows, compare_rows, credit_rows, of_head
from .layout import Batch, Workspace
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


def _run_by(route: ModuleType) -> Any:
    """The stage that takes a sequence by one route.

    Each step of layer 1 is taken for the features' own rows, and then for what the route adds.
    """

    @stage
    def run(w: Workspace, share: float) -> float:
        """Return its summed loss, and add the gradient of `share` times that into the tables'."""
        count, reach, asked = w.count, w.scored, w.width + w.logit_width
        gather(w.asked, at(w.seen, 0, w.query1), reach, count, asked)
        if not w.folded:
            clear(at(w.asked, 0, w.outputs), count, w.width)
        route.layer0(w)
        compare_rows(w, KEYS, w.attention, w.asked, w.seen)
        route.compare(w, KEYS, w.attention, w.asked, w.probe)
        for h in range(w.heads):
            softmax(of_head(w, w.attention, h), count, reach, w.scale)
        collect_rows(w, VALUES, w.asked, w.attention, w.seen)
        route.collect(w, VALUES, w.asked, w.attention, w.mixed)

        loss = find_loss(w, share)

        # With the sides swapped, the probes are the gradient of `mixed`, and the reverse.
        compare_rows(w, VALUES, w.d_attention, w.d_asked, w.seen)
        route.compare(w, VALUES, w.d_attention, w.d_asked, w.d_mixed)
        credit_rows(w, VALUES, w.d_asked, w.attention, w.d_seen)
        route.credit(w, VALUES, w.d_asked, w.mixed)
        for h in range(w.heads):
            gradient, pattern = of_head(w, w.d_attention, h), of_head(w, w.attention, h)
            softmax_backward(gradient, pattern, count, reach, w.scale)
        clear(w.d_asked, count, w.width)
        collect_rows(w, KEYS, w.d_asked, w.d_attention, w.seen)
        route.collect(w, KEYS, w.d_asked, w.d_attention, w.d_probe)
        credit_rows(w, KEYS, w.asked, w.d_attention, w.d_seen)
        route.credit(w, KEYS, w.asked, w.d_probe)
        scatter(at(w.d_seen, 0, w.query1), w.d_asked, reach, count, asked)
        route.layer0_backward(w)
        return loss

    return run


run_by_outputs, run_by_patterns = _run_by(by_outputs), _run_by(by_patterns)
