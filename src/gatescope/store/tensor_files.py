"""Reading a safetensors file: its metadata, and tensors of known shapes."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors
import torch

from gatescope.errors import GatescopeError
from gatescope.models.subject import Weights

Shapes = Mapping[str, tuple[int, ...]]


def open_tensors(path: Path) -> Any:
    """Open it to read arrays: the reader for PyTorch can turn a Ctrl-C into a ValueError."""
    return safetensors.safe_open(path, framework="np")


def read_metadata(path: Path) -> dict[str, str]:
    if not path.is_file():
        hint = ": name a file such as seed-0/model.safetensors in it" if path.is_dir() else ""
        raise GatescopeError(
            f"{path} is {'a folder' if hint else 'missing'}, not a model file{hint}"
        )
    try:
        with open_tensors(path) as file:
            return dict(file.metadata() or {})
    except (safetensors.SafetensorError, OSError) as error:
        raise GatescopeError(
            f"{path} is damaged or not a safetensors file ({error}): copy or train it again"
        ) from None


def metadata_of(path: Path) -> dict[str, str]:
    """The file's metadata; none if it can't be read."""
    with suppress(GatescopeError):
        return read_metadata(path)
    return {}


def held_weights(path: Path) -> Weights:
    """The tensors in a file; none if it can't be read."""
    # The last two come from a type of tensor that NumPy lacks.
    unreadable = safetensors.SafetensorError, OSError, TypeError, AttributeError
    with suppress(*unreadable), open_tensors(path) as file:
        return {name: torch.tensor(file.get_tensor(name)) for name in list(file.keys())}
    return {}


def same_weights(one: Weights, other: Weights) -> bool:
    """Compare in the precision of the first, since a model file has float32 alone."""
    return one.keys() == other.keys() and all(w.equal(other[n].to(w)) for n, w in one.items())


def entry(metadata: Mapping[str, str], key: str, kind: type, default: Any = ...) -> Any:
    """The value whose JSON is under `key`, or else `default`. If that is None, it may be null."""
    if key not in metadata:
        if default is ...:
            raise GatescopeError(f"its metadata lacks {key!r}")
        return default
    if default is None and metadata[key] == "null":
        return None
    try:
        value = json.loads(metadata[key])
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, kind):
        raise GatescopeError(f"its metadata {key!r} is damaged: {metadata[key][:60]!r}")
    return value


def read_weights(path: Path, prefix: str, required: Shapes, optional: Shapes) -> Weights:
    """The tensors whose names begin with `prefix`, if they have exactly these names and shapes."""
    with open_tensors(path) as file:
        return _checked_weights(file, prefix, required, optional)


def _checked_weights(file: Any, prefix: str, required: Shapes, optional: Shapes) -> Weights:
    present = {name.removeprefix(prefix) for name in list(file.keys()) if name.startswith(prefix)}
    expected = {**required, **{name: optional[name] for name in optional if name in present}}
    if missing := sorted(expected.keys() - present):
        raise GatescopeError(f"the tensor {missing[0]} is missing")
    if extra := sorted(present - expected.keys()):
        raise GatescopeError(f"the tensor {extra[0]} is no part of this model")
    weights = {}
    for name, shape in expected.items():
        header = file.get_slice(prefix + name)
        if tuple(header.get_shape()) != shape:
            raise GatescopeError(
                f"the tensor {name} has shape {tuple(header.get_shape())}, not {shape}"
            )
        if header.get_dtype() != "F32":
            raise GatescopeError(f"the tensor {name} is {header.get_dtype()}, not float32")
        weights[name] = torch.tensor(file.get_tensor(prefix + name))
        if not weights[name].isfinite().all():
            raise GatescopeError(f"the tensor {name} holds values that are not finite")
    return weights
