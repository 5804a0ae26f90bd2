"""Sequences as a list of trials, in the columns that people's data has."""

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.people.contrasts import IN_CELL, with_transitions
from gatescope.people.regression import Sums
from gatescope.people.table import MOST_ROWS
from gatescope.settings import check_count
from gatescope.tasks import ReferenceBack, Task, Trials
from gatescope.tasks.splits import Splits

_TRIAL_TYPES = {"store": "reference", "ignore": "comparison"}
_MATCHES = {"same": "same", "diff": "different", "": ""}
# A person's list is chosen from at least so many sequences, and so many for each of its blocks.
_FEWEST_OFFERED, _OFFERED_PER_BLOCK = 400, 8
_TYPICAL_TRIALS = 50_000  # enough to show how often the task gives each kind of trial
_ROUNDS = 3


def check_listable(task: Task, count: int) -> None:
    check_count("count", count, 1, (MOST_ROWS - 1) // task.length)


def check_reference_back(task: Task, what: str = "the costs are") -> None:
    if not isinstance(task, ReferenceBack):
        raise GatescopeError(
            f"{what} defined for reference-back, and this model's task is {task.name}: "
            "use `audit` or `generalise`"
        )


def as_list(trials: Trials) -> pd.DataFrame:
    """A block for each sequence. A trial whose answer can't be known has an empty one."""
    task, count = trials.task, len(trials.tokens)
    words = task.words(trials.tokens).reshape(-1, task.width)
    answers = np.full((count, task.length), "", dtype=object)
    known = trials.select(trials.decided)
    answers[known.sequence, known.trial] = task.words(known.answer)
    block, trial = np.indices(answers.shape).reshape(2, -1) + 1
    shown = dict(zip(list(task.fields)[:-1], words.T, strict=False))
    table = pd.DataFrame({"block": block, "trial": trial, **shown, "answer": answers.ravel()})
    if isinstance(task, ReferenceBack):
        table = table.rename(columns={"instruction": "trial_type", "answer": "match"})
        table["trial_type"] = table["trial_type"].map(_TRIAL_TYPES)
        table["match"] = table["match"].map(_MATCHES)
    return table.assign(tokens=[" ".join(each) for each in words])


def own_lists(task: Task, split: str, count: int, splits: Splits, people: int) -> pd.DataFrame:
    """For each person, `count` sequences of the split, with each kind of trial at the task's rate.

    No two people choose from the same sequences, so more people leave earlier lists as they were.
    """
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
    table = as_list(trials)
    table = with_transitions(table.assign(follows=table["trial"] > 1))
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
