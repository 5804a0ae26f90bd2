"""Flip-flop (Liu, Ash, Goel, Krishnamurthy and Zhang 2023)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, ClassVar

import numpy as np

from gatescope.settings import Checked, Within
from gatescope.tasks.base import Condition, Odds, Outcome, Task, Trial
from gatescope.tasks.edits import Edit, Marker
from gatescope.tasks.trials import Trials


@dataclass(frozen=True)
class FlipFlop(Checked, Task):
    """Remember one bit: `w` writes its bit, `i` ignores it, and after `r` comes the last written.

    A sequence of `trials` trials begins with a write and ends with a read.
    """

    trials: Annotated[int, Within(2, 2048)] = 256
    ignore_rate: Annotated[float, Within(0, 1)] = 0.8

    name: ClassVar[str] = "flip-flop"
    aliases: ClassVar[Mapping[str, str]] = {"write": "w", "read": "r", "ignore": "i"}

    @property
    def fields(self) -> Mapping[str, tuple[str, ...]]:
        return {"instruction": ("w", "r", "i"), "bit": ("0", "1")}

    @property
    def length(self) -> int:
        return self.trials

    def start(self) -> None:
        return None

    def odds(self, state: str | None, index: int, field: str, drawn: Trial) -> Odds:
        if field == "bit":
            return None
        if index in (0, self.trials - 1):
            return {"r" if index else "w": 1}
        return dict.fromkeys("wr", (1 - self.ignore_rate) / 2) | {"i": self.ignore_rate}

    def step(self, state: str | None, trial: Trial) -> tuple[str | None, Outcome]:
        instruction, bit = trial
        if instruction == "w":
            return bit, Outcome(writes="bit")
        return state, Outcome(state, reads="bit") if instruction == "r" else Outcome()

    def split_word(self, word: str) -> list[str]:
        """The public data has no spaces: `w1i1w0r0`."""
        return re.findall(r"[01]|[^01]+", word)

    def markers(self) -> Mapping[str, Marker]:
        return {"input_gating": Marker((Edit("stored.instruction", to="i"),), "write", "stored")}

    def conditions(self) -> Mapping[str, Condition]:
        return {
            "sparse stores": Condition(replace(self, ignore_rate=0.98)),
            "dense stores": Condition(replace(self, ignore_rate=0.1)),
            "lure: just ignored": Condition(self, self._just_ignored),
            "lure: overwritten": Condition(self, partial(Trials.misleads, role="overwritten")),
        }

    def _just_ignored(self, trials: Trials) -> np.ndarray:
        ignored = trials.token("previous.instruction") == self.ids(["i"])
        return ignored & trials.misleads("previous")
