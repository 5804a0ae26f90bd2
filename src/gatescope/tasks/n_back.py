"""n-back (Kirchner 1958)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, ClassVar

import numpy as np

from gatescope.settings import Checked, Within
from gatescope.tasks.base import Condition, Odds, Outcome, Task, Trial
from gatescope.tasks.trials import Trials

# The last symbols, oldest first, and the slot that the next trial reads and writes.
Recent = tuple[tuple[str, ...], int]


@dataclass(frozen=True)
class NBack(Checked, Task):
    """Is the symbol the one shown `n` trials ago? `n` unscored trials come before the `trials`.

    Every symbol is stored, so there is no gate to test. As for people, no answer is ever shown.
    """

    n: Annotated[int, Within(1, 16)] = 2
    symbols: Annotated[int, Within(2, 512)] = 5
    trials: Annotated[int, Within(1, 2000)] = 20
    same_rate: Annotated[float, Within(0, 1)] = 1 / 3

    name: ClassVar[str] = "n-back"
    aliases: ClassVar[Mapping[str, str]] = {"different": "diff"}

    @cached_property
    def fields(self) -> Mapping[str, tuple[str, ...]]:
        return {"symbol": tuple(f"Sym{index}" for index in range(self.symbols)), "answer": ("?",)}

    @property
    def answers(self) -> tuple[str, ...]:
        return "same", "diff"

    @property
    def length(self) -> int:
        return self.n + self.trials

    def start(self) -> Recent:
        return (), 0

    def odds(self, state: Recent, index: int, field: str, drawn: Trial) -> Odds:
        if field != "symbol" or index < self.n:
            return None
        others = (1 - self.same_rate) / (self.symbols - 1)
        return dict.fromkeys(self.fields["symbol"], others) | {state[0][0]: self.same_rate}

    def step(self, state: Recent, trial: Trial) -> tuple[Recent, Outcome]:
        (recent, slot), symbol = state, trial[0]
        after, name = ((*recent, symbol)[-self.n :], (slot + 1) % self.n), f"slot{slot}"
        if len(recent) < self.n:
            return after, Outcome(writes=name)
        return after, Outcome("same" if symbol == recent[0] else "diff", name, name)

    def conditions(self) -> Mapping[str, Condition]:
        lags = (lag for lag in (self.n - 1, self.n + 1) if lag)
        return {f"lure: {lag} back": Condition(self, partial(self._lured, lag)) for lag in lags}

    def _lured(self, lag: int, trials: Trials) -> np.ndarray:
        """The answer is `diff`, though the symbol was shown `lag` trials ago."""
        symbols = trials.tokens[:, :: self.width]
        now, then = (symbols[trials.sequence, trials.trial - back] for back in (0, lag))
        return (trials.trial >= lag) & (now == then) & (trials.answer == self.ids(["diff"]))
