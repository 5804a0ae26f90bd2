"""What an analysis is. The package's and a user's own are the same thing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import pandas as pd

from gatescope.models import Subject
from gatescope.statistics import Tables
from gatescope.tasks import Trials


@dataclass(frozen=True, eq=False, repr=False)
class FinishedRun:
    """What an analysis gets: one seed's final `model`, and the `curve` that was tracked."""

    model: Subject
    curve: pd.DataFrame
    seed: int
    _checkpoints: Callable[[], Mapping[int, Subject]] = dict

    @property
    def test(self) -> Trials:
        return self.model.split("test")

    @property
    def checkpoints(self) -> Mapping[int, Subject]:
        """The model at each epoch whose checkpoint was kept."""
        return self._checkpoints()


class Analysis(ABC):
    """Turns each run of a study into tables. Give it a `name`, and write `measure`.

    A run's tables are kept until its weights, `version` or the code that it uses change.
    `needs` names other analyses, which are then made too, for `summarise` to read.
    `label_columns` names the columns that tell a seed's rows apart, and are not to be averaged.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    needs: ClassVar[tuple[str, ...]] = ()
    label_columns: ClassVar[tuple[str, ...]] = ()

    def refuses(self, model: Subject) -> str | None:
        """Why it does not apply to this model, if it doesn't. The reason reaches the report."""
        return None

    @abstractmethod
    def measure(self, run: FinishedRun) -> pd.DataFrame | Tables | Mapping[str, float]:
        """A table, which takes the analysis's name; or tables by name; or numbers by name."""

    def summarise(self, tables: Tables) -> Tables:
        """Further tables, from all of one setting's. Means over seeds are made without it."""
        return {}


class Detailed(Analysis):
    """One whose `tables` the report draws in a way of its own, and so does not average.

    Settings are compared on its first table if it is `compared`.
    """

    tables: ClassVar[tuple[str, ...]]
    compared: ClassVar[bool] = False

    def controls(self, model: Subject) -> Tables:
        """Tables that hold for every seed of a setting, given an untrained model of it."""
        return {}


def copied(model: Subject) -> Subject:
    """For a user's code, which may write to what it gets."""
    return replace(model, weights={name: each.clone() for name, each in model.weights.items()})
