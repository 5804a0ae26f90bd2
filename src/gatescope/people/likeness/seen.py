"""What people saw: their trials as unbroken stretches, with symbols and registers as numbers."""

from functools import cache

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.people.words import quoted
from gatescope.tasks import ReferenceBack

MOST_REGISTERS = 64


class Seen:
    """The trials of `read_people`, played through the task. Every array has an entry for each.

    A stretch ends with its block, or where a trial is missing. It numbers its symbols and its
    registers as it meets them, so that their spelling has no say.
    """

    def __init__(self, trials: pd.DataFrame) -> None:
        known = _known(trials)
        opens = ~(trials["follows"] & known.shift(fill_value=False))
        self.trials, self.stretch = trials[known], opens.cumsum()[known].to_numpy()
        self.symbol, self.register = self._as_met("symbol"), self._as_met("register")
        self.is_reference = (self.trials["trial_type"] == "reference").to_numpy()
        # How many trials of its stretch came before.
        self.place = np.arange(len(self.stretch)) - np.searchsorted(self.stretch, self.stretch)
        self.stored, self.is_same = self._played()
        # Whether each register of its stretch holds something by now.
        registers = pd.Series(self.register).groupby(self.stretch).transform("max") + 1
        self.filled = (self.stored >= 0).sum(1) == registers.to_numpy()
        self._check_answers()

    def where(self, row: int) -> str:
        return f"{self.trials['file'].iloc[row]}, line {self.trials['line'].iloc[row]}"

    def _as_met(self, role: str) -> np.ndarray:
        number = self.trials.groupby([self.stretch, role], sort=False).ngroup()
        return (number - number.groupby(self.stretch).transform("min")).to_numpy()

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
    for row in lost.head(1).itertuples():
        warn(
            f"{row.file}, line {row.line} has no {'register' if row.symbol else 'symbol'}, so it "
            f"is left out and ends a sequence ({len(lost):,} such in {len(trials):,} trials). A "
            "cell such as NA, none or null counts as empty: if it is a name, change it"
        )
    return known
