"""From a margin to a time or an error, by the diffusion model.

It has unit noise, and starts midway between the right and the wrong bound. Its means depend on
`strength`: the drift times the distance between the bounds. That is also the log odds of a right
answer, as a network's margin is.
"""

from itertools import product

import numpy as np
from scipy.special import expit

# The strength of the evidence on a typical trial, and what one deviation of the margin adds to it.
_TYPICAL, _GAINS = np.transpose(list(product((1, 2, 4), (0.125, 0.25, 0.5, 1, 2))))
_ROUNDING = 1e-4
_STEP_SECONDS = 0.002
_OVERSHOOT = 0.5826  # by so many steps' deviations, on average, a walk in steps passes its bound


def standardised(margin: np.ndarray) -> np.ndarray:
    """The margin in deviations from its mean. One that varies by rounding alone does not vary."""
    if margin.std() <= _ROUNDING * max(np.abs(margin).mean(), 1e-3):
        return np.zeros(len(margin))
    return (margin - margin.mean()) / margin.std()


def curves(measure: str, margin: np.ndarray) -> np.ndarray:
    """Trials by the links to choose among. In each, a larger margin is faster, or errs less."""
    strength = _TYPICAL + _GAINS * margin[:, None]
    if measure == "errors":
        return error_rate(strength)
    # Below 0 the time would fall again, and a margin that runs against people could score.
    return np.log(decision_time(strength.clip(0)))


def error_rate(strength: np.ndarray) -> np.ndarray:
    return expit(-strength)


def decision_time(strength: np.ndarray) -> np.ndarray:
    """The mean, in seconds, for bounds that are 1 apart. It grows with their distance squared."""
    strength = np.maximum(np.abs(strength), 1e-6)
    return np.tanh(strength / 2) / (2 * strength)


def walk(
    drift: np.ndarray, distance: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One decision for each drift: its seconds, and whether it was right."""
    noise = np.sqrt(_STEP_SECONDS)
    seconds, right = np.empty(len(drift)), np.empty(len(drift), dtype=bool)
    rows, evidence, now = np.arange(len(drift)), np.zeros(len(drift)), 0.0
    while len(rows):
        now += _STEP_SECONDS
        evidence += drift[rows] * _STEP_SECONDS + noise * rng.standard_normal(len(rows))
        done = np.abs(evidence) >= distance / 2 - _OVERSHOOT * noise
        seconds[rows[done]], right[rows[done]] = now, evidence[done] > 0
        rows, evidence = rows[~done], evidence[~done]
    return seconds, right
