"""Finds working-memory gating in neural networks.

`__init__.pyi` lists the public names. They load on first use, so that importing is quick.
"""

from importlib import import_module
from typing import Any

import lazy_loader

_public, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("gatescope")
    return _public(name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
