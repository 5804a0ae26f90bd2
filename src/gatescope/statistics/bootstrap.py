"""The one bootstrap. A sequence's trials are not independent, so it resamples whole groups."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pandas as pd

from gatescope.statistics.estimates import NO_ESTIMATE, Estimate

RESAMPLES = 1000
TAIL = 0.025
FEWEST_GROUPS = 5  # a bootstrap over fewer is far too narrow, so they get no interval
_MANY_GROUPS = 100
_PICKS_AT_ONCE = 250_000
_MOST_REMEMBERED = 1000  # groups, as in a test split


def _times_drawn(groups: int) -> Iterator[np.ndarray]:
    """Some resamples at a time: how often each draws each group."""
    rng, size = np.random.default_rng(0), max(_PICKS_AT_ONCE // groups, 1)
    for done in range(0, RESAMPLES, size):
        picks = rng.integers(groups, size=(min(size, RESAMPLES - done), groups))
        yield np.array([np.bincount(each, None, groups) for each in picks], dtype=np.int16)


@lru_cache(maxsize=8)
def _remembered(groups: int) -> tuple[np.ndarray, ...]:
    return tuple(_times_drawn(groups))


def totals(sums: np.ndarray) -> np.ndarray:
    """Each resample's total of `sums`, whose first axis is the groups."""
    draw, sums = _remembered if len(sums) <= _MOST_REMEMBERED else _times_drawn, sums.astype(float)
    return np.concatenate([np.tensordot(each, sums, 1) for each in draw(len(sums))])


def limits(resampled: np.ndarray, groups: int) -> np.ndarray:
    """The low and the high end of the percentile interval.

    That is too narrow for few groups. There it is stretched about its middle, by as much as
    Student's interval is wider than the bootstrap's for a mean of normal data.
    """
    low, middle, high = np.quantile(resampled, [TAIL, 0.5, 1 - TAIL], axis=0)
    found = np.array([low, high])
    if groups >= _MANY_GROUPS:
        return found
    if groups < FEWEST_GROUPS:
        return found * np.nan
    return middle + (found - middle) * _student(groups) * math.sqrt(groups / (groups - 1))


def _student(groups: int) -> float:
    """Student's critical value, as a multiple of the normal one."""
    from scipy.special import ndtri, stdtrit

    return float(stdtrit(groups - 1, TAIL) / ndtri(TAIL))


def ratio(top: np.ndarray, bottom: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """sum(top) / sum(bottom), with a percentile bootstrap over groups (by default, over items)."""
    if not len(top):
        return NO_ESTIMATE
    groups = np.arange(len(top)) if groups is None else groups
    present = np.bincount(groups) > 0
    sums = np.bincount(groups, top)[present] + 1j * np.bincount(groups, bottom)[present]
    # A floor under the denominator keeps a ratio finite when attention underflows to zero.
    value = float(sums.real.sum() / max(sums.imag.sum(), 1e-30))
    kinds, counts = np.unique(sums, return_counts=True)
    if 10 * len(kinds) < len(sums):
        # Groups with equal sums are interchangeable, so only their numbers need drawing.
        times = np.random.default_rng(0).multinomial(len(sums), counts / len(sums), RESAMPLES)
        drawn = (times * kinds).sum(1)
    else:
        drawn = totals(np.column_stack([sums.real, sums.imag])) @ [1, 1j]
    low, high = limits(drawn.real / np.maximum(drawn.imag, 1e-30), len(sums)).tolist()
    return Estimate(value, min(low, value), max(high, value), len(top))


def ratios(tops: np.ndarray, bottom: np.ndarray, groups: np.ndarray | None = None) -> pd.DataFrame:
    """`ratio` for each row of `tops`, all on the same resamples. NaN where `bottom` sums to 0."""
    groups = np.arange(len(bottom)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sums = np.array([np.bincount(groups, row) for row in (bottom, *tops)])
    drawn = np.vstack([sums.sum(1), totals(sums.T)])
    shares = drawn[:, 1:] / np.where(np.abs(drawn[:, :1]) > 1e-9, drawn[:, :1], np.nan)
    low, high = limits(shares[1:], sums.shape[1])
    return pd.DataFrame({"value": shares[0], "low": low, "high": high, "n": len(bottom)})


def mean(values: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    return ratio(values, np.ones(len(values)), groups)


def share(successes: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """The share of successes, with an interval that resamples groups (by default, items).

    A bootstrap is too narrow where few groups hold the rarer outcome, so there the interval covers
    a binomial one too. Nor is it ever narrower than the exact one for groups that all succeed, or
    all fail.
    """
    if not len(successes):
        return NO_ESTIMATE
    groups = np.arange(len(successes)) if groups is None else groups
    totals = np.bincount(groups)
    successes, totals = np.bincount(groups, successes)[totals > 0], totals[totals > 0]
    value, low, high, _ = ratio(successes, totals)
    ends, edge = [(low, high)], TAIL ** (1 / len(totals))
    if math.isnan(low):
        ends = [(0, 1)]
    elif 0 < min((successes > 0).sum(), (successes < totals).sum()) < _MANY_GROUPS:
        ends.append(_binomial(successes, totals))
    lows, highs = zip(*ends, (edge, 1 - edge), strict=True)
    return Estimate(value, max(float(min(lows)), 0), min(float(max(highs)), 1), int(totals.sum()))


def _binomial(successes: np.ndarray, totals: np.ndarray) -> tuple[float, float]:
    """The exact interval for as many independent trials as would vary as these groups do."""
    from scipy.special import betaincinv

    groups, n = len(totals), totals.sum()
    value = successes.sum() / n
    variance = ((successes - value * totals) ** 2).sum() / n**2 * groups / (groups - 1)
    effective = value * (1 - value) / max(variance, value * (1 - value) / n) / _student(groups) ** 2
    hits, misses = effective * value, effective * (1 - value)
    return betaincinv(hits, misses + 1, TAIL), betaincinv(hits + 1, misses, 1 - TAIL)
