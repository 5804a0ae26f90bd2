"""Grids of shaded cells: attention by role, decoding by site, and the claims that seeds meet."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from gatescope.paper.claims import BY_SHARE
from gatescope.paper.seeds import KINDS
from gatescope.reports.figures import style
from gatescope.reports.figures.style import BLUE, VERMILION, WIDTH, styled
from gatescope.reports.phrases import proportion, words

_SHADES = 20
_SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
_ROLES = {
    "target": "its own trial",
    "stored": "the stored trial",
    "other": "another slot's stored trial",
    "previous": "the previous trial",
    "earlier writes": "all earlier writes",
    "earlier non-writes": "earlier trials with no write",
}
_KEY = "Decoding accuracy, with the shuffled control in brackets. Darker is further above it."
_COLOURS = ListedColormap(["#eceef2", VERMILION, BLUE])
_CLAIMS = [claim.id for claim in BY_SHARE]
_MOST_RULED = 120  # seeds; with more, the lines between them would hide them


def shade(axes: Axes, values: np.ndarray, colours: Colormap) -> None:
    """Shade a grid of `values` from 0 to 1, as a few vector shapes however many cells it has."""
    levels = np.rint(np.nan_to_num(values).clip(0, 1) * _SHADES)
    for level in np.unique(levels[levels > 0]):
        corners = np.argwhere(levels == level)[:, None, ::-1] + _SQUARE
        path = Path.make_compound_path_from_polys(corners)
        axes.add_artist(PathPatch(path, facecolor=colours(level / _SHADES), linewidth=0))
    axes.set(xlim=(-0.5, values.shape[1] - 0.5), ylim=(len(values) - 0.5, -0.5))
    axes.spines[:].set(visible=True, color=style.RULE)
    axes.tick_params(length=0)


@styled()
def attention_by_role(table: pd.DataFrame, width: float = WIDTH) -> Figure:
    """One seed's rows of the `attention` table: a row per head, and a column per role."""
    heads, roles = table["head"].unique(), table["role"].unique()
    shares = table.pivot(index="head", columns="role", values="value").loc[heads, roles]
    letters, size = (16, 9) if width == WIDTH else (8, 8)
    figure = Figure(figsize=(width, 0.36 * len(heads) + 0.6), layout="constrained")
    axes = figure.add_subplot()
    shade(axes, shares.to_numpy(float), style.PURPLES)
    for (y, x), share in np.ndenumerate(shares.to_numpy(float)):
        ink = "white" if share > 0.62 else style.INK
        axes.text(x, y, proportion(share), color=ink, **style.CENTRED)
    labels = [style.wrapped(_ROLES.get(role, role), letters) for role in roles]
    axes.set_xticks(range(len(roles)), labels, size=size)
    axes.set_yticks(range(len(heads)), heads)
    axes.tick_params(labeltop=True, labelbottom=False, pad=5)
    return figure


@styled()
def decoding(table: pd.DataFrame, width: float = WIDTH) -> Figure:
    """A panel for each `setting`: its sites by the variables, averaged over any seeds."""
    settings = dict(list(table.groupby("setting", sort=False)))
    variables, narrow = table["variable"].unique(), width < WIDTH
    gap, pitch, column = ("\n", 0.34, 0.42) if narrow else (" ", 0.28, 0.9)
    heights = [pitch * rows["site"].nunique() for rows in settings.values()]
    width_needed = max(width, 1.5 + column * len(variables))
    height = sum(heights) + 0.1 * len(heights) + 0.6 + narrow
    figure = Figure(figsize=(width_needed, height), layout="constrained")
    panels = figure.subplots(len(settings), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (label, rows) in zip(panels, settings.items(), strict=True):
        sites = rows["site"].unique()
        value, control = (
            rows.pivot_table(name, "site", "variable").reindex(sites, columns=variables).to_numpy()
            for name in ("value", "shuffled")
        )
        gain = (value - control) / np.maximum(1 - control, 1e-9)
        shade(axes, gain, style.PURPLES)
        for site, variable in np.argwhere(np.isfinite(value)):
            own, shuffled = proportion(value[site, variable]), proportion(control[site, variable])
            text = f"{own}{gap}({shuffled})"
            colour = "white" if gain[site, variable] > 0.65 else style.INK
            axes.text(variable, site, text, ha="center", va="center", size=8, color=colour)
        axes.set_yticks(range(len(sites)), map(words, sites))
        axes.set_xticks([])
        axes.set_ylabel(style.wrapped(label, 16), weight="bold", size=8)
    panels[0].xaxis.tick_top()
    panels[0].set_xticks(range(len(variables)), variables, rotation=90 * narrow)
    panels[0].tick_params(length=0)
    figure.align_ylabels(panels)
    figure.supxlabel(style.wrapped(_KEY, int(14 * width)), size=7.5, color=style.MUTED)
    return figure


@styled()
def population(seeds: pd.DataFrame, width: float = WIDTH) -> Figure:
    """A column for each of `seeds`, with its kind and its claims. Settings stand side by side."""
    kinds = [kind for kind in KINDS if kind in set(seeds["kind"])]
    rows = ["Kind of solution", *kinds] * bool(kinds) + ["Claims that it meets", *_CLAIMS]
    settings = list(seeds.groupby("setting", sort=False))
    figure = Figure(figsize=(width, 0.19 * len(rows) + 0.8), layout="constrained")
    panels = figure.subplots(
        1, len(settings), sharey=True, squeeze=False, gridspec_kw={"wspace": 0.08}
    )[0]
    for axes, (label, own) in zip(panels, settings, strict=True):
        flags = own.assign(**{kind: own["kind"] == kind for kind in kinds})
        order = ["perfect", *kinds, "claims_met"]
        _panel(axes, flags.sort_values(order, ascending=False, kind="stable"), rows)
        axes.set_title(label * (len(settings) > 1), loc="left", weight="bold")
    panels[0].set_yticks(np.arange(len(rows)) + 0.5, rows)
    for label in panels[0].get_yticklabels():
        label.set_weight("normal" if label.get_text() in (*kinds, *_CLAIMS) else "bold")
    return figure


def _panel(axes: Axes, seeds: pd.DataFrame, rows: list[str]) -> None:
    """One setting's columns. The perfect seeds come first, and then a gap."""
    cells = seeds.reindex(columns=rows).astype(float).mul(1 + seeds["perfect"], axis=0).to_numpy()
    perfect, gap = int(seeds["perfect"].sum()), max(len(seeds) // 40, 1)
    cells = np.insert(cells, [perfect] * gap, np.nan, axis=0)
    rule = 0.6 * (len(seeds) <= _MOST_RULED)
    axes.pcolormesh(cells.T, cmap=_COLOURS, vmin=0, vmax=2, edgecolor="white", linewidth=rule)
    axes.set(ylim=(len(rows), 0), xticks=[], frame_on=False)
    axes.tick_params(length=0)
    for x, side, colour, text in (
        (0, "left", BLUE, f"{perfect} perfect"),
        (1, "right", VERMILION, f"{len(seeds) - perfect} under 100%"),
    ):
        axes.text(x, -0.02, text, color=colour, ha=side, va="top", transform=axes.transAxes)
