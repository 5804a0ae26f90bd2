"""The report's first screen: what this is, the task, a gate, the answer, and one picture."""

import math
from dataclasses import dataclass

import pandas as pd

from gatescope.analysis.gating.conclusion import GATES_FROM, scores
from gatescope.findings.results import Results
from gatescope.paper.claims import NEARLY_ALWAYS
from gatescope.paper.readings import DEFAULT
from gatescope.reports import figures
from gatescope.reports.blocks import NARROW, Plot, Strip
from gatescope.reports.examples import strip
from gatescope.reports.measures import GATES
from gatescope.reports.phrases import count, percent, words
from gatescope.reports.sections import comparison
from gatescope.reports.sections.task import rule, unknown
from gatescope.reports.summary import summarise
from gatescope.reports.view import View

_OF_THE_PAPER = (
    "Traylor, Merullo, Frank and Pavlick (2024) report that a tiny Transformer, trained on a "
    "working-memory task, learns gates like the brain's. We trained new ones to see if it holds."
)
_OF_ANY_STUDY = (
    "We trained neural networks on a working-memory task, to see whether they learn it, and "
    "whether they hold things in memory by means of gates, as the brain is thought to."
)
_GATE = "decides what enters memory (an input gate) or what is read from it (an output gate)."
_THE_PAPERS_GATES = (
    "A Transformer looks back by matching a query from the present against keys that label the "
    "past. The paper says that keys are its input gates, and queries its output gates."
)
_TEST = "To test a gate, we change one word, in that gate's input alone: the answer should change."


@dataclass(frozen=True)
class Opening:
    """`gate` goes on from the words "A gate", and `answer` begins with its headline."""

    about: str
    task: str
    example: Strip | None
    gate: str
    answer: list[str]
    picture: Plot | None


def opening(results: Results, settings: list[View]) -> Opening:
    task, example = "No setting was run in full.", None
    if settings and (first := settings[0]).task:
        task, example = rule(first.task), strip(first.story, first.task)
        if any(view.described["task"] != first.described["task"] for view in settings):
            task += " This is the first setting's version."
    elif settings:
        task = unknown(settings[0])
    return Opening(
        _OF_THE_PAPER if results.claims else _OF_ANY_STUDY,
        task,
        example,
        " ".join([_GATE, *[_THE_PAPERS_GATES] * bool(results.claims), _TEST]),
        summarise(results),
        picture(results, settings),
    )


def picture(results: Results, settings: list[View]) -> Plot | None:
    """Of one setting, or two with claims, the very scores that the answer counts. Else accuracy."""
    named = len(settings) == 1 or (len(settings) == 2 and all(view.claims for view in settings))
    if named and (gates := _gates(settings)):
        return gates
    return comparison.accuracy(results, NARROW, pooled=len(settings) > comparison.MOST_AT_A_GLANCE)


def _gates(settings: list[View]) -> Plot | None:
    if settings[0].claims:
        table = pd.concat(_claimed(view, named=len(settings) > 1) for view in settings)
        bar, works = NEARLY_ALWAYS, "both where the model looks and its answer"
    elif "audit" in settings[0].tables:
        table, bar, works = _audited(settings[0]), GATES_FROM, "the answer"
    else:
        return None
    if (table := table.dropna(subset="value")).empty:
        return None
    key = f"An edit works if it changes {works} as predicted. The pass mark is {percent(bar, 0)}."
    if "role addressing" in set(table["gate"]):
        key += " Role addressing is the choice of slot to store in."
    seeds = count(len(table.drop_duplicates(["setting", "seed"])), "seed")
    finding = f"The gates of {seeds}, a point for each."
    return Plot("gates", figures.gates_by_seed(table, bar), table, finding, key)


def _claimed(view: View, *, named: bool) -> pd.DataFrame:
    """No chance level applies, since attention must move too."""
    rows = view.tables["evidence"]
    rows = rows[rows["measure"].isin([f"{g}_both" for g in GATES]) & (rows["reading"] == DEFAULT)]
    gate = rows["measure"].str.removesuffix("_both").map(words) + f", {view.label}" * named
    return _points(view, rows, gate, math.nan)


def _audited(view: View) -> pd.DataFrame:
    rows = view.tables["audit"].query("measure != 'accuracy'")
    rows = rows.assign(value=scores(rows)) if "whole" in rows else rows
    return _points(view, rows, rows["measure"].map(words), rows["constant"])


def _points(
    view: View, rows: pd.DataFrame, gate: pd.Series, chance: pd.Series | float
) -> pd.DataFrame:
    perfect = rows["seed"].map(view.accuracy) == 1
    value = rows["value"].astype(float)
    return rows[["setting", "seed"]].assign(gate=gate, value=value, perfect=perfect, chance=chance)
