"""Accuracy and gating on parts of the test split, and outside the training distribution."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from gatescope.reports.blocks import Block, Plot, Table, Text, crossed, section
from gatescope.reports.figures.scores import by_level, scores_by_seed
from gatescope.reports.measures import chance
from gatescope.reports.phrases import count, estimates, fixed, heading, mean, percent, span, words
from gatescope.reports.view import View
from gatescope.statistics import number
from gatescope.statistics.bootstrap import FEWEST_GROUPS, TAIL

_GROUPS = {"test": "As in training", "condition": "Other conditions"}
_LEVELS = {
    "position": "the target's trial",
    "distance": "trials since the stored one",
    "ignore run": "trials since any store",
}


@section("generalisation", "Generalisation", needs="generalisation")
def generalisation(view: View, table: pd.DataFrame) -> Iterator[Block]:
    yield Text(
        "A true gate holds its content however long ago it was stored, and whatever came in "
        "between. A shortcut fails where the sequences are unlike those of training."
    )
    conditions = table[table["group"].isin(_GROUPS)].replace({"level": {"all": "the test split"}})
    accuracy = conditions[conditions["measure"] == "accuracy"].replace({"group": _GROUPS})
    if accuracy["level"].nunique() > 1:
        key = "Each point is a seed. A lure is a trial whose symbol suggests a wrong answer."
        if pd.notna(level := chance(view.tables, "accuracy")):
            key += f" On the test split, chance is {percent(level)}."

        def draw(_: pd.DataFrame, width: float) -> Figure:
            lowest = accuracy["value"].min()
            return scores_by_seed(accuracy, view.featured, "accuracy", level, lowest, width)

        yield Plot("conditions", draw, conditions, _hardest(accuracy), key)
        means = conditions.groupby(["level", "measure"], sort=False)["value"].mean().reset_index()
        measures, values = map(heading, means["measure"]), map(number, means["value"])
        note = (
            "Means over seeds, with each marker patched at its own tokens alone; n/a means that no "
            "pair qualifies, or that all flip one way."
        )
        yield Table.of(*crossed("Condition", means["level"], measures, values), note=note)
    if len(levels := table[table["group"].isin(_LEVELS)]):
        key = (
            "Lines are means over seeds, and the band spans the seeds' accuracies. Trials since "
            "any store are counted under sparse stores, if the task has that condition."
        )
        lines = partial(by_level, groups=_LEVELS, chance=view.marker_chance)
        yield Plot("levels", lines, levels, _lowest(levels), key)


def _hardest(accuracy: pd.DataFrame) -> str:
    means = accuracy.groupby("level", sort=False)["value"].mean()
    usual, others = means.iloc[0], means.iloc[1:]
    if others.min() == 1:
        return (
            f"No seed errs in any other condition; on the test split they average {percent(usual)}."
        )
    return (
        f"Mean accuracy is {percent(usual)} on the test split. Of the other conditions, the "
        f"hardest is “{others.idxmin()}”, at {percent(others.min())}."
    )


def _lowest(levels: pd.DataFrame) -> str:
    accuracy = levels[levels["measure"] == "accuracy"]
    means = accuracy.groupby(["group", "level"], sort=False)["value"].mean()
    if means.min() == 1:
        return "No seed errs at any position or distance."
    group, level = means.idxmin()
    return f"Mean accuracy is lowest, at {percent(means.min())}, for {_LEVELS[group]}: {level}."


@section("predictors", "Do the markers predict generalisation?", needs="generalisation")
def predictors(view: View, _: pd.DataFrame) -> Iterator[Block]:
    if (table := view.tables.get("predictors")) is None:
        needs = f"{FEWEST_GROUPS} perfect seeds that differ in a marker and in a condition"
        yield Text(f"This study can't tell: that needs {needs}.")
        return
    yield Text(
        f"Among the {count(table['n'].iloc[0], 'perfect seed')}, "
        f"{(table['p_holm'] < 2 * TAIL).sum()} of {count(len(table), 'correlation')} "
        "can be told from chance."
    )
    yield Table.of(
        ("Condition", table["condition"]),
        ("Marker", map(words, table["marker"])),
        ("Worst to best seed", table["worst"].map(percent) + " to " + table["best"].map(percent)),
        ("Rank correlation", estimates(table, fixed)),
        ("p", [fixed(p, 3) for p in table["p"]]),
        ("Corrected p", [fixed(p, 3) for p in table["p_holm"]]),
        note="Spearman's correlation, over seeds, of a marker on test with accuracy in the "
        "condition. p is by permutation, and corrected by Holm's method for this table's rows.",
    )


@section("transfer", "Transfer", needs="transfer")
def transfer(view: View, table: pd.DataFrame) -> Iterator[Block]:
    conditions = table.groupby("condition", sort=False)
    accuracy = conditions["value"].mean()
    lowest = percent(accuracy.min())
    if accuracy.min() == accuracy.max():
        yield Text(f"Mean accuracy is {lowest} in every condition.")
    else:
        yield Text(f"Mean accuracy is lowest for {accuracy.idxmin()}, at {lowest}.")
    yield Table.of(
        ("Condition", map(str, accuracy.index)),
        ("Accuracy", [mean(rows["value"], percent) for _, rows in conditions]),
        ("Range", [span(rows["value"], percent) for _, rows in conditions]),
        ("Majority", map(percent, conditions["majority"].mean())),
        ("Seeds with no error", [f"{sum(n == 0)} of {len(n)}" for _, n in conditions["errors"]]),
        note="Means over seeds, with 95% intervals. Majority is what the commonest answer scores "
        "on the same targets. A length condition scores only targets beyond the trained length. "
        "A lure is a trial whose symbol suggests a wrong answer.",
    )
    yield Table.of(
        ("Seed", map(str, table["seed"])),
        ("Condition", map(str, table["condition"])),
        ("Accuracy", estimates(table, percent)),
        ("Errors", table["errors"]),
        ("Targets", table["n"]),
        marked=table["seed"] == view.featured,
        fold="Each seed",
    )
