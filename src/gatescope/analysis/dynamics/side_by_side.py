"""A study's settings on the measures that any kind of subject has, with intervals over seeds."""

import pandas as pd

from gatescope.statistics import Estimate, Tables, as_table
from gatescope.statistics.seeds import UNIT, censored_median, seed_mean, seed_share


def side_by_side(tables: Tables) -> pd.DataFrame:
    """A row per setting and measure, from a study with the `learning` analysis."""
    found = []
    for label in tables["learning"]["setting"].unique():
        own = {name: table[table["setting"] == label] for name, table in tables.items()}
        found.append(as_table(_measures(own)).assign(setting=label))
    return pd.concat(found, ignore_index=True)


def _measures(tables: Tables) -> dict[str, Estimate]:
    """A seed that failed, like one that ran out of epochs, never reached the criterion."""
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
