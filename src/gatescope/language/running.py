"""Runs jobs on a language model in batches. A sequence is run once for all its targets.

Patches are exact, and compute only what they can change. A source differs from the base run only
from its first edited piece on, and a patched run only from the first patched piece and layer on.
Everything earlier is taken from the base run.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor

from gatescope.errors import GatescopeError
from gatescope.language.decoder import Decoder, Pass, Window
from gatescope.language.fewshot import FewShot
from gatescope.language.pieces import Pieces
from gatescope.language.prompts import Plain
from gatescope.patching.jobs import RUNNING, Job, Readout, batches
from gatescope.patching.paths import Leg
from gatescope.tasks import Pairs, Trials
from gatescope.waiting import Steps

# How trials are put to a model: after a `prefix`, in `longest` pieces at most.
# `highest` is the largest id among its pieces, those of the answers included.
Script = FewShot | Plain

_NUMBERS_PER_BATCH = 2**25
_FEWEST_PIECES = 256  # fewer would spend their time on fetching the weights
_MOST_PER_SEQUENCE = 8  # each patched target has its own copy of a layer's keys and values


class Runner:
    def __init__(self, decoder: Decoder, script: Script, attention: bool) -> None:
        self.decoder, self.script, self.attention = decoder, script, attention
        shape, length = decoder.shape, script.longest
        kept = shape.layers * (5 * shape.d_model + attention * shape.heads * length)
        scores = 3 * shape.heads * (decoder.offset + length)
        self.batch = max(_NUMBERS_PER_BATCH // (kept + scores), _FEWEST_PIECES, length) // length

    def run(self, jobs: Sequence[Job]) -> dict[Job, Readout]:
        """Each job's readout. Their bases must be cut from the same sequences."""
        found = {job: self._empty(job.base) for job in jobs}
        used = np.unique(np.concatenate([job.base.sequence for job in jobs]))
        for rows in self.batches(used):
            inside = {job: np.flatnonzero(np.isin(job.base.sequence, rows)) for job in jobs}
            last = max(job.base.query[inside[job]].max(initial=0) for job in jobs)
            pieces, run = self._whole(jobs[0].base.tokens[rows, : last + 1])
            for job, (logits, patterns) in found.items():
                for part in self._in_like_lengths(job, inside[job]):
                    logits[part], patterns[part] = self._answer(job.select(part), rows, pieces, run)
        if not all(np.isfinite(logits).all() for logits, _ in found.values()):
            raise GatescopeError("the model's logits overflow: its weights are too large")
        return {job: self.script.readout(job.base, *found[job]) for job in jobs}

    def batches(self, rows: np.ndarray) -> Iterable[np.ndarray]:
        return Steps(batches(rows, self.batch), RUNNING)

    def direct_margins(self, pairs: Pairs, heads: list[str]) -> list[np.ndarray]:
        """The clean run's margins, and then each head's. Two runs of a pair serve every head."""
        decoder, script, clean = self.decoder, self.script, pairs.clean
        pieces, base = self._whole(clean.tokens[clean.sequence, : clean.query.max() + 1])
        source = decoder.run(decoder.tensor(self._aligned(pairs.corrupt, pieces)))
        at_query = itemgetter((np.arange(len(clean)), pieces.last_of(clean.query)))
        output, answers = at_query(base.residual[decoder.shape.layers]), script.answers(clean)
        margins = []
        for senders in [], *([name] for name in heads):
            gain = decoder.sent(source, senders, at_query) - decoder.sent(base, senders, at_query)
            logits = decoder.logits(output + gain, answers).cpu().numpy()
            margins.append(script.readout(clean, logits, np.empty(0)).margin(clean.answer))
        return margins

    def _whole(self, tokens: np.ndarray) -> tuple[Pieces, Pass]:
        pieces = self.script.spell(tokens)
        return pieces, self.decoder.run(self.decoder.tensor(pieces.ids), attention=self.attention)

    def _aligned(self, source: Trials, base: Pieces) -> np.ndarray:
        """The source's pieces, if every word up to the query has as many as in the base."""
        tokens, positions = source.tokens[source.sequence], np.arange(source.query.max() + 1)
        pieces = self.script.spell(tokens)
        counts = [(each.owners[:, :, None] == positions).sum(1) for each in (pieces, base)]
        unequal = (counts[0] != counts[1]) & (positions <= source.query[:, None])
        if unequal.any():
            where = tuple(np.argwhere(unequal)[0])
            raise GatescopeError(
                f"{source.task.words(tokens[where])!r} takes {counts[0][where]} of the tokenizer's "
                f"tokens and the word in its place {counts[1][where]}, so the pair does not line "
                "up: give the model words of equal length, with --word OLD=NEW or `words`"
            )
        length = base.ids.shape[1]  # no earlier piece can see what is padded after the end
        return np.pad(pieces.ids, ((0, 0), (0, length)))[:, :length]

    def _empty(self, trials: Trials) -> tuple[np.ndarray, np.ndarray]:
        shape = self.decoder.shape
        dtype = self.decoder.weights["embed"].new_empty(0).cpu().numpy().dtype
        size = len(trials), shape.layers * shape.heads * self.attention, trials.tokens.shape[1]
        return np.empty(self.script.answers(trials).shape, dtype), np.empty(size, dtype)

    def _in_like_lengths(self, job: Job, targets: np.ndarray) -> list[np.ndarray]:
        """Targets in batches by distance from edit to query, since the longest sets the cost."""
        if job.source is None:
            return [targets] if len(targets) else []
        base, source = job.base.select(targets), job.source.select(targets)
        edit = (base.tokens[base.sequence] != source.tokens[source.sequence]).argmax(1)
        lengths, whole = (base.query - edit + 1).clip(1), base.tokens.shape[1]
        order, parts = np.argsort(-lengths, kind="stable"), []
        while len(order):
            size = self.batch * min(whole // lengths[order[0]], _MOST_PER_SEQUENCE)
            parts.append(targets[order[:size]])
            order = order[size:]
        return parts

    def _answer(
        self, job: Job, sequences: np.ndarray, pieces: Pieces, run: Pass
    ) -> tuple[np.ndarray, np.ndarray]:
        """The job's logits and attention, from the pieces and the base run of these sequences."""
        rows, length = np.searchsorted(sequences, job.base.sequence), job.base.tokens.shape[1]
        own = Pieces(pieces.ids[rows], pieces.owners[rows])
        query = own.last_of(job.base.query)
        if job.source is not None:
            patch = _Patch(self.decoder, run, rows, own, query)
            run, rows, query = patch.run(self._aligned(job.source, own), job.legs)
        output = run.residual[self.decoder.shape.layers][rows, query]
        logits = self.decoder.logits(output, self.script.answers(job.base)).cpu().numpy()
        if not self.attention:
            return logits, np.empty((len(rows), 0, length))
        patterns = torch.cat([pattern[rows, query] for pattern in run.patterns.values()], 1)
        return logits, patterns.cpu().numpy() @ (own.owners[:, :, None] == np.arange(length))


@dataclass(frozen=True, eq=False)
class _Patch:
    """Targets to patch: their `rows` in the base run, their pieces, and their queries' pieces."""

    decoder: Decoder
    base: Pass
    rows: np.ndarray
    pieces: Pieces
    query: np.ndarray

    def run(self, source: np.ndarray, legs: Sequence[Leg]) -> tuple[Pass, np.ndarray, np.ndarray]:
        """The patched run, and the row and the piece at which it has each target's query."""
        ids, owners = self.pieces
        live = ((source != ids).cumsum(1) > 0) & (np.arange(ids.shape[1]) <= self.query[:, None])
        legs = [leg for leg in legs if leg.senders and leg.receivers]
        masks = [(owners[:, :, None] == leg.positions[:, None]).any(2) & live for leg in legs]
        if not np.any(masks):
            return self.base, self.rows, self.query
        first, last = self._span(np.any(masks, axis=0))
        sending = self._window(self._span(live)[0], last)
        receiving = self._window(first, self.query)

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
        cut, later = self._cut(ids, receiving), range(start, shape.layers)
        run = self.decoder.run(cut, changes, attention=attention, window=receiving, layers=later)
        return run, np.arange(len(ids)), self.query - receiving.positions[:, 0].cpu().numpy()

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
