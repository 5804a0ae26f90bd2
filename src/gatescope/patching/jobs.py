"""Runs clean and patched experiments in batches, sharing each sequence's clean run."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.models import Subject, TransformerModel
from gatescope.models.devices import exact_products, precision_of
from gatescope.patching.paths import Leg, Path, resolve
from gatescope.patching.plain import Answers, PlainRun, batches
from gatescope.patching.shortcut import ShortcutRun, shortcut_fits
from gatescope.tasks import Pairs, Task, Trials
from gatescope.waiting import Steps

RUNNING = "Running the model"
_USUAL_LENGTH = 48
_STREAM_PER_SCORE = 8  # the shortcut keeps streams, and at d_model 32 those of a whole split
_MOST_KEPT = 4
_kept: ContextVar[dict[Hashable, ShortcutRun]] = ContextVar("kept")


@dataclass(frozen=True, eq=False)
class Job:
    """Run `base`. With a `source`, patch its activations in along the legs."""

    base: Trials
    source: Trials | None = None
    legs: tuple[Leg, ...] = ()

    @classmethod
    def patching(cls, model: Subject, pairs: Pairs, *paths: Path, repair: bool = False) -> Job:
        """Break the clean run with the corrupt one, or `repair` the corrupt with the clean."""
        lengths = pairs.clean.tokens.shape[1], pairs.corrupt.tokens.shape[1]
        if lengths[0] != lengths[1]:
            raise GatescopeError(
                f"the clean sequences have {lengths[0]} tokens and the corrupt ones {lengths[1]}"
            )
        if not np.array_equal(pairs.clean.trial, pairs.corrupt.trial):
            raise GatescopeError("the clean and corrupt sequences have different targets")
        legs = tuple(resolve(model, path, pairs.clean) for path in paths)
        base, source = (pairs.corrupt, pairs.clean) if repair else (pairs.clean, pairs.corrupt)
        return cls(base, source, legs)

    def select(self, keep: np.ndarray | slice) -> Job:
        """The same job for some of its targets."""
        source = None if self.source is None else self.source.select(keep)
        return Job(self.base.select(keep), source, tuple(leg.select(keep) for leg in self.legs))


@dataclass(frozen=True, eq=False)
class Readout:
    """A row per target. `attention` is targets by the subject's heads by positions."""

    task: Task
    logits: np.ndarray
    attention: np.ndarray

    @property
    def prediction(self) -> np.ndarray:
        """The id of the likeliest of the task's answers."""
        answers = self.task.answer_ids
        return answers[self.logits[:, answers].argmax(1)]

    @property
    def logit_diff(self) -> np.ndarray:
        """The first answer's logit minus the best other's: `same` minus `diff`."""
        return self.margin(np.full(len(self.logits), self.task.answer_ids[0]))

    def margin(self, answer: np.ndarray) -> np.ndarray:
        """The logit of each target's given answer minus that of the best other answer."""
        answers = self.task.answer_ids
        others = np.where(answers[:, None] == answer, -np.inf, self.logits.T[answers])
        return self.logits[np.arange(len(answer)), answer] - others.max(0)

    def fill(self, targets: np.ndarray, answers: Answers) -> None:
        self.logits[targets] = answers.logits.cpu().numpy()
        if answers.attention is not None:
            self.attention[targets] = answers.attention.cpu().numpy()


class RunsJobs(ABC):
    """A subject that is too large for whole runs, and has its own way to the same readouts."""

    @abstractmethod
    def run_groups(self, groups: Iterable[list[Job]], attention: bool) -> dict[Job, Readout]:
        """Each job's readout. The bases in a group are cut from the same sequences."""


@torch.no_grad()
@exact_products()
def run_jobs(model: Subject, jobs: Sequence[Job], *, attention: bool = False) -> list[Readout]:
    """A readout per job. Jobs whose base is cut from the same `Trials` share their clean runs."""
    by_tokens: dict[int, list[Job]] = {}
    for job in jobs:
        by_tokens.setdefault(id(job.base.tokens), []).append(job)
    groups, readouts = Steps(by_tokens.values(), RUNNING), {}
    if isinstance(model, RunsJobs):
        readouts = model.run_groups(groups, attention)
    else:
        for group in groups:
            readouts |= _run_sharing(model, group, attention)
    return [readouts[job] for job in jobs]


