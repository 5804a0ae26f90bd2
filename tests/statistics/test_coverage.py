"""Every kind of 95% interval, on simulated data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gatescope.people.costs import estimates
from gatescope.people.costs.contrasts import IN_MAIN_CELL, MAIN_CELLS, MAIN_WEIGHTS, UNADJUSTED
from gatescope.people.costs.estimates import Sums
from gatescope.statistics import mean, ratio, ratios, seeds, share
from gatescope.statistics.balanced import balanced_share
from gatescope.statistics.bootstrap import limits, totals

SIZES = 5, 6, 10, 30, 120


def seed_mean(rng, n):
    return seeds.seed_mean(rng.normal(1, 2, n)), 1


def seed_share(rng, n):
    truth = rng.choice([0.05, 0.3, 0.5, 0.9])
    return seeds.seed_share(rng.random(n) < truth), truth


def median(rng, n):
    """A quarter are censored. A limit among those is later than any time."""
    times = rng.exponential(size=n)
    found = seeds.censored_median(np.where(times < np.log(4), times, np.nan))
    return np.nan_to_num(found, nan=np.inf), np.log(2)


def rank_correlation(rng, n):
    linear = rng.choice([0, 0.5, 0.9])
    x, y = rng.multivariate_normal([0, 0], [[1, linear], [linear, 1]], n).T
    return seeds.rank_correlation(x, y)[0], 6 / np.pi * np.arcsin(linear / 2)


def difference_of_means(rng, n):
    return seeds.difference(rng.normal(0.4, 3, n), rng.normal(0, 1, n))[0], 0.4


def difference_of_shares(rng, n):
    return seeds.difference(rng.random(n) < 0.9, rng.random(n) < 0.5)[0], 0.4


def sequences(rng, n):
    """Up to ten trials each, and a part of their noise is the sequence's own."""
    group = np.repeat(np.arange(n), rng.integers(5, 11, n))
    return group, rng.normal(size=n)[group] + rng.normal(size=len(group))


def mean_of_trials(rng, n):
    group, noise = sequences(rng, n)
    return mean(noise, group), 0


def ratio_of_sums(rng, n):
    group, noise = sequences(rng, n)
    return ratio(6 + noise, 3 + noise / 4, group), 2


def many_ratios(rng, n):
    group, noise = sequences(rng, n)
    return ratios(noise[None] + 1, rng.uniform(1, 3, len(group)), group).iloc[0].tolist(), 0.5


def share_of_trials(rng, n):
    (group, noise), truth = sequences(rng, n), rng.choice([0.5, 0.9, 0.99])
    return share(noise < stats.norm.ppf(truth) * np.sqrt(2), group), truth


def share_of_whole_sequences(rng, n):
    truth = rng.choice([0.5, 0.8, 0.95])
    return share(np.repeat(rng.random(n) < truth, 4), np.arange(4 * n) // 4), truth


def mean_over_directions(rng, n):
    """Both directions succeed or fail together in a sequence, which is the worst case."""
    brought, pair = np.repeat(rng.random(n) < 0.7, 6), np.arange(6 * n)
    return balanced_share(brought, pair % 2, pair // 6), 0.7


def statistic_of_totals(rng, n):
    """As for a baseline's precision."""
    sums = rng.normal([3, 6], 1, (n, 2))
    return (np.nan, *limits(np.divide(*totals(sums).T), n)), 0.5


def cost_sums(values):
    """Groups by main cells by trials. Each cell's trials are of one kind."""
    kinds = np.eye(len(IN_MAIN_CELL))[IN_MAIN_CELL.argmax(0)]
    return Sums(*((values**power).sum(-1) @ kinds for power in range(3)))


def cost_within_a_person(rng, n):
    sums = cost_sums(rng.normal(size=(1, len(MAIN_CELLS), n)))
    return estimates.of_means(sums, UNADJUSTED)[0, 0], 0


def cost_in_errors(rng, n):
    rates = np.linspace(0.02, 0.2, len(MAIN_CELLS))
    errors = rng.random((1, len(MAIN_CELLS), n)) < rates[:, None]
    return estimates.of_rates(cost_sums(errors * 1.0), UNADJUSTED)[0, 0], MAIN_WEIGHTS[0] @ rates


def cost_over_sequences(rng, n):
    sums = cost_sums(rng.normal(size=(n, len(MAIN_CELLS), 2)))
    return estimates.over_sequences(sums, UNADJUSTED)[0], 0


KINDS = [
    *(seed_mean, seed_share, median, rank_correlation, difference_of_means, difference_of_shares),
    *(mean_of_trials, ratio_of_sums, many_ratios, share_of_trials, share_of_whole_sequences),
    *(statistic_of_totals, cost_within_a_person, cost_in_errors),
    *(cost_over_sequences, mean_over_directions),
]


@pytest.fixture(autouse=True)
def no_permutations(monkeypatch):
    """They give p, and have no part in an interval."""
    monkeypatch.setattr(seeds, "PERMUTATIONS", 0)
    monkeypatch.setattr(seeds, "permutation_test", lambda *_, **__: pd.Series({"pvalue": 1}))


def coverage(kind, n, rounds):
    rng = np.random.default_rng([n, KINDS.index(kind)])
    drawn = (kind(rng, n) for _ in range(rounds))
    return np.mean([found[1] <= truth <= found[2] for found, truth in drawn])


@pytest.mark.parametrize("kind", KINDS)
def test_five_are_enough(kind):
    """So few rounds show only a large fault, such as a plain bootstrap's 82%."""
    assert coverage(kind, 5, 150) > 0.88


@pytest.mark.full
@pytest.mark.parametrize("kind", KINDS)
def test_intervals_cover_93_times_in_100_or_more(kind):
    found = {n: coverage(kind, n, 2000) for n in SIZES}
    print(kind.__name__, found)
    assert min(found.values()) >= 0.93
