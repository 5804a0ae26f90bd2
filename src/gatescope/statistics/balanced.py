"""The score of a patch: how often it brings the wanted answer, each direction counting equally.

A pair's direction is the answer that it wants. Over all pairs together, a model that always gives
the commonest answer would pass for one that gates. Here it scores a half at most. Pairs that
all want one answer give no score.
"""

import math

import numpy as np

from gatescope.statistics.bootstrap import share
from gatescope.statistics.estimates import NO_ESTIMATE, Estimate


def mean_over_directions(successes: np.ndarray, wanted: np.ndarray) -> float:
    """The mean of each direction's share, even of one alone: for ranking, not for reporting."""
    return float(np.mean([successes[wanted == each].mean() for each in np.unique(wanted)]))


def balanced_score(successes: np.ndarray, wanted: np.ndarray) -> float:
    """The value of `balanced_share`, without the cost of its interval."""
    return mean_over_directions(successes, wanted) if np.ptp(wanted) else math.nan


def balanced_share(successes: np.ndarray, wanted: np.ndarray, groups: np.ndarray) -> Estimate:
    """The score, from each pair's success, wanted answer and sequence.

    The directions share their sequences, so their limits are averaged: that holds however their
    errors are correlated.
    """
    directions = [wanted == each for each in np.unique(wanted)]
    if len(directions) < 2:
        return NO_ESTIMATE._replace(n=len(wanted))
    shares = [share(successes[each], groups[each]) for each in directions]
    value, low, high, _ = np.mean(shares, axis=0).tolist()
    return Estimate(value, low, high, len(wanted))
