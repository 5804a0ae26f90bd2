"""The population of seeds: a column for each, with its kind of solution and the claims it meets."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from gatescope.paper.claims import BY_SHARE
from gatescope.paper.seeds import KINDS
from gatescope.reports.figures.style import BLUE, VERMILION, WIDTH, styled

_COLOURS = ListedColormap(["#eceef2", VERMILION, BLUE])
_CLAIMS = [claim.id for claim in BY_SHARE]
_MOST_RULED = 120  # seeds; with more, the lines between them would hide them


@styled()
def population(seeds: pd.DataFrame, width: float = WIDTH) -> Figure:
    """From the table `seeds`. Settings stand side by side."""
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
    """The perfect seeds come first, and a gap parts them from the others."""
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
