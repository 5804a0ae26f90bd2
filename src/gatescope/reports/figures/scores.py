"""The seeds' scores: as points in rows, against their gating, and by a target's level."""

import math
from collections.abc import Iterable, Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter

from gatescope.analysis.dynamics.plateau import median_ends
from gatescope.reports.figures import style
from gatescope.reports.figures.style import WIDTH, Look, mark_chance, samples, styled, wrapped
from gatescope.reports.phrases import words

_MIDDLE: Look = {"color": style.INK, "marker": "|", "markersize": 15, "mew": 1.8, "linestyle": ""}


def _rows(
    rows: Iterable[tuple[str, pd.DataFrame]],
    looks: Mapping[str, Look],
    axis: str,
    width: float,
    pitch: float = 0.34,
    letters: int = 24,
) -> tuple[Figure, Axes]:
    """A row for each label, with a point at each of its seeds' `value`. With none, it is a heading.

    A seed has the first of two looks if it is `plain`. `letters` fit in a phone's line of a label.
    """
    names, tables = zip(*rows, strict=True)
    labels = [wrapped(name, 60 if width == WIDTH else letters) for name in names]
    pitch = max(pitch, 0.17 * max(label.count("\n") + 1 for label in labels))
    figure = Figure(figsize=(width, max(pitch * len(labels), 0.8) + 1), layout="constrained")
    axes = figure.add_subplot(ylim=(len(labels) - 0.5, -0.5))
    axes.set_yticks(range(len(labels)), labels)
    for y, (label, seeds) in enumerate(zip(axes.get_yticklabels(), tables, strict=True)):
        if seeds.empty:
            label.set_fontweight("bold")
            continue
        axes.axhspan(y - 0.46, y + 0.46, color=style.BAND, linewidth=0, zorder=0)
        # Spread vertically, since seeds with the same score would hide one another.
        points = seeds.assign(y=y + np.linspace(-0.38, 0.38, len(seeds) + 2)[1:-1])
        for plain, look in zip((True, False), looks.values(), strict=True):
            own = points[points["plain"] == plain]
            axes.plot(own["value"], own["y"], clip_on=False, in_layout=False, **look)
    axes.set_xlabel(wrapped(axis, int(7 * width)))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return figure, axes


def _in_percent(axes: Axes, lowest: float, width: float) -> None:
    axes.set_xlim(_limits(lowest))
    axes.locator_params(axis="x", steps=[1, 2, 5, 10], nbins="auto" if width == WIDTH else 3)
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _limits(lowest: float) -> tuple[float, float]:
    """An axis from the lowest share up to 1, with a margin at each end."""
    low = min(0.99, lowest)
    return low - 0.04 * (1 - low), 1 + 0.04 * (1 - low)


@styled()
def gates_by_seed(table: pd.DataFrame, bar: float, width: float) -> Figure:
    """A row per `gate`, with each seed's `value` and `chance`, and whether it is `perfect`."""
    gates = table.assign(plain=table["perfect"]).groupby("gate", sort=False)
    looks = style.seed_looks("perfect seed", "other seed")
    looks["perfect seed"]["zorder"] = 3  # they decide the verdicts
    figure, axes = _rows(gates, looks, "how often the edit works", width, pitch=0.45, letters=15)
    _in_percent(axes, 0, width)
    if table["chance"].notna().any():
        rows, looks["chance"] = np.arange(gates.ngroups), style.CHANCE
        axes.vlines(gates["chance"].mean(), rows - 0.46, rows + 0.46, **style.CHANCE)
    looks["pass mark"] = {"color": style.INK, "linewidth": 0.9, "zorder": 1}
    axes.axvline(bar, **looks["pass mark"])
    tight: Look = {"fontsize": 8, "columnspacing": 0.9, "handlelength": 1.4, "handletextpad": 0.4}
    figure.legend(handles=samples(looks), loc="outside upper center", ncols=4, **tight)
    return figure


