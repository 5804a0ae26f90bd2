"""An explorer of one model, as a page of its own."""

from pathlib import Path

from gatescope.errors import GatescopeError
from gatescope.files import read_bytes, write_atomically
from gatescope.models import Subject
from gatescope.reports.explorer.packing import Frame, Seed, explorer
from gatescope.reports.phrases import count
from gatescope.reports.rendering import render
from gatescope.settings import CONSTRUCTED_PREFIX, SHIPPED
from gatescope.store.opening import Model, is_shipped

MOST_WEIGHTS = 10_000_000
_MARK = b'<p class="kicker">gatescope explorer</p>'


def write_explorer(model: Subject, source: Model, out: Path) -> Path:
    """Write the page of a model that was opened from `source`. It replaces only an explorer."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise GatescopeError(f"the explorer is a web page: name it FILE.html, not {out}")
    if out.is_file() and _MARK not in read_bytes(out):
        raise GatescopeError(f"{out} is not an explorer, and would be lost: name another file")
    if reason := model.unlike_plain():
        raise GatescopeError(
            f"the explorer runs the paper's attention-only Transformers, and {reason}: use `audit` "
            "or `patch`"
        )
    weights = sum(weight.numel() for weight in model.weights.values())
    if weights > MOST_WEIGHTS:
        raise GatescopeError(
            f"the model has {weights:,} weights, and a page can run {MOST_WEIGHTS:,}: use `patch`"
        )
    name = "" if isinstance(source, Subject) else str(source)
    file = name if name and not name.startswith(CONSTRUCTED_PREFIX) else None
    seed = Seed("model", "", [Frame(model.weights, _download(name or "model"), file)])
    block = explorer(model, [seed], Path(), "in the folder where this page was made")
    layers, heads = (block.data["model"][key] for key in ("layers", "heads"))
    about = (
        f"{f'The model {name}' if name else 'This model'} is an attention-only Transformer with "
        f"{count(layers, 'layer')} of {count(heads, 'head')}. It runs in this page."
    )
    if is_shipped(source):
        about += f" {SHIPPED[name]}"
    title = f"{name or 'A model'} on {model.task.name}"
    page = render("explorer.html", live=True, name=title, about=about, explorer=block)
    write_atomically(out, page)
    return out


def _download(name: str) -> str:
    """A file name for the model. Every seed's file is `model`, so its folder tells them apart."""
    path = Path(name.replace(":", "-"))
    stem = (
        "-".join(path.with_suffix("").parts[-2:]) if path.stem in ("model", "best") else path.stem
    )
    return f"{stem}.safetensors"
