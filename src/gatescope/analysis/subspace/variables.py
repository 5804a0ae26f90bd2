"""The variables of a trial, and the pairs of sequences on which one of them is interchanged."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import permutations
from typing import NamedTuple

import numpy as np

from gatescope.analysis.gating.markers import content_markers
from gatescope.tasks import Edit, Gate, Task, Trials
from gatescope.tasks.contents import item_place
from gatescope.tasks.machine import NOTHING

JOINT, JOINED = "gate and address", ("gate", "address")
VARIABLES = *JOINED, JOINT, "content", "read address", "read content"
_MARKERS = {"gate": "input_gating", "address": "role_addressing", "read address": "output_gating"}


class Variable(NamedTuple):
    """What `edits` change: in the stored trial if its `side` is write, and else in the target."""

    side: Gate
    edits: tuple[Edit, ...]


def variables_of(task: Task) -> dict[str, Variable]:
    """Those that the task has. The joint one is no further edit, and is not among them."""
    markers, place, no_gates = task.markers(), item_place(task), content_markers(task)
    found = {
        name: Variable(markers[marker].gate, markers[marker].edits)
        for name, marker in _MARKERS.items()
        if marker in markers and marker not in no_gates
    }
    if place is not None:
        field = list(task.fields)[place]
        found["content"] = Variable("write", (Edit(f"stored.{field}"),))
        if place < task.width - 1:  # the last token comes after the query
            found["read content"] = Variable("read", (Edit(f"target.{field}"),))
    return {name: found[name] for name in VARIABLES if name in found}


def why_absent(task: Task, name: str) -> str:
    if _MARKERS.get(name) in task.markers():
        return f"the marker {_MARKERS[name]} edits only an item, and no gate"
    if name in _MARKERS:
        return f"the task has no marker {_MARKERS[name]}"
    return "the task stores no token" if name == "content" else "no item comes before the query"


class Interchanges(NamedTuple):
    """`base` is run, with the subspace taken from `source`, and should then answer as `mixed` does.

    `mixed` is the base with that one variable from the source. Either it `moves` the answer, or the
    answer must stay although the source's differs. `start` is where the edited trial begins.
    """

    base: np.ndarray
    source: np.ndarray
    mixed: np.ndarray
    wanted: np.ndarray
    moves: np.ndarray
    query: np.ndarray
    start: np.ndarray
    sequence: np.ndarray

    def select(self, keep: np.ndarray) -> Interchanges:
        return Interchanges(*(each[keep] for each in self))


def interchanges(
    trials: Trials, variables: Mapping[str, Variable], count: int, rng: np.random.Generator
) -> dict[str, Interchanges]:
    """Up to `count` for each variable: as many to move as to stay, and to each answer."""
    trials = trials.select(np.sort(rng.permutation(len(trials))[: 4 * count]))
    found: dict[str, Interchanges] = {}
    for side, role in ("write", "stored"), ("read", "target"):
        own = {name: each for name, each in variables.items() if each.side == side}
        if own:
            versions = _Versions(trials, role, [each.edits for each in own.values()])
            bits = {name: 1 << index for index, name in enumerate(own)}
            if all(name in own for name in JOINED):
                bits[JOINT] = sum(bits[name] for name in JOINED)
            found |= {name: versions.draw(each, count, rng) for name, each in bits.items()}
    return found


class _Versions:
    """Each target under every subset of some edits. A version's bits say which were made."""

    def __init__(self, trials: Trials, role: str, edits: list[tuple[Edit, ...]]) -> None:
        clean = trials.tokens[trials.sequence]
        self.trials, self.start, self.tokens = trials, trials.positions(role)[:, 0], clean[None]
        self.possible = np.ones((1, len(trials)), dtype=bool)
        for each in edits:
            pairs, edited = trials.edit(each), clean.copy()
            edited[trials.rows_of(pairs.clean)] = pairs.corrupt.tokens[pairs.corrupt.sequence]
            changed = edited != clean
            clashes = ((self.tokens != clean) & changed).any(-1)
            self.possible = np.vstack([self.possible, self.possible & changed.any(1) & ~clashes])
            self.tokens = np.concatenate([self.tokens, np.where(changed, edited, self.tokens)])
        versions = (Trials.of(trials.task, each, trials.trial) for each in self.tokens)
        self.answers = np.array([np.where(each.decided, each.answer, NOTHING) for each in versions])

    def draw(self, bits: int, count: int, rng: np.random.Generator) -> Interchanges:
        base, source = np.array(list(permutations(range(len(self.tokens)), 2))).T
        mixed = base & ~bits | source & bits
        answers = self.answers[np.array([base, source, mixed])]
        moves = answers[2] != answers[0]
        # Two edits of one token make no pair, even if one is in the base and one in the source.
        usable = self.possible[base | source] & (answers != NOTHING).all(0)
        usable &= moves | (answers[1] != answers[0])
        pair, target = rng.permutation(np.argwhere(usable)).T
        keep = _balanced(moves[pair, target], answers[2, pair, target], count)
        pair, target = pair[keep], target[keep]
        return Interchanges(
            self.tokens[base[pair], target],
            self.tokens[source[pair], target],
            self.tokens[mixed[pair], target],
            answers[2, pair, target],
            moves[pair, target],
            self.trials.query[target],
            self.start[target],
            self.trials.sequence[target],
        )


def _balanced(moves: np.ndarray, wanted: np.ndarray, count: int) -> np.ndarray:
    """Rows of which neither a constant answer nor doing nothing gets more than half."""
    move, stay = (_by_turns(np.flatnonzero(moves == kind), wanted) for kind in (True, False))
    if not len(stay):
        return move[: count // 2 * 2]
    each = min(count // 4 * 2, len(move), len(stay))
    return np.concatenate([move[:each], stay[:each]])


def _by_turns(rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """One row for each answer in turn, for as long as two answers have any left."""
    groups = sorted((rows[wanted[rows] == each] for each in np.unique(wanted[rows])), key=len)
    if len(groups) < 2:
        return rows[:0]
    groups[-1] = groups[-1][: len(groups[-2])]
    turn = np.concatenate([np.arange(len(each)) for each in groups])
    return np.concatenate(groups)[np.argsort(turn, kind="stable")]
