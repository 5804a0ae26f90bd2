"""Models against people, trial by trial."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gatescope.api.behaviour import People, check_plot, read_people
from gatescope.api.likeness_models import Models, Source, candidates, sources
from gatescope.api.results import Results
from gatescope.api.studies import study
from gatescope.errors import GatescopeError, warn
from gatescope.files import Location
from gatescope.models import Subject
from gatescope.people import saving
from gatescope.people.likeness import Sample
from gatescope.people.margins import MOST_TRIALS, check_can_see
from gatescope.people.standings import Likeness, standings
from gatescope.people.words import listed
from gatescope.reports.figures.export import save_picture
from gatescope.reports.figures.likeness import against_people
from gatescope.settings import check_count, check_flag, check_number
from gatescope.studies.study_file import read_study

_FILES = {
    "likeness": "table",
    "models": "models",
    "seeds": "seeds",
    "margin-costs": "costs",
    "histories": "histories",
    "controls": "controls",
    "hssm-margins": "hssm",
}


def likeness(
    models: Models,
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
    **options: Any,
) -> Likeness:
    """How well each model predicts people's times and errors. It takes `behaviour`'s options.

    A model may also be a folder of seeds, scored at these `epochs`, or a study file, which
    `workers` first run in `out`. A mapping gives the labels. `history` counts the trials that make
    a history, and `window` those that a model sees. `controls` also scores made-up people.
    """
    check_plot(plot)
    check_count("history", history, 2, 6)
    check_flag("controls", controls)
    if window is not None:
        check_count("window", window, 1, MOST_TRIALS)
    given = sources(models, device)
    points = _epochs(epochs, given)
    if sum(isinstance(each, Path) for each in given.values()) > (out is not None):
        raise GatescopeError(
            "a study file is run in the folder `study` of --out: give --out, and one study file"
        )
    outputs = [] if out is None else saving.table_paths(Path(out), _FILES)
    sample = Sample(read_people(people, options, outputs)[1], history)
    if controls and "rt" not in sample.variances:
        raise GatescopeError("the controls are on reaction times, and these cannot be scored")
    _check_tasks(given, sample)

    def trained(source: Source) -> Subject | Results:
        if not isinstance(source, Path):
            return source
        return study(source, Path(out or "") / "study", workers=workers, device=device or "cpu")

    ready = {label: trained(source) for label, source in given.items()}
    found = standings(sample, candidates(ready, points, device), window, controls)
    if out is not None:
        saving.write_tables({file: getattr(found, t) for file, t in _FILES.items()}, Path(out))
    if plot is not None:
        save_picture(against_people(found.table, found.models, found.histories), Path(plot))
    return found


def _epochs(
    epochs: float | Iterable[float] | None, given: Mapping[str, Source]
) -> list[float] | None:
    if epochs is None:
        return None
    if all(isinstance(each, Subject) for each in given.values()):
        raise GatescopeError("epochs are for a folder of seeds or a study file: leave them out")
    points = list(epochs) if isinstance(epochs, Iterable) else [epochs]
    if not points:
        raise GatescopeError("epochs is empty: name some, or leave it out")
    for epoch in points:
        check_number("an epoch", epoch, 0)
    return points


def _check_tasks(given: Mapping[str, Source], sample: Sample) -> None:
    """Before anything slow is done."""
    shown = []
    for label, source in given.items():
        if isinstance(source, Path):
            tasks = [setting.task for setting in read_study(source).settings.values()]
        elif isinstance(source, Results):
            tasks = [source.setting(setting).task for setting in source.settings]
        else:
            tasks = [source.task]
        for task in tasks:
            try:
                check_can_see(task, sample.seen)
            except GatescopeError as error:
                raise GatescopeError(f"{label}: {error}") from None
        shown += [label] * any(not task.describe().get("hide_answers") for task in tasks)
    if shown:
        warn(
            f"{listed(shown)} will read earlier trials' right answers as tokens, as in training. "
            "People never see those: for a model that does not, train with --set hide_answers=true"
        )
