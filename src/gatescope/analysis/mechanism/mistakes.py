"""Which kinds of trial a model gets wrong."""

from functools import cache

import numpy as np
import pandas as pd

from gatescope.analysis.scores import read
from gatescope.models import Subject
from gatescope.statistics import as_table, share
from gatescope.tasks import Condition, Task, Trials
from gatescope.tasks.machine import NOTHING

ALL = "all trials"


def mistakes(trials: Trials, wrong: np.ndarray) -> pd.DataFrame:
    """A row per kind of trial: its error rate, and its number of `errors`. Kinds overlap."""
    return pd.DataFrame(
        {"kind": kind}
        | share(wrong[keep], trials.sequence[keep])._asdict()
        | {"errors": int(wrong[keep].sum())}
        for kind, keep in _kinds(trials).items()
        if keep.any()
    )


def _kinds(trials: Trials) -> dict[str, np.ndarray]:
    task, stored = trials.task, trials.find("stored")
    kinds = {ALL: np.ones(len(trials), dtype=bool)}
    for answer, token in zip(task.answers, task.answer_ids, strict=True):
        kinds[f"the answer is {answer}"] = trials.answer == token
    for name, condition in task.conditions().items():
        if condition.task == task and condition.keep:
            kinds[name] = condition.keep(trials)
    distance = np.where(stored == NOTHING, 0, trials.trial - stored)
    return kinds | {
        "stored one trial back": distance == 1,
        "stored over half the sequence back": distance > task.length / 2,
        "the last trial": trials.trial == task.length - 1,
    }


def lure_errors(model: Subject) -> pd.DataFrame:
    """Error rates where something other than the register's contents invites an answer."""
    found, wrong = {}, cache(lambda trials: read(model, trials).prediction != trials.answer)
    for name, condition in _lures(model.task).items():
        trials = model.splits.draw(condition.task, "test")
        keep = condition.keep(trials) if condition.keep else slice(None)
        found[name] = share(wrong(trials)[keep], trials.sequence[keep])
    return as_table(found)


def no_lures(model: Subject) -> str | None:
    return None if _lures(model.task) else "no condition of the task is named lure"


def _lures(task: Task) -> dict[str, Condition]:
    return {name: each for name, each in task.conditions().items() if name.startswith("lure")}
