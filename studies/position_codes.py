"""Transformers whose positions start as sinusoids, in their own order or in another."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from torch import Tensor

import gatescope as gs


@dataclass(frozen=True)
class Waves(gs.Transformer):
    """Its positions are learnt, unless they are frozen. `shuffle` is "positions" or "trials"."""

    shuffle: str = ""

    kind: ClassVar[str] = "waves"

    def initial_weights(self, task: gs.Task, rng: np.random.Generator) -> dict[str, Tensor]:
        weights = gs.Transformer.initial_weights(replace(self, positions="sinusoidal"), task, rng)
        size = {"": task.context, "trials": task.width, "positions": 1}[self.shuffle]
        order = rng.permutation(np.arange(task.context).reshape(-1, size)).flatten()
        return weights | {"pos_embed.W_pos": weights["pos_embed.W_pos"][order]}
