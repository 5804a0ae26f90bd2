"""The analysed model's audit, beside its controls."""

from gatescope.analysis.gating.audit import GATES_FROM, PARTLY_FROM
from gatescope.reports.blocks import Row, Section, Table, Text
from gatescope.reports.phrases import estimate, fixed, words
from gatescope.reports.view import View
from gatescope.statistics import number

MEANINGS = {
    "gates": f"gates: every marker is {GATES_FROM} or more",
    "partly gates": f"partly gates: a marker reaches {PARTLY_FROM}, but not all reach {GATES_FROM}",
    "does not gate": f"does not gate: no marker reaches {PARTLY_FROM}",
    "inconclusive": (
        "gives an inconclusive audit: it closes less than half the gap between the best baseline "
        "and 100%, or no marker could be scored"
    ),
}
_COLUMNS = (
    "Measure",
    "Score",
    "Constant answer",
    "Untrained model",
    "Trials or pairs",
    "Logit difference",
    "After the patch",
)


def section(view: View) -> Section | None:
    audit = view.of_analysed("audit")
    if audit.empty:
        return None
    verdict = audit["verdict"].iloc[0]
    receiver = audit["receiver"].iloc[0] if view.is_transformer else "one gate"
    rows = [
        Row(
            [
                words(row.measure).capitalize(),
                estimate(row),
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
        "controls show chance: one fixed answer, and the same architecture with fresh weights."
    )
    finding = Text(
        f"Over the whole test split, seed {view.analysed} {MEANINGS.get(verdict, verdict)}."
    )
    return Section("audit", "Audit", [finding, Table(_COLUMNS, rows, note)])
