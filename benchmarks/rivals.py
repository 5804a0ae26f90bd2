"""Contenders that train the same run, checked against each other and timed in turns."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import torch
from torch._dynamo.exc import BackendCompilerFailed

from benchmarks.peers.learner import Learner
from benchmarks.peers.plain import Plain
from benchmarks.runs import POOL, run_of
from benchmarks.timing import Size, cpu_seconds, interleave, ratio
from gatescope.models import Transformer, TransformerModel
from gatescope.tasks import ReferenceBack
from gatescope.training import RunSpec, choose_engine

Advance = Callable[[int], np.ndarray]
Form = Callable[[TransformerModel], torch.nn.Module]
Times = dict[str, list[float]]

CHECKED_STEPS = 4
PEERS: dict[str, Form] = {
    "peer, fused attention": partial(Plain, fused=True),
    "peer, explicit attention": partial(Plain, fused=False),
}
_TOLERANCE = 1e-4


def whole_batches(spec: RunSpec) -> RunSpec:
    """A smaller last batch would make torch.compile start again in the middle of a round."""
    sequences = spec.training.steps_per_epoch * spec.training.batch_size
    return replace(spec, training=replace(spec.training, sequences=sequences))


def every_width(size: Size) -> list[RunSpec]:
    return [whole_batches(run_of(size, pool, width)) for pool in (0, POOL) for width in size.widths]


def shape_of(spec: RunSpec) -> tuple[int, int]:
    return cast(ReferenceBack, spec.task).pool, cast(Transformer, spec.architecture).d_model


def label(pool: int, width: int) -> str:
    return f"{f'pool {pool}' if pool else 'no pool'}, d_model {width}"


def first_model(spec: RunSpec) -> TransformerModel:
    return cast(TransformerModel, spec.model(spec.initial_state().weights))


def in_pytorch(
    spec: RunSpec, forms: Mapping[str, Form], notes: list[str], *, compiled: bool
) -> dict[str, Advance]:
    """Each form, and if asked its `torch.compile` form too."""
    model = first_model(spec)
    contenders: dict[str, Advance] = {}
    torch.compiler.reset()  # or the shapes together would pass its limit on recompiling
    for name, build in forms.items():
        contenders[name] = Learner(spec, build(model)).advance
        if compiled:
            try:
                Learner(spec, build(model), compiled=True).advance(1)
                contenders[f"{name}, compiled"] = Learner(spec, build(model), compiled=True).advance
            except BackendCompilerFailed as error:
                notes.append(f"torch.compile failed for {name}: {str(error).splitlines()[0]}")
    return contenders


def in_gatescope(spec: RunSpec, engine_name: str = "auto") -> Advance:
    engine, state = choose_engine(spec, engine_name), spec.initial_state()

    def advance(steps: int) -> np.ndarray:
        nonlocal state
        [(state, losses)] = engine.advance([spec], [state], steps)
        return losses

    return advance


def check_losses(contenders: Mapping[str, Advance]) -> float:
    """Later losses depend on the earlier updates, so this checks the optimisers as well."""
    losses = {name: advance(CHECKED_STEPS) for name, advance in contenders.items()}
    errors = {name: np.abs(each / losses["gatescope"] - 1).max() for name, each in losses.items()}
    if wrong := {name: losses[name] for name in errors if not errors[name] < _TOLERANCE}:
        raise RuntimeError(f"these losses differ from gatescope's {losses['gatescope']}: {wrong}")
    return float(max(errors.values()))


def microseconds(
    contenders: Mapping[str, Advance],
    size: Size,
    spec: RunSpec,
    epochs: Mapping[str, Callable[[], object]] = {},
) -> Times:
    """Per sequence, in each round.

    The contenders' turns last about equally long, so the faster take more steps. Each of `epochs`
    takes a whole epoch.
    """
    steps = {
        name: max(round(2 * size.turn / cpu_seconds(partial(advance, 2))), 2)
        for name, advance in contenders.items()
    }
    turns = {name: partial(contenders[name], steps[name]) for name in steps}
    steps |= dict.fromkeys(epochs, spec.training.steps_per_epoch)
    seconds, batch = interleave({**turns, **epochs}, size.rounds), spec.training.batch_size
    return {name: [1e6 * s / steps[name] / batch for s in seconds[name]] for name in steps}


def speed(times: Times, rival: str, ours: str = "gatescope") -> float | None:
    """Against the rival's fastest form."""
    forms = [each for name, each in times.items() if name.startswith(rival)]
    return min((ratio(form, times[ours]) for form in forms), default=None)
