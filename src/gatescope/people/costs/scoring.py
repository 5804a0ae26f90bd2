"""People's costs: `read_people` gives their trials and says which count, and `score` fits those."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.people.costs import contrasts, estimates
from gatescope.people.costs.contrasts import ADJUSTED, COSTS, MAIN_COSTS, UNADJUSTED, Design
from gatescope.people.costs.estimates import CostTables, Sums, regression
from gatescope.people.options import Options
from gatescope.people.reading import People, read_trials
from gatescope.people.saving import for_hssm
from gatescope.people.shared_lists import items_of
from gatescope.people.table import Role
from gatescope.people.words import listed

_TYPES = {"reference": "store ref", "comparison": "ignore comp com"}
_MATCHES = {"same": "same match", "different": "diff mismatch"}
ROLES = {
    "trial_type": Role("reference isreference", "instruction", _TYPES, is_needed=True),
    "match": Role("ismatch same issame", "answer", _MATCHES, is_needed=True),
    "register": Role("", "register"),
    "symbol": Role("letter stimulus", "symbol", is_free_text=True),
}
# The reasons of the trials that count in error rates. Only the first give reaction times too.
RATED = "", "error", "miss counted as error", "outlier", "outlying error"
_HINTS = {
    "first of its block": "Does the block column count trials? See --column block=NAME",
    "after a missing trial": "If the trials' numbers skip on purpose, use --column order=NAME",
    "no response": "Is rt the right column, and is every row a trial? See --column and --only",
    "skipped": "Check --only and --skip",
    "error": "Check --code correct=VALUE --code error=VALUE",
}
_MEASURES = ["rt", "errors"]
_SHOWN = "file line participant session block trial trial_type transition match register"
_SHOWN += " register_transition response_transition outcome rt reason symbol"


@dataclass(frozen=True, eq=False, repr=False)
class Behaviour(CostTables):
    """People's costs. The measures are `rt`, in milliseconds, and `errors`, as shares.

    `trials` has every row that was read, and its `reason` is empty if its reaction time was used.
    """

    participants: pd.DataFrame
    trials: pd.DataFrame

    @property
    def left_out(self) -> dict[str, int]:
        """How many rows were left out of the reaction times, by reason."""
        return self.trials["reason"].value_counts().drop("", errors="ignore").to_dict()

    @property
    def hssm(self) -> pd.DataFrame:
        """The trials that have a time, in the form that HSSM reads."""
        return for_hssm(self.trials)

    def __repr__(self) -> str:
        return f"{self.costs}\nleft out of {len(self.trials):,} rows: {self.left_out}"


def read_people(
    people: People, keywords: Mapping[str, Any], outputs: Iterable[Path] = ()
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that are no trials; and the trials, with their conditions, reasons and items."""
    options = Options.of(ROLES, keywords)
    rows = read_trials(people, options, outputs)
    if (rows["reason"] != "").all():
        raise _nothing_to_score(rows["reason"])
    trials = contrasts.with_conditions(rows[rows["reason"] == ""])
    items = items_of(trials, ["instruction", "answer"])
    return rows[rows["reason"] != ""], trials.assign(reason=_reasons(trials, options), item=items)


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
    cells = trials["rt"].where(timed).groupby([trials["participant"], contrasts.cells_of(trials)])
    n, variance = cells.transform("count"), cells.transform("var")
    distance = (trials["rt"] - cells.transform("mean")).abs()
    variance = variance.where(timed, variance * (n - 1) / n + distance**2 / (n + 1))
    distance = distance.where(timed, distance * n / (n + 1))
    # The allowance is for equal times, whose mean can differ from them in the last digit.
    return distance > deviations * np.sqrt(variance) + 1e-6


def score(non_trials: pd.DataFrame, trials: pd.DataFrame) -> Behaviour:
    """Scores the trials that `read_people` gives: each person's costs, and the group's."""
    rated = trials[trials["reason"].isin(RATED)]
    scored = rated["participant"].isin(_with_a_cost(rated))
    rows = pd.concat([trials, non_trials]).sort_index()[_SHOWN.split()].astype({"trial": "Int64"})
    if not scored.any():
        raise _nothing_to_score(rows["reason"])
    rows.loc[rated.index[~scored], "reason"] = "participant has no cost"

    rated = rated[scored]
    names = pd.Index(rated["participant"].unique())
    each, adjusted = _estimates(rated, names, ADJUSTED)
    _, unadjusted = _estimates(rated, names, UNADJUSTED)
    costs = list(COSTS) if (trials["register_transition"] == "switch").any() else MAIN_COSTS
    _warn_of_absences(trials, names, each[0], costs)
    own = np.stack(each, axis=1)[:, :, : len(costs)]
    participants = estimates.as_table(own, participant=names, measure=_MEASURES, cost=costs)
    tables = estimates.cost_tables(_MEASURES, adjusted, unadjusted, costs)
    caption = f"{len(names):,} participants, with 95% intervals over people"
    if len(names) == 1:
        caption = "One participant, with 95% intervals over trials"
    return Behaviour(*tables, caption, participants, rows)


def _with_a_cost(rated: pd.DataFrame) -> pd.Index:
    """The people whose trials are of enough kinds for one of the four costs."""
    person, names = pd.factorize(rated["participant"])
    sums = Sums.of(rated, np.zeros(len(rated)), person, len(names))
    costs = regression(sums.n, sums.total, ADJUSTED).value[:, : len(MAIN_COSTS)]
    return names[~np.isnan(costs).all(1)]


def _estimates(rated: pd.DataFrame, names: pd.Index, design: Design) -> tuple[list, list]:
    """Each person's estimates and the group's, for each measure."""
    timed, wrong = rated[rated["reason"] == ""], rated["outcome"] != "correct"
    own_times, times = estimates.of_people(timed, timed["rt"], names, design)
    own_errors, errors = estimates.of_people(rated, wrong, names, design, rates=True)
    return [own_times, own_errors], [times, errors]


def _warn_of_absences(
    trials: pd.DataFrame, names: pd.Index, times: np.ndarray, costs: list[str]
) -> None:
    if absent := [name for name in trials["participant"].unique() if name not in names]:
        warn(f"no cost could be scored for {listed(absent)}: the reasons are counted")
    for cost, lacking in zip(costs, np.isnan(times[..., 0]).T, strict=False):
        if lacking.any():
            warn(
                f"the right answers of {listed(names[lacking])} are of too few kinds to tell "
                f"{cost} from the other costs, so its time is scored without them"
            )


def _nothing_to_score(reasons: pd.Series) -> GatescopeError:
    """The error for rows that give no cost, with a hint if one reason takes a third of them."""
    counts = reasons[reasons != ""].value_counts()
    left = "; ".join(f"{name}: {n:,}" for name, n in counts.items())
    hints = [_HINTS[name] for name in counts.index[counts >= len(reasons) / 3] if name in _HINTS]
    problem = f"no cost can be scored from the {len(reasons):,} rows (left out: {left})"
    if reasons.isin(RATED).any():
        problem += ": nobody has trials of enough kinds"
    return GatescopeError(". ".join([problem, *hints]))
