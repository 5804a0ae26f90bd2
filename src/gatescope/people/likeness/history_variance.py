"""One measure of people's trials, and how much of its dependence on history a prediction has."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from gatescope.people.likeness import diffusion
from gatescope.people.shared_lists import is_shared
from gatescope.people.trends import SITTING, places, trends

FEWEST_PEOPLE = 3
_FOLDS = 5
_PARTS = 20  # of what people share, to leave out in turn as the people are
_SHORTER = " (a shorter --history recurs more often)"


class Score(NamedTuple):
    """The value is also given with each person left out, and with each part of a shared list."""

    value: float
    without_person: np.ndarray
    without_part: np.ndarray
    per_trial: float
    by_history: np.ndarray

    def beyond(self, other: "Score") -> "Score":
        return Score(*(ours - theirs for ours, theirs in zip(self, other, strict=True)))  # type: ignore[operator]


class HistoryVariance:
    """How a measure varies between histories, and the share of that which a prediction explains.

    `trials` are in order, with their `SITTING`, `item` and `history`, and the `observed` or NaN.
    Values count from each sitting's own trend: no model knows who is slow, or who has practised.
    """

    def __init__(self, measure: str, trials: pd.DataFrame) -> None:
        trials = trials.assign(place=places(trials))
        has = trials["observed"].notna()
        # One person's trials, or one trial of a list, cannot tell a history's effect from noise.
        distinct = trials[["participant", "item"]].where(has).groupby(trials["history"])
        has &= distinct.transform("nunique").min(axis=1) > 1
        self.measure, self.used, trials = measure, has.to_numpy(), trials[has]
        self._person, self.people = pd.factorize(trials["participant"], sort=True)
        self._history, self.histories = pd.factorize(trials["history"], sort=True)
        self._item, self._part = trials["item"].to_numpy(), _parts(trials)
        self._fold, self._apart = _folds(self._person, self._part)
        self._n = np.bincount(self._history)
        self._means = _by_group(self._history, 1 / self._n[self._history])
        sitting = trials.groupby(SITTING).ngroup().to_numpy()
        curves = trends(sitting, trials["place"].to_numpy())
        self._trends = csr_array(vstack([_by_group(sitting, curve) for curve in curves.T]))
        self._observed = self._centred(trials["observed"].to_numpy(dtype=float))
        self._variance = (self._n * (self._means @ self._observed) ** 2).sum()
        self._without_person = self._variance_without(self._person, len(self.people))
        self._without_part = self._variance_without(self._part, _PARTS + 1)[:_PARTS]

    @property
    def lack(self) -> str:
        """Why nothing can be scored, if that is so."""
        if len(self.people) < FEWEST_PEOPLE:
            return f"it takes {FEWEST_PEOPLE} people, and histories that recur{_SHORTER}"
        varying = len(np.unique(self._person[np.abs(self._observed) > 1e-9]))
        least = min(self._without_person.min(), self._without_part.min())
        too_few = varying < FEWEST_PEOPLE or least < 1e-18
        said = f"they vary in fewer than {FEWEST_PEOPLE} people, in histories that recur{_SHORTER}"
        return said if too_few else ""

    def by_history(self) -> pd.DataFrame:
        people = self._means @ self._observed
        return pd.DataFrame({"history": self.histories, "n": self._n, "people": people})

    def means(self, of_all_trials: np.ndarray) -> np.ndarray:
        """The mean in each history."""
        return self._means @ of_all_trials[self.used]

    def ceiling(self) -> float:
        """The share of the histories' variance that is no noise.

        Two trials have independent noise unless they are one person's, or one trial of a shared
        list. So the mean product of all other pairs estimates a history's true effect, squared.
        """
        trials = pd.DataFrame({"products": self._observed, "pairs": 1.0})

        def within(*groups: np.ndarray) -> pd.DataFrame:
            return (trials.groupby([self._history, *groups]).sum() ** 2).groupby(level=0).sum()

        apart = within() - within(self._person) - within(self._item)
        apart += within(self._person, self._item)
        squared = apart["products"] / apart["pairs"]
        return float(np.clip((self._n * squared).sum() / self._variance, 0, 1))

    def columns(self, of_all_trials: np.ndarray) -> np.ndarray:
        return self._centred(of_all_trials[self.used])

    def links(self, margin: np.ndarray) -> np.ndarray:
        return self._centred(diffusion.curves(self.measure, margin[self.used]))

    def score(self, plain: np.ndarray | None = None, links: np.ndarray | None = None) -> Score:
        """Fits the columns on some people, and scores how well they predict the others.

        The `plain` ones all get a weight. Of the `links` only the best does, and no negative one.
        """
        return self._scored(*self._predictions(plain, links))

    def score_by_turns(
        self, plain: np.ndarray | None, links: Sequence[np.ndarray], turn: np.ndarray
    ) -> Score:
        """Likewise, where each of all trials is predicted by the `links` of its own `turn`."""
        found = np.array([self._predictions(plain, each) for each in links])
        return self._scored(*found[turn[self.used], :, np.arange(found.shape[-1])].T)

    def _predictions(
        self, plain: np.ndarray | None, links: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each trial, what is expected of its history, and of the trial itself."""
        columns = np.hstack([each for each in (plain, links) if each is not None])
        both = np.column_stack([columns, self._observed])
        blocks = (both[self._fold == each] for each in range(len(self._apart)))
        products = np.array([block.T @ block for block in blocks])
        width = 0 if plain is None else plain.shape[1]
        weights = np.array([_weights(products[others].sum(0), width) for others in self._apart])
        # Each trial is set against the histories' means as the other folds predict them.
        # To average the folds' predictions first would give back the fit to everybody.
        expected = (weights @ (self._means @ columns).T)[self._fold, self._history]
        return expected, (columns @ weights.T)[np.arange(len(columns)), self._fold]

    def _scored(self, expected: np.ndarray, predicted: np.ndarray) -> Score:
        saved = 2 * expected * self._observed - expected**2
        by_person = np.bincount(self._person, saved)
        by_part = np.bincount(self._part, saved, _PARTS)[:_PARTS]
        return Score(
            saved.sum() / self._variance,
            (saved.sum() - by_person) / self._without_person,
            (saved.sum() - by_part) / self._without_part,
            1 - ((self._observed - predicted) ** 2).sum() / (self._observed**2).sum(),
            self._means @ predicted,
        )

    def _centred(self, values: np.ndarray) -> np.ndarray:
        return values - self._trends.T @ (self._trends @ values)

    def _variance_without(self, group: np.ndarray, groups: int) -> np.ndarray:
        """The histories' variance with each group of trials left out."""
        shape = groups, len(self.histories)
        bins = group * shape[1] + self._history
        n, sums = (
            np.bincount(bins, values, shape[0] * shape[1]).reshape(shape)
            for values in (None, self._observed)
        )
        return ((sums.sum(0) - sums) ** 2 / (n.sum(0) - n).clip(1)).sum(1)


