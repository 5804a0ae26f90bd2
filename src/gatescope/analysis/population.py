"""Measures over seeds. Their intervals resample seeds."""

import numpy as np
import pandas as pd
from scipy.stats import beta, rankdata

from gatescope.analysis.statistics import (
    FEWEST_GROUPS,
    NO_ESTIMATE,
    RESAMPLES,
    TAIL,
    Estimate,
    mean,
)

PERMUTATIONS = 20_000


def seed_share(successes: np.ndarray) -> Estimate:
    """Seeds are independent and few, so the interval is the exact binomial one."""
    hits, n = int(np.sum(successes)), len(successes)
    if not n:
        return NO_ESTIMATE
    low = beta.ppf(TAIL, hits, n - hits + 1) if hits else 0.0
    high = beta.ppf(1 - TAIL, hits + 1, n - hits) if hits < n else 1.0
    return Estimate(hits / n, float(low), float(high), n)


def rank_correlation(x: np.ndarray, y: np.ndarray) -> tuple[Estimate, float]:
    """Spearman's correlation, and its two-sided p by permutation. NaN if either is constant."""
    observed = float(_correlations(x[None], y[None])[0]) if len(x) else np.nan
    if np.isnan(observed):
        return NO_ESTIMATE, np.nan
    rng = np.random.default_rng(0)
    picks = rng.integers(len(x), size=(RESAMPLES, len(x)))
    low, high = np.nanquantile(_correlations(x[picks], y[picks]), [TAIL, 1 - TAIL])
    if len(x) < FEWEST_GROUPS:
        low = high = np.nan
    shuffled = _correlations(x[None], rng.permuted(np.tile(y, (PERMUTATIONS, 1)), axis=1))
    as_strong = int((np.abs(shuffled) >= abs(observed) - 1e-12).sum())
    return Estimate(observed, float(low), float(high), len(x)), (1 + as_strong) / (1 + PERMUTATIONS)


def _correlations(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    x, y = (rankdata(each, axis=1) - (each.shape[1] + 1) / 2 for each in (x, y))
    with np.errstate(invalid="ignore"):
        return (x * y).sum(1) / np.sqrt((x**2).sum(1) * (y**2).sum(1))


def spread(accuracy: np.ndarray) -> dict[str, Estimate]:
    imperfect = accuracy[accuracy < 1]
    deviation = imperfect.std(ddof=1) if len(imperfect) > 1 else np.nan
    return {
        "perfect_share": seed_share(accuracy == 1),
        "clearly_imperfect_share": seed_share(accuracy < 0.999),
        "lowest_accuracy": point(accuracy.min(), len(accuracy)),
        "imperfect_mean": mean(imperfect),
        "imperfect_deviation": point(deviation, len(imperfect)),
    }


def gating_against_accuracy(accuracy: np.ndarray, gates: np.ndarray) -> dict[str, Estimate]:
    """`gates` is seeds by (input gating, output gating)."""
    perfect, gating = accuracy == 1, gates.mean(1)
    both_kinds = perfect.any() and not perfect.all()
    correlation, p = rank_correlation(accuracy, gating) if both_kinds else (NO_ESTIMATE, np.nan)
    return {
        "rank_correlation": correlation,
        "p_value": point(p, correlation.n),
        "perfect_on_both_patches": seed_share((gates[perfect] == 1).all(1)),
        "gating_of_perfect": mean(gating[perfect]),
        "gating_of_imperfect": mean(gating[~perfect]),
    }


def coinciding(transitions: pd.DataFrame, by: str = "steepest") -> Estimate:
    """The share of seeds whose loss and both gates move within one epoch, timed `by` a column."""
    curves = ["loss", "input_gating", "output_gating"]
    if transitions.empty or not set(curves) <= set(transitions["curve"]):
        return NO_ESTIMATE
    times = transitions.pivot(index="seed", columns="curve", values=by)[curves].to_numpy()
    return seed_share(np.ptp(times, axis=1) <= 1 + 1e-9)


def point(value: float, n: int) -> Estimate:
    """A number that has no interval."""
    return Estimate(float(value), np.nan, np.nan, n)
