"""Accuracy alone, beyond the test split: in other conditions, and at length."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd

from gatescope.analysis.generalisation.conditions import meaningful
from gatescope.analysis.scores import is_right
from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.statistics import share
from gatescope.tasks import Task, Trials
from gatescope.tasks.splits import HELD_OUT_SEQUENCES

_TIMES_LONGER = 2, 4, 10


def transfer(model: Subject, count: int = HELD_OUT_SEQUENCES) -> pd.DataFrame:
    """A row per condition that has targets. `majority` is the commonest answer's share of them."""
    rows = []
    for condition, trials, right, keep in _conditions(model, count):
        if keep.any():
            estimate = share(right[keep], trials.sequence[keep])._asdict()
            majority = trials.select(keep).majority
            extra = {"errors": int((~right[keep]).sum()), "majority": majority}
            rows.append({"condition": condition} | estimate | extra)
    return pd.DataFrame(rows)


def _conditions(model: Subject, count: int) -> Iterator[tuple[str, Trials, np.ndarray, np.ndarray]]:
    """Each one's targets, which of them are answered rightly, and which count."""

    @cache
    def tested(task: Task) -> tuple[Trials, np.ndarray]:
        moved = model.on(task)
        trials = moved.split("test", count)
        return trials, is_right(moved, trials)

    for name, (task, keep) in [("test", (model.task, None)), *meaningful(model).items()]:
        trials, right = tested(task)
        yield name, trials, right, keep(trials) if keep else np.ones_like(right)
    if not isinstance(trained := model.task.describe().get("trials"), int):
        return
    for times in _TIMES_LONGER:
        try:
            longer = model.on({"trials": times * trained})
        except GatescopeError:  # too long for the model, or for the task
            return
        trials = longer.split("test", max(count // times, 1))
        right = is_right(longer, trials)
        yield f"length x{times}", trials, right, trials.trial >= model.task.length
