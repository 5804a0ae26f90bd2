"""Clamps that hand a Transformer one part of the circuit, by saying where a layer may look.

None uses a trained weight. Within what it is allowed to see, a head still learns where to look.
"""

import torch
from torch import Tensor

import gatescope as gs

BIAS = 30  # in log odds of attention


class Clamp(gs.Intervention):
    """A layer attends only to the trials that `allowed` marks, if it can see any."""

    layer = "L1"

    def allowed(self, stores: Tensor, same_register: Tensor) -> Tensor:
        """Both are sequences by asking trial by seen trial, and so is the result."""
        raise NotImplementedError

    def run(self, model: gs.Subject, tokens: Tensor, step: int) -> gs.Trace:
        task, trial = model.task, torch.arange(tokens.shape[1]) // model.task.width
        instruction, register = tokens[:, :: task.width], tokens[:, 1 :: task.width]
        same_register = register[:, :, None] == register[:, None]
        stores = (instruction == task.vocabulary.index("store"))[:, None].expand_as(same_register)
        bias = BIAS * self.allowed(stores, same_register)[:, trial][:, :, trial]

        def edit(name: str, value: Tensor) -> Tensor:
            return value + bias if name.startswith(self.layer) and "scores" in name else value

        return model.run_editing(tokens, edit, ["attention"])


class OwnTrial(Clamp):
    """Layer 0 keeps to its own trial."""

    layer = "L0"

    def allowed(self, stores: Tensor, same_register: Tensor) -> Tensor:
        return torch.eye(stores.shape[1]).expand_as(stores)


class InputGate(Clamp):
    """Layer 1 sees earlier stores, to either register."""

    def allowed(self, stores: Tensor, same_register: Tensor) -> Tensor:
        return stores.tril(-1)


class OutputGate(Clamp):
    """Layer 1 sees the earlier trials of the target's register, stored or not."""

    def allowed(self, stores: Tensor, same_register: Tensor) -> Tensor:
        return same_register.tril(-1)


class BothGates(Clamp):
    """Layer 1 sees the earlier stores to the target's register."""

    def allowed(self, stores: Tensor, same_register: Tensor) -> Tensor:
        return (stores & same_register).tril(-1)


class StoredTrial(BothGates):
    """Layer 1 sees only the latest of those, so it has only to compare two symbols."""

    def allowed(self, stores: Tensor, same_register: Tensor) -> Tensor:
        candidates = super().allowed(stores, same_register)
        return candidates & (candidates.flip(2).cumsum(2).flip(2) == 1)
