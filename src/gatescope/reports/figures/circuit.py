"""A model's circuit: its paths as a map and as a graph, and how the stored trial wins."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import FancyArrowPatch, Rectangle

from gatescope.analysis.circuits.effects import notable
from gatescope.reports.explanations import RIVALS
from gatescope.reports.figures import style
from gatescope.reports.figures.style import BLUE, GREEN, INK, MUTED, RULE, VERMILION, WIDTH, styled

_SIGNED = LinearSegmentedColormap.from_list("effect", [VERMILION, "white", BLUE])
_SIDES: dict[str, tuple[str, str, Any]] = {
    "q": ("queries", VERMILION, "--"),
    "k": ("keys", BLUE, "-"),
    "v": ("values", GREEN, "-."),
    "in": ("MLP input", INK, (0, (5, 1, 1, 1, 1, 1))),
}
_OTHER = "other", MUTED, ":"
_ROW, _GRAPH = 0.2, 3.0  # inches
_SPANS = {
    "distance": "trials from the stored one to the target",
    "gap": "trials between the two stores",
}


@styled()
def path_map(paths: pd.DataFrame, width: float = WIDTH) -> Figure:
    narrow = width < WIDTH
    figure = Figure(figsize=(width, _map_height(paths) + 0.6 * narrow), layout="constrained")
    _draw_map(figure, paths, narrow)
    return figure


@styled()
def circuit_graph(edges: pd.DataFrame, width: float = WIDTH) -> Figure:
    figure = Figure(figsize=(width, _GRAPH), layout="constrained")
    _draw_graph(figure.add_subplot(), edges)
    return figure


@styled()
def circuit_figure(paths: pd.DataFrame, edges: pd.DataFrame) -> Figure:
    heights = [_map_height(paths), _GRAPH]
    figure = Figure(figsize=(WIDTH, sum(heights)), layout="constrained")
    top, bottom = figure.subfigures(2, squeeze=False, height_ratios=heights)[:, 0]
    top.suptitle("Each path's share of an edit's effect, in percent")
    bottom.suptitle("The circuit")
    _draw_map(top, paths)
    _draw_graph(bottom.add_subplot(), edges)
    return figure


def _shown(paths: pd.DataFrame) -> pd.DataFrame:
    """The rows and columns that hold a notable path, with all their cells."""
    keys, strong = ["edit", "sender", "receiver"], notable(paths)
    rows = paths.merge(strong[keys].drop_duplicates())
    return rows[rows["at"].isin(strong["at"])]


def _map_height(paths: pd.DataFrame) -> float:
    return _ROW * len(_shown(paths).drop_duplicates(["edit", "sender", "receiver"])) + 1.3


def _draw_map(figure: Figure | SubFigure, paths: pd.DataFrame, narrow: bool = False) -> None:
    axes, shown = figure.add_subplot(), _shown(paths)
    if shown.empty:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "No path carries an edit", ha="center")
        return
    places = list(shown.sort_values("place_order")["at"].unique())
    rows = list(shown.groupby(["edit", "sender", "receiver"], sort=False))
    for y, ((edit, *_), cells) in enumerate(rows):
        if not y or rows[y - 1][0][0] != edit:
            axes.axhline(y - 0.5, color=INK, linewidth=0.6)
            axes.annotate(
                edit.replace(".", "\n") if narrow else f"edit of {edit}",
                (1.01, y),
                xycoords=("axes fraction", "data"),
                va="center" if narrow else "center_baseline",
                size=7 if narrow else 9,
            )
        axes.axhline(y + 0.5, color=RULE, linewidth=0.5)
        for cell in cells.itertuples():
            x, fill = places.index(cell.at), _SIGNED((np.clip(cell.value, -1, 1) + 1) / 2)
            axes.add_artist(Rectangle((x - 0.5, y - 0.5), 1, 1, fc=fill, ec=RULE, lw=0.5))
            if abs(cell.value) >= 0.015:
                colour = "white" if cell.value > 0.7 else INK
                text = f"{100 * cell.value:.0f}"
                axes.text(x, y, text, color=colour, size=8, **style.CENTRED)
    axes.set(xlim=(-0.5, len(places) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    axes.set_xticks(
        range(len(places)), [at.replace(".", " " if narrow else "\n") for at in places], size=8
    )
    axes.set_yticks(range(len(rows)), [f"{key[1]} \u2192 {key[2]}" for key, _ in rows], size=8)
    if len(places) > 9 or narrow:
        axes.tick_params("x", labelrotation=90)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)


def _draw_graph(axes: Axes, edges: pd.DataFrame) -> None:
    axes.set_axis_off()
    if edges.empty:
        axes.text(0.5, 0.5, "No edge is needed", ha="center")
        return
    parts = edges["receiver"].str.extract(r"(.*?)(?:\.([qkv]|in))?$").fillna("")
    joined = edges.assign(node=parts[0], side=parts[1]).groupby(
        ["sender", "node", "side"], sort=False
    )
    where, used = _layout([key[:2] for key, _ in joined]), {}
    frame = {"boxstyle": "round,pad=0.5", "fc": "white", "ec": INK}
    boxes = {
        name: axes.text(*xy, name, ha="center", va="center", bbox=frame)
        for name, xy in where.items()
    }
    for (sender, node, side), rows in joined:
        label, colour, dashes = _SIDES.get(side, _OTHER)
        used[label] = {"color": colour, "linestyle": dashes}
        bend = {"q": 0.07, "v": -0.07}.get(side, 0) * 2 / (1 + where[node][0] - where[sender][0])
        axes.add_artist(
            FancyArrowPatch(
                where[sender],
                where[node],
                patchA=boxes[sender].get_bbox_patch(),
                patchB=boxes[node].get_bbox_patch(),
                shrinkA=0,
                connectionstyle=f"arc3,rad={bend}",
                arrowstyle="-",
                linewidth=0.6 + 6 * min(rows["cost"].sum(), 0.5),
                **used[label],
            )
        )
    axes.set(xlim=(-0.3, max(x for x, _ in where.values()) + 0.3), ylim=(0.05, 0.95))
    axes.legend(handles=style.samples(used), loc="lower right", handlelength=3)


def _layout(links: list[tuple[str, str]]) -> dict[str, tuple[float, float]]:
    """Each node's place, one column after its latest sender. Odd columns spread to let edges by."""
    column: dict[str, int] = {}
    for sender, node in links:
        column[node] = max(column.get(node, 0), column.setdefault(sender, 0) + 1)
    where: dict[str, tuple[float, float]] = {}
    for x in set(column.values()):
        names = sorted(name for name in column if column[name] == x)
        reach = 0.38 if x % 2 else 0.2
        heights = (
            np.linspace(0.5 + reach, 0.5 - reach, len(names))
            if len(names) > 1
            else [0.5 + 0.2 * (x % 3 > 0)]
        )
        where |= {name: (float(x), float(y)) for name, y in zip(names, heights, strict=True)}
    return where


