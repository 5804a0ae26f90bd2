import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gatescope.analysis import population
from gatescope.analysis.statistics import mean, ratio, share


def test_a_score_of_100_percent_has_an_interval_that_counts_sequences():
    found = share(np.ones(1000, dtype=bool), np.arange(1000) // 10)
    assert found == pytest.approx((1, stats.binomtest(100, 100).proportion_ci().low, 1, 1000))


def test_copies_within_a_sequence_do_not_narrow_the_interval():
    successes = np.random.default_rng(0).random(300) < 0.7
    once, copied = share(successes), share(np.repeat(successes, 10), np.arange(3000) // 10)
    assert copied[:3] == pytest.approx(once[:3])


@pytest.mark.parametrize("kind", ["few distinct sums", "continuous"])
def test_the_bootstrap_matches_the_normal_interval(kind):
    values = np.random.default_rng(1).normal(size=2000)
    values = values if kind == "continuous" else (values > 0.5).astype(float)
    found, half = mean(values), 1.96 * stats.sem(values)
    expected = values.mean() - half, values.mean() + half
    assert (found.low, found.high) == pytest.approx(expected, abs=0.15 * half)


def test_degenerate_estimates():
    assert np.isnan(share(np.array([], dtype=bool)).value)
    assert np.isnan(mean(np.array([3.0, 4.0])).low)
    assert share(np.array([False])) == (0, 0, 1, 1)
    assert np.isnan(population.rank_correlation(np.arange(2), np.arange(2))[0].low)
    assert np.isfinite(ratio(np.ones(5), np.zeros(5)).value)


@pytest.mark.parametrize("hits", [0, 5, 20])
def test_shares_of_seeds_have_the_exact_interval(hits):
    found = population.seed_share(np.arange(20) < hits)
    assert (found.low, found.high) == pytest.approx(
        tuple(stats.binomtest(hits, 20).proportion_ci())
    )


def test_the_rank_correlation_and_its_p_against_scipy():
    x, y = np.array([1, 1, 0.99, 0.95, 0.97, 1, 0.9]), np.array([0.9, 1, 0.7, 0.8, 0.3, 0.75, 0.5])
    found, p = population.rank_correlation(x, y)
    exact = stats.permutation_test(
        (y,),
        lambda shuffled: abs(np.corrcoef(stats.rankdata(x), stats.rankdata(shuffled))[0, 1]),
        permutation_type="pairings",
        alternative="greater",
    )
    assert found.value == pytest.approx(stats.spearmanr(x, y).statistic)
    assert p == pytest.approx(exact.pvalue, abs=0.01)


def test_steepest_points_coincide_within_one_epoch():
    times = {0: (5, 5.5, 6), 1: (5, 5.5, 6.25), 2: (np.nan, 5, 5), 3: (9, 9, 9)}
    curves = "loss", "input_gating", "output_gating"
    table = pd.DataFrame(
        {"seed": seed, "curve": curve, "steepest": time}
        for seed, each in times.items()
        for curve, time in zip(curves, each, strict=True)
    )
    assert population.coinciding(table)[::3] == (0.5, 4)
