"""Why a trial is left out. It gets the first reason that applies."""

import numpy as np
import pandas as pd

from gatescope.people.contrasts import cells_of
from gatescope.people.options import Trimming

NO_COST = "participant has no cost"
# These are left out of reaction times alone, and count in error rates.
RATES_ONLY = "error", "miss counted as error", "outlier"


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
        cells = rt.where(found == "").groupby([trials["participant"], cells_of(trials)[:, 0]])
        # The allowance is for equal times, whose mean can differ from them in the last digit.
        limit = trimming.trim_sd * cells.transform("std") + 1e-6
        far = (rt - cells.transform("mean")).abs() > limit
        found[(found == "") & far] = "outlier"
    return found
