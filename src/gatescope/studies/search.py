"""A search: every setting trains a few seeds, and their dev results pick one to go on with."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.studies.run import Run


def search_table(runs: Mapping[str, Sequence[Run]]) -> pd.DataFrame:
    """Dev results alone: a search never sees test data or markers."""
    return pd.DataFrame(
        {"setting": label} | run.summary() for label, group in runs.items() for run in group
    )


def choose_setting(search: pd.DataFrame, like: tuple[float, float] | None) -> str:
    """The best mean dev accuracy, then loss; or the mean and deviation nearest to `like`."""
    whole = search.groupby("setting", sort=False).filter(lambda runs: (runs["failure"] == "").all())
    if whole.empty:
        raise GatescopeError(f"every setting of the search failed: {search['failure'].max()}")
    groups = whole.groupby("setting", sort=False)
    mean, deviation = groups["dev_accuracy"].mean(), groups["dev_accuracy"].std().fillna(0)
    distance = np.hypot(mean - like[0], deviation - like[1]) if like else 1 - mean
    ranks = pd.DataFrame({"distance": distance, "loss": groups["dev_loss"].mean()})
    return str(ranks.sort_values(["distance", "loss"], kind="stable").index[0])
