"""Runs jobs on a language model in batches. A sequence is run once for all its targets."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.language.decoder import Decoder, Pass
from gatescope.language.patch import Patch, aligned
from gatescope.language.pieces import Pieces, Script
from gatescope.patching import Job, Readout
from gatescope.patching.jobs import RUNNING, batches
from gatescope.tasks import Trials
from gatescope.waiting import Steps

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

    def run(self, jobs: Sequence[Job]) -> list[Readout]:
        """A readout for each job. Their bases must be cut from the same sequences."""
        logits, patterns = zip(*(self._empty(job.base) for job in jobs), strict=True)
        used = np.unique(np.concatenate([job.base.sequence for job in jobs]))
        for rows in self.batches(used):
            inside = [np.flatnonzero(np.isin(job.base.sequence, rows)) for job in jobs]
            asked = [job.base.select(targets) for job, targets in zip(jobs, inside, strict=True)]
            last = max(trials.query.max(initial=0) for trials in asked)
            pieces, run = self.whole(jobs[0].base.tokens[rows, : last + 1])
            for index, (job, targets) in enumerate(zip(jobs, inside, strict=True)):
                for part in self._in_like_lengths(job, targets):
                    found = self._answer(job, part, rows, pieces, run)
                    logits[index][part], patterns[index][part] = found
        if not all(np.isfinite(each).all() for each in logits):
            raise GatescopeError("the model's logits overflow: its weights are too large")
        parts = zip(jobs, logits, patterns, strict=True)
        return [self.script.readout(job.base, *found) for job, *found in parts]

    def batches(self, rows: np.ndarray) -> Iterable[np.ndarray]:
        return Steps(batches(rows, self.batch), RUNNING)

    def whole(self, tokens: np.ndarray) -> tuple[Pieces, Pass]:
        pieces = self.script.spell(tokens)
        return pieces, self.decoder.run(self.decoder.tensor(pieces.ids), attention=self.attention)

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
        self, job: Job, targets: np.ndarray, run_rows: np.ndarray, pieces: Pieces, run: Pass
    ) -> tuple[np.ndarray, np.ndarray]:
        base = job.base.select(targets)
        rows = np.searchsorted(run_rows, base.sequence)
        query = pieces.last_of(rows, base.query)
        own, where = Pieces(pieces.ids[rows], pieces.owners[rows]), (rows, query)
        if job.source is not None:
            source = aligned(self.script, job.source.select(targets), own)
            patch = Patch(self.decoder, run, rows, own, query)
            if patched := patch.run(source, [leg.select(targets) for leg in job.legs]):
                run, where = patched[0], (np.arange(len(rows)), query - patched[1])
        at = self.decoder.tensor(where[0]), self.decoder.tensor(where[1])
        output = run.residual[self.decoder.shape.layers][at]
        answers = self.decoder.tensor(self.script.answers(base))
        logits = self.decoder.logits(output, answers).cpu().numpy()
        if not self.attention:
            return logits, np.empty((len(rows), 0, base.tokens.shape[1]))
        patterns = torch.cat([pattern[at] for pattern in run.patterns.values()], 1).cpu().numpy()
        return logits, patterns @ (own.owners[:, :, None] == np.arange(base.tokens.shape[1]))
