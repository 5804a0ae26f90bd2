"""Least squares on the kinds of trial, for many people or sequences at once."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gatescope.people.costs.contrasts import KINDS, Design, kinds_of

_DIGITS = 10  # beyond these, an effect is the rounding of the fit


class Sums(NamedTuple):
    """Groups, which are people or sequences, by kinds of trial."""

    n: np.ndarray
    total: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, trials: pd.DataFrame, values: ArrayLike, group: ArrayLike, groups: int) -> "Sums":
        kinds = kinds_of(trials)
        bins = (np.asarray(group, dtype=int) * len(KINDS) + kinds)[kinds >= 0]
        x, size = np.asarray(values, dtype=float)[kinds >= 0], groups * len(KINDS)
        sums = (np.bincount(bins, x**power, size).astype(float) for power in range(3))
        return cls(*(each.reshape(groups, len(KINDS)) for each in sums))

    def pooled(self) -> "Sums":
        return Sums(*(each.sum(0, keepdims=True) for each in self))


class Regression(NamedTuple):
    """The first axis is the groups, and the others are as noted."""

    value: np.ndarray  # the design's rows; NaN where a group's trials cannot tell one apart
    n: np.ndarray  # rows: the trials in its cells
    weight: np.ndarray  # rows by kinds: how much one trial counts toward the value
    fitted: np.ndarray  # kinds
    free: np.ndarray  # kinds: the share of a trial's noise that its residual keeps


def regression(n: np.ndarray, total: np.ndarray, design: Design) -> Regression:
    """Fits each group's trials, from their number and their total in each kind."""
    columns, weights = design
    products = (columns.T * n[:, None]) @ columns
    solution = np.linalg.pinv(products, 1e-10, hermitian=True) @ columns.T
    weight = (weights @ solution) * (n > 0)[:, None]
    # Cells may be empty, or always go together. Then a row's weights cannot be reproduced.
    known = np.abs((weight * n[:, None]) @ columns - weights).max(-1) < 1e-6
    weight *= known[..., None]
    value = np.einsum("grk,gk->gr", weight, total).round(_DIGITS) + 0.0
    return Regression(
        np.where(known, value, np.nan),
        n @ (columns @ np.abs(weights).T > 0),
        weight,
        np.einsum("gck,gk->gc", solution, total) @ columns.T,
        1 - np.einsum("kc,gck->gk", columns, solution),
    )
