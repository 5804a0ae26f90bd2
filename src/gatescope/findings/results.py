"""What a study found: tidy tables, and the settings and versions that made them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

SUMMARY = "_summary"


@dataclass(eq=False, repr=False)
class Results:
    """`settings` describes each setting by its label, and `analysed` gives its analysed seed.

    `study` holds the keys of the study file, if there was one. `made_by` names the tables
    of each analysis, and `reduced` those that have lost rows which can't be made again.
    `labels` has the label columns that were declared for a table.
    """

    name: str
    settings: dict[str, dict[str, Any]]
    analysed: dict[str, int]
    claims: list[dict[str, Any]]
    versions: dict[str, str]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    study: Mapping[str, Any] | None = None
    made_by: dict[str, list[str]] | None = None
    reduced: Collection[str] = ()
    labels: dict[str, list[str]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Results of {self.name!r}: tables {', '.join(self.tables)}>"

    @property
    def is_drawn(self) -> bool:
        """Whether each seed drew its setting at random."""
        return bool(self.study and self.study.get("draw"))

    @property
    def has_several_tasks(self) -> bool:
        """Whether the settings differ in their task, and so in their test sequences."""
        tasks = [each["task"] for each in self.settings.values()]
        return any(task != tasks[0] for task in tasks)

    def of_setting(self, label: str) -> dict[str, pd.DataFrame]:
        return self.by_setting().get(label, {})

    def by_setting(self) -> dict[str, dict[str, pd.DataFrame]]:
        """Each setting's rows, of the tables in which it has any."""
        found: dict[str, dict[str, pd.DataFrame]] = {label: {} for label in self.settings}
        for name, table in self.tables.items():
            for label, rows in table.groupby("setting", sort=False) if "setting" in table else ():
                found.setdefault(label, {})[name] = rows
        return found
