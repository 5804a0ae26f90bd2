"""Whether the more accurate seeds gate more."""

import pandas as pd

from gatescope.reports import figures
from gatescope.reports.blocks import Plot, Section
from gatescope.reports.measures import gating_table
from gatescope.reports.phrases import count, fixed, sentence, span
from gatescope.reports.view import View
from gatescope.statistics import number
from gatescope.statistics.seeds import rank_correlation

LEAST_SEEDS = 5  # with fewer, no ordering at all reaches p < 0.05


def section(view: View) -> Section | None:
    table = gating_table(view.tables)
    if len(table) < 2:
        return None
    figure = figures.accuracy_against_gating(view.tables)
    key = f"Each point is a seed, measured on test. {_correlation(table)}"
    plot = Plot("gating", figure, table, finding(table), key)
    lead = "If gating is how the task gets solved, the seeds that solve it best should gate most."
    return Section("gating", "Accuracy against gating", [plot], lead)


def finding(table: pd.DataFrame) -> str:
    perfect, rest = (table.loc[(table["accuracy"] == 1) == kind, "gating"] for kind in (1, 0))
    if perfect.empty or rest.empty:
        which = "no" if perfect.empty else "every"
        return sentence(f"{which} seed is perfect, and gating scores {span(table['gating'])}")
    return (
        f"Gating averages {number(perfect.mean())} in {count(len(perfect), 'perfect seed')}, "
        f"and {number(rest.mean())} in {count(len(rest), 'imperfect seed')}."
    )


def _correlation(table: pd.DataFrame) -> str:
    if len(table) < LEAST_SEEDS:
        return "There are too few for a correlation."
    found, p = rank_correlation(table["accuracy"].to_numpy(), table["gating"].to_numpy())
    if pd.isna(p):
        return ""
    return (
        f"The rank correlation is {fixed(found.value)} [{fixed(found.low)}, {fixed(found.high)}], "
        f"with p = {number(p)} by permutation."
    )
