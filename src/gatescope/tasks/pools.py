"""Symbols that can be renamed, and the arrays that rename them.

The rules meet only the first few tokens of a pool, its stand-ins. So they are called as rarely as
in a task with few symbols, however large the pool is.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.settings import check_count

if TYPE_CHECKING:
    from gatescope.tasks.base import Task

UNPOOLED = -1
_TABLE_ENTRIES = 2**20


@dataclass(frozen=True)
class Pool:
    """Tokens that the rules treat alike. Each sequence draws `per_sequence` of them to use.

    `odds` names only that many, the first ones, which stand in for those that were drawn.
    """

    tokens: tuple[str, ...]
    per_sequence: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "tokens", tuple(self.tokens))
        if not self.tokens or len(set(self.tokens)) < len(self.tokens):
            raise GatescopeError(f"a pool needs distinct tokens, not {self.tokens}")
        check_count("a pool's per_sequence", self.per_sequence, 0, len(self.tokens))

    @property
    def rest(self) -> tuple[str, ...]:
        return self.tokens[self.per_sequence :]


def pool_numbers(task: Task) -> np.ndarray:
    """For each token id, the index of its pool, or UNPOOLED."""
    numbers = np.full(len(task.vocabulary), UNPOOLED)
    for number, pool in enumerate(task.symbol_pools()):
        ids = task.ids(pool.tokens)
        if (numbers[ids] != UNPOOLED).any():
            raise GatescopeError("two pools share a token: give each token one pool at most")
        if (task.allowed[: task.width, ids] != task.allowed[: task.width, ids[:1]]).any():
            raise GatescopeError("a field must hold all of a pool's tokens, or none of them")
        numbers[ids] = number
    return numbers


def pooled_places(task: Task) -> np.ndarray:
    """Whether each field can hold a token of a pool."""
    return np.any(task.allowed[: task.width, pool_numbers(task) != UNPOOLED], axis=1)


def renaming(pools: Sequence[Pool], first: Iterable[str]) -> dict[str, str]:
    """A new name for every symbol: those `first` get their pool's first tokens, in order."""
    leading, names = dict.fromkeys(first), dict[str, str]()
    for pool in pools:
        order = dict.fromkeys([*(token for token in leading if token in pool.tokens), *pool.tokens])
        names.update(zip(order, pool.tokens, strict=True))
    return names


def renamings(task: Task, tokens: np.ndarray, most: int) -> tuple[np.ndarray, bool]:
    """The sequences under every renaming, and True; or `most` random ones, of each alike."""
    pools = [task.ids(pool.tokens) for pool in task.symbol_pools()]
    if not (pools and len(tokens)):
        return tokens, True
    patterns = np.unique(
        np.concatenate([run for _, run, _ in with_stand_ins(task, tokens)]), axis=0
    )
    shown = np.zeros((len(patterns), len(task.vocabulary)), dtype=bool)
    np.put_along_axis(shown, patterns, True, 1)
    counts = np.stack([shown[:, ids].sum(1) for ids in pools], 1)
    if sum(math.prod(map(math.perm, map(len, pools), each)) for each in counts.tolist()) > most:
        rng, tokens = np.random.default_rng(0), np.resize(patterns, (most, patterns.shape[1]))
        rename_at_random(task, tokens, [rng.random((count, most)) for count in counts.max(0)])
        return tokens, False
    found = []
    for each in np.unique(counts, axis=0):
        alike, symbol_of = patterns[(counts == each).all(1)], np.arange(len(task.vocabulary))
        stand_ins = np.concatenate([ids[:count] for ids, count in zip(pools, each, strict=True)])
        for chosen in itertools.product(*map(itertools.permutations, pools, each.tolist())):
            symbol_of[stand_ins] = [*itertools.chain(*chosen)]
            found.append(symbol_of[alike])
    return np.concatenate(found).astype(tokens.dtype), True


def rename_at_random(task: Task, tokens: np.ndarray, numbers: Sequence[np.ndarray]) -> None:
    """Replace stand-ins by symbols of their pools, in place.

    For each pool, `numbers` holds uniform draws: stand-ins by sequences.
    """
    positions = _pooled_positions(task, tokens)
    for rows, symbol_of in _identities(task, len(tokens)):
        each = np.arange(len(symbol_of))
        for pool, uniform in zip(task.symbol_pools(), numbers, strict=True):
            ids = task.ids(pool.tokens)
            for first, drawn in enumerate(uniform[:, rows]):  # Fisher and Yates's first steps
                other = ids[first + (drawn * (len(ids) - first)).astype(np.intp)]
                _swap(symbol_of, each, ids[first], other)
        tokens[rows, positions] = np.take_along_axis(symbol_of, tokens[rows, positions], 1)


def with_stand_ins(
    task: Task, tokens: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Runs of sequences, with each pool's symbols renamed in the order in which they appear.

    With each comes the way back: sequences by token ids, the symbol that a stand-in stands for.
    """
    pools = [task.ids(pool.tokens) for pool in task.symbol_pools()]
    # A token outside the pools has a rank below any count, so it is never new.
    pool_of, rank = pool_numbers(task).clip(0), np.full(len(task.vocabulary), -1)
    by_rank = np.zeros((len(pools), max(map(len, pools))), dtype=np.int16)
    for number, ids in enumerate(pools):
        rank[ids], by_rank[number, : len(ids)] = range(len(ids)), ids
    positions = _pooled_positions(task, tokens)
    for rows, symbol_of in _identities(task, len(tokens)):
        renamed, name_of = tokens[rows].copy(), symbol_of.copy()
        each, met = np.arange(len(renamed)), np.zeros((len(renamed), len(pools)), dtype=np.int16)
        for position in positions:
            symbol = renamed[:, position]
            name, pool = name_of[each, symbol], pool_of[symbol]
            new = np.flatnonzero(rank[name] >= met[each, pool])
            free = by_rank[pool[new], met[new, pool[new]]]
            _swap(name_of, new, symbol[new], symbol_of[new, free])
            _swap(symbol_of, new, name[new], free)
            met[new, pool[new]] += 1
            name[new] = free
            renamed[:, position] = name
        yield rows, renamed, symbol_of


def _pooled_positions(task: Task, tokens: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.resize(pooled_places(task), tokens.shape[1]))


def _identities(task: Task, count: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of sequences, each with a table that renames nothing yet."""
    ids = np.arange(len(task.vocabulary), dtype=np.int16)
    size = _TABLE_ENTRIES // len(ids)
    for first in range(0, count, size):
        yield slice(first, first + size), np.tile(ids, (min(size, count - first), 1))


def _swap(table: np.ndarray, rows: np.ndarray, one: np.ndarray, other: np.ndarray) -> None:
    table[rows, one], table[rows, other] = table[rows, other], table[rows, one]
