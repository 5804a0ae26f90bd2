"""A run's models from its folder: at a checkpoint, or trained again to a step between two."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from gatescope.analysis.scores import scores
from gatescope.errors import GatescopeError
from gatescope.files import read_json
from gatescope.models import Architecture, Subject
from gatescope.models.devices import one_thread
from gatescope.models.registry import OwnModel
from gatescope.store import run_folder
from gatescope.store.checkpoints import TO_MEND, kept_epochs, read_checkpoint, saved_state
from gatescope.store.fingerprint import answer_logits, other_code
from gatescope.store.model_file import read_model
from gatescope.store.origin import Origin, check_settings
from gatescope.store.seed_folder import MODEL, STATUS, epoch_of, read_curve
from gatescope.store.tensor_files import entry, metadata_of, open_tensors
from gatescope.studies.setting import Setting
from gatescope.tasks import Task
from gatescope.tasks.identity import is_reordered, other_rules, trials_digest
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
    check_belongs(file := own / MODEL, metadata_of(file), own)
    with suppress(GatescopeError, KeyError, TypeError):
        ended_there = read_json(own / STATUS)["epochs"] == epochs
        if ended_there and file.exists() and epoch_of(file) in (None, epochs):
            return file
    return None


def check_belongs(path: Path, said: Mapping[str, str], folder: Path, **place: int) -> None:
    """To this seed's folder, by its name and the manifest alone: it needs no user's code."""
    if run_folder.is_run_folder(folder.parent):
        place["seed"] = int(folder.name.removeprefix("seed-"))
        check_settings(path, said, run_folder.read_manifest(folder.parent) | place)


def states_at(folder: Path, spec: RunSpec, engine: Engine, steps: Collection[int]) -> list[State]:
    """In rising order. Training again must end in the next checkpoint, to the last bit."""
    kept = {epoch * spec.training.steps_per_epoch: epoch for epoch in kept_epochs(folder)}
    first = max((step for step in kept if step <= min(steps)), default=None)
    last = min((step for step in kept if step >= max(steps)), default=None)
    if first is None or last is None:
        side = f"before step {min(steps)}" if first is None else f"after step {max(steps)}"
        raise GatescopeError(f"{folder} has no checkpoint at or {side}: {TO_MEND}")
    state = saved_state(folder, kept[first], Origin(spec))
    end = state if last == first else saved_state(folder, kept[last], Origin(spec))
    found = {first: state}
    with one_thread():
        for stop in sorted({*steps, last} - {first}):
            ((state, _),) = engine.advance([spec], [state], stop - state.step)
            found[stop] = state
    if not all(torch.equal(state.weights[name], end.weights[name]) for name in end.weights):
        needed = "versions" if engine.name == "tables" else "processor and versions"
        raise GatescopeError(
            f"training {folder} again does not end in its next checkpoint, so the steps between "
            f"are out of reach here: use the {needed} that trained it, or a kept epoch, such as "
            f"{kept[first]} or {kept[last]}"
        )
    return [found[step] for step in sorted(steps)]


def load_checkpoint(path: Path, task: Task | Mapping[str, Any] | None, own: OwnModel) -> Subject:
    said = read_checkpoint(path).about or _about_folder(path, task, own)
    with open_tensors(path) as file:
        model = read_model(path, file, said, task, own, "weights/")
    check_older_file(path, said, model, path.resolve().parent.parent)
    return model


def check_older_file(path: Path, said: Mapping[str, str], model: Subject, folder: Path) -> None:
    """One without `logits` does not know a user's code, but the manifest above its seed does."""
    # A task with its tokens in another order draws other sequences, whatever its rules.
    if "logits" in said or is_reordered(model.task, entry(said, "vocabulary", list)):
        return
    try:
        manifest = run_folder.read_manifest(folder.parent)
        check_settings(path, said, manifest)
    except GatescopeError:  # it lies in no run folder of its own
        return
    if manifest.get("rules") and manifest["rules"] != trials_digest(model.split("dev")):
        raise GatescopeError(f"{path}: it was made with {other_rules(model.task)}")
    if manifest.get("samples") and _may_be_other_code(model, folder):
        try:
            setting = Setting.saved(manifest, model.task, cast(Architecture, model.architecture))
            run_folder.saved_engine(folder.parent, setting, "auto")
        except GatescopeError:
            raise GatescopeError(f"{path}: it was made with {other_code(model)}") from None


def _may_be_other_code(model: Subject, folder: Path) -> bool:
    """Not if it is random, nor if its dev loss is on the curve: it may only begin otherwise."""
    if answer_logits(model) is None:
        return False
    loss, again = (scores(model, model.split("dev"))["loss"] for _ in range(2))
    with suppress(OSError, ValueError, KeyError):
        if np.isclose(read_curve(folder)["dev_loss"], loss, 1e-5).any():
            return False
    return loss == again


def _about_folder(
    path: Path, task: Task | Mapping[str, Any] | None, own: OwnModel
) -> dict[str, str]:
    """The checkpoints of version 0.1 don't say what they are of."""
    folder = path.resolve().parent.parent.parent
    if not run_folder.is_run_folder(folder):
        raise GatescopeError(f"{path} does not name its task: open it in its run folder")
    manifest = run_folder.read_manifest(folder)
    setting = Setting.saved(manifest, task, own)
    run_folder.saved_engine(folder, setting, "auto")  # it refuses edited code
    said = {key: manifest[key] for key in ("task", "model")}
    said |= {"vocabulary": setting.task.vocabulary, "data_seed": setting.training.data_seed}
    return {key: json.dumps(value) for key, value in said.items()}
