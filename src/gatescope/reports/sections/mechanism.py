"""The featured model's circuit and mechanism; then every seed's strategy, and its errors."""

from collections.abc import Iterator

import pandas as pd

from gatescope.analysis.circuits.effects import EVERYWHERE, NOTABLE, notable
from gatescope.analysis.mechanism.mistakes import ALL
from gatescope.analysis.mechanism.strategies import AS_AUDITED, count_strategies
from gatescope.reports import explanations
from gatescope.reports.blocks import Block, Plot, Row, Table, Text, crossed, section
from gatescope.reports.figures.circuit import circuit_graph, leads_by_part, path_map, recency
from gatescope.reports.phrases import count, estimates, fixed, heading, percent
from gatescope.reports.view import View

_MAP_KEY = (
    "A cell is one path patch: its percentage of the change that the edit makes in the answer's "
    "log odds. stored.register is the stored trial's register, and embed the tokens as they enter "
    "the model. A trial with several roles counts under the leftmost. Rows and columns with no "
    f"path of {NOTABLE:.0%} are left out. Paths interact, so an edit's cells need not sum to 100."
)
_GRAPH_KEY = (
    "The circuit was pruned on dev. An edge joins two parts at one kind of token, and is resampled "
    "by taking it from an unrelated sequence. Lines are thicker where that costs more."
)
_LEADS_KEY = (
    "A head's score for the stored trial's best token, minus that for a rival's. Its bars sum to "
    "its lead exactly; the table splits each by the part of the query too."
)
_RECENCY_KEY = (
    "Only targets whose answer hangs on the latest store count. Bands are 95% intervals, and "
    "the dotted line is chance. A head may lose a contest and the answer still be right, since "
    "other heads and tokens have a say."
)


@section("circuit", "The circuit", needs="circuit_survival", featured=True)
def circuit(view: View, survival: pd.DataFrame) -> Iterator[Block]:
    paths, edges = view.of_featured("circuit_paths"), view.of_featured("circuit_edges")
    if len(paths) and len(strong := notable(paths)):
        paths_found = count(len(strong), "path")
        finding = f"Seed {view.featured} has {paths_found} with {NOTABLE:.0%} of an edit or more."
        yield Plot("paths", path_map, paths, finding, _MAP_KEY)
    yield Plot("circuit", circuit_graph, edges, explanations.survival(survival), _GRAPH_KEY)
    yield _senders(view)


def _senders(view: View) -> Table:
    nothing = pd.DataFrame(columns=["sender", "edit", "value"])
    lost, patched = (
        table[table["at"] == EVERYWHERE] if len(table) else nothing
        for table in map(view.of_featured, ("circuit_ablations", "circuit_activations"))
    )
    rows = []
    for sender, own in lost.groupby("sender", sort=False):
        shares = patched.loc[patched["sender"] == sender, "value"]
        rows.append(Row([sender, *estimates(own, fixed), *map(fixed, shares)]))
    columns = ["Part", "Lost with its mean", "Lost if resampled", *patched["edit"].unique()]
    note = (
        "The accuracy lost when a part's output is replaced by its mean at each position, or by "
        "that for another sequence. Then activation patches: its share of each edit's effect. "
        "One part acts through another, so a column may add up to more than 1."
    )
    return Table(columns, rows, note)


@section("mechanism", "The mechanism", needs="mechanism_strategy", featured=True)
def mechanism(view: View, strategy: pd.DataFrame) -> Iterator[Block]:
    yield Text(f"Seed {view.featured}: {explanations.strategy(strategy.iloc[0])}")
    heads = view.of_featured("mechanism_heads")
    yield Table.of(
        ("Head", heads["head"]),
        ("Carries", [edits or "nothing" for edits in heads["carries"]]),
        ("Attends to", [place or "" for place in heads["reads"]]),
        ("Accuracy lost if resampled", estimates(heads, fixed)),
        note="A head carries an edit if patching its output gives a quarter of that edit's effect. "
        "It is resampled by taking its output from an unrelated sequence.",
        style="text",
    )
    if len(routes := view.of_featured("mechanism_routes")):
        shares = map(fixed, routes["value"])
        yield Table.of(
            *crossed("Edit", routes["edit"], map(heading, routes["route"]), shares),
            note="Each edit's share of effect by its route into the layer that reads the store, "
            "from all earlier parts. The routes overlap, so a row may add up to more than 1.",
        )
    if len(leads := view.of_featured("mechanism_leads")):
        said = " ".join(explanations.leads(leads[leads["rival"] == "overwritten"]))
        yield Plot("leads", leads_by_part, leads, f"How the stored trial wins. {said}", _LEADS_KEY)
    if len(spans := view.of_featured("mechanism_recency")):
        said = " ".join(explanations.recency(spans))
        finding = f"The latest store against the one before. {said}"
        yield Plot("recency", recency, spans, finding, _RECENCY_KEY)


@section("strategies", "Strategies", needs="mechanism_strategy")
def strategies(view: View, table: pd.DataFrame) -> Iterator[Block]:
    kinds, learnt = count_strategies(table), count(table["learnt"].sum(), "seed")
    yield Text(f"The {learnt} that learnt the task fall into {count(len(kinds), 'kind')}.")
    yield Table.of(
        ("A store is marked in", kinds["store_in"]),
        ("Its content acts through", kinds["content_by"]),
        ("Heads needed", map("{} + {}".format, kinds["other_heads"], kinds["reading_heads"])),
        ("Seeds", [", ".join(map(str, seeds)) for seeds in kinds["seeds"]]),
        note="A head is needed if losing it costs accuracy: others, plus those that read.",
        style="text",
    )
    if "mechanism_instead" in view.tables:
        yield from _instead(view.tables["mechanism_instead"])
    yield _mistakes(view.tables["mechanism_mistakes"])


def _instead(table: pd.DataFrame) -> Iterator[Table]:
    rows = []
    for marker, own in table.groupby("marker", sort=False):
        first = own[own["enough"]].set_index("seed")["patch"].reindex(own["seed"].unique())
        first = first.fillna("never: the model misses the edit itself")
        rows += [
            Row([heading(marker), patch, ", ".join(map(str, seeds.index))])
            for patch, seeds in first[first != AS_AUDITED].groupby(first, sort=False)
        ]
    note = "What seeds with a poor marker do instead: its patch is widened until it scores 0.9."
    if rows:
        yield Table(["Poor marker", "When it reaches 0.9", "Seeds"], rows, note, "text")


def _mistakes(table: pd.DataFrame) -> Block:
    erring = table.loc[(table["kind"] == ALL) & (table["errors"] > 0), "seed"]
    if erring.empty:
        return Text("No seed makes an error on test.")
    sums = table[table["seed"].isin(erring)].groupby("kind", sort=False)[["errors", "n"]].sum()
    return Table.of(
        ("Kind of trial", [kind[:1].upper() + kind[1:] for kind in sums.index]),
        ("Errors", sums["errors"]),
        ("Trials", sums["n"]),
        ("Rate", map(percent, sums["errors"] / sums["n"])),
        note=f"Test errors, pooled over the {count(len(erring), 'imperfect seed')}. A trial can be "
        "of several kinds, so the rows add up to more than the first.",
    )
