"""The costs of gating in people and in models, and trial lists that both can be given.

Scoring people needs neither torch nor matplotlib, so those are imported where they are used.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.people import saving
from gatescope.people.costs import trial_lists
from gatescope.people.costs.scoring import Behaviour, score
from gatescope.people.costs.trials import ROLES, read_people
from gatescope.people.options import Options
from gatescope.people.reading import People
from gatescope.tasks import Task
from gatescope.tasks.registry import GivenTask, make_task
from gatescope.tasks.splits import HELD_OUT_SEQUENCES, Splits

if TYPE_CHECKING:
    from gatescope.people.costs.model_costs import Costs
    from gatescope.store.opening import Model


def behaviour(
    files: People, *, plot: Location | None = None, out: Location | None = None, **options: Any
) -> Behaviour:
    """Score people's reference-back trials: CSV, TSV, xlsx, R or JSON files, or a table.

    `columns` maps roles to a lab's names, and `codes` meanings to its values. `only`, `skip` and
    `exclude` map a column to a value or a list. `sheets`, `rt_unit`, `decimal` and `name_pattern`
    settle how files are read, and `accept` takes the words that an error gives for `--accept`.
    `min_rt` and `max_rt`, in milliseconds, `trim_sd`, `min_accuracy`, `drop_after_error` and
    `misses_as_errors` say which trials count.
    """
    _check_plot(plot)
    found = score(*read_people(files, options, saving.paths(saving.OF_BEHAVIOUR, out)))
    if out is not None:
        saving.write_tables(found, saving.OF_BEHAVIOUR, out)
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
    from gatescope.people.costs.model_costs import model_costs
    from gatescope.store.opening import load

    _check_plot(plot)
    unread = people is None or isinstance(people, Behaviour)
    if unread and Options.of(ROLES, options) != Options(ROLES):
        raise GatescopeError("the options of `behaviour` are for files of people: give --people")
    model = load(model, device=device)
    trial_lists.as_reference_back(model.task)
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
    source: Model | GivenTask = None,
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
    if source is None or isinstance(source, Task | Mapping):
        task = make_task(source)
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


def _check_plot(plot: Location | None) -> None:
    if plot is not None:
        from gatescope.reports.figures.export import check_picture

        check_picture(Path(plot))


def _plot(path: Location, *contents: Any) -> None:
    from gatescope.reports.figures.costs import cells_and_costs
    from gatescope.reports.figures.export import save_picture

    save_picture(cells_and_costs(*contents), Path(path))
