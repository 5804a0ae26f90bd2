"""Sequences as a list of trials, in the columns that people's data has."""

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.people.table import MOST_ROWS
from gatescope.settings import check_count
from gatescope.tasks import ReferenceBack, Task, Trials

_TRIAL_TYPES = {"store": "reference", "ignore": "comparison"}
_MATCHES = {"same": "same", "diff": "different", "": ""}


def check_listable(task: Task, count: int) -> None:
    check_count("count", count, 1, (MOST_ROWS - 1) // task.length)


def check_reference_back(task: Task, what: str = "the costs are") -> None:
    if not isinstance(task, ReferenceBack):
        raise GatescopeError(
            f"{what} defined for reference-back, and this model's task is {task.name}: "
            "use `audit` or `generalise`"
        )


def as_list(trials: Trials) -> pd.DataFrame:
    """A block for each sequence. A trial whose answer can't be known has an empty one."""
    task, count = trials.task, len(trials.tokens)
    words = task.words(trials.tokens).reshape(-1, task.width)
    answers = np.full((count, task.length), "", dtype=object)
    known = trials.select(trials.decided)
    answers[known.sequence, known.trial] = task.words(known.answer)
    block, trial = np.indices(answers.shape).reshape(2, -1) + 1
    shown = dict(zip(list(task.fields)[:-1], words.T, strict=False))
    table = pd.DataFrame({"block": block, "trial": trial, **shown, "answer": answers.ravel()})
    if isinstance(task, ReferenceBack):
        table = table.rename(columns={"instruction": "trial_type", "answer": "match"})
        table["trial_type"] = table["trial_type"].map(_TRIAL_TYPES)
        table["match"] = table["match"].map(_MATCHES)
    return table.assign(tokens=[" ".join(each) for each in words])
