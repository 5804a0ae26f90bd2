"""A user's own classes, which a command or a study file names as FILE.py:CLASS."""

import hashlib
import sys
import traceback
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from gatescope.errors import GatescopeError, unknown
from gatescope.files import read_text


def names_file(name: object) -> bool:
    return isinstance(name, str) and ".py" in name


def is_own(thing: object) -> bool:
    """Whether its class is a user's, though it may have inherited the name of one of ours."""
    return not type(thing).__module__.startswith("gatescope.")


def own_class(name: str, base: Any, noun: str, folder: Path) -> Any:
    """It runs the file, which is found in `folder`."""
    file, _, wanted = name.rpartition(":")
    if not file.endswith(".py"):
        raise GatescopeError(f"the {noun} {name!r} lacks its class: write FILE.py:CLASS")
    path = folder / file
    defined = vars(_run(path.resolve(), read_text(path)))
    classes = {
        key: value
        for key, value in defined.items()
        if isinstance(value, type) and issubclass(value, base) and value is not base
    }
    if wanted not in classes and (wanted in defined or not classes):
        raise GatescopeError(f"{path} has no {wanted} that is a subclass of gs.{base.__name__}")
    if wanted not in classes:
        raise unknown(f"{noun} in {path}", wanted, classes)
    return classes[wanted]


def own_object(given: Any, base: Any, noun: str, folder: Path) -> Any:
    """An instance of `base`, from one, from a class or from FILE.py:CLASS."""
    if isinstance(given, str):
        given = own_class(given, base, noun, folder)
    if not issubclass(given if isinstance(given, type) else type(given), base):
        raise GatescopeError(f"the {noun} {given!r} is no gs.{base.__name__}: subclass that")
    try:
        made = given() if isinstance(given, type) else given
        cloudpickle.dumps(made)  # as it will be for a worker
    except Exception as error:
        name = getattr(given, "__name__", type(given).__name__)
        raise GatescopeError(f"cannot make and send the {noun} {name}: {explain(error)}") from None
    return made


def explain(error: BaseException) -> str:
    """An error in one line, with the first place in a user's code that it passed."""
    frames = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith("gatescope.")
    ]
    kind = "" if isinstance(error, GatescopeError) else f"{type(error).__name__}: "
    return f"{kind}{' '.join(str(error).split())}{frames[0] if frames else ''}"


@cache
def _run(path: Path, source: str) -> ModuleType:
    digest = hashlib.sha256(f"{path}{source}".encode()).hexdigest()[:12]
    module = sys.modules[f"gatescope_own_{digest}"] = ModuleType(f"gatescope_own_{digest}")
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
