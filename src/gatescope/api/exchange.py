"""Models to and from TransformerLens."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from gatescope import exchange
from gatescope.errors import GatescopeError, warn
from gatescope.exchange.config import exportable, start_id_of
from gatescope.exchange.importing import Asked, AskedTask
from gatescope.files import Location
from gatescope.models import Subject
from gatescope.store.model_file import save
from gatescope.store.opening import Model, load


def to_lens(model: Model, out: Location | None = None) -> Any:
    """The model as a TransformerBridge that has its own copy of the weights.

    With `out`, it writes config.json and model.safetensors in that folder instead, and gives the
    folder. That needs no TransformerLens. If the model has a start token, the caller must put it
    before every sequence: its id is the size of the task's vocabulary.
    """
    subject = exportable(load(model))
    if out is not None:
        exchange.write_folder(subject, Path(out))
    exported = exchange.to_bridge(subject) if out is None else Path(out)
    # Without it TransformerLens runs all the same, and gives other logits.
    if (start_id := start_id_of(subject)) is not None:
        warn(
            f"this model has a start token: in TransformerLens, put id {start_id} before every "
            "sequence, and read logits[:, 1:]"
        )
    return exported


def from_lens(
    source: Any,
    task: AskedTask = None,
    *,
    vocabulary: str | Sequence[str] | None = None,
    start_id: int | None = None,
    out: Location | None = None,
) -> Subject:
    """A model from a TransformerBridge, or from the folder with its config and safetensors.

    An export knows its task. For any other model give `task`, and `vocabulary`, the tokens in the
    order of their ids, if that is not the task's order. `start_id` is the id of a start (BOS)
    token that came before every sequence in training. With `out`, the model is also saved there.
    """
    if isinstance(vocabulary, str):
        vocabulary = vocabulary.replace(",", " ").split()
    if out is not None and Path(out).exists():
        raise GatescopeError(f"{out} exists, and would be lost: name a new file")
    asked = Asked(task, vocabulary, start_id)
    if isinstance(source, str | PathLike):
        model = exchange.read_folder(Path(source), asked)
    else:
        model = exchange.from_bridge(source, asked)
    if out is not None:
        save(model, Path(out))
    return model
