"""A study's results as the report reads them: by setting, with their gating and chance levels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from gatescope.findings.results import Results
from gatescope.paper.claims import GATES
from gatescope.paper.readings import DEFAULT
from gatescope.paper.seeds import MARKERS, how_typical
from gatescope.reports.examples import story
from gatescope.statistics import Tables
from gatescope.tasks import Task


@dataclass(frozen=True)
class Shelf:
    """Where a setting's models are saved, and how much of the page its explorer may take.

    With `replays`, a few epochs may be trained again to see a transition more finely.
    """

    folder: Path
    room: int
    replays: bool


@dataclass(frozen=True, eq=False)
class View:
    """`tables` holds only those with rows, and `analysed` is None if every seed failed.

    `described` has the setting's sections. `task` is None if it is a user's, and was not named.
    """

    label: str
    tables: Tables
    claims: list[dict[str, Any]]
    analysed: int | None
    described: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    task: Task | None = None
    shelf: Shelf | None = None

    @property
    def is_transformer(self) -> bool:
        return self.described.get("model", {}).get("kind") == "transformer"

    @cached_property
    def story(self) -> pd.DataFrame:
        """The task's example, which the opening and Fig. 2 share."""
        return story(self.task) if self.task else pd.DataFrame()

    @property
    def runs(self) -> pd.DataFrame:
        return self.tables["runs"]

    @property
    def accuracy(self) -> pd.Series:
        """Test accuracy by seed, for the seeds that were scored."""
        return self.runs.set_index("seed")["accuracy"].dropna().astype(float)

    @property
    def perfect(self) -> int:
        return int((self.accuracy == 1).sum())

    @property
    def marker_chance(self) -> float:
        """What one fixed answer scores in a marker. With no audit to say, what a guess scores."""
        found = marker_chance(self.tables)
        return 1 / len(self.task.answers) if pd.isna(found) and self.task else found

    @property
    def audit_verdicts(self) -> dict[int, str]:
        audit = self.tables.get("audit")
        return {} if audit is None else dict(zip(audit["seed"], audit["verdict"], strict=True))

    @cached_property
    def typical(self) -> int | None:
        """The typical perfect seed, where the claims were measured and a seed is perfect."""
        seeds = self.tables.get("seeds", pd.DataFrame({"seed": [], "typical": False}))
        return next(map(int, seeds.loc[seeds["typical"], "seed"]), None)

    @property
    def featured(self) -> int | None:
        """The seed that is shown up close: the typical one, or else the best on dev."""
        return self.analysed if self.typical is None else self.typical

    @property
    def featured_as(self) -> str:
        return "analysed" if self.typical is None else "typical"

    @property
    def why_featured(self) -> str:
        if self.typical is None:
            return f"Seed {self.analysed} did best on dev, and is the analysed one."
        return how_typical(self.tables["seeds"])

    def of_featured(self, name: str) -> pd.DataFrame:
        """The featured model's rows of a table; empty if there are none."""
        table = self.tables.get(name)
        return pd.DataFrame() if table is None else table[table["seed"] == self.featured]


def views(results: Results) -> list[View]:
    """The settings that were run in full. Those that a search turned down have no runs."""
    by_setting = results.by_setting()
    return [
        View(
            label,
            tables,
            [claim for claim in results.claims if claim["setting"] == label],
            results.analysed.get(label),
            results.settings[label],
        )
        for label in results.settings
        if "runs" in (tables := by_setting[label])
    ]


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
