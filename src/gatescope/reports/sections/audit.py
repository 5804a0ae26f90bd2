"""The featured model's audit, beside its controls."""

import pandas as pd

from gatescope.analysis.gating.conclusion import GATES_FROM, PARTLY_FROM
from gatescope.reports.blocks import Block, Row, Section, Table, Text
from gatescope.reports.phrases import estimate, fixed, marker, words
from gatescope.reports.view import View
from gatescope.statistics import Estimate, number

MEANINGS = {
    "gates": f"gates: every marker is {GATES_FROM} or more",
    "partly gates": f"partly gates: a marker reaches {PARTLY_FROM}, but not all reach {GATES_FROM}",
    "does not gate": f"does not gate: no marker reaches {PARTLY_FROM}",
    "inconclusive": (
        "gives an inconclusive audit: it closes less than half the gap between the best baseline "
        "and 100%, or a marker that would decide has no score"
    ),
}
NARROW_ONLY = (
    "This audit made the narrow patches alone, which miss a gate that lies in other tokens: "
    "run the study again to add the whole gates."
)
_LOOSER = (
    f"The audit asks only that the answer flips, in {GATES_FROM:.0%} of pairs. The paper's claims "
    "ask more: attention must move too, and more often. So a seed can gate here and fail a claim."
)
_COLUMNS = (
    "Measure",
    "Score",
    "Chance",
    "Untrained model",
    "Trials or pairs",
    "Logit difference",
    "After the patch",
)


def section(view: View) -> Section | None:
    audit = view.of_featured("audit")
    if audit.empty:
        return None
    verdict = audit["verdict"].iloc[0]
    receiver = audit["receiver"].iloc[0] if view.is_transformer else "one gate"
    rows = [
        Row(
            [
                words(row.measure).capitalize(),
                estimate(row, marker),
                number(row.constant),
                number(row.untrained),
                f"{row.n:,}",
                fixed(row.logit_diff),
                "" if row.measure == "accuracy" else fixed(row.patched_logit_diff),
            ]
        )
        for row in audit.itertuples()
    ]
    note = (
        f"A marker is the share of minimal pairs in which a patch into {receiver} brings the "
        "edited sequence's answer; its logit differences are signed toward that answer. The "
        "controls are one fixed answer (chance), and the same architecture with fresh weights."
    )
    whole = audit.dropna(subset="whole") if "whole" in audit else audit[:0]
    blocks: list[Block] = [Table(_COLUMNS, rows, note), *[_whole(whole)] * bool(len(whole))]
    if pd.isna(sentence := audit.iloc[0].get("conclusion")):
        finding = (
            f"Over the whole test split, seed {view.featured} {MEANINGS[verdict]}. {NARROW_ONLY}"
        )
    else:
        finding = f"This is seed {view.featured}, over the whole test split. {sentence}"
    return Section("audit", "Audit", [Text(finding), *blocks], _LOOSER * bool(view.claims))


def _whole(markers: pd.DataFrame) -> Table:
    rows = [
        Row(
            [
                words(row.measure).capitalize(),
                marker(row.balanced),
                estimate(Estimate(row.whole, row.whole_low, row.whole_high, row.n), marker),
            ]
        )
        for row in markers.itertuples()
    ]
    note = (
        "The narrow patch is made at the marker's own tokens, and the whole gate's at every token. "
        "Each direction of flip counts equally, so a constant answer scores 0.5 at most. "
        "The verdict takes the better of the two."
    )
    return Table(["Marker", "Narrow patch", "Whole gate"], rows, note)
