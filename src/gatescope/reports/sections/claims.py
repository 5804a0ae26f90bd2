"""The verdicts: on the paper's claims, or else the audit's on each seed."""

from collections.abc import Callable, Iterable

from gatescope.findings.results import Results
from gatescope.paper import wording
from gatescope.paper.claims import CLAIMS, PERFECT_MODEL
from gatescope.paper.verdicts import FEWEST_SEEDS
from gatescope.reports import quantities
from gatescope.reports.blocks import Cell, Comparison, Row, Section, Table, badge
from gatescope.reports.phrases import count
from gatescope.reports.sections.audit import MEANINGS, NARROW_ONLY
from gatescope.reports.sections.comparison import MOST_AT_A_GLANCE
from gatescope.reports.view import View, views

_ABOUT = {claim.id: claim.about for claim in CLAIMS}
_MEASURED = Comparison([("What is measured", Cell("Paper"), Cell("Ours"))])
_LEAD = (
    "The paper describes one model, and ours differ from seed to seed. So a claim about one model "
    f"replicates if it holds in most perfect seeds, and needs {FEWEST_SEEDS} that can test it."
)
_OF_PERFECT = " Our numbers are the medians of those seeds, above their range."
_OF_ALL = " No seed is perfect, so our numbers are the medians of all seeds, above their range."
_NOTE = (
    "Where a claim shows several numbers, its rule says which count. Elsewhere on this page, a "
    "marker's score is the share in which the answer flips, whatever attention does."
)


def section(view: View) -> Section | None:
    if not view.claims:
        return _audited(view)
    rows = [
        Row(
            [
                Cell(claim["claim"], f"Rule: {claim['rule']}."),
                _seeds(claim),
                _compared(claim, quantities.main(claim["id"]), quantities.seed_range),
                badge(claim["verdict"], claim["reason"]),
            ]
        )
        for claim in view.claims
    ]
    columns = "Claim, and its rule", "Holds in", _MEASURED, "Verdict"
    brief = Table(columns, rows, _NOTE, "cards claims")
    rows = [
        Row(
            [
                Cell(claim["claim"], claim["id"]),
                _compared(claim, claim["measured"], quantities.interval),
            ]
        )
        for claim in view.claims
    ]
    fold = "All of each claim's numbers, with their 95% intervals"
    full = Table(["Claim, and its id", _MEASURED], rows, style="cards intervals", fold=fold)
    lead = _LEAD + (_OF_PERFECT if view.perfect else _OF_ALL)
    return Section("verdicts", "Verdicts", [brief, full], lead)


def by_setting(results: Results) -> Section | None:
    """A few settings' verdicts, side by side."""
    judged = [view for view in views(results) if view.claims]
    if not 2 <= len(judged) <= MOST_AT_A_GLANCE:
        return None
    rows = [
        Row([same[0]["claim"], *map(_verdict, same)])
        for same in zip(*(view.claims for view in judged), strict=True)
    ]
    note = (
        "Under a verdict is the number of perfect seeds in which the claim holds, of those that "
        "can test it, with that share's 95% interval. That a model scores 100% counts all seeds."
    )
    table = Table(["Claim", *(view.label for view in judged)], rows, note, "cards")
    return Section("claims", "The claims, by setting", [table], _LEAD)


def _verdict(claim: wording.Entry) -> Cell:
    doubt = ", which includes a half" * (wording.IN_DOUBT in claim["reason"])
    return badge(claim["verdict"], " ".join(wording.holds_in(claim)).strip() + doubt)


def _seeds(claim: wording.Entry) -> Cell:
    if not (among := claim["perfect_seeds"]):
        about = "the task" if _ABOUT[claim["id"]] == "task" else "all seeds together"
        return Cell("", f"n/a: about {about}")
    share, interval = wording.holds_in(claim)
    if not share:
        return Cell("", "no perfect seed can test it" if among["n"] else "no seed is perfect")
    which = "seeds" if claim["id"] == PERFECT_MODEL.id else "perfect seeds"
    untestable = f"; {among['untestable']} more can't test it" * bool(among["untestable"])
    return Cell(share, f"{which} {interval}{untestable}", "share")


def _compared(
    claim: wording.Entry, measures: Iterable[str], spread: Callable[[str, wording.Entry], str]
) -> Comparison:
    lines = []
    for measure in measures:
        ours = claim["measured"].get(measure, {})
        cell = Cell(quantities.shown(measure, ours.get("value")), spread(measure, ours))
        lines.append((quantities.label(measure), Cell(quantities.papers(claim, measure)), cell))
    return Comparison(lines)


def _audited(view: View) -> Section | None:
    verdicts = view.audit_verdicts
    if not verdicts:
        return None
    rows = [
        Row([badge(verdict), f"{len(seeds)} of {len(verdicts)}", _why(verdict), _some(seeds)])
        for verdict in MEANINGS
        if (seeds := [seed for seed in verdicts if verdicts[seed] == verdict])
    ]
    table = Table(["Verdict", "Seeds", "Rule", "Which"], rows, style="text")
    lead = (
        f"The audit judged {count(len(verdicts), 'seed')} on test. Each of its markers asks "
        "whether patching one gate makes a model give an edited sequence's answer."
    ) + f" {NARROW_ONLY}" * ("whole" not in view.tables["audit"])
    return Section("verdicts", "Verdicts", [table], lead)


def _why(verdict: str) -> str:
    return MEANINGS[verdict].partition(": ")[2]


def _some(seeds: list[int]) -> str:
    return ", ".join(map(str, seeds[:20])) + ", ..." * (len(seeds) > 20)
