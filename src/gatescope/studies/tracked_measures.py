"""A run folder's curves must all be measured alike, though code changes between commands."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gatescope.analysis.gating.tracking import own_values
from gatescope.code_digest import code_digest
from gatescope.errors import GatescopeError
from gatescope.models.devices import one_thread
from gatescope.store.checkpoints import (
    DamagedCheckpoint,
    checkpoint_path,
    kept_epochs,
    read_checkpoint,
)
from gatescope.store.run_folder import add_to_manifest, read_manifest
from gatescope.store.setting import Setting
from gatescope.studies.run import Run
from gatescope.waiting import Steps

_CODE = "measures_code"


def check_tracked_alike(folder: Path, runs: Sequence[Run]) -> None:
    """Refuse resumed runs whose curves would go on otherwise. The caller holds the lock."""
    manifest, setting = read_manifest(folder), runs[0].setting
    if setting.measures:
        # A measure may also read a file, so one seed is looked at even if its code is the same.
        edited = manifest.get(_CODE) != (code := code_digest(*setting.measures))
        seeds = [seed for seed in sorted(folder.glob("seed-*")) if kept_epochs(seed)]
        _check_measures(folder, seeds if edited else seeds[:1], setting, runs[0].engine.device)
        if edited:
            add_to_manifest(folder, {_CODE: code})


def _check_measures(folder: Path, seeds: Sequence[Path], setting: Setting, device: str) -> None:
    """The measures must still give what was tracked at every checkpoint of these seeds."""
    paths = [checkpoint_path(s, e) for s in seeds for e in kept_epochs(s)]
    for path in Steps(paths, "Checking the tracked measures"):
        try:
            state, history, _ = read_checkpoint(path)
        except DamagedCheckpoint:  # it will be trained again
            continue
        with one_thread():
            model = setting.spec(0).up_to(state.step).model(state.weights)
            found = own_values(model.to(device), setting.measures)
        for name, value in found.items():
            was = history[-1][-1].get(name, value)
            if not np.isclose(value, was, rtol=1e-4, atol=1e-6, equal_nan=True):
                raise GatescopeError(
                    f"{folder} was made with other code: at {path.relative_to(folder)}, {name} was "
                    f"{was:.7g}, and is now {value:.7g}. Restore the code, or use another folder"
                )
