"""A digest of what a user's class does, so that results of its earlier code are not reused.

It follows names into the functions, classes and values of the class's own module, and no further.
Comments, and whatever else stands in that module, don't count.
"""

import hashlib
import inspect
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib


def code_digest(*values: Any) -> str:
    """Of classes, and of any plain values beside them."""
    classes = [base for each in values if isinstance(each, type) for base in each.__mro__]
    homes = {each.__module__ for each in classes} - {"builtins", "abc"}
    homes = {name for name in homes if not name.startswith("gatescope.")}
    return str(joblib.hash(list(_parts(values, homes, set())), "sha1"))


@cache
def package_digest() -> str:
    """Of gatescope's own source, which in a clone changes more often than its version."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def _parts(value: Any, homes: set[str], seen: set[int]) -> Iterator[str]:
    inner: Any = ()
    if isinstance(value, property | cached_property):
        value = value.fget if isinstance(value, property) else value.func
    if isinstance(value, FunctionType | type):
        yield value.__qualname__
        if id(value) not in seen and value.__module__ in homes:
            seen.add(id(value))
            inner = _members(value)
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, CodeType):
        yield value.co_code.hex()
        inner = value.co_names, value.co_consts
    elif isinstance(value, tuple | list | dict):
        yield f"{type(value).__name__} of {len(value)}"
        inner = value.items() if isinstance(value, dict) else value
    elif type(value).__module__ in homes and hasattr(value, "__dict__"):
        if id(value) not in seen:
            seen.add(id(value))
            inner = type(value), vars(value)
    elif hasattr(value, "__wrapped__"):
        inner = [value.__wrapped__]
    else:
        yield _plain(value)
    for each in inner:
        yield from _parts(each, homes, seen)


def _members(value: Any) -> list[Any]:
    if isinstance(value, type):
        own = {
            name: each
            for name, each in vars(value).items()
            if isinstance(each, FunctionType) or not name.startswith(("__", "_abc_"))
        }
        return [value.__bases__, own]
    used = {name: value.__globals__.get(name) for name in _names(value.__code__)}
    cells = inspect.getclosurevars(value).nonlocals
    return [value.__code__, value.__defaults__, value.__kwdefaults__, used, dict(cells)]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for each in code.co_consts:
        yield from _names(each) if isinstance(each, CodeType) else ()


def _plain(value: Any) -> str:
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    try:
        return str(joblib.hash(value.detach().cpu().numpy() if hasattr(value, "detach") else value))
    except Exception:
        return repr(value)  # with its address, if need be: at worst, work is done again