@styled()
def accuracy_by_setting(
    runs: pd.DataFrame,
    split: str = "test",
    chosen: str | None = None,
    chance: float = math.nan,
    pooled: bool = False,
    width: float = WIDTH,
) -> Figure:
    """A row per setting of `runs` or `search`, or all `pooled` in one. `split` may be "dev"."""
    values = runs["accuracy" if split == "test" else "dev_accuracy"].astype(float)
    runs = runs.assign(value=values, plain=values == 1)
    if pooled or (runs["setting"].nunique() == 1 and not chosen):
        runs["setting"] = "seeds"
    looks = style.seed_looks(f"100% on {split}")
    figure, axes = _rows(runs.groupby("setting", sort=False), looks, f"{split} accuracy", width)
    _in_percent(axes, values.min(), width)
    if chosen:
        row = list(runs["setting"].unique()).index(chosen)
        axes.axhspan(row - 0.46, row + 0.46, color="#fdf3d7", linewidth=0, zorder=0)
    handles = samples(looks) + mark_chance(axes, chance)
    figure.legend(handles=handles, loc="outside upper center", ncols=3, columnspacing=1)
    return figure


@styled()
def scores_by_seed(
    table: pd.DataFrame,
    featured: int | None,
    axis: str,
    chance: float,
    lowest: float = 0,
    width: float = WIDTH,
) -> Figure:
    """A row per `level`, under the heading of its `group`. `value` runs from `lowest` to 1."""
    table, rows = table.assign(plain=table["seed"] != featured), []
    for group, members in table.groupby("group", sort=False):
        rows += [(group, members[:0]), *members.groupby("level", sort=False)]
    looks = style.seed_looks("a seed", f"seed {featured}")
    looks["a seed"].update(markersize=4.5, alpha=0.55)
    looks[f"seed {featured}"].update(marker="D", alpha=1)
    figure, axes = _rows(rows, looks, axis, width, pitch=0.25)
    _in_percent(axes, lowest, width)
    axes.plot([seeds["value"].mean() for _, seeds in rows], range(len(rows)), **_MIDDLE)
    handles = samples(looks | {"mean": _MIDDLE}) + mark_chance(axes, chance)
    figure.legend(handles=handles, loc="outside upper right", ncols=4, columnspacing=1)
    return figure


@styled()
def plateau_ends(table: pd.DataFrame, width: float = WIDTH) -> Figure:
    """A row per setting, with the epoch at which each run left its plateau, or else stopped."""
    runs = table.assign(value=table["end"].fillna(table["epochs"]), plain=table["end"].notna())
    axis = "epochs until the loss leaves its plateau"
    looks = style.seed_looks("a seed", "never left")
    looks["never left"]["marker"] = ">"
    figure, axes = _rows(runs.groupby("setting", sort=False), looks, axis, width)
    medians = median_ends(table)["value"]
    axes.plot(medians, range(len(medians)), **_MIDDLE)
    if table["epochs"].min() > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if width == WIDTH else (1, 3)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    figure.legend(handles=samples(looks | {"median": _MIDDLE}), loc="outside upper right", ncols=3)
    return figure


