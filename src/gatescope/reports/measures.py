"""Small tables that several figures and sections derive from a study's."""

import pandas as pd

from gatescope.analysis.gating.tracking import OWN
from gatescope.paper.readings import DEFAULT
from gatescope.statistics import Tables

MOST_DRAWN = 60  # seeds in a figure that gives each a panel or a row
GATES = ("input_gating", "output_gating")
PAPER_MARKERS = ("input_gating", "role_addressing", "output_gating")
_NOT_MARKERS = ("setting", "seed", "step", "epoch", "loss", "dev_accuracy", "dev_loss")


def tracked_markers(curves: pd.DataFrame) -> list[str]:
    columns = curves.select_dtypes("number").dropna(axis=1, how="all")
    return [name for name in columns if name not in _NOT_MARKERS and not name.startswith(OWN)]


def marker_scores(tables: Tables) -> pd.DataFrame:
    """Final scores on test: a row per setting and seed, and a column per marker."""
    if "audit" in tables:
        rows = tables["audit"].query("measure != 'accuracy'")
    elif "evidence" in tables:
        rows = tables["evidence"]
        rows = rows[(rows["reading"] == DEFAULT) & rows["measure"].isin(PAPER_MARKERS)]
    else:
        rows = pd.DataFrame(columns=["setting", "seed", "measure", "value"])
    wide = rows.pivot(index=["setting", "seed"], columns="measure", values="value")
    return wide[list(rows["measure"].unique())].rename_axis(columns=None)


def gating_table(tables: Tables) -> pd.DataFrame:
    """Each seed's test accuracy and `gating`, the mean of the markers that `markers` names.

    Those are input and output gating, as in the paper, or all markers of a task without both.
    """
    rows = []
    accuracy = tables["runs"].set_index(["setting", "seed"])["accuracy"]
    scores = marker_scores(tables)
    for key in accuracy.dropna().index.intersection(scores.index, sort=False):
        found = scores.loc[key].dropna()
        used = list(GATES if set(GATES) <= set(found.index) else found.index)
        if used:
            rows.append((*key, accuracy[key], found[used].mean(), " and ".join(used)))
    return pd.DataFrame(rows, columns=["setting", "seed", "accuracy", "gating", "markers"])
