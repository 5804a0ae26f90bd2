"""Exact patches that compute only what they can change.

A source differs from the base run only from its first edited piece on, and a patched run only
from the first patched piece and layer on. Everything earlier is taken from the base run.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from gatescope.errors import GatescopeError
from gatescope.language.decoder import Decoder, Pass, Window
from gatescope.language.pieces import Pieces, Script
from gatescope.patching.paths import Leg
from gatescope.tasks import Trials


def aligned(script: Script, source: Trials, base: Pieces) -> np.ndarray:
    """The source's pieces, if every word up to the query has as many as in the base."""
    tokens, positions = source.tokens[source.sequence], np.arange(source.query.max() + 1)
    pieces = script.spell(tokens)
    counts = [(each.owners[:, :, None] == positions).sum(1) for each in (pieces, base)]
    unequal = (counts[0] != counts[1]) & (positions <= source.query[:, None])
    if unequal.any():
        where = tuple(np.argwhere(unequal)[0])
        raise GatescopeError(
            f"{source.task.words(tokens[where])!r} takes {counts[0][where]} of the tokenizer's "
            f"tokens and the word in its place {counts[1][where]}, so the pair does not line up: "
            "give the model words of equal length, with --word OLD=NEW or `words`"
        )
    return pieces.fitted(base.ids.shape[1]).ids


@dataclass(frozen=True, eq=False)
class Patch:
    """Targets to patch: their `rows` in the base run, their pieces, and their queries' pieces."""

    decoder: Decoder
    base: Pass
    rows: np.ndarray
    pieces: Pieces
    query: np.ndarray

    def run(self, source: np.ndarray, legs: Sequence[Leg]) -> tuple[Pass, np.ndarray] | None:
        """The patched run over a window, and where that starts. None if nothing changes."""
        ids, owners = self.pieces
        live = ((source != ids).cumsum(1) > 0) & (np.arange(ids.shape[1]) <= self.query[:, None])
        legs = [leg for leg in legs if leg.senders and leg.receivers]
        masks = [(owners[:, :, None] == leg.positions[:, None]).any(2) & live for leg in legs]
        if not np.any(masks):
            return None
        first, last = self._span(np.any(masks, axis=0))
        sending, receiving = (
            self._window(self._span(live)[0], last),
            self._window(first, self.query),
        )

        shape = self.decoder.shape
        senders, receivers = shape.senders(), shape.receivers()
        depth = max(senders[name].depth for leg in legs for name in leg.senders)
        sent = self.decoder.run(self._cut(source, sending), window=sending, layers=range(depth))
        changes: dict[str, Tensor] = {}
        for leg, mask in zip(legs, masks, strict=True):
            gain = self._gain(leg, sent, sending, receiving) * self._cut(mask, receiving)[..., None]
            for receiver in leg.receivers:
                changes[receiver] = changes[receiver] + gain if receiver in changes else gain

        attention = bool(self.base.patterns)
        start = 0 if attention else min(receivers[name].depth for name in changes) - 1
        patched = self.decoder.run(
            self._cut(ids, receiving),
            changes,
            attention=attention,
            window=receiving,
            layers=range(start, shape.layers),
        )
        return patched, receiving.positions[:, 0].cpu().numpy()

    def _gain(self, leg: Leg, source: Pass, sending: Window, receiving: Window) -> Tensor:
        """What the senders' output gains, moved from the one window to the other."""
        gain = self.decoder.sent(source, leg.senders)
        gain -= self.decoder.sent(self.base, leg.senders, sending.of)
        # What falls outside the sending window is not patched, and is masked afterwards.
        at = (receiving.positions - sending.positions[:, :1]).clamp(0, gain.shape[1] - 1)
        return gain.take_along_dim(at[..., None], 1)

    def _span(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's first and last true piece; its query, if there is none."""
        every = np.arange(mask.shape[1])
        first = np.where(mask, every, self.query[:, None]).min(1)
        return first, np.where(mask, every, first[:, None]).max(1)

    def _window(self, first: np.ndarray, last: np.ndarray) -> Window:
        size = (last - first).max() + 1
        positions = np.minimum(first, self.pieces.ids.shape[1] - size)[:, None] + np.arange(size)
        return Window(self.base, *map(self.decoder.tensor, (self.rows[:, None], positions)))

    def _cut(self, array: np.ndarray, window: Window) -> Tensor:
        return self.decoder.tensor(array).gather(1, window.positions)
