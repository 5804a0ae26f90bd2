"""Checkpoints from before each one named its run."""

import torch

from gatescope.own_code import is_own
from gatescope.store.record import Difference
from gatescope.training import RunSpec, State


def unstamped_difference(spec: RunSpec, epoch: int, state: State) -> Difference | None:
    """What the tensors show that the checkpoint was made with, if that is not this run."""
    shapes = {name: tuple(weight.shape) for name, weight in state.weights.items()}
    if shapes != spec.architecture.shapes(spec.task):
        return Difference("a model of another size or kind")
    if state.step != epoch * spec.training.steps_per_epoch:
        return Difference("another epoch, batch_size or number of sequences")
    if not (epoch or spec.start or is_own(spec.architecture)):
        first = spec.initial_state().weights
        if not all(torch.allclose(w, first[n], atol=1e-6) for n, w in state.weights.items()):
            return Difference(f"other initial weights than those of seed {spec.seed}")
    return None
