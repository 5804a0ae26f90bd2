"""Fits a network by gradients, until it stops gaining on people who are set aside."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple, cast

import numpy as np
import pandas as pd
import torch

from gatescope.models import Architecture, Weights
from gatescope.people.fitting.lessons import DEVIATIONS, Batch, Lessons
from gatescope.settings import LARGEST_SEED, Checked, Within
from gatescope.waiting import counting

_SET_ASIDE = 5  # one person in so many
_CHECK_EVERY, _PATIENCE, _USUAL_STEPS = 25, 300, 800
_LEAST_GAIN = 2e-4  # in log likelihood per trial
_AVERAGED_OVER = 50  # steps: the last weights' running mean is less noisy than any one step's
_WEIGHT_DECAY, _LARGEST_GRADIENT = 0.01, 1.0
_FIRST_DEVIATION = 0.4


@dataclass(frozen=True)
class Fitting(Checked):
    """The people are scored in `folds`. Each fit takes at most `steps`, at the rate `lr`."""

    seed: Annotated[int, Within(0, LARGEST_SEED)] = 0
    folds: Annotated[int, Within(2, 100)] = 2
    steps: Annotated[int, Within(1, 10**7)] = 3000
    lr: Annotated[float, Within(0, above=True)] = 0.02
    removals: bool = True  # whether the leaky gate is also fitted without each parameter


class Descent(NamedTuple):
    """The best `weights`, and the loss per trial at each step that was checked."""

    weights: Weights
    curve: dict[int, float]
    converged: bool


def first_weights(lessons: Lessons) -> Weights:
    deviations = torch.full((2,), math.log(_FIRST_DEVIATION), dtype=torch.float64)
    return {**lessons.model.weights, DEVIATIONS: deviations}


def mean_loss(lessons: Lessons, weights: Weights, batches: list[Batch]) -> torch.Tensor:
    """Minus the log likelihood, per trial."""
    total = torch.cat([lessons.log_likelihood(weights, batch) for batch in batches]).sum()
    return -total / sum(len(batch.query) for batch in batches)


def weights_in_use(lessons: Lessons, weights: Weights, people: pd.Index) -> int:
    """How many of the model's weights are fitted, and have any effect on what it predicts."""
    leaves = {name: weights[name].clone().requires_grad_() for name in _free(lessons)}
    with torch.enable_grad():
        mean_loss(lessons, weights | leaves, lessons.steady(people)[:1]).backward()
    return sum(int(each.grad.count_nonzero()) for each in leaves.values() if each.grad is not None)


def _free(lessons: Lessons) -> list[str]:
    frozen = cast(Architecture, lessons.model.architecture).frozen()
    return [name for name in lessons.model.weights if name not in frozen]


def descend(lessons: Lessons, people: pd.Index, fitting: Fitting) -> Descent:
    """AdamW on most of the people. The others say when to stop, and which weights to keep."""
    rng = np.random.default_rng([fitting.seed, 1])
    aside = people[rng.permutation(len(people))[::_SET_ASIDE]]
    checked, batches = lessons.steady(aside), lessons.shuffled(people.difference(aside), rng)
    best, mean = first_weights(lessons), first_weights(lessons)
    free = {name: mean[name].clone().requires_grad_() for name in (*_free(lessons), DEVIATIONS)}
    optimiser = torch.optim.AdamW(free.values(), fitting.lr, weight_decay=_WEIGHT_DECAY)
    curve, gained = {0: mean_loss(lessons, mean, checked).item()}, 0
    with counting("Fitting", 1) as begin:
        left = 1.0
        for step in range(1, fitting.steps + 1):
            likely_end = min(max(gained + 2 * _PATIENCE, _USUAL_STEPS), fitting.steps)
            begin(piece := left / (likely_end - step + 1))
            left -= piece
            optimiser.zero_grad()
            with torch.enable_grad():
                mean_loss(lessons, mean | free, [next(batches)]).backward()
            torch.nn.utils.clip_grad_norm_(free.values(), _LARGEST_GRADIENT)
            optimiser.step()
            share = max(1 / _AVERAGED_OVER, 4 / (step + 3))
            mean = mean | {name: mean[name].lerp(free[name].detach(), share) for name in free}
            if step % _CHECK_EVERY and step < fitting.steps:
                continue
            loss = mean_loss(lessons, mean, checked).item()
            best = mean if loss < min(curve.values()) else best
            gained = step if loss < curve[gained] - _LEAST_GAIN else gained
            curve[step] = loss
            if step - gained >= _PATIENCE:
                return Descent(best, curve, True)
    return Descent(best, curve, False)
