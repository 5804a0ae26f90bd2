"""The paper's claims, each with its verdict."""

from gatescope.reports.blocks import Cell, Row, Section, Table, Text, badge
from gatescope.reports.view import View
from gatescope.studies import wording


def section(view: View) -> Section | None:
    if not view.claims:
        return None
    introduction = (
        f"A claim about one model is judged on seed {view.analysed}, which did best on dev; "
        "beside it is the number of perfect seeds (100% on test) in which the claim holds. "
        "Brackets give 95% intervals."
    )
    columns = ["Claim and rule", "Paper", "Ours", "Perfect seeds", "Verdict"]
    table = Table(columns, [_row(claim) for claim in view.claims], style="cards")
    return Section("verdicts", "Verdicts", [Text(introduction), table])


def _lines(numbers: str) -> Cell:
    """A line for each number, which never breaks inside an interval."""
    return Cell(numbers.replace("; ", "\n").replace(", ", ",\N{NO-BREAK SPACE}"), style="lines")


def _row(claim: wording.Entry) -> Row:
    return Row(
        [
            Cell(claim["claim"], f"{claim['id']}. Rule: {claim['rule']}."),
            _lines(wording.papers(claim)),
            _lines(wording.ours(claim)),
            wording.among_seeds(claim),
            badge(claim["verdict"], claim["reason"]),
        ]
    )
