"""What a person's times owe to speed, practice and fatigue, which no model of the task knows."""

import numpy as np
import pandas as pd

SITTING = ["participant", "session", "file"]


def places(trials: pd.DataFrame) -> pd.Series:
    """Counts each sitting's trials, from 1."""
    return trials.groupby(SITTING).cumcount() + 1.0


def trends(sitting: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Trials by three curves that span a sitting's mean, practice (the place's log) and fatigue.

    Within each sitting they are orthonormal, or else 0.
    """
    curves: list[np.ndarray] = []
    for curve in np.ones(len(place)), np.log(place), place:
        left = curve - sum(each * np.bincount(sitting, each * curve)[sitting] for each in curves)
        norm = np.sqrt(np.bincount(sitting, left**2))[sitting]
        curves.append(left / np.where(norm > 1e-6, norm, np.inf))
    return np.column_stack(curves)
