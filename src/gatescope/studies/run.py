"""One seed's training, with its checkpoints, curve and final model."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyarrow import csv

from gatescope.errors import GatescopeError, warn
from gatescope.files import read_json, remove, write_atomically, write_json
from gatescope.models import Subject, save
from gatescope.settings import as_mapping
from gatescope.studies.checkpoints import (
    Checkpoint,
    DamagedCheckpoint,
    checkpoint_path,
    kept_epochs,
    read_checkpoint,
    saved_state,
    write_checkpoint,
)
from gatescope.studies.plan import Ending, Setting, versions
from gatescope.training import Engine, Progress, Row, State

MODEL, STATUS, CURVE = "model.safetensors", "status.json", "curve.csv"
_REMEMBERED = "status", "epochs", "dev_accuracy", "dev_loss", "digest"


@dataclass(eq=False, repr=False)
class Run:
    """One seed's training. `model` is its final model, and `curve` what was tracked.

    Once it has ended in a folder, it holds only its status, so that thousands fit in memory.
    """

    setting: Setting
    seed: int
    ending: Ending
    engine: Engine
    folder: Path | None = None
    versions: dict[str, str] = field(default_factory=versions)
    checkpoint_every: int = 1
    history: list[list[Row]] = field(default_factory=list)
    failure: str | None = None
    _state: State | None = None
    _curve: pd.DataFrame | None = None
    _ended: dict[str, Any] | None = None
    _saved: list[int] = field(default_factory=list)  # the checkpoints that hold `history`

    @property
    def status(self) -> str | None:
        if self.failure:
            return "failed"
        return self._ended["status"] if self._ended else self.ending.status(self.history)

    @property
    def epochs(self) -> int:
        return self._ended["epochs"] if self._ended else max(len(self.history) - 1, 0)

    @property
    def begun(self) -> bool:
        return bool(self._ended or self.history)

    @property
    def state(self) -> State:
        return self._state or read_checkpoint(self._checkpoint(self.epochs)).state

    @property
    def model(self) -> Subject:
        if self.failure or not self.begun:
            raise GatescopeError(f"seed {self.seed} has no model: {self.failure or 'untrained'}")
        return self.setting.spec(self.seed).model(self.state.weights)

    @property
    def curve(self) -> pd.DataFrame:
        if self._curve is not None:
            return self._curve
        if self._ended and self.folder:
            # Arrow reads back every bit of a float, which older versions of pandas don't.
            table = csv.read_csv(self.folder / CURVE, csv.ReadOptions(use_threads=False))
            return pd.DataFrame(
                {n: np.array(table[n], int if n == "step" else float) for n in table.column_names}
            )
        return pd.DataFrame([row for rows in self.history for row in rows])

    @property
    def digest(self) -> str:
        """Of all that an analysis gets to see."""
        if self._ended:
            return str(self._ended["digest"])
        digest = hashlib.sha256(f"{self.seed}{self.curve.to_csv(lineterminator=' ')}".encode())
        for weight in self.state.weights.values():
            digest.update(weight.numpy().tobytes())
        return digest.hexdigest()

    def checkpoints(self) -> dict[int, Subject]:
        if self.folder is None:
            raise GatescopeError("no checkpoint was kept: give `out`, a folder")
        spec, kept = self.setting.spec(self.seed), kept_epochs(self.folder)
        return {
            epoch: spec.model(saved_state(self.folder, epoch).weights)
            for epoch in kept
            if epoch <= self.epochs
        }

    def summary(self) -> dict[str, Any]:
        last = {} if self.failure else self._ended or (self.history or [[{}]])[-1][-1]
        return {
            "seed": self.seed,
            "status": self.status or "unfinished",
            "epochs": self.epochs,
            "engine": self.engine.name,
            "dev_accuracy": last.get("dev_accuracy", float("nan")),
            "dev_loss": last.get("dev_loss", float("nan")),
            "failure": self.failure or "",
        }

    def __repr__(self) -> str:
        return f"<Run: {self.summary()}>"

    def in_memory(self) -> "Run":
        """A copy that no later change to the folder affects."""
        state = None if self.failure else self.state
        return replace(self, folder=None, _state=state, _curve=self.curve)

    def resume(self) -> None:
        """Take up the saved checkpoints, as far as they are whole and the run needs them."""
        if self.folder is None or self.status or self._take_up_status():
            return
        for epoch in kept_epochs(self.folder):
            if self.status:
                return
            try:
                held = read_checkpoint(self._checkpoint(epoch)).history
            except DamagedCheckpoint as error:
                warn(f"{error}: going back to the checkpoint before it")
                return
            known = len(self.history)
            if epoch + 1 - len(held) > known:
                return
            for rows in held[known - epoch - 1 :]:
                if self.status:  # it ends at an epoch that was not kept, and is trained to there
                    del self.history[known:]
                    return
                self.history.append(rows)
            self._saved.append(epoch)

    def reopen(self) -> None:
        """Before more training: the folder must no longer say how the run ended."""
        if self.folder is None:
            return
        if (self.folder / MODEL).exists() and not any(self.folder.glob("checkpoints/epoch-*")):
            raise GatescopeError(
                f"{self.folder} has a model but no checkpoint, so training would start again and "
                "overwrite it: move the model away, or use another folder"
            )
        if self.history and (changed := self.versions.items() - versions().items()):
            was = ", ".join(map(" ".join, sorted(changed)))
            warn(f"{self.folder.parent} was begun with {was}: it may not go on as it would have")
        remove(self.folder / STATUS)

    def record(self, progress: Progress) -> None:
        self.failure = progress.failure
        if not self.failure:
            self._state = progress.state
            self.history.append(progress.rows)

    def save_checkpoint(self) -> None:
        """It takes the place and the rows of the one before, unless that one is to be kept."""
        if self.folder is None:
            return
        passing = (
            [self._saved.pop()] if self._saved and self._saved[-1] % self.checkpoint_every else []
        )
        held = self.history[self._saved[-1] + 1 if self._saved else 0 :]
        spec = self.setting.spec(self.seed)
        write_checkpoint(self._checkpoint(self.epochs), Checkpoint(self.state, held), spec)
        self._saved.append(self.epochs)
        remove(*map(self._checkpoint, passing))

    def save_results(self) -> None:
        if self.folder is None or self._ended:
            return
        write_atomically(self.folder / CURVE, self.curve.to_csv(index=False))
        status: dict[str, Any] = {"status": self.status, "epochs": self.epochs}
        status |= {"failure": self.failure, "ending": as_mapping(self.ending)}
        if self.failure:
            remove(self.folder / MODEL)  # of an earlier epoch, whose checkpoint stays
        else:
            save(self.model, self.folder / MODEL)
            status |= {key: self.summary()[key] for key in ("dev_accuracy", "dev_loss")}
            status |= {"digest": self.digest, "seed": self.seed, "sizes": self._sizes()}
            status["seal"] = self._seal(status)
            self._ended = {key: status[key] for key in _REMEMBERED}
            self.history = []
        self._state = None
        write_json(self.folder / STATUS, status)

    def _take_up_status(self) -> bool:
        """Whether the run has ended as is asked now, and its last files are as it left them."""
        assert self.folder is not None
        try:
            status = dict(read_json(self.folder / STATUS))
            asked = status["ending"] == as_mapping(self.ending) and status["seed"] == self.seed
            # One that is gone can be replayed, but one that is cut short should be mended.
            whole = asked and self._sizes().items() <= status["sizes"].items()
            if whole and status.pop("seal") == self._seal(status):
                self._ended = {key: status[key] for key in _REMEMBERED}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            pass  # the checkpoints are the record, and will be read
        return self._ended is not None

    def _sizes(self) -> dict[str, int]:
        epochs = kept_epochs(self.folder) if self.folder else []
        return {str(epoch): self._checkpoint(epoch).stat().st_size for epoch in epochs}

    def _seal(self, status: dict[str, Any]) -> str:
        assert self.folder is not None
        digest = hashlib.sha256(json.dumps(status).encode())
        for path in self._checkpoint(status["epochs"]), self.folder / MODEL, self.folder / CURVE:
            digest.update(path.read_bytes())
        return digest.hexdigest()

    def _checkpoint(self, epoch: int) -> Path:
        assert self.folder is not None
        return checkpoint_path(self.folder, epoch)
