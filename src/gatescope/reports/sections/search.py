"""The search that chose the setting."""

from functools import partial

import pandas as pd

from gatescope.findings.results import Results
from gatescope.reports import figures
from gatescope.reports.blocks import Block, Cell, Plot, Row, Section, Table
from gatescope.reports.phrases import count, fixed, percent
from gatescope.statistics import number

_COLUMNS = (
    "Setting",
    "Seeds",
    "Failed",
    "100% on dev",
    "Mean dev accuracy",
    "Deviation, in points",
    "Mean dev loss",
    "Mean epochs",
)
_KEY = (
    "Each point is a seed. The search saw dev results alone, never test data or markers, and "
    "the study went on with fresh seeds."
)


def section(results: Results) -> Section | None:
    table = results.tables.get("search")
    if table is None or table.empty:
        return None
    blocks: list[Block] = []
    if len(chosen := table[table["chosen"]]):
        label = chosen["setting"].iloc[0]
        finding = (
            f"Of {count(table['setting'].nunique(), 'setting')}, the search chose {label}, with a "
            f"mean dev accuracy of {percent(chosen['dev_accuracy'].mean())}."
        )
        draw = partial(figures.accuracy_by_setting, table, "dev", [label])
        blocks.append(Plot.of("search", draw, table, finding, _KEY))
    rows = [_row(label, seeds) for label, seeds in table.groupby("setting", sort=False)]
    return Section("search", "Search", [*blocks, Table(_COLUMNS, rows)])


def _row(label: str, seeds: pd.DataFrame) -> Row:
    chosen, accuracy = bool(seeds["chosen"].any()), seeds["dev_accuracy"]
    cells: list[Cell | str] = [
        Cell(label, "chosen" * chosen),
        str(len(seeds)),
        str((seeds["failure"] != "").sum()),
        str((accuracy == 1).sum()),
        percent(accuracy.mean()),
        fixed(100 * accuracy.std()),
        number(seeds["dev_loss"].mean()),
        fixed(seeds["epochs"].mean(), 1),
    ]
    return Row(cells, marked=chosen)
