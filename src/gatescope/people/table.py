"""The table of trials, for any task: what every reader gives, and all that the rest know of files.

It has a row for each row that was read, and its index is the order of reading. The trials come
first, in the order run. The other rows have only their `file`, `line` and `reason`.

Beside `COLUMNS`, there is a column for each of the task's fields, the last of which is `answer`:
the right one. A field that has codes holds the task's tokens, and any other the lab's own labels.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from gatescope.tasks import Trials
from gatescope.tasks.machine import NOTHING
from gatescope.tasks.symmetry import reads_last_field

MOST_ROWS = 2_000_000
COLUMNS = (
    "file",
    "line",
    "reason",  # why the row is not a trial; empty for a trial
    "participant",
    "session",  # a label, like the next; empty if the file has none
    "block",
    "trial",  # the file's own count, or NaN
    "response",  # the answer given, where the file has that
    "outcome",  # correct, error, miss or empty
    "rt",  # in milliseconds; NaN for a miss, and for an answer that is given by pressing no key
    "rt_as_written",
)
# A trial is `first` of its block, `follows` directly on the row above, or is `excluded` by option.
FLAGS = "first", "follows", "excluded"


class Role(NamedTuple):
    """How labs log one thing. To read a task, give each field one, under its `--column` name."""

    names: str  # the headers that can hardly mean anything else, beside the role's own name
    field: str = ""  # the task's field that it fills
    codes: Mapping[str, str] = {}  # by `--code` name: what the table holds, then other spellings
    is_needed: bool = False  # a row that has none of the needed fields is not a trial
    is_free_text: bool = False  # it may hold anything, and unless needed is left empty if in doubt
    may_be_withheld: bool = False  # this answer may be given by pressing no key, as in go/no-go


def of_sequences(trials: Trials) -> pd.DataFrame:
    """A task's sequences as such trials, with a block for each. An unknowable answer is empty."""
    task, known = trials.task, trials.select(trials.decided)
    answers = np.full((len(trials.tokens), task.length), "", dtype=object)
    answers[known.sequence, known.trial] = task.words(known.answer)
    block, trial = np.indices(answers.shape).reshape(2, -1) + 1
    words = task.words(trials.tokens).reshape(-1, task.width)
    shown = dict(zip(task.fields, words.T, strict=True))
    if not reads_last_field(task):
        shown.popitem()
    elif "answer" in shown:
        unscored = trials.outcomes.answers == NOTHING
        answers[unscored] = shown["answer"].reshape(answers.shape)[unscored]
    return pd.DataFrame({"block": block, "trial": trial, **shown, "answer": answers.ravel()})
