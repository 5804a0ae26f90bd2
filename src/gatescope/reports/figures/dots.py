"""Scores under several headings, a point per seed."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from gatescope.reports.figures.style import (
    BLUE,
    INK,
    VERMILION,
    WIDTH,
    mark_chance,
    styled,
    wrapped,
)


@styled()
def scores_by_seed(
    table: pd.DataFrame,
    featured: int | None,
    axis: str,
    from_zero: bool = True,
    chance: float = math.nan,
    width: float = WIDTH,
) -> Figure:
    """A row per `level`, under the heading of its `group`. `value` runs from 0 to 1."""
    rows = table[["group", "level"]].drop_duplicates()
    lines = len(rows) + rows["group"].nunique()
    narrow = width < WIDTH
    figure = Figure(
        figsize=(width, (0.34 if narrow else 0.25) * lines + 0.9 + 0.3 * narrow),
        layout="constrained",
    )
    axes, labels, headings = figure.add_subplot(), list[str](), []
    looks: dict[str, dict[str, Any]] = {
        "a seed": {"color": BLUE, "marker": "o", "markersize": 4.5, "alpha": 0.55, "mew": 0},
        f"seed {featured}": {"color": VERMILION, "marker": "D", "markersize": 5},
        "mean": {"color": INK, "marker": "|", "markersize": 15, "mew": 1.8},
    }
    points: dict[str, Any] = {"linestyle": "", "clip_on": False}
    seed, chosen, mean = (points | look for look in looks.values())
    for group, members in table.groupby("group", sort=False):
        headings.append(len(labels))
        labels.append(group)
        for level, seeds in members.groupby("level", sort=False):
            y, own = len(labels), (seeds["seed"] == featured).to_numpy()
            axes.axhspan(y - 0.46, y + 0.46, color="#f4f5f8", linewidth=0, zorder=0)
            spread = y + np.linspace(-0.36, 0.36, len(seeds) + 2)[1:-1]
            axes.plot(seeds["value"][~own], spread[~own], **seed)
            axes.plot(seeds["value"].mean(), y, **mean)
            axes.plot(seeds["value"][own], np.full(own.sum(), y), **chosen)
            labels.append(level)
    low = 0 if from_zero else min(0.99, table["value"].min())
    axes.set(xlim=(low - 0.02 * (1 - low), 1 + 0.02 * (1 - low)), ylim=(lines - 0.4, -0.4))
    axes.set_yticks(range(lines), [wrapped(label, 24) if narrow else label for label in labels])
    for heading in headings:
        axes.get_yticklabels()[heading].set_fontweight("bold")
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", steps=[1, 2, 5, 10], nbins=3 if narrow else "auto")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel(wrapped(axis, 32) if narrow else axis)
    axes.grid(axis="x")
    handles = [Line2D([], [], label=label, linestyle="", **look) for label, look in looks.items()]
    handles += mark_chance(axes, chance)
    figure.legend(handles=handles, loc="outside upper right", ncols=2 if narrow else 4)
    return figure