@styled()
def shares_by_choice(effects: pd.DataFrame, width: float = WIDTH) -> Figure:
    """A panel per `measure`, with a row for each `level` of each `choice`: its `mean` share."""
    rows = effects[["choice", "level"]].drop_duplicates()
    rows["y"] = np.arange(len(rows)) + 0.6 * pd.factorize(rows["choice"])[0]
    panels = list(effects.merge(rows).groupby("measure", sort=False))
    figure = Figure(figsize=(width, 0.22 * rows["y"].max() + 1.2), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (measure, own) in zip(row, panels, strict=True):
        axes.axvline(np.average(own["mean"], weights=own["n"]), **style.CHANCE)
        axes.hlines(own["y"], own["mean_low"], own["mean_high"], style.INK, linewidth=1)
        axes.plot(own["mean"], own["y"], "o", color=style.BLUE, markersize=4, clip_on=False)
        axes.set_xticks([0, 0.5, 1], ["0", "50", "100" * (width == WIDTH)])
        axes.set_title(measure, loc="left", size=9 if width == WIDTH else 7)
        axes.tick_params(axis="y", length=0)
    names = rows["choice"].str.partition(".")[2].map(words) + ": " + rows["level"]
    row[0].set_yticks(rows["y"], names)
    row[0].invert_yaxis()
    figure.supxlabel("percent of seeds", size=9)
    return figure


@styled()
def accuracy_against_gating(table: pd.DataFrame, chance: float, width: float = WIDTH) -> Figure:
    """A point per seed of a `gating_table`. Settings stand side by side, on the same scales."""
    settings, looks = list(table.groupby("setting", sort=False)), style.seed_looks()
    columns = len(settings) if len(settings) <= 4 else 3 if len(settings) <= 9 else 4
    columns = min(columns, 2) if width < WIDTH else columns
    rows = math.ceil(len(settings) / columns)
    size = (width if columns > 1 else 5, 3.3 if rows == 1 else 2 * rows + 0.7)
    figure = Figure(figsize=size, layout="constrained")
    across, up = _limits(min(0.5, chance, table["gating"].min())), _limits(table["accuracy"].min())
    for index, (label, seeds) in enumerate(settings):
        axes = figure.add_subplot(rows, columns, index + 1, xlim=across, ylim=up)
        for perfect, look in zip((True, False), looks.values(), strict=True):
            own = seeds[(seeds["accuracy"] == 1) == perfect]
            axes.plot(own["gating"], own["accuracy"], clip_on=False, in_layout=False, **look)
        marked = mark_chance(axes, chance)
        axes.locator_params(nbins=4 if width / columns < 3.1 else 6, steps=[1, 2, 5, 10])
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.tick_params(labelleft=index % columns == 0)
        axes.grid(axis="y")
        if len(settings) > 1:
            axes.set_title(wrapped(label, int(11.2 * width) // columns), loc="left")
    used = table["markers"].unique()
    markers = words(used[0]) if len(used) == 1 else "the markers"
    averaged = len(used) > 1 or " and " in markers
    figure.supxlabel(f"mean of {markers}" if averaged else markers, size=9)
    figure.supylabel("test accuracy", size=9)
    figure.legend(handles=samples(looks) + marked, loc="outside upper center", ncols=3)
    return figure


@styled()
def by_level(
    table: pd.DataFrame, groups: Mapping[str, str], chance: float = math.nan, width: float = WIDTH
) -> Figure:
    """Each measure's mean by level, in a panel per group, which `groups` labels."""
    panels = list(table.groupby("group", sort=False))
    looks = dict(zip(table["measure"].unique(), cycle(style.MEASURES)))
    rows_and_columns = (1, len(panels)) if width == WIDTH else (len(panels), 1)
    figure = Figure(figsize=(width, 2.2 * rows_and_columns[0] + 0.9), layout="constrained")
    row, handles = figure.subplots(*rows_and_columns, sharey=True, squeeze=False).ravel(), {}
    for axes, (group, rows) in zip(row, panels, strict=True):
        levels = list(rows["level"].unique())
        for measure, values in rows.groupby("measure", sort=False):
            found = values.groupby("level")["value"].agg(["mean", "min", "max"]).reindex(levels)
            colour, marker, dashes = looks[measure]
            look = {"color": colour, "marker": marker, "linestyle": dashes, "markersize": 3.5}
            (handles[words(measure)],) = axes.plot(found["mean"].to_numpy(), linewidth=1.2, **look)
            if measure == "accuracy":
                low, high = found["min"], found["max"]
                axes.fill_between(range(len(levels)), low, high, color=colour, alpha=0.12, lw=0)
        ranged = any(" to " in level for level in levels)
        labels = [level.replace(" to ", "\N{EN DASH}") for level in levels]
        axes.set_xticks(range(len(levels)), labels, rotation=90 * ranged)
        axes.set(xlabel=groups[group], ylim=(0, 1.04))
        axes.grid(axis="y")
        for line in mark_chance(axes, chance, "y") if len(looks) > 1 else ():
            handles["chance, for a patch"] = line
    row[0].set_ylabel("share of targets or pairs")
    figure.align_xlabels()
    columns = min(len(handles), 5 if width == WIDTH else 2)
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=columns)
    return figure
