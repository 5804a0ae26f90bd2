"""A finished folder, opened: its tables, its models at any step, and its figures."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gatescope.errors import GatescopeError, unknown, warn
from gatescope.files import Location, read_json
from gatescope.models import Architecture, Subject
from gatescope.models.registry import ARCHITECTURES, OwnModel
from gatescope.own_code import is_own
from gatescope.reports.display.notebook import results_html
from gatescope.reports.page import figures_of
from gatescope.reports.view import views
from gatescope.settings import check_count, check_number, defaults, seeds_text
from gatescope.store import results as saving
from gatescope.store import run_folder
from gatescope.store.checkpoints import kept_epochs
from gatescope.store.opening import load
from gatescope.studies import runner
from gatescope.studies.analyses import choose_analyses
from gatescope.studies.collapse import warn_of_collapse
from gatescope.studies.comparisons import comparisons
from gatescope.studies.progress import Bars
from gatescope.studies.saved_models import final_file, seed_folder, states_at
from gatescope.studies.setting import Setting
from gatescope.studies.tabulate import tabulate
from gatescope.tasks import Task
from gatescope.tasks.identity import RULES, check_rules, has_rules
from gatescope.tasks.registry import TASKS, names_file, saved_task
from gatescope.training.choice import ENGINES
from gatescope.workers.local import Workers, worker_count

TaskGiven = Task | Mapping[str, Any] | None


@dataclass(eq=False, repr=False)
class Results(saving.Results):
    """What `results`, `study` and `replicate` give. `tables` holds a DataFrame by each name."""

    _folder: Path = Path()
    _tasks: Mapping[str, Task] = field(default_factory=dict)
    _architectures: Mapping[str, OwnModel] = field(default_factory=dict)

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
        label = self._label(setting)
        seed, run = self._run(label, seed)
        made = saved_setting(self, label)
        spec, folder = made.spec(seed), seed_folder(self._folder, label, seed)
        if run_folder.is_run_folder(folder.parent):
            run_folder.saved_engine(folder.parent, made, "auto")  # it refuses edited code
        per_epoch, epochs = spec.training.steps_per_epoch, int(run["epochs"])
        if epoch is not None and step is not None:
            raise GatescopeError("give `epoch` or `step`, not both")
        if epoch is not None:
            check_number("epoch", epoch, 0, epochs)
            step = round(epoch * per_epoch)
        if step is None and run["failure"]:
            raise GatescopeError(f"seed {seed} has no final model: {run['failure']}")
        step = epochs * per_epoch if step is None else step
        check_count("step", step, 0, epochs * per_epoch)
        kept = kept_epochs(folder)
        final = step == epochs * per_epoch and epochs not in kept
        if final and (file := final_file(self._folder, label, seed, epochs)):
            return load(file, made.task, made.architecture)
        if kept:
            (state,) = states_at(folder, spec, ENGINES[run["engine"]](), [int(step)])
            return spec.model(state.weights)
        raise GatescopeError(
            f"{self._folder} keeps no checkpoint of seed {seed}, and so not this model"
        )

    def compare(self, setting: str, versus: str) -> pd.DataFrame:
        """One setting's mean less another's, with its interval and p, for each measure."""
        if self._label(setting) == self._label(versus):
            raise GatescopeError(f"name two settings to compare, not {setting!r} twice")
        if not (absent := [each for each in (setting, versus) if each not in self.analysed]):
            return comparisons(self, [(setting, versus)])
        raise GatescopeError(f"no seed of {absent[0]} was scored on test, so it can't be compared")

    def figures(self, setting: str | None = None) -> dict[str, Figure]:
        """The report's figures, by name. Of several settings, name one to get its own too."""
        found = {view.label: view for view in views(self)}
        view = None if setting is None and len(found) > 1 else found.get(self._label(setting))
        return figures_of(self, view, self._tasks.get(view.label) if view else None)

    def _label(self, setting: str | None) -> str:
        labels = list(self.tables["runs"]["setting"].unique())
        if setting is None and len(labels) > 1:
            raise GatescopeError(
                f"there are several settings: name one of {'; '.join(labels[:20])}"
            )
        if setting is not None and setting not in list(self.settings):
            raise unknown("setting", setting, self.settings)
        return setting or labels[0]

    def _run(self, label: str, seed: int | None) -> tuple[int, pd.Series]:
        runs = pd.concat(self.tables[name] for name in ("runs", "search") if name in self.tables)
        runs = runs[runs["setting"] == label].set_index("seed")
        seed = self.analysed.get(label) if seed is None else seed
        if isinstance(seed, bool) or not isinstance(seed, Integral) or seed not in runs.index:
            lacks = "no analysed seed" if seed is None else f"no seed {seed!r}"
            raise GatescopeError(f"{label} has {lacks}: name one of {seeds_text(runs.index)}")
        return int(seed), runs.loc[seed]

    def _repr_html_(self) -> str:
        return results_html(self)


