"""How well a network predicts the times and errors of people left out of the fit."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy.special import softmax

from gatescope.errors import GatescopeError, warn
from gatescope.models import Subject
from gatescope.models.population import slowness
from gatescope.people.likeness import diffusion
from gatescope.people.likeness.history_variance import HistoryVariance, Score
from gatescope.people.reasons import RATED, left_out
from gatescope.people.seen import Seen
from gatescope.people.seen.showing import MOST_TRIALS, Showing
from gatescope.people.trends import SITTING
from gatescope.people.words import listed
from gatescope.settings import check_count, check_flag
from gatescope.statistics import Estimate
from gatescope.statistics.seeds import jackknifed

ADDED = "_added"
TOGETHER = "all three"
_NOUNS = {"rt": "reaction times", "errors": "errors"}
Key = TypeVar("Key", bound=Hashable)


class LeftOut(NamedTuple):
    """Fits to different people, and by each person's name the one that never saw them."""

    models: Sequence[Subject]
    turn: Mapping[str, int]


class Prediction(NamedTuple):
    """One network on people's trials, with its curves for each measure.

    `margin` is in log odds. `ease` is in deviations, and a larger one predicts a quicker answer.
    """

    links: dict[str, np.ndarray]
    margin: np.ndarray
    ease: np.ndarray
    right: np.ndarray
    in_view: int | None


class Scored(NamedTuple):
    """A network's scores, and what it predicted. One that `is_fitted` gives times of its own."""

    scores: dict[str, Score]
    margin: np.ndarray
    ease: np.ndarray
    accuracy: float
    in_view: int | None
    is_fitted: bool


class Sample:
    """People's trials that have a whole history, and each measure's variance.

    Networks are shown `window` trials. With `controls`, made-up people will get these trials too.
    """

    def __init__(
        self, seen: Seen, history: int, window: int | None = None, controls: bool = False
    ) -> None:
        check_count("history", history, 2, 6)
        check_flag("controls", controls)
        if window is not None:
            check_count("window", window, 1, MOST_TRIALS)
        self.seen, self.window, self.controls = seen, window, controls
        rated = seen.trials["reason"].isin(RATED).to_numpy()
        self.rows = np.flatnonzero(rated & seen.filled & (seen.place >= history - 1))
        if not len(self.rows):
            raise GatescopeError(
                f"none of the {len(rated):,} trials can be scored: one needs an answer, "
                f"{history - 1} trials just before it in its block, and all that was to be "
                f"remembered. They are {left_out(seen.trials['reason'])}"
            )
        histories = seen.histories(self.rows, history)
        self.trials = seen.trials.iloc[self.rows].assign(history=histories)
        self.variances = self._variances()
        if controls and "rt" not in self.variances:
            raise GatescopeError("the controls are on reaction times, and these cannot be scored")
        if len(absent := seen.people[~pd.Index(seen.people).isin(self.trials["participant"])]):
            warn(f"no trial of {listed(absent)} can be scored, so they are left out")
        cells = {
            name: pd.get_dummies(each).to_numpy(dtype=float)
            for name, each in seen.baselines(self.rows).items()
        }
        cells[TOGETHER] = np.hstack(list(cells.values()))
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

    def score(self, model: Subject | LeftOut) -> Scored:
        """Scores a network's predictions, alone and on top of the baselines."""
        if isinstance(model, Subject):
            model = LeftOut([model], dict.fromkeys(self.seen.people, 0))
        found = [self._predict(each) for each in model.models]
        turn, alone, added = self.trials["participant"].map(model.turn).to_numpy(int), {}, {}
        for measure, variance in self.variances.items():
            links = [variance.columns(each.links[measure]) for each in found]
            alone[measure] = variance.score_by_turns(None, links, turn)
            both = variance.score_by_turns(self._plain[measure], links, turn)
            added[measure + ADDED] = both.beyond(self.baselines[TOGETHER][measure])
        by_trial = np.array([(each.margin, each.ease, each.right) for each in found])
        margin, ease, right = by_trial[turn, :, np.arange(len(turn))].T
        is_fitted = bool(model.models[0].population)
        return Scored(alone | added, margin, ease, right.mean(), found[0].in_view, is_fitted)

    def _predict(self, model: Subject) -> Prediction:
        """A fitted model gives times and odds itself. Of any other, the margin must give both."""
        showing = Showing(model, self.seen, self.rows, self.window)
        readout, due = showing.read(), model.task.ids(self.trials["answer"].tolist())
        margin, answers = readout.margin(due), model.task.answer_ids
        if model.population:
            logits = readout.logits[:, answers]
            right = softmax(logits, 1)[answers == due[:, None]]
            links = {"rt": slowness(logits)[:, None], "errors": 1 - right[:, None]}
            ease = diffusion.standardised(-slowness(logits))
        else:
            ease, right = diffusion.standardised(margin), (np.sign(margin) + 1) / 2  # a tie is half
            links = {measure: diffusion.curves(measure, ease) for measure in _NOUNS}
        return Prediction(links, margin, ease, right, showing.in_view)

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
