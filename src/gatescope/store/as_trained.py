"""Opens a model file on its own task, for someone who names another."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.models.registry import OwnModel
from gatescope.models.subject import Subject
from gatescope.own_code import is_own, names_file
from gatescope.store.model_file import locate
from gatescope.store.tensor_files import entry, metadata_of
from gatescope.tasks import Task
from gatescope.tasks.identity import RULES, with_settings
from gatescope.tasks.registry import TASKS

Named = Task | Mapping[str, Any] | None


def as_trained(
    load: Callable[[Any, Named, OwnModel], Subject], path: Location, task: Named, own: OwnModel
) -> Subject:
    """A file runs no code, so the class of a user's task can only come from `task`."""
    if isinstance(task, Task | Mapping):
        with suppress(GatescopeError):  # it is not the file's task, or fails again below
            return load(path, task, own)
    return load(path, _named_again(path, task), own)


def _named_again(path: Any, task: Named) -> Named:
    """A user's task as the file had it."""
    try:
        saved = entry(metadata_of(locate(path)), "task", dict)
    except GatescopeError:  # an early checkpoint, or a file whose fault `load` will name
        saved = {}
    if RULES not in saved and str(saved.get("name")) in TASKS:
        return None
    if isinstance(task, Mapping):
        return {"name": task["name"]} if names_file(task.get("name")) else None
    if not (isinstance(task, Task) and is_own(task)):
        return None
    with suppress(TypeError):  # its `__init__` takes other things than its settings
        return with_settings(task, saved)
    return task
