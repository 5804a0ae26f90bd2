"""Model files and checkpoints from before they knew a user's code, or their own past."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from gatescope.analysis.scores import scores
from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.store.fingerprint import answer_logits
from gatescope.store.model_file import record_in
from gatescope.store.record import Record
from gatescope.store.run_folder import folder_record, is_run_folder
from gatescope.store.seed_folder import read_curve
from gatescope.tasks.identity import is_reordered


def older_file_record(path: Path, metadata: Mapping[str, str]) -> Record:
    """The file's record, with what the run folder in which it lies knows of a user's code."""
    folder = _seed_folder(path).parent
    if not metadata:  # a checkpoint of version 0.1
        if not is_run_folder(folder):
            raise GatescopeError("it does not name its task: open it in its run folder")
        return replace(folder_record(folder), past=None)
    record = record_in(metadata)
    with suppress(GatescopeError):  # it lies in no run folder
        if _agree(record, above := folder_record(folder)):
            return replace(record, dev_digest=above.dev_digest, untrained_loss=above.untrained_loss)
    return record


def may_be_other_code(path: Path, record: Record, model: Subject) -> bool:
    """Whether the folder's untrained loss can speak against this model.

    It can't if the model is random, nor if its dev loss is on the curve: then it may only begin
    otherwise than it did.
    """
    if is_reordered(model.task, record.vocabulary) or answer_logits(model) is None:
        return False
    loss, again = (scores(model, model.split("dev"))["loss"] for _ in range(2))
    with suppress(OSError, ValueError, KeyError):
        if np.isclose(read_curve(_seed_folder(path))["dev_loss"], loss, 1e-5).any():
            return False
    return loss == again


def _seed_folder(path: Path) -> Path:
    folder = path.resolve().parent
    return folder.parent if folder.name == "checkpoints" else folder


def _agree(one: Record, other: Record) -> bool:
    """Whether the two have the same values, in all the settings that both name."""
    ours, theirs = one.settings, other.settings
    return ours["data_seed"] == theirs["data_seed"] and all(
        ours[name] | theirs[name] == theirs[name] | ours[name] for name in ("task", "model")
    )
