"""What people saw: their trials as unbroken stretches, with symbols and registers as numbers."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.people.words import quoted
from gatescope.tasks import ReferenceBack

MOST_REGISTERS = 64


@dataclass(frozen=True)
class Seen:
    """Every array has an entry for each row of `trials`, which are in the order run.

    A stretch ends with its block, or where a trial is missing. It numbers its symbols and its
    registers as it meets them, so that their spelling has no say.
    """

    trials: pd.DataFrame
    stretch: np.ndarray
    symbol: np.ndarray
    register: np.ndarray
    stored: np.ndarray  # by registers: the row of the last reference trial before, or -1
    is_same: np.ndarray  # whether the symbol is the one that its register holds

    @property
    def is_reference(self) -> np.ndarray:
        return (self.trials["trial_type"] == "reference").to_numpy()

    @property
    def filled(self) -> np.ndarray:
        """Whether each register of its stretch holds something by now."""
        registers = pd.Series(self.register).groupby(self.stretch).transform("max") + 1
        return (self.stored >= 0).sum(1) == registers.to_numpy()

    @property
    def place(self) -> np.ndarray:
        """How many trials of its stretch came before."""
        return np.arange(len(self.stretch)) - np.searchsorted(self.stretch, self.stretch)

    def where(self, row: int) -> str:
        return f"{self.trials['file'].iloc[row]}, line {self.trials['line'].iloc[row]}"


def seen_in(trials: pd.DataFrame) -> Seen:
    """Plays the trials of `read_people` through the task, and checks their right answers."""
    has_some = (trials["symbol"] != "").groupby(trials["file"]).any()
    for file in has_some.index[~has_some][:1]:
        raise GatescopeError(f"{file} needs its column of symbols: give --column symbol=NAME")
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
    stretch = (~(trials["follows"] & known.shift(fill_value=False))).cumsum()[known].to_numpy()
    trials = trials[known]
    symbol, register = (_as_met(trials[name], stretch) for name in ("symbol", "register"))
    if (registers := register.max(initial=0) + 1) > MOST_REGISTERS:
        raise GatescopeError(f"a block has {registers:,} registers: check --column register=NAME")
    task = ReferenceBack(registers=int(registers))
    stored, is_same = _played(task, stretch, trials["instruction"].to_numpy(), register, symbol)
    found = Seen(trials, stretch, symbol, register, stored, is_same)
    _check_answers(found)
    return found


def _played(
    task: ReferenceBack, stretch: np.ndarray, *shown: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`stored` and `is_same`, by the task's own rules. Each stretch begins with empty registers."""
    registers, step = task.fields["register"], cache(task.step)
    stored, is_same = np.full((len(stretch), task.registers), -1), np.zeros(len(stretch), bool)
    opens = np.diff(stretch, prepend=-1) != 0
    for row, (instruction, register, symbol) in enumerate(zip(*shown, strict=True)):
        if opens[row]:
            state, written = task.start(), [-1] * task.registers
        state, outcome = step(state, (instruction, registers[register], f"Sym{symbol}", ""))
        stored[row], is_same[row] = written, outcome.answer == "same"
        if outcome.writes is not None:
            written[registers.index(outcome.writes)] = row
    return stored, is_same


def _as_met(labels: pd.Series, stretch: np.ndarray) -> np.ndarray:
    number = labels.groupby([stretch, labels.to_numpy()], sort=False).ngroup()
    return (number - number.groupby(stretch).transform("min")).to_numpy()


def _check_answers(seen: Seen) -> None:
    """Stops where the file's right answer is not the task's: a model would get another task."""
    match = seen.trials["match"].to_numpy()
    checked = seen.filled & (match != "") & ~seen.trials["excluded"].to_numpy(dtype=bool)
    wrong = np.flatnonzero(checked & ((match == "same") != seen.is_same))
    for row in wrong[:1]:
        held = seen.stored[row, seen.register[row]]
        shown, kept = (quoted(seen.trials["symbol"].iloc[each]) for each in (row, held))
        raise GatescopeError(
            f"{seen.where(row)}: the right answer is given as {match[row]}, but the symbol is "
            f"{shown} and the last reference trial's, at line {seen.trials['line'].iloc[held]}, "
            f"is {kept} ({len(wrong):,} such in {checked.sum():,} trials). Check the columns for "
            "symbol, match and register, in which `a` and `A` are one; if rows are missing, show "
            "where with --column trial=NAME"
        )
