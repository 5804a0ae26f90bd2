"""Users' tasks with pools, and sequences that sampling would never give."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import gatescope as gs

AS_PRINTED = "store Reg0 Sym5 diff store Reg1 Sym3 diff store Reg1 Sym4 diff ignore Reg1 Sym4"
KEYS, VALUES = tuple(f"k{n}" for n in range(6)), tuple(f"v{n}" for n in range(20))


@dataclass(frozen=True)
class PooledSIR2(gs.SIR2):
    """Its answers are symbols."""

    symbols: int = 50

    def symbol_pools(self):
        return [gs.Pool(self.fields["symbol"], 3)]


@dataclass(frozen=True)
class Lookup(gs.Task):
    """Two pools. Its slots are symbols, and one field also has a token outside its pool."""

    name, length = "lookup", 4
    fields: ClassVar = {"key": KEYS, "value": (*VALUES, "blank")}

    def symbol_pools(self):
        return [gs.Pool(KEYS, 2), gs.Pool(VALUES, 3)]

    def start(self):
        return frozenset()

    def step(self, state, trial):
        if trial[0] in dict(state):
            return state, gs.Outcome(dict(state)[trial[0]], reads=trial[0])
        return state | {trial}, gs.Outcome(writes=trial[0])


@dataclass(frozen=True)
class Numbered(gs.Task):
    """One-back, which remembers a symbol by its number."""

    name, length = "numbered", 5
    fields: ClassVar = {"value": VALUES, "answer": ("yes", "no")}

    def symbol_pools(self):
        return [gs.Pool(VALUES, 3)]

    def start(self):
        return -1

    def step(self, state, trial):
        number = VALUES.index(trial[0])
        return number, gs.Outcome("yes" if number == state else "no")


def any_tokens(task, count):
    """Drawn sequences, in which from none to all of the tokens are replaced by arbitrary ones."""
    rng, tokens = np.random.default_rng(1), task.sample(count).tokens.copy()
    arbitrary = (rng.random((count, *task.allowed.shape)) * task.allowed).argmax(2)
    replaced = rng.random(tokens.shape) < np.linspace(0, 1, count)[:, None] ** 2
    return np.where(replaced, arbitrary, tokens).astype(tokens.dtype)
