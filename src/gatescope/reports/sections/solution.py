"""Which solution the perfect seeds found, and which the others."""

import pandas as pd

from gatescope.paper.population import solution_mean
from gatescope.paper.solution import SEARCHES_FROM
from gatescope.reports.blocks import Cell, Row, Section, Table, Text
from gatescope.reports.phrases import count, estimate, proportion
from gatescope.reports.view import View

LABELS = {
    "spill": "of the key patches that can work, the share that must reach past the stored trial",
    "spill_reach": "tokens by which those must reach past it",
    "symbol_matched": "share of the stored symbol's effect that goes straight to layer 1's keys",
    "symbol_read": "share that goes straight to layer 1's values",
    "symbol_copied": "share that layer 0 copies onward",
    "symbol_searched": "share that steers layer 0's attention",
    "symbol_split": "how far the heads divide the symbols, from 0 to 0.5",
    "accuracy_without_answers": "accuracy when the earlier answers are shuffled",
    "errors_recur": "share of errors that recur when the symbols are renamed",
}
_WITH_MLPS = {"symbol_transformed": "share of the stored symbol's effect that goes to the MLPs"}
_LEAD = (
    "A model may pick the stored trial first and then compare symbols, as the paper's does. Or it "
    "may compare first: layer 0 searches for earlier trials that show the target's symbol."
)
_NOTE = (
    "Means over the seeds in which a measure is defined, on test. Seeds that have not learnt the "
    "task are left out. Routes interact, so the shares of an effect need not add up to 1."
)


def section(view: View) -> Section | None:
    table = view.tables.get("solution")
    if table is None:
        return None
    wide = table.pivot(index="seed", columns="measure", values="value")
    perfect = view.accuracy[wide.index] == 1
    others = ~perfect & view.runs.set_index("seed")["learnt"][wide.index].astype(bool)
    searches = wide["symbol_searched"] >= SEARCHES_FROM
    finding = (
        f"Layer 0 searches for the symbol in {searches[perfect].sum()} of "
        f"{count(perfect.sum(), 'perfect seed')}, and in {searches[others].sum()} of "
        f"{count(others.sum(), 'other')} that learnt: its attention carries {SEARCHES_FROM:.0%} "
        "or more of the stored symbol's effect."
    )
    rows = [
        Row(
            [
                label[0].upper() + label[1:],
                proportion(wide[name].get(view.featured)),
                *(_mean(wide.loc[among, name]) for among in (perfect, others)),
            ]
        )
        for name, label in (LABELS | _WITH_MLPS).items()
        if name in wide
    ]
    columns = ["Measure", f"Seed {view.featured}", "Perfect seeds", "Others that learnt"]
    blocks = Text(finding), Table(columns, rows, _NOTE, style="numbers wordy")
    return Section("solution", "Which solution", blocks, _LEAD)


def _mean(values: pd.Series) -> Cell:
    return estimate(solution_mean(values), proportion)
