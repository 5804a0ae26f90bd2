"""Sequences, the trials in them that are asked about, and the roles of their positions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gatescope.errors import unknown
from gatescope.tasks.machine import NOTHING, Outcomes, outcomes

if TYPE_CHECKING:
    from gatescope.tasks.base import Task
    from gatescope.tasks.edits import Edit, Pairs

TRIAL_ROLES = ("target", "stored", "overwritten", "other", "previous", "next")


@dataclass(frozen=True, eq=False, repr=False)
class Trials:
    """`tokens` holds whole trials. Target i is trial `trial[i]` of sequence `sequence[i]`.

    A role names a trial relative to a target, or, after a dot, one token of that trial:

    - `target`: the trial being answered
    - `stored`: the last earlier write to the slot that the target reads
    - `overwritten`: the write to that slot before it
    - `other`: the last earlier write to any other slot
    - `previous`: the trial before the target
    - `next`: the trial after `stored`, which may be the target
    - `.FIELD` is one of the task's fields, and `.query` the token from which an answer is read
    """

    task: Task
    tokens: np.ndarray
    outcomes: Outcomes
    sequence: np.ndarray
    trial: np.ndarray

    @classmethod
    def of(cls, task: Task, tokens: np.ndarray, trial: np.ndarray | None = None) -> Trials:
        """Every scored trial is a target, unless `trial` names one for each sequence."""
        found = outcomes(task, tokens)
        if trial is None:
            sequence, trial = np.nonzero(found.answers != NOTHING)
        else:
            sequence = np.arange(len(tokens))
        return cls(task, tokens, found, sequence, trial)

    def __len__(self) -> int:
        return len(self.sequence)

    def __repr__(self) -> str:
        return f"<Trials: {len(self):,} targets in {len(self.tokens):,} {self.task.name} sequences>"

    @property
    def answer(self) -> np.ndarray:
        """Each target's right answer as a token id, or -1 where the rules leave it undefined."""
        return self.outcomes.answers[self.sequence, self.trial]

    @property
    def majority(self) -> float:
        """The share of targets that the commonest answer gets right."""
        return float(np.bincount(self.answer).max() / len(self))

    @property
    def decided(self) -> np.ndarray:
        """Whether each target has an answer that follows from the tokens before it."""
        return (self.answer != NOTHING) & (self.outcomes.by_chance[self.sequence, self.trial] == 0)

    @property
    def query(self) -> np.ndarray:
        """The position from which each target's answer is read."""
        return (self.trial + 1) * self.task.width - 2

    def labels(self) -> np.ndarray:
        """The token to predict from each position, or -1: every scored trial has one."""
        labels = np.full_like(self.tokens, NOTHING)
        labels[:, self.task.width - 2 :: self.task.width] = self.outcomes.answers
        return labels

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """`tokens` and `labels` for a training loop of your own: copies, as 64-bit integers."""
        return self.tokens.astype(np.int64), self.labels().astype(np.int64)

    def text(self) -> list[str]:
        """Each sequence as a string."""
        return [" ".join(words) for words in self.task.words(self.tokens)]

    def select(self, keep: np.ndarray | slice) -> Trials:
        """Some of the targets, in the same sequences."""
        return replace(self, sequence=self.sequence[keep], trial=self.trial[keep])

    def of_sequences(self, rows: np.ndarray) -> Trials:
        """Some of the sequences, given in rising order, renumbered, with their targets."""
        keep = np.isin(self.sequence, rows)
        found = Outcomes(*(each[rows] for each in self.outcomes))
        sequence = np.searchsorted(rows, self.sequence[keep])
        return Trials(self.task, self.tokens[rows], found, sequence, self.trial[keep])

    def rows_of(self, selected: Trials) -> np.ndarray:
        """Where the targets of a selection stand among these."""
        keys = (each.sequence * self.task.length + each.trial for each in (self, selected))
        return np.searchsorted(*keys)

    def batches(self, size: int) -> Iterator[Trials]:
        """Runs of `size` sequences."""
        for first in range(0, len(self.tokens), size):
            yield self.of_sequences(np.arange(first, min(first + size, len(self.tokens))))

    def earlier(self) -> np.ndarray:
        """Which trials come before each target: booleans, targets by trials."""
        return np.arange(self.outcomes.answers.shape[1]) < self.trial[:, None]

    def writes(self) -> tuple[np.ndarray, np.ndarray]:
        """Booleans, targets by earlier trials: which write, and which to the target's slot."""
        slots = self.outcomes.writes[self.sequence]
        written = self.earlier() & (slots != NOTHING)
        return written, written & (slots == self.outcomes.reads[self.sequence, self.trial][:, None])

    def find(self, role: str) -> np.ndarray:
        """For each target, the index of the trial with this role, or -1 if it has none."""
        if role == "target":
            return self.trial
        if role == "previous":
            return self.trial - 1
        if role == "next":
            stored = self.find("stored")
            return np.where(stored == NOTHING, NOTHING, stored + 1)
        if role in (own := self.task.roles()):
            return own[role](self)
        written, to_its_slot = self.writes()
        if role == "stored":
            return last_true(to_its_slot)
        if role == "other":
            return last_true(written & ~to_its_slot)
        if role == "overwritten":
            before = np.arange(written.shape[1]) < self.find("stored")[:, None]
            return last_true(to_its_slot & before)
        raise unknown("role", role, [*TRIAL_ROLES, *own])

    def scored(self, role: str) -> np.ndarray:
        """Whether each target has a trial with this role, and that trial is a scored one."""
        trial = self.find(role)
        return (trial != NOTHING) & (self.outcomes.answers[self.sequence, trial] != NOTHING)

    def positions(self, role: str) -> np.ndarray:
        """Token indices, targets by the role's span; -1 where a target lacks the role."""
        name, dot, field = role.partition(".")
        trial = self.find(name)[:, None]
        width = self.task.width
        offsets = np.array([field_offset(self.task, field)]) if dot else np.arange(width)
        return np.where(trial == NOTHING, NOTHING, trial * width + offsets)

    def token(self, role: str) -> np.ndarray:
        """The id of each target's token with this role (of a whole trial, its last), or -1."""
        position = self.positions(role)[:, -1]
        return np.where(position == NOTHING, NOTHING, self.tokens[self.sequence, position])

    def misleads(self, role: str) -> np.ndarray:
        """Whether the trial with this role ends in another token than the target's answer."""
        return (self.token(role) != NOTHING) & (self.token(role) != self.answer)

    def where(self, role: str) -> np.ndarray:
        """Which positions have this role: booleans, targets by positions."""
        return (self.positions(role)[:, :, None] == np.arange(self.tokens.shape[1])).any(1)

    def edit(
        self, edit: str | Edit | tuple[Edit, ...], to: str | None = None, *, rewrite: bool = False
    ) -> Pairs:
        """Make a corrupt copy for each target. With no `to`, the token becomes another one.

        Past answers stay as they were, unless `rewrite` makes them right for the copy.
        """
        from gatescope.tasks.edits import make_pairs  # edits are built on this class

        return make_pairs(self, edit, to, rewrite)


def field_offset(task: Task, field: str) -> int:
    offsets = {"query": task.width - 2} | {name: i for i, name in enumerate(task.fields)}
    if field not in offsets:
        raise unknown("field of a role", field, offsets)
    return offsets[field]


def last_true(mask: np.ndarray) -> np.ndarray:
    return np.where(mask, np.arange(mask.shape[1]), NOTHING).max(1, initial=NOTHING)
