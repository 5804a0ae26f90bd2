"""Sequences as a list of trials, in the columns that people's data has."""

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.people.costs.contrasts import IN_CELL, TERMS, with_conditions
from gatescope.people.costs.estimates import Sums
from gatescope.people.table import MOST_ROWS, of_sequences
from gatescope.settings import check_count
from gatescope.tasks import ReferenceBack, Task, Trials
from gatescope.tasks.splits import Splits

# A person's list is chosen from at least so many sequences, and so many for each of its blocks.
_FEWEST_OFFERED, _OFFERED_PER_BLOCK = 400, 8
_TYPICAL_TRIALS = 50_000  # enough to show how often the task gives each kind of trial
_ROUNDS = 3


def check_listable(task: Task, count: int) -> None:
    check_count("count", count, 1, (MOST_ROWS - 1) // task.length)


def as_reference_back(task: Task) -> ReferenceBack:
    if isinstance(task, ReferenceBack):
        return task
    raise GatescopeError(f"this is defined for reference-back: for {task.name}, use `audit`")


def conditions_of(trials: Trials) -> pd.DataFrame:
    """The table of trials for sequences of reference-back, with their conditions."""
    table = of_sequences(trials)
    return with_conditions(table.assign(follows=table["trial"] > 1))


def as_list(trials: Trials) -> pd.DataFrame:
    """The table of trials as a lab would log it, with the tokens that a model reads."""
    table, words = of_sequences(trials), trials.task.words(trials.tokens)
    if isinstance(trials.task, ReferenceBack):
        table = table.rename(columns={"instruction": "trial_type", "answer": "match"})
        table = table.replace({"trial_type": TERMS, "match": TERMS})
    return table.assign(tokens=[" ".join(each) for each in words.reshape(len(table), -1)])


def draw_list(
    task: Task, splits: Splits, split: str, count: int, people: int | None
) -> pd.DataFrame:
    """A split's first `count` sequences, or as many for each person, balanced to the task's rates.

    No two people choose from the same sequences, so more people leave earlier lists as they were.
    """
    check_listable(task, count)
    if people is None:
        return as_list(splits.draw(task, split, count))
    choices = max(_OFFERED_PER_BLOCK, _FEWEST_OFFERED // count)
    offered, typical = count * choices, _TYPICAL_TRIALS // task.length
    check_count("people", people, 1, (MOST_ROWS - 1) // task.length // count)
    drawn = splits.draw(task, split, max(people * offered, typical))
    usual = _tallies(drawn.of_sequences(np.arange(typical))).mean(0)
    lists = []
    for person in range(people):
        own = drawn.of_sequences(np.arange(offered) + person * offered)
        chosen = _balanced((_tallies(own) - usual).reshape(count, choices, -1))
        lists.append(as_list(own.of_sequences(np.arange(count) * choices + chosen)))
        lists[-1].insert(0, "participant", f"p{person + 1:03}")
    return pd.concat(lists, ignore_index=True)


def _tallies(trials: Trials) -> np.ndarray:
    """Sequences by what is balanced: their trials in each cell and kind, or else their tokens."""
    if not isinstance(trials.task, ReferenceBack):
        tokens = len(trials.task.vocabulary)
        return np.array([np.bincount(each, minlength=tokens) for each in trials.tokens])
    table = conditions_of(trials)
    kinds = Sums.of(table, np.zeros(len(table)), table["block"] - 1, len(trials.tokens)).n
    return np.hstack([kinds, kinds @ IN_CELL])


def _balanced(excess: np.ndarray) -> np.ndarray:
    """A choice for each block, such that their excesses cancel. It is blocks by choices by tallies.

    Each block in turn takes the choice that best makes up for all the others.
    """
    chosen, total = np.zeros(len(excess), dtype=int), excess[:, 0].sum(0)
    for block in list(range(len(excess))) * _ROUNDS:
        totals = total - excess[block, chosen[block]] + excess[block]
        chosen[block] = (totals**2).sum(1).argmin()
        total = totals[chosen[block]]
    return chosen
