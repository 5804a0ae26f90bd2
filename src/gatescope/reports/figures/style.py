"""The look that all figures share. Colours are from Okabe and Ito's colour-blind-safe set."""

import math
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D

from gatescope.reports.blocks import NARROW as NARROW
from gatescope.reports.blocks import WIDTH as WIDTH

INK, MUTED, RULE = "#1f2430", "#5b6472", "#dde1e7"
BLUE, VERMILION, GREEN, ORANGE, PINK = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7"
PURPLES = LinearSegmentedColormap.from_list("attention", ["#ffffff", "#a99bd6", "#3f1d8a"])

_RC: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.parse_math": False,  # a `$` in a user's label is a dollar sign
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # TrueType: journals refuse the default, Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "gatescope",
}

CHANCE: dict[str, Any] = {"color": MUTED, "linewidth": 0.9, "linestyle": (0, (1, 2)), "zorder": 1}


@contextmanager
def styled() -> Iterator[None]:
    """Ours in place of the user's settings, which come back afterwards. Also a decorator."""
    defaults = matplotlib.rcParamsDefault
    plain = {key: defaults[key] for key in defaults if key not in ("backend", "interactive")}
    with matplotlib.rc_context(plain | _RC):
        yield


def seed_look(perfect: bool) -> dict[str, Any]:
    """Shape repeats what colour says."""
    colour, marker = (BLUE, "o") if perfect else (VERMILION, "^")
    return {"color": colour, "marker": marker, "linestyle": "", "markersize": 6, "alpha": 0.8}


def seed_legend(split: str) -> list[Line2D]:
    return [
        Line2D([], [], label=f"100% on {split}", **seed_look(True)),
        Line2D([], [], label="under 100%", **seed_look(False)),
    ]


def mark_chance(axes: Axes, level: float, along: str = "x") -> list[Line2D]:
    """A line where the axis `along` is at chance, and its legend. Nothing if that is off scale."""
    low, high = sorted(axes.get_xlim() if along == "x" else axes.get_ylim())
    if math.isnan(level) or not low <= level <= high:
        return []
    if along == "x":
        axes.vlines(level, 0, 1, transform=axes.get_xaxis_transform(), **CHANCE)
    else:
        axes.hlines(level, 0, 1, transform=axes.get_yaxis_transform(), **CHANCE)
    return [Line2D([], [], label="chance", **CHANCE)]


def wrapped(label: str, width: int) -> str:
    """A grid's labels are long, and break best after their commas."""
    return textwrap.fill(", ".join(map(str.strip, label.split(","))), width, break_on_hyphens=False)
