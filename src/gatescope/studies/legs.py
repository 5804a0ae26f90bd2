"""A leg: the epochs that a worker trains in one call, and hands back ready to be saved.

Time decides only where a leg ends. What an epoch gives is the same in whichever leg it falls.
"""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import monotonic

from gatescope.store.checkpoints import Checkpoint, Keeping, encode_checkpoint
from gatescope.store.model_file import metadata_for
from gatescope.store.origin import Origin
from gatescope.store.setting import Ending
from gatescope.training import Engine, Probe, Progress, Row, RunSpec, State, begin, train_epoch

_MOST_BYTES = 2**24  # of checkpoints in a leg, since every worker's may wait in memory at once


@dataclass
class Leg:
    """What a run gained: each epoch's rows, each checkpoint's file, and the last state, pickled."""

    history: list[list[Row]] = field(default_factory=list)
    checkpoints: dict[int, bytes] = field(default_factory=dict)
    state: bytes | None = None
    failure: str | None = None


@dataclass(eq=False)
class Baton:
    """What a worker needs to take a run further. A run with no `keeping` gets no checkpoints."""

    origin: Origin
    ending: Ending
    keeping: Keeping | None
    history: list[list[Row]]
    start: bytes | RunSpec  # its pickled state, or before epoch 0 what gives the first one

    @property
    def status(self) -> str | None:
        return self.ending.status(self.history, self.origin.spec.fork)


def train_leg(
    team: Sequence[Baton], engine: Engine, probes: Sequence[Probe], seconds: float
) -> list[Leg]:
    """Train runs that are at the same epoch: one epoch, and as many more as fit in `seconds`."""
    legs = {run: Leg() for run in team}
    states = {run: pickle.loads(run.start) for run in team if isinstance(run.start, bytes)}
    deadline, size = monotonic() + seconds, 0
    while team:
        began = monotonic()
        try:
            found = _next_epoch(team, states, engine, probes)
        except Exception as error:  # the epochs before it still count
            for run in team:
                legs[run].failure = failure_of(error)
            break
        for run, progress in zip(team, found, strict=True):
            leg, epoch = legs[run], len(run.history)
            leg.failure = progress.failure
            if leg.failure:
                continue
            states[run] = progress.state
            run.history.append(progress.rows)
            leg.history.append(progress.rows)
            if run.keeping:
                held = run.history[run.keeping.first_held(epoch) :]
                leg.checkpoints[epoch] = checkpoint_file(run.origin, epoch, states[run], held)
                size += len(leg.checkpoints[epoch])
        team = [run for run in team if not (legs[run].failure or run.status)]
        now = monotonic()
        if now + (now - began) >= deadline or size >= _MOST_BYTES:
            break
    for run, state in states.items():
        legs[run].state = pickle.dumps(state)
    return list(legs.values())


def checkpoint_file(origin: Origin, epoch: int, state: State, held: list[list[Row]]) -> bytes:
    """The contents of an epoch's checkpoint, which holds the rows `held` of the last epochs."""
    said = metadata_for(origin.spec.model(state.weights)) | origin.stamp(epoch)
    return encode_checkpoint(Checkpoint(state, held, said))


def failure_of(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _next_epoch(
    team: Sequence[Baton], states: dict[Baton, State], engine: Engine, probes: Sequence[Probe]
) -> list[Progress]:
    if not states:
        return [begin(run.start, engine, probes) for run in team if isinstance(run.start, RunSpec)]
    specs = [run.origin.spec for run in team]
    return train_epoch(specs, [states[run] for run in team], engine, probes)
