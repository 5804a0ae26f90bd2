"""What tells one task from another: its settings, and for a user's task what its rules do.

The digest is of sequences and answers, so a comment or another Python does not change it.
"""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gatescope.errors import GatescopeError
from gatescope.own_code import is_own
from gatescope.tasks.drawing import Sampler
from gatescope.tasks.trials import Trials

if TYPE_CHECKING:
    from gatescope.tasks.base import Task

RULES = "rules-digest"  # beside a task's settings in a file; no setting can have this name
_TRIALS = 12_000  # saved digests are of this many, so it can never change
_first_digests: dict[Task, str] = {}


def recorded(task: Task) -> dict[str, Any]:
    """Its description for a file."""
    return task.describe() | ({RULES: rules_digest(task)} if is_own(task) else {})


def rules_digest(task: Task) -> str:
    """As they were when it was first drawn, since its data is remembered from then on."""
    _check_no_hidden_setting(task)
    if task not in _first_digests:
        _first_digests[task] = _present_digest(task)
    return _first_digests[task]


def trials_digest(trials: Trials) -> str:
    return hashlib.sha256(trials.tokens.tobytes() + trials.labels().tobytes()).hexdigest()[:16]


def has_rules(task: Task, description: Mapping[str, Any]) -> bool:
    """Whether they are the recorded ones. A description with no digest allows any."""
    return RULES not in description or description[RULES] == rules_digest(task)


def check_rules(task: Task, description: Mapping[str, Any]) -> None:
    if not has_rules(task, description):
        raise GatescopeError(f"it was made with {other_rules(task)}")


def other_rules(task: Task) -> str:
    if is_own(task):
        return (
            f"other rules for the task {task.name}. The rules have changed, and now give other "
            "sequences or answers: restore them, or train again in another folder"
        )
    return (
        f"a task of your own, which is called {task.name} but has other rules than gatescope's: "
        "name it again, with --task FILE.py:CLASS, or in Python task="
    )


def check_unchanged(task: Task) -> None:
    """Equal tasks share their data, so they must draw and answer alike."""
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


def _check_no_hidden_setting(task: Task) -> None:
    cls, settings = type(task), {each.name for each in fields(task)}
    derived = (n for n in vars(task) if isinstance(getattr(cls, n, None), cached_property))
    kept = vars(task).keys() - settings - set(derived)
    if kept and inspect.signature(cls).parameters.keys() - settings:
        raise GatescopeError(
            f"{cls.__name__} keeps {min(kept)} apart from its settings, so files and cached data "
            "could not tell two values apart: put @dataclass(frozen=True) above the class, and "
            "declare it with a type, as in `rate: float = 0.5`, in place of __init__"
        )
