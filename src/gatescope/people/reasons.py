"""Which of people's trials count, and why each of the others does not."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gatescope.errors import GatescopeError
from gatescope.people.options import Options

# The reasons of the trials that count in error rates. Only the first give reaction times too.
RATED = "", "error", "miss counted as error", "outlier", "outlying error", "withheld"
_HINTS = {
    "first of its block": "Does the block column count trials? See --column block=NAME",
    "after a missing trial": "If the trials' numbers skip on purpose, use --column order=NAME",
    "no response": "Is rt the right column, and is every row a trial? See --column and --only",
    "skipped": "Check --only and --skip",
    "error": "Check --code correct=VALUE --code error=VALUE",
}


def reasons(trials: pd.DataFrame, options: Options, cells: ArrayLike) -> pd.Series:
    """The first reason that leaves each trial out, or "" if its reaction time is used.

    Times are trimmed within each person's `cells`.
    """
    outcome, rt = trials["outcome"], trials["rt"]
    missed, judged = outcome == "miss", (trials["answer"] != "") & (outcome != "")
    answered = judged & (~missed | options.misses_as_errors)
    right = (outcome == "correct").astype(float).where(answered)
    accuracy = right.groupby(trials["participant"]).transform("mean")
    # A trial with no right answer, such as a sequence's opening store, cannot be failed.
    after_error = (judged & (outcome != "correct")).shift(fill_value=False)
    tests = {
        "participant under min accuracy": accuracy < (options.min_accuracy or 0),
        "no trial type": trials[options.task[options.needed[0]].field] == "",
        "first of its block": trials["first"],
        "no right answer": trials["answer"] == "",
        "after a missing trial": ~trials["follows"],
        "excluded": trials["excluded"],
        "no response": missed & (not options.misses_as_errors),
        "correctness not given": outcome == "",
        "too fast": rt < (options.min_rt or 0),
        "too slow": rt > (options.max_rt or np.inf),
        "after an error": after_error & options.drop_after_error,
        "miss counted as error": missed,
        "error": outcome == "error",
        "withheld": rt.isna(),
    }
    found = pd.Series(np.select(list(tests.values()), list(tests), ""), trials.index, dtype=object)
    if options.trim_sd is not None:
        far = _far(trials, cells, found == "", options.trim_sd)
        found[(found == "") & far] = "outlier"
        found[(found == "error") & far] = "outlying error"
    return found


def _far(trials: pd.DataFrame, cells: ArrayLike, timed: pd.Series, deviations: float) -> pd.Series:
    """Whether each time lies so many deviations from the `timed` trials of its person's cell.

    A timed trial pulls its cell's mean and deviation toward itself. Any other is judged as if it
    were among them too, so that right and wrong answers are trimmed alike.
    """
    times = trials["rt"].where(timed).groupby([trials["participant"], cells])
    n, variance = times.transform("count"), times.transform("var")
    distance = (trials["rt"] - times.transform("mean")).abs()
    variance = variance.where(timed, variance * (n - 1) / n + distance**2 / (n + 1))
    distance = distance.where(timed, distance * n / (n + 1))
    # The allowance is for equal times, whose mean can differ from them in the last digit.
    return distance > deviations * np.sqrt(variance) + 1e-6


def check_some(rows: pd.DataFrame) -> None:
    """Stops if none of the rows that were read is a trial."""
    if (rows["reason"] != "").all():
        raise GatescopeError(f"there is no trial among {left_out(rows['reason'])}")


def left_out(reasons: pd.Series) -> str:
    """Counts the rows by their reasons, with a hint if one reason takes a third of them."""
    counts = reasons[reasons != ""].value_counts()
    left = "; ".join(f"{name}: {n:,}" for name, n in counts.items())
    hints = [_HINTS[name] for name in counts.index[counts >= len(reasons) / 3] if name in _HINTS]
    return ". ".join([f"the {len(reasons):,} rows (left out: {left})", *hints])
