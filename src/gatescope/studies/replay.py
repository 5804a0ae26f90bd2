"""A run's state at any step: at a checkpoint, or trained again to a step between two."""

from collections.abc import Collection
from pathlib import Path

import torch

from gatescope.errors import GatescopeError
from gatescope.models.devices import one_thread
from gatescope.store.checkpoints import TO_MEND, kept_epochs, saved_state
from gatescope.store.origin import Origin
from gatescope.training import Engine, State
from gatescope.training.forks import advance


def states_at(folder: Path, origin: Origin, engine: Engine, steps: Collection[int]) -> list[State]:
    """The states in rising order. Training again must end in the next checkpoint, bit for bit."""
    spec = origin.spec
    kept = {epoch * spec.training.steps_per_epoch: epoch for epoch in kept_epochs(folder)}
    first = max((step for step in kept if step <= min(steps)), default=None)
    last = min((step for step in kept if step >= max(steps)), default=None)
    if first is None or last is None:
        side = f"before step {min(steps)}" if first is None else f"after step {max(steps)}"
        raise GatescopeError(f"{folder} has no checkpoint at or {side}: {TO_MEND}")
    state = saved_state(folder, kept[first], origin)
    end = state if last == first else saved_state(folder, kept[last], origin)
    found = {first: state}
    with one_thread():
        for stop in sorted({*steps, last} - {first}):
            ((state, _),) = advance(engine, [spec], [state], stop - state.step)
            found[stop] = state
    if not all(torch.equal(state.weights[name], end.weights[name]) for name in end.weights):
        needed = "versions" if engine.name == "tables" else "processor and versions"
        raise GatescopeError(
            f"training {folder} again does not end in its next checkpoint, so the steps between "
            f"are out of reach here: use the {needed} that trained it, or a kept epoch, such as "
            f"{kept[first]} or {kept[last]}"
        )
    return [found[step] for step in sorted(steps)]
