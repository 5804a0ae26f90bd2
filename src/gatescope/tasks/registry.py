"""Tasks by name: the package's own, or a class in a user's file."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from gatescope.errors import GatescopeError, naming
from gatescope.own_code import is_own, names_file, own_class
from gatescope.settings import check_choice, from_mapping
from gatescope.tasks.base import Task
from gatescope.tasks.checker import check_task
from gatescope.tasks.flip_flop import FlipFlop
from gatescope.tasks.identity import RULES, check_rules
from gatescope.tasks.n_back import NBack
from gatescope.tasks.reference_back import ReferenceBack
from gatescope.tasks.sir2 import SIR2

TASKS: dict[str, type[Task]] = {task.name: task for task in (ReferenceBack, SIR2, FlipFlop, NBack)}

GivenTask = Task | Mapping[str, Any] | None


def is_built_in(description: Mapping[str, Any]) -> bool:
    """Whether a file's task is one of the package's.

    The oldest files have no digest of a user's rules, and users then wrote an n-back of their own.
    """
    if description.get("name") == NBack.name:
        return description.keys() == NBack().describe().keys()
    return RULES not in description and str(description.get("name")) in TASKS


def make_task(description: GivenTask, folder: Path = Path()) -> Task:
    """The task that a user asks for. The name `FILE.py:CLASS` runs that file, found in `folder`."""
    if isinstance(description, Task):
        return description
    settings = dict(description or {})
    name = settings.pop("name", ReferenceBack.name)
    if not names_file(name):
        check_choice("task", name, TASKS)
        return from_mapping(TASKS[name], settings, "task")
    cls = own_class(name, Task, "task", folder)
    with naming(f"cannot make {name}", TypeError):
        task = from_mapping(cls, settings, "task")
    check_task(task)
    return task


def changed_task(task: Task, change: Task | Mapping[str, Any]) -> Task:
    """The task with these settings. Another task's `name` starts from that one's defaults."""
    if isinstance(change, Task):
        return change
    if not isinstance(change, Mapping):
        raise GatescopeError(
            f"expected a task or some of its settings, such as {{'trials': 20}}, not {change!r}"
        )
    settings = dict(change)
    name = settings.pop("name", task.name)
    own = {each.name: getattr(task, each.name) for each in fields(task) if each.init}
    if names_file(name):
        cls = own_class(name, Task, "task", Path())
        alike = getattr(cls, "name", None) == task.name
        kept = {key: own[key] for key in own if alike and key in cls.__dataclass_fields__}
        return make_task({**kept, **change})
    if name != task.name:
        return make_task(change)
    for key in settings:
        check_choice("task setting", key, own)
    if all(own[key] == value and type(own[key]) is type(value) for key, value in settings.items()):
        return task
    with naming(f"cannot make {name} with these settings", TypeError):
        changed = replace(task, **settings)
    if is_own(changed):
        check_task(changed)
    return changed


def saved_task(
    description: Mapping[str, Any],
    asked: Task | Mapping[str, Any] | None = None,
    vocabulary: Sequence[Any] = (),
) -> Task:
    """The task that a saved file describes, with a user's options. Only those can name code."""
    if isinstance(asked, Task):
        check_rules(asked, description, vocabulary)
        return asked
    asked = asked or {}
    name, own = description.get("name"), asked.get("name")
    if names_file(own):
        cls = own_class(str(own), Task, "task", Path())
    elif isinstance(name, str) and name in TASKS:
        cls = TASKS[name]
        if own not in (None, name):
            raise GatescopeError(f"its task is {name}, not {own}")
    else:
        raise GatescopeError(
            f"its task, {str(name)[:80]!r}, is not one of gatescope's: name it again, "
            "with --task FILE.py:CLASS"
        )
    known = {key: value for key, value in description.items() if key in cls.__dataclass_fields__}
    task = make_task({**known, "name": name, **asked})
    check_rules(task, description, vocabulary)  # other settings are for the caller to refuse
    return task
