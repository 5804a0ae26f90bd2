from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gatescope.paper.verdicts import coinciding
from gatescope.statistics import mean, ratio, ratios, share
from gatescope.statistics.seeds import (
    censored_median,
    difference,
    rank_correlation,
    seed_mean,
    seed_share,
)
from gatescope.statistics.tidy import over_seeds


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
    assert np.isnan(rank_correlation(np.arange(2), np.arange(2))[0].low)
    assert np.isfinite(ratio(np.ones(5), np.zeros(5)).value)


@pytest.mark.parametrize("hits", [0, 5, 20])
def test_shares_of_seeds_have_the_exact_interval(hits):
    found = seed_share(np.arange(20) < hits)
    assert (found.low, found.high) == pytest.approx(
        tuple(stats.binomtest(hits, 20).proportion_ci())
    )


def test_the_rank_correlation_and_its_p_against_scipy():
    x, y = np.array([1, 1, 0.99, 0.95, 0.97, 1, 0.9]), np.array([0.9, 1, 0.7, 0.8, 0.3, 0.75, 0.5])
    found, p = rank_correlation(x, y)
    exact = stats.permutation_test(
        (y,),
        lambda shuffled: abs(np.corrcoef(stats.rankdata(x), stats.rankdata(shuffled))[0, 1]),
        permutation_type="pairings",
        alternative="greater",
    )
    assert found.value == pytest.approx(stats.spearmanr(x, y).statistic)
    assert p == pytest.approx(exact.pvalue, abs=0.01)


def test_jumps_coincide_within_one_epoch():
    times = {0: (5, 5.5, 6), 1: (5, 5.5, 6.25), 2: (np.nan, 5, 5), 3: (9, 9, 9)}
    curves = "loss", "input_gating", "output_gating"
    table = pd.DataFrame(
        {"seed": seed, "curve": curve, "epoch": time}
        for seed, each in times.items()
        for curve, time in zip(curves, each, strict=True)
    )
    found = {name: share[::3] for name, share in coinciding(table).items()}
    assert found == {"coinciding_share": (0.5, 4), "jumping_share": (0.75, 4)}


def test_the_one_bootstrap_is_scipys():
    values = np.random.default_rng(2).exponential(size=700)
    options = {"n_resamples": 1000, "method": "percentile"}
    theirs = stats.bootstrap((values,), np.mean, random_state=np.random.default_rng(0), **options)
    assert mean(values)[1:3] == pytest.approx(theirs.confidence_interval)
    assert ratios(values[None], np.ones(700)).iloc[0].tolist() == pytest.approx(mean(values))


def test_a_differences_p_counts_every_split_of_the_seeds():
    first, second = np.array([0.9, 1, 0.97, 0.99]), np.array([0.8, 0.95, 0.7, 0.91])
    both, (found, p) = np.concatenate([first, second]), difference(first, second)
    gaps = [abs(2 * both[list(half)].sum() - both.sum()) / 4 for half in combinations(range(8), 4)]
    assert found.value == pytest.approx(0.125) and p == pytest.approx(
        np.mean(np.array(gaps) > 0.1249)
    )
    assert difference(np.arange(3.0), 9 + np.arange(3.0))[1] == pytest.approx(0.1)
    assert difference(np.arange(5.0), 9 + np.arange(5.0))[1] == pytest.approx(0.008, abs=1e-4)
    same, p = difference(np.ones(4), np.ones(4))
    assert (same.value, p) == (0, 1) and np.isnan(same.low)
    assert np.isnan(difference(np.ones(1), np.arange(4.0))[1])


def test_a_mean_over_seeds_has_students_interval_within_what_is_possible():
    values = np.array([0.9, 1, 1, 0.99, 1])
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert seed_mean(values)[1:3] == pytest.approx((low, high))
    assert high > 1 and seed_mean(values, (0, 1))[1:3] == pytest.approx((low, 1))


@pytest.mark.parametrize("n", [6, 9, 20])
def test_a_medians_limits_are_the_exact_ones(n):
    times = np.random.default_rng(n).exponential(size=n)
    exact = stats.quantile_test(times).confidence_interval()
    assert censored_median(times) == pytest.approx((np.median(times), *exact, n))
    times[times >= exact.high] = np.nan
    assert censored_median(times)[1:3] == pytest.approx((exact.low, np.nan), nan_ok=True)


@pytest.mark.parametrize(
    ("columns", "means"),
    [
        ({"loss": [1.0], "errors": [3], "ok": [True]}, {"loss": 1, "errors": 3, "ok": 1}),
        ({"measure": ["a"], "value": [2.0], "n": [9]}, {"a": 2}),
        ({"norm": [1.0, 2.0], "head": ["x", "y"]}, {"norm, x": 1, "norm, y": 2}),
        ({"layer": [0, 1], "value": [5, 6]}, {"layer 0": 5, "layer 1": 6}),
        ({"epoch": [1, 2], "size": [3.0, np.inf]}, {"size, epoch 1": 3, "size, epoch 2": np.nan}),
        ({"key": [1.0], "value": [2.0]}, {"key": 1, "value": 2}),
        ({"value": [1.0, 2.0]}, {}),
        ({"text": ["a"]}, {}),
    ],
)
def test_any_tidy_table_is_averaged_over_seeds_and_never_within_one(columns, means):
    table = pd.concat(
        [pd.DataFrame(columns).assign(seed=seed) for seed in (4, 5)], ignore_index=True
    )
    found = over_seeds(table)
    assert dict(zip(found["measure"], found["value"], strict=True)) == pytest.approx(
        means, nan_ok=True
    )


def test_a_result_in_words_is_no_label():
    best = list("abbbaaaab")
    table = pd.DataFrame({"seed": np.arange(9) // 3, "best": best, "unit": np.arange(9) % 3})
    found = over_seeds(table.assign(peak=np.arange(9.0)))
    assert found["measure"].tolist() == [f"peak, unit {unit}" for unit in range(3)]
    assert found[["value", "n"]].to_numpy().tolist() == [[3, 3], [4, 3], [5, 3]]


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_count_before_its_label_is_averaged(seeds):
    rows = np.arange(2 * seeds)
    found = over_seeds(
        pd.DataFrame({"seed": rows // 2, "errors": rows, "head": ["x", "y"] * seeds})
    )
    assert found["measure"].tolist() == ["errors, x", "errors, y"]
    assert found["value"].tolist() == [seeds - 1, seeds]
