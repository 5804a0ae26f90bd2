"""How often a patch brings the wanted answer, counted for each direction of flip."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatescope.patching import Readout
from gatescope.statistics import Estimate
from gatescope.statistics.balanced import over_directions
from gatescope.statistics.bootstrap import share_of_counts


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
        return cls(*(np.hstack([vars(part)[name] for part in parts]) for name in vars(parts[0])))

    def score(self) -> Estimate:
        """Pairs that all flip one way can't show a gate, but can show that one is missing."""
        shares = list(self.directions.values())
        return shares[0] if len(shares) == 1 and shares[0].value <= 0.5 else over_directions(shares)

    def summary(self) -> dict[str, float]:
        """The score, the mean logit differences, and what one `constant` answer would score."""
        score, directions = self.score(), len(self.directions)
        before, after = self.margins.sum(1) / (score.n or np.nan)
        return score._asdict() | {
            "logit_diff": before,
            "patched_logit_diff": after,
            "constant": 1 / directions if directions > 1 else np.nan,
        }

    @cached_property
    def directions(self) -> dict[int, Estimate]:
        """The share of successes, by the wanted answer's place among the task's answers."""
        wanted = np.flatnonzero(self.asked.sum(1)).tolist()
        return {each: share_of_counts(self.brought[each], self.asked[each]) for each in wanted}
