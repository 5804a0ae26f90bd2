"""What to train and analyse: some settings, their seeds, and when each run ends."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gatescope.analysis.base import Analysis
from gatescope.errors import GatescopeError
from gatescope.settings import check_count
from gatescope.store.setting import MOST_EPOCHS, Ending, Setting
from gatescope.studies.run import Run
from gatescope.studies.saved_runs import open_runs
from gatescope.workers.dask import ClusterWorkers
from gatescope.workers.local import Workers, worker_count
from gatescope.workers.slurm import Slurm

MOST_RUNS = 100_000


@dataclass(frozen=True)
class Search:
    """Every setting runs these seeds, and dev results pick the one that the study goes on with."""

    seeds: list[int]
    ending: Ending
    like: tuple[float, float] | None


@dataclass(frozen=True)
class Study:
    """`document` holds the keys of its study file. The study that `train` runs has none.

    With `draws`, each seed runs in the one `setting` that its row there names.
    """

    name: str
    settings: Mapping[str, Setting]
    seeds: list[int]
    endings: Mapping[str, Ending]
    analyses: tuple[Analysis, ...]
    engine: str = "auto"
    checkpoint_every: int = 1
    search: Search | None = None
    document: Mapping[str, Any] | None = None
    cluster: Slurm | None = None
    draws: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        check_count("checkpoint_every", self.checkpoint_every, 1, MOST_EPOCHS)
        if self.most_runs > MOST_RUNS:
            raise GatescopeError(
                f"the study has {self.most_runs:,} runs; the limit is {MOST_RUNS:,}"
            )

    @property
    def most_runs(self) -> int:
        """The runs of its largest stage."""
        if self.search:
            return max(len(self.settings) * len(self.search.seeds), len(self.seeds))
        return len(self.settings) * len(self.seeds) if self.draws is None else len(self.seeds)

    def run_folder(self, folder: Path, label: str) -> Path:
        return folder / "runs" / label if self.document else folder

    def runs(
        self, folder: Path | None, label: str, seeds: list[int], ending: Ending, device: str
    ) -> list[Run]:
        """One setting's runs of these seeds, still to be resumed."""
        if self.draws is not None:
            seeds = self.draws.loc[self.draws["setting"] == label, "seed"].tolist()
        own, setting = folder and self.run_folder(folder, label), self.settings[label]
        return open_runs(own, setting, seeds, ending, self.engine, device, self.checkpoint_every)

    def workers(
        self, asked: int | None, scheduler: str | None, device: str, say: Callable[[str], None]
    ) -> Workers:
        """So many local workers, or a scheduler's, or else those of its `[cluster]` table."""
        if asked is not None and scheduler is not None:
            raise GatescopeError("give workers or a scheduler, not both")
        if scheduler is not None:
            return ClusterWorkers(scheduler, say)
        if asked is None and self.cluster:
            return ClusterWorkers(self.cluster.on(device), say)
        return Workers(worker_count(asked, self.most_runs, device))
