"""Tables that have no section of their own, as those of a user's analysis."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from gatescope.findings.analyses import DRAWN
from gatescope.findings.comparisons import MOST_MEASURES
from gatescope.findings.results import SUMMARY
from gatescope.reports.blocks import MOST_ROWS, Block, Row, Section, Table, Text
from gatescope.reports.phrases import count, estimates, heading, significant
from gatescope.reports.view import View
from gatescope.statistics.tidy import MOST_MEANS

MOST_COLUMNS = 30
_NOTE = "Means over the seeds in which a measure is finite. Brackets are 95% intervals."
_NO_MEANS = (
    "It is not averaged or compared. That needs a column of numbers, labels that tell a seed's "
    f"rows apart, and at most {MOST_MEANS:,} means. An analysis can name its label_columns."
)


def sections(view: View) -> list[Section]:
    plain = [name for name in view.tables if name not in DRAWN]
    means = {name + SUMMARY for name in plain if "seed" in view.tables[name]}
    shown = [name for name in plain if name not in means]
    return [Section(f"table-{name}", heading(name), list(_blocks(view, name))) for name in shown]


def _blocks(view: View, name: str) -> Iterator[Block]:
    table, summary = view.tables[name], view.tables.get(name + SUMMARY)
    seeds = f", from {count(table['seed'].nunique(), 'seed')}" if "seed" in table else ""
    yield Text(f"The table {name} has {count(len(table), 'row')} here{seeds}.")
    if summary is not None and "seed" in table:
        yield _means(summary)
        if len(summary) > MOST_MEASURES:
            yield Text(f"Settings are not compared on a table of over {MOST_MEASURES} measures.")
    elif "seed" in table:
        yield Text(_NO_MEANS)
    yield _rows(table, "" if summary is None else "Each row")


def _means(summary: pd.DataFrame) -> Table:
    if list(summary) != ["setting", "measure", "value", "low", "high", "n"]:
        return _rows(summary)  # an analysis may make a summary of its own
    return Table.of(
        ("Measure", map(str, summary["measure"])),
        ("Mean", estimates(summary, significant)),
        ("Seeds", summary["n"]),
        note=_NOTE,
    )


def _rows(table: pd.DataFrame, fold: str = "") -> Table:
    table = table.drop(columns="setting").dropna(axis=1, how="all")
    shown = table.iloc[:MOST_ROWS, :MOST_COLUMNS]
    rows = [Row(list(map(_text, row))) for row in shown.itertuples(index=False)]
    note = "This is the table's beginning; tables/ has it all." if shown.size < table.size else ""
    return Table(list(shown), rows, note, fold=fold)


def _text(value: Any) -> str:
    return significant(value) if isinstance(value, float) else str(value)[:200]