def saved_setting(found: Results, label: str) -> Setting:
    own = found._tasks.get(label), found._architectures.get(label)
    return Setting.saved(found.settings[label], *own)


def opened(
    saved: saving.Results, folder: Path, tasks: Mapping[str, Task], own: Mapping[str, OwnModel]
) -> Results:
    return Results(**vars(saved), _folder=folder.resolve(), _tasks=tasks, _architectures=own)


def results(folder: Location, *, task: TaskGiven = None, model: OwnModel = None) -> Results:
    """Open what `train`, `study` or `replicate` saved. It trains nothing and writes nothing.

    Give `task` or `model` again if it was one of your own: a folder never runs code.
    """
    folder = Path(folder)
    task = {"name": task} if isinstance(task, str) else task
    saved = folder_results(folder, task, model)
    return opened(saved, folder, own_tasks(saved, task, folder), _own_models(saved, model))


def folder_results(folder: Path, task: TaskGiven, model: OwnModel = None) -> saving.Results:
    return (
        tabulated_runs(folder, task, model)
        if run_folder.is_run_folder(folder)
        else saved_results(folder)
    )


def tabulated_runs(
    folder: Path,
    task: TaskGiven,
    model: OwnModel = None,
    analyses: Iterable[str] = (),
    workers: int | None = 1,
    progress: bool = False,
) -> saving.Results:
    """The results of a folder of `train`. To ask for `analyses`, hold its lock: they are kept."""
    runs, chosen = run_folder.saved_runs(folder, task, model), choose_analyses(analyses)
    if not any(run.begun for run in runs):
        raise GatescopeError(
            f"{folder} holds no checkpoint to begin from, and results are made from those"
        )
    name, last = folder.resolve().name, saving.last_results(folder)
    with Workers(worker_count(workers, len(runs), "cpu")) as pool:
        found = tabulate(name, {"main": runs}, chosen, pool, Bars(progress), last, bool(chosen))
    warn_of_collapse(runs)
    return found


def saved_results(folder: Path) -> saving.Results:
    asked = folder / runner.MANIFEST
    if not (folder / saving.MANIFEST).exists():
        if asked.exists():
            raise GatescopeError(f"the study in {folder} has not finished: run it again")
        raise GatescopeError(f"{folder} holds nothing that train, study or replicate saved")
    saved = saving.Results.load(folder)
    if asked.exists() and read_json(asked) != saved.study:
        warn(f"the last study in {folder} has not finished: these results are of the one before")
    return saved


def own_tasks(
    saved: saving.Results, task: TaskGiven, folder: Path | None = None
) -> dict[str, Task]:
    """A user's task, for each setting that is of it."""
    described = {label: setting["task"] for label, setting in saved.settings.items()}
    own = {
        label: each
        for label, each in described.items()
        if each["name"] not in TASKS or RULES in each or (task and _notes_rules(folder, label))
    }
    if isinstance(task, Task):
        made = dict.fromkeys(own if is_own(task) and own else described, task)
    elif task and names_file(task.get("name")):
        made = {
            label: saved_task({key: each[key] for key in each if key != RULES}, task)
            for label, each in own.items()
        }
    else:
        return {}
    alike = {label: each for label, each in made.items() if each.is_described_by(described[label])}
    same = {label: each for label, each in alike.items() if has_rules(each, described[label])}
    for label in () if same else alike:  # two of a study's tasks may differ only in their rules
        check_rules(alike[label], described[label])
    return same


def _notes_rules(folder: Path | None, label: str) -> bool:
    """In older results, only the run folder tells a subclass from the task whose name it has."""
    if folder is None or not run_folder.is_run_folder(runs := seed_folder(folder, label, 0).parent):
        return False
    return bool(run_folder.read_manifest(runs).get("rules"))


def _own_models(saved: saving.Results, model: OwnModel) -> dict[str, OwnModel]:
    described = {label: setting["model"] for label, setting in saved.settings.items()}
    if isinstance(model, Architecture):
        given = json.loads(json.dumps(model.describe()))
        return {
            label: model for label, each in described.items() if defaults(model) | each == given
        }
    return {label: model for label, each in described.items() if each["kind"] not in ARCHITECTURES}
