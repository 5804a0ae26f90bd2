"""One setting's tables: its runs' rows joined, and then summed up over seeds."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from gatescope.analysis.base import Analysis, Detailed
from gatescope.analysis.scores import Scores
from gatescope.errors import GatescopeError
from gatescope.own_code import explain
from gatescope.statistics.tidy import over_seeds
from gatescope.studies.analyses import ANALYSES, DRAWN
from gatescope.studies.earlier import LEFT_OUT, Earlier
from gatescope.studies.kept import Found
from gatescope.studies.measuring import FAILED, as_tables
from gatescope.studies.plan import versions
from gatescope.studies.results import SUMMARY
from gatescope.studies.run import Run
from gatescope.studies.run_folder import flatten

SCORES = Scores()


class SettingTables:
    """One setting's tables. `made_by` gathers which analysis gave which."""

    def __init__(self, runs: Sequence[Run], made_by: dict[str, list[str]]) -> None:
        self._runs, self._made_by = runs, made_by
        self._tables: dict[str, pd.DataFrame] = {}
        self._unmeasured: list[dict[str, Any]] = []

    def make(
        self, label: str, analyses: Sequence[Analysis], found: Found, earlier: Earlier
    ) -> dict[str, pd.DataFrame]:
        tables, measured = self._tables, self._measured([SCORES, *analyses], found)
        tables |= self._always(measured.pop("scores", pd.DataFrame(columns=["seed", "accuracy"])))
        tables |= measured
        self._unmeasured += earlier.carry(label, tables)
        for analysis in analyses:
            if any(found[run][analysis.name].tables for run in self._runs if not run.failure):
                self._summarise(analysis)
        # The package's summaries can be made again from the rows that were carried over.
        for each in map(ANALYSES.get, earlier.made_by):
            if isinstance(each, Detailed) and each.tables[0] in tables:
                self._summarise(each)
        for name in [name for name in tables if name not in DRAWN and "seed" in tables[name]]:
            tables.setdefault(name + SUMMARY, over_seeds(tables[name]))
        if self._unmeasured:
            tables["unmeasured"] = pd.DataFrame(self._unmeasured).astype({"seed": "Int64"})
        return {name: table for name, table in tables.items() if len(table)}

    def _always(self, scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
        runs, setting = self._runs, self._runs[0].setting
        made_with = {"trained_with": runs[0].versions, "analysed_with": versions()}
        curves = pd.concat({run.seed: run.curve for run in runs}, names=["seed", None])
        return {
            "settings": pd.DataFrame([flatten(setting.describe() | made_with)]),
            "runs": pd.DataFrame([run.summary() for run in runs]).merge(scores, "left", on="seed"),
            **SCORES.controls(setting.untrained()),
            "curves": curves.reset_index(0).reset_index(drop=True),
        }

    def _measured(self, analyses: Sequence[Analysis], found: Found) -> dict[str, pd.DataFrame]:
        parts: dict[str, list[pa.Table]] = {}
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
        return {name: _one_table(each) for name, each in parts.items()}

    def _summarise(self, analysis: Analysis) -> None:
        copies = {name: table.copy() for name, table in self._tables.items()}
        try:
            made = as_tables(analysis, analysis.summarise(copies))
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
        return None

    def _lacks(self, seed: int | None, analysis: Analysis, outcome: str, reason: str) -> None:
        row = {"seed": seed, "analysis": analysis.name, "outcome": outcome, "reason": reason}
        self._unmeasured.append(row)


def _one_table(parts: Sequence[pa.Table]) -> pd.DataFrame:
    try:
        return pa.concat_tables(parts, promote_options="permissive").to_pandas(use_threads=False)
    except pa.ArrowException:  # a column is text in one seed, and numbers or gaps in another
        return pd.concat([each.to_pandas() for each in parts], ignore_index=True)
