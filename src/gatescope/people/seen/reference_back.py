"""What people saw of reference-back, with any number of registers and any names for symbols."""

from functools import cache
from typing import cast

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.people.costs.contrasts import cells_of
from gatescope.people.seen.base import Seen, warn_of_blanks
from gatescope.people.words import folded, quoted
from gatescope.tasks import ReferenceBack, Task

MOST_REGISTERS = 64
_ROLES = "register", "symbol"


def is_reference_back(task: Task) -> bool:
    return isinstance(task, ReferenceBack) and list(task.fields) == list(ReferenceBack().fields)


class SeenReferenceBack(Seen):
    """The trials of `read_people`. A sequence opens with each register's last reference trial."""

    def __init__(self, trials: pd.DataFrame) -> None:
        super().__init__(trials, _known(trials))
        self.symbol, self.register = self.as_met("symbol"), self.as_met("register")
        self.is_reference = (self.trials["trial_type"] == "reference").to_numpy()
        self.stored, self.is_same = self._played()
        registers = pd.Series(self.register).groupby(self.stretch).transform("max") + 1
        self.filled = (self.stored >= 0).sum(1) == registers.to_numpy()
        self._check_answers()
        self._labels = {role: pd.factorize(self.trials[role]) for role in _ROLES}

    def settings(self) -> dict[str, float]:
        """The settings of the task that these people did."""
        return {
            "registers": int(self.register.max(initial=0)) + 1,
            "symbols": int(self.symbol.max(initial=1)) + 1,
            "ignore_rate": round(float(1 - self.is_reference[self.filled].mean()), 2),
            "same_rate": round(float(self.is_same[self.filled].mean()), 2),
            "hide_answers": True,
        }

    def histories(self, rows: np.ndarray, length: int) -> np.ndarray:
        """Such as `C= R! > R different`, where R is a reference trial and C a comparison.

        An earlier one showed the same symbol (=) or another (!), and `'` marks one that was about
        another register.
        """
        kind = np.where(self.is_reference, "R", "C").astype(object)
        text = "> " + kind[rows] + " " + self.trials["match"].to_numpy(dtype=object)[rows]
        for before in (rows - back for back in range(1, length)):
            symbol = np.where(self.symbol[before] == self.symbol[rows], "= ", "! ")
            register = np.where(self.register[before] == self.register[rows], "", "'")
            text = kind[before] + register.astype(object) + symbol.astype(object) + text
        return text

    def baselines(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        trials = self.trials.iloc[rows]
        repeats = pd.factorize(trials["response_transition"])[0]
        for each in self.symbol, self.register:
            repeats = 2 * repeats + (each[rows] == each[rows - 1])
        return {
            "right answer": self.is_same[rows],
            "eight cells": cells_of(trials),
            "repetitions": repeats,
        }

    def check_can_see(self, task: Task) -> None:
        if not (isinstance(task, ReferenceBack) and is_reference_back(task)):
            raise GatescopeError(f"its trials, of {task.name}, are not reference-back's")
        renamed = [role for role in _ROLES if self._own_numbers(task, role) is None]
        if renamed and (task.separate_symbols or task.held_out_pairs or task.symbol_groups > 1):
            raise GatescopeError(
                "the model's training kept some symbols apart, and people's sequences do not: "
                "train one without separate_symbols, held_out_pairs and symbol_groups"
            )
        symbols = min(task.symbols, (task.pool or task.symbols) - task.held_out_symbols)
        for role in renamed:
            numbers, most = getattr(self, role), symbols if role == "symbol" else task.registers
            if (needed := numbers.max() + 1) > most:
                raise GatescopeError(
                    f"{self.where(numbers.argmax())}: this block has {needed:,} {role}s, and the "
                    f"model knows {most}. Train one with --{role}s {needed}, or check --column "
                    f"{role}=NAME"
                )

    def beginnings(self, rows: np.ndarray) -> np.ndarray:
        filled = np.flatnonzero(self.filled)
        return filled[np.searchsorted(self.stretch[filled], self.stretch[rows])]

    def openings(self, task: Task) -> np.ndarray:
        return np.full(len(self.trials), cast(ReferenceBack, task).registers)

    def tokens(self, task: Task, starts: np.ndarray) -> np.ndarray:
        assert isinstance(task, ReferenceBack)
        instructions, registers, symbols, shown = (task.ids(each) for each in task.fields.values())
        words = np.stack([self._words(task, role) for role in _ROLES])
        stored, opening = self.stored[starts], np.full((len(starts), task.registers), -1)
        opening[np.nonzero(stored >= 0)[0], words[0][stored[stored >= 0]]] = stored[stored >= 0]
        # A register that people lacked gets what their first one holds, and is never asked about.
        opening = np.where(opening < 0, stored[:, :1], opening)
        order = np.argsort(opening * (task.opening != "ordered"), axis=1, kind="stable")
        following = self.onward(starts, task.length - task.registers)
        rows = np.hstack([np.take_along_axis(opening, order, 1), following])
        register, symbol = words[:, rows]
        register[:, : task.registers] = order
        answers = np.where(self.is_same[rows], *task.answer_ids)
        fields = [
            np.where(self.is_reference[rows], *instructions),
            registers[register],
            symbols[symbol],
            np.full(rows.shape, shown[0]) if task.hide_answers else answers,
        ]
        return np.stack(fields, axis=2).reshape(len(starts), -1).astype(np.int16)

    def _own_numbers(self, task: Task, role: str) -> np.ndarray | None:
        """The places of the file's labels among the model's words, if they all are such words."""
        which, labels = self._labels[role]
        places = pd.Index(map(folded, task.fields[role])).get_indexer(labels)
        return None if (places < 0).any() else places[which]

    def _words(self, task: Task, role: str) -> np.ndarray:
        """Each row's register or symbol, as a place among the model's."""
        own = self._own_numbers(task, role)
        return getattr(self, role) if own is None else own

    def _played(self) -> tuple[np.ndarray, np.ndarray]:
        """Applies the task's own rules. Each stretch begins with empty registers.

        Gives, by registers, the row of the last reference trial before, or -1; and whether the
        symbol is the one that its register holds.
        """
        if (count := int(self.register.max(initial=0)) + 1) > MOST_REGISTERS:
            raise GatescopeError(f"a block has {count:,} registers: check --column register=NAME")
        task, trials = ReferenceBack(registers=count), len(self.trials)
        registers, step = task.fields["register"], cache(task.step)
        stored, is_same = np.full((trials, count), -1), np.zeros(trials, bool)
        shown = zip(self.trials["instruction"].to_numpy(), self.register, self.symbol, strict=True)
        for row, (instruction, register, symbol) in enumerate(shown):
            if self.place[row] == 0:
                state, written = task.start(), [-1] * count
            state, outcome = step(state, (instruction, registers[register], f"Sym{symbol}", ""))
            stored[row], is_same[row] = written, outcome.answer == "same"
            if outcome.writes is not None:
                written[registers.index(outcome.writes)] = row
        return stored, is_same

    def _check_answers(self) -> None:
        """Stops where the file's right answer is not the task's: a model would get another task."""
        match = self.trials["match"].to_numpy()
        checked = self.filled & (match != "") & ~self.trials["excluded"].to_numpy(dtype=bool)
        wrong = np.flatnonzero(checked & ((match == "same") != self.is_same))
        for row in wrong[:1]:
            trial, held = self.trials.iloc[[row, self.stored[row, self.register[row]]]].itertuples()
            raise GatescopeError(
                f"{self.where(row)}: the right answer is given as {match[row]}, but the symbol is "
                f"{quoted(trial.symbol)} and the last reference trial's, at line {held.line}, is "
                f"{quoted(held.symbol)} ({len(wrong):,} such in {checked.sum():,} trials). Check "
                "the columns for symbol, match and register, in which `a` and `A` are one; if rows "
                "are missing, show where with --column trial=NAME"
            )


def _known(trials: pd.DataFrame) -> pd.Series:
    """Whether each trial says all that it showed."""
    has_some = (trials["symbol"] != "").groupby(trials["file"]).any()
    for file in has_some.index[~has_some][:1]:
        raise GatescopeError(f"{file} has no symbol column, or several: give --column symbol=NAME")
    named = (trials["register"] != "").groupby(trials["first"].cumsum()).transform("any")
    known = (trials["trial_type"] != "") & (trials["symbol"] != "")
    known &= (trials["register"] != "") | ~named
    lost = trials[~known & (trials["trial_type"] != "") & (trials["match"] != "")]
    warn_of_blanks(lost, {"symbol": "symbol", "register": "register"}, len(trials))
    return known
