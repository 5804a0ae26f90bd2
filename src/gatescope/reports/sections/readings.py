"""The verdicts under other fair readings of the paper."""

from functools import partial

from gatescope.paper.claims import BY_SHARE
from gatescope.paper.readings import DEFAULT
from gatescope.reports import quantities
from gatescope.reports.blocks import Cell, Row, Section, Table, Text, tone
from gatescope.reports.phrases import count, listing
from gatescope.reports.view import View

_BY_SHARE = {claim.id for claim in BY_SHARE}
_SIGNS = {"yes": "✓", "no": "✗", "unknown": "?"}
_LEAD = "The paper leaves parts of its method open, and each column fills them in another way."
_NOTE = (
    "✓ replicated, ✗ not replicated, ? untestable, each with the perfect seeds in which the "
    "claim holds, or else the first number that its rule judges. A highlighted verdict differs "
    "from the default reading's."
)


def section(view: View) -> Section | None:
    table = view.tables.get("verdicts")
    if table is None or table["reading"].nunique() < 2:
        return None
    readings = list(table["reading"].unique())
    says = {claim["id"]: claim["claim"] for claim in view.claims}
    rows, changed = [], []
    for claim, found in table.groupby("id", sort=False):
        found = found.set_index("reading").loc[readings]
        differs = found["verdict"] != found.loc[DEFAULT, "verdict"]
        judged = quantities.main(claim)[0]
        label, values = (
            quantities.label(judged),
            found["value"].map(partial(quantities.shown, judged)),
        )
        if claim in _BY_SHARE:
            counts = found["perfect_seeds_holds"], found["perfect_seeds_testable"]
            label, values = "perfect seeds", list(map("{:.0f} of {:.0f}".format, *counts))
        cells = map(_cell, found["verdict"], values, differs)
        rows.append(Row([Cell(says.get(claim, claim), label, "plain"), *cells]))
        changed += [f"“{says.get(claim, claim)}”"] * bool(differs.any())
    finding = "No verdict changes under another reading."
    if changed:
        finding = f"Other readings change {count(len(changed), 'verdict')}: {listing(changed)}."
    introduction = Text(f"{_LEAD} {finding}")
    columns = ["Claim", *(reading.capitalize() for reading in readings)]
    return Section(
        "readings", "Other readings", [introduction, Table(columns, rows, _NOTE, "numbers wordy")]
    )


def _cell(verdict: str, value: str, changed: bool) -> Cell:
    style = f"sign {tone(verdict)}" + " changed" * changed
    return Cell(f"{_SIGNS[tone(verdict)]} {value}", style=style)
