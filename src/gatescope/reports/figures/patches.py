"""The paper's Fig. 3: one sequence, five patches, and where attention goes after each.

The report's layout is compact. The other is the paper's own, to hold beside it.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from gatescope.reports.figures import style
from gatescope.reports.figures.style import CENTRED, INK, MUTED, PURPLES, RULE, VERMILION, WIDTH

TITLES = {
    "a": "No patch",
    "b": "Input gating: the stored trial becomes an ignore",
    "c": "Role addressing: the stored trial changes register",
    "d": "Control: an overwritten store changes register",
    "e": "Output gating: the target asks for the other register",
    "f": "New content: as e, and the other register holds the target's symbol",
}
_TRIAL, _GAP = 4, 0.22  # tokens in a trial, and the space between trials
_PITCH, _HEIGHT, _LINE = 1.62, 0.66, 1.2
_EDITED, _PATCHED = "#bfe3f7", "#c1121f"  # the paper's colours


@style.styled()
def figure3(table: pd.DataFrame, width: float = WIDTH) -> Figure:
    """One seed's rows of the `figure3` table. A narrow figure has two lines to a row."""
    rows, narrow = list(table.groupby("row", sort=False)), width < WIDTH
    per_line, right, ours, paper = (8, 10.7, 9.0, 10.15) if narrow else (16, 18.8, 16.75, 18.1)
    pitch = _PITCH + (_LINE + 0.3) * narrow
    bottom = len(rows) * pitch + 0.5 + 0.5 * narrow
    size = WIDTH * (right + 0.15) / 18.95, 0.47 * (bottom + 0.6)
    figure, axes = style.canvas(size, (-0.15, right), (bottom, -0.6))
    for x, heading in (ours, "ours"), (paper, "paper"):
        axes.text(x, -0.14 + _LINE * narrow, heading, ha="center", weight="bold")
    for index, (name, tokens) in enumerate(rows):
        y = index * pitch
        axes.text(0, y - 0.14, name, weight="bold")
        axes.text(0.35, y - 0.14, TITLES.get(name, ""), color=MUTED)
        for token in tokens.itertuples():
            _token(axes, token, *_corner(token.position, per_line, y))
        for site, patched in tokens[tokens["patched"] != ""].groupby("patched"):
            (left, _), (last, top) = (
                _corner(end, per_line, y) for end in patched["position"].agg(["min", "max"])
            )
            below = top + _HEIGHT + 0.11
            axes.plot([left + 0.05, last + 0.95], [below] * 2, color=VERMILION, linewidth=2)
            label = "query" if site == "queries" else site
            axes.text(last + 0.97, below + 0.3, label, ha="right", color=VERMILION, size=8)
        _answers(axes, tokens.iloc[0], ours, paper, y + _LINE * narrow + _HEIGHT / 2, VERMILION)
    _key(axes, bottom - 0.4, narrow)
    return figure


