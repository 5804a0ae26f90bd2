"""The paper's Fig. 3, from the featured model."""

from functools import partial

from gatescope.reports import figures
from gatescope.reports.blocks import Plot, Section
from gatescope.reports.phrases import listing
from gatescope.reports.view import View

_LEAD = (
    "If keys gate what is stored and queries what is read, then patching them should move "
    "attention, and the answer with it."
)
_KEY = (
    "Tokens are shaded by the attention that layer 1 pays them from the last symbol, averaged "
    "over heads. The model always reads row a's sequence: an edit reaches it only through the "
    "underlined keys or query, sent by layer 0. This is one sequence; the verdicts use the "
    "whole test split."
)


def section(view: View) -> Section | None:
    table = view.of_featured("figure3")
    if table.empty:
        return None
    rows = table.drop_duplicates("row")
    differing = list(rows.loc[rows["prediction"] != rows["paper"], "row"])
    finding = f"Seed {view.featured} answers as the paper's model does in "
    if differing:
        which = f"{'row' if len(differing) == 1 else 'rows'} {listing(differing)}"
        finding += f"{len(rows) - len(differing)} of {len(rows)} rows, and differs in {which}."
    else:
        finding += f"all {len(rows)} rows."
    plot = Plot.of("figure3", partial(figures.figure3, table), table, finding, _KEY)
    return Section("patches", "Patching one sequence (Fig. 3)", [plot], _LEAD)
