"""The cells of the design, and each cost as weights on their effects.

Which trials fall in a cell is partly chance: one cell may hold more register switches than
another. So the effects of all cells are fitted together, and each cost is adjusted for the rest.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

MATCHES = "same", "different"
TRANSITIONS = "repeat", "switch"
FACTORS = {"trial_type": ("reference", "comparison"), "transition": TRANSITIONS, "match": MATCHES}
MAIN_CELLS = list(product(*FACTORS.values()))
_OR_UNKNOWN = *TRANSITIONS, ""
_CELLS = MAIN_CELLS + list(product(("register", "response"), _OR_UNKNOWN, MATCHES))
# A trial's kind is the three cells that it is in.
KINDS = [
    (main, ("register", register, main[2]), ("response", response, main[2]))
    for main, register, response in product(MAIN_CELLS, _OR_UNKNOWN, _OR_UNKNOWN)
]
IN_CELL = np.array([[cell in kind for cell in _CELLS] for kind in KINDS], dtype=float)
IN_MAIN_CELL = IN_CELL[:, : len(MAIN_CELLS)]


def _cell(kind: str, transition: str, match: str) -> np.ndarray:
    return np.eye(len(_CELLS))[_CELLS.index((kind, transition, match))]


def _mean(kind: str, transition: str) -> np.ndarray:
    return (_cell(kind, transition, "same") + _cell(kind, transition, "different")) / 2


def _mismatch(kind: str) -> np.ndarray:
    return _cell(kind, "repeat", "different") - _cell(kind, "repeat", "same")


COSTS = {
    "opening": _mean("reference", "switch") - _mean("reference", "repeat"),
    "closing": _mean("comparison", "switch") - _mean("comparison", "repeat"),
    "updating": _mean("reference", "repeat") - _mean("comparison", "repeat"),
    "substitution": _mismatch("reference") - _mismatch("comparison"),
    "register_switch": _mean("register", "switch") - _mean("register", "repeat"),
    "response_switch": _mean("response", "switch") - _mean("response", "repeat"),
}
MAIN_COSTS = list(COSTS)[:4]


class Design(NamedTuple):
    """A regression: `columns` is kinds by the cells that are fitted, and `weights` rows by them."""

    columns: np.ndarray
    weights: np.ndarray


ADJUSTED = Design(IN_CELL, np.array(list(COSTS.values())))
# As articles report them: the four costs from the main cells' means alone, and then those means.
MAIN_WEIGHTS = ADJUSTED.weights[: len(MAIN_COSTS), : len(MAIN_CELLS)]
UNADJUSTED = Design(IN_MAIN_CELL, np.vstack([MAIN_WEIGHTS, np.eye(len(MAIN_CELLS))]))


def cells_of(trials: pd.DataFrame) -> np.ndarray:
    """Each trial's place in `MAIN_CELLS`, or -1 if it has none."""
    comparison, switch = trials["trial_type"] == "comparison", trials["transition"] == "switch"
    cells = 4 * comparison + 2 * switch + (trials["match"] == "different")
    return np.where((trials["transition"] == "") | (trials["match"] == ""), -1, cells)


def kinds_of(trials: pd.DataFrame) -> np.ndarray:
    """Each trial's place in `KINDS`. It is negative if the trial has no cell."""
    kinds = cells_of(trials)
    for name in "register_transition", "response_transition":
        kinds = len(_OR_UNKNOWN) * kinds + pd.Index(_OR_UNKNOWN).get_indexer(trials[name])
    return kinds