def _corner(position: int, per_line: int, y: float) -> tuple[float, float]:
    line, place = divmod(position, per_line)
    return place + _GAP * (place // _TRIAL), y + line * _LINE


def _token(axes: Axes, token: Any, x: float, y: float) -> None:
    edited = token.clean != token.corrupt
    box = Rectangle((x, y), 1, _HEIGHT, facecolor=PURPLES(token.attention), edgecolor=RULE)
    if edited:
        box.set(edgecolor=VERMILION, linewidth=2, zorder=2)
    axes.add_artist(box)
    ink, weight = "white" if token.attention > 0.62 else INK, "bold" if edited else "normal"
    axes.text(x + 0.5, y + _HEIGHT / 2, token.corrupt, size=8, color=ink, weight=weight, **CENTRED)


def _answers(axes: Axes, row: pd.Series, ours: float, paper: float, y: float, ink: str) -> None:
    """Our answer beside the paper's. One that differs is in `ink`."""
    agrees = row["prediction"] == row["paper"]
    colour, weight = (INK, "normal") if agrees else (ink, "bold")
    axes.text(ours, y, row["prediction"], color=colour, weight=weight, **CENTRED)
    axes.text((ours + paper) / 2, y, "=" if agrees else "≠", color=colour, **CENTRED)
    axes.text(paper, y, row["paper"], **CENTRED)


def _key(axes: Axes, last: float, narrow: bool) -> None:
    y, x = (last - 0.5, 0) if narrow else (last, 6.6)
    text: dict[str, Any] = {"va": "center_baseline", "size": 8, "color": MUTED}
    axes.text(0, y, "layer-1 attention", **text)
    axes.text(2.5, y, "0", ha="right", **text)
    for step in range(11):
        corner = (2.6 + 0.25 * step, y - 0.15)
        axes.add_artist(Rectangle(corner, 0.25, 0.3, fc=PURPLES(step / 10), ec=RULE, lw=0.4))
    axes.text(5.45, y, "1", **text)
    axes.add_artist(Rectangle((x, last - 0.15), 0.5, 0.3, fill=False, ec=VERMILION, lw=2))
    axes.text(x + 0.7, last, "edited token", **text)
    axes.plot([x + 3.1, x + 3.7], [last] * 2, color=VERMILION, linewidth=2)
    axes.text(x + 3.9, last, "patched from the edited sequence", **text)


@style.styled()
def figure3_as_printed(table: pd.DataFrame, caption: str = "") -> Figure:
    """Left, each row's edited sequence. Right, attention on the clean one after the patch."""
    rows, attends = list(table.groupby("row", sort=False)), table["attention"].notna().any()
    right, ours, paper, pitch = 15.7, 31.7, 33.3, 1.9  # in tokens
    top, bottom = -1.35, len(rows) * pitch + 1.3
    figure, axes = style.canvas((12.5, 0.365 * (bottom - top)), (-0.2, 34.3), (bottom, top))
    for x, heading, align in (
        (0, "Clean sequence (a), and corrupted ones (b to f)", "left"),
        (right, "Attention after the patch" if attends else "What the model reads", "left"),
        (ours, "ours", "center"),
        (paper, "paper", "center"),
    ):
        axes.text(x, -0.8, heading, ha=align, weight="bold")
    for index, (name, tokens) in enumerate(rows):
        _printed_row(axes, name, tokens, right, index * pitch)
        _answers(axes, tokens.iloc[0], ours, paper, index * pitch + 0.525, INK)
    key = "Light blue: the edited token. Red: where it is patched in."
    if attends:
        key += " Purple: attention from token 14, averaged over the heads that are patched."
    axes.text(0, bottom - 1.55, f"{key}\n{caption}", va="top", color=MUTED, linespacing=1.5)
    return figure


def _printed_row(axes: Axes, name: str, tokens: pd.DataFrame, right: float, y: float) -> None:
    def box(x: float, position: int, word: str, fill: Any, ink: str) -> None:
        x += position
        axes.add_artist(Rectangle((x, y), 1, 1.05, facecolor=fill, edgecolor=MUTED, linewidth=0.4))
        axes.text(x + 0.5, y + 0.36, str(position), ha="center", size=6, color=ink)
        axes.text(x + 0.5, y + 0.83, word, ha="center", size=7.5, color=ink)

    axes.text(0, y - 0.15, f"{name})  {TITLES[name]}", color=MUTED, size=8.5)
    for token in tokens.itertuples():
        fill = _EDITED if token.clean != token.corrupt else "white"
        box(0, token.position, token.corrupt, fill, _PATCHED if token.patched else INK)
        share = np.nan_to_num(token.attention)
        box(right, token.position, token.clean, PURPLES(share), "white" if share > 0.62 else INK)
    for site, patched in tokens[tokens["patched"] != ""].groupby("patched"):
        label = "query" if site == "queries" else site
        end = right + patched["position"].max() + 1
        axes.text(end, y - 0.15, f"patched {label}", ha="right", color=_PATCHED, size=8)
