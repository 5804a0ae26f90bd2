"""The costs of gating in people and in models, and trial lists that both can be given.

Scoring people needs neither torch nor matplotlib, so those are imported where they are used.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gatescope.api.plots import plotter
from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.people import saving
from gatescope.people.costs.scoring import Behaviour, read_people, score
from gatescope.people.costs.trial_lists import draw_list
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
    draw, outputs = plotter(plot), saving.paths(saving.OF_BEHAVIOUR, out)
    non_trials, trials = read_people(files, options, outputs.values())
    found = score(non_trials, trials)
    saving.write_tables(found, outputs)
    draw(_figure, found, found.participants)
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

    draw = plotter(plot)
    found = model_costs(load(model, device=device), count, people, options)
    draw(_figure, found, None, found.people)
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
    Its `block` and `trial` count from 1, where `predict`'s `sequence` and `trial` count from 0.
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
    table = draw_list(task, splits, split, count, people)
    if out is not None:
        saving.write_list(table, Path(out))
    return table


def _figure(*contents: Any) -> Any:
    from gatescope.reports.figures.costs import cells_and_costs

    return cells_and_costs(*contents)
