"""Costs and cell means with 95% intervals: within a person, over people, or over sequences.

Each is an array whose last two axes are the rows of `WEIGHTS`, and value, low, high and n.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from gatescope.people.contrasts import CELLS, COSTS, MAIN_CELLS, WEIGHTS, cells_of, weighted
from gatescope.statistics import Estimate
from gatescope.statistics.bootstrap import TAIL, limits, totals

_USED = WEIGHTS != 0
_quietly = np.errstate(divide="ignore", invalid="ignore")  # an empty cell's mean is NaN


class Sums(NamedTuple):
    """Groups, which are people or sequences, by cells."""

    n: np.ndarray
    total: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, trials: pd.DataFrame, values: ArrayLike, group: ArrayLike, groups: int) -> "Sums":
        cells = cells_of(trials)
        trial, _ = np.nonzero(cells >= 0)
        bins = np.asarray(group, dtype=int)[trial] * len(CELLS) + cells[cells >= 0]
        x, size = np.asarray(values, dtype=float)[trial], groups * len(CELLS)
        sums = (np.bincount(bins, x**power, size).astype(float) for power in range(3))
        return cls(*(each.reshape(groups, len(CELLS)) for each in sums))

    def pooled(self) -> "Sums":
        return Sums(*(each.sum(0, keepdims=True) for each in self))


@_quietly
def of_means(sums: Sums) -> np.ndarray:
    """For each group, Welch's interval over its trials."""
    mean = sums.total / sums.n
    spread = (sums.squares / sums.n - mean**2).clip(0) / np.where(sums.n > 1, sums.n - 1, np.nan)
    variance = weighted(spread, WEIGHTS**2)
    freedom = variance**2 / weighted(spread**2 / (sums.n - 1), WEIGHTS**4)
    half = np.where(variance == 0, 0, stdtrit(freedom, 1 - TAIL) * np.sqrt(variance))
    value = weighted(mean)
    return _estimates(value, value - half, value + half, sums.n @ _USED.T)


@_quietly
def of_rates(sums: Sums) -> np.ndarray:
    """For each group, a Wald interval with two errors and two successes shared among the cells.

    So trials without a single error still have an interval.
    """
    added = 2 / _USED.sum(1, keepdims=True)
    n = sums.n[:, None] + 2 * added
    rate = (sums.total[:, None] + added) / n
    centre = (WEIGHTS * rate).sum(-1)
    half = ndtri(1 - TAIL) * np.sqrt((WEIGHTS**2 * rate * (1 - rate) / n).sum(-1))
    value = weighted(sums.total / sums.n)
    return _possible(_estimates(value, centre - half, centre + half, sums.n @ _USED.T))


@_quietly
def over_people(people: np.ndarray) -> np.ndarray:
    """Student's interval over those who have each value. One person alone keeps their own."""
    values = people[..., 0]
    n = (~np.isnan(values)).sum(0)
    if len(people) == 1:
        return _estimates(values[0], people[0, :, 1], people[0, :, 2], n)
    mean = np.nansum(values, 0) / n
    half = stdtrit(n - 1, 1 - TAIL) * np.sqrt(np.nansum((values - mean) ** 2, 0) / (n - 1) / n)
    return _estimates(mean, mean - half, mean + half, n)


@_quietly
def over_sequences(sums: Sums) -> np.ndarray:
    """All trials together, with a percentile bootstrap of whole sequences."""
    value, count = weighted(sums.total.sum(0) / sums.n.sum(0)), len(sums.n)
    drawn = weighted(np.divide(*totals(np.stack([sums.total, sums.n], 1)).swapaxes(0, 1)))
    low, high = np.transpose([_limits(each, count) for each in drawn.T])
    return _estimates(value, low, high, sums.n.sum(0) @ _USED.T)


def _limits(drawn: np.ndarray, sequences: int) -> np.ndarray:
    """A resample that lacks a cell has no value; with many such, there is no interval."""
    lacking = np.isnan(drawn)
    return limits(drawn[~lacking], sequences) if lacking.mean() <= TAIL else np.full(2, np.nan)


def at_least_binomial(rates: np.ndarray, sums: Sums) -> np.ndarray:
    """People or sequences that all agree would give no width. The trials' own is the least."""
    least = of_rates(sums.pooled())[0]
    value, low, high, n = rates.T
    low = np.minimum(low, value - (least[:, 0] - least[:, 1]))
    high = np.maximum(high, value + (least[:, 2] - least[:, 0]))
    return _possible(_estimates(value, low, high, n))


def _possible(rates: np.ndarray) -> np.ndarray:
    """A cell's rate lies between 0 and 1, and a cost between what such cells allow."""
    least, most = WEIGHTS.clip(max=0).sum(1), WEIGHTS.clip(min=0).sum(1)
    rates[..., :3] = rates[..., :3].clip(least[:, None], most[:, None])
    return rates


def _estimates(value: np.ndarray, low: np.ndarray, high: np.ndarray, n: np.ndarray) -> np.ndarray:
    limits = np.minimum(low, value), np.maximum(high, value)
    return np.stack([value, *limits, np.where(np.isnan(value), 0, n)], axis=-1)


def cost_table(measures: dict[str, np.ndarray], costs: list[str]) -> pd.DataFrame:
    """Indexed by measure and cost."""
    rows = {(m, c): found[list(COSTS).index(c)] for m, found in measures.items() for c in costs}
    return _table(rows, ["measure", "cost"])


def cell_table(measures: dict[str, np.ndarray]) -> pd.DataFrame:
    rows = {
        (measure, *cell): row
        for measure, found in measures.items()
        for cell, row in zip(MAIN_CELLS, found[len(COSTS) :], strict=True)
    }
    return _table(rows, ["measure", "trial_type", "transition", "match"])


def _table(rows: dict, names: list[str]) -> pd.DataFrame:
    index = pd.MultiIndex.from_tuples(list(rows), names=names)
    return pd.DataFrame(list(rows.values()), index, Estimate._fields).astype({"n": int})
