"""A seed's models through training: checkpoints, and finer steps replayed between them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.store.checkpoints import DamagedCheckpoint, kept_epochs, saved_state
from gatescope.store.origin import Origin
from gatescope.studies.replay import states_at
from gatescope.training import Engine, State

MOST_CHECKPOINTS = 20
MOST_REPLAYED = 3  # epochs
PARTS = 8  # of a replayed epoch


def checkpoint(folder: Path, epoch: int, origin: Origin) -> State | None:
    """The state after an epoch; none if its checkpoint is missing or damaged."""
    try:
        return saved_state(folder, epoch, origin)
    except DamagedCheckpoint:
        return None


def transition_epochs(centre: float, width: float) -> list[int]:
    """The epochs that a jump overlaps, by the checkpoint that each starts from; nearest first."""
    overlapped = range(max(0, math.floor(centre - width)), math.floor(centre + width) + 1)
    return sorted(overlapped, key=lambda epoch: abs(epoch + 0.5 - centre))[:MOST_REPLAYED]


def snapshots(
    folder: Path,
    origin: Origin,
    epochs: int,
    fine: Sequence[int],
    engine: Engine | None,
    most: int,
) -> list[State]:
    """Up to `most` states from before the final one. An `engine` replays the `fine` epochs.

    Those have first call on the room, and checkpoints fill the rest.
    """
    kept, steps, replayed = kept_epochs(folder), origin.spec.training.steps_per_epoch, list[State]()
    saved = [epoch for epoch in kept if epoch < epochs]
    # Two places are for the untrained model, and the checkpoint that ends the replayed epochs.
    fine = fine[: max(most - 2, 0) // PARTS]
    for epoch in fine:
        if engine and epoch in kept and epoch + 1 in kept:
            stops = {epoch * steps + math.ceil(steps * n / PARTS) for n in range(1, PARTS + 1)}
            with suppress(GatescopeError):  # the epoch may not repeat exactly here
                replayed += states_at(folder, origin, engine, stops)[:-1]
    ends = [each for each in dict.fromkeys([0, *fine, *(e + 1 for e in fine)]) if each in saved]
    others, room = [e for e in saved if e not in ends], min(MOST_CHECKPOINTS, most - len(replayed))
    if len(others) > (left := max(room - len(ends), 0)):
        # Squares are dense early, where models change most.
        others = [others[int(index)] for index in (np.arange(left) / left) ** 2 * len(others)]
    found = (checkpoint(folder, epoch, origin) for epoch in [*dict.fromkeys(ends + others)][:room])
    return sorted([*filter(None, found), *replayed], key=lambda state: state.step)
