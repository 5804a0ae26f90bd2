"""A study whose settings were drawn at random: what each choice does, and its seeds to filter."""

from collections.abc import Iterator

import pandas as pd

from gatescope.findings.results import Results
from gatescope.paper.seeds import KINDS
from gatescope.reports.blocks import Block, Plot, Table, Text, section
from gatescope.reports.figures.scores import shares_by_choice
from gatescope.reports.phrases import percent
from gatescope.reports.sections.comparison import differences, tested

_KEY = (
    "Each point is a share of the seeds that drew this level, with its 95% interval. The line is "
    "the share over all levels. Perfect means 100% on test, by the time that the run ended."
)
_OF_KINDS = " The kinds of solution are shares of the seeds that learnt the task."


@section("effects", "What each choice does", needs="atlas_effects")
def effects(_: Results, table: pd.DataFrame) -> Iterator[Block]:
    yield Text(
        "Each seed drew its settings at random. So a difference between two levels of a choice is "
        "that choice's effect, on average over the other choices."
    )
    rows, shares = table.dropna(subset="value"), shown_shares(table)
    rows = rows.assign(setting=rows["choice"] + "=" + rows["level"], paired=False)
    key = _KEY + _OF_KINDS * (shares["measure"].nunique() > 1)
    yield Plot("effects", shares_by_choice, shares, tested(rows.dropna(subset="p")), key)
    yield differences(rows)


def shown_shares(effects: pd.DataFrame) -> pd.DataFrame:
    """The rows on becoming perfect, on learning the task, and on each kind of solution."""
    ours = effects["table"].isin(["runs", "solution_kind"])
    return effects[ours & effects["measure"].isin(["perfect", "learnt", *KINDS])]


@section("atlas", "Each seed", needs="atlas")
def seeds(_: Results, table: pd.DataFrame) -> Iterator[Block]:
    choices = [name for name in table if "." in name]
    kinds = [("Kind", table["kind"].fillna("n/a"))] if "kind" in table else []
    yield Table.of(
        ("Seed", map(str, table["seed"])),
        *((name.partition(".")[2], map(str, table[name])) for name in choices),
        ("Ended", table["status"]),
        ("Epochs", table["epochs"]),
        ("Accuracy", map(percent, table["accuracy"])),
        ("Perfect", table["perfect"].map({True: "yes", False: "no"})),
        *kinds,
        note=" ".join(f"{name.capitalize()}: {x}." for name, x in KINDS.items() if kinds),
        style="numbers filtered",
    )
