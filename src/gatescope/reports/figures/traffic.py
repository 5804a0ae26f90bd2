"""One sequence: what each subject writes and reads on each trial."""

import re
import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from gatescope.reports.figures import style
from gatescope.reports.figures.grids import shade
from gatescope.reports.figures.style import INK, MUTED, PURPLES, RULE, VERMILION, WIDTH
from gatescope.reports.phrases import fixed

_GREENS = LinearSegmentedColormap.from_list("writes", ["#ffffff", "#7fcdb5", "#00614a"])
_MOST_NAMED = 20  # with more places than this, only some are named
_READ_FROM = 0.2
_SMALL = 7.5
KEY = (
    "Darker is stronger, from 0 to 1. A symbol is shown by its number: under Writes what a "
    "place holds after the trial, and under Reads what is read from it. Reads are shown on scored "
    "trials. A wrong response is in orange italics."
)


@style.styled()
def traffic(table: pd.DataFrame, width: float = WIDTH) -> Figure:
    """A row of two panels for each `subject`, the first of which is the task itself.

    In a narrow figure all the reads stand under all the writes, and the trials' labels are turned.
    """
    subjects = dict(list(table.groupby("subject", sort=False)))
    texts = table.groupby("trial")["text"].first().str.split()
    heights = [min(0.16 * rows["place"].nunique(), 2.0) + 0.08 for rows in subjects.values()]
    across, down, pitch, turn = (2, 1, 0.38, 0) if width == WIDTH else (1, 2, 0.2, 90)
    height = down * (
        sum(heights) + (0.55 + 0.25 * bool(turn)) * len(heights) + 1.2 + bool(turn) / 2
    )
    figure = Figure(
        figsize=(max(width, 1.3 + pitch * across * len(texts)), height), layout="constrained"
    )
    panels = figure.subplots(
        down * len(subjects), across, squeeze=False, height_ratios=heights * down
    )
    panels = panels if across == 2 else panels.reshape(2, -1).T
    for (name, rows), (left, right) in zip(subjects.items(), panels, strict=True):
        named = (left, right)[:down]
        _subject(left, right, rows, named)
        for axes in named:
            axes.set_ylabel(style.wrapped(name, 16), weight="bold")
            axes.tick_params(axis="x", labelrotation=turn)
    figure.align_ylabels(panels[:, :down].ravel())
    for axes, title in zip(panels[0], ("Writes", "Reads"), strict=True):
        top = axes.secondary_xaxis("top")
        labels = [
            (" " if turn else "\n").join([str(trial), *words]) for trial, words in texts.items()
        ]
        top.set_xticks(range(len(texts)), labels, size=_SMALL, rotation=turn)
        top.tick_params(length=0, pad=16)
        top.spines[:].set_visible(False)
        top.set_xlabel(title, weight="bold")
    figure.supxlabel(textwrap.fill(KEY, 65 * across), size=_SMALL, color=MUTED)
    return figure


def _subject(left: Axes, right: Axes, rows: pd.DataFrame, with_names: tuple[Axes, ...]) -> None:
    places, trials = list(rows["place"].unique()), rows.groupby("trial").first()
    written, read, held = (
        rows.pivot(index="place", columns="trial", values=name).loc[places].to_numpy()
        for name in ("written", "read", "held")
    )
    read = read * trials["answer"].notna().to_numpy()
    for axes, values, colours, meaning in (
        (left, written, _GREENS, "write_is"),
        (right, read, PURPLES, "read_is"),
    ):
        shade(axes, values, colours)
        axes.set_title(rows[meaning].iloc[0], loc="left", size=_SMALL, style="italic", y=1, pad=3)
        axes.vlines(np.arange(len(trials) - 1) + 0.5, -0.5, len(places) - 0.5, RULE, linewidth=0.5)
        axes.set(xticks=[], yticks=[])
    named = range(0, len(places), 1 if len(places) <= _MOST_NAMED else len(places) // 4)
    for axes in with_names:
        axes.set_yticks(named, [places[index] for index in named], size=_SMALL)
    for place, trial in np.argwhere(pd.notna(held)) if len(places) <= _MOST_NAMED else ():
        _digit(left, trial, place, held[place, trial], written[place, trial])
        if trial + 1 < len(trials) and read[place, trial + 1] >= _READ_FROM:
            _digit(right, trial + 1, place, held[place, trial], read[place, trial + 1])

    scored = trials.dropna(subset="response")
    right.set_xticks(scored.index, scored["response"], size=_SMALL)
    right.set_xlabel("response", size=_SMALL, color=MUTED, labelpad=1)
    wrong = scored["response"] != scored["answer"]
    for label in np.array(right.get_xticklabels(), dtype=object)[wrong]:
        label.set(color=VERMILION, weight="bold", style="italic")
    if len(dopamine := scored["dopamine"].dropna()):
        left.set_xticks(dopamine.index, [fixed(value) for value in dopamine], size=_SMALL)
        left.set_xlabel("dopamine", size=_SMALL, color=MUTED, labelpad=1)


def _digit(axes: Axes, trial: int, place: int, token: str, strength: float) -> None:
    colour = "white" if strength > 0.6 else INK if strength else MUTED
    short = re.sub(r"^\D+(?=\d+$)", "", token)
    axes.text(trial, place, short, ha="center", va="center_baseline", size=_SMALL, color=colour)
