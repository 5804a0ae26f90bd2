"""How well a network's margins predict the times and errors of people left out of the fit."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.models import Subject
from gatescope.people.costs import estimates
from gatescope.people.costs.contrasts import ADJUSTED, MAIN_COSTS, cells_of
from gatescope.people.costs.scoring import RATED
from gatescope.people.likeness import diffusion
from gatescope.people.likeness.history_variance import SITTING, HistoryVariance, Score
from gatescope.people.likeness.margins import MOST_TRIALS, margins
from gatescope.people.likeness.seen import Seen
from gatescope.people.words import listed
from gatescope.settings import check_count, check_flag
from gatescope.statistics import Estimate
from gatescope.statistics.seeds import jackknifed

ADDED = "_added"
TOGETHER = "all three"
_NOUNS = {"rt": "reaction times", "errors": "errors"}
Key = TypeVar("Key", bound=Hashable)


class Fit(NamedTuple):
    """One network on people's trials. `margin` is standardised, and `costs` are in logits."""

    scores: dict[str, Score]
    margin: np.ndarray
    accuracy: float
    in_view: int | None
    costs: np.ndarray


class Sample:
    """The trials of `read_people` that have a whole history, and each measure's variance.

    Networks are shown `window` trials. With `controls`, made-up people will get these trials too.
    """

    def __init__(
        self, trials: pd.DataFrame, history: int, window: int | None = None, controls: bool = False
    ) -> None:
        check_count("history", history, 2, 6)
        check_flag("controls", controls)
        if window is not None:
            check_count("window", window, 1, MOST_TRIALS)
        self.window, self.controls = window, controls
        self.seen = seen = Seen(trials)
        rated = seen.trials["reason"].isin(RATED).to_numpy()
        self.rows = np.flatnonzero(rated & seen.filled & (seen.place >= history - 1))
        if not len(self.rows):
            raise GatescopeError(
                f"none of the {len(trials):,} trials can be scored: one needs an answer, "
                f"{history - 1} trials just before it in its block, and an earlier reference trial "
                "for each register. `behaviour` tells what is left out, and why"
            )
        histories = _histories(seen, self.rows, history)
        self.trials = seen.trials.iloc[self.rows].assign(history=histories)
        self.variances = self._variances()
        if controls and "rt" not in self.variances:
            raise GatescopeError("the controls are on reaction times, and these cannot be scored")
        people = trials["participant"]
        if len(absent := people[~people.isin(self.trials["participant"])]):
            warn(f"no trial of {listed(absent)} can be scored, so they are left out")
        cells = _baselines(seen, self.rows)
        self.baseline_cells, self._plain = cells[TOGETHER], {}
        self.baselines: dict[str, dict[str, Score]] = {name: {} for name in cells}
        for measure, variance in self.variances.items():
            self._plain[measure] = variance.columns(cells[TOGETHER])
            for name, columns in cells.items():
                self.baselines[name][measure] = variance.score(variance.columns(columns))

    def variance(self, measure: str, observed: np.ndarray) -> HistoryVariance:
        known = self.trials[[*SITTING, "item", "history"]]
        return HistoryVariance(measure, known.assign(observed=observed))

    def log_times(self) -> np.ndarray:
        """Each trial's log time. Errors are NaN, since only right answers are timed."""
        return np.log(self.trials["rt"].where(self.trials["reason"] == "").to_numpy(dtype=float))

    def ceilings(self) -> dict[str, float]:
        """Each measure's noise ceiling. What a model adds can reach what the baselines leave."""
        found = {measure: each.ceiling() for measure, each in self.variances.items()}
        together = self.baselines[TOGETHER]
        return found | {m + ADDED: max(found[m] - together[m].value, 0) for m in found}

    def fit(self, model: Subject) -> Fit:
        """Scores a network's margins, alone and on top of the baselines."""
        raw, in_view = margins(model, self.seen, self.rows, self.window)
        margin, alone, added = diffusion.standardised(raw), {}, {}
        for measure, variance in self.variances.items():
            links = variance.links(margin)
            alone[measure] = variance.score(None, links)
            both = variance.score(self._plain[measure], links)
            added[measure + ADDED] = both.beyond(self.baselines[TOGETHER][measure])
        people = pd.Index(self.trials["participant"].unique())
        costs = estimates.of_people(self.trials, raw, people, ADJUSTED)[1][: len(MAIN_COSTS)]
        accuracy = (np.sign(raw).mean() + 1) / 2  # a tie is half right
        return Fit(alone | added, margin.astype(np.float32), accuracy, in_view, costs)

    def _variances(self) -> dict[str, HistoryVariance]:
        observed = {"rt": self.log_times(), "errors": self.trials["outcome"].ne("correct") * 1.0}
        found = {measure: self.variance(measure, values) for measure, values in observed.items()}
        lacks = [f"{_NOUNS[m]} cannot be scored: {y.lack}" for m, y in found.items() if y.lack]
        if len(lacks) == len(found):
            size = f"{len(self.rows):,} trials of {self.trials['participant'].nunique():,}"
            raise GatescopeError(f"{'; '.join(lacks)} (there are {size})")
        for lack in lacks:
            warn(lack)
        return {measure: each for measure, each in found.items() if not each.lack}


