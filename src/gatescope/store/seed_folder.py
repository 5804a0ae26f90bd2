"""The files that are made from a seed's checkpoints. None is replaced at the cost of a model."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyarrow import csv

from gatescope.errors import GatescopeError, warn
from gatescope.files import copy_into, read_json, write_json
from gatescope.models import Subject, Weights
from gatescope.settings import as_mapping, from_mapping
from gatescope.store.checkpoints import (
    DamagedCheckpoint,
    checkpoint_path,
    encoded_weights,
    kept_epochs,
    read_checkpoint,
    saved_state,
)
from gatescope.store.model_file import RUN, write_model
from gatescope.store.origin import Origin
from gatescope.store.setting import MOST_EPOCHS, Ending, best_epoch
from gatescope.store.tensor_files import entry, held_weights, metadata_of, same_weights
from gatescope.tasks.identity import recorded
from gatescope.tasks.past import record_of
from gatescope.training import Row

MODEL, BEST, STATUS, CURVE = "model.safetensors", "best.safetensors", "status.json", "curve.csv"
EARLIER = "earlier"


def read_curve(folder: Path) -> pd.DataFrame:
    # Arrow reads back every bit of a float, which older versions of pandas don't.
    table = csv.read_csv(folder / CURVE, csv.ReadOptions(use_threads=False))
    return pd.DataFrame(
        {
            name: np.array(table[name], int if name == "step" else float)
            for name in table.column_names
        }
    )


def curve_history(folder: Path, epoch: int, last: Row) -> list[list[Row]]:
    """Each epoch's rows up to this one; none, unless the curve passes through its `last` row."""
    with suppress(OSError, ValueError, KeyError):
        curve = read_curve(folder)
        history = [rows.to_dict("records") for _, rows in curve.groupby(np.ceil(curve["epoch"]))]
        if epoch < len(history) and all(
            history[epoch][-1][n] == last[n] for n in ("step", "dev_loss")
        ):
            return history[: epoch + 1]
    return []


def epoch_of(model_file: Path) -> int | None:
    """The epoch of a model file. None if it is missing or damaged, or does not say."""
    with suppress(GatescopeError, KeyError, TypeError, ValueError):
        return int(entry(metadata_of(model_file), RUN, dict)["epoch"])
    return None


def final_file(folder: Path, origin: Origin, epochs: int) -> Path | None:
    """The seed's model file, if it is there and of this epoch: a run may have gone on since."""
    if not folder.is_dir():  # committed results keep a few models, and no run folder
        return next(folder.parent.glob(f"models/{folder.name}.safetensors"), None)
    origin.check(file := folder / MODEL, metadata_of(file))
    with suppress(GatescopeError):
        if read_status(folder)[1] == epochs and file.exists() and epoch_of(file) in (None, epochs):
            return file
    return None


def read_status(folder: Path) -> tuple[Ending, int | None, str | None]:
    """What the seed's last command asked for, the epoch at which it ended, and why it failed."""
    path = folder / STATUS
    status = read_json(path) if path.exists() else {}
    if not (isinstance(status, dict) and isinstance(status.get("ending", {}), dict)):
        raise GatescopeError(f"{path} is damaged: run `train` again")
    ending = from_mapping(Ending, status.get("ending", {"epochs": MOST_EPOCHS}), "ending")
    return ending, status.get("epochs"), status.get("failure")


def sealed_status(folder: Path, origin: Origin, ending: Ending) -> dict[str, Any] | None:
    """The status, if this very run ended as is asked now, and its last files are unchanged."""
    # After any error the checkpoints are read: they are the record.
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        status = dict(read_json(folder / STATUS))
        # A checkpoint that is gone can be replayed, but one that is cut short should be mended.
        whole = _sizes(folder).items() <= status["sizes"].items()
        asked = status["ending"] == as_mapping(ending)
        if whole and asked and status.pop("seal") == _seal(folder, origin, status):
            return status
    return None


def write_sealed_status(folder: Path, origin: Origin, status: dict[str, Any]) -> None:
    status = status | {"sizes": _sizes(folder)}
    write_json(folder / STATUS, status | {"seal": _seal(folder, origin, status)})


def _sizes(folder: Path) -> dict[str, int]:
    return {str(e): checkpoint_path(folder, e).stat().st_size for e in kept_epochs(folder)}


def _seal(folder: Path, origin: Origin, status: dict[str, Any]) -> str:
    spec, epoch = origin.spec, status["epochs"]
    said = status, recorded(spec.task), spec.architecture.describe(), origin.stamp(epoch)
    digest = hashlib.sha256(json.dumps([*said, *record_of(spec.earlier)]).encode())
    for path in checkpoint_path(folder, epoch), folder / MODEL, folder / BEST, folder / CURVE:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def save_model(path: Path, model: Subject, origin: Origin, epoch: int) -> None:
    spare_model(path, model.weights)
    write_model(model, path, origin.stamp(epoch))


def save_best(
    folder: Path, origin: Origin, history: Sequence[Sequence[Row]], first_contender: int
) -> None:
    """Save the best model on dev, of the epochs whose weights a checkpoint or that file holds."""
    kept, so_far = kept_epochs(folder), epoch_of(folder / BEST)
    left = (epoch for epoch in range(len(history)) if epoch == so_far or epoch in kept)
    epoch = best_epoch(history, left, first_contender)
    if epoch in kept:
        model = origin.spec.model(saved_state(folder, epoch, origin).weights)
        save_model(folder / BEST, model, origin, epoch)


def spare_model(path: Path, successor: Weights) -> None:
    """Before a model file is replaced or removed: set it aside, unless its weights live on."""
    if not path.is_file():
        return
    held = held_weights(path)
    others = _checkpoints_weights(path.parent, epoch_of(path))
    if not (same_weights(held, successor) or any(same_weights(held, each) for each in others)):
        _set_aside(path, path.parent)


def spare_checkpoint(path: Path, successor: bytes) -> None:
    """Set a checkpoint aside if training its epoch again gave other weights, as a version may."""
    try:
        held = read_checkpoint(path).state.weights
    except DamagedCheckpoint:
        return
    if not same_weights(held, encoded_weights(successor)):
        _set_aside(path, path.parent.parent)


def _checkpoints_weights(folder: Path, likeliest: int | None) -> Iterator[Weights]:
    for epoch in sorted(kept_epochs(folder), key=lambda each: (each != likeliest, -each)):
        with suppress(GatescopeError):
            yield read_checkpoint(checkpoint_path(folder, epoch)).state.weights


def _set_aside(path: Path, seed_folder: Path) -> None:
    place = copy_into(seed_folder / EARLIER, path)
    if path.name != BEST:  # to be outdone is its usual end
        warn(f"{path} is being replaced, and no other file has its weights: it is kept as {place}")
