"""How often a patch brings the wanted answer: over all pairs, and for each direction of flip."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

from gatescope.patching import Readout
from gatescope.statistics import NO_ESTIMATE, Estimate
from gatescope.statistics.bootstrap import share_of_counts


def balanced_mean(given: np.ndarray, wanted: np.ndarray) -> float:
    """The share of answers that are as wanted, with every direction of flip counting equally."""
    return float(np.mean([(given[wanted == each] == each).mean() for each in np.unique(wanted)]))


@dataclass(frozen=True, eq=False)
class Flips:
    """Sums for each sequence, on the last axis. `asked` and `brought` have a row per answer.

    `margins` are the logit differences before and after, signed toward the wanted answer.
    """

    asked: np.ndarray
    brought: np.ndarray
    margins: np.ndarray

    @classmethod
    def of(
        cls, sequence: np.ndarray, wanted: np.ndarray, before: Readout, after: Readout
    ) -> "Flips":
        asked = wanted == after.task.answer_ids[:, None]
        rows = (
            asked,
            asked & (after.prediction == wanted),
            [x.margin(wanted) for x in (before, after)],
        )
        return cls(*(np.array([np.bincount(sequence, row) for row in each]) for each in rows))

    @classmethod
    def joined(cls, parts: Sequence["Flips"]) -> "Flips":
        return cls(*map(np.hstack, zip(*map(astuple, parts), strict=True)))

    @property
    def value(self) -> float:
        return self.brought.sum() / (self.asked.sum() or np.nan)

    def summary(self) -> dict[str, float]:
        """`constant` is the best that one fixed answer scores on these pairs."""
        estimate = share_of_counts(self.brought.sum(0), self.asked.sum(0))
        pairs = estimate.n or np.nan
        before, after = self.margins.sum(1) / pairs
        return estimate._asdict() | {
            "logit_diff": before,
            "patched_logit_diff": after,
            "constant": self.asked.sum(1).max() / pairs,
        }

    @cached_property
    def directions(self) -> dict[int, Estimate]:
        """By the wanted answer's place among the task's answers."""
        wanted = np.flatnonzero(self.asked.sum(1)).tolist()
        return {each: share_of_counts(self.brought[each], self.asked[each]) for each in wanted}

    def balanced(self) -> Estimate:
        """The mean over directions, in which one fixed answer scores 0.5 at most, if there are two.

        The directions share their sequences, so their limits are averaged: that holds however
        their errors are correlated.
        """
        directions = np.array(list(self.directions.values()))
        if not len(directions):
            return NO_ESTIMATE
        value, low, high, _ = directions.mean(0).tolist()
        return Estimate(value, low, high, int(self.asked.sum()))