@styled()
def leads_by_part(leads: pd.DataFrame, width: float = WIDTH) -> Figure:
    """Each head's lead in attention score by the part of the key, summed over the query's."""
    rivals = list(leads.groupby("rival", sort=False))
    shape = (1, len(rivals)) if width == WIDTH else (len(rivals), 1)
    figure = Figure(figsize=(width, 1.8 * shape[0] + 0.8), layout="constrained")
    panels = figure.subplots(*shape, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, (rival, rows) in zip(panels, rivals, strict=True):
        heads, colours = list(rows.groupby("head", sort=False)), cycle(style.SERIES)
        for index, (head, own) in enumerate(heads):
            sums, height = own.groupby("key", sort=False)["value"].sum(), 0.8 / len(heads)
            ys = [y - 0.4 + height * (index + 0.5) for y in range(len(sums))]
            axes.barh(ys, sums, height, color=next(colours)[0], label=head)
        axes.axvline(0, color=MUTED, linewidth=0.6)
        axes.set(title=f"over {RIVALS[rival]}", xlabel="lead in score")
        axes.set_yticks(range(len(sums)), sums.index)
    panels[0].set(ylabel="part of the key", ylim=(len(sums) - 0.5, -0.5))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
    return figure


@styled()
def recency(table: pd.DataFrame, width: float = WIDTH) -> Figure:
    """The latest store's lead over the one before, by how far back each lies."""
    figure = Figure(figsize=(width, 4), layout="constrained")
    grid = figure.subplots(2, 2, sharex="col", sharey="row")
    for (top, bottom), (by, label) in zip(grid.T, _SPANS.items(), strict=True):
        heads = table[table["by"] == by].groupby("head", sort=False)
        for (head, rows), (colour, marker) in zip(heads, cycle(style.SERIES)):
            for axes, value, prefix in (top, "value", ""), (bottom, "wins", "wins_"):
                axes.plot(rows["level"], rows[value], color=colour, marker=marker, ms=4, label=head)
                bounds = rows[f"{prefix}low"], rows[f"{prefix}high"]
                axes.fill_between(rows["level"], *bounds, color=colour, alpha=0.15, linewidth=0)
        top.axhline(0, color=MUTED, linewidth=0.6)
        bottom.set(xlabel=style.wrapped(label, int(5 * width)), ylim=(-0.03, 1.03))
        style.mark_chance(bottom, 0.5, "y")
        if table["level"].str.len().max() > 2:
            bottom.tick_params("x", labelrotation=60)
    grid[0, 0].set_ylabel("the latest store's lead")
    grid[1, 0].set_ylabel("share that it wins")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
