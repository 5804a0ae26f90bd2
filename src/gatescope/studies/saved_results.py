"""A finished folder, opened: its tables, and its models at any step."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import pandas as pd

from gatescope.errors import GatescopeError, unknown, warn
from gatescope.files import read_json
from gatescope.findings.analyses import OF_TRAIN, choose_analyses
from gatescope.findings.comparisons import comparisons
from gatescope.findings.results import Results
from gatescope.models import Subject
from gatescope.models.registry import OwnModel
from gatescope.settings import check_count, check_number, seeds_text
from gatescope.store import results, run_folder, study_folder
from gatescope.store.checkpoints import kept_epochs
from gatescope.store.locking import locked
from gatescope.store.opening import load, own_code
from gatescope.store.origin import Origin
from gatescope.store.record import Record
from gatescope.store.seed_folder import final_file, read_status
from gatescope.store.setting import Ending, ForkFrom, Setting
from gatescope.studies.collapse import warn_of_collapse
from gatescope.studies.forking import check_trains, forked, grafted
from gatescope.studies.one_setting import graft_of
from gatescope.studies.progress import Bars
from gatescope.studies.replay import states_at
from gatescope.studies.run import Run
from gatescope.studies.saved_runs import saved_runs
from gatescope.studies.tabulate import tabulate
from gatescope.tasks import Task
from gatescope.tasks.registry import GivenTask
from gatescope.training.choice import ENGINES
from gatescope.workers.local import Workers, worker_count


@dataclass(eq=False, repr=False)
class SavedResults(Results):
    """Results with their `folder`, and the user's own task and model for each setting."""

    folder: Path = Path()
    own_tasks: Mapping[str, Task] = field(default_factory=dict)
    own_models: Mapping[str, OwnModel] = field(default_factory=dict)

    @classmethod
    def of(cls, found: Results, folder: Path, settings: Mapping[str, Setting]) -> Self:
        """The results of a study that has just run with these settings."""
        tasks = {label: each.task for label, each in settings.items()}
        models = {label: each.architecture for label, each in settings.items()}
        return cls(**vars(found), folder=folder.resolve(), own_tasks=tasks, own_models=models)

    @classmethod
    def open(cls, folder: Path, task: GivenTask | str, model: OwnModel = None) -> Self:
        """Open what `train`, `study` or `replicate` saved. It trains nothing and writes nothing."""
        task = {"name": task} if isinstance(task, str) else task
        if run_folder.is_run_folder(folder):
            runs = saved_runs(folder, task, model)
            found = _tabulated(folder, runs, (), 1, Bars(False))
            return cls.of(found, folder, {"main": runs[0].setting})
        found = _of_study(folder)
        records = {n: _record(found, folder, n) for n in found.settings} if task or model else {}
        models = {label: record.own_model(model) for label, record in records.items()}
        tasks = _own_tasks(records, task)
        return cls(**vars(found), folder=folder.resolve(), own_tasks=tasks, own_models=models)

    @classmethod
    def to_report(
        cls, folder: Path, task: GivenTask, model: OwnModel, workers: int | None, bars: Bars
    ) -> Self:
        """Open a study's results. A folder of `train` is analysed first, and that is saved."""
        if not run_folder.is_run_folder(folder):
            return cls.open(folder, task, model)
        with locked(folder):
            results.check_not_newer(folder)
            runs = saved_runs(folder, task, model)
            results.write_results(_tabulated(folder, runs, OF_TRAIN, workers, bars), folder)
        return cls.of(_of_study(folder), folder, {"main": runs[0].setting})

    def setting(self, label: str) -> Setting:
        own = self.own_tasks.get(label), self.own_models.get(label)
        return Setting.saved(self.settings[label], *own)

    def model(
        self,
        seed: int | None = None,
        epoch: float | None = None,
        setting: str | None = None,
        *,
        step: int | None = None,
    ) -> Subject:
        """The final model of a seed, by default the analysed one; or that of an `epoch` or `step`.

        Between two checkpoints it is trained again, exactly. An epoch of 2.5 is the nearest step.
        """
        made, folder, run, step = self._moment(seed, setting, epoch, step)
        seed, epochs, per_epoch = run["seed"], int(run["epochs"]), made.training.steps_per_epoch
        origin, kept = Origin.of(made, seed, run["engine"]), kept_epochs(folder)
        final = step == epochs * per_epoch and epochs not in kept
        if final and (file := final_file(folder, origin, epochs)):
            return load(file, made.task, made.architecture)
        if kept:
            (state,) = states_at(folder, origin, ENGINES[run["engine"]](), [step])
            return origin.spec.up_to(step).model(state.weights)
        raise GatescopeError(
            f"{self.folder} keeps no checkpoint of seed {seed}, and so not this model"
        )

    def plan_fork(
        self,
        seed: int,
        setting: str | None,
        epoch: float | None,
        step: int | None,
        ending: Ending | None,
        changes: Mapping[str, Any],
    ) -> tuple[Setting, Ending]:
        """A fork's setting, and its ending: by default its parent's."""
        parent, folder, run, step = self._moment(seed, setting, epoch, step)
        if 0 not in kept_epochs(folder):
            raise GatescopeError(f"{folder} keeps no checkpoint of epoch 0, so it can't be forked")
        training = dict(changes)
        start, parts = training.pop("start", None), training.pop("graft", None)
        others = {key: training.pop(key) for key in ("task", "mix", "track") if key in training}
        fork = ForkFrom(parent, step, run["engine"], folder=folder.parent)
        made = forked(fork, training, Path(), **others)
        donor = start and load(start, own_code(start, made.task, None)[0], made.architecture)
        if graft := graft_of(donor, parts, made.task):
            made = grafted(made, donor, graft)
        usual, ended_at, _ = read_status(folder)
        is_last = step == run["epochs"] * made.training.steps_per_epoch
        unchanged = is_last and changes.keys() <= {"track"}
        if ending is None:
            ending = Ending(int(run["epochs"])) if unchanged or ended_at is None else usual
        if not unchanged:
            check_trains(made, ending)
        if made.training.intervention:
            made.training.intervention.needed()
        return made, ending

    def _moment(
        self, seed: int | None, setting: str | None, epoch: float | None, step: int | None
    ) -> tuple[Setting, Path, pd.Series, int]:
        """A run's setting, its folder, its row of `runs`, and the step asked for: or its last."""
        label = self._label(setting)
        run = self._run(label, seed)
        made = self.setting(label)
        folder = study_folder.seed_folder(self.folder, label, run["seed"])
        if run_folder.is_run_folder(folder.parent):
            run_folder.check_made_with(folder.parent, made)
        per_epoch, epochs = made.training.steps_per_epoch, int(run["epochs"])
        if epoch is not None and step is not None:
            raise GatescopeError("give `epoch` or `step`, not both")
        if epoch is not None:
            check_number("epoch", epoch, 0, epochs)
            step = round(epoch * per_epoch)
        if step is None and run["failure"]:
            raise GatescopeError(f"seed {run['seed']} has no final model: {run['failure']}")
        step = epochs * per_epoch if step is None else step
        check_count("step", step, 0, epochs * per_epoch)
        return made, folder, run, int(step)

    def compare(self, setting: str, versus: str) -> pd.DataFrame:
        """One setting's mean less another's, with its interval and p, for each measure."""
        if self._label(setting) == self._label(versus):
            raise GatescopeError(f"name two settings to compare, not {setting!r} twice")
        if not (absent := [each for each in (setting, versus) if each not in self.analysed]):
            return comparisons(self, [(setting, versus)])
        raise GatescopeError(f"no seed of {absent[0]} was scored on test, so it can't be compared")

    def _label(self, setting: str | None) -> str:
        labels = list(self.tables["runs"]["setting"].unique())
        if setting is None and len(labels) > 1:
            raise GatescopeError(
                f"there are several settings: name one of {'; '.join(labels[:20])}"
            )
        if setting is not None and setting not in list(self.settings):
            raise unknown("setting", setting, self.settings)
        return setting or labels[0]

    def _run(self, label: str, seed: int | None) -> pd.Series:
        runs = pd.concat(self.tables[name] for name in ("runs", "search") if name in self.tables)
        runs = runs[runs["setting"] == label].set_index("seed", drop=False)
        seed = self.analysed.get(label) if seed is None else seed
        if isinstance(seed, bool) or not isinstance(seed, Integral) or seed not in runs.index:
            lacks = "no analysed seed" if seed is None else f"no seed {seed!r}"
            raise GatescopeError(f"{label} has {lacks}: name one of {seeds_text(runs.index)}")
        return runs.loc[seed]


