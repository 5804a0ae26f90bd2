"""Searches for the shortest sequences that a model gets wrong."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gatescope.analysis.scores import read
from gatescope.models import Subject
from gatescope.tasks import Task, Trials
from gatescope.tasks.base import Trial
from gatescope.tasks.enumeration import Moves
from gatescope.tasks.pools import renamings
from gatescope.waiting import Steps

Case = tuple[Trial, ...]

_MOST_ENUMERATED = 70_000
_MOST_SHOWN = 5


def shortest_errors(model: Subject, count: int) -> tuple[pd.DataFrame, int]:
    """A few wrong answers, shortest first, and how many trials long the exhaustive search got.

    A model need not treat a pool's symbols alike, so the search is exhaustive only while it can
    try every choice of them. Then it tries each pattern with random ones. Last, it shortens the
    errors found in `count` sequences of each condition, so a shorter one may exist. An error stays
    one that its condition's task can produce.
    """
    task, searched = model.task, 0
    for length, cases in enumerate(Moves(task).sequences(_MOST_ENUMERATED), start=1):
        asked = [trials for trials, last in cases if last.answer is not None and not last.by_chance]
        tokens, complete = renamings(task, _tokens(task, asked, length), _MOST_ENUMERATED)
        if complete and searched == length - 1:
            searched = length
        if wrong := _wrong(model, task, tokens):
            return _table(model, dict.fromkeys(wrong, task)), searched
    sources = dict.fromkeys([task, *(each.task for each in task.conditions().values())])
    shortened = {
        _shorten(model, moves, case): moves.task
        for moves in Steps(list(map(Moves, sources)), "Looking for the shortest errors")
        for case in _sampled_errors(model, moves.task, count)
    }
    order = sorted(shortened, key=lambda case: (len(case), case))
    return _table(model, {case: shortened[case] for case in order}), searched


def extent(task: Task, errors: pd.DataFrame, searched: int) -> str:
    """How far the search went, in words that introduce its `errors`."""
    if len(errors) and errors["trials"].min() <= searched:
        return "The shortest sequences that it gets wrong:"
    text = f"It gets every sequence of up to {searched} trials right. "
    if task.symbol_pools() and searched < task.length:
        text += "The pool gives too many longer ones to try them all. "
    return text + (
        "The shortest errors found:" if len(errors) else "No longer one tried was wrong."
    )


def _sampled_errors(model: Subject, source: Task, count: int) -> list[Case]:
    trials = model.splits.draw(source, "test", count)
    wrong = np.flatnonzero((read(model, trials).prediction != trials.answer) & trials.decided)
    return [
        _case(source, trials.tokens[trials.sequence[index]])[: trials.trial[index] + 1]
        for index in wrong[np.argsort(trials.trial[wrong], kind="stable")][: 2 * _MOST_SHOWN]
    ]


def _shorten(model: Subject, moves: Moves, case: Case) -> Case:
    """Drops stretches of earlier trials, long ones first, for as long as the answer stays wrong."""
    size = len(case) // 2
    while size:
        cuts = [case[:at] + case[at + size :] for at in range(0, len(case) - size, size)]
        possible = [each for each in map(moves.replay, cuts) if each]
        if wrong := _wrong(model, moves.task, _tokens(moves.task, possible, len(case) - size)):
            case = wrong[0]
        else:
            size //= 2
    return case


def _wrong(model: Subject, source: Task, tokens: np.ndarray) -> list[Case]:
    """The first few whose last answer it gets wrong. One that is down to chance doesn't count."""
    trials = _last_trials(source, tokens)
    if not len(trials := trials.select(trials.decided)):
        return []
    rows = trials.sequence[read(model, trials).prediction != trials.answer]
    return [_case(source, each) for each in tokens[rows[:_MOST_SHOWN]]]


def _tokens(task: Task, cases: Sequence[Case], length: int) -> np.ndarray:
    words = [token for case in cases for trial in case for token in trial]
    return task.ids(words).reshape(len(cases), length * task.width)


def _case(task: Task, tokens: np.ndarray) -> Case:
    return tuple(map(tuple, task.words(tokens).reshape(-1, task.width)))


def _last_trials(task: Task, tokens: np.ndarray) -> Trials:
    return Trials.of(task, tokens, np.full(len(tokens), tokens.shape[1] // task.width - 1))


def _table(model: Subject, cases: Mapping[Case, Task]) -> pd.DataFrame:
    """Each case is answered by the rules of the task that it came from."""
    rows = []
    for case, task in list(cases.items())[:_MOST_SHOWN]:
        trials = _last_trials(task, _tokens(task, [case], len(case)))
        answers = task.words(np.append(trials.answer, read(model, trials).prediction))
        rows.append((len(case), " ".join(task.words(trials.tokens[0, :-1])), *answers))
    return pd.DataFrame(rows, columns=["trials", "sequence", "answer", "prediction"])
