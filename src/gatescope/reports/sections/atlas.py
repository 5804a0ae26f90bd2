"""A study whose settings were drawn at random: what each choice does, and its seeds to filter."""

from collections.abc import Iterator

import pandas as pd

from gatescope.findings.results import Results
from gatescope.paper.seeds import KINDS
from gatescope.reports.blocks import Block, Cell, Plot, Table, Text, section
from gatescope.reports.figures.scores import shares_by_choice
from gatescope.reports.phrases import count, estimates, percent, significant, words
from gatescope.statistics import number

_LEVEL = 0.05
_KEY = (
    "Each point is a share of the seeds that drew this level, with its 95% interval. The line is "
    "the share over all levels. Perfect means 100% on test, by the time that the run ended."
)
_OF_KINDS = " The kinds of solution are shares of the seeds that learnt the task."
_METHOD = (
    "Brackets are 95% intervals. p is two-sided, from shuffling the seeds between the two levels, "
    "and the correction is Holm's, over all these rows."
)


@section("effects", "What each choice does", needs="atlas_effects")
def effects(_: Results, table: pd.DataFrame) -> Iterator[Block]:
    yield Text(
        "Each seed drew its settings at random. So a difference between two levels of a choice is "
        "that choice's effect, on average over the other choices."
    )
    tested, shares = table.dropna(subset="value"), shown_shares(table)
    clear = (tested["p_holm"] < _LEVEL).sum() or "none"
    finding = f"Of {count(len(tested), 'effect')}, {clear} had a corrected p under {_LEVEL}."
    key = _KEY + _OF_KINDS * (shares["measure"].nunique() > 1)
    yield Plot("effects", shares_by_choice, shares, finding, key)
    yield Table.of(
        ("Choice", map(Cell, tested["choice"], tested["level"] + " less " + tested["versus"])),
        ("Measure", map(words, tested["measure"])),
        ("Difference", estimates(tested, significant)),
        ("p", map(number, tested["p"])),
        ("Corrected p", map(number, tested["p_holm"])),
        marked=tested["p_holm"] < _LEVEL,
        note=_METHOD,
        fold="Each effect",
    )


def shown_shares(effects: pd.DataFrame) -> pd.DataFrame:
    """The rows on becoming perfect, and on each kind of solution."""
    ours = effects["table"].isin(["runs", "solution_kind"])
    return effects[ours & effects["measure"].isin(["perfect", *KINDS])]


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
