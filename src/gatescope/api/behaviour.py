"""The costs of gating in people and in models, and trial lists that both can be given.

Scoring people needs neither torch nor matplotlib, so those are imported where they are used.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.people import saving, trial_lists
from gatescope.people.options import OPTIONS, split_options
from gatescope.people.reading import read_trials
from gatescope.people.reading.plausibility import check_plausible
from gatescope.people.scoring import Behaviour, judged, score
from gatescope.tasks import ReferenceBack, Task
from gatescope.tasks.splits import HELD_OUT_SEQUENCES, Splits

if TYPE_CHECKING:
    from gatescope.people.model_costs import Costs
    from gatescope.store.opening import Model

People: TypeAlias = Location | Iterable[Location] | pd.DataFrame


def behaviour(
    files: People,
    *,
    columns: Mapping[str, str | None] | None = None,
    codes: Mapping[str, Any] | None = None,
    only: Mapping[str, Any] | None = None,
    skip: Mapping[str, Any] | None = None,
    exclude: Mapping[str, Any] | None = None,
    sheets: str | Iterable[str] = (),
    rt_unit: str | None = None,
    decimal: str | None = None,
    name_pattern: str | None = None,
    accept: str | Iterable[str] = (),
    min_rt: float | None = None,
    max_rt: float | None = None,
    trim_sd: float | None = None,
    min_accuracy: float | None = None,
    drop_after_error: bool = False,
    misses_as_errors: bool = False,
    plot: Location | None = None,
    out: Location | None = None,
) -> Behaviour:
    """Score people's reference-back trials: CSV, TSV, xlsx, R or JSON files, or a table.

    `columns` maps roles to a lab's names, and `codes` meanings to its values. `only`, `skip` and
    `exclude` map a column to a value or a list. `min_rt` and `max_rt` are in milliseconds.
    `accept` takes the words that an error gives for `--accept`, where the data are really so.
    """
    options = {name: value for name, value in locals().items() if name in OPTIONS}
    check_plot(plot)
    outputs = [] if out is None else saving.table_paths(Path(out), saving.OF_BEHAVIOUR)
    found = score(*read_people(files, options, outputs))
    if out is not None:
        saving.write_behaviour(found, Path(out))
    if plot is not None:
        people = len(found.participants.index.unique("participant"))
        title = f"{people:,} participants, with 95% intervals over people"
        alone = "One participant, with 95% intervals over trials"
        _plot(plot, found.cells, found.costs, title if people > 1 else alone, found.participants)
    return found


def costs(
    model: Model,
    *,
    count: int = HELD_OUT_SEQUENCES,
    device: str | None = None,
    plot: Location | None = None,
    people: People | Behaviour | None = None,
    **options: Any,
) -> Costs:
    """People's contrasts on a model's errors and decision margin, over `count` test sequences.

    `people` are your own, to stand beside the published ones. It takes `behaviour`'s options.
    """
    from gatescope.people.model_costs import model_costs
    from gatescope.store.opening import load

    check_plot(plot)
    unread = people is None or isinstance(people, Behaviour)
    if unread and split_options(options) != split_options({}):
        raise GatescopeError("the options of `behaviour` are for files of people: give --people")
    model = load(model, device=device)
    trial_lists.check_reference_back(model.task)
    trial_lists.check_listable(model.task, count)
    if people is not None and not isinstance(people, Behaviour):
        people = score(*read_people(people, options))
    own = None if people is None else people.costs
    found = model_costs(model, model.split("test", count), own)
    if plot is not None:
        title = f"A model on {count:,} sequences, with 95% intervals. "
        title += "A margin is not a reaction time: harder trials have smaller ones."
        _plot(plot, found.cells, found.costs, title, None, own)
    return found


def trial_list(
    source: Model | Task | None = None,
    *,
    split: str = "test",
    count: int = 50,
    people: int | None = None,
    data_seed: int | None = None,
    out: Location | None = None,
) -> pd.DataFrame:
    """The first `count` sequences of a model's or a task's split, with a row for each trial.

    With `people`, each of so many participants gets a balanced list of their own from the split.
    """
    if source is None or isinstance(source, Task):
        task = source or ReferenceBack()
        splits = Splits(task.vocabulary, 0 if data_seed is None else data_seed)
    else:
        from gatescope.store.opening import load

        model = load(source)
        task, splits, seed = model.task, model.splits, model.data_seed
        if data_seed not in (None, seed):
            raise GatescopeError(f"this model's data_seed is {seed}, not {data_seed}: leave it out")
    trial_lists.check_listable(task, count)
    if people is None:
        table = trial_lists.as_list(splits.draw(task, split, count))
    else:
        table = trial_lists.own_lists(task, split, count, splits, people)
    if out is not None:
        saving.write_list(table, Path(out))
    return table


def read_people(
    files: People, options: Mapping[str, Any], outputs: Iterable[Path] = ()
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every row, and the trials among them. None of the files may be among the `outputs`."""
    layout, trimming = split_options(options)
    if not isinstance(files, pd.DataFrame):
        several = isinstance(files, Iterable) and not isinstance(files, str | Behaviour)
        given: list[Any] = list(files) if several else [files]  # type: ignore[arg-type]
        for odd in (each for each in given if not isinstance(each, str | PathLike)):
            raise GatescopeError(
                f"give people's trials as files or as one DataFrame, not as {type(odd).__name__}"
            )
        files = [Path(each) for each in given]
        saving.check_not_input(outputs, files)
    rows = read_trials(files, layout)
    check_plausible(rows, layout, trimming)
    return rows, judged(rows, trimming)


def check_plot(plot: Location | None) -> None:
    if plot is not None:
        from gatescope.reports.figures.export import check_picture

        check_picture(Path(plot))


def _plot(path: Location, *contents: Any) -> None:
    from gatescope.reports.figures.costs import cells_and_costs
    from gatescope.reports.figures.export import save_picture

    save_picture(cells_and_costs(*contents), Path(path))
