"""People's costs, from their trials."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatescope.errors import warn
from gatescope.people.costs import estimates
from gatescope.people.costs.contrasts import ADJUSTED, COSTS, MAIN_COSTS, UNADJUSTED, Design
from gatescope.people.costs.regression import Sums, regression
from gatescope.people.costs.trials import RATED, nothing_to_score
from gatescope.people.saving import for_hssm
from gatescope.people.words import listed

_MEASURES = ["rt", "errors"]
_SHOWN = "file line participant session block trial trial_type transition match register"
_SHOWN += " register_transition response_transition outcome rt reason symbol"


@dataclass(frozen=True, eq=False, repr=False)
class Behaviour(estimates.CostTables):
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


def score(others: pd.DataFrame, trials: pd.DataFrame) -> Behaviour:
    """Scores what `read_people` gives."""
    rated = trials[trials["reason"].isin(RATED)]
    scored = rated["participant"].isin(_with_a_cost(rated))
    rows = pd.concat([trials, others]).sort_index()[_SHOWN.split()].astype({"trial": "Int64"})
    if not scored.any():
        raise nothing_to_score(rows["reason"])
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
    return Behaviour(*tables, participants, rows)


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