def check_fit(model: Subject, trials: Trials) -> None:
    if trials.task.vocabulary != model.task.vocabulary:
        raise GatescopeError(f"the model knows {model.task}, and the trials are of {trials.task}")
    if trials.tokens.shape[1] > model.task.context:
        raise GatescopeError(
            f"the sequences have {trials.tokens.shape[1]} tokens, and the model's context is "
            f"{model.task.context}"
        )


def empty_readout(model: Subject, trials: Trials, attention: bool) -> Readout:
    """A readout to fill, if the model can run these trials."""
    check_fit(model, trials)
    dtype = torch.empty(0, dtype=precision_of(model.weights)).numpy().dtype
    heads = len(model.heads()) if attention else 0
    logits = np.empty((len(trials), len(model.task.vocabulary)), dtype)
    patterns = np.empty((len(trials), heads, trials.tokens.shape[1]), dtype)
    return Readout(model.task, logits, patterns)


@contextmanager
def keeping_runs() -> Iterator[None]:
    """Calls of `run_jobs` in here share the shortcut's clean runs, so no weight may change."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def _run_sharing(model: Subject, jobs: list[Job], attention: bool) -> dict[Job, Readout]:
    """Runs jobs whose bases are cut from the same sequences, by the shortcut if it fits all."""
    readouts = {job: empty_readout(model, job.base, attention) for job in jobs}
    tokens = jobs[0].base.tokens
    senders = frozenset(name for job in jobs for leg in job.legs for name in leg.senders)
    length, budget = tokens.shape[1], scores_per_batch(model)
    # Without attention, a token costs the same in a sequence of any length.
    reach = length if model.heads() else min(length, _USUAL_LENGTH)
    used = np.flatnonzero(np.bincount(np.concatenate([job.base.sequence for job in jobs])))
    sequences = at_once = budget // (length * reach)
    if fast := all(shortcut_fits(model, job.legs, attention) for job in jobs):
        width = cast(TransformerModel, model).architecture.d_model
        sequences = max(_STREAM_PER_SCORE * budget // (length * width), 1)
        at_once = 4 * sequences
        # Whole blocks, so that other calls find the same ones.
        used = np.flatnonzero(np.isin(np.arange(len(tokens)) // sequences, used // sequences))
    for rows in Steps(batches(used, sequences), RUNNING):
        run: PlainRun | ShortcutRun
        if fast:
            run = _shortcut_run(cast(TransformerModel, model), tokens[rows], attention)
        else:
            run = PlainRun(model, tokens[rows], senders, attention)
        for job, readout in readouts.items():
            sequence, query = job.base.sequence, job.base.query
            inside = np.flatnonzero((sequence >= rows[0]) & (sequence <= rows[-1]))
            for targets in batches(inside, at_once):
                where = np.searchsorted(rows, sequence[targets]), query[targets]
                if job.source is None:
                    answers = run.read(*where)
                else:
                    source = job.source.tokens[job.source.sequence[targets]]
                    answers = run.patch(*where, source, [leg.select(targets) for leg in job.legs])
                readout.fill(targets, answers)
        del run  # so that the next one can have its memory
    if not all(np.isfinite(readout.logits).all() for readout in readouts.values()):
        raise GatescopeError("the model's logits overflow: its weights are too large")
    return readouts


def _shortcut_run(model: TransformerModel, tokens: np.ndarray, attention: bool) -> ShortcutRun:
    kept, key = _kept.get({}), (model, attention, tokens.shape, tokens.tobytes())
    if not (run := kept.pop(key, None)):
        while len(kept) >= _MOST_KEPT:
            del kept[next(iter(kept))]
        run = ShortcutRun(model, tokens, attention, scores_per_batch(model))
    kept[key] = run
    return run


def scores_per_batch(model: Subject) -> int:
    """Attention scores per head: about as many as stay in a CPU's cache, or keep a GPU busy."""
    return 300_000 * (1 if model.device.type == "cpu" else 64)
