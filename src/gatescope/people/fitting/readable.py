"""The leaky gate's few weights: their exact optimum, and their intervals over people."""

import numpy as np
import pandas as pd
import torch
from scipy.optimize import OptimizeResult, minimize
from scipy.special import stdtrit
from torch import Tensor

from gatescope.models import Weights
from gatescope.models.kinds.leaky_gate import LOG_ODDS, LOG_TIME, PARAMETERS, SHARE
from gatescope.people.fitting.descent import Descent, mean_loss
from gatescope.people.fitting.lessons import DEVIATIONS, Lessons
from gatescope.statistics.bootstrap import TAIL

_UNITS = np.array([unit for unit, _ in PARAMETERS.values()])
_LIMITS = np.array([(0, 1) if unit == SHARE else (-30, 30) for unit in _UNITS] + [(-3, 0.5)] * 2)
# A change of this size matters about as much in each weight, which speeds the search.
_SIZES = np.array([3.0 if unit == LOG_ODDS else 0.6 for unit in _UNITS] + [10.0] * 2)
_NUDGE = 1e-4
_LEAST_CURVATURE = 1e-6  # a weight that the data say nothing of gets a wide interval


def solve(
    lessons: Lessons, people: pd.Index, first: Weights, steps: int, without: str = ""
) -> Descent:
    """L-BFGS on all of these people's trials. The weight `without` is held at 0.

    It first takes everybody to be alike. Else a poor early model makes people seem to differ
    widely, and the search can end with large weights that small personal factors make up for.
    Each of the two searches takes at most `steps`, and the curve has one after the other.
    """
    batches, limits, curve = lessons.steady(people), _LIMITS.copy(), dict[int, float]()
    limits[: len(PARAMETERS)][np.array(list(PARAMETERS)) == without] = 0

    def loss_and_slope(values: np.ndarray) -> tuple[float, np.ndarray]:
        leaf = torch.tensor(values, requires_grad=True)
        with torch.enable_grad():
            loss = mean_loss(lessons, _named(leaf * torch.tensor(_SIZES)), batches)
            curve[len(curve)] = loss.item()
            return loss.item(), torch.autograd.grad(loss, leaf)[0].numpy()

    def search(start: np.ndarray, limits: np.ndarray) -> OptimizeResult:
        scaled, bounds = start.clip(*limits.T) / _SIZES, limits / _SIZES[:, None]
        options = {"maxiter": steps, "maxcor": 30, "ftol": 1e-7}
        return minimize(
            loss_and_slope, scaled, method="L-BFGS-B", jac=True, bounds=bounds, options=options
        )

    own, start, alike = slice(len(PARAMETERS)), _flat(first), limits.copy()
    alike[own.stop :, 1] = alike[own.stop :, 0]
    start[own] = (search(start, alike).x * _SIZES)[own]
    found = search(start, limits)
    return Descent(_named(torch.tensor(found.x * _SIZES)), curve, bool(found.success))


def parameters(lessons: Lessons, people: pd.Index, weights: Weights, ms: float) -> pd.DataFrame:
    """Each weight with its 95% interval. Times are in milliseconds, for a trial that takes `ms`.

    The variance is the sandwich over people, and never less than the likelihood's own.
    """
    batches, values = lessons.steady(people), _flat(weights)

    def at(moved: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        leaf = torch.tensor(moved, requires_grad=True)
        with torch.enable_grad():
            each = torch.cat([lessons.log_likelihood(_named(leaf), batch) for batch in batches])
            return each.detach().numpy(), torch.autograd.grad(each.sum(), leaf)[0].numpy()

    ahead, behind = (
        [at(values + way * row) for row in np.eye(len(values))] for way in (_NUDGE, -_NUDGE)
    )
    slopes, curvature = (
        np.array([(a[part] - b[part]) / (2 * _NUDGE) for a, b in zip(ahead, behind, strict=True)])
        for part in range(2)
    )
    sizes, axes = np.linalg.eigh(-(curvature + curvature.T) / 2)
    inverse = axes / np.abs(sizes).clip(_LEAST_CURVATURE) @ axes.T
    owners = lessons.owners[pd.Index(lessons.owners).isin(people)]
    pulls = pd.DataFrame(slopes.T).groupby(owners).sum().to_numpy() @ inverse
    variance = np.maximum(len(people) * pulls.var(0, ddof=1), inverse.diagonal())
    half = stdtrit(len(people) - 1, 1 - TAIL) * np.sqrt(variance)
    found = np.array([values, values - half, values + half]).clip(*_LIMITS.T)[:, : len(PARAMETERS)]
    value, low, high = found * np.where(_UNITS == LOG_TIME, ms, 1)
    columns = {"parameter": list(PARAMETERS), "value": value, "low": low, "high": high}
    meanings = [meaning for _, meaning in PARAMETERS.values()]
    return pd.DataFrame(columns).assign(
        unit=np.where(_UNITS == LOG_TIME, "ms", _UNITS), meaning=meanings
    )


def _flat(weights: Weights) -> np.ndarray:
    return torch.cat([weights[name].cpu().double() for name in (*PARAMETERS, DEVIATIONS)]).numpy()


def _named(flat: Tensor) -> Weights:
    return dict(
        zip((*PARAMETERS, DEVIATIONS), flat.split([1] * len(PARAMETERS) + [2]), strict=True)
    )
