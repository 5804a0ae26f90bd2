"""Gating scores and chance levels, which several sections derive from a study's tables."""

import pandas as pd

from gatescope.paper.claims import GATES
from gatescope.paper.readings import DEFAULT
from gatescope.paper.seeds import MARKERS
from gatescope.statistics import Tables


def marker_scores(tables: Tables) -> pd.DataFrame:
    """Final scores on test: a row per setting and seed, and a column per marker."""
    if "audit" in tables:
        rows = tables["audit"].query("measure != 'accuracy'")
    elif "evidence" in tables:
        rows = tables["evidence"]
        rows = rows[(rows["reading"] == DEFAULT) & rows["measure"].isin(MARKERS)]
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


def by_gating(tables: Tables) -> pd.Series:
    """One setting's `gating` by seed, from the seed that gates most to the one that gates least.

    The mean of all markers settles a tie, and then the lower seed comes first.
    """
    table = gating_table(tables).set_index("seed")
    table["all"] = marker_scores(tables).droplevel("setting").mean(axis=1)
    return table.sort_values(["gating", "all", "seed"], ascending=[False, False, True])["gating"]


def chance(tables: Tables, measure: str) -> float:
    """What one fixed answer scores in accuracy or in a marker; NaN if that was not measured."""
    if measure == "accuracy" and "baselines" in tables:
        rows = tables["baselines"]
        return float(rows.loc[rows["measure"] == "majority_accuracy", "value"].mean())
    rows = tables.get("audit", pd.DataFrame(columns=["measure", "constant"]))
    return float(rows.loc[rows["measure"] == measure, "constant"].astype(float).mean())


def marker_chance(tables: Tables) -> float:
    """The markers' mean chance level, for a figure in which they share an axis."""
    found = [chance(tables, name) for name in marker_scores(tables)]
    return float(pd.Series(found, dtype=float).mean())


def accuracy_chance(tables: Tables) -> float:
    """Accuracy at chance. NaN if the settings' tasks differ in it by more than sampling would."""
    known = {name: tables[name] for name in ("baselines", "audit") if name in tables}
    levels = pd.Series(
        chance({name: rows[rows["setting"] == label] for name, rows in known.items()}, "accuracy")
        for label in tables["runs"]["setting"].unique()
    )
    return float(levels.mean() if levels.max() - levels.min() < 0.03 else "nan")
