"""Estimates with 95% intervals. A sequence's trials are not independent: it resamples whole."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

Tables = Mapping[str, pd.DataFrame]

RESAMPLES = 1000
TAIL = 0.025
FEWEST_GROUPS = 5  # a bootstrap over fewer is far too narrow, so they get no interval


class Estimate(NamedTuple):
    """NaN stands for what can't be estimated."""

    value: float
    low: float
    high: float
    n: int

    def as_json(self) -> dict[str, float | None]:
        return {key: None if math.isnan(x) else x for key, x in self._asdict().items()}


NO_ESTIMATE = Estimate(math.nan, math.nan, math.nan, 0)


def ratio(top: np.ndarray, bottom: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """sum(top) / sum(bottom), with a percentile bootstrap over groups (by default, over items)."""
    if not len(top):
        return NO_ESTIMATE
    groups = np.arange(len(top)) if groups is None else groups
    present = np.bincount(groups) > 0
    sums = np.bincount(groups, top)[present] + 1j * np.bincount(groups, bottom)[present]
    # A floor under the denominator keeps a ratio finite when attention underflows to zero.
    value = float(sums.real.sum() / max(sums.imag.sum(), 1e-30))
    if len(sums) < FEWEST_GROUPS:
        return Estimate(value, math.nan, math.nan, len(top))
    totals = _resampled_totals(sums)
    low, high = np.quantile(totals.real / np.maximum(totals.imag, 1e-30), [TAIL, 1 - TAIL])
    return Estimate(value, min(float(low), value), max(float(high), value), len(top))


def _resampled_totals(sums: np.ndarray) -> np.ndarray:
    rng, groups = np.random.default_rng(0), len(sums)
    kinds, counts = np.unique(sums, return_counts=True)
    if 10 * len(kinds) < groups:
        # Groups with equal sums are interchangeable, so only their numbers need drawing.
        return (rng.multinomial(groups, counts / groups, RESAMPLES) * kinds).sum(1)
    return np.array([sums[rng.integers(groups, size=groups)].sum() for _ in range(RESAMPLES)])


def ratios(tops: np.ndarray, bottom: np.ndarray, groups: np.ndarray | None = None) -> pd.DataFrame:
    """`ratio` for each row of `tops`, all on the same resamples. NaN where `bottom` sums to 0."""
    groups = np.arange(len(bottom)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sums = np.array([np.bincount(groups, row) for row in (bottom, *tops)])
    count = sums.shape[1]
    rng = np.random.default_rng(0)
    totals = np.array(
        [
            sums.sum(1),
            *(
                sums @ np.bincount(rng.integers(count, size=count), minlength=count)
                for _ in range(RESAMPLES)
            ),
        ]
    )
    shares = totals[:, 1:] / np.where(np.abs(totals[:, :1]) > 1e-9, totals[:, :1], np.nan)
    low, high = np.quantile(shares[1:], [TAIL, 1 - TAIL], axis=0)
    if count < FEWEST_GROUPS:
        low = high = np.nan
    return pd.DataFrame({"value": shares[0], "low": low, "high": high, "n": len(bottom)})


def mean(values: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    return ratio(values, np.ones(len(values)), groups)


def share(successes: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    groups = np.arange(len(successes)) if groups is None else groups
    return share_of_counts(np.bincount(groups, successes), np.bincount(groups))


def share_of_counts(successes: np.ndarray, totals: np.ndarray) -> Estimate:
    """A share from each group's counts.

    A bootstrap has no width at 0 or 1, so the interval is never narrower than the exact binomial
    one for groups that all succeed, or all fail.
    """
    successes, totals = successes[totals > 0], totals[totals > 0]
    if not len(totals):
        return NO_ESTIMATE
    value, low, high, _ = ratio(successes, totals)
    if math.isnan(low):
        low, high = 0.0, 1.0
    edge = TAIL ** (1 / len(totals))
    return Estimate(value, min(low, edge), max(high, 1 - edge), int(totals.sum()))


def as_table(estimates: Mapping[str, Estimate]) -> pd.DataFrame:
    table = pd.DataFrame(list(estimates.values()), columns=list(Estimate._fields))
    table.insert(0, "measure", list(estimates))
    return table
