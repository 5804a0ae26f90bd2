"""A task's rules as a table: a row per state, and a column per possible trial.

With pools, a row serves all the states that differ only in their symbols' names. Its columns are
for the symbols that it remembers and for new ones, and a cell says which are remembered next.
"""

import base64
import itertools
import math
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gatescope.reports.memory import Memory, walk
from gatescope.tasks import Task
from gatescope.tasks.base import Trial
from gatescope.tasks.pools import pooled_places, renaming
from gatescope.waiting import Steps, counting

MOST_CELLS = 300_000
BYTES_PER_CELL = 7  # two 16-bit numbers in base64, and a share of its state's contents
UNLISTED = 2**16 - 1

_Standard = tuple[Hashable, tuple[Trial, ...], tuple[tuple[int, ...], ...]]


class _Row(NamedTuple):
    """`depth` is the fewest trials known to lead to its state. `remembered` counts, by pool."""

    depth: int
    trials: tuple[Trial, ...]
    remembered: tuple[int, ...]


def rule_table(
    task: Task, examples: Iterable[Sequence[str]] = (), most_cells: int = MOST_CELLS
) -> dict[str, Any]:
    """Where not all states fit, those of the `examples` come first, and then their neighbours."""
    memory = Memory.of(task)
    standard = _Standardiser(task, memory)
    rows, complete = _rows(standard, examples, most_cells)
    numbers = {state: number for number, state in enumerate(rows)}
    kinds: dict[tuple[Any, ...], int] = {}
    following, outcomes = [], []
    for state, row in Steps(rows.items(), "Listing the task's rules"):
        for trial in itertools.product(*standard.fields(row.remembered)):
            after, outcome = task.step(state, trial)
            after, _, kept = standard.of(after, (*row.trials, trial))
            answer = None if outcome.by_chance else outcome.answer
            kind = answer, memory.name(outcome.reads), memory.name(outcome.writes), kept
            following.append(numbers.get(after, UNLISTED))
            outcomes.append(kinds.setdefault(kind, len(kinds)))
    layouts = list(dict.fromkeys(row.remembered for row in rows.values()))
    keys = "answer", "reads", "writes", "kept"
    return {
        "slots": memory.names,
        "pools": [pool.tokens for pool in standard.pools],
        "contents": [memory.contents(state, hidden=standard.opaque) for state in rows],
        "layouts": [{"remembered": each, "fields": standard.fields(each)} for each in layouts],
        "layout": packed([layouts.index(row.remembered) for row in rows.values()]),
        "next": packed(following),
        "outcome": packed(outcomes),
        "outcomes": [dict(zip(keys, kind, strict=True)) for kind in kinds],
        "complete": complete,
    }


def _rows(
    standard: "_Standardiser", examples: Iterable[Sequence[str]], most_cells: int
) -> tuple[dict[Hashable, _Row], bool]:
    """As many as fit of the states in which a trial can begin, and whether that is all of them."""
    task, rows, waiting = standard.task, dict[Hashable, _Row](), deque[tuple[Hashable, _Row]]()
    cells = [0]  # a running sum over the rows

    def reach(state: Hashable, trials: tuple[Trial, ...], depth: int) -> None:
        state, trials, kept = standard.of(state, trials)
        if state not in rows:
            row = _Row(depth, trials, tuple(map(len, kept)))
            cells.append(cells[-1] + math.prod(map(len, standard.fields(row.remembered))))
        elif depth < rows[state].depth:  # it is nearer than it seemed
            row = rows[state]._replace(depth=depth)
        else:
            return
        rows[state] = row
        waiting.append((state, row))

    reach(task.start(), (), 0)
    for tokens in examples:
        trials = tuple(zip(*[iter(tokens)] * task.width, strict=False))
        for depth, (state, _, _) in enumerate(walk(task, tokens)):
            reach(state, trials[:depth], depth)
    with counting("Listing the task's states", most_cells) as begin:
        while waiting and cells[-1] <= most_cells and len(rows) <= UNLISTED:
            (state, row), before = waiting.popleft(), cells[-1]
            if row is rows[state] and row.depth + 1 < task.length:
                for trial in itertools.product(*standard.fields(row.remembered)):
                    reach(task.step(state, trial)[0], (*row.trials, trial), row.depth + 1)
            begin(cells[-1] - before)
    fitting = min(sum(total <= most_cells for total in cells[1:]), UNLISTED)
    return dict(itertools.islice(rows.items(), fitting)), fitting == len(rows)


def packed(numbers: Any, dtype: str = "<u2") -> str:
    """The numbers' bytes, in base64."""
    return base64.b64encode(np.asarray(numbers, dtype).tobytes()).decode()


class _Standardiser:
    """Brings states that differ only in the names of a pool's symbols to one form.

    A state can be anything, so it is never renamed itself. The trials that led to it are renamed,
    and played again. `opaque` gathers the parts of the memory that hold symbols in some other form
    than tokens.
    """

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
