"""Sequences as text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from gatescope.errors import GatescopeError, unknown
from gatescope.tasks.edits import Pairs
from gatescope.tasks.pools import pooled_places
from gatescope.tasks.trials import Trials

if TYPE_CHECKING:
    from gatescope.tasks.base import Task


def read_tokens(task: Task, sequence: str) -> list[int]:
    """The ids of one sequence, which ends with its last answer or just before it."""
    words = [token for word in _split(sequence) for token in task.split_word(word)]
    if not words:
        raise GatescopeError("the sequence is empty")
    spellings = {token.casefold(): token for token in task.vocabulary} | dict(task.aliases)
    fields = list(task.fields.items())
    shape = "a trial is: " + " ".join(task.fields)
    tokens = []
    for index, word in enumerate(words):
        token = spellings.get(word.casefold())
        if token is None:
            raise GatescopeError(f"at index {index}, {unknown('token', word, task.vocabulary)}")
        field, options = fields[index % task.width]
        if token not in options:
            raise GatescopeError(
                f"malformed trial: {word!r} at index {index} stands where the {field} should "
                f"({shape})"
            )
        tokens.append(token)
    if len(tokens) > task.context:
        raise GatescopeError(
            f"the sequence has {len(tokens)} tokens, and the model's context is {task.context}: "
            "shorten it, or train with more trials"
        )
    if len(tokens) % task.width not in (0, task.width - 1):
        missing = fields[len(tokens) % task.width][0]
        raise GatescopeError(f"malformed trial: the last one stops before its {missing} ({shape})")
    return task.ids(tokens).tolist()


def read_lines(task: Task, lines: Iterable[str], source: str) -> Trials:
    """One sequence a line. Blank lines, and those that start with #, are skipped."""
    sequences = []
    for number, line in enumerate(lines, start=1):
        words = _split(line)
        if words and not words[0].startswith("#"):
            try:
                sequences.append(read_tokens(task, line))
            except GatescopeError as error:
                raise GatescopeError(f"{source}, line {number}: {error}") from None
    if not sequences:
        raise GatescopeError(f"{source} holds no sequence: write one a line")
    return as_trials(task, sequences)


def read_pair(task: Task, clean: str, corrupt: str) -> Pairs:
    sequences = []
    for name, sequence in ("clean", clean), ("corrupt", corrupt):
        try:
            sequences.append(read_tokens(task, sequence))
        except GatescopeError as error:
            raise GatescopeError(f"the {name} sequence: {error}") from None
    if len(sequences[0]) != len(sequences[1]):
        raise GatescopeError(
            f"the clean sequence has {len(sequences[0])} tokens and the corrupt one "
            f"{len(sequences[1])}: a pair must be of equal length"
        )
    return Pairs(as_trials(task, sequences[:1]), as_trials(task, sequences[1:]))


def as_trials(task: Task, sequences: list[list[int]]) -> Trials:
    """Each sequence's last trial is its target. Padding follows it, where it can't be seen."""
    last = np.array([(len(sequence) - 1) // task.width for sequence in sequences])
    padding = task.allowed[: (last.max() + 1) * task.width].argmax(1).astype(np.int16)
    tokens, pooled = (
        np.tile(padding, (len(sequences), 1)),
        np.resize(pooled_places(task), len(padding)),
    )
    has_pool = pooled.any()
    for row, sequence in zip(tokens, sequences, strict=True):
        row[: len(sequence)] = sequence
        if has_pool:  # an edit picks among a row's symbols, so padding must bring no new one
            rest = slice(len(sequence), len(row))
            fitting = task.allowed[rest, sequence] & pooled[rest, None]
            np.copyto(row[rest], row[fitting.argmax(1)], where=fitting.any(1))
    return Trials.of(task, tokens, last)


def _split(sequence: str) -> list[str]:
    # Spreadsheets add the quotes and semicolons.
    return re.findall(r'[^\s,;"]+', sequence)
