"""A row for every seed."""

from collections.abc import Callable

import pandas as pd

from gatescope.analysis.gating.conclusion import GATES_FROM, PARTLY_FROM, scores
from gatescope.reports.blocks import Cell, Row, Section, Table, Text, badge
from gatescope.reports.measures import by_gating, chance, marker_scores
from gatescope.reports.phrases import count, fixed, marker, percent, span, words
from gatescope.reports.view import View
from gatescope.statistics import number

_SCORES: dict[str, tuple[str, Callable[[float], str]]] = {
    "dev_accuracy": ("Dev accuracy", percent),
    "accuracy": ("Test accuracy", percent),
    "precision": ("Precision", number),
    "recall": ("Recall", number),
    "logit_diff": ("Logit difference", fixed),
}

# The saved words, "reached criterion" and "censored", have other meanings in other analyses.
_ENDINGS = {
    "finished": "ran to the end",
    "reached criterion": "stopped early",
    "censored": "ran to the end",
}
_COLLAPSED = (
    " A run that collapsed ended far below its best dev accuracy. Its scores are of that end."
)
_STOPPED = " Training stopped early if dev accuracy stayed at the study's stop_at."
_WHOLE = (
    " A marker's score is the better of its whole gate's and its narrow patch's, which stands "
    "below it in parentheses."
)
_BADGE = (
    f" A seed that has learnt the task gates if every marker is {GATES_FROM} or more, and partly "
    f"gates if one reaches {PARTLY_FROM}."
)


def section(view: View) -> Section:
    runs = view.runs.set_index("seed")
    shown = {
        name: how for name, how in _SCORES.items() if name in runs and runs[name].notna().any()
    }
    markers, verdicts, gating = _markers(view), view.audit_verdicts, by_gating(view.tables)
    most, rows = gating.index[0] if gating.nunique() > 1 else None, []
    for seed, run in runs.iterrows():
        featured = seed == view.featured
        why = [view.featured_as] * featured + ["gates most"] * int(seed == most)
        cells: list[Cell | str] = [
            Cell(str(seed), ", ".join(why)),
            badge("failed") if run["failure"] else _status(run["status"]),
            str(run["epochs"]),
            *("" if run["failure"] else show(run[name]) for name, (_, show) in shown.items()),
            *(by_seed.get(seed, "") for by_seed in markers.values()),
        ]
        if verdicts:
            cells.append(badge(verdicts[seed]) if seed in verdicts else "")
        rows.append(Row(cells, marked=featured))
    shown |= {name: (words(name).capitalize(), marker) for name in markers}
    levels = [chance(view.tables, name) for name in shown]
    if any(map(pd.notna, levels)):
        known = zip(levels, shown.values(), strict=True)
        cells = ["" if pd.isna(level) else show(level) for level, (_, show) in known]
        rows.insert(0, Row([Cell("Chance", style="plain"), "", "", *cells, *[""] * bool(verdicts)]))
    columns = ["Seed", "Training", "Epochs", *(title for title, _ in shown.values())]
    note = (
        "Precision and recall are macro averages, and the logit difference is signed toward the "
        "right answer. All but dev accuracy are measured on test."
    ) + _STOPPED * bool((runs["status"] == "reached criterion").any())
    note += _COLLAPSED * bool((runs["status"] == "collapsed").any())
    note += _WHOLE * ("whole" in view.tables.get("audit", ())) + _BADGE * bool(verdicts)
    table = Table(columns + ["Audit"] * bool(verdicts), rows, note * bool(shown))
    return Section("seeds", "Seeds", [Text(_finding(view)), table, *_failures(view.runs)])


def _markers(view: View) -> dict[str, dict[int, Cell]]:
    """Each marker's cell by seed: the score that the audit's verdict judges."""
    audit = view.tables.get("audit", pd.DataFrame())
    if "whole" not in audit:
        narrow = marker_scores(view.tables).droplevel("setting")
        return {name: narrow[name].map(lambda x: Cell(marker(x))).to_dict() for name in narrow}
    rows, cells = audit.query("measure != 'accuracy'"), dict[str, dict[int, Cell]]()
    for row, score in zip(rows.itertuples(), scores(rows), strict=True):
        cell = Cell(marker(score), f"({marker(row.balanced)})")
        cells.setdefault(row.measure, {})[row.seed] = cell
    return cells


def _status(status: object) -> str:
    return _ENDINGS.get(status, status) if isinstance(status, str) else "unfinished"


def _finding(view: View) -> str:
    if view.accuracy.empty:
        return "No seed gave a model that could be scored."
    text = f"{view.perfect} of {count(len(view.runs), 'seed')} scored 100% on test."
    if len(rest := view.accuracy[view.accuracy < 1]):
        text += f" Those that fell short scored {span(rest, percent)}."
    if len(fallen := view.runs.query("status == 'collapsed'")):
        text += f" {count(len(fallen), 'seed')} had learnt more, and collapsed."
    return text


def _failures(runs: pd.DataFrame) -> list[Text]:
    failed = runs[runs["failure"] != ""]
    return [
        Text(f"Seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))} failed: {reason}")
        for reason, seeds in failed.groupby("failure", sort=False)["seed"]
    ]
