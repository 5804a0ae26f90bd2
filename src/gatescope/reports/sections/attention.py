"""Where the featured model's heads attend."""

from functools import partial

from gatescope.reports import figures
from gatescope.reports.blocks import Plot, Section
from gatescope.reports.phrases import listing, percent
from gatescope.reports.view import View

_ROLES = {"target": "the trial being answered", "stored": "the stored trial"}
_LEAD = (
    "A Transformer has no memory but its context. To answer, it must find the stored trial: the "
    "last one that wrote to the slot being asked about."
)
_KEY = (
    "Each cell is a head's mean share of attention on test, from the token at which the answer "
    "is read, summed over a trial's tokens. Roles overlap (the stored trial is an earlier write), "
    "so a row need not sum to 1."
)


def section(view: View) -> Section | None:
    table = view.of_featured("attention")
    if table.empty or table["value"].isna().all():
        return None
    best = table.dropna(subset="value").sort_values("value").groupby("role").last()
    clauses = [
        f"{best.loc[role, 'head']} attends most to {name} ({percent(best.loc[role, 'value'], 0)})"
        for role, name in _ROLES.items()
        if role in best.index
    ]
    finding = f"Of seed {view.featured}'s heads, {listing(clauses or ['these were measured'])}."
    plot = Plot.of("attention", partial(figures.attention_by_role, table), table, finding, _KEY)
    return Section("attention", "Where attention goes", [plot], _LEAD)
