"""The paper's Fig. 4, in the report's layout and in its own; and other figures over epochs."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gatescope.analysis.gating.tracking import OWN
from gatescope.paper.claims import GATES
from gatescope.reports.figures import style
from gatescope.reports.figures.style import BLUE, INK, MUTED, RULE, VERMILION, WIDTH, Look, styled
from gatescope.reports.phrases import count, percent, words

MOST_DRAWN = 60  # seeds in a figure that gives each a panel or a row
_NOT_MARKERS = ("setting", "seed", "step", "epoch", "loss", "dev_accuracy", "dev_loss")
# For each kind of seed, the loss's colour and then its markers': lines differ in lightness too.
_PERFECT = (BLUE, "#3fa5e0", "#08306b", "#8090a3")
_IMPERFECT = (VERMILION, "#e69f00", "#6b2500", "#a38f80")
_GREYS = (MUTED, "#8d96a3", INK, "#8d96a3")
_DASHES = ((0, (4.5, 1.2)), (0, (2.2, 1.2)), (0, (1, 1)))
_JUMP: Look = {"marker": "v", "markersize": 4.5, "linestyle": "", "color": INK}
_EACH = 5  # seeds of each kind, in the paper's layout


def tracked_markers(curves: pd.DataFrame) -> list[str]:
    columns = curves.select_dtypes("number").dropna(axis=1, how="all")
    return [name for name in columns if name not in _NOT_MARKERS and not name.startswith(OWN)]


@styled()
def figure4(
    curves: pd.DataFrame,
    runs: pd.DataFrame,
    transitions: pd.DataFrame | None = None,
    chance: float = math.nan,
    width: float = WIDTH,
) -> Figure:
    """A panel per seed of one setting, the most accurate first. `chance` is the markers'."""
    runs = runs[runs["seed"].isin(curves["seed"])].astype({"accuracy": float})
    runs = runs.sort_values(["accuracy", "seed"], ascending=[False, True])
    markers = sorted(tracked_markers(curves), key=lambda name: name not in GATES)[: len(_DASHES)]
    scale = _loss_scale(curves)
    jumps = {}
    if transitions is not None:
        jumps = transitions.query("curve == 'loss'").set_index("seed")["epoch"].dropna().to_dict()
    epochs = max(curves["epoch"].max(), 1)
    figure, panels = _panels(len(runs), epochs, _early(list(jumps.values()), epochs), width)
    marked = []
    for axes, run in zip(panels, runs.itertuples(), strict=True):
        colours = _GREYS if pd.isna(run.accuracy) else _PERFECT if run.accuracy == 1 else _IMPERFECT
        curve = curves[curves["seed"] == run.seed]
        for name, look in _lines(markers, colours).items():
            seen = curve.dropna(subset=name)
            axes.plot(seen["epoch"], seen[name] / (scale if name == "loss" else 1), **look)
        marked = style.mark_chance(axes, chance, "y") if markers else []
        if run.seed in jumps:
            axes.axvline(jumps[run.seed], color=RULE, linewidth=1, zorder=0)
            axes.plot(jumps[run.seed], 1.1, clip_on=False, **_JUMP)
        outcome = "failed" if pd.isna(run.accuracy) else percent(run.accuracy)
        axes.set_title(f"seed {run.seed}: {outcome}", loc="left", color=colours[0], y=1, pad=4)
    label = "loss, and patch score" if markers else "loss"
    figure.supylabel(label, size=9, x=0.002, y=0.5 - 0.15 / figure.get_figheight())
    looks = {
        _loss_label(scale) if name == "loss" else words(name): look
        for name, look in _lines(markers, _GREYS).items()
    }
    handles = style.samples((looks | {"jump in the loss": _JUMP}) if jumps else looks) + marked
    fit: Look = {"ncols": 3, "fontsize": 8, "columnspacing": 1} if width < WIDTH else {"ncols": 6}
    figure.legend(handles=handles, loc="upper center", handlelength=2.6, **fit)
    return figure


def _loss_scale(curves: pd.DataFrame) -> float:
    """What to divide the loss by, so that one that stays above 1 fits the markers' axis."""
    settled = curves.loc[curves["epoch"] >= min(1, curves["epoch"].max()), "loss"]
    highest = settled.groupby(curves["seed"]).first().median()
    return math.ceil(highest) if 1 < highest < math.inf else 1


def _loss_label(scale: float) -> str:
    return "training loss" + (f" ÷ {scale}" if scale != 1 else "")


