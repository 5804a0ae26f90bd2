"""From a margin to a time or an error: fitted on some people, and predicted for the others."""

from itertools import product
from typing import NamedTuple

import numpy as np

from gatescope.people.likeness import diffusion

FOLDS = 5
# The strength of the evidence on a typical trial, and what one deviation of the margin adds to it.
_TYPICAL, _GAINS = np.transpose(list(product((1, 2, 4), (0.125, 0.25, 0.5, 1, 2))))
_ROUNDING = 1e-4


class Folds(NamedTuple):
    """A fold has some people's trials on some part of their lists.

    It is predicted from the folds that are `apart` from it: other people, on other trials.
    """

    of_trial: np.ndarray
    apart: np.ndarray

    @classmethod
    def of(cls, by_person: np.ndarray, by_list: np.ndarray) -> "Folds":
        pairs, of_trial = np.unique(by_person * FOLDS + by_list, return_inverse=True)
        people, lists = np.divmod(pairs, FOLDS)
        return cls(of_trial, (people[:, None] != people) & (lists[:, None] != lists))


def standardised(margin: np.ndarray) -> np.ndarray:
    """A margin that varies by rounding alone does not vary."""
    if margin.std() <= _ROUNDING * max(np.abs(margin).mean(), 1e-3):
        return np.zeros(len(margin))
    return (margin - margin.mean()) / margin.std()


def curves(measure: str, margin: np.ndarray) -> np.ndarray:
    """Trials by the links to choose among. In each, a larger margin is faster, or errs less."""
    strength = _TYPICAL + _GAINS * margin[:, None]
    if measure == "errors":
        return diffusion.error_rate(strength)
    # Below 0 the time would fall again, and a margin that runs against people could score.
    return np.log(diffusion.decision_time(strength.clip(0)))


def held_out(columns: np.ndarray, observed: np.ndarray, folds: Folds, plain: int) -> np.ndarray:
    """Folds by columns: the weights, by least squares on the folds apart. All are centred already.

    The first `plain` columns all get a weight. The rest are links, of which only the best does,
    and not a negative one.
    """
    both = np.column_stack([columns, observed])
    blocks = (both[folds.of_trial == each] for each in range(len(folds.apart)))
    products = np.array([block.T @ block for block in blocks])
    return np.array([_weights(products[others].sum(0), plain) for others in folds.apart])


def _weights(products: np.ndarray, plain: int) -> np.ndarray:
    on_plain = np.linalg.pinv(products[:plain, :plain], 1e-10) @ products[:plain, plain:]
    left = products[plain:, plain:] - products[plain:, :plain] @ on_plain
    weights = np.r_[on_plain[:, -1], np.zeros(len(left) - 1)]
    variance, covariance = left.diagonal()[:-1], left[-1, :-1].clip(0)
    # What the plain columns leave of a link may be rounding alone.
    varies = variance > 1e-9 * products.diagonal()[plain:-1] + 1e-12
    slopes = np.divide(covariance, variance, out=np.zeros(len(variance)), where=varies)
    if slopes.any():
        best = int((slopes * covariance).argmax())
        weights[:plain] -= slopes[best] * on_plain[:, best]
        weights[plain + best] = slopes[best]
    return weights
