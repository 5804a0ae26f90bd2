"""A run's models from its folder: at a checkpoint, or trained again to a step between two."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from gatescope.errors import GatescopeError
from gatescope.files import read_json
from gatescope.models import Subject
from gatescope.models.devices import one_thread
from gatescope.models.model_file import OwnModel, about, open_tensors, read_model
from gatescope.studies import run_folder
from gatescope.studies.checkpoints import TO_MEND, kept_epochs, read_checkpoint, saved_state
from gatescope.studies.plan import Setting
from gatescope.studies.run import MODEL, STATUS
from gatescope.tasks import Task
from gatescope.training import Engine, RunSpec, State


def seed_folder(folder: Path, label: str, seed: int) -> Path:
    """A study has a run folder per setting, and `train` has one alone."""
    runs = folder / "runs" / label
    return (runs if runs.is_dir() else folder) / f"seed-{seed}"


def final_file(folder: Path, label: str, seed: int, epochs: int) -> Path | None:
    """The model file that the tables are about, if it is there: a run may have gone on since."""
    own = seed_folder(folder, label, seed)
    if not own.is_dir():
        return next(folder.glob(f"models/seed-{seed}.safetensors"), None)
    with suppress(GatescopeError, KeyError, TypeError):
        if read_json(own / STATUS)["epochs"] == epochs and (own / MODEL).exists():
            return own / MODEL
    return None


def states_at(folder: Path, spec: RunSpec, engine: Engine, steps: Collection[int]) -> list[State]:
    """In rising order. Training again must end in the next checkpoint, to the last bit."""
    kept = {epoch * spec.training.steps_per_epoch: epoch for epoch in kept_epochs(folder)}
    first = max((step for step in kept if step <= min(steps)), default=None)
    last = min((step for step in kept if step >= max(steps)), default=None)
    if first is None or last is None:
        side = f"before step {min(steps)}" if first is None else f"after step {max(steps)}"
        raise GatescopeError(f"{folder} has no checkpoint at or {side}: {TO_MEND}")
    state = saved_state(folder, kept[first])
    end = state if last == first else saved_state(folder, kept[last])
    found = {first: state}
    with one_thread():
        for stop in sorted({*steps, last} - {first}):
            ((state, _),) = engine.advance([spec], [state], stop - state.step)
            found[stop] = state
    if not all(torch.equal(state.weights[name], end.weights[name]) for name in end.weights):
        raise GatescopeError(
            f"training {folder} again does not end in its next checkpoint, so the steps between "
            "are out of reach here: use the processor and versions that trained it, or a kept "
            f"epoch, such as {kept[first]} or {kept[last]}"
        )
    return [found[step] for step in sorted(steps)]


def load_checkpoint(path: Path, task: Task | Mapping[str, Any] | None, own: OwnModel) -> Subject:
    read_checkpoint(path)  # for its checksum
    with open_tensors(path) as file:
        said = json.loads(file.metadata()["log"]).get("about")
        try:
            return read_model(file, said or _about_folder(path, task, own), task, own, "weights/")
        except GatescopeError as error:
            raise GatescopeError(f"{path}: {error}") from None


def _about_folder(
    path: Path, task: Task | Mapping[str, Any] | None, own: OwnModel
) -> dict[str, str]:
    """The checkpoints of version 0.1 don't say what they are of."""
    folder = path.resolve().parent.parent.parent
    if not run_folder.is_run_folder(folder):
        raise GatescopeError("this checkpoint does not name its task: open it in its run folder")
    manifest = run_folder.read_manifest(folder)
    setting = Setting.saved(manifest, task, own)
    said = about(setting.task, setting.architecture, setting.training.data_seed)
    return said | {key: json.dumps(manifest[key]) for key in ("task", "model")}
