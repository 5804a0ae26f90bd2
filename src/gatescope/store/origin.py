"""Which run a checkpoint or model file is of. Files get copied, so every reader checks."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any

from gatescope.errors import GatescopeError
from gatescope.settings import describe
from gatescope.store.model_file import RUN, record_in
from gatescope.store.older.checkpoints import unstamped_difference
from gatescope.store.setting import Setting
from gatescope.training import RunSpec, State
from gatescope.training.mixing import describe_mix


@dataclass(frozen=True)
class Origin:
    """One seed's run. `run` has its settings beside the task and the model, by their names."""

    spec: RunSpec
    run: Mapping[str, Any]

    @classmethod
    def of(cls, setting: Setting, seed: int, engine: str, **more: str) -> "Origin":
        run = {
            "seed": int(seed),
            "training": setting.training,
            "start": setting.start and setting.start.describe(),
            "mix": describe_mix(setting.task, setting.mix) or None,
            "engine": engine,
            "tracking": setting.tracking,
        }
        run |= {"fork": setting.fork.describe()} if setting.fork else {}
        return cls(setting.spec(seed), run | more)

    def stamp(self, epoch: int) -> dict[str, str]:
        """The metadata that a run's file has beside that of any model."""
        run = {name: describe(x) if is_dataclass(x) else x for name, x in self.run.items()}
        return {RUN: json.dumps(run | {"epoch": epoch})}

    def check(
        self, path: Path, metadata: Mapping[str, str], saved: tuple[int, State] | None = None
    ) -> None:
        """Refuse a file of another run. For a checkpoint, `saved` is its epoch and its state."""
        spec, found, model = self.spec, None, None
        asked = {"task": spec.task, "model": spec.architecture, "fork": None, **self.run}
        asked["data_seed"] = spec.training.data_seed
        if saved:
            asked["epoch"], state = saved
            model = spec.model(state.weights) if "logits" in metadata else None
        try:
            if metadata:
                found = record_in(metadata).difference(asked, model)
        except GatescopeError as error:
            raise GatescopeError(f"{path}: {error}; move it away") from None
        if saved and RUN not in metadata:
            found = found or unstamped_difference(spec, *saved)
        if found:
            # Edited code has a remedy of its own, and looks the same as a copied file.
            move = f": {found.remedy}. If it was copied here, move" if found.remedy else ". Move"
            raise GatescopeError(
                f"{path} is of another run: it was made with {found.made_with}{move} it out of "
                "this folder, with any file that was copied along with it"
            )
