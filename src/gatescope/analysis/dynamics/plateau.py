"""How long a run stays on its plateau."""

import numpy as np
import pandas as pd

from gatescope.analysis.base import Detailed, FinishedRun
from gatescope.analysis.scores import base_rate_loss
from gatescope.statistics.seeds import censored_median

# Heuristics that count stores, in any order, come down to about twice this.
OVER_AT = 0.2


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


class Plateau(Detailed):
    name, tables = "plateau", ("plateau",)

    def measure(self, run: FinishedRun) -> pd.DataFrame:
        end = plateau_end(run.curve, base_rate_loss(run.model.split("dev")))
        return pd.DataFrame([{"end": end, "epochs": run.curve["epoch"].max()}])
