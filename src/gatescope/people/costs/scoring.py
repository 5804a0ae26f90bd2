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
from gatescope.people.reading.plausibility import check_plausible
from gatescope.people.reasons import RATED, check_some, left_out, reasons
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
    check_some(rows)
    check_plausible(rows[rows["reason"] == ""], options)
    trials = contrasts.with_conditions(rows[rows["reason"] == ""])
    items = items_of(trials, ["instruction", "answer"])
    why = reasons(trials, options, contrasts.cells_of(trials))
    return rows[rows["reason"] != ""], trials.assign(reason=why, item=items)


def score(non_trials: pd.DataFrame, trials: pd.DataFrame) -> Behaviour:
    """Scores the trials that `read_people` gives: each person's costs, and the group's."""
    rated = trials[trials["reason"].isin(RATED)]
    scored = rated["participant"].isin(_with_a_cost(rated))
    rows = pd.concat([trials, non_trials]).sort_index()[_SHOWN.split()].astype({"trial": "Int64"})
    if not scored.any():
        cause = "nobody has trials of enough kinds, so " * bool(len(rated))
        raise GatescopeError(f"{cause}no cost can be scored from {left_out(rows['reason'])}")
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


def people_or_none(
    people: People | Behaviour | None, keywords: Mapping[str, Any]
) -> Behaviour | None:
    """People who may be given beside a model: as files with their options, or already scored."""
    if people is not None and not isinstance(people, Behaviour):
        return score(*read_people(people, keywords))
    if Options.of(ROLES, keywords) != Options(ROLES):
        raise GatescopeError("the options of `behaviour` are for files of people: give --people")
    return people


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
