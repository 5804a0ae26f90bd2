"""People's trials as unbroken stretches, and what each kind of task must say of them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
import pandas as pd

from gatescope.errors import warn
from gatescope.tasks import Task


class Seen(ABC):
    """People's trials, played through the task. Every array has an entry for each of `trials`.

    A stretch ends with its block, or where a trial is missing. A trial's `place` counts those of
    its stretch before it, and it is `filled` if those settle its answer.
    """

    filled: np.ndarray

    def __init__(self, trials: pd.DataFrame, known: pd.Series) -> None:
        opens = ~(trials["follows"] & known.shift(fill_value=False))
        self.trials, self.stretch = trials[known], opens.cumsum()[known].to_numpy()
        self.place = np.arange(len(self.stretch)) - np.searchsorted(self.stretch, self.stretch)
        self.people = trials["participant"].unique()

    def where(self, row: int) -> str:
        return f"{self.trials['file'].iloc[row]}, line {self.trials['line'].iloc[row]}"

    def as_met(self, column: str) -> np.ndarray:
        """Numbers a column's labels as each stretch meets them, so that spelling has no say."""
        number = self.trials.groupby([self.stretch, column], sort=False).ngroup()
        return (number - number.groupby(self.stretch).transform("min")).to_numpy()

    def onward(self, starts: np.ndarray, size: int) -> np.ndarray:
        """So many rows from each of the `starts`. Past its stretch's end, the last is repeated."""
        last = np.searchsorted(self.stretch, self.stretch[starts], side="right") - 1
        return np.minimum(starts[:, None] + np.arange(size), last[:, None])

    @abstractmethod
    def histories(self, rows: np.ndarray, length: int) -> np.ndarray:
        """Each row's history of so many trials, as text: oldest first, and its own after `>`."""

    @abstractmethod
    def baselines(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """What predicts people with no network: for each of three, every row's cell."""

    @abstractmethod
    def check_can_see(self, task: Task) -> None:
        """Stops unless a model of this task can be shown these trials."""

    @abstractmethod
    def beginnings(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the earliest from which a sequence that holds it can start."""

    @abstractmethod
    def openings(self, task: Task) -> np.ndarray:
        """How many trials go before a sequence that starts at each row, to set up its memory."""

    @abstractmethod
    def tokens(self, task: Task, starts: np.ndarray) -> np.ndarray:
        """A whole sequence of the task from each of the `starts`, after its opening."""


def warn_of_blanks(lost: pd.DataFrame, roles: Mapping[str, str], trials: int) -> None:
    """Says that the `lost` trials are left out. `roles` name the columns that they may lack."""
    for _, row in lost.head(1).iterrows():
        lacking = next(role for column, role in roles.items() if not row[column])
        warn(
            f"{row.file}, line {row.line} has no {lacking}, so it "
            f"is left out and ends a sequence ({len(lost):,} such in {trials:,} trials). A "
            "cell such as NA, none or null counts as empty: if it is a name, change it"
        )
