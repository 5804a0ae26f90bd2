"""One setting's part of a study's results."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from gatescope.findings.results import Results
from gatescope.paper.seeds import how_typical
from gatescope.reports.examples import story
from gatescope.reports.measures import marker_chance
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
        return "best on dev" if self.typical is None else "typical"

    @property
    def why_featured(self) -> str:
        if self.typical is None:
            return f"Seed {self.analysed} did best on dev."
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
