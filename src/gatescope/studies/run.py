"""One seed's training, with its checkpoints, curve and final model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.files import remove, write_atomically, write_json
from gatescope.models import Subject, save
from gatescope.settings import as_mapping
from gatescope.studies.checkpoints import DamagedCheckpoint, read_checkpoint, write_checkpoint
from gatescope.studies.plan import Ending, Setting, versions
from gatescope.training import Engine, Progress, Row, State

MODEL, STATUS = "model.safetensors", "status.json"


@dataclass(eq=False, repr=False)
class Run:
    """One seed's training. `model` is its final model, and `curve` what was tracked."""

    setting: Setting
    seed: int
    ending: Ending
    engine: Engine
    folder: Path | None = None
    versions: dict[str, str] = field(default_factory=versions)
    state: State | None = None
    history: list[list[Row]] = field(default_factory=list)
    failure: str | None = None

    @property
    def status(self) -> str | None:
        return "failed" if self.failure else self.ending.status(self.history)

    @property
    def epochs(self) -> int:
        return max(len(self.history) - 1, 0)

    @property
    def model(self) -> Subject:
        if self.failure or self.state is None:
            raise GatescopeError(f"seed {self.seed} has no model: {self.failure or 'untrained'}")
        return self.setting.spec(self.seed).model(self.state.weights)

    @property
    def curve(self) -> pd.DataFrame:
        return pd.DataFrame([row for rows in self.history for row in rows])

    def summary(self) -> dict[str, Any]:
        last = self.history[-1][-1] if self.history and not self.failure else {}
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

    def resume(self) -> None:
        """Take up the saved checkpoints, as far as they are whole and the run needs them."""
        while self.folder and not self.status:
            if not (path := self._checkpoint(len(self.history))).exists():
                return
            try:
                progress = read_checkpoint(path)
            except DamagedCheckpoint as error:
                warn(f"{error}: going back to the checkpoint before it")
                return
            self.record(progress)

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
            self.state = progress.state
            self.history.append(progress.rows)

    def save_checkpoint(self) -> None:
        if self.folder and self.state:
            write_checkpoint(self._checkpoint(self.epochs), Progress(self.state, self.history[-1]))

    def save_results(self) -> None:
        if self.folder is None:
            return
        if self.failure:
            remove(self.folder / MODEL)  # of an earlier epoch, whose checkpoint stays
        else:
            save(self.model, self.folder / MODEL)
        write_atomically(self.folder / "curve.csv", self.curve.to_csv(index=False))
        status = {"status": self.status, "epochs": self.epochs, "failure": self.failure}
        write_json(self.folder / STATUS, status | {"ending": as_mapping(self.ending)})

    def _checkpoint(self, epoch: int) -> Path:
        assert self.folder is not None
        return self.folder / "checkpoints" / f"epoch-{epoch:04}.safetensors"
