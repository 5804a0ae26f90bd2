"""Training some seeds: a study of one setting."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gatescope.analysis.base import Analysis
from gatescope.analysis.gating.tracking import Measure
from gatescope.analysis.scores import analysed_seed
from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.findings.analyses import choose_analyses
from gatescope.models import Subject
from gatescope.reports.display.notebook import training_html
from gatescope.settings import parse_seeds, say_if_one_seed
from gatescope.statistics.tidy import COLLAPSED
from gatescope.store.setting import Ending, Setting
from gatescope.studies.one_setting import GivenModel, one_setting
from gatescope.studies.progress import Bars
from gatescope.studies.run import Run
from gatescope.studies.runner import run_study
from gatescope.studies.study import Study
from gatescope.studies.tabulate import labelled, tabulate
from gatescope.tasks import Task
from gatescope.workers.local import Workers


class Trained:
    """What `train` gives."""

    def __init__(self, runs: list[Run], tables: dict[str, pd.DataFrame] | None = None) -> None:
        self._runs, self._tables = {run.seed: run.in_memory() for run in runs}, tables

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """As a study's: the scores on test, and the tables of the `analyses` that were given."""
        if self._tables is None:
            runs = {"main": list(self._runs.values())}
            self._tables = tabulate("", runs, (), Workers(1), Bars(False)).tables
        return self._tables

    @property
    def model(self) -> Subject:
        """The final model of the seed that is best on dev, by accuracy and then by loss."""
        seed = analysed_seed(self.runs)
        return self._runs[min(self._runs) if seed is None else seed].model

    @property
    def models(self) -> dict[int, Subject]:
        """The final model of each seed that did not fail."""
        return {seed: run.model for seed, run in self._runs.items() if not run.failure}

    @property
    def runs(self) -> pd.DataFrame:
        """A row per seed: how it ended, and its dev scores."""
        return pd.DataFrame([run.summary() for run in self._runs.values()])

    @property
    def curves(self) -> pd.DataFrame:
        """A row per seed and tracked step."""
        curves = [labelled(run.curve, seed=seed) for seed, run in self._runs.items()]
        table = pd.concat(curves, ignore_index=True)
        fallen = [seed for seed, run in self._runs.items() if run.collapsed]
        return table.assign(**{COLLAPSED: table["seed"].isin(fallen)}) if fallen else table

    def __repr__(self) -> str:
        return repr(self.runs)

    def _repr_html_(self) -> str:
        return training_html(self.runs, self.curves)


def train(
    task: Task | Mapping[str, Any] | None = None,
    *,
    seed: int | None = None,
    seeds: int | str | Iterable[int] | None = None,
    epochs: int = 60,
    stop_at: float | None = None,
    model: GivenModel = None,
    out: Location | None = None,
    engine: str = "auto",
    device: str = "cpu",
    workers: int | None = None,
    track_per_epoch: int = 4,
    track_pairs: int | None = None,
    track: Iterable[Measure | str] = (),
    analyses: Iterable[Analysis | str] = (),
    checkpoint_every: int = 1,
    progress: bool = True,
    start: Subject | Location | None = None,
    graft: Iterable[str] | None = None,
    mix: Iterable[Task | Mapping[str, Any]] = (),
    **settings: Any,
) -> Trained:
    """Train one `seed` (0 by default) or many `seeds`. With `out`, save there, and resume from it.

    `model` is "transformer" (the default), "lstm", "ssm", "pbwm-like", an architecture or
    FILE.py:CLASS, or a study's `[model]` table. `settings` are those of the model (such as d_model)
    and of training (such as lr). `track` lists measures of your own, and `analyses` those that a
    study could name.

    `start` is a trained model to go on from, also on a task with more tokens or trials: `task` may
    then be the settings that change, and `lr` is a tenth of the usual. `mix` lists smaller
    versions of the task to train on too.

    With `graft`, only those parts of `start` are copied, as in ["L0H1", "embed"]. The settings
    `freeze` and `lesion` name parts too, and `intervention` is a `gs.Intervention` of your own.
    """
    if seed is not None and seeds is not None:
        raise GatescopeError("give `seed` or `seeds`, not both")
    chosen = parse_seeds(seeds if seeds is not None else seed or 0)
    say_if_one_seed(seeds)
    tracking = {"per_epoch": track_per_epoch} | (
        {} if track_pairs is None else {"pairs": track_pairs}
    )
    setting = one_setting(task, model, settings, start, graft, listed(mix), tracking, listed(track))
    ending = Ending(epochs, stop_at)
    rest = out, engine, device, workers, analyses, checkpoint_every, progress
    return train_setting(setting, chosen, ending, *rest)


def train_setting(
    setting: Setting,
    seeds: list[int],
    ending: Ending,
    out: Location | None,
    engine: str,
    device: str,
    workers: int | None,
    analyses: Iterable[Analysis | str],
    checkpoint_every: int,
    progress: bool,
) -> Trained:
    """Run a study of this one setting."""
    folder, bars = None if out is None else Path(out), Bars(progress)
    study = Study(
        folder.resolve().name if folder else "",
        {"main": setting},
        seeds,
        {"main": ending},
        choose_analyses(listed(analyses)),
        engine,
        checkpoint_every,
    )
    pool = study.workers(workers, None, device, bars.say)
    runs, results = run_study(study, folder, pool, device, bars)
    return Trained(runs["main"], results.tables if results else None)


def listed(given: Any) -> list[Any]:
    """One thing or several, as a list."""
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    return list(given) if several else [given]
