"""Training some seeds of one setting."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from gatescope.analysis.base import Analysis
from gatescope.analysis.gating.tracking import Measure, Tracking
from gatescope.analysis.scores import analysed_seed
from gatescope.errors import GatescopeError, unknown
from gatescope.files import Location
from gatescope.models import Architecture, Subject, Transformer, make_architecture
from gatescope.models.registry import (
    ARCHITECTURES,
    OwnModel,
    architecture_class,
    refuse_bare_module,
)
from gatescope.own_code import names_file, own_object
from gatescope.reports.display.notebook import training_html
from gatescope.settings import check_count, parse_seeds, say_if_one_seed
from gatescope.statistics.tidy import COLLAPSED
from gatescope.store.as_trained import Named, as_trained
from gatescope.store.locking import locked
from gatescope.store.opening import load
from gatescope.store.results import check_not_newer, last_results
from gatescope.store.run_folder import as_begun, open_runs, record_past, saved_runs
from gatescope.studies import runner
from gatescope.studies.analyses import choose_analyses
from gatescope.studies.collapse import warn_of_collapse
from gatescope.studies.coordinator import train_runs
from gatescope.studies.progress import Bars
from gatescope.studies.run import Run
from gatescope.studies.setting import MOST_EPOCHS, Ending, Setting
from gatescope.studies.tabulate import labelled, tabulate
from gatescope.studies.tracked_measures import check_tracked_alike
from gatescope.tasks import ReferenceBack, Task
from gatescope.tasks.registry import changed_task
from gatescope.training import Training, choose_engine
from gatescope.training.head_start import HeadStart, trainable
from gatescope.training.mixing import mix_of
from gatescope.workers.local import Workers, worker_count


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
        """The model with the best dev accuracy, ties going to the lowest dev loss."""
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
    model: Architecture | str | None = None,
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
    mix: Iterable[Task | Mapping[str, Any]] = (),
    **settings: Any,
) -> Trained:
    """Train one `seed` (0 by default) or many `seeds`. With `out`, save there, and resume from it.

    `model` is "transformer" (the default), "lstm", "ssm", "pbwm-like", an architecture or
    FILE.py:CLASS. `settings` are those of the model (such as d_model) and of training (such as
    lr). `track` lists measures of your own, and `analyses` those that a study could name.

    `start` is a trained model to go on from, also on a task with more tokens or trials: `task` may
    then be the settings that change, and `lr` is a tenth of the usual. `mix` lists smaller
    versions of the task to train on too.
    """
    if seed is not None and seeds is not None:
        raise GatescopeError("give `seed` or `seeds`, not both")
    chosen = parse_seeds(seeds if seeds is not None else seed or 0)
    say_if_one_seed(seeds)
    donor = None
    if start is None:
        task = changed_task(ReferenceBack(), task or {})
        architecture, training = _divide(model, settings)
    else:
        donor = _donor(start, task, model)
        task, architecture = changed_task(donor.task, task or {}), trainable(donor)
        training = _going_on(architecture, model, settings)
    if track_pairs is None:
        # Patching would cost a reward learner many times what its training does.
        track_pairs = 0 if architecture.learns_from_reward else Tracking.pairs
    tracking = Tracking(track_per_epoch, track_pairs)
    measures = tuple(own_object(each, Measure, "measure", Path()) for each in _listed(track))
    mixed = mix_of(task, [mix] if isinstance(mix, Mapping) else _listed(mix))
    head_start = HeadStart.of(donor, task) if donor else None
    setting = Setting(task, architecture, training, tracking, head_start, measures, mixed)
    setting = setting.going_on_from(donor, settings) if donor else setting
    asked = choose_analyses(_listed(analyses))
    check_count("checkpoint_every", checkpoint_every, 1, MOST_EPOCHS)
    ending, folder = Ending(epochs, stop_at), None if out is None else Path(out)
    choose_engine(setting.spec(0), engine, device)
    if folder and (folder / runner.MANIFEST).exists():
        raise GatescopeError(f"{folder} is a study's folder: use another")
    with Workers(worker_count(workers, len(chosen), device)) as pool, locked(folder):
        setting = as_begun(folder, setting)
        runs = open_runs(folder, setting, chosen, ending, engine, device, checkpoint_every)
        check_tracked_alike(runs)
        record_past(folder, setting)
        train_runs(runs, pool, Bars(progress))
        warn_of_collapse(runs)
        return Trained(
            runs, _analysed(runs, asked, folder, pool, Bars(progress)) if asked else None
        )


def _analysed(
    runs: list[Run], analyses: Sequence[Analysis], folder: Path | None, pool: Workers, bars: Bars
) -> dict[str, pd.DataFrame]:
    """A folder's results are of all its seeds, also those that an earlier call trained."""
    if folder is None:
        return tabulate("", {"main": runs}, analyses, pool, bars).tables
    check_not_newer(folder)
    now = {run.seed: run for run in runs}
    before = saved_runs(folder, runs[0].setting.task, runs[0].setting.architecture)
    every = list(({run.seed: run for run in before} | now).values())
    found = tabulate(
        folder.resolve().name, {"main": every}, analyses, pool, bars, last_results(folder)
    )
    found.save(folder)
    return found.tables


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def _donor(start: Subject | Location, task: Named, model: OwnModel) -> Subject:
    if isinstance(start, Subject) or str(start).startswith("hf:"):
        return load(start, pretrained=False)
    refuse_bare_module(start)
    if not isinstance(start, str | os.PathLike):
        raise GatescopeError(f"start takes a model or its file, not a {type(start).__name__}")
    own = model if isinstance(model, Architecture) or names_file(model) else None
    return as_trained(load, start, task or None, own)


def _going_on(architecture: Architecture, model: OwnModel, settings: Mapping[str, Any]) -> Training:
    """The model is the donor's, so whatever else is said of it must agree."""
    of_training, has = _names(Training), architecture.describe()
    asked = {key: value for key, value in settings.items() if key not in of_training}
    if isinstance(model, Architecture):
        asked = model.describe() | asked
    elif model is not None:
        asked = {"kind": architecture_class(model, Path()).kind} | asked
    for key, value in asked.items():
        if key not in has:
            raise unknown("setting", key, _names(architecture) + of_training)
        if value != has[key]:
            raise GatescopeError(
                f"the model to start from has {key} {has[key]!r}, not {value!r}: leave it out"
            )
    return Training.of(architecture, {key: settings[key] for key in of_training if key in settings})


def _divide(
    model: Architecture | str | None, settings: Mapping[str, Any]
) -> tuple[Architecture, Training]:
    of_training = _names(Training)
    given = {key: value for key, value in settings.items() if key not in of_training}
    if isinstance(model, Architecture):
        own, others = _names(model), []
    else:
        own = _names(architecture_class(model := model or Transformer.kind, Path()))
        others = [name for each in ARCHITECTURES.values() for name in _names(each)]
    for key in given:
        if key not in own + others:
            raise unknown("setting", key, own + of_training)
        if isinstance(model, Architecture):
            raise GatescopeError(f"give {key} to the model itself, not beside it")
    architecture = (
        model
        if isinstance(model, Architecture)
        else make_architecture({"kind": model, **given}, Path())
    )
    training = {key: settings[key] for key in of_training if key in settings}
    return architecture, Training.of(architecture, training)


def _names(settings: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(settings)]
