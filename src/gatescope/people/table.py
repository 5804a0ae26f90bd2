"""The table of trials: what every reader gives, and all that scoring knows of a lab's files.

It has a row for each row that was read, and its index is the order of reading. The trials come
first, in the order run. The other rows have only their `file`, `line` and `reason`.
"""

from collections.abc import Iterable

import pandas as pd

MOST_ROWS = 2_000_000
# What a trial asks. A row that has none of these is not a trial.
FIELDS = "trial_type", "match"
COLUMNS = (
    "file",
    "line",
    "reason",  # why the row is not a trial; empty for a trial
    "participant",
    "session",  # a label, like the next; empty if the file has none
    "block",
    "trial",  # the file's own count, or NaN
    "trial_type",  # reference, comparison or empty
    "match",  # the right answer: same, different or empty
    "register",
    "symbol",
    "outcome",  # correct, error, miss or empty
    "rt",  # in milliseconds; NaN for a miss
    "rt_as_written",
)
# A trial is `first` of its block, `follows` directly on the row above, or is `excluded` by option.
FLAGS = "first", "follows", "excluded"


def table_of(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Joins parts that are indexed by the order of reading, and whose trials are in order."""
    table = pd.concat(parts).reindex(columns=[*COLUMNS, *FLAGS])
    table = table.assign(**{flag: table[flag].eq(True) for flag in FLAGS})
    return table.sort_values("reason", key=lambda reason: reason != "", kind="stable")
