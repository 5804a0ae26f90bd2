"""Path patching for any subject, by whole runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from gatescope.models import Subject, Trace
from gatescope.models.devices import as_ids
from gatescope.models.wrapped.subject import WrappedModel
from gatescope.patching.paths import Leg


class Answers(NamedTuple):
    """Outputs at each target's query."""

    logits: Float[Tensor, "target vocabulary"]
    attention: Float[Tensor, "target head position"] | None


class PlainRun:
    """One run of some sequences, which any number of patches can then share."""

    def __init__(
        self, model: Subject, tokens: np.ndarray, senders: frozenset[str], attention: bool
    ) -> None:
        self.model, self.tokens = model, as_ids(tokens, model.device)
        self.extras = {"attention"} if attention and model.heads() else set()
        needed = frozenset() if isinstance(model, WrappedModel) else senders
        self.trace = model.run(self.tokens, record=needed | self.extras)

    def read(self, sequence: np.ndarray, query: np.ndarray) -> Answers:
        return answers_at(self.model, self.trace, sequence, query, bool(self.extras))

    def patch(
        self, sequence: np.ndarray, query: np.ndarray, source: np.ndarray, legs: Sequence[Leg]
    ) -> Answers:
        rows, corrupt = (as_ids(each, self.model.device) for each in (sequence, source))
        masks = [torch.as_tensor(leg.mask(source.shape[1]), device=rows.device) for leg in legs]
        if isinstance(self.model, WrappedModel):
            trace = self.model.run_holding(self.tokens[rows], corrupt, _held(legs, masks))
        else:
            changes = self._changes(rows, corrupt, legs, masks)
            trace = self.model.run(self.tokens[rows], changes, self.extras)
        return answers_at(self.model, trace, np.arange(len(query)), query, bool(self.extras))

    def _changes(
        self, sequence: Tensor, source: Tensor, legs: Sequence[Leg], masks: Sequence[Tensor]
    ) -> dict[str, Tensor]:
        """For each leg's receivers, what its senders' output gains from `source`."""
        sent = self.model.run(source, record={name for leg in legs for name in leg.senders}).sent
        changes: dict[str, Tensor] = {}
        for leg, mask in zip(legs, masks, strict=True):
            for sender in sorted(leg.senders):
                gain = (sent[sender] - self.trace.sent[sender][sequence]) * mask[:, :, None]
                for receiver in leg.receivers:
                    changes[receiver] = changes[receiver] + gain if receiver in changes else gain
        return changes


def answers_at(
    model: Subject, trace: Trace, rows: np.ndarray, query: np.ndarray, attention: bool
) -> Answers:
    at = as_ids(rows, model.device), as_ids(query, model.device)
    patterns = [trace.attention[head][at] for head in model.heads()] if attention else []
    return Answers(trace.logits[at], torch.stack(patterns, 1) if patterns else None)


def _held(legs: Sequence[Leg], masks: Sequence[Tensor]) -> dict[str, Tensor]:
    held: dict[str, Tensor] = {}
    for leg, mask in zip(legs, masks, strict=True):
        for receiver in leg.receivers if leg.senders else ():
            held[receiver] = held.get(receiver, mask) | mask
    return held


def batches(items: np.ndarray, size: int) -> list[np.ndarray]:
    size = max(size, 1)
    return [items[first : first + size] for first in range(0, len(items), size)]
