"""Each variable's accuracy by dimension, above real trials in its subspace's coordinates."""

import textwrap

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gatescope.reports.figures import style
from gatescope.reports.figures.style import BLUE, INK, MUTED, RULE, SERIES, VERMILION, WIDTH, styled

_CURVES: dict[str, style.Look] = {
    "learned": {"color": BLUE, "marker": "o", "markersize": 3},
    "random": {"color": MUTED, "linestyle": "--"},
    "untrained": {"color": VERMILION, "linestyle": ":"},
}
_CEILING: style.Look = {"color": INK, "linewidth": 0.6}
_CHOSEN = {"color": BLUE, "marker": "o", "markersize": 9, "fillstyle": "none", "linestyle": ""}


@styled()
def subspace_figure(
    summary: pd.DataFrame, dimensions: pd.DataFrame, coordinates: pd.DataFrame
) -> Figure:
    figure = Figure(figsize=(max(WIDTH, 2.1 * len(summary)), 5.6), layout="constrained")
    panels = figure.subplots(2, len(summary), squeeze=False, height_ratios=(2, 2.6))
    for (above, below), row in zip(panels.T, summary.itertuples(), strict=True):
        scores = dimensions[dimensions["variable"] == row.variable]
        points = coordinates[coordinates["variable"] == row.variable]
        above.set_title(row.variable, weight="bold")
        _curves(above, scores)
        above.set_ylim(min([0.4, *dimensions["value"]]) - 0.05, 1.05)
        if row.note:
            below.set_axis_off()
            below.text(0.5, 0.5, textwrap.fill(row.note, 22), ha="center", va="center", color=MUTED)
        else:
            above.plot(row.dimension, row.value, **_CHOSEN)
            _plane(below, points)
    panels[0, 0].set_ylabel("accuracy on test")
    looks = _CURVES | {"whole space, one variable edited": _CEILING, "chosen on dev": _CHOSEN}
    figure.legend(handles=style.samples(looks), loc="outside upper center", ncols=len(looks))
    return figure


def _curves(axes: Axes, scores: pd.DataFrame) -> None:
    by_kind = dict(list(scores.groupby("subspace")))
    axes.set_xscale("log", base=2)
    for kind, look in _CURVES.items():
        if (rows := by_kind.get(kind)) is not None:
            axes.plot(rows["dimension"], rows["value"], **look)
    ticks = []
    if (rows := by_kind.get("learned")) is not None:
        axes.fill_between(rows["dimension"], rows["low"], rows["high"], color=BLUE, alpha=0.2, lw=0)
        ticks = rows["dimension"].tolist()
    if "ceiling" in by_kind:
        axes.axhline(by_kind["ceiling"]["value"].iloc[0], **_CEILING)
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.set_xlabel("dimension")


def _plane(axes: Axes, points: pd.DataFrame) -> None:
    """Of many conditions, the commonest few get colours."""
    shown = points["condition"].value_counts(sort=False).nlargest(len(SERIES)).index
    rest = points[~points["condition"].isin(shown)]
    if len(rest):
        axes.plot(rest["x"], rest["y"], ".", color=RULE, markersize=5, label="others")
    for name, (colour, marker) in zip(sorted(shown), SERIES, strict=False):
        own = points[points["condition"] == name]
        axes.plot(own["x"], own["y"], marker, color=colour, markersize=3, alpha=0.7, label=name)
    first = points.iloc[0]
    axes.set_title(f"input to the {first['site']}\nat {first['token']}", size=8)
    axes.set(xlabel=first["x_axis"], ylabel=first["y_axis"])
    axes.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, -0.24),
        ncols=1 if max(map(len, shown)) > 8 else 2,
        fontsize=8,
        markerscale=1.6,
        handletextpad=0.1,
        columnspacing=0.8,
        labelspacing=0.2,
    )
