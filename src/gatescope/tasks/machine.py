"""Runs a task's rules over many sequences at once.

The rules are plain Python. Sequences that are in the same situation share one call to them.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.tasks.pools import with_stand_ins
from gatescope.waiting import Steps

if TYPE_CHECKING:
    from gatescope.tasks.base import Task

NOTHING = -1
_REMEMBERED = 2**18


class Outcomes(NamedTuple):
    """Per sequence and trial: the answer's token id and the slots' numbers, or NOTHING."""

    answers: np.ndarray
    reads: np.ndarray
    writes: np.ndarray
    by_chance: np.ndarray


def outcomes(task: Task, tokens: np.ndarray) -> Outcomes:
    machine = Machine(task)
    if not task.symbol_pools():
        return Outcomes(*machine.run(tokens))
    shape = len(Outcomes._fields), len(tokens), tokens.shape[1] // task.width
    result = np.empty(shape, dtype=np.int16)
    for rows, renamed, symbol_of in with_stand_ins(task, tokens):
        result[:, rows] = machine.run(renamed)
        answers = result[0, rows]
        np.copyto(answers, np.take_along_axis(symbol_of, answers, 1), where=answers != NOTHING)
    return Outcomes(*result)


def show_answers(task: Task, shown: np.ndarray, answers: np.ndarray) -> None:
    """Write right answers into the trials' last field, if it can hold them."""
    can_hold = np.append(task.allowed[task.width - 1], False)  # the last entry serves NOTHING
    np.copyto(shown, answers, where=can_hold[answers], casting="unsafe")


class Machine:
    """Numbers the states and slots as it meets them."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.states = [task.start()]
        self.state_numbers = {self.states[0]: 0}
        self.slot_numbers: dict[Hashable, int] = {None: NOTHING}
        # Caches of bound methods would make a cycle, and keep every machine until a collection.
        self.transitions: dict[tuple[int, ...], tuple[int, ...]] = {}
        self.words = lru_cache(_REMEMBERED)(lambda *ids: tuple(task.vocabulary[i] for i in ids))

    def run(self, tokens: np.ndarray) -> np.ndarray:
        """The fields of `Outcomes`, stacked."""
        width = self.task.width
        trials = tokens.reshape(len(tokens), tokens.shape[1] // width, width)
        states = np.zeros(len(tokens), dtype=np.int64)
        result = np.empty((len(Outcomes._fields), *trials.shape[:2]), dtype=np.int16)
        for index in Steps(range(trials.shape[1]), "Applying the task's rules"):
            states, result[:, :, index] = self.step(states, trials[:, index])
        return result

    def step(self, states: np.ndarray, trial: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        situations, which = distinct_rows(states, trial)
        known, keys = self.transitions, list(map(tuple, situations))
        if len(known) > _REMEMBERED:
            known.clear()
        known.update({key: self._transition(*key) for key in keys if key not in known})
        table = np.array([known[key] for key in keys], dtype=np.int64)
        taken = table.reshape(-1, 1 + len(Outcomes._fields)).T.take(which, 1)
        return taken[0], taken[1:]

    def _transition(self, state: int, *ids: int) -> tuple[int, ...]:
        after, outcome = self.task.step(self.states[state], self.words(*ids))
        if after not in self.state_numbers:
            self.state_numbers[after] = len(self.states)
            self.states.append(after)
        if outcome.answer is None:
            answer = NOTHING
        elif outcome.answer in self.task.answers:
            answer = self.task.vocabulary.index(outcome.answer)
        else:
            raise GatescopeError(f"step answered {outcome.answer!r}, not among {self.task.answers}")
        slots = self.slot_numbers
        reads = slots.setdefault(outcome.reads, len(slots) - 1)
        writes = slots.setdefault(outcome.writes, len(slots) - 1)
        return self.state_numbers[after], answer, reads, writes, outcome.by_chance


def distinct_rows(states: np.ndarray, ids: np.ndarray) -> tuple[list[list[int]], np.ndarray]:
    """The distinct rows of (state, tokens), in order, and which of them each sequence has."""
    if not len(states):
        return [], states
    keys, size = states, int(states.max()) + 1
    for column in np.ascontiguousarray(ids.T):
        digits = column - column.min()
        base = int(digits.max()) + 1
        if size * base >= 2**62:
            keys, size = _ranks(keys, size), len(keys)
        keys, size = keys * base + digits, size * base
    which = _ranks(keys, size)
    example = np.empty(which.max() + 1, dtype=np.int64)
    example[which] = np.arange(len(keys))
    return np.column_stack([states[example], ids[example]]).tolist(), which


def _ranks(keys: np.ndarray, size: int) -> np.ndarray:
    """Each key's rank among the distinct ones. Where few are possible, counting beats sorting."""
    if size > 4 * len(keys):
        return np.unique(keys, return_inverse=True)[1]
    return (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
