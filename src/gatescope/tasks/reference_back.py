"""Reference-back (Rac-Lubashevsky and Frank 2021), in the text form of Traylor et al. 2024."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from gatescope.settings import check_count
from gatescope.tasks.base import Baseline, Outcome, Task, Trial
from gatescope.tasks.edits import Edit, Marker
from gatescope.tasks.trials import Trials

Contents = tuple[str | None, ...]


@dataclass(frozen=True)
class ReferenceBack(Task):
    """Does the register hold the symbol? After the answer, a `store` trial puts it there.

    One unscored store per register opens a sequence, and `trials` scored ones follow.
    """

    registers: int = 2
    symbols: int = 3
    trials: int = 10

    name: ClassVar[str] = "reference-back"
    aliases: ClassVar[Mapping[str, str]] = {"different": "diff"}

    def __post_init__(self) -> None:
        check_count("registers", self.registers, 1, 64)
        check_count("symbols", self.symbols, 2, 512)
        check_count("trials", self.trials, 1, 1000)
        self.check_size()

    @cached_property
    def fields(self) -> Mapping[str, tuple[str, ...]]:
        return {
            "instruction": ("store", "ignore"),
            "register": tuple(f"Reg{index}" for index in range(self.registers)),
            "symbol": tuple(f"Sym{index}" for index in range(self.symbols)),
            "answer": ("same", "diff"),
        }

    @property
    def length(self) -> int:
        return self.registers + self.trials

    def start(self) -> Contents:
        return (None,) * self.registers

    def odds(
        self, state: Contents, index: int, field: str, drawn: Trial
    ) -> Mapping[str, float] | None:
        if index < self.registers:
            opening: dict[str, Mapping[str, float]] = {
                "instruction": {"store": 1},
                "register": {f"Reg{index}": 1},
                "answer": {"same": 1, "diff": 2},
            }
            return opening.get(field)
        if field == "symbol":
            held = state[self._slot(drawn[1])]
            other = 2 / (self.symbols - 1)
            return dict.fromkeys(self.fields["symbol"], other) | {str(held): 1}
        return None

    def step(self, state: Contents, trial: Trial) -> tuple[Contents, Outcome]:
        instruction, register, symbol, _ = trial
        slot = self._slot(register)
        answer = None if state[slot] is None else "same" if state[slot] == symbol else "diff"
        if instruction == "ignore":
            return state, Outcome(answer, reads=register)
        return (*state[:slot], symbol, *state[slot + 1 :]), Outcome(answer, register, register)

    def markers(self) -> Mapping[str, Marker]:
        markers = {
            "input_gating": Marker((Edit("stored.instruction", to="ignore"),), "write", "stored")
        }
        if self.registers > 1:
            markers["role_addressing"] = Marker((Edit("stored.register"),), "write", "stored")
            markers["output_gating"] = Marker((Edit("target.register"),), "read", "target.query")
        return markers

    def baselines(self) -> Mapping[str, Baseline]:
        return {**super().baselines(), "store-heuristic": self._store_heuristic}

    def _store_heuristic(self, trials: Trials) -> np.ndarray:
        """`same` if any earlier trial stored this symbol in this register."""
        store, same, diff = self.ids(["store", "same", "diff"]).tolist()
        history = trials.tokens.reshape(len(trials.tokens), -1, self.width)[trials.sequence]
        target = history[np.arange(len(trials)), trials.trial]
        matches = (history[:, :, 1:3] == target[:, None, 1:3]).all(2)
        was_stored = (matches & (history[:, :, 0] == store) & trials.earlier()).any(1)
        return np.where(was_stored, same, diff)

    def _slot(self, register: str) -> int:
        return self.fields["register"].index(register)
