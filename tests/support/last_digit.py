"""A task whose one token is both the cue and the item."""

from dataclasses import dataclass

import gatescope as gs


@dataclass(frozen=True)
class LastDigit(gs.Task):
    """A digit is both the cue to store and what is stored, as in 1-2-AX."""

    name, length = "last-digit", 8
    fields = {"stimulus": ("1", "2", "-", "?"), "answer": ("one", "two")}  # noqa: RUF012

    def start(self):
        return None

    def step(self, state, trial):
        if trial[0] in "12":
            return self.answers[int(trial[0]) - 1], gs.Outcome(writes=0)
        return state, gs.Outcome(state, reads=0) if trial[0] == "?" else gs.Outcome()

    def markers(self):
        return {"input_gating": gs.Marker(gs.Edit("stored.stimulus", to="-"), "write", "stored")}
