"""The live explorer, for one model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.models import Subject, Transformer
from gatescope.reports import write_explorer
from gatescope.reports.explorer import Frame, Seed, explorer
from gatescope.reports.phrases import count
from gatescope.settings import CONSTRUCTED_PREFIX, SHIPPED
from gatescope.store.opening import Model, is_shipped, load
from gatescope.tasks import Task

MOST_WEIGHTS = 10_000_000


def explore(
    model: Model,
    out: Location = "explorer.html",
    *,
    task: Task | Mapping[str, Any] | None = None,
) -> Path:
    """Write a page in which the model runs and can be patched, and give its path.

    Give `task` with the path of a model that was trained on a task of your own.
    """
    out = Path(out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise GatescopeError(f"the explorer is a web page: name it FILE.html, not {out}")
    saved = not (isinstance(model, Subject) or str(model).startswith(CONSTRUCTED_PREFIX))
    name = "model" if isinstance(model, Subject) else str(model)
    subject = load(model, None if isinstance(model, Subject) else task, pretrained=False)
    if reason := subject.unlike_plain():
        raise GatescopeError(
            f"the explorer runs the paper's attention-only Transformers, and {reason}: use `audit` "
            "or `patch`"
        )
    weights = sum(weight.numel() for weight in subject.weights.values())
    if weights > MOST_WEIGHTS:
        raise GatescopeError(
            f"the model has {weights:,} weights, and a page can run {MOST_WEIGHTS:,}: use `patch`"
        )
    seed = Seed("model", "", [Frame(subject.weights, _download(name), name if saved else None)])
    block = explorer(subject, [seed], Path(), "in the folder where this page was made")
    shape = cast(Transformer, subject.architecture)
    named = "This model" if isinstance(model, Subject) else f"The model {model}"
    about = (
        f"{named} is an attention-only Transformer with "
        f"{count(shape.layers, 'layer')} of {count(shape.heads, 'head')}. It runs in this page."
    )
    if is_shipped(model):
        about += f" {SHIPPED[name]}"
    title = f"{'A model' if isinstance(model, Subject) else name} on {subject.task.name}"
    return write_explorer(block, title, about, out)


def _download(name: str) -> str:
    """A file name for the model. Every seed's file is `model`, so its folder tells them apart."""
    path = Path(name.replace(":", "-"))
    stem = (
        "-".join(path.with_suffix("").parts[-2:]) if path.stem in ("model", "best") else path.stem
    )
    return f"{stem}.safetensors"
