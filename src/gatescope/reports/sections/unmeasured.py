"""The analyses that some runs lack, and why."""

import pandas as pd

from gatescope.findings.results import Results
from gatescope.reports.blocks import Cell, Row, Section, Table, badge
from gatescope.reports.phrases import sentence
from gatescope.settings import seeds_text

_LEAD = "The tables and counts on this page leave out these seeds, for these analyses alone."


def section(results: Results) -> Section | None:
    if (table := results.tables.get("unmeasured")) is None:
        return None
    grouped = table.groupby(["analysis", "setting", "outcome", "reason"], sort=False)["seed"]
    rows = [
        Row([Cell(analysis, setting), _seeds(seeds), sentence(reason.rstrip(".")), badge(outcome)])
        for (analysis, setting, outcome, reason), seeds in grouped
    ]
    columns = ["Analysis", "Seeds", "Why", "Outcome"]
    return Section("unmeasured", "Not measured", [Table(columns, rows, style="cards")], _LEAD)


def _seeds(seeds: pd.Series) -> str:
    return seeds_text(map(int, seeds.dropna())).replace(",", ", ") or "all"
