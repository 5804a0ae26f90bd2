"""The paper's Fig. 1, of how a patch works, and its Fig. 2, of the task."""

import re
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, Rectangle

from gatescope.reports.figures import style
from gatescope.reports.figures.style import BLUE, CENTRED, INK, MUTED, WIDTH, canvas, styled
from gatescope.reports.phrases import percent

_LOOKS = {
    "clean": (BLUE, "#e1f0fa"),
    "corrupt": (style.VERMILION, "#fde9dc"),
    "patched": (style.PURPLES(1.0), "#e9e4f6"),
}
_TOKENS, _SENDERS, _RECEIVERS, _ANSWER = 0.3, 1.15, 2.2, 3.0  # heights, in inches
_COLUMN, _HALF, _HEIGHT = 2.7, 1.12, 0.32
_CORRUPT = 4.85  # the centre of the middle run
_MOST_SLOTS = 8
_SPAN, _PITCH = 0.92, 0.72  # a trial's share of its column, and the height of a slot's row
_WIDE = re.compile("[A-Z0-9mw]")
_READ = "#fbe9b4"
_LABEL: dict[str, Any] = {"ha": "right", "va": "center_baseline", "color": MUTED}
_ARROW: style.Look = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 0}
_THIN: style.Look = _ARROW | {"mutation_scale": 8, "linewidth": 0.8, "alpha": 0.6}
_THICK: style.Look = _ARROW | {"mutation_scale": 13, "linewidth": 2.4}
_BENT: style.Look = _ARROW | {"mutation_scale": 9, "shrinkB": 1, "color": INK}


@styled()
def figure1(table: pd.DataFrame, width: float = WIDTH) -> Figure:
    """Three runs, and the one path by which the corrupt reaches the patched.

    Each row has a run's edited `trial`, its `answer`, and the `share` of pairs that give it.
    A narrow figure has room for the corrupt and the patched run alone.
    """
    left, right = (0, WIDTH) if width == WIDTH else (_CORRUPT - 1.2, _CORRUPT + _COLUMN + 1.2)
    figure, axes = canvas((right - left, 3.65), (left, right), (0, 3.65))
    rows = {
        _TOKENS: "edited\ntrial",
        _SENDERS: "from",
        _RECEIVERS: "into",
        _ANSWER: "target's\nanswer",
    }
    for y, label in rows.items() if not left else ():
        axes.text(0.75, y, label, ha="right", va="center", color=MUTED)
    for column, run in enumerate(table.itertuples()):
        if (x := _CORRUPT + (column - 1) * _COLUMN) > left:
            _run(axes, x, run, table["trial"].iloc[0].split())
    return figure


def _run(axes: Axes, x: float, run: Any, clean: list[str]) -> None:
    patched = run.run == "patched"
    own = "clean" if patched else run.run
    axes.text(x, 3.45, f"{run.run} run", color=_LOOKS[run.run][0], weight="bold", **CENTRED)
    tokens = run.trial.split()
    for (centre, half), token, usual in zip(_places(x, len(tokens)), tokens, clean, strict=True):
        _box(axes, centre, _TOKENS, half, token, "clean" if token == usual else "corrupt")
    # Every sender reads every token.
    bar = _TOKENS + _HEIGHT / 2 + 0.09
    xs, ys = [x - _HALF] * 2 + [x + _HALF] * 2, [bar - 0.05, bar, bar, bar - 0.05]
    axes.plot(xs, ys, color=_LOOKS[own][0], linewidth=0.8, alpha=0.6)
    senders = run.senders.split("; ")
    gate, rest = x - 0.42, x + 0.73
    for (centre, half), sender in zip(_places(x, len(senders)), senders, strict=True):
        _box(axes, centre, _SENDERS, min(half, 0.1 + 0.04 * len(sender)), sender, own, 0.16)
        _arrow(axes, (centre, _TOKENS + 0.09), (centre, _SENDERS), own)
        shift = 0.3 * (centre - x)
        _arrow(axes, (centre, _SENDERS), (rest + shift / 2, _RECEIVERS), own)
        if patched:
            _arrow(axes, (centre - _COLUMN, _SENDERS), (gate + shift, _RECEIVERS), "corrupt", True)
        else:
            _arrow(axes, (centre, _SENDERS), (gate + shift, _RECEIVERS), own)
    _box(axes, gate, _RECEIVERS, 0.7, run.receiver, run.run)
    _box(axes, rest, _RECEIVERS, 0.39, "all else", own)
    _arrow(axes, (gate, _RECEIVERS), (gate, _ANSWER), run.run)
    _arrow(axes, (rest, _RECEIVERS), (rest, _ANSWER), own)
    answer = (
        f"follows the edit in {percent(run.share, 0)}" if patched else f"should be {run.answer}"
    )
    _box(axes, x, _ANSWER, _HALF, answer, run.run)


