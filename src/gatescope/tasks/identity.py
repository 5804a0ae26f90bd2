"""What tells one task from another: its settings, and for a user's task what its rules do.

The digest is of sequences and answers, so a comment or another Python does not change it.
"""

import hashlib
import json
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

from gatescope.errors import GatescopeError
from gatescope.own_code import is_own
from gatescope.settings import defaults
from gatescope.tasks.base import Task
from gatescope.tasks.drawing import Sampler
from gatescope.tasks.trials import Trials

RULES = "rules-digest"  # beside a task's settings in a file; no setting can have this name
_TRIALS = 12_000  # saved digests are of this many, so it can never change
# With each digest, what the last few instances that gave it kept apart from their settings.
_first_digests: dict[Task, tuple[str, deque[dict[str, Any]]]] = {}


def recorded(task: Task) -> dict[str, Any]:
    """A task's description for a file: its settings, and of a user's task its rules' digest."""
    return task.describe() | ({RULES: rules_digest(task)} if is_own(task) else {})


def rules_digest(task: Task) -> str:
    """A digest of the rules as they were when first drawn, since data is remembered from then."""
    if task not in _first_digests:
        _first_digests[task] = _present_digest(task), deque([_kept_apart(task)], 8)
    (first, alike), kept = _first_digests[task], _kept_apart(task)
    if all(_differing(kept, each) for each in alike):
        if _present_digest(task) != first:
            raise GatescopeError(
                f"{type(task).__name__} keeps {', '.join(_differing(kept, alike[0]))} apart from "
                "its settings, and draws or answers otherwise than an earlier one with the same "
                "settings, whose data it would get: put @dataclass(frozen=True) above the class, "
                "and declare what varies with a type, as in `rate: float = 0.5`"
            )
        alike.append(_kept_apart(task))
    return first


def trials_digest(trials: Trials) -> str:
    return hashlib.sha256(trials.tokens.tobytes() + trials.labels().tobytes()).hexdigest()[:16]


def check_rules(task: Task, description: Mapping[str, Any], vocabulary: Sequence[Any] = ()) -> None:
    """Refuse a task whose class, with the recorded settings, has other rules than the recorded.

    A description with no digest allows any.
    """
    if RULES not in description or description.get("name") != task.name:
        return
    try:
        task = with_settings(task, description)
    except TypeError:  # its `__init__` takes other things than its settings
        return
    if rules_digest(task) != description[RULES]:
        raise GatescopeError(f"it was made with {': '.join(other_rules(task, vocabulary))}")


def with_settings(task: Task, description: Mapping[str, Any]) -> Task:
    """The task with the recorded settings in place of those of its own that differ."""
    own, noted = task.describe(), defaults(task) | dict(description)
    names = [each.name for each in fields(task) if each.init and each.name in noted]
    # JSON has no tuples, so a setting that it holds unchanged stays as it is.
    changed = [
        n for n in names if json.dumps(own[n], default=str) != json.dumps(noted[n], default=str)
    ]
    return replace(task, **{name: noted[name] for name in changed}) if changed else task


def is_reordered(task: Task, vocabulary: Sequence[Any]) -> bool:
    saved = tuple(map(str, vocabulary))
    return is_own(task) and saved != task.vocabulary and sorted(saved) == sorted(task.vocabulary)


def other_rules(task: Task, vocabulary: Sequence[Any] = ()) -> tuple[str, str]:
    """What a file was made with if not this task, and the remedy. `vocabulary` is the file's."""
    if is_reordered(task, vocabulary):
        return (
            f"the tokens of the task {task.name} in the order {' '.join(map(str, vocabulary))}. "
            "The tokens' order in `fields` has changed, and so other sequences are drawn",
            "restore it, or train again in another folder",
        )
    if is_own(task):
        return (
            f"other rules for the task {task.name}. The rules have changed, or the tokens' order "
            "in `fields` has, so it now gives other sequences or answers",
            "restore them, or train again in another folder",
        )
    return (
        f"a task of your own, which is called {task.name} but has other rules than gatescope's",
        "name it again, with --task FILE.py:CLASS, or in Python task=",
    )


def check_unchanged(task: Task) -> None:
    """Refuse a task that draws or answers otherwise than before: equal tasks share their data."""
    if not is_own(task):
        return
    drawn_before, first = task in _first_digests, rules_digest(task)
    if drawn_before and first != _present_digest(task):
        raise GatescopeError(
            f"the rules of {type(task).__name__} have changed since it was first drawn, though "
            "its settings have not: make what varies a setting, or define the class again"
        )


def _present_digest(task: Task) -> str:
    count = max(_TRIALS // task.length, 8)
    return trials_digest(Trials.of(task, Sampler(task).rows(0, count, 0, count)))


def _kept_apart(task: Task) -> dict[str, Any]:
    """What `==`, and so every cache, does not see."""
    settings = {each.name for each in fields(task) if each.compare}
    return {
        name: value
        for name, value in vars(task).items()
        if name not in settings and not isinstance(getattr(type(task), name, None), cached_property)
    }


def _differing(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """The names whose values differ. By identity, since one may be an array or a growing memo."""
    return sorted(name for name in {*one, *other} if one.get(name, ...) is not other.get(name, ...))
