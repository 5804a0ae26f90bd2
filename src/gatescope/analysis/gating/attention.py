"""Where attention goes, by the role of each trial."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatescope.analysis.scores import portions, read
from gatescope.models import Subject
from gatescope.patching import Readout
from gatescope.statistics import mean
from gatescope.tasks import Trials
from gatescope.tasks.machine import NOTHING


@dataclass(frozen=True, eq=False)
class Shares:
    """Attention from each target's query, summed within trials: targets by heads by trials."""

    per_head: np.ndarray

    @classmethod
    def of(cls, readout: Readout, heads: slice = slice(None), query_only: bool = False) -> "Shares":
        """`query_only` counts one token of each trial: the one from which it is answered."""
        attention, width = readout.attention[:, heads], readout.task.width
        by_trial = attention.reshape(*attention.shape[:2], attention.shape[2] // width, width)
        sums = attention.reshape(-1, width) @ np.ones(width, attention.dtype)
        return cls(by_trial[..., -2] if query_only else sums.reshape(by_trial.shape[:3]))

    def on(self, trials: np.ndarray) -> np.ndarray:
        """Each target's share, averaged over heads, on one trial (an index) or many (a mask)."""
        return self.heads_on(trials).mean(1)

    def heads_on(self, trials: np.ndarray) -> np.ndarray:
        if trials.ndim == 1:
            trials = trials[:, None] == np.arange(self.per_head.shape[2])
        return np.einsum("thk,tk->th", self.per_head, trials.astype(self.per_head.dtype))


def trial_groups(trials: Trials) -> dict[str, np.ndarray]:
    """Masks, targets by trials. Groups overlap: the stored trial is an earlier write."""
    index = np.arange(trials.outcomes.writes.shape[1])
    writing = trials.outcomes.writes[trials.sequence] != NOTHING
    groups = {role: trials.find(role)[:, None] == index for role in ("target", "stored", "other")}
    return groups | {
        "previous": trials.trial[:, None] - 1 == index,
        "earlier writes": trials.earlier() & writing,
        "earlier non-writes": trials.earlier() & ~writing,
    }


def attention_by_role(model: Subject, trials: Trials) -> pd.DataFrame:
    """A row per head and group of trials: its mean share of attention."""
    parts: dict[str, list[np.ndarray]] = {}
    for part in portions(trials):
        shares = Shares.of(read(model, part, attention=True))
        for role, mask in trial_groups(part).items():
            parts.setdefault(role, []).append(shares.heads_on(mask))
    return pd.DataFrame(
        {"head": head, "role": role}
        | mean(np.concatenate(values)[:, index], trials.sequence)._asdict()
        for index, head in enumerate(model.heads())
        for role, values in parts.items()
    )
