"""The cells of reference-back and its costs, for people or for a model."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gatescope.people.costs.contrasts import MAIN_CELLS, MATCHES
from gatescope.people.costs.estimates import CostTables
from gatescope.people.costs.published import OWN, samples
from gatescope.reports.figures import style
from gatescope.reports.figures.style import BLUE, INK, MUTED, VERMILION, WIDTH, styled

_CONDITIONS = [cell[:2] for cell in MAIN_CELLS[::2]]
# A measure's scale, and the labels of its cells and its costs.
_MEASURES = {
    "rt": (1, "reaction time (ms)", "cost (ms)"),
    "margin": (1, "decision margin (logits)", "cost (logits; below 0 is harder)"),
    "errors": (100, "errors (%)", "cost (percentage points)"),
}


@styled()
def cells_and_costs(
    found: CostTables, participants: pd.DataFrame | None, beside: pd.DataFrame | None = None
) -> Figure:
    """A row for each measure: cell means on the left, costs on the right.

    `beside` are the samples of people to draw too, by default the published ones.
    """
    cells, costs, beside = found.cells, found.costs, samples() if beside is None else beside
    figure = Figure(figsize=(WIDTH, 5.8), layout="constrained")
    grid = figure.subplots(2, 2, width_ratios=[2, 3], gridspec_kw={"wspace": 0.05, "hspace": 0.06})
    for (left, right), measure in zip(grid, costs.index.unique("measure"), strict=True):
        _cells(left, cells.xs(measure), measure)
        people = None if participants is None else participants.xs(measure, level="measure")
        _costs(right, costs.xs(measure), measure, people)
        _samples(right, beside, measure, costs.index.unique("cost"))
    for top, bottom in grid.T:
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 4}
        top.legend(*bottom.get_legend_handles_labels(), columnspacing=0.8, handletextpad=0, **place)
    figure.align_ylabels()
    figure.suptitle(found.caption, fontsize=10)
    return figure


def _cells(axes: Axes, cells: pd.DataFrame, measure: str) -> None:
    scale, label, _ = _MEASURES[measure]
    looks = (-0.07, BLUE, "o"), (0.07, VERMILION, "s")
    for match, (shift, colour, marker) in zip(MATCHES, looks, strict=True):
        rows = cells.xs(match, level="match") * scale
        x = np.arange(len(_CONDITIONS)) + shift
        _points(axes, x, rows, color=colour, marker=marker, label=match)
        for pair in slice(0, 2), slice(2, 4):
            axes.plot(x[pair], rows["value"].iloc[pair], color=colour, linewidth=1)
    axes.set_xticks(range(len(_CONDITIONS)), ["\n".join(each) for each in _CONDITIONS], fontsize=8)
    axes.set(ylabel=label, xlim=(-0.5, len(_CONDITIONS) - 0.5), axisbelow=True)
    if measure == "errors":
        axes.set_ylim(bottom=0)
    axes.grid(axis="y")


def _costs(axes: Axes, costs: pd.DataFrame, measure: str, people: pd.DataFrame | None) -> None:
    scale, _, label = _MEASURES[measure]
    x = np.arange(len(costs))
    axes.axhline(0, color=MUTED, linewidth=0.8)
    several = people is not None and len(people) > len(costs)
    if people is not None and several:
        values = people["value"].to_numpy().reshape(-1, len(costs)) * scale
        spread = x - 0.2 + np.linspace(-0.09, 0.09, len(values))[:, None]
        look: style.Look = {"color": MUTED, "alpha": 0.5, "markersize": 3.5, "mew": 0}
        axes.plot(spread.ravel(), values.ravel(), "o", label="one person", **look)
    name = "mean" if several else "model" if people is None else "this person"
    _points(axes, x, costs * scale, color=INK, marker="o", label=name)
    axes.set_xticks(x, [cost.replace("_", "\n") for cost in costs.index], fontsize=8)
    axes.set(ylabel=label, xlim=(-0.5, len(costs) - 0.4), axisbelow=True)
    axes.grid(axis="y")


def _samples(axes: Axes, people: pd.DataFrame, measure: str, costs: pd.Index) -> None:
    if measure not in people.index.unique("measure"):
        return
    looks = (style.GREEN, "D"), (style.ORANGE, "^"), (style.PINK, "s")
    for index, name in enumerate(people.index.unique("sample")):
        rows = people.xs(name).xs(measure).reindex(costs) * _MEASURES[measure][0]
        (colour, marker), x = looks[index], np.arange(len(costs)) + 0.14 * (index + 1)
        face = colour if name == OWN else "white"
        _points(axes, x, rows, color=colour, marker=marker, markerfacecolor=face, label=name)


def _points(axes: Axes, x: np.ndarray, rows: pd.DataFrame, **look: Any) -> None:
    axes.vlines(x, rows["low"], rows["high"], color=look["color"], linewidth=1.2)
    axes.plot(x, rows["value"], linestyle="", markersize=5, clip_on=False, **look)
