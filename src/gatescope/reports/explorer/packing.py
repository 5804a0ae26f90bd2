"""Everything that the page needs, as JSON: the task, the models and the presets."""

import json
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from matplotlib.colors import to_hex

from gatescope.models import Site, Subject, Weights
from gatescope.reports.blocks import Explorer
from gatescope.reports.examples import rule
from gatescope.reports.explorer.presets import presets
from gatescope.reports.explorer.rules import MOST_CELLS, packed, rule_table
from gatescope.reports.figures.style import PURPLES
from gatescope.reports.phrases import count
from gatescope.store.model_file import save
from gatescope.tasks import Task
from gatescope.tasks.registry import TASKS


class Frame(NamedTuple):
    """A model at one point of training. Commands name its `path`, or else its `download`."""

    weights: Weights
    download: str
    path: str | None = None
    epoch: float = 0
    step: int | None = None


class Seed(NamedTuple):
    """Its last frame is its final model. A curve has a `name`, `epochs` and `values`."""

    id: str
    label: str
    frames: Sequence[Frame]
    curves: Sequence[Mapping[str, Any]] = ()


def packed_size(weights: int) -> int:
    """The bytes that a model takes in the page: float32, in base64."""
    return weights * 16 // 3


def explorer(
    model: Subject,
    seeds: Sequence[Seed],
    folder: Path,
    where: str,
    notes: Sequence[str] = (),
    most_cells: int = MOST_CELLS,
) -> Explorer:
    """Pack seeds shaped like `model`. Commands run in `folder`, which `where` puts in words."""
    task, header, offered = model.task, _header(model), presets(model)
    examples = [each["state"][side] or [] for each in offered for side in ("clean", "corrupt")]
    rules = rule_table(task, examples, most_cells)
    if not rules["complete"]:
        notes = [
            *notes,
            "This task has too many states for a page, which lists only the "
            f"{count(len(rules['contents']), 'state')} nearest to the examples. Where a sequence "
            "leaves them, the memory shows ? and the right answer is unknown. The model's own "
            "numbers are always exact.",
        ]
    data = {
        "task": {
            "fields": [{"name": name, "tokens": tokens} for name, tokens in task.fields.items()],
            "answers": task.answers,
            "vocabulary": task.vocabulary,
            "length": task.length,
            "rule": rule(task),
            "option": _task_option(task, folder),
            "rules": rules,
        },
        "model": model.architecture.describe()
        | {
            "header": json.dumps(header, sort_keys=True),
            "senders": _sites(model.senders()),
            "receivers": _sites(model.receivers()),
        },
        "seeds": [
            seed._asdict() | {"frames": [_frame(frame, header) for frame in seed.frames]}
            for seed in seeds
        ],
        "presets": offered,
        "paper": "row" in offered[0],
        "where": where,
        "shades": [to_hex(PURPLES(step / 100)) for step in range(101)],
    }
    return Explorer(data, notes)


def _header(model: Subject) -> dict[str, Any]:
    """The header of the model's file, by which the page reads its weights and saves them."""
    with tempfile.TemporaryDirectory() as folder:
        save(model, path := Path(folder, "model.safetensors"))
        with path.open("rb") as file:
            return dict(json.loads(file.read(int.from_bytes(file.read(8), "little"))))


def _frame(frame: Frame, header: Mapping[str, Any]) -> dict[str, Any]:
    order = sorted(frame.weights, key=lambda name: header[name]["data_offsets"])
    flat = torch.cat([frame.weights[name].detach().cpu().flatten() for name in order])
    return frame._asdict() | {"weights": packed(flat.numpy(), "<f4")}


def _sites(sites: Mapping[str, Site]) -> list[dict[str, Any]]:
    return [{"name": name, **vars(site)} for name, site in sites.items()]


def _task_option(task: Task, folder: Path) -> str | None:
    """What `--task` must say, for a user's own task."""
    if type(task) in TASKS.values():
        return None
    file = getattr(sys.modules.get(type(task).__module__), "__file__", None)
    path = Path(os.path.relpath(file, folder.resolve())).as_posix() if file else "FILE.py"
    return f"{path}:{type(task).__name__}"