def _lines(markers: list[str], colours: tuple[str, ...]) -> dict[str, Look]:
    lines = {"loss": {"color": colours[0], "linewidth": 1.7, "zorder": 3}}
    for index, (name, dashes) in enumerate(zip(markers, _DASHES, strict=False)):
        look = {"color": colours[index + 1], "linestyle": dashes, "linewidth": 1.1}
        lines[name] = look | {"zorder": 1 if index == 2 else 2}
    return lines


def _panels(seeds: int, epochs: float, stretched: bool, width: float) -> tuple[Figure, list[Axes]]:
    """A grid of panels. Automatic layout, and ticks on every panel, would be slow."""
    columns = seeds if seeds <= 3 else 2 if seeds == 4 else 3 if seeds <= 9 else 4
    narrow = width < WIDTH
    columns = min(columns, 2) if narrow else columns
    rows, tight = math.ceil(seeds / columns), width / columns < 2.5
    pitch = 1.55 if tight and rows > 1 else 1.9 if rows > 1 or narrow else 2.5
    height = rows * pitch + 0.8 + 0.2 * narrow
    figure = Figure(figsize=(width, height))
    prune: Any = "upper" if tight else None  # or it would touch the next panel's 0
    left, gap, panels = 0.54 / width, 0.18 / width, []
    across = (1 - left) / columns
    for index in range(seeds):
        row, column = divmod(index, columns)
        bottom = (0.42 + (rows - 1 - row) * pitch) / height
        box = (left + column * across, bottom, across - gap, (pitch - 0.34) / height)
        axes = figure.add_axes(box, xlim=(0, epochs), ylim=(-0.03, 1.14))
        axes.hlines(1, 0, epochs, color=RULE, linewidth=0.6, zorder=0)
        axes.set_yticks([0, 0.5, 1])
        axes.yaxis.set_visible(column == 0)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10], prune=prune))
        axes.xaxis.set_visible(index + columns >= seeds)
        axes.set_xlabel("epoch", labelpad=1)
        if stretched:
            _stretch_early(axes, epochs, 0.16)
        panels.append(axes)
    return figure, panels


def _early(jumps: Sequence[float], epochs: float) -> bool:
    """Whether most jumps would be squeezed against the left edge of a linear axis."""
    return len(jumps) > 0 and bool(np.median(jumps) < epochs / 8)


def _stretch_early(axes: Axes, epochs: float, gap: float) -> None:
    """A square-root scale, with round ticks at least a share `gap` of the axis apart."""
    axes.set_xscale("function", functions=(lambda x: np.sqrt(np.maximum(x, 0)), np.square))
    ticks = [0]
    for tick in 1, 2, 5, 10, 20, 40, 60, 100, 200, 500, 1000, 2000, 5000:
        if tick < epochs and math.sqrt(tick) - math.sqrt(ticks[-1]) >= gap * math.sqrt(epochs):
            ticks.append(tick)
    axes.set_xticks(ticks)
    axes.set_xlim(0, epochs)
    axes.set_xlabel("epoch, square-root scale")


