"""The perfect seeds on many fresh sequences."""

from gatescope.reports.blocks import Row, Section, Table, Text
from gatescope.reports.phrases import count, estimate, percent
from gatescope.reports.view import View


def section(view: View) -> Section | None:
    table = view.tables.get("retest")
    if table is None:
        return None
    flawless = int((table["errors"] == 0).sum())
    finding = (
        "A seed can be perfect on test and still make rare errors. So each was scored again, on "
        f"fresh sequences: {flawless} of {count(len(table), 'seed')} made no error."
    )
    if flawless < len(table):
        finding += f" The lowest accuracy was {_precise(table['value'].min())}."
    rows = [
        Row(
            [str(row.seed), estimate(row, _precise), f"{row.errors:,}", f"{row.n:,}"],
            marked=row.seed == view.featured,
        )
        for row in table.itertuples()
    ]
    columns = ["Seed", "Accuracy", "Errors", "Trials"]
    return Section("retest", "Retest", [Text(finding), Table(columns, rows, fold="Each seed")])


def _precise(value: float) -> str:
    """One error in a million trials shows in the fourth decimal."""
    return percent(value, 4)
