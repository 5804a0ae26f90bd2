"""Tasks by name: the package's own, or a class in a user's file."""

import hashlib
import sys
import traceback
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from gatescope.errors import GatescopeError, unknown
from gatescope.files import read_text
from gatescope.settings import check_choice, from_mapping
from gatescope.tasks.base import Task
from gatescope.tasks.checker import check_task
from gatescope.tasks.flip_flop import FlipFlop
from gatescope.tasks.reference_back import ReferenceBack
from gatescope.tasks.sir2 import SIR2

TASKS: dict[str, type[Task]] = {task.name: task for task in (ReferenceBack, SIR2, FlipFlop)}


def make_task(description: Mapping[str, Any], folder: Path = Path()) -> Task:
    """The task that a user asks for. The name `FILE.py:CLASS` runs that file, found in `folder`."""
    settings = dict(description)
    name = settings.pop("name", ReferenceBack.name)
    if not names_file(name):
        check_choice("task", name, TASKS)
        return from_mapping(TASKS[name], settings, "task")
    cls = task_class(name, folder)
    try:
        task = from_mapping(cls, settings, "task")
    except TypeError as error:
        raise GatescopeError(f"cannot make {name}: {error}") from None
    check_task(task)
    return task


def saved_task(description: Mapping[str, Any], asked: Mapping[str, Any]) -> Task:
    """The task that a saved file describes, with a user's options. Only those can name code."""
    name, own = description.get("name"), asked.get("name")
    if names_file(own):
        cls = task_class(str(own), Path())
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
    return make_task({**known, "name": name, **asked})


def names_file(name: object) -> bool:
    return isinstance(name, str) and ".py" in name


def task_class(name: str, folder: Path) -> type[Task]:
    file, _, wanted = name.rpartition(":")
    if not file.endswith(".py"):
        raise GatescopeError(f"the task {name!r} lacks its class: write FILE.py:CLASS")
    path = folder / file
    classes = {
        key: value
        for key, value in vars(_run(path.resolve(), read_text(path))).items()
        if isinstance(value, type) and issubclass(value, Task) and value is not Task
    }
    if wanted not in classes:
        raise unknown(f"task in {path}", wanted, classes)
    return classes[wanted]


@cache
def _run(path: Path, source: str) -> ModuleType:
    digest = hashlib.sha256(f"{path}{source}".encode()).hexdigest()[:12]
    module = sys.modules[f"gatescope_task_{digest}"] = ModuleType(f"gatescope_task_{digest}")
    module.__file__ = str(path)
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = frames[-1].lineno if frames else getattr(error, "lineno", 1)
        raise GatescopeError(f"{path}, line {line}: {type(error).__name__}: {error}") from None
    # Workers get the class itself, so they need not see the file.
    cloudpickle.register_pickle_by_value(module)
    return module
