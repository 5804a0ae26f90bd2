"""Accuracy and gating on parts of the test split, and outside the training distribution."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import pandas as pd

from gatescope.analysis.base import Detailed, FinishedRun
from gatescope.analysis.gating.conclusion import NO_EFFECT
from gatescope.analysis.gating.markers import (
    Gates,
    best_receiver,
    marker_pairs,
    marker_path,
    narrow_gates,
)
from gatescope.analysis.gating.whole import untestable
from gatescope.analysis.scores import portions
from gatescope.errors import warn
from gatescope.models import Subject
from gatescope.patching import Job, run_jobs
from gatescope.statistics import Tables, share
from gatescope.statistics.balanced import balanced_share
from gatescope.tasks import Condition, Task, Trials
from gatescope.tasks.machine import NOTHING
from gatescope.tasks.past import spoilt_conditions
from gatescope.tasks.splits import HELD_OUT_SEQUENCES
from gatescope.tasks.trials import last_true
from gatescope.waiting import Steps, counting

_MOST_LEVELS = 12


def generalisation(model: Subject, count: int) -> pd.DataFrame:
    """A row per condition and measure, each on `count` sequences that training never drew."""
    gates = narrow_gates(model)[best_receiver(model)]
    if dead := untestable(model):
        warn(NO_EFFECT.format(", ".join(dead)))

    @cache
    def tested(task: Task) -> tuple[Trials, pd.DataFrame]:
        with counting("Testing", 2) as begin:
            begin(1)
            trials = model.splits.draw(task, "test", count)
            begin(1)
            return trials, pd.concat([_successes(model, part, gates) for part in portions(trials)])

    rows, others = [], (each.task for each in meaningful(model).values())
    for task in Steps(dict.fromkeys([model.task, *others]), "Testing each condition"):
        tested(task)
    for group, level, task, keep in _conditions(model, lambda task: tested(task)[0]):
        trials, successes = tested(task)
        for measure in successes["right"].columns.drop(dead) if keep.any() else ():
            right, wanted = (successes[part, measure].to_numpy() for part in ("right", "wanted"))
            kept = keep & (wanted != NOTHING)
            if measure == "accuracy":
                estimate = share(right[kept], trials.sequence[kept])
            else:
                estimate = balanced_share(right[kept], wanted[kept], trials.sequence[kept])
            rows.append({"group": group, "level": level, "measure": measure} | estimate._asdict())
    return pd.DataFrame(rows)


def _conditions(
    model: Subject, trials_of: Callable[[Task], Trials]
) -> Iterator[tuple[str, str, Task, np.ndarray]]:
    task, test, conditions = model.task, trials_of(model.task), meaningful(model)
    yield "test", "all", task, np.ones(len(test), dtype=bool)
    for name, condition in conditions.items():
        trials = trials_of(condition.task)
        keep = condition.keep(trials) if condition.keep else np.ones(len(trials), dtype=bool)
        yield "condition", name, condition.task, keep

    # Long runs without a write hardly occur unless stores are sparse.
    sparse = conditions["sparse stores"].task if "sparse stores" in conditions else task
    spaced, stored = trials_of(sparse), test.find("stored")
    writes = (spaced.outcomes.writes[spaced.sequence] != NOTHING) & spaced.earlier()
    for group, source, values in (
        ("position", task, test.trial),
        ("distance", task, np.where(stored == NOTHING, NOTHING, test.trial - stored)),
        ("ignore run", sparse, spaced.trial - 1 - last_true(writes)),
    ):
        for level, keep in levels(values):
            yield group, level, source, keep


def meaningful(model: Subject) -> dict[str, Condition]:
    """None can change a setting that each sequence draws anew, or hold out what was trained on."""
    task = model.task
    spoilt = spoilt_conditions(task, model.splits.past)
    return {
        name: each
        for name, each in task.conditions().items()
        if name not in spoilt
        and all(
            getattr(each.task, drawn) == getattr(task, drawn, None)
            for drawn in each.task.sequence_odds().keys() & each.task.describe().keys()
        )
    }


def levels(values: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each value that occurs, or ranges of equal width where there are many."""
    present = values[values != NOTHING]
    if not len(present):
        return
    low, high = int(present.min()), int(present.max())
    width = -(-(high - low + 1) // _MOST_LEVELS)
    for first in range(low, high + 1, width):
        last = min(first + width - 1, high)
        yield (
            f"{first}" if first == last else f"{first} to {last}",
            (values >= first) & (values <= last),
        )


def _successes(model: Subject, trials: Trials, gates: Gates) -> pd.DataFrame:
    """A row per target. For its answer and each marker: what is `wanted`, and whether the model
    gets it `right`. Where a marker has no pair, nothing is wanted.
    """
    markers, pairs = model.task.markers(), marker_pairs(trials)
    jobs = [Job.patching(model, pairs[n], marker_path(markers[n], gates)) for n in pairs]
    clean, *patched = run_jobs(model, [Job(trials), *jobs])
    wanted, given = {"accuracy": trials.answer}, {"accuracy": clean.prediction}
    for (name, each), readout in zip(pairs.items(), patched, strict=True):
        wanted[name], given[name] = np.full((2, len(trials)), NOTHING)
        rows = trials.rows_of(each.clean)
        wanted[name][rows], given[name][rows] = each.corrupt.answer, readout.prediction
    asked = pd.DataFrame(wanted)
    return pd.concat({"wanted": asked, "right": pd.DataFrame(given) == asked}, axis=1)


class Generalise(Detailed):
    name, tables = "generalise", ("generalisation", "predictors")

    def measure(self, run: FinishedRun) -> pd.DataFrame:
        return generalisation(run.model, HELD_OUT_SEQUENCES)

    def summarise(self, tables: Tables) -> Tables:
        from gatescope.analysis.generalisation.predictors import predictors  # it loads SciPy

        return {"predictors": predictors(tables["generalisation"])}
