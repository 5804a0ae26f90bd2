"""A model's past: every task that it was trained on, and how a file records that."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gatescope.errors import GatescopeError
from gatescope.own_code import is_own
from gatescope.settings import LARGEST_SEED, check_count, check_number
from gatescope.tasks.base import Task
from gatescope.tasks.identity import check_rules, recorded, with_settings
from gatescope.tasks.registry import is_built_in, saved_task

USUAL_SEQUENCES = 100_000
PAST = "past"  # its key in a file


@dataclass(frozen=True)
class AbsentTask:
    """A user's task whose class is not at hand, since a file never runs code."""

    description: str
    vocabulary: tuple[str, ...]
    context: int


@dataclass(frozen=True)
class Lesson:
    """Training on the first `sequences` of a task's train split, beginning at the rate `lr`.

    A task in a mix was split by the main task's `numbering` of the tokens.
    """

    task: Task | AbsentTask
    sequences: int = USUAL_SEQUENCES
    data_seed: int = 0
    lr: float | None = None
    numbering: tuple[str, ...] | None = None


Past = tuple[Lesson, ...]


def spoilt_conditions(task: Task, past: Past) -> list[str]:
    """The conditions that test what `task` holds out, but that this past may have shown."""
    spoilt: list[str] = []
    for other in dict.fromkeys(lesson.task for lesson in past):
        if other != task and set(other.vocabulary) & set(task.vocabulary):
            spoilt += task.spoilt_by(other) if isinstance(other, Task) else task.held_out()
    return list(dict.fromkeys(spoilt))


def record_of(past: Past) -> list[dict[str, Any]]:
    """The past as JSON can hold it."""
    return [
        _task_record(lesson.task)
        | {"sequences": int(lesson.sequences), "data_seed": int(lesson.data_seed)}
        | ({"lr": float(lesson.lr)} if lesson.lr else {})
        | ({"numbering": lesson.numbering} if lesson.numbering else {})
        for lesson in past
    ]


def _task_record(task: Task | AbsentTask) -> dict[str, Any]:
    if isinstance(task, Task) and not is_own(task):
        return {"task": recorded(task)}
    described = recorded(task) if isinstance(task, Task) else json.loads(task.description)
    return {"task": described, "vocabulary": task.vocabulary, "context": task.context}


def read_past(record: Sequence[Mapping[str, Any]], own: Task) -> Past:
    """The inverse of `record_of`. Of a user's tasks, only those of `own`'s class can be made."""
    try:
        return tuple(_lesson(entry, own) for entry in record)
    except (GatescopeError, KeyError, TypeError, AttributeError) as error:
        raise GatescopeError(f"its record of earlier training is damaged ({error})") from None


def _lesson(entry: Mapping[str, Any], own: Task) -> Lesson:
    check_count("sequences", entry["sequences"], 1, 10**9)
    check_count("data_seed", entry["data_seed"], 0, LARGEST_SEED)
    check_number("lr", entry.get("lr", 0), 0)
    numbering = tuple(map(str, entry.get("numbering", ()))) or None
    task = _task(entry, own)
    if "mixed_into" in entry:  # an older record names the main task, and not its tokens
        numbering = _task({"task": entry["mixed_into"]}, own).vocabulary
    return Lesson(task, entry["sequences"], entry["data_seed"], entry.get("lr"), numbering)


def _task(entry: Mapping[str, Any], own: Task) -> Task | AbsentTask:
    described = entry["task"]
    if is_built_in(described):
        return saved_task(described, {})
    if is_own(own) and own.name == described["name"]:
        with suppress(GatescopeError, TypeError):
            check_rules(own, described)
            return with_settings(own, described)
    # An older record lacks these two, and is taken to have had those of the present task.
    vocabulary = tuple(map(str, entry.get("vocabulary", own.vocabulary)))
    context = int(entry.get("context", own.context))
    return AbsentTask(json.dumps(described, default=str), vocabulary, context)
