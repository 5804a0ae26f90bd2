"""Runs a task's rules over many sequences at once.

The rules are plain Python. Sequences that are in the same situation share one call to them.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gatescope.errors import GatescopeError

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
    trials = tokens.reshape(len(tokens), tokens.shape[1] // task.width, task.width)
    machine = _Machine(task)
    states = np.zeros(len(tokens), dtype=np.int64)
    result = np.empty((len(Outcomes._fields), *trials.shape[:2]), dtype=np.int16)
    for index in range(trials.shape[1]):
        states, result[:, :, index] = machine.step(states, trials[:, index])
    return Outcomes(*result)


def draws(task: Task, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Endless batches of token ids, `count` sequences by positions."""
    machine = _Machine(task)
    while True:
        states = np.zeros(count, dtype=np.int64)
        trials = np.empty((count, task.length, task.width), dtype=np.int16)
        for index in range(task.length):
            trial = trials[:, index]
            for place in range(task.width):
                trial[:, place] = machine.draw_field(states, index, trial[:, :place], rng)
            states, (answers, *_) = machine.step(states, trial)
            show_answers(task, trial[:, -1], answers)
        yield trials.reshape(count, task.context)


def show_answers(task: Task, shown: np.ndarray, answers: np.ndarray) -> None:
    """Write right answers into the trials' last field, if it can hold them."""
    can_hold = np.append(task.allowed[task.width - 1], False)  # the last entry serves NOTHING
    np.copyto(shown, answers, where=can_hold[answers], casting="unsafe")


def _words(vocabulary: tuple[str, ...], *ids: int) -> tuple[str, ...]:
    return tuple(vocabulary[token] for token in ids)


class _Machine:
    """Numbers the states and slots as it meets them."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.fields = list(task.fields.items())
        self.states = [task.start()]
        self.state_numbers = {self.states[0]: 0}
        self.slot_numbers: dict[Hashable, int] = {None: NOTHING}
        # Caches of bound methods would make a cycle, and keep every machine until a collection.
        self.transitions: dict[tuple[int, ...], tuple[int, ...]] = {}
        self.words = lru_cache(_REMEMBERED)(partial(_words, task.vocabulary))

    def step(self, states: np.ndarray, trial: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        situations, which = self._distinct(states, trial)
        known, keys = self.transitions, list(map(tuple, situations))
        if len(known) > _REMEMBERED:
            known.clear()
        known.update({key: self._transition(*key) for key in keys if key not in known})
        table = np.array([known[key] for key in keys], dtype=np.int64)
        taken = table.reshape(-1, 1 + len(Outcomes._fields))[which].T
        return taken[0], taken[1:]

    def draw_field(
        self, states: np.ndarray, index: int, drawn: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        field, options = self.fields[drawn.shape[1]]
        situations, which = self._distinct(states, drawn)
        weights, known = np.ones((len(situations), len(options))), set(options)
        for row, (state, *ids) in enumerate(situations):
            odds = self.task.odds(self.states[state], index, field, self.words(*ids))
            if odds is not None:
                if not odds.keys() <= known:
                    raise GatescopeError(f"the odds for {field!r} name other tokens: {list(odds)}")
                weights[row] = [odds.get(option, 0.0) for option in options]
        if not ((weights >= 0).all() and (weights.sum(1) > 0).all()):
            raise GatescopeError(f"the odds for {field!r} must be non-negative and not all zero")
        edges = weights.cumsum(1)
        edges /= edges[:, -1:]
        picked = (rng.random((len(states), 1)) >= edges[which]).sum(1)
        return self.task.ids(options)[picked]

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

    def _distinct(self, states: np.ndarray, ids: np.ndarray) -> tuple[list[list[int]], np.ndarray]:
        """The distinct rows of (state, tokens), and which of them each sequence has."""
        base, keys, size = len(self.task.vocabulary), states, len(self.states)
        for column in ids.T:
            if size * base >= 2**62:
                keys, size = np.unique(keys, return_inverse=True)[1], len(keys)
            keys, size = keys * base + column, size * base
        distinct, which = np.unique(keys, return_inverse=True)
        example = np.empty(len(distinct), dtype=np.int64)
        example[which] = np.arange(len(keys))
        return np.column_stack([states[example], ids[example]]).tolist(), which
