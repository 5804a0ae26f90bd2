"""A seed's models through training: checkpoints, and finer steps replayed between them."""

import math
from collections.abc import Collection
from pathlib import Path

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.reports.explorer.packing import Frame
from gatescope.studies.checkpoints import checkpoint_path, kept_epochs, read_checkpoint
from gatescope.studies.saved_models import check_belongs, states_at
from gatescope.training import Engine, RunSpec, State

MOST_CHECKPOINTS = 20
MOST_REPLAYED = 3  # epochs
PARTS = 8  # of a replayed epoch


def checkpoint(folder: Path, epoch: int) -> State | None:
    try:
        state, _, said = read_checkpoint(path := checkpoint_path(folder, epoch))
    except GatescopeError:
        return None
    check_belongs(path, said, folder, epoch=epoch)
    return state


def transition_epochs(centre: float, width: float) -> list[int]:
    """The epochs that a jump overlaps, by the checkpoint that each starts from."""
    overlapped = range(max(0, math.floor(centre - width)), math.floor(centre + width) + 1)
    return sorted(sorted(overlapped, key=lambda epoch: abs(epoch + 0.5 - centre))[:MOST_REPLAYED])


def snapshots(
    folder: Path,
    spec: RunSpec,
    epochs: int,
    fine: Collection[int],
    engine: Engine | None,
    most: int,
) -> list[Frame]:
    """Up to `most` frames from before the final model. An `engine` replays the `fine` epochs."""
    # Squares are dense early, where models change most.
    saved, room = [e for e in kept_epochs(folder) if e < epochs], min(MOST_CHECKPOINTS, most)
    spread = np.linspace(0, 1, room + 1)[:-1] ** 2 * len(saved)
    wanted = saved if len(saved) <= room else [saved[int(index)] for index in spread]
    kept = list(dict.fromkeys([0, *fine, *(epoch + 1 for epoch in fine), *wanted]))
    found = {epoch: checkpoint(folder, epoch) for epoch in [e for e in kept if e in saved][:most]}
    states = [state for state in found.values() if state]
    for epoch in fine:
        before, after = found.get(epoch), checkpoint(folder, epoch + 1)
        if engine and before and after and len(states) + PARTS - 1 <= most:
            states += _between(folder, spec, engine, epoch)
    return [
        Frame(
            state.weights,
            f"seed-{spec.seed}-step-{state.step}.safetensors",
            epoch=round(state.step / spec.training.steps_per_epoch, 4),
            step=state.step,
        )
        for state in sorted(states, key=lambda state: state.step)
    ]


def _between(folder: Path, spec: RunSpec, engine: Engine, epoch: int) -> list[State]:
    """The states within an epoch; none, if it does not repeat exactly here."""
    steps = spec.training.steps_per_epoch
    stops = {epoch * steps + math.ceil(steps * part / PARTS) for part in range(1, PARTS + 1)}
    try:
        return states_at(folder, spec, engine, stops)[:-1]
    except GatescopeError:
        return []
