"""SIR-2: store, ignore and recall, with two slots (O'Reilly and Frank 2006)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, ClassVar

import numpy as np

from gatescope.settings import Checked, Within
from gatescope.tasks.base import Condition, Odds, Outcome, Role, Task, Trial
from gatescope.tasks.edits import Edit, Marker
from gatescope.tasks.trials import Trials, last_true

# None after a trial that the rules forbid: no later answer is defined.
Contents = tuple[str | None, ...] | None


@dataclass(frozen=True)
class SIR2(Checked, Task):
    """`S1` stores its symbol in slot 1, `I` ignores it, and after `R1` comes what slot 1 holds.

    A store comes only when its slot is empty. A recall comes only when it is full, and empties it.
    """

    registers: Annotated[int, Within(1, 64)] = 2
    symbols: Annotated[int, Within(2, 512)] = 3
    trials: Annotated[int, Within(2, 2048)] = 20
    ignore_rate: Annotated[float, Within(0, 0.99)] = 1 / 3

    name: ClassVar[str] = "sir-2"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_size()

    @cached_property
    def fields(self) -> Mapping[str, tuple[str, ...]]:
        slots = range(1, self.registers + 1)
        return {
            "control": (*(f"S{slot}" for slot in slots), "I", *(f"R{slot}" for slot in slots)),
            "symbol": tuple(f"Sym{index}" for index in range(self.symbols)),
        }

    @property
    def length(self) -> int:
        return self.trials

    def start(self) -> Contents:
        return (None,) * self.registers

    def odds(self, state: Contents, index: int, field: str, drawn: Trial) -> Odds:
        if field != "control" or state is None:
            return None
        legal = [f"{'S' if held is None else 'R'}{slot}" for slot, held in enumerate(state, 1)]
        return dict.fromkeys(legal, (1 - self.ignore_rate) / len(legal)) | {"I": self.ignore_rate}

    def step(self, state: Contents, trial: Trial) -> tuple[Contents, Outcome]:
        control, symbol = trial
        if control == "I" or state is None:
            return state, Outcome()
        slot, stores = int(control[1:]) - 1, control[0] == "S"
        if stores != (state[slot] is None):
            return None, Outcome()
        after = (*state[:slot], symbol if stores else None, *state[slot + 1 :])
        return after, Outcome(writes=slot) if stores else Outcome(state[slot], reads=slot)

    def roles(self) -> Mapping[str, Role]:
        return {"ignored": self._last_ignored}

    def markers(self) -> Mapping[str, Marker]:
        """Editing one store would leave its recall undefined, so two trials swap controls."""
        markers = {"input_gating": _swap("stored", "ignored")}
        if self.registers > 1:
            markers["role_addressing"] = _swap("stored", "other")
            recall = Edit("target.control", among=self.fields["control"][-self.registers :])
            markers["output_gating"] = Marker((recall,), "read", "target.query")
        return markers

    def conditions(self) -> Mapping[str, Condition]:
        return {
            "sparse stores": Condition(replace(self, ignore_rate=0.8)),
            "dense stores": Condition(replace(self, ignore_rate=0.05)),
            "lure: just ignored": Condition(self, self._just_ignored),
            "lure: overwritten": Condition(self, partial(Trials.misleads, role="overwritten")),
            "lure: other register": Condition(self, partial(Trials.misleads, role="other")),
        }

    def _last_ignored(self, trials: Trials) -> np.ndarray:
        return last_true(
            (trials.tokens[trials.sequence, ::2] == self.ids(["I"])) & trials.earlier()
        )

    def _just_ignored(self, trials: Trials) -> np.ndarray:
        return (trials.token("previous.control") == self.ids(["I"])) & trials.misleads("previous")


def _swap(first: str, second: str) -> Marker:
    one, other = f"{first}.control", f"{second}.control"
    return Marker((Edit(one, like=other), Edit(other, like=one)), "write", f"{first},{second}")
