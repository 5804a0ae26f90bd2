"""Costs and cell means with 95% intervals: within a person, over people, or over sequences.

They are fitted by least squares on the kinds of trial, for many people or sequences at once.
Each is an array whose last two axes are a design's rows, and value, low, high and n.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from gatescope.people.costs.contrasts import (
    FACTORS,
    IN_MAIN_CELL,
    KINDS,
    MAIN_CELLS,
    MAIN_COSTS,
    Design,
    kinds_of,
)
from gatescope.people.shared_lists import is_shared
from gatescope.statistics import Estimate
from gatescope.statistics.bootstrap import TAIL, limits, totals

_TINY = 1e-9
_DIGITS = 10  # beyond these, an effect is the rounding of the fit
_quietly = np.errstate(divide="ignore", invalid="ignore")  # an empty cell's mean is NaN


class Sums(NamedTuple):
    """Groups, which are people or sequences, by kinds of trial."""

    n: np.ndarray
    total: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, trials: pd.DataFrame, values: ArrayLike, group: ArrayLike, groups: int) -> "Sums":
        kinds = kinds_of(trials)
        bins = (np.asarray(group, dtype=int) * len(KINDS) + kinds)[kinds >= 0]
        x, size = np.asarray(values, dtype=float)[kinds >= 0], groups * len(KINDS)
        sums = (np.bincount(bins, x**power, size).astype(float) for power in range(3))
        return cls(*(each.reshape(groups, len(KINDS)) for each in sums))

    def pooled(self) -> "Sums":
        return Sums(*(each.sum(0, keepdims=True) for each in self))


class Regression(NamedTuple):
    """The first axis is the groups, and the others are as noted."""

    value: np.ndarray  # the design's rows; NaN where a group's trials cannot tell one apart
    n: np.ndarray  # rows: the trials in its cells
    weight: np.ndarray  # rows by kinds: how much one trial counts toward the value
    fitted: np.ndarray  # kinds
    free: np.ndarray  # kinds: the share of a trial's noise that its residual keeps


def regression(n: np.ndarray, total: np.ndarray, design: Design) -> Regression:
    """Fits each group's trials, from their number and their total in each kind."""
    columns, weights = design
    products = (columns.T * n[:, None]) @ columns
    solution = np.linalg.pinv(products, 1e-10, hermitian=True) @ columns.T
    weight = (weights @ solution) * (n > 0)[:, None]
    # Cells may be empty, or always go together. Then a row's weights cannot be reproduced.
    known = np.abs((weight * n[:, None]) @ columns - weights).max(-1) < 1e-6
    weight *= known[..., None]
    value = np.einsum("grk,gk->gr", weight, total).round(_DIGITS) + 0.0
    return Regression(
        np.where(known, value, np.nan),
        n @ (columns @ np.abs(weights).T > 0),
        weight,
        np.einsum("gck,gk->gc", solution, total) @ columns.T,
        1 - np.einsum("kc,gck->gk", columns, solution),
    )


@_quietly
def of_means(sums: Sums, design: Design) -> np.ndarray:
    """For each group, an interval over its trials, whose spread may differ between cells.

    This is the HC2 variance, which for the main cells alone gives Welch's interval.
    """
    fit = regression(sums.n, sums.total, design)
    residuals = (sums.squares - 2 * fit.fitted * sums.total + sums.n * fit.fitted**2).clip(0)
    noise = residuals / np.where(fit.free > _TINY, fit.free, np.nan)
    by_cell = np.where(np.abs(fit.weight) > _TINY, fit.weight**2 * noise[:, None], 0) @ IN_MAIN_CELL
    freedoms = ((sums.n * fit.free) @ IN_MAIN_CELL).clip(_TINY)
    half = _half_width(by_cell, freedoms[:, None])
    return _estimates(fit.value, fit.value - half, fit.value + half, fit.n)


@_quietly
def of_rates(sums: Sums, design: Design) -> np.ndarray:
    """For each group, a Wald interval with two errors and two successes shared among the cells.

    So trials without a single error still have an interval.
    """
    fit, weights = regression(sums.n, sums.total, design), design.weights[:, : len(MAIN_CELLS)]
    used = np.count_nonzero(weights, axis=1, keepdims=True)
    added = 2 / np.where(used, used, len(MAIN_CELLS))  # a switch's cost draws on every main cell
    n, errors = ((each @ IN_MAIN_CELL)[:, None] for each in (sums.n, sums.total))
    rate = (errors + added) / (n + 2 * added)
    centre = fit.value + (weights * (rate - errors / n.clip(1))).sum(-1)
    squared_weights = (fit.weight**2 * sums.n[:, None]) @ IN_MAIN_CELL
    variance = (squared_weights * rate * (1 - rate) * n / (n + 2 * added)).sum(-1)
    half = ndtri(1 - TAIL) * np.sqrt(variance)
    return _possible(_estimates(fit.value, centre - half, centre + half, fit.n), design)


