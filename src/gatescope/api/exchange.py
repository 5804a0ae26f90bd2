"""Models to and from TransformerLens."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from gatescope import exchange
from gatescope.api.opening import Model, open_model
from gatescope.errors import GatescopeError
from gatescope.exchange.importing import AskedTask
from gatescope.files import Location
from gatescope.models import Subject, save


def to_lens(model: Model, out: Location | None = None) -> Any:
    """The model as a TransformerBridge that has its own copy of the weights.

    With `out`, it writes config.json and model.safetensors in that folder instead, and gives the
    folder. That needs no TransformerLens.
    """
    if out is None:
        return exchange.to_bridge(open_model(model))
    exchange.write_folder(open_model(model), Path(out))
    return Path(out)


def from_lens(
    source: Any,
    task: AskedTask = None,
    *,
    vocabulary: str | Sequence[str] | None = None,
    out: Location | None = None,
) -> Subject:
    """A model from a TransformerBridge, or from the folder with its config and safetensors.

    An export knows its task. For any other model give `task`, and `vocabulary`, the tokens in the
    order of their ids, if that is not the task's order. With `out`, the model is also saved there.
    """
    if isinstance(vocabulary, str):
        vocabulary = vocabulary.replace(",", " ").split()
    if out is not None and Path(out).exists():
        raise GatescopeError(f"{out} exists, and would be lost: name a new file")
    if isinstance(source, str | PathLike):
        model = exchange.read_folder(Path(source), task, vocabulary)
    else:
        model = exchange.from_bridge(source, task, vocabulary)
    if out is not None:
        save(model, Path(out))
    return model