def five_of_each(curves: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """The curves of up to five perfect and five imperfect seeds, drawn by lot."""
    scored = runs.dropna(subset="accuracy").sort_values("seed")
    shuffled = scored.iloc[np.random.default_rng(0).permutation(len(scored))]
    drawn = shuffled.groupby(shuffled["accuracy"] == 1).head(_EACH)
    markers = tracked_markers(curves)
    shown = list(GATES) if set(GATES) <= set(markers) else markers
    table = curves[["seed", "epoch", "loss", *shown]].merge(drawn[["seed", "accuracy"]], on="seed")
    return table.astype({"accuracy": float})


@styled()
def figure4_as_printed(table: pd.DataFrame, accuracy: pd.Series, chance: float) -> Figure:
    """A panel per patch, from `five_of_each`. `accuracy` is that of every seed, drawn or not."""
    markers, scale = tracked_markers(table.drop(columns="accuracy")), _loss_scale(table)
    figure = Figure(figsize=(WIDTH, 3.9), layout="constrained")
    panels = figure.subplots(1, len(markers), sharey=True, squeeze=False)[0]
    for axes, marker in zip(panels, markers, strict=True):
        for _, curve in table.groupby("seed"):
            colour = BLUE if curve["accuracy"].iloc[0] == 1 else VERMILION
            for name, divisor, line in ("loss", scale, "-"), (marker, 1, (0, (3, 1.5))):
                seen = curve.dropna(subset=name)
                values = seen[name] / divisor
                look: Look = {"color": colour, "ls": line, "lw": 0.9, "alpha": 0.8}
                axes.plot(seen["epoch"], values, marker="." if len(seen) == 1 else "", **look)
        axes.set(xlim=(0, table["epoch"].max()), ylim=(-0.02, 1.02), xlabel="epoch")
        marked = style.mark_chance(axes, chance, "y")
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
        axes.set_title(f"The patch for {words(marker)}", loc="left")
    panels[0].set_ylabel("loss, and patch accuracy")
    perfect = table.groupby("seed")["accuracy"].first() == 1
    blue = f"{perfect.sum()} of {count((accuracy == 1).sum(), 'seed')}"
    red = f"{(~perfect).sum()} of {count((accuracy < 1).sum(), 'seed')}"
    looks: dict[str, Look] = {
        f"100% on test ({blue})": {"color": BLUE, "lw": 5},
        f"under 100% ({red})": {"color": VERMILION, "lw": 5},
        _loss_label(scale): {"color": INK, "lw": 1},
        "patch accuracy, on dev": {"color": INK, "lw": 1, "ls": (0, (3, 1.5))},
    }
    handles = style.samples(looks) + marked
    figure.legend(handles=handles, loc="outside upper center", ncols=5, columnspacing=1.2)
    return figure


@styled()
def own_measures(
    curves: pd.DataFrame, names: list[str], accuracy: pd.Series, width: float = WIDTH
) -> Figure:
    """A panel per measure, with a line for each seed that has a test `accuracy`."""
    columns = min(len(names), int(width // 3))
    rows = math.ceil(len(names) / columns)
    figure = Figure(figsize=(width, 2.3 * rows + 0.4), layout="constrained")
    curves, looks = curves[curves["seed"].isin(accuracy.index)], style.seed_looks()
    perfect, other = looks.values()
    for index, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, columns, index, xlabel="epoch")
        axes.set_title(style.wrapped(name.removeprefix(OWN), 36), loc="left")
        for seed, curve in curves.dropna(subset=name).groupby("seed"):
            look: Look = (perfect if accuracy[seed] == 1 else other) | {"linestyle": "-"}
            axes.plot(curve["epoch"], curve[name], linewidth=1, markevery=[-1], **look)
    figure.legend(handles=style.samples(looks), loc="outside upper center", ncols=2)
    return figure


@styled()
def jumps(transitions: pd.DataFrame, width: float = WIDTH) -> Figure:
    """When each seed's curves jump, earliest first. One with no jump stands in the margin."""
    transitions = transitions[transitions["seed"].isin(transitions["seed"].unique()[:MOST_DRAWN])]
    seeds = transitions.groupby("seed")["epoch"].mean().sort_values(kind="stable").index
    curves = list(transitions.groupby("curve", sort=False))
    figure = Figure(figsize=(width, 0.3 * len(seeds) + 1.1), layout="constrained")
    axes, margin = figure.subplots(1, 2, width_ratios=[width, 1])
    offsets = (np.arange(len(curves)) - (len(curves) - 1) / 2) * 0.7 / len(curves)
    for (name, rows), offset, (colour, shape, _) in zip(curves, offsets, cycle(style.MEASURES)):
        y, half = seeds.get_indexer(rows["seed"]), rows["width"] / 2
        look = {"color": colour, "marker": shape, "markersize": 4, "linestyle": ""}
        axes.hlines(y + offset, rows["epoch"] - half, rows["epoch"] + half, colour, linewidth=1)
        axes.plot(rows["epoch"], y + offset, label=words(name), **look)
        missed = y[rows["epoch"].isna().to_numpy()]
        margin.plot(np.full(len(missed), offset), missed, markerfacecolor="white", **look)
    for each in axes, margin:
        each.set_ylim(len(seeds) - 0.5, -0.5)
        for row in range(0, len(seeds), 2):
            each.axhspan(row - 0.5, row + 0.5, color=style.BAND, linewidth=0, zorder=0)
    axes.set_yticks(range(len(seeds)), [f"seed {seed}" for seed in seeds])
    axes.tick_params(axis="y", length=0)
    axes.set_xlim(left=0)
    axes.set_xlabel("epoch")
    if _early(list(transitions["epoch"].dropna()), last := axes.get_xlim()[1]):
        _stretch_early(axes, last, 0.45 / width)
    margin.set(xlim=(-0.5, 0.5), xticks=[], yticks=[])
    margin.set_xlabel("no jump", color=MUTED)
    margin.spines[:].set_visible(False)
    figure.legend(loc="outside upper center", ncols=min(len(curves), 5 if width == WIDTH else 2))
    return figure
