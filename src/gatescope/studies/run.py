"""One seed's training, with its checkpoints, curve and final model."""

import hashlib
import pickle
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.files import remove, write_atomically, write_json
from gatescope.models import Subject
from gatescope.settings import as_mapping
from gatescope.store.checkpoints import (
    DamagedCheckpoint,
    Keeping,
    checkpoint_path,
    kept_epochs,
    read_checkpoint,
    saved_state,
)
from gatescope.store.origin import Origin
from gatescope.store.run_folder import read_manifest
from gatescope.store.seed_folder import (
    BEST,
    CURVE,
    MODEL,
    STATUS,
    curve_history,
    read_curve,
    save_best,
    save_model,
    sealed_status,
    spare_checkpoint,
    spare_model,
    write_sealed_status,
)
from gatescope.store.setting import Ending, Setting, best_epoch
from gatescope.store.tensor_files import held_weights, metadata_of, same_weights
from gatescope.studies.legs import Baton, Leg, checkpoint_file
from gatescope.training import Engine, Row, State
from gatescope.training.graft import WHOLE, Graft
from gatescope.versions import versions

LEAST_FALL = 0.1  # of dev accuracy, for a run to count as collapsed
_REMEMBERED = "status", "epochs", "dev_accuracy", "dev_loss", "digest", "peak"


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
    earlier: "Run | None" = None  # the stage that it goes on from
    _state: State | bytes | None = None  # pickled while it only passes from leg to leg
    _curve: pd.DataFrame | None = None
    _ended: dict[str, Any] | None = None
    _keeping: Keeping | None = None
    _passing: list[int] = field(default_factory=list)  # those that this command wrote, to drop

    @cached_property
    def origin(self) -> Origin:
        more = {"earlier_stage": self._head_start().donor} if self.earlier else {}
        return Origin.of(self.setting, self.seed, self.engine.name, **more)

    def _head_start(self) -> Graft:
        """The earlier stage's weights. Only epoch 0 needs them, so no run holds them for long."""
        assert self.earlier is not None
        return WHOLE.taken_from(self.earlier.model, self.setting.task)

    @property
    def status(self) -> str | None:
        if self.failure:
            return "failed"
        if self._ended:
            return str(self._ended["status"])
        return self.ending.status(self.history, self.setting.fork)

    @property
    def epochs(self) -> int:
        return self._ended["epochs"] if self._ended else max(len(self.history) - 1, 0)

    @property
    def begun(self) -> bool:
        return bool(self._ended or self.history)

    @property
    def peak(self) -> Row:
        """The `epoch` that was best on dev, and its `dev_accuracy`."""
        if self._ended:
            return dict(self._ended["peak"])
        epoch = best_epoch(self.history, range(len(self.history)), self.setting.first_contender)
        return {"epoch": epoch, "dev_accuracy": self.history[epoch][-1]["dev_accuracy"]}

    @property
    def fall(self) -> float:
        """How far its dev accuracy is below its best."""
        return float(self.peak["dev_accuracy"] - self._last_row["dev_accuracy"])

    @property
    def collapsed(self) -> bool:
        """Whether it has ended far below its best, which was well above a constant answer."""
        if self.status in (None, "failed") or self.fall < LEAST_FALL:
            return False
        constant = self.setting.untrained().split("dev").majority
        return self.peak["dev_accuracy"] >= constant + LEAST_FALL

    @property
    def _last_row(self) -> dict[str, Any]:
        return {} if self.failure else self._ended or (self.history or [[{}]])[-1][-1]

    @property
    def state(self) -> State:
        if isinstance(self._state, bytes):
            self._state = cast(State, pickle.loads(self._state))
        if self._state:
            return self._state
        assert self.folder is not None
        return saved_state(self.folder, self.epochs, self.origin)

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
            return read_curve(self.folder)
        return pd.DataFrame([row for rows in self.history for row in rows])

    @property
    def digest(self) -> str:
        """A digest of all that an analysis gets to see."""
        if self._ended:
            return str(self._ended["digest"])
        digest = hashlib.sha256(f"{self.seed}{self.curve.to_csv(lineterminator=' ')}".encode())
        for weight in self.state.weights.values():
            digest.update(weight.numpy().tobytes())
        return digest.hexdigest()

    def checkpoints(self) -> dict[int, Subject]:
        if self.folder is None:
            raise GatescopeError("no checkpoint was kept: give `out`, a folder")
        origin, kept = self.origin, kept_epochs(self.folder)
        return {
            epoch: origin.spec.model(saved_state(self.folder, epoch, origin).weights)
            for epoch in kept
            if epoch <= self.epochs
        }

    def summary(self) -> dict[str, Any]:
        last = self._last_row
        return {
            "seed": self.seed,
            "status": "collapsed" if self.collapsed else self.status or "unfinished",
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
        if self.folder is None or self.status:
            return
        origin = self.origin
        if status := sealed_status(self.folder, origin, self.ending):
            self._ended = {key: status[key] for key in _REMEMBERED}
            return
        for path in self.folder / MODEL, self.folder / BEST:
            origin.check(path, metadata_of(path))
        for epoch in kept_epochs(self.folder):
            if self.status:
                return
            try:
                state, held, said = read_checkpoint(path := checkpoint_path(self.folder, epoch))
            except DamagedCheckpoint as error:
                warn(f"{error}: going back to the checkpoint before it")
                return
            origin.check(path, said, (epoch, state))
            known = len(self.history)
            if epoch + 1 - len(held) > known:  # some before it were deleted
                held = curve_history(self.folder, epoch, held[-1][-1])
            if not held:
                return
            for rows in held[known - epoch - 1 :]:
                if self.status:  # it ends at an epoch that was not kept, and is trained to there
                    del self.history[known:]
                    return
                self.history.append(rows)

    def inherit(self, parents: Path) -> None:
        """Begin a fork with the checkpoints that it shares with its parent, in that run folder.

        One that has begun must have had the same first weights: a stage's settings don't fix them.
        """
        fork, folder = self.setting.fork, parents / f"seed-{self.seed}"
        assert fork
        origin = Origin.of(fork.parent, self.seed, read_manifest(parents)["engine"])
        if self.begun and self.folder:
            ours, theirs = (held_weights(checkpoint_path(x, 0)) for x in (self.folder, folder))
            if ours and theirs and not same_weights(ours, theirs):
                raise GatescopeError(
                    f"{self.folder} is a fork of another run than {folder}: move it away"
                )
            return
        for epoch in kept_epochs(folder):
            if epoch >= self.setting.first_contender:
                break
            state, held, said = read_checkpoint(path := checkpoint_path(folder, epoch))
            origin.check(path, said, (epoch, state))
            if (first := epoch + 1 - len(held)) > len(self.history):
                break  # some before it were deleted, and those epochs are trained again
            self.history[first:] = held
            if self.folder:
                data = checkpoint_file(self.origin, epoch, state, held)
                write_atomically(checkpoint_path(self.folder, epoch), data)
            else:
                self._state = state
        if not self.history:
            self.failure = f"{folder} has no checkpoint of epoch 0 to fork from"

    def reopen(self) -> None:
        """Make ready for more training, unless that would overwrite the only copy of a model."""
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
        self._keeping = Keeping(self.checkpoint_every, frozenset(kept_epochs(self.folder)))

    def baton(self) -> Baton:
        """What a worker needs for its next leg. Rows that the leg will not read are left out."""
        if not (epoch := len(self.history)):
            spec = self.origin.spec
            first = replace(spec, start=self._head_start()) if self.earlier else spec
            return Baton(self.origin, self.ending, self._keeping, [], first)
        unsaved = self._keeping.first_held(epoch) if self._keeping else epoch
        unread = max(min(unsaved, epoch - self.ending.patience), 0)
        history: list[list[Row]] = [[]] * unread  # so that its length is still the epoch
        history += self.history[unread:]
        state = self._state if isinstance(self._state, bytes) else pickle.dumps(self.state)
        return Baton(self.origin, self.ending, self._keeping, history, state)

    def record(self, leg: Leg) -> None:
        self.failure, self._state = leg.failure, leg.state
        self.history += leg.history

    def save_checkpoints(self, files: dict[int, bytes]) -> None:
        """Write a leg's lasting checkpoints. Of the passing ones, the last and the best stay."""
        if not (self.folder and self._keeping and files):
            return
        remove(self.folder / STATUS)  # the run has not ended as that says
        wanted = (
            self.epochs,
            best_epoch(self.history, [*self._passing, *files], self.setting.first_contender),
        )
        for epoch, data in files.items():
            path, lasts = checkpoint_path(self.folder, epoch), self._keeping.lasts(epoch)
            if epoch in self._keeping.found:
                spare_checkpoint(path, data)
            if lasts or epoch in wanted:
                write_atomically(path, data)
            if not lasts:
                self._passing.append(epoch)
        self._drop_passing(*wanted)

    def save_results(self) -> None:
        if self.folder is None or self._ended:
            return
        write_atomically(self.folder / CURVE, self.curve.to_csv(index=False))
        if self.history:
            save_best(self.folder, self.origin, self.history, self.setting.first_contender)
        self._drop_passing(self.epochs)
        status: dict[str, Any] = {"status": self.status, "epochs": self.epochs}
        status |= {"failure": self.failure, "ending": as_mapping(self.ending)}
        if self.failure:
            spare_model(self.folder / MODEL, {})
            remove(self.folder / MODEL)  # of an earlier epoch
            write_json(self.folder / STATUS, status)
        else:
            save_model(self.folder / MODEL, self.model, self.origin, self.epochs)
            status |= {key: self.summary()[key] for key in ("dev_accuracy", "dev_loss")}
            status |= {"digest": self.digest, "seed": self.seed, "peak": self.peak}
            write_sealed_status(self.folder, self.origin, status)
            self._ended = {key: status[key] for key in _REMEMBERED}
            self.history = []
        self._state = None

    def _drop_passing(self, *but: int) -> None:
        assert self.folder is not None
        remove(*(checkpoint_path(self.folder, epoch) for epoch in {*self._passing} - {*but}))
        self._passing = [epoch for epoch in self._passing if epoch in but]
