"""A trial's history, and what predicts behaviour from it with no network."""

import numpy as np
import pandas as pd

from gatescope.people.contrasts import cells_of
from gatescope.people.seen import Seen

TOGETHER = "all three"


def histories(seen: Seen, rows: np.ndarray, length: int) -> np.ndarray:
    """Such as `C= R! > R different`: oldest first, and then the trial's own type and answer.

    R is a reference trial and C a comparison. An earlier one showed the same symbol (=) or
    another (!), and `'` marks one that was about another register.
    """
    kind = np.where(seen.is_reference, "R", "C").astype(object)
    text = "> " + kind[rows] + " " + seen.trials["match"].to_numpy(dtype=object)[rows]
    for before in (rows - back for back in range(1, length)):
        symbol = np.where(seen.symbol[before] == seen.symbol[rows], "= ", "! ").astype(object)
        register = np.where(seen.register[before] == seen.register[rows], "", "'").astype(object)
        text = kind[before] + register + symbol + text
    return text


def baselines(seen: Seen, rows: np.ndarray) -> dict[str, np.ndarray]:
    """For each, trials by its cells, with 1 in the trial's own."""
    trials = seen.trials.iloc[rows]
    repeats = pd.factorize(trials["response_transition"])[0]
    for each in seen.symbol, seen.register:
        repeats = 2 * repeats + (each[rows] == each[rows - 1])
    cells = {
        "right answer": seen.is_same[rows],
        "eight cells": cells_of(trials),
        "repetitions": repeats,
    }
    found = {name: pd.get_dummies(each).to_numpy(dtype=float) for name, each in cells.items()}
    return found | {TOGETHER: np.hstack(list(found.values()))}
