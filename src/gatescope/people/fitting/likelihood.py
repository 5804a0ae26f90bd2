"""How likely a model's logits make people's responses and times.

A sitting, which is one person's session, has parameters of its own. Its speed, trend and spread
are integrated out in closed form. Its two factors, on the model's slowness and on its log odds,
are summed over a grid. So only the model's weights and the factors' deviations are left to fit.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from gatescope.models.population import slowness
from gatescope.people.trends import SITTING, places, trends
from gatescope.tasks import Task

# None is negative, or a model that is always wrong would fit as well as one that is right.
FACTORS = torch.linspace(0, 2, 21, dtype=torch.float64)
# A sitting's spread is held near the group's, as if by so many trials, or a short one's could be 0.
_PRIOR_TRIALS = 4
_LEAST_VARIANCE = 1e-4


@dataclass(frozen=True)
class Responses:
    """What people did on each trial. Only right answers are timed, and the others' values are 0.

    `possible` marks the answers that may have been given, since a file may say only that one was
    wrong. `log_time` counts from its sitting's `trends`.
    """

    usual_variance: float
    sitting: Int[Tensor, " trial"]
    possible: Bool[Tensor, "trial answer"]
    timed: Float[Tensor, " trial"]
    log_time: Float[Tensor, " trial"]
    trends: Float[Tensor, "trial 3"]

    @classmethod
    def of(cls, trials: pd.DataFrame, task: Task) -> "Responses":
        sitting = trials.groupby(SITTING, sort=False).ngroup().to_numpy()
        timed, curves = (trials["reason"] == "").to_numpy(), np.zeros((len(trials), 3))
        curves[timed] = trends(sitting[timed], places(trials).to_numpy()[timed])
        log_time = np.log(np.where(timed, trials["rt"], 1))
        log_time -= sum(c * np.bincount(sitting, c * log_time)[sitting] for c in curves.T)
        due, given = (
            trials[[n]].to_numpy() == np.array(task.answers) for n in ("answer", "response")
        )
        by_outcome = due == trials[["outcome"]].eq("correct").to_numpy()
        possible = np.where((given & by_outcome).any(1, keepdims=True), given, by_outcome)
        variance = max((log_time**2).sum() / max(timed.sum(), 1), _LEAST_VARIANCE)
        values = sitting, possible, timed * 1.0, log_time, curves
        return cls(variance, *map(torch.tensor, values))

    def __getitem__(self, rows: np.ndarray) -> "Responses":
        """Some whole sittings, numbered anew."""
        sitting = self.sitting[rows].unique(return_inverse=True)[1]
        values = self.possible, self.timed, self.log_time, self.trends
        return Responses(self.usual_variance, sitting, *(each[rows] for each in values))

    def total(self, values: Tensor) -> Tensor:
        """Sums over each sitting's trials."""
        zeros = values.new_zeros(int(self.sitting.max()) + 1, *values.shape[1:])
        return zeros.index_add(0, self.sitting, values)

    def variances(self, logits: Float[Tensor, "trial answer"]) -> Float[Tensor, "sitting factor"]:
        """How far log times lie from the model's, for each factor on its slowness."""
        slow = slowness(logits).double() * self.timed
        own = self.total(slow**2) - (self.total(self.trends * slow[:, None]) ** 2).sum(1)
        shared, theirs = self.total(slow * self.log_time), self.total(self.log_time**2)
        squares = theirs[:, None] - 2 * FACTORS * shared[:, None] + FACTORS**2 * own[:, None]
        return (squares + _PRIOR_TRIALS * self.usual_variance) / self._freedom()

    def by_factor(self, logits: Float[Tensor, "trial answer"]) -> Float[Tensor, "2 sitting factor"]:
        """The log likelihood of each sitting's times, and of its responses, for each factor.

        That of the times counts from a model that gives every trial the same.
        """
        ratios = self.variances(logits) / self.variances(torch.zeros_like(logits))
        # Most trials have one possible answer, whose logit needs no sum.
        several = self.possible.sum(1) > 1
        given = (logits * self.possible).sum(1, keepdim=True) * FACTORS.to(logits)
        given[several] = _log_sums(logits[several], self.possible[several])
        responses = self.total(given - _log_sums(logits, self.possible.new_ones(1, 1))).double()
        return torch.stack([-self._freedom() / 2 * ratios.log(), responses])

    def log_likelihood(self, logits: Tensor, log_deviations: Tensor) -> Float[Tensor, " sitting"]:
        """Each sitting's, if the two factors are normal around 1 with these deviations."""
        return (self.by_factor(logits) + log_priors(log_deviations)[:, None]).logsumexp(2).sum(0)

    def _freedom(self) -> Tensor:
        taken = self.total(self.trends**2).sum(1)
        return (self.total(self.timed) - taken + _PRIOR_TRIALS)[:, None]


def _log_sums(
    logits: Float[Tensor, "trial answer"], among: Tensor
) -> Float[Tensor, "trial factor"]:
    """The log of the odds of some answers together. With answers first, the sum is much quicker."""
    scaled = logits.T[..., None] * FACTORS.to(logits)
    return (scaled + among.T[..., None].to(logits).log()).logsumexp(0)


def log_priors(log_deviations: Float[Tensor, " 2"]) -> Float[Tensor, "2 factor"]:
    return (-(((FACTORS - 1) / log_deviations.exp()[:, None]) ** 2) / 2).log_softmax(1)
