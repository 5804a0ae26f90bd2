"""The cells of the design, and each cost as weights on their effects.

Which trials fall in a cell is partly chance: one cell may hold more register switches than
another. So the effects of all cells are fitted together, and each cost is adjusted for the rest.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

# What people's data calls the task's tokens.
TERMS = {"store": "reference", "ignore": "comparison", "diff": "different"}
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


def _effect(kind: str, transition: str, same: float = 0.5, different: float = 0.5) -> np.ndarray:
    """Weights on a condition's `same` and `different` cells. The defaults give their mean."""
    weights: dict[tuple[str, ...], float]
    weights = {(kind, transition, "same"): same, (kind, transition, "different"): different}
    return np.array([weights.get(cell, 0.0) for cell in _CELLS])


COSTS = {
    "opening": _effect("reference", "switch") - _effect("reference", "repeat"),
    "closing": _effect("comparison", "switch") - _effect("comparison", "repeat"),
    "updating": _effect("reference", "repeat") - _effect("comparison", "repeat"),
    "substitution": _effect("reference", "repeat", -1, 1) - _effect("comparison", "repeat", -1, 1),
    "register_switch": _effect("register", "switch") - _effect("register", "repeat"),
    "response_switch": _effect("response", "switch") - _effect("response", "repeat"),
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


def with_conditions(trials: pd.DataFrame) -> pd.DataFrame:
    """Adds `trial_type`, `match`, and what switched since the trial before, if a row `follows` it.

    The response is the one that was due: by the one given, an error would choose its own cell.
    """

    def transition(column: str) -> np.ndarray:
        now, before = trials[column], trials[column].shift()
        known = trials["follows"] & (now != "") & (before != "")
        return np.where(known, np.where(now == before, *TRANSITIONS), "")

    return trials.assign(
        trial_type=trials["instruction"].replace(TERMS),
        match=trials["answer"].replace(TERMS),
        transition=transition("instruction"),
        register_transition=transition("register"),
        response_transition=transition("answer"),
    )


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
