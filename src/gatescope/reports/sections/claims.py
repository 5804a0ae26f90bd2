"""The verdicts: on the paper's claims, or else the audit's on each seed."""

from gatescope.paper import wording
from gatescope.reports.blocks import Cell, Row, Section, Table, badge
from gatescope.reports.phrases import count
from gatescope.reports.sections.audit import MEANINGS, NARROW_ONLY
from gatescope.reports.view import View


def section(view: View) -> Section | None:
    if not view.claims:
        return _audited(view)
    introduction = (
        f"A claim about one model is judged on seed {view.analysed}, which did best on dev; "
        "beside it is the number of perfect seeds (100% on test) in which the claim holds."
    )
    columns = ["Paper", "Ours", "Perfect seeds", "Verdict"]
    note = "“Both happen” is the share of pairs in which attention moves and the answer flips."
    brief = Table(["Claim", *columns], [_brief_row(claim) for claim in view.claims], note, "cards")
    rows = [_row(claim) for claim in view.claims]
    fold = "Each claim's rule, and all its numbers with their 95% intervals"
    full = Table(["Claim and rule", *columns], rows, style="cards", fold=fold)
    return Section("verdicts", "Verdicts", [brief, full], introduction)


def _audited(view: View) -> Section | None:
    verdicts = view.audit_verdicts
    if not verdicts:
        return None
    rows = [
        Row([badge(verdict), f"{len(seeds)} of {len(verdicts)}", _why(verdict), _some(seeds)])
        for verdict in MEANINGS
        if (seeds := [seed for seed in verdicts if verdicts[seed] == verdict])
    ]
    table = Table(["Verdict", "Seeds", "Why", "Which"], rows, style="text")
    lead = (
        f"The audit judged {count(len(verdicts), 'seed')} on test. Each of its markers asks "
        "whether patching one gate makes a model give an edited sequence's answer."
    ) + f" {NARROW_ONLY}" * ("whole" not in view.tables["audit"])
    return Section("verdicts", "Verdicts", [table], lead)


def _why(verdict: str) -> str:
    return MEANINGS[verdict].partition(": ")[2]


def _some(seeds: list[int]) -> str:
    return ", ".join(map(str, seeds[:20])) + ", ..." * (len(seeds) > 20)


def _brief_row(claim: wording.Entry) -> Row:
    return Row(
        [
            Cell(claim["claim"], style="plain"),
            wording.papers(claim, brief=True),
            wording.ours(claim, brief=True).partition(" [")[0],
            wording.among_seeds(claim).partition(" (")[0],
            badge(claim["verdict"]),
        ]
    )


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
