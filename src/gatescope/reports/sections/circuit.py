"""The featured model's paths, its circuit, and what ablations cost."""

from functools import partial

import pandas as pd

from gatescope.analysis.circuits.effects import EVERYWHERE, NOTABLE, notable
from gatescope.reports import explanations
from gatescope.reports.blocks import Plot, Row, Section, Table
from gatescope.reports.figures.circuit import circuit_graph, path_map
from gatescope.reports.phrases import count, estimate, fixed
from gatescope.reports.view import View

_MAP_KEY = (
    "A cell is one path patch: its percentage of the change in logit difference that the edit "
    "makes. A trial with several roles counts under the leftmost. Rows and columns with no path "
    f"of {NOTABLE:.0%} are left out. Paths interact, so an edit's cells need not add up to 100."
)
_GRAPH_KEY = (
    "The circuit was pruned on dev. An edge is one sender and receiver at one kind of token; the "
    "lines join those, and are thicker where resampling them costs more."
)


def section(view: View) -> Section | None:
    survival = view.of_featured("circuit_survival")
    if survival.empty:
        return None
    paths, edges = view.of_featured("circuit_paths"), view.of_featured("circuit_edges")
    blocks: list[Plot | Table] = []
    if len(paths) and len(strong := notable(paths)):
        paths_found = count(len(strong), "path")
        finding = f"Seed {view.featured} has {paths_found} with {NOTABLE:.0%} of an edit or more."
        blocks.append(Plot.of("paths", partial(path_map, paths), paths, finding, _MAP_KEY))
    finding = explanations.survival(survival)
    blocks += [
        Plot.of("circuit", partial(circuit_graph, edges), edges, finding, _GRAPH_KEY),
        _senders(view),
    ]
    return Section("circuit", "The circuit", blocks)


def _senders(view: View) -> Table:
    lost, patched = (
        table[table["at"] == EVERYWHERE] if len(table) else pd.DataFrame(columns=["sender", "edit"])
        for table in map(view.of_featured, ("circuit_ablations", "circuit_activations"))
    )
    rows = [
        Row(
            [
                sender,
                *(estimate(row, fixed) for row in own.itertuples()),
                *(fixed(row.value) for row in patched[patched["sender"] == sender].itertuples()),
            ]
        )
        for sender, own in lost.groupby("sender", sort=False)
    ]
    columns = ["Sender", "Mean ablation", "Resample ablation", *patched["edit"].unique()]
    note = (
        "The accuracy lost when a sender's output is replaced by its mean at each position, or by "
        "that for another sequence. Then activation patches: its share of each edit's effect. "
        "One sender acts through another, so a column may add up to more than 1."
    )
    return Table(columns, rows, note)
