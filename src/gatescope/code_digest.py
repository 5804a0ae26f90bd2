"""A digest of what a user's class does, so that results of its earlier code are not reused.

It follows names into the functions, classes and values of the user's own modules, and not into
installed packages. Comments, and whatever those names don't lead to, don't count.
"""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, cached_property, partial
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import torch

from gatescope.own_code import is_users_module


def code_digest(*values: Any) -> str:
    """Of classes, their instances, and any plain values beside them."""
    classes = [each if isinstance(each, type) else type(each) for each in values]
    return str(joblib.hash(list(_Walk(classes).parts(values)), "sha1"))


@cache
def package_digest() -> str:
    """Of gatescope's own source, which in a clone changes more often than its version."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


class _Walk:
    """Visits each function, class and object once. It enters the modules of `classes` too."""

    def __init__(self, classes: list[type]) -> None:
        homes = {base.__module__ for each in classes for base in each.__mro__}
        foreign = {*sys.stdlib_module_names, "gatescope"}
        self._homes = {name for name in homes if name.partition(".")[0] not in foreign}
        self._seen: dict[int, Any] = {}

    def parts(self, value: Any) -> Iterator[str]:
        inner: Any = ()
        if isinstance(value, property | cached_property):
            value = value.fget if isinstance(value, property) else value.func
        if isinstance(value, FunctionType | type):
            yield value.__qualname__
            inner = _members(value) if self._enters(value, value.__module__) else ()
        elif isinstance(value, ModuleType):
            yield value.__name__
            inner = [_own_names(value)] if self._enters(value, value.__name__) else ()
        elif isinstance(value, CodeType):
            yield value.co_code.hex()
            inner = value.co_names, value.co_consts
        elif isinstance(value, tuple | list | dict):
            yield f"{type(value).__name__} of {len(value)}"
            inner = value.items() if isinstance(value, dict) else value
        elif isinstance(value, set | frozenset):  # their order differs between processes
            yield str(sorted(map(code_digest, value)))
        elif isinstance(value, partial):
            inner = value.func, value.args, value.keywords
        elif isinstance(value, MethodType):
            inner = value.__func__, value.__self__
        elif self._is_home(type(value).__module__) and hasattr(value, "__dict__"):
            inner = (
                (type(value), vars(value)) if self._enters(value, type(value).__module__) else ()
            )
        elif is_dataclass(value):  # such as a model, whose pickled tensors would have addresses
            inner = type(value), [getattr(value, each.name, None) for each in fields(value)]
        elif isinstance(value, torch.nn.Module):
            inner = repr(value), dict(value.state_dict())
        elif hasattr(value, "__wrapped__"):
            inner = [value.__wrapped__]
        else:
            yield _plain(value)
        for each in inner:
            yield from self.parts(each)

    def _is_home(self, module: str | None) -> bool:
        return module is None or module in self._homes or is_users_module(module)

    def _enters(self, value: Any, module: str) -> bool:
        if id(value) in self._seen or not self._is_home(module):
            return False
        self._seen[id(value)] = value
        return True


def _members(value: Any) -> list[Any]:
    if isinstance(value, type):
        return [value.__bases__, _own_names(value)]
    steps = [step for code in _codes(value.__code__) for step in dis.get_instructions(code)]
    names = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    used, imported = {name: value.__globals__.get(name) for name in names}, list(_imported(steps))
    cells = inspect.getclosurevars(value).nonlocals
    return [value.__code__, value.__defaults__, value.__kwdefaults__, used, imported, dict(cells)]


def _own_names(owner: type | ModuleType) -> dict[str, Any]:
    return {
        name: each
        for name, each in vars(owner).items()
        if isinstance(each, FunctionType) or not name.startswith(("__", "_abc_"))
    }


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        yield from _codes(each) if isinstance(each, CodeType) else ()


def _imported(steps: list[dis.Instruction]) -> Iterator[ModuleType]:
    """The user's modules that a function imports in its body."""
    for step in steps:
        if step.opname == "IMPORT_NAME" and step.argval and is_users_module(step.argval):
            with suppress(ImportError):  # running the function will say so
                yield import_module(step.argval)


def _plain(value: Any) -> str:
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    try:
        return str(joblib.hash(value.detach().cpu().numpy() if torch.is_tensor(value) else value))
    except Exception:
        return repr(value)  # with its address, if need be: at worst, work is done again
