"""Intervals and tests over seeds, which are few and independent."""

import math
import warnings

import numpy as np
from scipy.special import stdtrit
from scipy.stats import beta, binom, norm, permutation_test, rankdata, sem, t, ttest_ind

from gatescope.statistics.bootstrap import FEWEST_GROUPS, TAIL
from gatescope.statistics.estimates import NO_ESTIMATE, Estimate, point

PERMUTATIONS = 20_000
UNIT, POSITIVE = (0.0, 1.0), (0.0, np.inf)  # what a share, and a size, can be
_SHUFFLES = 9999
_AT_ONCE = 250


def seed_share(successes: np.ndarray) -> Estimate:
    """The share of seeds that succeed. They are independent and few, so its interval is exact."""
    hits, n = int(np.sum(successes)), len(successes)
    if not n:
        return NO_ESTIMATE
    low = beta.ppf(TAIL, hits, n - hits + 1) if hits else 0.0
    high = beta.ppf(1 - TAIL, hits + 1, n - hits) if hits < n else 1.0
    return Estimate(hits / n, float(low), float(high), n)


def seed_mean(values: np.ndarray, within: tuple[float, float] = (-np.inf, np.inf)) -> Estimate:
    """The mean, with Student's interval, cut to what is possible, if the seeds differ at all.

    Booleans give a share.
    """
    if values.dtype == bool or not len(values):
        return seed_share(values)
    if not np.ptp(values):
        return point(values[0], len(values))
    ends = t.interval(1 - 2 * TAIL, len(values) - 1, values.mean(), sem(values))
    low, high = np.clip(ends, *within).tolist()
    return Estimate(float(values.mean()), low, high, len(values))


def jackknifed(values: np.ndarray, without: np.ndarray, comparisons: int = 1) -> Estimate:
    """The mean of the seeds' `values`, with an interval over people too: a bootstrap would bias it.

    `without` is seeds by people: each value with that person left out. The variances over people
    and over seeds add, with Welch's degrees of freedom. Bonferroni's rule widens the interval for
    several `comparisons`.
    """
    seeds, people = without.shape
    parts = [((people - 1) * without.mean(0).var(), people - 1)]
    parts += [(values.var(ddof=1) / seeds, seeds - 1)] if seeds > 1 else []
    variances, freedoms = np.transpose(parts)
    value = float(values.mean())
    if (variance := variances.sum()) < 1e-24:
        return Estimate(value, value, value, people)
    freedom = 1 / ((variances / variance) ** 2 / freedoms).sum()
    half = float(stdtrit(freedom, 1 - TAIL / comparisons) * np.sqrt(variance))
    return Estimate(value, value - half, value + half, people)


def censored_median(times: np.ndarray) -> Estimate:
    """The median time. NaN counts as later than all others, and a result among those is NaN.

    The limits are two of the times, which holds for any distribution. Five times give their whole
    range, which covers 93.75%, and fewer give none.
    """
    if not (n := len(times)):
        return NO_ESTIMATE
    ordered = np.sort(times)
    value = float(ordered[[(n - 1) // 2, n // 2]].mean())
    if n < FEWEST_GROUPS:
        return point(value, n)
    outside = max(int(binom.ppf(TAIL, n, 0.5)) - 1, 0)
    return Estimate(value, float(ordered[outside]), float(ordered[-1 - outside]), n)


def rank_correlation(x: np.ndarray, y: np.ndarray) -> tuple[Estimate, float]:
    """Spearman's correlation, and its two-sided p by permutation. NaN if either is constant."""
    ranks = rankdata([x, y], axis=1) - (len(x) + 1) / 2
    if not (spread := np.sqrt((ranks**2).sum(1).prod())) > 0:
        return NO_ESTIMATE, np.nan
    observed = float(ranks[0] @ ranks[1] / spread)
    low, high = _fisher(observed, len(x)) if len(x) >= FEWEST_GROUPS else (np.nan, np.nan)
    rng, as_strong = np.random.default_rng(0), 0
    for _ in range(PERMUTATIONS // _AT_ONCE):
        shuffled = rng.permuted(np.tile(ranks[1], (_AT_ONCE, 1)), axis=1)
        as_strong += int((np.abs(shuffled @ ranks[0]) >= abs(ranks[1] @ ranks[0])).sum())
    return Estimate(observed, float(low), float(high), len(x)), (1 + as_strong) / (1 + PERMUTATIONS)


def _fisher(correlation: float, n: int) -> tuple[float, float]:
    """Fisher's interval, with a variance that grows with the correlation.

    Perfect agreement would have no width, so it is taken as that of ranks with one pair swapped.
    """
    nearly = 1 - 12 / (n**3 - n)
    centre = np.clip(correlation, -nearly, nearly)
    half = norm.isf(TAIL) * math.sqrt((1 + centre**2 / 2) / (n - 3))
    low, high = np.tanh(np.arctanh(centre) + np.array([-half, half]))
    return min(low, correlation), max(high, correlation)


def holm(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p)
    stepped = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]


def difference(first: np.ndarray, second: np.ndarray) -> tuple[Estimate, float]:
    """The first mean less the second, and its two-sided p by permutation of the seeds.

    The interval is Welch's. For shares, given as booleans, it joins their exact intervals as
    Newcombe's does. `n` counts the first seeds.
    """
    if not (len(first) and len(second)):
        return NO_ESTIMATE, np.nan
    x, y = first.astype(float), second.astype(float)
    value, low, high, p = x.mean() - y.mean(), np.nan, np.nan, np.nan
    shares = first.dtype == second.dtype == bool
    if shares:
        a, b = seed_share(first), seed_share(second)
        low = value - np.hypot(a.value - a.low, b.high - b.value)
        high = value + np.hypot(a.high - a.value, b.value - b.low)
    if min(len(x), len(y)) > 1:
        if not shares and (np.ptp(x) or np.ptp(y)):
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of a constant
                low, high = ttest_ind(x, y, equal_var=False).confidence_interval(1 - 2 * TAIL)
        p = _shuffled_p(x, y, "independent")
    return Estimate(float(value), float(low), float(high), len(x)), float(p)


def paired_difference(first: np.ndarray, second: np.ndarray) -> tuple[Estimate, float]:
    """The mean of each seed's first value less its second, and its two-sided p by swapping them.

    The interval is Student's. For booleans, it spans the exact intervals of the shares that gained
    and that lost.
    """
    if not len(changes := first.astype(float) - second.astype(float)):
        return NO_ESTIMATE, np.nan
    estimate = seed_mean(changes)
    if first.dtype == second.dtype == bool:
        up, down = seed_share(changes > 0), seed_share(changes < 0)
        estimate = estimate._replace(low=up.low - down.high, high=up.high - down.low)
    return estimate, _shuffled_p(first, second, "samples") if len(changes) > 1 else np.nan


def least_p(first: int, second: int, paired: bool = False) -> float:
    """The smallest p that a difference can get, with so many seeds."""
    return 2 / min(2**first if paired else math.comb(first + second, first), _SHUFFLES + 1)


def _shuffled_p(x: np.ndarray, y: np.ndarray, kind: str) -> float:
    found = permutation_test(
        (x.astype(float), y.astype(float)),
        lambda x, y, axis: x.mean(axis) - y.mean(axis),
        permutation_type=kind,
        vectorized=True,
        n_resamples=_SHUFFLES,
        batch=_AT_ONCE,
        random_state=np.random.default_rng(0),
    )
    return float(found.pvalue)
