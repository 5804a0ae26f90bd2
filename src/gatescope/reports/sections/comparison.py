"""Several settings compared: their accuracy and gating, and the tests of their differences."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from gatescope.findings.results import Results
from gatescope.paper.verdicts import REPLICATED
from gatescope.reports.blocks import WIDTH, Block, Cell, Plot, Table, Text, section
from gatescope.reports.figures.scores import accuracy_by_setting
from gatescope.reports.measures import accuracy_chance, gating_table
from gatescope.reports.phrases import count, estimates, percent, significant, span, words
from gatescope.reports.sections.seeds import gating_plot
from gatescope.reports.view import View, views
from gatescope.statistics import number
from gatescope.statistics.seeds import least_p

MOST_AT_A_GLANCE = 4  # settings that the opening has room to draw apart
_LEVEL = 0.05
_METHOD = (
    "Means over seeds; perfect is the share of seeds that score 100% on test. Brackets are 95% "
    "intervals of the difference. p is two-sided, from shuffling the seeds between the two "
    "settings, and the correction is Holm's, over all these rows. Markers are patched at their own "
    "tokens alone."
)
_OWN_TASKS = (
    "Each setting is tested on its own task, and these tasks differ. So a difference may come "
    "from an easier test, and not from a better model."
)
_PAIRED = " In stages that come from the same models, each seed is paired with itself."


@section("comparison", "The settings compared")
def compared(results: Results) -> Iterator[Block]:
    if len(settings := views(results)) < 2:
        return
    measures = pd.DataFrame(map(_measures, settings)).dropna(axis=1, how="all")
    yield Table.of(*measures.fillna("n/a").items(), note=_OWN_TASKS * results.has_several_tasks)
    if "comparisons" in results.tables:
        yield Text(tested(results.tables["comparisons"].dropna(subset="p")))
        yield differences(results.tables["comparisons"])
    if len(settings) > MOST_AT_A_GLANCE and (plot := accuracy(results, WIDTH)):
        yield plot
    if len(table := gating_table(results.tables)):
        key = "Each point is a seed, measured on test; the finding pools the settings."
        yield gating_plot(table, results.tables, key, WIDTH)


def accuracy(results: Results, width: float, pooled: bool = False) -> Plot | None:
    """Each seed's test accuracy, in a row per setting or `pooled` in one."""
    means = pd.Series({view.label: view.accuracy.mean() for view in views(results)}).dropna()
    if means.empty:
        return None
    runs, level = results.tables["runs"], accuracy_chance(results.tables)
    key = "Each point is a seed." + (f" Chance is {percent(level, 0)}." if pd.notna(level) else "")
    draw = partial(accuracy_by_setting, chance=level, pooled=pooled)
    if pooled:
        finding = f"Test accuracy in all {len(means)} settings together."
    elif means.nunique() == 1:
        everywhere = " in every setting that was scored" if len(means) > 1 else ""
        finding = f"Mean test accuracy is {percent(means.min())}{everywhere}."
    else:
        finding = (
            f"Mean test accuracy runs from {percent(means.min())} ({means.idxmin()}) "
            f"to {percent(means.max())} ({means[::-1].idxmax()})."
        )
    return Plot("accuracy" if pooled else "settings", draw, runs, finding, key, width)


def differences(table: pd.DataFrame) -> Table:
    """The rows of a table like `comparisons`."""
    versus = "less " + table["versus"] + table["paired"].map({True: ", paired", False: ""})
    measures = [
        Cell(words(row.measure)) if row.table in ("runs", "audit") else Cell(row.measure, row.table)
        for row in table.itertuples()
    ]
    return Table.of(
        ("Settings", map(Cell, table["setting"], versus)),
        ("Measure", measures),
        ("First", map(_of_seeds, table["mean"], table["n"])),
        ("Second", map(_of_seeds, table["mean_versus"], table["n_versus"])),
        ("Difference", estimates(table, significant)),
        ("p", map(number, table["p"])),
        ("Corrected p", map(number, table["p_holm"])),
        marked=table["p_holm"] < _LEVEL,
        note=_METHOD + _PAIRED if table["paired"].any() else _METHOD,
        fold="Each difference" if len(table) > 15 else "",
    )


def _of_seeds(mean: float, seeds: int) -> Cell:
    return Cell(significant(mean), count(seeds, "seed"))


def tested(table: pd.DataFrame) -> str:
    """How many of these differences are unlikely to be chance."""
    if table.empty:
        return "No difference can be tested: that needs two seeds in each setting."
    alone, corrected = ((table[p] < _LEVEL).sum() or "none" for p in ("p", "p_holm"))
    text = (
        f"Of {count(len(table), 'difference')} tested, {alone} had a p under {_LEVEL}, and "
        f"{corrected} after correcting for their number."
    )
    least = min(map(least_p, table["n"], table["n_versus"], table["paired"]))
    if least >= _LEVEL:
        text += f" With so few seeds, no p could be under {number(least)}."
    elif len(table) * least >= _LEVEL:
        text += " With so many tests on these few seeds, none could pass the correction."
    return text


def _measures(view: View) -> dict[str, str | None]:
    """A setting's row of the comparison, with None for what was not measured."""
    scored, gates = not view.accuracy.empty, gating_table(view.tables)["gating"]
    verdicts = list(view.audit_verdicts.values())
    held = sum(claim["verdict"] == REPLICATED for claim in view.claims)
    return {
        "Setting": view.label,
        "Seeds": str(len(view.runs)),
        "Failed": str(len(view.runs) - len(view.accuracy)),
        "100% on test": str(view.perfect),
        "Mean accuracy": percent(view.accuracy.mean()) if scored else None,
        "Range": span(view.accuracy, percent) if scored else None,
        "Mean gating": number(gates.mean()) if len(gates) else None,
        "Seeds that gate": str(verdicts.count("gates")) if verdicts else None,
        "Claims replicated": f"{held} of {len(view.claims)}" if view.claims else None,
    }
