"""What a model that was fitted to people knows of them, and how its logits give a time.

The odds of its answers depend only on how their logits differ. That leaves their mean free, and
a fit makes it the model's pace: the higher it is, the sooner the answer. So any kind of model can
give times with no further weights, and whatever patches its logits patches its times.
"""

from dataclasses import dataclass
from typing import Annotated, TypeVar

import numpy as np
from torch import Tensor

from gatescope.settings import Checked, Within

_LOG_TIME_PER_LOGIT = 0.25  # it is part of what a file means, so it can never change
Logits = TypeVar("Logits", np.ndarray, Tensor)


def slowness(answer_logits: Logits) -> Logits:
    """The log time of a right answer, up to a constant. The last axis is the task's answers."""
    return -_LOG_TIME_PER_LOGIT * answer_logits.mean(-1)


def logit_for(log_time: Tensor) -> Tensor:
    """What to add to every answer's logit, for this much `slowness`."""
    return -log_time / _LOG_TIME_PER_LOGIT


@dataclass(frozen=True)
class Population(Checked):
    """The group to which a model was fitted. It holds nothing of any one person.

    A right answer takes `ms` on average, which is at the model's `usual_slowness`. `spread` is the
    deviation of a person's log times, and `error_shift` what an error adds to them. People differ
    in their mean log time, and in two factors around 1: on the model's slowness, and its log odds.
    """

    people: Annotated[int, Within(1, 10**9)]
    trials: Annotated[int, Within(1, 10**9)]
    ms: Annotated[float, Within(0, above=True)]
    usual_slowness: Annotated[float, Within(-1e9)]
    spread: Annotated[float, Within(0)]
    error_shift: Annotated[float, Within(-100)]
    speed_sd: Annotated[float, Within(0)]
    time_factor_sd: Annotated[float, Within(0)]
    odds_factor_sd: Annotated[float, Within(0)]

    def milliseconds(self, answer_logits: np.ndarray) -> np.ndarray:
        """The mean time of a typical person's right answers."""
        return self.ms * np.exp(slowness(answer_logits.astype(float)) - self.usual_slowness)
