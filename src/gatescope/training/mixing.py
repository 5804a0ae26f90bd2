"""Training on a task together with smaller versions of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.settings import as_mapping, check_number, sections_of
from gatescope.tasks import Task, Trials
from gatescope.tasks.machine import NOTHING
from gatescope.tasks.registry import changed_task
from gatescope.tasks.splits import Splits

SHARE = "share"
Data = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Part:
    """A task that supplies this `share` of the training sequences."""

    task: Task
    share: float


Mix = tuple[Part, ...]


def mix_of(task: Task, given: Iterable[Task | Mapping[str, Any]]) -> Mix:
    """Each is a task, or the settings in which it differs from `task`, and maybe its `share`.

    Those with no share divide what is left evenly with `task`.
    """
    changes = [_changes(task, each) for each in given]
    shares = [each.pop(SHARE, None) for each in changes]
    for share in shares:
        if share is not None:
            check_number("a mixed task's share", share, 0, 1, above=True)
    if (left := 1 - sum(filter(None, shares))) < 1e-9:
        raise GatescopeError("the shares in the mix leave nothing for the task itself: lower them")
    tasks = [changed_task(task, each) for each in changes]
    for index, other in enumerate(tasks):
        if other in (task, *tasks[:index]):
            raise GatescopeError(
                "the mix has the same task twice: give each other settings, or leave one out"
            )
        _check_within(other, task)
    even = left / (1 + shares.count(None))
    return tuple(map(Part, tasks, (float(share or even) for share in shares)))


def _changes(task: Task, given: object) -> dict[str, Any]:
    if not isinstance(given, Task | Mapping):
        raise GatescopeError(f"mix takes tasks, or settings such as registers = 2, not {given!r}")
    changes = given.describe() if isinstance(given, Task) else dict(given)
    name = changes.pop("name", task.name)
    if name != task.name or (isinstance(given, Task) and type(given) is not type(task)):
        raise GatescopeError(
            f"a mix is of one task under several settings, and {name} is another task than "
            f"{task.name}: train on one and then the other, with stages or `start`"
        )
    return changes


def _check_within(other: Task, task: Task) -> None:
    """The model is one of `task`, and has no weights for anything else."""
    remedy = "train on the larger task, and mix in the smaller"
    if new := [token for token in other.vocabulary if token not in task.vocabulary]:
        raise GatescopeError(f"a mixed task has {new[0]}, which the task lacks: {remedy}")
    if spoilt := task.spoilt_by(other):
        raise GatescopeError(f"a mixed task shows the task's {spoilt[0]}: hold them out there too")
    if other.width != task.width:
        raise GatescopeError(f"a mixed task's trials have {other.width} tokens, not {task.width}")
    if other.length > task.length:
        raise GatescopeError(
            f"a mixed task has {other.length} trials in all, and the task {task.length}: {remedy}"
        )


def describe_mix(task: Task, mix: Mix) -> dict[str, Any]:
    """Flat, as every section of a run's settings is: "1.registers", "1.share" and so on."""
    own = as_mapping(task)
    return {
        f"{number}.{key}": value
        for number, part in enumerate(mix, 1)
        for key, value in (as_mapping(part.task) | {SHARE: part.share}).items()
        if key == SHARE or value != own[key]
    }


def saved_mix(task: Task, described: Mapping[str, Any]) -> Mix:
    return mix_of(task, sections_of(described))


def supplies(task: Task, mix: Mix, sequences: int) -> list[tuple[Task, int]]:
    """The task and then each part of its mix, with the number of sequences that it supplies."""
    ends = np.floor(np.cumsum([0, *(part.share for part in mix)]) * sequences * (1 + 1e-12))
    counts = np.diff(ends).astype(int).tolist()
    mixed = [(part.task, count) for part, count in zip(mix, counts, strict=True)]
    return [(task, sequences - sum(counts)), *mixed]


@lru_cache(maxsize=3)
def training_data(task: Task, mix: Mix, sequences: int, data_seed: int) -> Data:
    """Tokens and labels, in the ids of `task`. Each epoch shuffles them."""
    # Split as `task` is, so that no part holds one of its dev or test sequences.
    splits = Splits(task.vocabulary, data_seed)
    drawn = (splits.draw(each, "train", count) for each, count in supplies(task, mix, sequences))
    parts = [_fitted(trials, task) for trials in drawn]
    tokens, labels = (np.concatenate(each) for each in zip(*parts, strict=True))
    return tokens, labels


def _fitted(trials: Trials, task: Task) -> Data:
    """No model sees the future, so unscored trials at the end change nothing."""
    ids = np.append(task.ids(trials.task.vocabulary), NOTHING).astype(trials.tokens.dtype)
    missing = (0, 0), (0, task.context - trials.task.context)
    labels = np.pad(ids[trials.labels()], missing, constant_values=NOTHING)
    return np.pad(ids[trials.tokens], missing, "wrap"), labels
