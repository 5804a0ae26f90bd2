"""The one training loop. An epoch is a pure step: it touches no file and no global state."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.models.devices import one_thread
from gatescope.training.engine import Engine
from gatescope.training.forks import advance
from gatescope.training.spec import RunSpec, State

Row = dict[str, float]


@dataclass(frozen=True)
class Probe:
    """A measurement taken `per_epoch` times an epoch, the last at its end.

    Those of dev accuracy and the markers are made in analysis/gating/tracking.py.
    """

    measure: Callable[[Subject], Mapping[str, float]]
    per_epoch: int = 1


@dataclass(frozen=True)
class Progress:
    """A run's state at the end of an epoch, and the rows measured on the way there."""

    state: State
    rows: list[Row]
    failure: str | None = None


def begin(spec: RunSpec, engine: Engine, probes: Sequence[Probe]) -> Progress:
    """Epoch 0: the untrained model, measured."""
    state = spec.initial_state()
    with one_thread():
        return Progress(state, [_row(spec, state, engine, probes)])


def train_epoch(
    specs: Sequence[RunSpec], states: Sequence[State], engine: Engine, probes: Sequence[Probe]
) -> list[Progress]:
    """Advance runs that differ only in their seeds. One that diverges leaves the others going."""
    per_epoch = specs[0].training.steps_per_epoch
    schedule = [(probe, _stops(per_epoch, probe.per_epoch)) for probe in probes]
    runs = [Progress(state, []) for state in states]
    done = 0
    with one_thread():
        for stop in sorted({per_epoch}.union(*(stops for _, stops in schedule))):
            due = [probe for probe, stops in schedule if stop in stops]
            advanced = advance(engine, specs, [run.state for run in runs], stop - done)
            for index, (state, losses) in enumerate(advanced):
                rows, failure = runs[index].rows, runs[index].failure or _divergence(state, losses)
                if not failure:
                    try:
                        row = _row(specs[index], state, engine, due)
                        rows = [*rows, row | {"loss": float(np.mean(losses, dtype=np.float64))}]
                    except GatescopeError as error:
                        failure = f"at step {state.step}, {error}"
                runs[index] = Progress(state, rows, failure)
            done = stop
    return runs


def _stops(steps: int, count: int) -> set[int]:
    return {-(-steps * part // count) for part in range(1, count + 1)}


def _row(spec: RunSpec, state: State, engine: Engine, probes: Sequence[Probe]) -> Row:
    row: Row = {"step": state.step, "epoch": state.step / spec.training.steps_per_epoch}
    model = spec.up_to(state.step).model(state.weights).to(engine.device)
    for probe in probes:
        row |= probe.measure(model)
    return row


def _divergence(state: State, losses: np.ndarray) -> str | None:
    tensors = [*state.weights.values(), *state.second_moments.values()]
    # NumPy checks in one pass, and PyTorch in four.
    if all(np.isfinite(each).all() for each in (losses, *(tensor.numpy() for tensor in tensors))):
        return None
    return f"training diverged by step {state.step}: lower the learning rate"
