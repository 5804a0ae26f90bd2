"""The paper's Fig. 2: a few trials, above the memory that the model never sees."""

import re
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle

from gatescope.reports.figures.style import BLUE, INK, MUTED, RULE, WIDTH, styled

_MOST_SLOTS = 8
_SPAN, _PITCH = 0.92, 0.72  # a trial's share of its column, and the height of a slot's row
_WIDE = re.compile("[A-Z0-9mw]")
_READ = "#fbe9b4"
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center_baseline"}
_LABEL: dict[str, Any] = {"ha": "right", "va": "center_baseline", "color": MUTED}


@styled()
def figure2(table: pd.DataFrame) -> Figure:
    """`table` has a row per trial and slot, as `examples.story` gives."""
    trials = list(table.groupby("trial"))
    used = table.groupby("slot", sort=False)[["read", "written"]].any().any(axis=1)
    shown = used.sort_values(ascending=False, kind="stable").index[:_MOST_SLOTS]
    slots = [slot for slot in used.index if slot in shown]
    bottom = 1.55 + _PITCH * len(slots)
    figure = Figure(figsize=(WIDTH, 0.45 * (bottom + 1.15)))
    across, down = (-0.125 * len(trials), len(trials)), (bottom + 0.55, -0.6)
    axes = figure.add_axes((0, 0, 1, 1), xlim=across, ylim=down)
    axes.set_axis_off()
    margin = -0.012 * len(trials)
    axes.text(margin, 0.36, "tokens", **_LABEL)
    axes.text(margin, bottom + 0.1, "right answer", **_LABEL)
    for row, slot in enumerate(slots):
        axes.text(margin, 1.55 + _PITCH * row, f"{slot} holds", **_LABEL)
    for x, (trial, rows) in enumerate(trials):
        tokens, answer = rows.iloc[0][["tokens", "answer"]]
        axes.text(x + _SPAN / 2, -0.28, f"trial {trial}", color=MUTED, size=8, **_CENTRED)
        _tokens(axes, x, tokens.split(), bool(answer))
        for row, held in enumerate(rows[rows["slot"].isin(slots)].itertuples()):
            _slot(axes, x, 1.55 + _PITCH * row, held, x + 1 < len(trials))
        look: dict[str, Any]
        look = {"color": BLUE, "weight": "bold"} if answer else {"color": MUTED, "size": 8}
        axes.text(x + _SPAN / 2, bottom + 0.1, answer or "not scored", **look, **_CENTRED)
    return figure


def _tokens(axes: Axes, x: int, tokens: list[str], scored: bool) -> None:
    letters = [1.2 + sum(1.3 if _WIDE.match(each) else 0.85 for each in token) for token in tokens]
    left, size = float(x), min(9, 900 / (axes.get_xlim()[1] * sum(letters)))
    for place, (token, share) in enumerate(zip(tokens, letters, strict=True)):
        width, predicted = _SPAN * share / sum(letters), scored and place == len(tokens) - 1
        fill = "#e1f0fa" if predicted else "white"
        axes.add_artist(Rectangle((left, 0), width, 0.72, fc=fill, ec="#aab1bd", lw=0.7))
        axes.text(left + width / 2, 0.36, token, size=size, **_CENTRED)
        left += width


def _slot(axes: Axes, x: int, y: float, held: Any, has_next: bool) -> None:
    fill = _READ if held.read else "#f4f5f8"
    axes.add_artist(Rectangle((x + 0.18, y - 0.28), _SPAN - 0.36, 0.56, fc=fill, ec=RULE))
    size = 9 if len(held.holds) < 10 else max(4, 90 / len(held.holds))
    axes.text(x + _SPAN / 2, y, held.holds, color=INK, size=size, **_CENTRED)
    if held.written and has_next:
        start, end = (x + _SPAN - 0.06, 0.74), (x + 1.18, y)
        look: dict[str, Any] = {
            "arrowstyle": "-|>",
            "mutation_scale": 9,
            "shrinkA": 0,
            "shrinkB": 1,
        }
        path = "angle,angleA=90,angleB=180,rad=6"
        axes.add_artist(FancyArrowPatch(start, end, connectionstyle=path, color=INK, **look))
