"""How fast and how suddenly a run learnt, on scales that any kind of learner can share."""

import numpy as np
import pandas as pd

from gatescope.analysis.base import Detailed, FinishedRun
from gatescope.analysis.scores import baselines
from gatescope.tasks import Trials

CRITERION = 0.99
RISE = 0.1, 0.9  # as shares of the gap between the best baseline and 100%


def learning(curve: pd.DataFrame, dev: Trials) -> pd.DataFrame:
    """One row. `criterion` is the first check of dev accuracy at CRITERION, in epochs.

    `rise` is the time that accuracy took to cross RISE, as a share of the time until it had:
    near 0 for a sudden jump after a long wait. Each is NaN if the run never got there.
    """
    checks = curve.dropna(subset="dev_accuracy")
    epochs, accuracy = checks["epoch"].to_numpy(), checks["dev_accuracy"].to_numpy()
    floor = float(baselines(dev)["accuracy"].max())
    reached = epochs[accuracy >= CRITERION]
    row = {
        "criterion": reached[0] if len(reached) else np.nan,
        "rise": _rise(epochs, accuracy, *(floor + part * (1 - floor) for part in RISE)),
        "trials_per_sequence": len(dev) / len(dev.tokens),
    }
    return pd.DataFrame([row])


def _rise(epochs: np.ndarray, accuracy: np.ndarray, low: float, high: float) -> float:
    above = np.flatnonzero(accuracy >= high)
    below = np.flatnonzero(accuracy[: above[0]] <= low) if len(above) else above
    if not len(below):
        return np.nan
    start, end = (
        np.interp(level, accuracy[index : index + 2], epochs[index : index + 2])
        for level, index in ((low, below[-1]), (high, above[0] - 1))
    )
    return float((end - start) / end)


class Learning(Detailed):
    name, tables = "learning", ("learning",)

    def measure(self, run: FinishedRun) -> pd.DataFrame:
        return learning(run.curve, run.model.split("dev"))
