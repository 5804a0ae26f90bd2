"""One setting's tables: its runs' rows joined, and then summed up over seeds."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from gatescope.analysis.base import Analysis, Detailed
from gatescope.errors import GatescopeError
from gatescope.findings.analyses import ANALYSES, DRAWN, SCORES, needs_first
from gatescope.findings.results import SUMMARY
from gatescope.own_code import explain
from gatescope.settings import flatten
from gatescope.statistics import Tables
from gatescope.statistics.tidy import over_seeds
from gatescope.studies.analysis_cache import Found
from gatescope.studies.carried_tables import LEFT_OUT, CarriedTables
from gatescope.studies.measuring import FAILED, as_tables, unpacked
from gatescope.studies.run import Run
from gatescope.versions import versions


class SettingTables:
    """One setting's tables. `made_by` gathers which analysis gave which, and `labels` theirs."""

    def __init__(
        self,
        label: str,
        runs: Sequence[Run],
        made_by: dict[str, list[str]],
        labels: dict[str, list[str]],
        earlier: CarriedTables,
    ) -> None:
        self.label, self._runs, self._made_by, self._earlier = label, runs, made_by, earlier
        self._labels = labels
        self._tables: dict[str, pd.DataFrame] = {}
        self._averaged: dict[str, pd.DataFrame] = {}
        self._unmeasured: list[dict[str, Any]] = []

    def add(self, analyses: Sequence[Analysis], found: Found) -> None:
        tables, measured = self._tables, self._measured([SCORES, *analyses], found)
        tables |= self._always(measured.pop("scores", pd.DataFrame(columns=["seed", "accuracy"])))
        tables |= measured
        self._earlier.carry(self.label, tables, drawn=True)
        # The package's summaries can be made again from the rows that were carried over.
        for each in (*analyses, *map(ANALYSES.get, self._earlier.made_by)):
            if isinstance(each, Detailed) and each.tables[0] in tables:
                self._summarise(each, tables)
        scored = [found[run] for run in self._runs if not run.failure]
        for each in needs_first(analyses):
            if not isinstance(each, Detailed) and any(own[each.name].tables for own in scored):
                # Copies, since a user's code may write to what it gets.
                self._summarise(each, {n: t.copy() for n, t in self._with_means().items()})

    def finish(self) -> dict[str, pd.DataFrame]:
        """Once every setting has had its analyses, and so all their tables' names are known."""
        self._earlier.carry(self.label, self._tables, drawn=False)
        tables = self._with_means()
        if rows := self._unmeasured + self._earlier.unmeasured(self.label, tables["runs"]):
            tables["unmeasured"] = pd.DataFrame(rows).astype({"seed": "Int64"})
        return {name: table for name, table in tables.items() if len(table)}

    def _with_means(self) -> dict[str, pd.DataFrame]:
        """A plain table is averaged once, unless an analysis gave a summary of that name."""
        for name, table in self._tables.items():
            if name not in DRAWN and "seed" in table and name + SUMMARY not in self._averaged:
                self._averaged[name + SUMMARY] = over_seeds(table, self._labels.get(name, ()))
        return self._tables | {n: t for n, t in self._averaged.items() if n not in self._tables}

    def _always(self, scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
        runs, setting = self._runs, self._runs[0].setting
        made_with = {"trained_with": runs[0].versions, "analysed_with": versions()}
        curves = pd.concat({run.seed: run.curve for run in runs}, names=["seed", None])
        ended = pd.DataFrame([run.summary() | run.ending.criterion for run in runs])
        return {
            "settings": pd.DataFrame([flatten(setting.describe() | made_with)]),
            "runs": ended.merge(scores, "left", on="seed"),
            **SCORES.controls(setting.untrained()),
            "curves": curves.reset_index(0).reset_index(drop=True),
        }

    def _measured(self, analyses: Sequence[Analysis], found: Found) -> dict[str, pd.DataFrame]:
        parts: dict[str, list[bytes]] = {}
        for run in self._runs:
            for analysis in () if run.failure else analyses:
                measured = found[run][analysis.name]
                outcome, reason = measured.outcome, measured.reason
                if taken := self._claim(analysis, measured.tables):
                    outcome, reason = FAILED, taken
                if outcome:
                    self._lacks(run.seed, analysis, outcome, reason)
                for name, table in () if outcome else measured.tables.items():
                    parts.setdefault(name, []).append(table)
        return {name: unpacked(each) for name, each in parts.items()}

    def _summarise(self, analysis: Analysis, tables: Tables) -> None:
        try:
            made = as_tables(analysis, analysis.summarise(tables))
            if isinstance(analysis, Detailed):
                made |= analysis.controls(self._runs[0].setting.untrained())
            elif again := made.keys() & self._tables.keys():
                raise GatescopeError(f"there is a table {min(again)} already: give it another name")
            if taken := self._claim(analysis, made):
                raise GatescopeError(taken)
        except Exception as error:
            outcome = FAILED if analysis.name in self._made_by else LEFT_OUT
            self._lacks(None, analysis, outcome, f"over seeds, {explain(error)}")
        else:
            self._tables |= made

    def _claim(self, analysis: Analysis, names: Iterable[str]) -> str | None:
        """Notes that the analysis gives these tables, unless one is another's: then says so."""
        if (own := self._made_by.get(analysis.name)) is None:
            return None
        for name in [name for name in names if name not in own]:
            if name not in DRAWN and (other := [n for n, t in self._made_by.items() if name in t]):
                return f"the analysis {other[0]} has a table {name} too: give it another name"
            own.append(name)
            self._labels[name] = list(analysis.label_columns)
        return None

    def _lacks(self, seed: int | None, analysis: Analysis, outcome: str, reason: str) -> None:
        row = {"seed": seed, "analysis": analysis.name, "outcome": outcome, "reason": reason}
        self._unmeasured.append(row)
