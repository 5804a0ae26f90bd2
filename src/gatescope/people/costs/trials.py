"""The table of trials in reference-back's terms: conditions, and why a trial is left out."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.people.costs.contrasts import TRANSITIONS, cells_of
from gatescope.people.options import Options
from gatescope.people.reading import People, read_trials
from gatescope.people.shared_lists import items_of
from gatescope.people.table import Role

_TYPES = {"reference": "store ref", "comparison": "ignore comp com"}
_MATCHES = {"same": "same match", "different": "diff mismatch"}
ROLES = {
    "trial_type": Role("reference isreference", "instruction", _TYPES, is_needed=True),
    "match": Role("ismatch same issame", "answer", _MATCHES, is_needed=True),
    "register": Role("", "register"),
    "symbol": Role("letter stimulus", "symbol", is_free_text=True),
}
# What people's data calls the task's tokens.
TERMS = {"store": "reference", "ignore": "comparison", "diff": "different"}
# The reasons of the trials that count in error rates. Only the first give reaction times too.
RATED = "", "error", "miss counted as error", "outlier", "outlying error"
_HINTS = {
    "first of its block": "Does the block column count trials? See --column block=NAME",
    "after a missing trial": "If the trials' numbers skip on purpose, use --column order=NAME",
    "no response": "Is rt the right column, and is every row a trial? See --column and --only",
    "skipped": "Check --only and --skip",
    "error": "Check --code correct=VALUE --code error=VALUE",
}


def read_people(
    people: People, keywords: Mapping[str, Any], outputs: Iterable[Path] = ()
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that are no trials; and the trials, with their conditions, reasons and items."""
    options = Options.of(ROLES, keywords)
    rows = read_trials(people, options, outputs)
    if (rows["reason"] != "").all():
        raise nothing_to_score(rows["reason"])
    trials = with_conditions(rows[rows["reason"] == ""])
    items = items_of(trials, ["instruction", "answer"])
    return rows[rows["reason"] != ""], trials.assign(reason=_reasons(trials, options), item=items)


def with_conditions(trials: pd.DataFrame) -> pd.DataFrame:
    """Adds `trial_type`, `match`, and what switched since the trial before, if a row `follows` it.

    The response is the one that was due: by the one given, an error would choose its own cell.
    """

    def transition(column: str) -> np.ndarray:
        now, before = trials[column], trials[column].shift()
        known = trials["follows"] & (now != "") & (before != "")
        return np.where(known, np.where(now == before, *TRANSITIONS), "")

    return trials.assign(
        trial_type=trials["instruction"].replace(TERMS),
        match=trials["answer"].replace(TERMS),
        transition=transition("instruction"),
        register_transition=transition("register"),
        response_transition=transition("answer"),
    )


def _reasons(trials: pd.DataFrame, options: Options) -> pd.Series:
    """The first reason that leaves each trial out, or "" if its reaction time is used."""
    outcome, rt = trials["outcome"], trials["rt"]
    missed, judged = outcome == "miss", (trials["match"] != "") & (outcome != "")
    answered = judged & (~missed | options.misses_as_errors)
    right = (outcome == "correct").astype(float).where(answered)
    accuracy = right.groupby(trials["participant"]).transform("mean")
    # A trial with no right answer, such as a sequence's opening store, cannot be failed.
    after_error = (judged & (outcome != "correct")).shift(fill_value=False)
    tests = {
        "participant under min accuracy": accuracy < (options.min_accuracy or 0),
        "no trial type": trials["trial_type"] == "",
        "first of its block": trials["first"],
        "no right answer": trials["match"] == "",
        "after a missing trial": ~trials["follows"],
        "excluded": trials["excluded"],
        "no response": missed & (not options.misses_as_errors),
        "correctness not given": outcome == "",
        "too fast": rt < (options.min_rt or 0),
        "too slow": rt > (options.max_rt or np.inf),
        "after an error": after_error & options.drop_after_error,
        "miss counted as error": missed,
        "error": outcome == "error",
    }
    found = pd.Series(np.select(list(tests.values()), list(tests), ""), trials.index, dtype=object)
    if options.trim_sd is not None:
        far = _far(trials, found == "", options.trim_sd)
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


def nothing_to_score(reasons: pd.Series) -> GatescopeError:
    """The error for rows that give no cost, with a hint if one reason takes a third of them."""
    counts = reasons[reasons != ""].value_counts()
    left = "; ".join(f"{name}: {n:,}" for name, n in counts.items())
    hints = [_HINTS[name] for name in counts.index[counts >= len(reasons) / 3] if name in _HINTS]
    problem = f"nobody has trials of enough kinds for a cost in {len(reasons):,} rows"
    return GatescopeError(". ".join([f"{problem} (left out: {left})", *hints]))
