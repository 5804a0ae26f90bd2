"""How soon and how suddenly runs learnt, on scales that any kind of learner can share."""

import numpy as np
import pandas as pd

from gatescope.analysis.scores import baselines
from gatescope.statistics import Estimate, Tables, as_table
from gatescope.statistics.seeds import UNIT, censored_median, seed_mean, seed_share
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


def side_by_side(tables: Tables) -> pd.DataFrame:
    """A row per setting and measure, with intervals over seeds, from a study with `learning`."""
    found = []
    for label in tables["learning"]["setting"].unique():
        own = {name: table[table["setting"] == label] for name, table in tables.items()}
        found.append(as_table(_measures(own)).assign(setting=label))
    return pd.concat(found, ignore_index=True)


def _measures(tables: Tables) -> dict[str, Estimate]:
    """One setting's measures. A seed that failed, or ran out of epochs, missed the criterion."""
    runs = tables["runs"].set_index("seed")
    learnt = tables["learning"].set_index("seed").reindex(runs.index)
    per_epoch = (
        tables["settings"]["training.sequences"].item() * learnt["trials_per_sequence"].max()
    )
    *epochs, seeds = censored_median(learnt["criterion"].to_numpy())
    value, low, high = (each * per_epoch for each in epochs)
    found = {
        "accuracy": seed_mean(runs["accuracy"].dropna().to_numpy(), UNIT),
        "reached_criterion": seed_share(learnt["criterion"].notna().to_numpy()),
        "trials_to_criterion": Estimate(value, low, high, seeds),
        "rise": censored_median(learnt["rise"].dropna().to_numpy()),
    }
    for name in "audit", "lures":
        for measure, rows in tables[name].groupby("measure", sort=False) if name in tables else ():
            found.setdefault(str(measure), seed_mean(rows["value"].dropna().to_numpy(), UNIT))
    return found
