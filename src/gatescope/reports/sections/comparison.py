"""Several settings, side by side."""

from functools import partial

import pandas as pd

from gatescope.findings.results import Results
from gatescope.paper.verdicts import REPLICATED
from gatescope.reports import figures
from gatescope.reports.blocks import WIDTH, Block, Cell, Plot, Row, Section, Table, Text
from gatescope.reports.measures import accuracy_chance, gating_table
from gatescope.reports.phrases import count, estimate, percent, significant, span, words
from gatescope.reports.sections import gating
from gatescope.reports.view import View, views
from gatescope.statistics import number
from gatescope.statistics.seeds import least_p

MOST_AT_A_GLANCE = 4  # settings that the opening has room to draw apart
_LEVEL = 0.05
_METHOD = (
    "Means over seeds; perfect is the share of seeds that score 100% on test. Brackets are 95% "
    "intervals of the difference. p is two-sided, from shuffling the seeds between the two "
    "settings, and the correction is Holm's, over all these rows."
)
_PAIRED = " In stages that come from the same models, each seed is paired with itself."


def section(results: Results) -> Section | None:
    settings = views(results)
    if len(settings) < 2:
        return None
    found = [_measures(view) for view in settings]
    columns = [name for name in found[0] if any(each[name] for each in found)]
    blocks: list[Block] = [
        Table(columns, [Row([each[name] or "n/a" for name in columns]) for each in found])
    ]
    if "comparisons" in results.tables:
        blocks += _differences(results.tables["comparisons"])
    if len(settings) > MOST_AT_A_GLANCE and (plot := accuracy(results, WIDTH)):
        blocks.append(plot)
    if len(table := gating_table(results.tables)):
        draw = partial(figures.accuracy_against_gating, results.tables)
        key = "Each point is a seed, measured on test; the finding pools the settings."
        blocks.append(Plot.of("gating", draw, table, gating.finding(table), key))
    return Section("comparison", "The settings compared", blocks)


def accuracy(results: Results, width: float, pooled: bool = False) -> Plot | None:
    """Each seed's test accuracy, in a row per setting or `pooled` in one."""
    means = {view.label: view.accuracy.mean() for view in views(results) if len(view.accuracy)}
    if not means:
        return None
    runs, level = results.tables["runs"], accuracy_chance(results.tables)
    key = "Each point is a seed." + f" Chance is {percent(level, 0)}." * bool(pd.notna(level))
    drawn = runs.assign(setting="") if pooled else runs
    draw = partial(figures.accuracy_by_setting, drawn, chance=level)
    if pooled:
        finding = f"Test accuracy in all {len(means)} settings together."
        return Plot.of("accuracy", draw, runs, finding, key, width)
    return Plot.of("settings", draw, runs, _finding(means), key, width)


def _differences(table: pd.DataFrame) -> list[Block]:
    rows = [
        Row(
            [
                Cell(row.setting, f"less {row.versus}" + ", paired" * row.paired),
                Cell(words(row.measure))
                if row.table in ("runs", "audit")
                else Cell(row.measure, row.table),
                Cell(significant(row.mean), count(row.n, "seed")),
                Cell(significant(row.mean_versus), count(row.n_versus, "seed")),
                estimate(row, significant),
                number(row.p),
                number(row.p_holm),
            ],
            marked=row.p_holm < _LEVEL,
        )
        for row in table.itertuples()
    ]
    columns = ["Settings", "Measure", "First", "Second", "Difference", "p", "Corrected p"]
    method = _METHOD + _PAIRED * bool(table["paired"].any())
    return [
        Text(_tested(table.dropna(subset="p"))),
        Table(columns, rows, method, fold="Each difference" * (len(rows) > 15)),
    ]


def _tested(table: pd.DataFrame) -> str:
    if table.empty:
        return "No difference can be tested: that needs two seeds in each setting."
    alone, corrected = ((table[p] < _LEVEL).sum() or "none" for p in ("p", "p_holm"))
    text = (
        f"Of {count(len(table), 'difference')} tested, {alone} had a p under {_LEVEL}, and "
        f"{corrected} after correcting for their number."
    )
    if len(table) * min(map(least_p, table["n"], table["n_versus"], table["paired"])) >= _LEVEL:
        text += " With so many tests on these few seeds, none could pass the correction."
    return text


def _measures(view: View) -> dict[str, str]:
    """An empty text stands for what was not measured."""
    scored, gates = not view.accuracy.empty, gating_table(view.tables)["gating"]
    verdicts = list(view.audit_verdicts.values())
    held = sum(claim["verdict"] == REPLICATED for claim in view.claims)
    return {
        "Setting": view.label,
        "Seeds": str(len(view.runs)),
        "Failed": str(len(view.runs) - len(view.accuracy)),
        "100% on test": str(view.perfect),
        "Mean accuracy": percent(view.accuracy.mean()) if scored else "",
        "Range": span(view.accuracy, percent) if scored else "",
        "Mean gating": number(gates.mean()) if len(gates) else "",
        "Seeds that gate": str(verdicts.count("gates")) if verdicts else "",
        "Claims replicated": f"{held} of {len(view.claims)}" if view.claims else "",
    }


def _finding(means: dict[str, float]) -> str:
    lowest, *_, highest = sorted(means, key=means.__getitem__) * 2
    if means[lowest] == means[highest]:
        everywhere = " in every setting that was scored" * (len(means) > 1)
        return f"Mean test accuracy is {percent(means[lowest])}{everywhere}."
    return (
        f"Mean test accuracy runs from {percent(means[lowest])} ({lowest}) "
        f"to {percent(means[highest])} ({highest})."
    )
