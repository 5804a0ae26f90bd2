"""Draws sequences by a task's odds, many at once."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy as shallow_copy
from dataclasses import fields, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.tasks.machine import Machine, distinct_rows, show_answers
from gatescope.tasks.pools import rename_at_random
from gatescope.waiting import Steps

if TYPE_CHECKING:
    from gatescope.tasks.base import Task, Trial

MOST_VERSIONS = 1000
_REMEMBERED_WEIGHTS = 2**21


class Version:
    """A task as some of its sequences see it: with one value for all that is drawn once."""

    def __init__(self, task: Task, weight: float) -> None:
        self.task, self.weight, self.pools = task, weight, task.symbol_pools()
        self.unused = {token for pool in self.pools for token in pool.rest}
        self._even = {
            field: {token: 1.0 for token in tokens if token not in self.unused}
            for field, tokens in task.fields.items()
        }

    def odds(self, state: Any, index: int, field: str, drawn: Trial) -> Mapping[str, float]:
        odds, even = self.task.odds(state, index, field, drawn), self._even[field]
        if odds is None:
            return even
        if odds.keys() <= even.keys():
            return odds
        if odds.keys() <= {*self.task.fields[field]}:
            raise GatescopeError(
                f"the odds for {field!r} name {next(t for t in odds if t in self.unused)!r}: of a "
                f"pool, name only the first tokens, which stand in for a sequence's own "
                f"(this field can have {', '.join(even)})"
            )
        raise GatescopeError(f"the odds for {field!r} name other tokens: {list(odds)}")


def versions(task: Task) -> list[Version]:
    """One for each combination of what `sequence_odds` can draw."""
    choices = {name: _possible(task, name, odds) for name, odds in task.sequence_odds().items()}
    if not choices:
        return [Version(task, 1)]
    if (count := math.prod(map(len, choices.values()))) > MOST_VERSIONS:
        raise GatescopeError(
            f"sequence_odds has {count:,} combinations, and the limit is {MOST_VERSIONS:,}: "
            "use fewer values, or symbol_pools to draw a sequence's symbols"
        )
    found = []
    for values in itertools.product(*choices.values()):
        drawn = dict(zip(choices, values, strict=True))
        weight = math.prod(choices[name][value] for name, value in drawn.items())
        found.append(Version(_given(task, drawn), weight))
    return found


class Sampler:
    """Each choice takes one uniform number for each sequence, so no sequence affects another."""

    def __init__(self, task: Task) -> None:
        self.task, self.machine, self.versions = task, Machine(task), versions(task)
        unused = set.intersection(*(version.unused for version in self.versions))
        self.options = [
            (field, [token for token in tokens if token not in unused])
            for field, tokens in task.fields.items()
        ]
        pools = zip(*(version.pools for version in self.versions), strict=True)
        self.stand_ins = [max(pool.per_sequence for pool in same) for same in pools]
        self.choices = (len(self.versions) > 1) + task.context + sum(self.stand_ins)
        # Every batch meets much the same situations.
        self._known: dict[tuple[int, ...], list[float]] = {}
        self._room = _REMEMBERED_WEIGHTS // max(len(tokens) for _, tokens in self.options)

    def rows(self, seed: int | Sequence[int], batch: int, first: int, count: int) -> np.ndarray:
        """Token ids of `count` sequences from the `first` on, which lie in one batch.

        A seed gives endless batches of `batch` sequences. The numbers of the others are skipped.
        """
        bits = np.random.PCG64(seed)
        bits.advance(first // batch * batch * self.choices + first % batch)
        rng = np.random.Generator(bits)

        def uniform() -> np.ndarray:
            numbers = rng.random(count)
            bits.advance(int(batch - count))
            return numbers

        tokens = self._with_stand_ins(count, uniform)
        if self.stand_ins:
            numbers = [
                np.reshape([uniform() for _ in range(n)], (n, count)) for n in self.stand_ins
            ]
            rename_at_random(self.task, tokens, numbers)
        return tokens

    def _with_stand_ins(self, count: int, uniform: Callable[[], np.ndarray]) -> np.ndarray:
        task = self.task
        states, version = np.zeros((2, count), dtype=np.int64)
        if len(self.versions) > 1:
            edges = np.cumsum([each.weight for each in self.versions])
            version = np.searchsorted(edges / edges[-1], uniform(), side="right")
        trials = np.empty((count, task.length, task.width), dtype=np.int16)
        for index in Steps(range(task.length), "Drawing sequences"):
            trial, situation = trials[:, index], states * len(self.versions) + version
            for place in range(task.width):
                trial[:, place] = self._field(situation, index, trial[:, :place], uniform())
            states, (answers, *_) = self.machine.step(states, trial)
            show_answers(task, trial[:, -1], answers)
        return trials.reshape(count, task.context)

    def _field(
        self, situation: np.ndarray, index: int, drawn: np.ndarray, uniform: np.ndarray
    ) -> np.ndarray:
        (field, options), known = self.options[drawn.shape[1]], self._known
        distinct, which = distinct_rows(situation, drawn)
        keys = [(index, *row) for row in distinct]
        if len(known) > self._room:
            known.clear()
        known.update({key: self._weights(*key) for key in keys if key not in known})
        weights = np.array([known[key] for key in keys], dtype=float)
        if not ((weights >= 0).all() and (weights.sum(1) > 0).all()):
            raise GatescopeError(f"the odds for {field!r} must be non-negative and not all zero")
        edges = weights.cumsum(1)
        edges /= edges[:, -1:]
        return self.task.ids(options)[(uniform[:, None] >= edges[which]).sum(1)]

    def _weights(self, index: int, situation: int, *drawn: int) -> list[float]:
        state, version = divmod(situation, len(self.versions))
        (field, options), machine = self.options[len(drawn)], self.machine
        odds = self.versions[version].odds(
            machine.states[state], index, field, machine.words(*drawn)
        )
        return [odds.get(option, 0.0) for option in options]


def _possible(task: Task, name: str, odds: Any) -> dict[Any, float]:
    if not isinstance(name, str) or not hasattr(task, name):
        raise GatescopeError(
            f"sequence_odds draws {name!r}, which is no attribute of the task: declare it in the "
            "class, with any value"
        )
    weights = list(odds.values()) if hasattr(odds, "values") else []
    if not (
        all(isinstance(w, Real) and 0 <= float(w) < math.inf for w in weights) and any(weights)
    ):
        raise GatescopeError(
            f"sequence_odds must give {name!r} a weight for each of its values, non-negative and "
            f"not all zero, such as {{0.1: 1, 0.9: 1}}; not {odds!r}"
        )
    return {value: float(weight) for value, weight in odds.items() if weight}


def _given(task: Task, drawn: dict[str, Any]) -> Task:
    settings = {each.name: drawn[each.name] for each in fields(task) if each.name in drawn}
    copy = replace(task, **settings) if settings else shallow_copy(task)
    for name in list(vars(copy)):  # what it has worked out so far did not know the rest
        if isinstance(getattr(type(copy), name, None), cached_property):
            del vars(copy)[name]
    for name, value in drawn.items():
        object.__setattr__(copy, name, value)
    if _shape(copy) != _shape(task):
        raise GatescopeError(
            f"sequence_odds draws {drawn}, which changes the task's fields, length, start or "
            "pools: what is drawn for a sequence may change only its odds"
        )
    return copy


def _shape(task: Task) -> tuple[Any, ...]:
    return task.fields, task.length, task.start(), [pool.tokens for pool in task.symbol_pools()]
