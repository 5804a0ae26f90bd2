"""What an engine does: it advances runs, optimiser included."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from gatescope.training.spec import RunSpec, State

Losses = list[np.ndarray]  # by run, and then by step


class Engine:
    name: ClassVar[str]
    stacks: ClassVar[bool] = False
    """Whether it gains from getting many seeds in one call."""

    def __init__(self, device: str = "cpu") -> None:
        self.device = device

    def refuses(self, spec: RunSpec) -> str | None:
        """Why this engine can't train the run, if it can't."""
        return None

    def prepare(self) -> None:
        """Do once what every worker would otherwise do at the same time."""

    def advance(
        self, specs: Sequence[RunSpec], states: Sequence[State], count: int
    ) -> list[tuple[State, np.ndarray]]:
        """Each run's new state, on the CPU, and its loss at each of `count` steps.

        The runs differ only in their seeds, and are at the same step. `states` stay as they are.
        """
        steps = range(states[0].step, states[0].step + count)
        after = [state.copy(steps.stop) for state in states]
        return list(zip(after, self._train_all(specs, after, steps), strict=True))

    def _train_all(self, specs: Sequence[RunSpec], states: Sequence[State], steps: range) -> Losses:
        """Train the runs one after another. An engine that `stacks` them replaces this."""
        return [self._train(*run, steps) for run in zip(specs, states, strict=True)]

    def _train(self, spec: RunSpec, state: State, steps: range) -> np.ndarray:
        """Take these steps, changing the tensors of `state`, and return the loss of each."""
        raise NotImplementedError
