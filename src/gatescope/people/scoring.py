"""People's costs, from their trials."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.people import estimates
from gatescope.people.contrasts import (
    ADJUSTED,
    COSTS,
    MAIN_CELLS,
    MAIN_COSTS,
    UNADJUSTED,
    Design,
    with_transitions,
)
from gatescope.people.exclusions import NO_COST, RATES_ONLY, reasons
from gatescope.people.hssm import for_hssm
from gatescope.people.options import Trimming
from gatescope.people.regression import Sums, regression
from gatescope.people.shared_lists import items_of
from gatescope.people.words import listed
from gatescope.statistics import Estimate

_SHOWN = "file line participant session block trial trial_type transition match register"
_SHOWN += " register_transition response_transition outcome rt reason symbol"
_HINTS = {
    "first of its block": "does the block column count trials? See --column block=NAME",
    "after a missing trial": "if the trials' numbers skip on purpose, use --column order=NAME",
    "no response": "is rt the right column, and is every row a trial? See --column and --only",
    "skipped": "check --only and --skip",
    "error": "check --code correct=VALUE --code error=VALUE",
}


class Behaviour(NamedTuple):
    """The measures are `rt`, in milliseconds, and `errors`, as shares.

    `costs` are adjusted for each other, and `unadjusted` are from the cells' means alone.
    `trials` has every row that was read, and its `reason` is empty if its reaction time was used.
    """

    costs: pd.DataFrame
    participants: pd.DataFrame
    cells: pd.DataFrame
    trials: pd.DataFrame
    unadjusted: pd.DataFrame

    @property
    def left_out(self) -> dict[str, int]:
        """How many rows were left out of the reaction times, by reason."""
        return _counted(self.trials["reason"])

    @property
    def hssm(self) -> pd.DataFrame:
        """The trials that have a time, in the form that HSSM reads."""
        return for_hssm(self.trials)

    def __repr__(self) -> str:
        return f"{self.costs}\nleft out of {len(self.trials):,} rows: {self.left_out}"


def judged(rows: pd.DataFrame, trimming: Trimming) -> pd.DataFrame:
    """The rows that are trials, in the order run, with their transitions, reasons and items."""
    if (rows["reason"] != "").all():
        raise _nothing_to_score(rows["reason"])
    trials = with_transitions(rows[rows["reason"] == ""])
    return trials.assign(reason=reasons(trials, trimming), item=items_of(trials))


def score(rows: pd.DataFrame, trials: pd.DataFrame) -> Behaviour:
    rated = trials[trials["reason"].isin(["", *RATES_ONLY])]
    scored = rated["participant"].isin(_with_a_cost(rated))
    everything = pd.concat([trials, rows[rows["reason"] != ""]]).sort_index()
    if not scored.any():
        raise _nothing_to_score(everything["reason"], rated)
    everything.loc[rated.index[~scored], "reason"] = NO_COST

    rated = rated[scored]
    names = pd.Index(rated["participant"].unique())
    each, group = _estimates(rated, names, ADJUSTED)
    _, unadjusted = _estimates(rated, names, UNADJUSTED)
    costs = list(COSTS) if (trials["register_transition"] == "switch").any() else MAIN_COSTS
    _warn_of_absences(trials, names, each["rt"], costs)
    return Behaviour(
        estimates.cost_table(group, costs),
        _participants(names, each, costs),
        estimates.cell_table(unadjusted),
        everything[_SHOWN.split()].astype({"trial": "Int64"}),
        estimates.cost_table(unadjusted, MAIN_COSTS),
    )


def _with_a_cost(rated: pd.DataFrame) -> pd.Index:
    """The people whose trials are of enough kinds for one of the four costs."""
    person, names = pd.factorize(rated["participant"])
    sums = Sums.of(rated, np.zeros(len(rated)), person, len(names))
    costs = regression(sums.n, sums.total, ADJUSTED).value[:, : len(MAIN_COSTS)]
    return names[~np.isnan(costs).all(1)]


def _estimates(
    rated: pd.DataFrame, names: pd.Index, design: Design
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Each person's estimates and the group's, by measure."""
    timed, wrong = rated[rated["reason"] == ""], rated["outcome"] != "correct"
    own_times, times = estimates.of_people(timed, timed["rt"], names, design)
    own_errors, errors = estimates.of_people(rated, wrong, names, design, rates=True)
    return {"rt": own_times, "errors": own_errors}, {"rt": times, "errors": errors}


def _participants(names: pd.Index, each: dict[str, np.ndarray], costs: list[str]) -> pd.DataFrame:
    keys = [names, list(each), costs]
    index = pd.MultiIndex.from_product(keys, names=["participant", "measure", "cost"])
    values = np.stack(list(each.values()), axis=1)[:, :, : len(costs)]
    return pd.DataFrame(values.reshape(-1, 4), index, Estimate._fields).astype({"n": int})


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


def _counted(reason: pd.Series) -> dict[str, int]:
    return {name: int(n) for name, n in reason[reason != ""].value_counts().items()}


def _nothing_to_score(reason: pd.Series, rated: pd.DataFrame | None = None) -> GatescopeError:
    counts = _counted(reason)
    left = "; ".join(f"{name}: {n:,}" for name, n in counts.items())
    message = f"no cost can be scored from the {len(reason):,} rows (left out: {left})"
    if rated is not None and len(rated):
        seen = set(rated[["trial_type", "transition", "match"]].itertuples(index=False, name=None))
        absent = [" ".join(cell) for cell in MAIN_CELLS if cell not in seen]
        message += f": nobody has all the trials for one, such as {listed(absent)}" * bool(absent)
        message += ": nobody has trials of enough kinds" * (not absent)
    commonest = max(counts, key=counts.__getitem__)
    if commonest in _HINTS and counts[commonest] >= len(reason) / 3:
        message += f"; {_HINTS[commonest]}"
    return GatescopeError(message)
