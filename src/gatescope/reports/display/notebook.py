"""How results draw themselves in a notebook. Nothing is drawn until the notebook asks."""

import base64
from collections.abc import Callable, Mapping
from html import escape
from typing import Any

import pandas as pd

from gatescope.analysis.gating.conclusion import headline_scores
from gatescope.findings.results import Results
from gatescope.models import Subject
from gatescope.patching import Job
from gatescope.reports.display.sequences import Shaded

_CHECKED_ROWS = 20
_PANEL = "background:#fff;color:#1f2430;padding:8px 12px;font:13px/1.4 system-ui,sans-serif"


def drawn(table: pd.DataFrame, picture: Callable[[], str]) -> pd.DataFrame:
    """The same plain DataFrame, which a notebook shows under `picture` until it is edited.

    The method is the instance's own, so whatever is derived from the table shows as usual.
    """
    head, shape = table.head(_CHECKED_ROWS).copy(), table.shape

    def as_html() -> str | None:
        plain = pd.DataFrame._repr_html_(table)
        if plain is None or table.shape != shape or not table.head(_CHECKED_ROWS).equals(head):
            return plain
        return _panel(picture()) + plain

    object.__setattr__(table, "_repr_html_", as_html)
    return table


def shaded(table: pd.DataFrame, model: Subject, jobs: Mapping[str, Job]) -> pd.DataFrame:
    """The table of these runs, with their picture as `.shaded`, which a notebook shows."""
    object.__setattr__(table, "shaded", picture := Shaded(model, jobs))
    note = f"The table has all {len(table):,} targets."
    if "success" in table:
        note = f"The patch succeeds in {table['success'].sum():,} of {len(table):,} pairs."
    return drawn(table, lambda: picture.html() + _note(note)) if len(table) else table


def drawn_audit(table: pd.DataFrame, verdict: str, conclusion: str) -> pd.DataFrame:
    def picture() -> str:
        key = "Bars run from 0 to 1; a tick marks what one constant answer scores."
        bars = "".join(_bar(row) for row in headline_scores(table).itertuples())
        return f"<b>Verdict: {escape(verdict)}</b><p>{escape(conclusion)}</p>{bars}{_note(key)}"

    return drawn(table, picture)


def training_html(runs: pd.DataFrame, curves: pd.DataFrame) -> str:
    picture = _curves(curves, runs.assign(accuracy=runs["dev_accuracy"]), None, "dev")
    return (picture and _panel(picture)) + (runs._repr_html_() or "")


def results_html(results: Results) -> str:
    """A study's answer, curves and verdicts."""
    from gatescope.reports.figures.scores import accuracy_by_setting
    from gatescope.reports.summary import summarise
    from gatescope.reports.view import views

    settings = views(results)
    parts = [f"<b>{escape(results.name)}</b><p>{escape(' '.join(summarise(results)))}</p>"]
    if len(settings) > 1:
        parts.append(_image(accuracy_by_setting(results.tables["runs"]), "Test accuracy"))
    elif "curves" in results.tables:
        curves, jumps = results.tables["curves"], results.tables.get("transitions")
        parts.append(_curves(curves, results.tables["runs"], jumps, "test"))
    parts.append(_note(f"Tables: {', '.join(results.tables)}. The report has the rest."))
    shown = results.tables["runs"][["setting", "seed", "status", "epochs", "accuracy"]]
    if results.claims:
        shown = pd.DataFrame(results.claims)[["setting", "id", "claim", "verdict"]]
    return _panel("".join(parts)) + (shown._repr_html_() or "")


def _panel(content: str) -> str:
    """It has its own ground, to be legible in a dark theme too."""
    return f"<div style='{_PANEL}'>{content}</div>"


def _note(text: str) -> str:
    return f"<div style='color:#5b6472;font-size:12px;margin-top:6px'>{escape(text)}</div>"


def _bar(row: Any) -> str:
    name, marks, text = escape(str(row.Index).replace("_", " ")), "", "no score"
    if pd.notna(row.value):
        text = f"{row.value:.3f} [{row.low:.3f}, {row.high:.3f}]"
        place = "position:absolute;height:100%"
        bar, tick = (f"{100 * each:.1f}%" for each in (row.value, row.constant))  # CSS lengths
        marks = f"<span style='{place};width:{bar};background:#56b4e9'></span>"
        if pd.notna(row.constant):
            marks += f"<span style='{place};left:{tick};border-left:2px solid'></span>"
    return (
        "<div style='display:flex;gap:10px;align-items:center;margin-top:4px'>"
        f"<span style='width:9em'>{name}</span><span style='position:relative;flex:0 1 22em;"
        f"height:14px;background:#eceef2'>{marks}</span><span>{text}</span></div>"
    )


def _curves(curves: pd.DataFrame, runs: pd.DataFrame, jumps: pd.DataFrame | None, on: str) -> str:
    from gatescope.reports.figures.curves import MOST_DRAWN, figure4

    if "loss" not in curves or curves["loss"].isna().all():
        return ""
    key = f"Each title gives a seed's {on} accuracy."
    key += f" Only the first {MOST_DRAWN} seeds are drawn." * (len(runs) > MOST_DRAWN)
    figure = figure4(curves, runs.head(MOST_DRAWN), jumps)
    return _image(figure, "Loss and patch scores over training") + _note(key)


def _image(figure: Any, description: str) -> str:
    """A PNG, which notebooks show even when they don't trust their outputs."""
    from gatescope.reports.figures.export import to_bytes

    source = "data:image/png;base64," + base64.b64encode(to_bytes(figure, "png")).decode()
    return f"<img alt='{description}' style='width:100%;max-width:860px' src='{source}'>"
