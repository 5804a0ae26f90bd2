"""The audit of models whose mechanisms are known."""

import math
from typing import Any

from gatescope.reports.blocks import Cell, Row, Section, Table, Text, badge
from gatescope.reports.phrases import marker, words
from gatescope.reports.view import View

# What each was built to do, and so the verdict that is right.
_TRUTHS = {
    "gating": ("Built to gate as the paper says", "gates"),
    "later-keys": ("Built to keep a store in the next trial's keys", "gates"),
    "values": ("Built to gate its input by values, and not by keys", "partly gates"),
    "store-heuristic": ("Built to follow the store heuristic", "inconclusive"),
    "untrained": ("Untrained", "inconclusive"),
    "constant": ("A constant answer", "inconclusive"),
}


def section(view: View) -> Section | None:
    if (table := view.tables.get("calibration")) is None:
        return None
    models = list(table.groupby("model", sort=False))
    verdicts = {name: own["verdict"].iloc[0] for name, own in models}
    rows = [
        Row([_TRUTHS[name][0], *map(_scores, own.itertuples()), badge(verdicts[name])])
        for name, own in models
    ]
    right = sum(verdict == _TRUTHS[name][1] for name, verdict in verdicts.items())
    finding = (
        f"On this task the audit's verdict is right for {right} of {len(models)} models whose "
        "mechanisms are known."
    )
    columns = [
        "Model",
        *(words(name).capitalize() for name in table["measure"].unique()),
        "Verdict",
    ]
    note = "No model here was trained: their weights are written down, or random."
    return Section(
        "calibration",
        "Can the audit be trusted?",
        [Text(finding), Table(columns, rows, note, "numbers wordy")],
    )


def _scores(row: Any) -> Cell:
    whole = getattr(row, "whole", math.nan)
    return Cell(marker(row.value), f"whole gate {marker(whole)}" * (not math.isnan(whole)))
