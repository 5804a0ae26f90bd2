"""From finished runs to results: each run is analysed, then each setting is summed up."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from gatescope.analysis.base import Analysis, Detailed
from gatescope.analysis.scores import Scores, analysed_seed
from gatescope.errors import GatescopeError, warn
from gatescope.own_code import explain
from gatescope.paper.verdicts import verdicts
from gatescope.statistics.tidy import over_seeds
from gatescope.studies.analyses import ANALYSES, DRAWN
from gatescope.studies.comparisons import comparisons, usual_pairs
from gatescope.studies.earlier import LEFT_OUT, Earlier
from gatescope.studies.kept import Found, analyse_runs
from gatescope.studies.measuring import FAILED, as_tables
from gatescope.studies.plan import versions
from gatescope.studies.progress import Bars
from gatescope.studies.results import SUMMARY, Results
from gatescope.studies.run import Run
from gatescope.studies.run_folder import flatten
from gatescope.studies.workers import Workers

_SCORES = Scores()


def tabulate(
    name: str,
    runs: Mapping[str, Sequence[Run]],
    analyses: Sequence[Analysis],
    workers: Workers,
    bars: Bars,
    last: Results | None = None,
    keep: bool = True,
) -> Results:
    """`last` holds the folder's results until now. Without `keep`, nothing is written."""
    trained = [run for group in runs.values() for run in group if not run.failure]
    found = analyse_runs(trained, [_SCORES, *analyses], workers, bars, keep)
    for run in trained:
        if (scores := found[run][_SCORES.name]).outcome:
            run.failure = f"its analysis failed with {scores.reason}"
            bars.say(f"{run.folder}: {run.failure}")
    earlier = Earlier(last, [each.name for each in analyses])
    described = {label: group[0].setting.describe() for label, group in runs.items()}
    results, parts = Results(name, described, {}, [], versions()), []
    made_by: dict[str, list[str]] = {each.name: [] for each in analyses}
    for label, group in runs.items():
        tables = _OfSetting(group, made_by).tables(label, analyses, found, earlier)
        if (seed := analysed_seed(tables["runs"].dropna(subset="accuracy"))) is not None:
            results.analysed[label] = seed
        if "verdicts" in tables:
            results.claims += [entry | {"setting": label} for entry in verdicts(tables)]
        parts += [(key, labelled(table, setting=label)) for key, table in tables.items()]
    results.tables = _joined(parts)
    lasting = {n: t for n, t in earlier.made_by.items() if results.tables.keys() & t}
    results.made_by = made_by | lasting
    if gone := [name for name, made in earlier.made_by.items() if made and name not in lasting]:
        bars.say(f"The tables of {', '.join(gone)} are of other runs now: see tables/earlier")
    if (lacks := results.tables.pop("unmeasured", None)) is not None and len(
        lacks := lacks[lacks["analysis"].isin(results.made_by)]
    ):
        results.tables["unmeasured"] = lacks.reset_index(drop=True)
    if len(compared := comparisons(results.tables, usual_pairs(list(results.analysed)))):
        results.tables["comparisons"] = compared
    _say_unmeasured(results, bars)
    return results


def labelled(table: pd.DataFrame, **labels: Any) -> pd.DataFrame:
    return table.assign(**labels)[[*labels, *table.columns]]


class _OfSetting:
    """One setting's tables. `made_by` gathers which analysis gave which."""

    def __init__(self, runs: Sequence[Run], made_by: dict[str, list[str]]) -> None:
        self._runs, self._made_by = runs, made_by
        self._tables: dict[str, pd.DataFrame] = {}
        self._unmeasured: list[dict[str, Any]] = []

    def tables(
        self, label: str, analyses: Sequence[Analysis], found: Found, earlier: Earlier
    ) -> dict[str, pd.DataFrame]:
        setting, tables = self._runs[0].setting, self._tables
        made_with = {"trained_with": self._runs[0].versions, "analysed_with": versions()}
        measured = self._measured([_SCORES, *analyses], found)
        scores = measured.pop("scores", pd.DataFrame(columns=["seed", "accuracy"]))
        summaries = pd.DataFrame([run.summary() for run in self._runs])
        curves = pd.concat({run.seed: run.curve for run in self._runs}, names=["seed", None])
        tables["settings"] = pd.DataFrame([flatten(setting.describe() | made_with)])
        tables["runs"] = summaries.merge(scores, "left", on="seed")
        tables |= _SCORES.controls(setting.untrained())
        tables |= {"curves": curves.reset_index(0).reset_index(drop=True), **measured}
        with_rows = [
            a
            for a in analyses
            if any(found[run][a.name].tables for run in self._runs if not run.failure)
        ]
        self._unmeasured += earlier.carry(label, tables)
        # The package's summaries can be made again from the rows that were carried over.
        for each in map(ANALYSES.get, earlier.made_by):
            if isinstance(each, Detailed) and each.tables[0] in tables:
                with_rows.append(each)
        for analysis in with_rows:
            self._summarise(analysis)
        for name in [name for name in tables if name not in DRAWN and "seed" in tables[name]]:
            tables.setdefault(name + SUMMARY, over_seeds(tables[name]))
        tables["unmeasured"] = pd.DataFrame(
            self._unmeasured, columns=["seed", "analysis", "outcome", "reason"]
        ).astype({"seed": "Int64"})
        return {name: table for name, table in tables.items() if len(table)}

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
        try:
            made = as_tables(
                analysis, analysis.summarise({n: t.copy() for n, t in self._tables.items()})
            )
            if isinstance(analysis, Detailed):
                made |= analysis.controls(self._runs[0].setting.untrained())
            elif again := made.keys() & self._tables.keys():
                raise GatescopeError(f"there is a table {min(again)} already: give it another name")
            if taken := self._claim(analysis, made):
                raise GatescopeError(taken)
        except Exception as error:
            asked = analysis.name in self._made_by
            self._lacks(
                None, analysis, FAILED if asked else LEFT_OUT, f"over seeds, {explain(error)}"
            )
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


def _joined(parts: Iterable[tuple[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    grouped: dict[str, list[pd.DataFrame]] = {}
    for name, table in parts:
        grouped.setdefault(name, []).append(table)
    return {name: pd.concat(tables, ignore_index=True) for name, tables in grouped.items()}


def _say_unmeasured(results: Results, bars: Bars) -> None:
    for (analysis, outcome), rows in (
        results.tables["unmeasured"].groupby(["analysis", "outcome"], sort=False)
        if "unmeasured" in results.tables
        else ()
    ):
        count = rows["seed"].count()
        where = f" in {count} of {len(results.tables['runs'])} runs" * bool(count)
        verb = "was left out" if outcome == LEFT_OUT else outcome
        (warn if outcome == FAILED else bars.say)(
            f"The analysis {analysis} {verb}{where}: {rows['reason'].iloc[0]}"
        )
