"""Whether the gating markers say which of the perfect seeds generalise."""

from gatescope.reports.blocks import Row, Section, Table, Text
from gatescope.reports.phrases import count, estimate, fixed, percent, words
from gatescope.reports.view import View
from gatescope.statistics.bootstrap import FEWEST_GROUPS, TAIL

_TITLE = "Do the markers predict generalisation?"
_COLUMNS = "Condition", "Marker", "Worst to best seed", "Rank correlation", "p", "Corrected p"
_NOTE = (
    "Spearman's correlation, over seeds, of a marker on test with accuracy in the condition. "
    "p is by permutation, and corrected by Holm's method for the rows of this table."
)


def section(view: View) -> Section | None:
    if "generalisation" not in view.tables:
        return None
    if (table := view.tables.get("predictors")) is None:
        needs = f"{FEWEST_GROUPS} perfect seeds that differ in a marker and in a condition"
        return Section("predictors", _TITLE, [Text(f"This study can't tell: that needs {needs}.")])
    rows = [
        Row(
            [
                row.condition,
                words(row.marker),
                f"{percent(row.worst)} to {percent(row.best)}",
                estimate(row, fixed),
                fixed(row.p, 3),
                fixed(row.p_holm, 3),
            ]
        )
        for row in table.itertuples()
    ]
    finding = (
        f"Among the {count(table['n'].iloc[0], 'perfect seed')}, "
        f"{(table['p_holm'] < 2 * TAIL).sum()} of {count(len(table), 'correlation')} "
        "can be told from chance."
    )
    blocks = Text(finding), Table(_COLUMNS, rows, _NOTE)
    return Section("predictors", _TITLE, blocks)
