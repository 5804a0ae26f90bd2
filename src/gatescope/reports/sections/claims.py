"""The verdicts: on the paper's claims under each reading, or else the audit's on each seed."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd

from gatescope.findings.results import Results
from gatescope.paper.claims import BY_ID, BY_SHARE, PERFECT_MODEL
from gatescope.paper.readings import DEFAULT
from gatescope.paper.verdicts import FEWEST_SEEDS, NOT_REPLICATED, REPLICATED, UNTESTABLE, holds_in
from gatescope.reports import wording
from gatescope.reports.blocks import Block, Cell, Comparison, Row, Table, Text, badge, section
from gatescope.reports.phrases import count, listing
from gatescope.reports.sections.comparison import MOST_AT_A_GLANCE
from gatescope.reports.sections.model import NARROW_ONLY, RULES
from gatescope.reports.view import View, views

_SIGNS = {REPLICATED: ("✓", "yes"), NOT_REPLICATED: ("✗", "no"), UNTESTABLE: ("?", "unknown")}
_MEASURED = Comparison([("What is measured", Cell("Paper"), Cell("Ours"))])
_LEAD = (
    "The paper describes one model, and ours differ from seed to seed. So a claim about one model "
    f"replicates if it holds in most perfect seeds, and needs {FEWEST_SEEDS} that can test it."
)
_POSITIONS = (
    " A model is told where each token stands by fixed waves (sinusoidal), or by a code that it "
    "learns (learned)."
)
_OF_PERFECT = " Our numbers are the medians of those seeds, above their range."
_OF_ALL = " No seed is perfect, so our numbers are the medians of all seeds, above their range."


@section("verdicts", "Verdicts")
def verdicts(view: View) -> Iterator[Block]:
    if not (claims := view.claims):
        yield from _audited(view)
        return
    yield Text(_LEAD + (_OF_PERFECT if view.perfect else _OF_ALL))
    main = [_compared(each, BY_ID[each["id"]].main, wording.seed_range) for each in claims]
    yield Table.of(
        ("Claim, and its rule", [Cell(each["claim"], f"Rule: {each['rule']}.") for each in claims]),
        ("Holds in", map(_seeds, claims)),
        (_MEASURED, main),
        ("Verdict", [badge(each["verdict"], each["reason"]) for each in claims]),
        note="Where a claim shows several numbers, its rule says which count. Elsewhere on this "
        "page, a marker's score is the share in which the answer flips, whatever attention does. "
        "The opening is the unscored stores that begin a sequence. The store heuristic says same "
        "if the register ever held the symbol. An answer's precision is how often it is right when "
        "given, and its recall how often it is given when right.",
        style="cards claims",
    )
    yield Table.of(
        ("Claim, and its id", [Cell(each["claim"], each["id"]) for each in claims]),
        (_MEASURED, [_compared(each, each["measured"], wording.interval) for each in claims]),
        style="cards intervals",
        fold="All of each claim's numbers, with their 95% intervals",
    )


def _seeds(claim: wording.Entry) -> Cell:
    if not (among := claim["perfect_seeds"]):
        about = "the task" if BY_ID[claim["id"]].about == "task" else "all seeds together"
        return Cell("", f"n/a: about {about}")
    share, interval = holds_in(claim)
    if not share:
        return Cell("", "no perfect seed can test it" if among["n"] else "no seed is perfect")
    which = "seeds" if claim["id"] == PERFECT_MODEL.id else "perfect seeds"
    untestable = f"; {among['untestable']} more can't test it" if among["untestable"] else ""
    return Cell(share, f"{which} {interval}{untestable}", "share")


def _compared(
    claim: wording.Entry, measures: Iterable[str], spread: Callable[[str, wording.Entry], str]
) -> Comparison:
    lines = []
    for measure in measures:
        ours = claim["measured"].get(measure, {})
        cell = Cell(wording.shown(measure, ours.get("value")), spread(measure, ours))
        lines.append((wording.LABELS[measure], Cell(wording.papers(claim, measure)), cell))
    return Comparison(lines)


def _audited(view: View) -> Iterator[Block]:
    if not (judged := view.audit_verdicts):
        return
    narrow = "" if "whole" in view.tables["audit"] else f" {NARROW_ONLY}"
    yield Text(
        f"The audit judged {count(len(judged), 'seed')} on test. Each of its markers asks "
        f"whether patching one gate makes a model give an edited sequence's answer.{narrow}"
    )
    rows = []
    for verdict, rule in RULES.items():
        if seeds := [str(seed) for seed in judged if judged[seed] == verdict]:
            which = ", ".join(seeds if len(seeds) <= 20 else [*seeds[:20], "..."])
            rows.append(Row([badge(verdict), f"{len(seeds)} of {len(judged)}", rule, which]))
    yield Table(["Verdict", "Seeds", "Rule", "Which"], rows, style="text")


@section("claims", "The claims, by setting")
def by_setting(results: Results) -> Iterator[Block]:
    judged = [view for view in views(results) if view.claims]
    if 2 <= len(judged) <= MOST_AT_A_GLANCE:
        codes = {view.described["model"].get("positions") for view in judged}
        yield Text(_LEAD + _POSITIONS * (codes == {"sinusoidal", "learned"}))
        badges = [[badge(c["verdict"], wording.support(c)) for c in view.claims] for view in judged]
        yield Table.of(
            ("Claim", [claim["claim"] for claim in judged[0].claims]),
            *zip([view.label for view in judged], badges, strict=True),
            note="Under a verdict is the number of perfect seeds in which the claim holds, of "
            "those that can test it, with that share's 95% interval. That a model scores 100% "
            "counts all seeds.",
            style="cards",
        )


@section("readings", "Other readings", needs="verdicts")
def readings(_: View, table: pd.DataFrame) -> Iterator[Block]:
    if len(names := table["reading"].unique()) < 2:
        return
    rows, changed = [], []
    for id, found in table.groupby("id", sort=False):
        found, claim = found.set_index("reading").loc[names], BY_ID[id]
        differs = found["verdict"] != found.loc[DEFAULT, "verdict"]
        label = "perfect seeds" if claim in BY_SHARE else wording.LABELS[claim.main[0]]
        signs = map(_sign, found.itertuples(), differs)
        rows.append(Row([Cell(claim.says, label, "plain"), *signs]))
        if differs.any():
            changed.append(f"“{claim.says}”")
    finding = "No verdict changes under another reading."
    if changed:
        finding = f"Other readings change {count(len(changed), 'verdict')}: {listing(changed)}."
    yield Text(
        "The paper leaves parts of its method open, and each column fills them in another way. "
        + finding
    )
    note = (
        "✓ replicated, ✗ not replicated, ? untestable, each with the perfect seeds in which the "
        "claim holds, or else the first number that its rule judges. A highlighted verdict differs "
        "from the default reading's."
    )
    yield Table(["Claim", *map(str.capitalize, names)], rows, note, "numbers wordy")


def _sign(row: Any, changed: bool) -> Cell:
    claim, (sign, tone) = BY_ID[row.id], _SIGNS[row.verdict]
    value = wording.shown(claim.main[0], row.value)
    if claim in BY_SHARE:
        value = f"{row.perfect_seeds_holds:.0f} of {row.perfect_seeds_testable:.0f}"
    return Cell(f"{sign} {value}", style=f"sign {tone}{' changed' if changed else ''}")
