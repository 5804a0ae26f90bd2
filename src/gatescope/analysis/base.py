"""What an analysis is. The package's and a user's own are the same thing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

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
        """The trials of the model's test split."""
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

    name: str
    version: int = 1
    needs: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()

    def refuses(self, model: Subject) -> str | None:
        """Why it does not apply to this model, if it doesn't. The reason reaches the report."""
        return None

    @abstractmethod
    def measure(self, run: FinishedRun) -> pd.DataFrame | Tables | Mapping[str, float]:
        """A table, which takes the analysis's name; or tables by name; or numbers by name."""

    def summarise(self, tables: Tables) -> Tables:
        """Further tables, from all of one setting's. Means over seeds are made without it."""
        return {}


@dataclass(eq=False)
class Detailed(Analysis):
    """One of the package's, whose `tables` the report draws in a way of its own, unaveraged.

    `of_run` gives the first table, or a tuple of the first few. By default there is one, under the
    analysis's name. Settings are compared on the first if it is `compared`. `controls` gives tables
    that hold for every seed of a setting, from an untrained model of it.
    """

    name: str
    of_run: Callable[[FinishedRun], pd.DataFrame | tuple[pd.DataFrame, ...]]
    tables: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    compared: bool = False
    refuses: Callable[[Subject], str | None] = lambda model: None  # type: ignore[assignment]
    summarise: Callable[[Tables], Tables] = lambda tables: {}  # type: ignore[assignment]
    controls: Callable[[Subject], Tables] = lambda model: {}

    def __post_init__(self) -> None:
        self.tables = self.tables or (self.name,)

    def measure(self, run: FinishedRun) -> pd.DataFrame | Tables:
        found = self.of_run(run)
        return dict(zip(self.tables, found, strict=False)) if isinstance(found, tuple) else found


def copied(model: Subject) -> Subject:
    """The model with weights of its own, for a user's code, which may write to what it gets."""
    return replace(model, weights={name: each.clone() for name, each in model.weights.items()})
