"""People's costs, from their trials."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.people import estimates
from gatescope.people.contrasts import COSTS, MAIN_CELLS, MAIN_COSTS, with_transitions
from gatescope.people.estimates import Sums
from gatescope.people.exclusions import NO_COST, RATES_ONLY, reasons
from gatescope.people.hssm import for_hssm
from gatescope.people.options import Trimming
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

    `trials` has every row that was read, and its `reason` is empty if its reaction time was used.
    """

    costs: pd.DataFrame
    participants: pd.DataFrame
    cells: pd.DataFrame
    trials: pd.DataFrame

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
    """The rows that are trials, in the order run, with their transitions and reasons."""
    if (rows["reason"] != "").all():
        raise _nothing_to_score(rows["reason"])
    trials = with_transitions(rows[rows["reason"] == ""])
    return trials.assign(reason=reasons(trials, trimming))


def score(rows: pd.DataFrame, trials: pd.DataFrame) -> Behaviour:
    rated = trials[trials["reason"].isin(["", *RATES_ONLY])]
    has_cost = ~np.isnan(estimates.of_rates(_sums(rated)[2])[:, : len(MAIN_COSTS), 0]).all(1)
    scored = rated["participant"].isin(rated["participant"].unique()[has_cost])
    everything = pd.concat([trials, rows[rows["reason"] != ""]]).sort_index()
    if not scored.any():
        raise _nothing_to_score(everything["reason"], rated)
    everything.loc[rated.index[~scored], "reason"] = NO_COST

    names, times, errors = _sums(rated[scored])
    each = {"rt": estimates.of_means(times), "errors": estimates.of_rates(errors)}
    group = {measure: estimates.over_people(found) for measure, found in each.items()}
    group["errors"] = estimates.at_least_binomial(group["errors"], errors)
    costs = list(COSTS) if (trials["register_transition"] == "switch").any() else MAIN_COSTS
    _warn_of_absences(trials, names, times)
    return Behaviour(
        estimates.cost_table(group, costs),
        _participants(names, each, costs),
        estimates.cell_table(group),
        everything[_SHOWN.split()].astype({"trial": "Int64"}),
    )


def _sums(rated: pd.DataFrame) -> tuple[list[str], Sums, Sums]:
    person, names = pd.factorize(rated["participant"])
    rated = rated.assign(person=person)
    timed = rated[rated["reason"] == ""]
    return (
        list(names),
        Sums.of(timed, timed["rt"], timed["person"], len(names)),
        Sums.of(rated, rated["outcome"] != "correct", rated["person"], len(names)),
    )


def _participants(names: list[str], each: dict[str, np.ndarray], costs: list[str]) -> pd.DataFrame:
    keys = [names, list(each), costs]
    index = pd.MultiIndex.from_product(keys, names=["participant", "measure", "cost"])
    values = np.stack(list(each.values()), axis=1)[:, :, : len(costs)]
    return pd.DataFrame(values.reshape(-1, 4), index, Estimate._fields).astype({"n": int})


def _warn_of_absences(trials: pd.DataFrame, names: list[str], times: Sums) -> None:
    people, main = np.array(names, dtype=object), slice(len(MAIN_CELLS))
    scored = set(names)
    if absent := [name for name in trials["participant"].unique() if name not in scored]:
        warn(f"no cost could be scored for {listed(absent)}: the reasons are counted")
    for cell, n in zip(MAIN_CELLS, times.n[:, main].T, strict=True):
        if (n == 0).any():
            warn(
                f"no correct {' '.join(cell)} trial is left for {listed(people[n == 0])}: "
                "the costs that need that cell are scored without them"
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
