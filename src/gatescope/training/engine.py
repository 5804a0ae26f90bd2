"""What an engine does: it advances runs, optimiser included."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from gatescope.training.spec import RunSpec, State


class Engine(ABC):
    name: ClassVar[str]
    stacks: ClassVar[bool] = False
    """Whether it gains from getting many seeds in one call."""

    def __init__(self, device: str = "cpu") -> None:
        self.device = device

    def refuses(self, spec: RunSpec) -> str | None:
        """Why this engine can't train the run, if it can't."""
        return None

    def prepare(self) -> None:  # noqa: B027
        """Do once what every worker would otherwise do at the same time."""

    @abstractmethod
    def advance(
        self, specs: Sequence[RunSpec], states: Sequence[State], steps: int
    ) -> list[tuple[State, np.ndarray]]:
        """Each run's new state, on the CPU, and its loss at each step.

        The runs differ only in their seeds, and are at the same step. `states` stay as they are.
        """


class SerialEngine(Engine):
    """An engine that takes the runs one after another."""

    def advance(
        self, specs: Sequence[RunSpec], states: Sequence[State], steps: int
    ) -> list[tuple[State, np.ndarray]]:
        return [self._advance(*run, steps) for run in zip(specs, states, strict=True)]

    @abstractmethod
    def _advance(self, spec: RunSpec, state: State, count: int) -> tuple[State, np.ndarray]: ...
