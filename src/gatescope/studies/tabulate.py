"""From finished runs to results: each run is analysed, then each setting is summed up."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from gatescope.analysis.base import Analysis
from gatescope.analysis.scores import analysed_seed
from gatescope.errors import warn
from gatescope.findings.analyses import SCORES
from gatescope.findings.results import Results
from gatescope.paper.verdicts import verdicts
from gatescope.studies.analysis_cache import analyse_runs
from gatescope.studies.carried_tables import LEFT_OUT, CarriedTables
from gatescope.studies.collapse import with_collapses_marked
from gatescope.studies.measuring import FAILED
from gatescope.studies.progress import Bars
from gatescope.studies.run import Run
from gatescope.studies.setting_tables import SettingTables
from gatescope.versions import versions
from gatescope.workers.local import Workers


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
    found = analyse_runs(trained, [SCORES, *analyses], workers, bars, keep)
    for run in trained:
        if (scores := found[run][SCORES.name]).outcome:
            run.failure = f"its analysis failed with {scores.reason}"
            bars.say(f"{run.folder}: {run.failure}")
    earlier = CarriedTables(last, [each.name for each in analyses])
    described = {label: group[0].setting.describe() for label, group in runs.items()}
    results, parts = Results(name, described, {}, [], versions()), []
    made_by: dict[str, list[str]] = {each.name: [] for each in analyses}
    labels = dict(last.labels) if last else {}
    settings = [SettingTables(n, group, made_by, labels, earlier) for n, group in runs.items()]
    for each in settings:
        each.add(analyses, found)
    earlier.yield_to([table for made in made_by.values() for table in made])
    for each in settings:
        label, tables = each.label, each.finish()
        if (seed := analysed_seed(tables["runs"].dropna(subset="accuracy"))) is not None:
            results.analysed[label] = seed
        if "verdicts" in tables:
            results.claims += [entry | {"setting": label} for entry in verdicts(tables)]
        parts += [(key, labelled(table, setting=label)) for key, table in tables.items()]
    results.tables = with_collapses_marked(_joined(parts))
    results.labels = {
        name: each for name, each in labels.items() if each and name in results.tables
    }
    results.made_by, results.reduced = made_by | earlier.lasting(results.tables), earlier.reduced
    if keep and earlier.reduced:
        names = ", ".join(sorted(earlier.reduced))
        bars.say(f"Some rows of {names} no longer hold: tables/earlier keeps them as they were")
    if (lacks := results.tables.pop("unmeasured", None)) is not None:
        # An earlier analysis that has no table left is no longer missed.
        if len(lacks := lacks[lacks["analysis"].isin(results.made_by)]):
            results.tables["unmeasured"] = lacks.reset_index(drop=True)
        _say_unmeasured(lacks, len(results.tables["runs"]), bars)
    return results


def labelled(table: pd.DataFrame, **labels: Any) -> pd.DataFrame:
    return table.assign(**labels)[[*labels, *table.columns]]


def _joined(parts: Iterable[tuple[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    grouped: dict[str, list[pd.DataFrame]] = {}
    for name, table in parts:
        grouped.setdefault(name, []).append(table)
    return {name: pd.concat(tables, ignore_index=True) for name, tables in grouped.items()}


def _say_unmeasured(table: pd.DataFrame, runs: int, bars: Bars) -> None:
    for (analysis, outcome), rows in table.groupby(["analysis", "outcome"], sort=False):
        count, say = rows["seed"].count(), warn if outcome == FAILED else bars.say
        where = f" in {count} of {runs} runs" * bool(count)
        verb = "was left out" if outcome == LEFT_OUT else outcome
        say(f"The analysis {analysis} {verb}{where}: {rows['reason'].iloc[0]}")
