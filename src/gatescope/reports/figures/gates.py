"""The report's opening picture: how often each gate's test works, a point per seed."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from gatescope.reports.figures.style import (
    CHANCE,
    INK,
    NARROW,
    seed_look,
    styled,
    wrapped,
)


@styled()
def gates_by_seed(table: pd.DataFrame, bar: float) -> Figure:
    """A row per `gate`, with each seed's `value` and `chance`, and whether it is `perfect`."""
    gates = dict(list(table.groupby("gate", sort=False)))
    height = 0.5 * max(len(gates), 2) + 0.85
    figure = Figure(figsize=(NARROW, height))
    axes = figure.add_axes((0.2, 0.45 / height, 0.755, 1 - 0.75 / height))
    axes.set(xlim=(-0.02, 1.02), ylim=(len(gates) - 0.5, -0.5))
    for row, seeds in enumerate(gates.values()):
        axes.axhspan(row - 0.45, row + 0.45, color="#f4f5f8", linewidth=0, zorder=0)
        axes.vlines(seeds["chance"].mean(), row - 0.45, row + 0.45, **CHANCE)
        spread = row + np.linspace(-0.38, 0.38, len(seeds) + 2)[1:-1]
        for perfect in False, True:
            kind = (seeds["perfect"] == perfect).to_numpy()
            look = seed_look(perfect)
            look.update(markersize=4.5, mew=0)
            axes.plot(seeds["value"][kind], spread[kind], clip_on=False, **look)
    axes.axvline(bar, color=INK, linewidth=0.9, zorder=1)
    axes.set_yticks(range(len(gates)), [wrapped(gate, 11) for gate in gates])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1])
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_xlabel("how often the edit works")
    handles = [
        Line2D([], [], label=name, **seed_look(perfect))
        for name, perfect in (("perfect seed", True), ("other seed", False))
    ]
    handles += [Line2D([], [], label="chance", **CHANCE)] * bool(table["chance"].notna().any())
    handles.append(Line2D([], [], color=INK, linewidth=0.9, label="pass mark"))
    look = {"fontsize": 8, "columnspacing": 0.9, "handlelength": 1.4, "handletextpad": 0.4}
    figure.legend(handles=handles, loc="upper center", ncols=4, borderaxespad=0, **look)
    return figure
