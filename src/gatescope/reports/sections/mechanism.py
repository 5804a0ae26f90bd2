"""The featured model's mechanism; then every seed's strategy, poor markers and errors."""

from functools import partial

import pandas as pd

from gatescope.analysis.mechanism.mistakes import ALL
from gatescope.analysis.mechanism.routes import AS_AUDITED
from gatescope.analysis.mechanism.strategies import count_strategies
from gatescope.reports import explanations
from gatescope.reports.blocks import Block, Plot, Row, Section, Table, Text
from gatescope.reports.figures.contests import leads_by_part, recency
from gatescope.reports.phrases import count, estimate, fixed, percent, words
from gatescope.reports.view import View

_LEADS_KEY = (
    "The reading layer's score for the stored trial's best token, minus that for a rival's. A "
    "head's bars sum to its lead exactly; the table splits each by the part of the query too."
)
_RECENCY_KEY = (
    "Only targets whose answer hangs on the latest store count. Bands are 95% intervals, and "
    "the dotted line is chance. A head "
    "may lose a contest and the answer still be right, since other heads and tokens have a say."
)


def section(view: View) -> Section | None:
    strategy = view.of_featured("mechanism_strategy")
    if strategy.empty:
        return None
    heads, routes, leads, spans = (
        view.of_featured(f"mechanism_{name}") for name in ("heads", "routes", "leads", "recency")
    )
    finding = f"Seed {view.featured}: {explanations.strategy(strategy.iloc[0])}"
    blocks: list[Block] = [
        Text(finding),
        _heads(heads),
        *([_routes(routes)] if len(routes) else []),
    ]
    if len(leads):
        finding = " ".join(explanations.leads(leads[leads["rival"] == "overwritten"]))
        blocks.append(
            Plot.of(
                "leads",
                partial(leads_by_part, leads),
                leads,
                f"How the stored trial wins. {finding}",
                _LEADS_KEY,
            )
        )
    if len(spans):
        finding = " ".join(explanations.recency(spans))
        blocks.append(
            Plot.of(
                "recency",
                partial(recency, spans),
                spans,
                f"The latest store against the one before. {finding}",
                _RECENCY_KEY,
            )
        )
    return Section("mechanism", "The mechanism", blocks)


def strategies(view: View) -> Section | None:
    if "mechanism_strategy" not in view.tables:
        return None
    counted = count_strategies(view.tables["mechanism_strategy"])
    rows = [
        Row(
            [
                row.store_in,
                row.content_by,
                f"{row.other_heads} + {row.reading_heads}",
                ", ".join(map(str, row.seeds)),
            ]
        )
        for row in counted.itertuples()
    ]
    learnt = count(int(view.tables["mechanism_strategy"]["learnt"].sum()), "seed")
    finding = f"The {learnt} that learnt the task fall into {count(len(counted), 'kind')}."
    note = "A head is needed if resampling it costs accuracy: others, plus the reading layer's."
    blocks: list[Block] = [
        Text(finding),
        Table(
            ["A store is marked in", "Its content acts through", "Heads needed", "Seeds"],
            rows,
            note,
            "text",
        ),
    ]
    blocks += _instead(view.tables.get("mechanism_instead", pd.DataFrame()))
    return Section(
        "strategies", "Strategies", blocks + _mistakes(view.tables["mechanism_mistakes"])
    )


def _heads(table: pd.DataFrame) -> Table:
    rows = [
        Row([row.head, row.carries or "nothing", row.reads or "", estimate(row, fixed)])
        for row in table.itertuples()
    ]
    note = "A head carries an edit if patching its output gives a quarter of that edit's effect."
    return Table(
        ["Head", "Carries", "Attends to", "Accuracy lost if resampled"], rows, note, "text"
    )


def _routes(table: pd.DataFrame) -> Table:
    rows = [
        Row([edit, *(fixed(value) for value in own["value"])])
        for edit, own in table.groupby("edit", sort=False)
    ]
    note = (
        "Each edit's share of effect by its route into the reading layer, from all earlier "
        "senders. The routes overlap, so a row may add up to more than 1."
    )
    return Table(["Edit", *(route.capitalize() for route in table["route"].unique())], rows, note)


def _instead(table: pd.DataFrame) -> list[Block]:
    rows = []
    for marker, own in table.groupby("marker", sort=False) if len(table) else ():
        first = own[own["enough"]].set_index("seed")["patch"].reindex(own["seed"].unique())
        first = first.fillna("never: the model misses the edit itself")
        rows += [
            Row([words(marker).capitalize(), patch, ", ".join(map(str, seeds.index))])
            for patch, seeds in first[first != AS_AUDITED].groupby(first, sort=False)
        ]
    note = "What seeds with a poor marker do instead: its patch is widened until it scores 0.9."
    return (
        [Table(["Poor marker", "When it reaches 0.9", "Seeds"], rows, note, "text")] if rows else []
    )


def _mistakes(table: pd.DataFrame) -> list[Block]:
    erring = table.loc[(table["kind"] == ALL) & (table["errors"] > 0), "seed"]
    if erring.empty:
        return [Text("No seed makes an error on test.")]
    sums = table[table["seed"].isin(erring)].groupby("kind", sort=False)[["errors", "n"]].sum()
    rows = [
        Row([kind[:1].upper() + kind[1:], f"{errors:,}", f"{n:,}", percent(errors / n)])
        for kind, errors, n in sums.itertuples()
    ]
    note = (
        f"Test errors, pooled over the {count(len(erring), 'imperfect seed')}. A trial can be of "
        "several kinds, so the rows add up to more than the first."
    )
    return [Table(["Kind of trial", "Errors", "Trials", "Rate"], rows, note)]
