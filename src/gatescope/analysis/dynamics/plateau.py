"""When a run left the plateau on which its loss first rests."""

import numpy as np
import pandas as pd

from gatescope.analysis.base import FinishedRun
from gatescope.analysis.scores import base_rate_loss
from gatescope.statistics.seeds import censored_median

# Heuristics that count stores, in any order, come down to about twice this.
OVER_AT = 0.2


def plateau(run: FinishedRun) -> pd.DataFrame:
    """One row: when the run left its plateau, and how long it went on."""
    end = plateau_end(run.curve, base_rate_loss(run.model.split("dev")))
    return pd.DataFrame([{"end": end, "epochs": run.curve["epoch"].max()}])


def plateau_end(curve: pd.DataFrame, base_loss: float) -> float:
    """The first tracked epoch with a loss under OVER_AT of `base_loss`; NaN if there is none."""
    below = curve.loc[curve["loss"] < OVER_AT * base_loss, "epoch"] if "loss" in curve else []
    return float(min(below, default=np.nan))


def median_ends(table: pd.DataFrame) -> pd.DataFrame:
    """A row per setting. A run that never left its plateau is censored."""
    return pd.DataFrame(
        {"setting": setting}
        | censored_median(rows["end"].to_numpy(dtype=float))._asdict()
        | {"censored": int(rows["end"].isna().sum())}
        for setting, rows in table.groupby("setting", sort=False)
    )
