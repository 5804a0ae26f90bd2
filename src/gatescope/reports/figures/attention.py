"""Each head's attention, by the role of the trial that gets it."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from gatescope.reports.figures.style import INK, PURPLES, RULE, WIDTH, styled, wrapped
from gatescope.reports.phrases import fixed

_ROLES = {
    "target": "its own trial",
    "stored": "the stored trial",
    "other": "another slot's stored trial",
    "previous": "the previous trial",
    "earlier writes": "all earlier writes",
    "earlier non-writes": "all earlier non-writes",
}


@styled()
def attention_by_role(table: pd.DataFrame) -> Figure:
    """`table` is one seed's rows of the `attention` table."""
    heads, roles = (list(table[column].unique()) for column in ("head", "role"))
    height = 0.36 * len(heads) + 0.5
    figure = Figure(figsize=(WIDTH, height))
    box = (0.07, 0.04 / height, 0.925, 1 - 0.5 / height)
    axes = figure.add_axes(box, xlim=(-0.5, len(roles) - 0.5), ylim=(len(heads) - 0.5, -0.5))
    for row in table.itertuples():
        x, y = roles.index(row.role), heads.index(row.head)
        fill = "white" if pd.isna(row.value) else PURPLES(row.value)
        axes.add_artist(Rectangle((x - 0.5, y - 0.5), 1, 1, fc=fill, ec=RULE, clip_on=False))
        colour = "white" if row.value > 0.62 else INK
        axes.text(x, y, fixed(row.value), ha="center", va="center_baseline", color=colour)
    axes.set_xticks(range(len(roles)), [wrapped(_ROLES.get(role, role), 16) for role in roles])
    axes.set_yticks(range(len(heads)), heads)
    axes.tick_params(length=0, labeltop=True, labelbottom=False, pad=5)
    axes.spines[:].set_visible(False)
    return figure
