"""Why a trial is left out. It gets the first reason that applies."""

import numpy as np
import pandas as pd

from gatescope.people.contrasts import cells_of
from gatescope.people.options import Trimming

NO_COST = "participant has no cost"
# These are left out of reaction times alone, and count in error rates.
RATES_ONLY = "error", "miss counted as error", "outlier", "outlying error"


def reasons(trials: pd.DataFrame, trimming: Trimming) -> pd.Series:
    """Empty for a trial whose reaction time is used. The trials are in order, with transitions."""
    outcome, rt = trials["outcome"], trials["rt"]
    missed, judged = outcome == "miss", (trials["match"] != "") & (outcome != "")
    answered = judged & (~missed | trimming.misses_as_errors)
    right = (outcome == "correct").astype(float).where(answered)
    accuracy = right.groupby(trials["participant"]).transform("mean")
    # A trial with no right answer, such as a sequence's opening store, cannot be failed.
    after_error = (judged & (outcome != "correct")).shift(fill_value=False)
    tests = {
        "participant under min accuracy": accuracy < (trimming.min_accuracy or 0),
        "no trial type": trials["trial_type"] == "",
        "first of its block": trials["first"],
        "no right answer": trials["match"] == "",
        "after a missing trial": ~trials["follows"],
        "excluded": trials["excluded"].astype(bool),
        "no response": missed & (not trimming.misses_as_errors),
        "correctness not given": outcome == "",
        "too fast": rt < (trimming.min_rt or 0),
        "too slow": rt > (trimming.max_rt or np.inf),
        "after an error": after_error & trimming.drop_after_error,
        "miss counted as error": missed,
        "error": outcome == "error",
    }
    found = pd.Series(np.select(list(tests.values()), list(tests), ""), trials.index, dtype=object)
    if trimming.trim_sd is not None:
        far = _far(trials, found == "", trimming.trim_sd)
        found[(found == "") & far] = "outlier"
        found[(found == "error") & far] = "outlying error"
    return found


def _far(trials: pd.DataFrame, timed: pd.Series, deviations: float) -> pd.Series:
    """Whether each time lies so many deviations from the `timed` trials of its person's cell.

    A timed trial pulls its cell's mean and deviation toward itself. Any other is judged as if it
    were among them too, so that right and wrong answers are trimmed alike.
    """
    cells = trials["rt"].where(timed).groupby([trials["participant"], cells_of(trials)])
    n, variance = cells.transform("count"), cells.transform("var")
    distance = (trials["rt"] - cells.transform("mean")).abs()
    variance = variance.where(timed, variance * (n - 1) / n + distance**2 / (n + 1))
    distance = distance.where(timed, distance * n / (n + 1))
    # The allowance is for equal times, whose mean can differ from them in the last digit.
    return distance > deviations * np.sqrt(variance) + 1e-6