def _histories(seen: Seen, rows: np.ndarray, length: int) -> np.ndarray:
    """Each row's history, such as `C= R! > R different`: oldest first, and its own last.

    R is a reference trial and C a comparison. An earlier one showed the same symbol (=) or
    another (!), and `'` marks one that was about another register.
    """
    kind = np.where(seen.is_reference, "R", "C").astype(object)
    text = "> " + kind[rows] + " " + seen.trials["match"].to_numpy(dtype=object)[rows]
    for before in (rows - back for back in range(1, length)):
        symbol = np.where(seen.symbol[before] == seen.symbol[rows], "= ", "! ").astype(object)
        register = np.where(seen.register[before] == seen.register[rows], "", "'").astype(object)
        text = kind[before] + register + symbol + text
    return text


def _baselines(seen: Seen, rows: np.ndarray) -> dict[str, np.ndarray]:
    """What predicts people with no network: for each, trials by its cells, 1 in their own."""
    trials = seen.trials.iloc[rows]
    repeats = pd.factorize(trials["response_transition"])[0]
    for each in seen.symbol, seen.register:
        repeats = 2 * repeats + (each[rows] == each[rows - 1])
    cells = {
        "right answer": seen.is_same[rows],
        "eight cells": cells_of(trials),
        "repetitions": repeats,
    }
    found = {name: pd.get_dummies(each).to_numpy(dtype=float) for name, each in cells.items()}
    return found | {TOGETHER: np.hstack(list(found.values()))}


def over_seeds(scores: Sequence[Score], comparisons: int = 1) -> Estimate:
    """The seeds' mean score, with an interval over seeds, people and any list that they share."""
    values, by_person, by_part = map(np.array, zip(*(each[:3] for each in scores), strict=True))
    value, _, high, people = jackknifed(values, by_person, comparisons)
    over_lists = jackknifed(np.zeros(1), by_part.mean(0, keepdims=True), comparisons)
    half = math.hypot(high - value, over_lists.high)
    return Estimate(value, value - half, value + half, people)


def is_like(widened_low: Any) -> Any:
    """Whether an interval, widened for the number of models tried, is above 0 and its rounding."""
    return widened_low > 1e-9


def best(added: Mapping[Key, Sequence[Score]], tried: int) -> Key | None:
    """Whose seeds add most to the baselines, or None if none surely does, of so many tried."""
    found = {key: over_seeds(each, tried) for key, each in added.items()}
    alike = [key for key in found if is_like(found[key].low)]
    return max(alike, key=lambda key: found[key].value, default=None)
