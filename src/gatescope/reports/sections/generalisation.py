"""Accuracy and gating on parts of the test split, and outside the training distribution."""

from functools import partial

import pandas as pd

from gatescope.reports import figures
from gatescope.reports.blocks import Block, Plot, Row, Section, Table
from gatescope.reports.measures import chance
from gatescope.reports.phrases import percent, words
from gatescope.reports.view import View
from gatescope.statistics import number

_LEAD = (
    "A true gate holds its content however long ago it was stored, and whatever came in between. "
    "A shortcut fails where the sequences are unlike those of training."
)
_GROUPS = {"test": "As in training", "condition": "Other conditions"}
_LEVELS = {
    "position": "the target's trial",
    "distance": "trials since the stored one",
    "ignore run": "trials since any store",
}


def section(view: View) -> Section | None:
    table = view.tables.get("generalisation")
    if table is None:
        return None
    blocks: list[Block] = []
    conditions = table[table["group"].isin(_GROUPS)].replace({"level": {"all": "the test split"}})
    accuracy = conditions[conditions["measure"] == "accuracy"].replace({"group": _GROUPS})
    if accuracy["level"].nunique() > 1:
        level = chance(view.tables, "accuracy")
        draw = partial(
            figures.scores_by_seed,
            accuracy,
            view.featured,
            "accuracy",
            from_zero=False,
            chance=level,
        )
        key = "Each point is a seed. A lure is a trial whose symbol suggests a wrong answer."
        key += f" On the test split, chance is {percent(level)}." * bool(pd.notna(level))
        blocks.append(Plot.of("conditions", draw, conditions, _hardest(accuracy), key))
        blocks.append(_means(conditions))
    if len(levels := table[table["group"].isin(_LEVELS)]):
        key = (
            "Lines are means over seeds, and the band spans the seeds' accuracies. Trials since "
            "any store are counted under sparse stores, if the task has that condition."
        )
        draw = partial(figures.by_level, levels, _LEVELS, view.marker_chance)
        blocks.append(Plot.of("levels", draw, levels, _span(levels), key))
    return Section("generalisation", "Generalisation", blocks, _LEAD)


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


def _span(levels: pd.DataFrame) -> str:
    accuracy = levels[levels["measure"] == "accuracy"]
    means = accuracy.groupby(["group", "level"], sort=False)["value"].mean()
    if means.min() == 1:
        return "No seed errs at any position or distance."
    group, level = means.idxmin()
    return f"Mean accuracy is lowest, at {percent(means.min())}, for {_LEVELS[group]}: {level}."


def _means(conditions: pd.DataFrame) -> Table:
    means = conditions.groupby(["level", "measure"], sort=False)["value"].mean()
    measures = list(conditions["measure"].unique())
    rows = [
        Row([level, *(number(means.get((level, measure))) for measure in measures)])
        for level in conditions["level"].unique()
    ]
    columns = ["Condition", *(words(measure).capitalize() for measure in measures)]
    return Table(
        columns,
        rows,
        "Means over seeds; n/a means that no pair qualifies, or that all flip one way.",
    )
