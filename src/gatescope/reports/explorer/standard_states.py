"""States that differ only in the names of a pool's symbols, brought to one form.

A state can be anything, so it is never renamed itself. The trials that led to it are renamed, and
played again.
"""

from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from gatescope.reports.memory import Memory
from gatescope.tasks import Task
from gatescope.tasks.base import Trial
from gatescope.tasks.pools import pooled_places, renaming

_Standard = tuple[Hashable, tuple[Trial, ...], tuple[tuple[int, ...], ...]]


class Standardiser:
    """`opaque` gathers the parts of the memory that hold symbols in some other form than tokens."""

    def __init__(self, task: Task, memory: Memory) -> None:
        self.task, self.memory, self.pools = task, memory, task.symbol_pools()
        self.opaque: set[int] = set()
        self._new_in_a_trial = int(pooled_places(task).sum())
        self._step = lru_cache(2**16)(task.step)
        self._known: dict[Hashable, _Standard] = {}

    def of(self, state: Hashable, trials: tuple[Trial, ...]) -> _Standard:
        """The standard form of a state and of the `trials` that lead to it, and what it keeps.

        That is, for each pool, the ranks of the symbols that became its first ones. The state
        tells no two of a pool's other symbols apart.
        """
        if not self.pools:
            return state, (), ()
        if state not in self._known:
            self._known[state] = self._standard(state, trials)
        return self._known[state]

    def fields(self, remembered: tuple[int, ...]) -> list[list[str]]:
        """The tokens worth listing after a state that remembers so many symbols of each pool."""
        rest = {
            token
            for pool, count in zip(self.pools, remembered, strict=True)
            for token in pool.tokens[count + self._new_in_a_trial :]
        }
        return [[t for t in tokens if t not in rest] for tokens in self.task.fields.values()]

    def _standard(self, state: Hashable, trials: tuple[Trial, ...]) -> _Standard:
        shown, places = dict.fromkeys(t for trial in trials for t in trial), _places(state)
        remembered = []
        for pool in self.pools:
            unseen = next((token for token in pool.tokens if token not in shown), None)
            matter = [
                token
                for token in pool.tokens
                if token in shown
                and (unseen is None or self._end(_renamed(trials, {token: unseen})) != state)
            ]
            remembered.append(sorted(matter, key=lambda token: places.get(token, [])))
        names = renaming(self.pools, [token for tokens in remembered for token in tokens])
        standard = self._end(trials := _renamed(trials, names))
        parts = zip(self.memory.split(state), self.memory.split(standard), strict=True)
        for part, (old, new) in enumerate(parts):
            if {names.get(leaf, leaf): at for leaf, at in _places(old).items()} != _places(new):
                self.opaque.add(part)
        pairs = zip(self.pools, remembered, strict=True)
        kept = tuple(tuple(map(pool.tokens.index, tokens)) for pool, tokens in pairs)
        return standard, trials, kept

    def _end(self, trials: tuple[Trial, ...]) -> Hashable:
        state = self.task.start()
        for trial in trials:
            state = self._step(state, trial)[0]
        return state


def _renamed(trials: tuple[Trial, ...], names: Mapping[str, str]) -> tuple[Trial, ...]:
    return tuple(tuple(map(names.get, trial, trial)) for trial in trials)


def _places(state: Any) -> dict[Any, list[tuple[int, ...]]]:
    """Where in nested tuples and sets each value lies: an order for symbols that ignores names."""
    places: dict[Any, list[tuple[int, ...]]] = {}
    for path, leaf in sorted(_leaves(state, ()), key=lambda each: each[0]):
        places.setdefault(leaf, []).append(path)
    return places


def _leaves(held: Any, path: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Any]]:
    if isinstance(held, tuple | frozenset):
        for index, each in enumerate(held):
            yield from _leaves(each, (*path, index if isinstance(held, tuple) else -1))
    else:
        yield path, held