@_quietly
def of_people(
    trials: pd.DataFrame, values: ArrayLike, people: pd.Index, design: Design, rates: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Each person's estimates, and their mean over those who have each value.

    The mean's interval is Student's over people, widened by the noise of any list that they share.
    One person alone keeps their own.
    """
    trials = trials.assign(person=people.get_indexer(trials["participant"]), x=values)
    sums = Sums.of(trials, trials["x"], trials["person"], len(people))
    each = (of_rates if rates else of_means)(sums, design)
    n = (~np.isnan(each[..., 0])).sum(0)
    if len(people) == 1:
        return each, _estimates(each[0, :, 0], each[0, :, 1], each[0, :, 2], n)
    mean = np.nansum(each[..., 0], 0) / n
    over_people = np.nansum((each[..., 0] - mean) ** 2, 0) / (n - 1) / n
    shared, items = _shared_noise(trials[is_shared(trials)], regression(*sums[:2], design))
    variances = np.column_stack([over_people, shared / (n - 1) / n])
    half = _half_width(variances, np.column_stack([n - 1, items]))
    group = _estimates(mean, mean - half, mean + half, n)
    return each, _at_least_binomial(group, sums, design) if rates else group


def _shared_noise(trials: pd.DataFrame, fit: Regression) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the covariance of two people's values, summed over all pairs, and its freedom.

    Whatever made a shared trial hard moves everyone's value alike, so the spread between people
    lacks it. It shows in the product of two people's residuals on that trial.
    """
    person, kind = trials["person"].to_numpy(), kinds_of(trials)
    residual = trials["x"].to_numpy(dtype=float) - fit.fitted[person, kind]
    # As if each trial had been left out of the fit (HC3): a short list's would be too small.
    residual /= fit.free[person, kind].clip(_TINY)

    def over_pairs(per_trial: np.ndarray) -> np.ndarray:
        own = pd.DataFrame(per_trial).groupby([trials["item"].to_numpy(), person]).sum()
        return (own.groupby(level=0).sum() ** 2 - (own**2).groupby(level=0).sum()).to_numpy()

    weight = fit.weight[person, :, kind]
    covariance, reach = over_pairs(weight * residual[:, None]).sum(0), np.abs(over_pairs(weight))
    # Trials count as fewer where they weigh unequally.
    items = np.nan_to_num(reach.sum(0) ** 2 / (reach**2).sum(0))
    return covariance.clip(0), (items - 1).clip(1)


def _half_width(variances: np.ndarray, freedoms: np.ndarray) -> np.ndarray:
    """Half an interval, for variances that add along the last axis, with Welch's freedom."""
    variance = variances.sum(-1)
    freedom = variance**2 / (variances**2 / freedoms).sum(-1)
    return np.where(variance == 0, 0, stdtrit(freedom, 1 - TAIL) * np.sqrt(variance))


def over_sequences(sums: Sums, design: Design, rates: bool = False) -> np.ndarray:
    """All trials together, with a percentile bootstrap of whole sequences."""
    fit = regression(*sums.pooled()[:2], design)
    drawn = regression(totals(sums.n), totals(sums.total), design).value
    low, high = np.transpose([_limits(each, len(sums.n)) for each in drawn.T])
    found = _estimates(fit.value[0], low, high, fit.n[0])
    return _at_least_binomial(found, sums, design) if rates else found


def _limits(drawn: np.ndarray, sequences: int) -> np.ndarray:
    """The interval of the resamples that have a value, or none if many lack a cell."""
    lacking = np.isnan(drawn)
    return limits(drawn[~lacking], sequences) if lacking.mean() <= TAIL else np.full(2, np.nan)


def _at_least_binomial(rates: np.ndarray, sums: Sums, design: Design) -> np.ndarray:
    """Widens intervals to the trials' own, since groups that all agree would give no width."""
    least = of_rates(sums.pooled(), design)[0]
    value, low, high, n = rates.T
    low = np.minimum(low, value - (least[:, 0] - least[:, 1]))
    high = np.maximum(high, value + (least[:, 2] - least[:, 0]))
    return _possible(_estimates(value, low, high, n), design)


def _possible(rates: np.ndarray, design: Design) -> np.ndarray:
    """Clips a cell's rate to 0 and 1, and a cost to what such cells allow."""
    least, most = design.weights.clip(max=0).sum(1), design.weights.clip(min=0).sum(1)
    rates[..., :3] = rates[..., :3].clip(least[:, None], most[:, None])
    return rates


def _estimates(value: np.ndarray, low: np.ndarray, high: np.ndarray, n: np.ndarray) -> np.ndarray:
    limits = np.minimum(low, value), np.maximum(high, value)
    return np.stack([value, *limits, np.where(np.isnan(value), 0, n)], axis=-1)


def as_table(estimates: ArrayLike, **levels: Sequence[str]) -> pd.DataFrame:
    """A row for each estimate. The `levels` name the axes before the last."""
    index = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
    return pd.DataFrame(np.reshape(estimates, (-1, 4)), index, Estimate._fields).astype({"n": int})


@dataclass(frozen=True, eq=False, repr=False)
class CostTables:
    """`costs` are adjusted for each other, and `unadjusted` are from the `cells`' means alone."""

    costs: pd.DataFrame
    unadjusted: pd.DataFrame
    cells: pd.DataFrame
    caption: str  # of their figure


def cost_tables(
    measures: list[str], adjusted: ArrayLike, unadjusted: ArrayLike, costs: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The tables of `CostTables`, from each measure's estimates under the two designs."""
    contrasts, cells = np.split(np.array(unadjusted), [len(MAIN_COSTS)], axis=1)
    return (
        as_table(np.array(adjusted)[:, : len(costs)], measure=measures, cost=costs),
        as_table(contrasts, measure=measures, cost=MAIN_COSTS),
        as_table(cells, measure=measures, **FACTORS),
    )
