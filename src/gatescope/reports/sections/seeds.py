"""How the seeds differ: in the claims that they meet, in gating, in their scores, and on retest."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

from gatescope.analysis.gating.conclusion import GATES_FROM, PARTLY_FROM, scores
from gatescope.paper.seeds import KINDS, population
from gatescope.reports.blocks import NARROW, Block, Cell, Plot, Row, Table, Text, badge, section
from gatescope.reports.figures import grids
from gatescope.reports.figures.scores import accuracy_against_gating
from gatescope.reports.measures import by_gating, chance, gating_table, marker_chance, marker_scores
from gatescope.reports.phrases import (
    count,
    estimates,
    fixed,
    heading,
    listing,
    marker,
    percent,
    span,
    words,
)
from gatescope.reports.view import View
from gatescope.statistics import Tables, number
from gatescope.statistics.seeds import rank_correlation

_LEAST_SEEDS = 5  # with fewer, no ordering at all reaches p < 0.05
_SCORES: dict[str, tuple[str, Callable[[float], str]]] = {
    "dev_accuracy": ("Dev accuracy", percent),
    "accuracy": ("Test accuracy", percent),
}

# The saved words, "reached criterion" and "censored", have other meanings in other analyses.
_ENDINGS = {
    "finished": "ran to the end",
    "reached criterion": "stopped early",
    "censored": "ran to the end",
}


@section("population", "Claims, seed by seed", needs="seeds")
def claims_met(_: View, table: pd.DataFrame) -> Iterator[Block]:
    if len(table) > 1:
        kinds = [f"“{kind}”: {says}." for kind, says in KINDS.items() if kind in set(table["kind"])]
        key = " ".join(["Each column is a seed, and a coloured cell is true of it.", *kinds])
        yield Plot("population", grids.population, table, population(table), key)


@section("gating", "Accuracy against gating")
def gating(view: View) -> Iterator[Block]:
    if len(table := gating_table(view.tables)) > 1:
        yield Text(
            "If gating is how the task gets solved, the seeds that solve it best should gate most."
        )
        key = f"Each point is a seed, measured on test. {_correlation(table)}"
        yield gating_plot(table, view.tables, key, NARROW)


def gating_plot(table: pd.DataFrame, tables: Tables, key: str, width: float) -> Plot:
    """The plot of a `gating_table`, whose finding sets the perfect seeds against the others."""
    perfect, rest = (table.loc[(table["accuracy"] == 1) == kind, "gating"] for kind in (1, 0))
    if perfect.empty or rest.empty:
        which = "No" if perfect.empty else "Every"
        finding = f"{which} seed is perfect, and gating scores {span(table['gating'])}."
    else:
        finding = (
            f"Gating averages {number(perfect.mean())} in {count(len(perfect), 'perfect seed')}, "
            f"and {number(rest.mean())} in {count(len(rest), 'imperfect seed')}."
        )
    draw = partial(accuracy_against_gating, chance=marker_chance(tables))
    means = listing(map(words, table["markers"].iloc[0].split(" and ")))
    key += f" Gating is the mean score in {means}, patched at each marker's own tokens alone."
    return Plot("gating", draw, table, finding, key, width)


def _correlation(table: pd.DataFrame) -> str:
    if len(table) < _LEAST_SEEDS:
        return "There are too few for a correlation."
    found, p = rank_correlation(table["accuracy"].to_numpy(), table["gating"].to_numpy())
    if pd.isna(p):
        return ""
    rank = f"{fixed(found.value)} [{fixed(found.low)}, {fixed(found.high)}]"
    return f"The rank correlation is {rank}, with p = {number(p)} by permutation."


@section("seeds", "Seeds")
def seeds(view: View) -> Iterator[Block]:
    yield Text(_finding(view))
    yield _every_seed(view)
    failed = view.runs[view.runs["failure"] != ""]
    for reason, own in failed.groupby("failure", sort=False)["seed"]:
        yield Text(f"Seed{'s' if len(own) > 1 else ''} {', '.join(map(str, own))} failed: {reason}")


def _every_seed(view: View) -> Table:
    """A row for each seed, under one of chance levels if any are known."""
    runs, markers, verdicts = view.runs.set_index("seed"), _markers(view), view.audit_verdicts
    shown = {
        name: how for name, how in _SCORES.items() if name in runs and runs[name].notna().any()
    }
    gates, endings = by_gating(view.tables), runs["status"].fillna("unfinished").replace(_ENDINGS)
    most, rows = gates.index[0] if gates.nunique() > 1 else None, []
    for seed, run in runs.iterrows():
        reasons = {view.featured_as: view.featured, "gates most": most}
        cells: list[Cell | str] = [
            Cell(str(seed), ", ".join(why for why, whose in reasons.items() if whose == seed)),
            badge("failed") if run["failure"] else endings[seed],
            str(run["epochs"]),
            *("" if run["failure"] else show(run[name]) for name, (_, show) in shown.items()),
            *(by_seed.get(seed, "") for by_seed in markers.values()),
        ]
        if verdicts:
            cells.append(badge(verdicts[seed]) if seed in verdicts else "")
        rows.append(Row(cells, marked=seed == view.featured))
    shown |= {name: (heading(name), marker) for name in markers}
    columns = ["Seed", "Training", "Epochs", *(title for title, _ in shown.values())]
    levels: list[Cell | str] = [Cell("Chance", style="plain"), "", ""]
    for name, (_, show) in shown.items():
        levels.append("" if pd.isna(level := chance(view.tables, name)) else show(level))
    if verdicts:
        columns.append("Audit")
        levels.append("")
    if any(levels[1:]):
        rows.insert(0, Row(levels))
    return Table(columns, rows, " ".join(_notes(view)) if shown else "")


def _notes(view: View) -> Iterator[str]:
    yield "All but dev accuracy are measured on test."
    if (view.runs["status"] == "reached criterion").any():
        yield "Training stopped early if dev accuracy stayed at the study's stop_at."
    if (view.runs["status"] == "collapsed").any():
        yield "A collapsed run ended far below its best dev accuracy. Its scores are of that end."
    if view.audit_verdicts:
        yield (
            f"A seed that has learnt the task gates if every marker is {GATES_FROM} or more, and "
            f"partly gates if one reaches {PARTLY_FROM}."
        )


def _markers(view: View) -> dict[str, dict[int, Cell]]:
    """Each marker's cell by seed: the score that the audit's verdict judges."""
    audit = view.tables.get("audit", pd.DataFrame())
    if "whole" not in audit:
        narrow = marker_scores(view.tables).droplevel("setting")
        return {name: narrow[name].map(lambda x: Cell(marker(x))).to_dict() for name in narrow}
    rows, cells = audit.query("measure != 'accuracy'"), dict[str, dict[int, Cell]]()
    for row, score in zip(rows.itertuples(), scores(rows), strict=True):
        cells.setdefault(row.measure, {})[row.seed] = Cell(marker(score))
    return cells


def _finding(view: View) -> str:
    if view.accuracy.empty:
        return "No seed gave a model that could be scored."
    text = f"{view.perfect} of {count(len(view.runs), 'seed')} scored 100% on test."
    if len(rest := view.accuracy[view.accuracy < 1]):
        text += f" Those that fell short scored {span(rest, percent)}."
    if len(fallen := view.runs.query("status == 'collapsed'")):
        text += f" {count(len(fallen), 'seed')} had learnt more, and collapsed."
    return text


@section("retest", "Retest", needs="retest")
def retest(view: View, table: pd.DataFrame) -> Iterator[Block]:
    precise = partial(percent, digits=4)  # enough to show one error in a million trials
    flawless = int((table["errors"] == 0).sum())
    finding = (
        "A seed can be perfect on test and still make rare errors. So each was scored again, on "
        f"fresh sequences: {flawless} of {count(len(table), 'seed')} made no error."
    )
    if flawless < len(table):
        finding += f" The lowest accuracy was {precise(table['value'].min())}."
    yield Text(finding)
    yield Table.of(
        ("Seed", map(str, table["seed"])),
        ("Accuracy", estimates(table, precise)),
        ("Errors", table["errors"]),
        ("Trials", table["n"]),
        marked=table["seed"] == view.featured,
        fold="Each seed",
    )
