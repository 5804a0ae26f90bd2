"""A user's own classes, which a command or a study file names as FILE.py:CLASS."""

import hashlib
import sys
import traceback
from functools import cache
from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from gatescope.errors import GatescopeError, unknown
from gatescope.files import read_bytes, read_text

# Each file that was run, with the text that it and the helpers that it imported had then.
_files_run: dict[Path, list[tuple[ModuleType, dict[Path, bytes]]]] = {}


def names_file(name: object) -> bool:
    return isinstance(name, str) and ".py" in name


def is_own(thing: object) -> bool:
    """Whether its class is a user's, though it may have inherited the name of one of ours."""
    return not type(thing).__module__.startswith("gatescope.")


def is_users_module(name: str) -> bool:
    """Whether it is neither Python's, nor gatescope's, nor an installed package's."""
    package = name.partition(".")[0]
    if package in sys.stdlib_module_names or package == "gatescope":
        return False
    loaded = sys.modules.get(package)
    spec = getattr(loaded, "__spec__", None) if loaded else package and find_spec(package)
    places = spec.submodule_search_locations or [spec.origin or "."] if spec else []
    return not any(_holds_packages(Path(place).parent) for place in places)


@cache
def _holds_packages(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))


def own_class(name: str, base: Any, noun: str, folder: Path) -> Any:
    """The subclass of `base` that FILE.py:CLASS names. It runs the file, found in `folder`."""
    file, _, wanted = name.rpartition(":")
    if not file.endswith(".py"):
        raise GatescopeError(f"the {noun} {name!r} lacks its class: write FILE.py:CLASS")
    path = folder / file
    defined = vars(_module(path.resolve(), read_bytes(path)))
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
        if not frame.f_globals.get("__name__", "").startswith(("gatescope.", "contextlib"))
    ]
    kind = "" if isinstance(error, GatescopeError) else f"{type(error).__name__}: "
    return f"{kind}{' '.join(str(error).split())}{frames[0] if frames else ''}"


def _module(path: Path, text: bytes) -> ModuleType:
    """The file's module: the same one for as long as it and its helpers have the same text."""
    for module, texts in _files_run.setdefault(path, []):
        if all(each.is_file() and read_bytes(each) == text for each, text in texts.items()):
            return module
    known = set(sys.modules)
    digest = hashlib.sha256(bytes(path) + text).hexdigest()[:12]
    name = f"gatescope_own_{digest}_{len(_files_run[path])}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        _run(path, module)
    finally:
        # Forgotten, they go to workers whole, and another folder may have helpers of these names.
        new = [n for n in sys.modules.keys() - known - {name} if is_users_module(n)]
        beside = [n for n in new if _is_beside(sys.modules[n], n, path.parent)]
        helpers = list(map(sys.modules.pop, beside))
    # Workers get the class itself, so they need not see the file.
    cloudpickle.register_pickle_by_value(module)
    files = [Path(each.__file__) for each in helpers if each.__file__]
    _files_run[path].append((module, {path: text} | {each: read_bytes(each) for each in files}))
    return module


def _is_beside(module: ModuleType, name: str, folder: Path) -> bool:
    places = [getattr(module, "__file__", None) or "", *getattr(module, "__path__", ())]
    own = folder / name.partition(".")[0]
    return any(Path(p).is_relative_to(own) or Path(p) == own.with_suffix(".py") for p in places)


def _run(path: Path, module: ModuleType) -> None:
    """Run the file as Python runs a script: it can import the modules beside it."""
    source, writes_none = read_text(path), sys.dont_write_bytecode
    sys.path.insert(0, str(path.parent))
    sys.dont_write_bytecode = True  # Python would take it for current after a quick, small edit
    invalidate_caches()
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = frames[-1].lineno if frames else getattr(error, "lineno", 1)
        raise GatescopeError(f"{path}, line {line}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(str(path.parent))
        sys.dont_write_bytecode = writes_none
