"""A run folder's curves must all be measured alike, though code changes between commands."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gatescope.analysis.gating.markers import sends_embedding
from gatescope.analysis.gating.tracking import own_values
from gatescope.code_digest import code_digest
from gatescope.errors import GatescopeError
from gatescope.files import write_json
from gatescope.models.devices import one_thread
from gatescope.store.checkpoints import (
    DamagedCheckpoint,
    checkpoint_path,
    kept_epochs,
    read_checkpoint,
)
from gatescope.store.run_folder import EMBED, read_manifest
from gatescope.store.seed_folder import MANIFEST
from gatescope.studies.run import Run
from gatescope.studies.setting import Setting
from gatescope.waiting import Steps

_CODE = "measures_code"


def check_tracked_alike(runs: Sequence[Run]) -> None:
    """Before a setting's runs train. The caller holds the folder's lock."""
    if not runs or runs[0].folder is None:
        return
    folder, setting = runs[0].folder.parent, runs[0].setting
    manifest = read_manifest(folder)
    if EMBED not in manifest and _embedding_counts(setting) and not all(map(_has_ended, runs)):
        raise GatescopeError(
            f"{folder} tracked its markers without the embedding as a sender, which can understate "
            "gating, so its curves can't go on: train into another folder"
        )
    if setting.measures:
        # A measure may also read a file, so one seed is looked at even if its code is the same.
        edited = manifest.get(_CODE) != (code := code_digest(*setting.measures))
        seeds = [seed for seed in sorted(folder.glob("seed-*")) if kept_epochs(seed)]
        _check_measures(folder, seeds if edited else seeds[:1], setting, runs[0].engine.device)
        if edited:
            write_json(folder / MANIFEST, manifest | {_CODE: code})


def _embedding_counts(setting: Setting) -> bool:
    tracked = setting.tracking.pairs and setting.task.markers() and setting.untrained().heads()
    return bool(tracked) and sends_embedding(setting.task)


def _has_ended(run: Run) -> bool:
    (copy := replace(run, history=[])).resume()
    return bool(copy.status)


def _check_measures(folder: Path, seeds: Sequence[Path], setting: Setting, device: str) -> None:
    """The measures must still give what was tracked at every checkpoint of these seeds."""
    paths = [checkpoint_path(s, e) for s in seeds for e in kept_epochs(s)]
    for path in Steps(paths, "Checking the tracked measures"):
        try:
            state, history, _ = read_checkpoint(path)
        except DamagedCheckpoint:  # it will be trained again
            continue
        with one_thread():
            found = own_values(setting.spec(0).model(state.weights).to(device), setting.measures)
        for name, value in found.items():
            was = history[-1][-1].get(name, value)
            if not np.isclose(value, was, rtol=1e-4, atol=1e-6, equal_nan=True):
                raise GatescopeError(
                    f"{folder} was made with other code: at {path.relative_to(folder)}, {name} was "
                    f"{was:.7g}, and is now {value:.7g}. Restore the code, or use another folder"
                )
