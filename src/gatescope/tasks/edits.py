"""Minimal pairs: a clean sequence, and a copy in which a few tokens differ."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np

from gatescope.errors import GatescopeError, unknown
from gatescope.tasks.machine import NOTHING, show_answers
from gatescope.tasks.pools import UNPOOLED, pool_numbers, pooled_places
from gatescope.tasks.trials import Trials, field_offset

if TYPE_CHECKING:
    from gatescope.tasks.base import Task

Gate = Literal["write", "read"]
ONLY_AN_ITEM = "only an item changes"


@dataclass(frozen=True)
class Edit:
    """Set the token at `role`: `to` a token, `like` another role's, or else to another one.

    That other one is of the same field, or `among` the tokens given. Of a pool, it is a symbol
    that the sequence shows, unless it shows no other.
    """

    role: str
    to: str | None = None
    like: str | None = None
    among: tuple[str, ...] = ()


@dataclass(frozen=True)
class Marker:
    """A test of gating: make the edits, and patch the subject's write or read gate at a role."""

    edits: tuple[Edit, ...]
    gate: Gate
    at: str

    def __post_init__(self) -> None:
        edits = (self.edits,) if isinstance(self.edits, Edit) else tuple(self.edits)
        object.__setattr__(self, "edits", edits)


@dataclass(frozen=True, eq=False, repr=False)
class Pairs:
    """Target i of `clean` and of `corrupt` are a pair. `dropped` counts the rest, by reason."""

    clean: Trials
    corrupt: Trials
    dropped: Mapping[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.clean)

    def __repr__(self) -> str:
        return f"<Pairs: {len(self):,}; dropped {dict(self.dropped)}>"

    def select(self, keep: np.ndarray | slice, reason: str = "not selected") -> Pairs:
        """Some of the pairs."""
        clean, corrupt = self.clean.select(keep), self.corrupt.select(keep)
        dropped = dict(self.dropped)
        if len(clean) < len(self):
            dropped[reason] = dropped.get(reason, 0) + len(self) - len(clean)
        return replace(self, clean=clean, corrupt=corrupt, dropped=dropped)

    def check_some(self) -> None:
        if not len(self):
            raise GatescopeError(f"there is no pair to patch: {dict(self.dropped)}")

    def flipping(self) -> Pairs:
        """The pairs whose edit changes the right answer."""
        flips = (self.clean.answer != self.corrupt.answer) & self.clean.decided
        return self.select(flips, "the answer stays")


def gating_pairs(trials: Trials, marker: Marker) -> Pairs:
    """The pairs that test a gate: the edit flips the answer by changing what is written or read.

    A gate decides whether a trial is written, where to, and which slot is read. An edit that leaves
    all that alone changes only an item, which any memory passes on, gated or not.
    """
    pairs = trials.edit(marker.edits).flipping()
    if marker.gate == "read" and not any(_is_item(trials.task, each.role) for each in marker.edits):
        return pairs  # a cue that picks among the items of one stored trial
    (written, read), (also_written, also_read) = pairs.clean.writes(), pairs.corrupt.writes()
    rerouted = ((written != also_written) | (read != also_read)).any(1)
    # Slots that no trial has written can't be told apart here, and hold no item to edit.
    slot = pairs.clean.outcomes.reads[pairs.clean.sequence, pairs.clean.trial]
    unwritten = ~read.any(1) & (slot != NOTHING)
    return pairs.select(rerouted | unwritten, ONLY_AN_ITEM)


@lru_cache(maxsize=32)
def _is_item(task: Task, role: str) -> bool:
    """Whether the field of this role is one that the task stores."""
    stored = Edit(f"stored.{role.partition('.')[2]}")
    return bool(len(task.sample(max(2048 // task.length, 1)).edit(stored).flipping()))


def make_pairs(
    trials: Trials, edit: str | Edit | tuple[Edit, ...], to: str | None, rewrite: bool
) -> Pairs:
    if isinstance(edit, str):
        edit = Edit(edit, to)
    elif to is not None:
        raise GatescopeError("give `to` inside the Edit, not beside it")
    task, clean = trials.task, trials.tokens[trials.sequence]
    corrupt, rows = clean.copy(), np.arange(len(trials))
    present = np.ones(len(trials), dtype=bool)
    for each in edit if isinstance(edit, tuple) else (edit,):
        position = trials.positions(_one_token(trials, each.role))[:, 0]
        tokens = _new_tokens(trials, clean, each, position)
        present &= (position != NOTHING) & (tokens != NOTHING)
        corrupt[rows[present], position[present]] = tokens[present]

    edited = Trials.of(task, corrupt, trials.trial)
    changed = (corrupt != clean).any(1)
    if rewrite:
        past = np.where(edited.earlier(), edited.outcomes.answers, NOTHING)
        show_answers(task, corrupt[:, task.width - 1 :: task.width], past)
    return (
        Pairs(trials, edited)
        .select(present, "the role does not occur")
        .select(changed[present], "the edit changes nothing")
        .select(edited.decided[present & changed], "the answer becomes undefined")
    )


def _one_token(trials: Trials, role: str) -> str:
    if "." not in role:
        example = f"{role}.{next(iter(trials.task.fields))}"
        raise GatescopeError(f"an edit changes one token: write {example!r}, not {role!r}")
    return role


def _new_tokens(trials: Trials, clean: np.ndarray, edit: Edit, position: np.ndarray) -> np.ndarray:
    task, rows = trials.task, np.arange(len(trials))
    offset = field_offset(task, edit.role.partition(".")[2])
    name, options = list(task.fields.items())[offset]
    if edit.to is not None and edit.like is not None:
        raise GatescopeError(f"the edit of {edit.role} has both `to` and `like`: give one")
    for token in edit.among if edit.to is None else (edit.to,):
        if token not in options:
            raise unknown(name, token, options)
    if edit.to is not None:
        return np.repeat(task.ids([edit.to]), len(trials))
    if edit.like is not None:
        copied = trials.token(_one_token(trials, edit.like))
        if not task.allowed[offset, copied[copied != NOTHING]].all():
            raise GatescopeError(f"{edit.like} holds tokens that cannot stand at {edit.role}")
        return copied
    # The choice among several others hangs on the pair alone, so no seed or batch affects it.
    so_far = clean * (np.arange(clean.shape[1]) <= trials.query[:, None])
    choice = so_far @ np.arange(1, clean.shape[1] + 1) * 7919 % 65521
    ids, old = task.ids(edit.among or options), clean[rows, position]
    if pooled_places(task)[offset] and not edit.among:
        others = _own_others(trials, clean, ids, old)
        nth = choice % others.sum(1).clip(1)
        return ids[(others.cumsum(1, dtype=np.int16) > nth[:, None]).argmax(1)]
    is_old = old[:, None] == ids  # of none, if the old token is not `among` them
    return ids[(is_old.argmax(1) + 1 + choice % (~is_old).sum(1).clip(1)) % len(ids)]


def _own_others(trials: Trials, clean: np.ndarray, ids: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Booleans, targets by `ids`: the tokens that may replace the `old` ones."""
    pool, other = pool_numbers(trials.task), old[:, None] != ids
    own = np.tile(pool == UNPOOLED, (len(clean), 1))
    np.put_along_axis(own, clean, True, 1)
    others = other & own[:, ids]
    # A sequence that shows one symbol could have drawn any other, best of the same pool.
    for spare in pool[old][:, None] == pool[ids], True:
        others |= other & spare & ~others.any(1, keepdims=True)
    return others