def _tabulated(
    folder: Path, runs: list[Run], analyses: Iterable[str], workers: int | None, bars: Bars
) -> Results:
    """The results of a folder of `train`. To ask for `analyses`, hold its lock: they are kept."""
    if not any(run.begun for run in runs):
        raise GatescopeError(
            f"{folder} holds no checkpoint to begin from, and results are made from those"
        )
    chosen, last = choose_analyses(analyses), results.last_results(folder)
    with Workers(worker_count(workers, len(runs), "cpu")) as pool:
        found = tabulate(
            folder.resolve().name, {"main": runs}, chosen, pool, bars, last, bool(chosen)
        )
    warn_of_collapse(runs)
    return found


def _of_study(folder: Path) -> Results:
    asked = folder / study_folder.MANIFEST
    if not (folder / results.MANIFEST).exists():
        if asked.exists():
            raise GatescopeError(f"the study in {folder} has not finished: run it again")
        raise GatescopeError(f"{folder} holds nothing that train, study or replicate saved")
    saved = results.read_results(folder)
    if asked.exists() and read_json(asked) != saved.study:
        warn(f"the last study in {folder} has not finished: these results are of the one before")
    return saved


def _record(found: Results, folder: Path, label: str) -> Record:
    """The run folder's record, which says most, unless only the tables were kept."""
    runs = study_folder.run_folder_of(folder, label)
    kept = run_folder.is_run_folder(runs)
    return run_folder.folder_record(runs) if kept else Record(found.settings[label])


def _own_tasks(records: Mapping[str, Record], given: GivenTask) -> dict[str, Task]:
    """The user's task, for each setting that is of it. Two may differ only in their rules."""
    tasks, differences = {}, []
    for label, record in records.items():
        if task := record.own_task(given):
            if found := record.difference({"task": task}):
                differences.append(found)
            else:
                tasks[label] = task
    if differences and not tasks:
        raise GatescopeError(differences[0].sentence("give the task that it was made with"))
    return tasks
