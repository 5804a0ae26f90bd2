"""Sequences as text."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, cycle
from typing import TYPE_CHECKING

import numpy as np

from gatescope.errors import GatescopeError, unknown
from gatescope.tasks.pools import pooled_places
from gatescope.tasks.trials import Trials
from gatescope.waiting import Steps

if TYPE_CHECKING:
    from gatescope.tasks.base import Task

_REMEMBERED_WORDS = 4096


class _Reader:
    """Turns words into ids. It works out each spelling once, however many lines have it."""

    def __init__(self, task: Task) -> None:
        self._task, self._tokens_in = task, lru_cache(_REMEMBERED_WORDS)(task.split_word)
        self._spellings = {each.casefold(): each for each in task.vocabulary} | dict(task.aliases)
        self._known: list[dict[str, int]] = [{} for _ in task.fields]
        self._shape = "a trial is: " + " ".join(task.fields)

    def ids(self, written: list[str]) -> list[int]:
        task, words = self._task, list(chain.from_iterable(map(self._tokens_in, written)))
        if not words:
            raise GatescopeError("the sequence is empty")
        try:
            ids = list(map(dict.__getitem__, cycle(self._known), words))
        except KeyError:
            ids = [self._learn(index, word) for index, word in enumerate(words)]
        if len(ids) > task.context:
            raise GatescopeError(
                f"the sequence has {len(ids)} tokens, and the model's context is {task.context}: "
                "shorten it, or train with more trials"
            )
        if len(ids) % task.width not in (0, task.width - 1):
            missing = list(task.fields)[len(ids) % task.width]
            raise GatescopeError(
                f"malformed trial: the last one stops before its {missing} ({self._shape})"
            )
        return ids

    def _learn(self, index: int, word: str) -> int:
        task, place = self._task, index % self._task.width
        if word in self._known[place]:
            return self._known[place][word]
        if (token := self._spellings.get(word.casefold())) is None:
            raise GatescopeError(f"at index {index}, {unknown('token', word, task.vocabulary)}")
        field, options = list(task.fields.items())[place]
        if token not in options:
            raise GatescopeError(
                f"malformed trial: {word!r} at index {index} stands where the {field} should "
                f"({self._shape})"
            )
        return self._known[place].setdefault(word, task.vocabulary.index(token))


def read_tokens(task: Task, sequence: str) -> list[int]:
    """The ids of one sequence, which ends with its last answer or just before it."""
    return _Reader(task).ids(_split(sequence))


def read_lines(task: Task, lines: Iterable[str], source: str) -> Trials:
    """One sequence a line. Blank lines, and those that start with #, are skipped."""
    sequences, reader = [], _Reader(task)
    for number, line in enumerate(Steps(list(lines), f"Reading {source}"), start=1):
        words = _split(line)
        if words and not words[0].startswith("#"):
            try:
                sequences.append(reader.ids(words))
            except GatescopeError as error:
                raise GatescopeError(f"{source}, line {number}: {error}") from None
    if not sequences:
        raise GatescopeError(f"{source} holds no sequence: write one a line")
    return as_trials(task, sequences)


def longest_line(task: Task, lines: list[str]) -> tuple[int, int]:
    """The number of the longest line, from 1, and how many tokens it has."""
    size, longest = lru_cache(_REMEMBERED_WORDS)(lambda word: len(task.split_word(word))), (0, 0)
    for number, words in enumerate(map(_split, Steps(lines, "Measuring sequences")), start=1):
        if words and not words[0].startswith("#"):
            longest = max(longest, (sum(map(size, words)), -number))
    return -longest[1], longest[0]


def as_trials(task: Task, sequences: list[list[int]]) -> Trials:
    """Each sequence's last trial is its target. Padding follows it, where it can't be seen."""
    last = np.array([(len(sequence) - 1) // task.width for sequence in sequences])
    padding = task.allowed[: (last.max() + 1) * task.width].argmax(1).astype(np.int16)
    tokens = np.tile(padding, (len(sequences), 1))
    pooled = np.resize(pooled_places(task), len(padding))
    last_pooled = np.flatnonzero(pooled).max(initial=-1)
    for row, sequence in zip(tokens, sequences, strict=True):
        row[: len(sequence)] = sequence
        # An edit picks among a row's symbols, so padding must bring no new one.
        if len(sequence) <= last_pooled:
            rest = slice(len(sequence), len(row))
            fitting = task.allowed[rest, sequence] & pooled[rest, None]
            np.copyto(row[rest], row[fitting.argmax(1)], where=fitting.any(1))
    return Trials.of(task, tokens, last)


def _split(sequence: str) -> list[str]:
    # Spreadsheets add the quotes and semicolons.
    return sequence.replace(",", " ").replace(";", " ").replace('"', " ").split()
