"""Accuracy and gating on parts of the test split, and outside the training distribution."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from gatescope.analysis.gating import markers
from gatescope.analysis.gating.conclusion import NO_EFFECT
from gatescope.analysis.gating.whole import untestable
from gatescope.analysis.scores import is_right
from gatescope.errors import warn
from gatescope.models import Subject
from gatescope.patching.jobs import keeping_runs
from gatescope.statistics import share
from gatescope.statistics.balanced import balanced_share
from gatescope.tasks import Condition, Task, Trials
from gatescope.tasks.machine import NOTHING
from gatescope.tasks.past import spoilt_conditions
from gatescope.tasks.splits import HELD_OUT_SEQUENCES
from gatescope.tasks.trials import last_true
from gatescope.waiting import Steps, stages

_MOST_LEVELS = 12


def generalisation(model: Subject, count: int = HELD_OUT_SEQUENCES) -> pd.DataFrame:
    """A row per condition and measure, each on `count` sequences that training never drew."""
    gates = markers.narrow_gates(model)[markers.best_receiver(model)]
    if dead := untestable(model):
        warn(NO_EFFECT.format(", ".join(dead)))
    conditions = meaningful(model)
    tasks = dict.fromkeys([model.task, *(each.task for each in conditions.values())])
    trials, right, flips = {}, {}, {}
    for task in Steps(tasks, "Testing each condition"):
        patches = [(model, markers.marker_paths(task, gates))]
        with keeping_runs(), stages("Testing", 3, 1, 2) as stage:
            trials[task] = stage(model.splits.draw, task, "test", count)
            right[task] = stage(is_right, model, trials[task])
            [flips[task]] = stage(markers.patch_markers, trials[task], patches)

    rows = []
    for group, level, task, keep in _parts(model.task, conditions, trials):
        found = {"accuracy": share(right[task][keep], trials[task].sequence[keep])}
        for name, each in flips[task].items():
            kept = keep[each.target]
            found[name] = balanced_share(each.brought[kept], each.wanted[kept], each.sequence[kept])
        for name, estimate in found.items():
            if keep.any() and name not in dead:
                rows.append({"group": group, "level": level, "measure": name} | estimate._asdict())
    return pd.DataFrame(rows)


def _parts(
    task: Task, conditions: Mapping[str, Condition], trials: Mapping[Task, Trials]
) -> Iterator[tuple[str, str, Task, np.ndarray]]:
    """Each part's group and level, the task whose trials it is cut from, and which it keeps."""
    test = trials[task]
    yield "test", "all", task, np.ones(len(test), dtype=bool)
    for name, (source, choose) in conditions.items():
        own = trials[source]
        yield "condition", name, source, choose(own) if choose else np.ones(len(own), dtype=bool)

    # Long runs without a write hardly occur unless stores are sparse.
    sparse = conditions["sparse stores"].task if "sparse stores" in conditions else task
    spaced, stored = trials[sparse], test.find("stored")
    writes, _ = spaced.writes()
    for group, source, values in (
        ("position", task, test.trial),
        ("distance", task, np.where(stored == NOTHING, NOTHING, test.trial - stored)),
        ("ignore run", sparse, spaced.trial - 1 - last_true(writes)),
    ):
        for level, keep in levels(values):
            yield group, level, source, keep


def meaningful(model: Subject) -> dict[str, Condition]:
    """The task's conditions, less any that holds out what was trained on, or sets what is drawn."""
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
        name = f"{first}" if first == last else f"{first} to {last}"
        yield name, (values >= first) & (values <= last)
