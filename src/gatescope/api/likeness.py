"""Models against people, trial by trial."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from gatescope.api.plots import plotter
from gatescope.api.results import Results, results
from gatescope.api.studies import study
from gatescope.errors import GatescopeError, warn
from gatescope.files import Location
from gatescope.models import Subject
from gatescope.models.registry import OwnModel
from gatescope.own_code import names_file
from gatescope.people import saving
from gatescope.people.likeness.candidates import Runs, as_pairs, by_label, candidates, chosen_epochs
from gatescope.people.likeness.sample import Sample
from gatescope.people.likeness.standings import Likeness, standings
from gatescope.people.reading import People
from gatescope.people.seen import read_seen
from gatescope.people.seen.showing import check_tasks, warn_of_answers
from gatescope.people.words import listed
from gatescope.reports.figures.likeness import against_people
from gatescope.store.opening import Model, load, names_runs, own_code
from gatescope.studies.study_file import read_study
from gatescope.tasks import Task
from gatescope.tasks.registry import GivenTask

Given = Model | Results
Source = Subject | Results | Path  # a path is that of a study file, still to be run


def likeness(
    models: Given | Iterable[Given] | Mapping[str, Given],
    people: People,
    *,
    epochs: float | Iterable[float] | None = None,
    history: int = 4,
    window: int | None = None,
    controls: bool = False,
    plot: Location | None = None,
    out: Location | None = None,
    device: str | None = None,
    workers: int | None = None,
    task: GivenTask = None,
    model: OwnModel = None,
    **options: Any,
) -> Likeness:
    """How well each model predicts people's times and errors. It takes `behaviour`'s options.

    A model may also be a folder of seeds, scored at these `epochs`, or a study file, which
    `workers` first run in `out`. A mapping gives the labels. `history` counts the trials that make
    a history, and `window` those that a model sees. `controls` also scores made-up people.
    `task` and `model` are your own task and class, for the files that were made with them.
    """
    draw, outputs = plotter(plot), saving.paths(saving.OF_LIKENESS, out)
    pairs = as_pairs(models)
    names = [str(each).lower() for _, each in pairs if isinstance(each, str | PathLike)]
    if (task or model) and all(name.endswith(".toml") for name in names):
        raise GatescopeError("a study or an open model has its own task: leave those flags out")
    given = by_label([(label, _opened(each, task, model, device)) for label, each in pairs])
    points = chosen_epochs(epochs, given.values())
    if sum(isinstance(each, Path) for each in given.values()) > (out is not None):
        raise GatescopeError("a study is run within --out: give --out, and only one study file")
    tasks = {label: _tasks(source) for label, source in given.items()}
    seen = read_seen(next(iter(tasks.values()))[0], people, options, outputs.values())
    sample = Sample(seen, history, window, controls)
    check_tasks(tasks, seen)
    fitted = [name for name, each in given.items() if isinstance(each, Subject) and each.population]
    warn_of_answers({label: own for label, own in tasks.items() if label not in fitted})
    if fitted:
        warn(
            f"{listed(fitted)} was fitted to people. If any are among these, its likeness is too "
            "high: `fit` scores only people whom it left out"
        )

    def trained(source: Source) -> Subject | Runs:
        if isinstance(source, Path):
            folder = Path(out or "", "study")
            source = study(source, folder, workers=workers, device=device or "cpu")
        if isinstance(source, Results):
            return Runs(source.tables["runs"], lambda *at: load(source.model(*at), device=device))
        return source

    ready = {label: trained(source) for label, source in given.items()}
    found = standings(sample, candidates(ready, points))
    saving.write_tables(found, outputs)
    draw(against_people, found.table, found.models, found.histories)
    return found


def _opened(model: Any, task: GivenTask, own: OwnModel, device: str | None) -> Source:
    if isinstance(model, Results):
        return model
    if str(model).lower().endswith(".toml"):
        return Path(str(model))
    own_task, own = own_code(model, task, own)
    if own_task or isinstance(task, Task) or names_file((task or {}).get("name")):
        task = own_task  # while plain settings must agree with every file's
    if names_runs(model):
        return results(str(model), task=task, model=own)
    return load(model, task, own, device=device)


def _tasks(source: Source) -> list[Task]:
    if isinstance(source, Path):
        return [setting.task for setting in read_study(source).settings.values()]
    if isinstance(source, Results):
        return [source.setting(setting).task for setting in source.settings]
    return [source.task]