def _parts(trials: pd.DataFrame) -> np.ndarray:
    """Cuts the trials that people share into `_PARTS` runs. All others get the number `_PARTS`."""
    shared, parts = is_shared(trials), np.full(len(trials), _PARTS)
    rank, items = pd.factorize(trials["item"][shared], sort=True)
    parts[shared] = rank * _PARTS // max(len(items), 1)
    return parts


def _folds(person: np.ndarray, part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's fold, which has some people on some part of their lists, and the folds apart.

    A fold is predicted from those that are apart from it: other people, on other trials.
    """
    by_list = np.where(part < _PARTS, part, person) % _FOLDS
    pairs, fold = np.unique(person % _FOLDS * _FOLDS + by_list, return_inverse=True)
    people, lists = np.divmod(pairs, _FOLDS)
    return fold, (people[:, None] != people) & (lists[:, None] != lists)


def _weights(products: np.ndarray, plain: int) -> np.ndarray:
    """Least squares, from the products of the plain columns, the links and the observed."""
    on_plain = np.linalg.pinv(products[:plain, :plain], 1e-10) @ products[:plain, plain:]
    left = products[plain:, plain:] - products[plain:, :plain] @ on_plain
    weights = np.r_[on_plain[:, -1], np.zeros(len(left) - 1)]
    variance, covariance = left.diagonal()[:-1], left[-1, :-1].clip(0)
    # What the plain columns leave of a link may be rounding alone.
    varies = variance > 1e-9 * products.diagonal()[plain:-1] + 1e-12
    slopes = np.divide(covariance, variance, out=np.zeros(len(variance)), where=varies)
    if slopes.any():
        best = int((slopes * covariance).argmax())
        weights[:plain] -= slopes[best] * on_plain[:, best]
        weights[plain + best] = slopes[best]
    return weights


def _by_group(group: np.ndarray, weights: np.ndarray) -> csr_array:
    shape = group.max(initial=-1) + 1, len(group)
    return csr_array((weights, (group, np.arange(len(group)))), shape)
