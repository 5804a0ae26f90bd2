"""Accuracy outside the training distribution, and beyond the trained length."""

from gatescope.reports.blocks import MOST_ROWS, Row, Section, Table, Text
from gatescope.reports.phrases import estimate, percent, span
from gatescope.reports.view import View
from gatescope.statistics.seeds import seed_mean

_NOTE = (
    "Means over seeds, with 95% intervals. Majority is what the commonest answer scores on the "
    "same targets. A length condition scores only the targets beyond the trained length."
)


def section(view: View) -> Section | None:
    table = view.tables.get("transfer")
    if table is None:
        return None
    conditions = table.groupby("condition", sort=False)
    means = [
        Row(
            [
                str(name),
                estimate(seed_mean(rows["value"].to_numpy(float), (0, 1)), percent),
                span(rows["value"], percent),
                percent(rows["majority"].mean()),
                f"{(rows['errors'] == 0).sum()} of {len(rows)}",
            ]
        )
        for name, rows in conditions
    ]
    seeds = [
        Row(
            [str(r.seed), str(r.condition), estimate(r, percent), f"{r.errors:,}", f"{r.n:,}"],
            marked=r.seed == view.featured,
        )
        for r in table.head(MOST_ROWS).itertuples()
    ]
    accuracy = conditions["value"].mean()
    finding = (
        f"Mean accuracy is {percent(accuracy.min())} in every condition."
        if accuracy.min() == accuracy.max()
        else f"Mean accuracy is lowest for {accuracy.idxmin()}, at {percent(accuracy.min())}."
    )
    cut = "This is the table's beginning; tables/ has it all." * (len(seeds) < len(table))
    blocks = [
        Table(["Condition", "Accuracy", "Range", "Majority", "Seeds with no error"], means, _NOTE),
        Table(["Seed", "Condition", "Accuracy", "Errors", "Targets"], seeds, cut, fold="Each seed"),
    ]
    return Section("transfer", "Transfer", [Text(finding), *blocks])
