"""The look that all figures share. Colours are from Okabe and Ito's colour-blind-safe set."""

import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gatescope.reports.blocks import WIDTH as WIDTH

INK, MUTED, RULE = "#1f2430", "#5b6472", "#dde1e7"
BAND = "#f4f5f8"  # behind a row
BLUE, VERMILION, GREEN, ORANGE, PINK = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7"
PURPLES = LinearSegmentedColormap.from_list("attention", ["#ffffff", "#a99bd6", "#3f1d8a"])
# Colours and shapes that tell series apart. Those for measures leave blue and vermilion to seeds.
SERIES = (BLUE, "o"), (VERMILION, "^"), (GREEN, "s"), (ORANGE, "v"), (PINK, "D"), (INK, "x")
MEASURES = (INK, "o", "-"), (GREEN, "s", "--"), (ORANGE, "D", "-."), (PINK, "^", ":")

Look = dict[str, Any]  # a line's properties
Pair = tuple[float, float]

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

CHANCE: Look = {"color": MUTED, "linewidth": 0.9, "linestyle": (0, (1, 2)), "zorder": 1}
CENTRED: dict[str, Any] = {"ha": "center", "va": "center_baseline"}


@contextmanager
def styled() -> Iterator[None]:
    """Draw in our style, and then restore the user's settings. Also a decorator."""
    defaults = matplotlib.rcParamsDefault
    plain = {key: defaults[key] for key in defaults if key not in ("backend", "interactive")}
    with matplotlib.rc_context(plain | _RC):
        yield


def seed_looks(perfect: str = "100% on test", other: str = "under 100%") -> dict[str, Look]:
    """The points of perfect seeds and of the others, by their labels. Shape repeats colour."""
    point = {"linestyle": "", "markersize": 6, "alpha": 0.8, "mew": 0}
    return {
        perfect: point | {"color": BLUE, "marker": "o"},
        other: point | {"color": VERMILION, "marker": "^"},
    }


def samples(looks: Mapping[str, Look]) -> list[Line2D]:
    """A legend's entry for each label."""
    return [Line2D([], [], label=label, **look) for label, look in looks.items()]


def canvas(size: Pair, x: Pair, y: Pair) -> tuple[Figure, Axes]:
    """A figure that is filled by one invisible pair of axes, with the limits `x` and `y`."""
    figure = Figure(figsize=size)
    axes = figure.add_axes((0, 0, 1, 1), xlim=x, ylim=y)
    axes.set_axis_off()
    return figure, axes


def mark_chance(axes: Axes, level: float, along: str = "x") -> list[Line2D]:
    """A line where the axis `along` is at chance, and its legend. Nothing if that is off scale."""
    low, high = sorted(axes.get_xlim() if along == "x" else axes.get_ylim())
    if not low <= level <= high:  # as when it is NaN
        return []
    if along == "x":
        axes.vlines(level, 0, 1, transform=axes.get_xaxis_transform(), **CHANCE)
    else:
        axes.hlines(level, 0, 1, transform=axes.get_yaxis_transform(), **CHANCE)
    return samples({"chance": CHANCE})


def wrapped(label: str, width: int) -> str:
    """A label in lines of `width` letters. A setting's may break after its commas."""
    return textwrap.fill(", ".join(map(str.strip, label.split(","))), width, break_on_hyphens=False)