def _places(x: float, count: int) -> list[tuple[float, float]]:
    """The centres and half-widths of boxes side by side."""
    half = _HALF / count
    return [(x - _HALF + (2 * index + 1) * half, half - 0.015) for index in range(count)]


def _box(
    axes: Axes, x: float, y: float, half: float, text: str, run: str, rounding: float = 0.03
) -> None:
    edge, fill = _LOOKS[run]
    corner, shape = (x - half, y - _HEIGHT / 2), f"round,pad=0,rounding_size={rounding}"
    axes.add_artist(FancyBboxPatch(corner, 2 * half, _HEIGHT, shape, fc=fill, ec=edge, zorder=3))
    axes.text(x, y, text, color=INK, size=min(9, 215 * half / len(text)), zorder=4, **CENTRED)


def _arrow(axes: Axes, start: style.Pair, end: style.Pair, run: str, thick: bool = False) -> None:
    """From the top of one box to the bottom of another, given their centres."""
    ends = (start[0], start[1] + _HEIGHT / 2), (end[0], end[1] - _HEIGHT / 2)
    look = _THICK if thick else _THIN
    axes.add_artist(FancyArrowPatch(*ends, color=_LOOKS[run][0], **look))


@styled()
def figure2(table: pd.DataFrame, width: float = WIDTH) -> Figure:
    """A few trials from `examples.story`, above the memory that the model never sees."""
    trials = list(table.groupby("trial"))
    used = table.groupby("slot", sort=False)[["read", "written"]].any().any(axis=1)
    shown = used.sort_values(ascending=False, kind="stable").index[:_MOST_SLOTS]
    slots = [slot for slot in used.index if slot in shown]
    bottom = 1.55 + _PITCH * len(slots)
    across, down = (-0.125 * len(trials), len(trials)), (bottom + 0.55, -0.6)
    figure, axes = canvas((width, 0.45 * (bottom + 1.15)), across, down)
    margin = -0.012 * len(trials)
    axes.text(margin, 0.36, "tokens", **_LABEL)
    axes.text(margin, bottom + 0.1, "right answer", **_LABEL)
    for row, slot in enumerate(slots):
        axes.text(margin, 1.55 + _PITCH * row, f"{slot} holds", **_LABEL)
    for x, (trial, rows) in enumerate(trials):
        tokens, answer = rows.iloc[0][["tokens", "answer"]]
        axes.text(x + _SPAN / 2, -0.28, f"trial {trial}", color=MUTED, size=8, **CENTRED)
        _tokens(axes, x, tokens.split(), bool(answer))
        for row, held in enumerate(rows[rows["slot"].isin(slots)].itertuples()):
            _slot(axes, x, 1.55 + _PITCH * row, held, x + 1 < len(trials))
        look: dict[str, Any]
        look = {"color": BLUE, "weight": "bold"} if answer else {"color": MUTED, "size": 8}
        axes.text(x + _SPAN / 2, bottom + 0.1, answer or "not scored", **look, **CENTRED)
    return figure


def _tokens(axes: Axes, x: int, tokens: list[str], scored: bool) -> None:
    letters = [1.2 + sum(1.3 if _WIDE.match(each) else 0.85 for each in token) for token in tokens]
    left, size = float(x), min(9, 900 / (axes.get_xlim()[1] * sum(letters)))
    for place, (token, share) in enumerate(zip(tokens, letters, strict=True)):
        width, predicted = _SPAN * share / sum(letters), scored and place == len(tokens) - 1
        fill = "#e1f0fa" if predicted else "white"
        axes.add_artist(Rectangle((left, 0), width, 0.72, fc=fill, ec="#aab1bd", lw=0.7))
        axes.text(left + width / 2, 0.36, token, size=size, **CENTRED)
        left += width


def _slot(axes: Axes, x: int, y: float, held: Any, has_next: bool) -> None:
    fill = _READ if held.read else style.BAND
    axes.add_artist(Rectangle((x + 0.18, y - 0.28), _SPAN - 0.36, 0.56, fc=fill, ec=style.RULE))
    size = 9 if len(held.holds) < 10 else max(4, 90 / len(held.holds))
    axes.text(x + _SPAN / 2, y, held.holds, color=INK, size=size, **CENTRED)
    if held.written and has_next:
        start, end = (x + _SPAN - 0.06, 0.74), (x + 1.18, y)
        path = "angle,angleA=90,angleB=180,rad=6"
        axes.add_artist(FancyArrowPatch(start, end, connectionstyle=path, **_BENT))
