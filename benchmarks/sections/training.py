"""Whole training steps on one core, beside the peer, TransformerLens and specialised PyTorch."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from statistics import median
from typing import cast

import numpy as np
import torch
from torch._dynamo.exc import BackendCompilerFailed

from benchmarks.arithmetic import multiply_adds, sgemm_rate
from benchmarks.peers import lens
from benchmarks.peers.learner import Learner
from benchmarks.peers.plain import Plain
from benchmarks.peers.specialised import Specialised
from benchmarks.results import Findings, Row, Target
from benchmarks.timing import Size, cpu_seconds, interleave, ratio
from gatescope.models import Transformer, TransformerModel
from gatescope.tasks import ReferenceBack
from gatescope.training import RunSpec, choose_engine

Advance = Callable[[int], np.ndarray]
Times = dict[str, list[float]]

_CHECKED_STEPS = 4
_TOLERANCE = 1e-4
_RIVALS = ("peer", "TransformerLens", "specialised PyTorch")
_GOALS = (("peer", 32, 5), ("peer", 64, 8), ("TransformerLens", 64, 15))


def measure(size: Size) -> Findings:
    # A smaller last batch would make torch.compile start again in the middle of a round.
    batch = size.training.batch_size
    training = replace(size.training, sequences=size.training.steps_per_epoch * batch)
    notes = [] if lens.INSTALLED else [lens.MISSING]
    times, speeds, worst = {}, {}, 0.0
    for width in size.widths:
        spec = RunSpec(ReferenceBack(), Transformer(d_model=width), training, seed=0)
        contenders = _contenders(spec, notes, compiled=not size.tiny)
        worst = max(worst, check_losses(contenders))
        times[width] = _microseconds(contenders, size)
        speeds[width] = {rival: _speed(times[width], rival) for rival in _RIVALS}

    def row(title: str, label: str, value: Callable[[int], float | None]) -> Row:
        return {title: label, **{f"d_model {width}": value(width) for width in size.widths}}

    def rate(width: int) -> float:
        count = multiply_adds(ReferenceBack(), Transformer(d_model=width))
        return 2 * count / median(times[width]["gatescope"]) / 1e3

    def spent(name: str, width: int) -> float | None:
        return median(times[width][name]) if name in times[width] else None

    def speed(rival: str, width: int) -> float | None:
        return speeds.get(width, {}).get(rival)

    sgemm = sgemm_rate(size)
    tables = [
        [row("times as fast as", rival, partial(speed, rival)) for rival in _RIVALS],
        [row("microseconds a sequence", n, partial(spent, n)) for n in times[size.widths[0]]],
        [
            row("arithmetic", "gatescope, GFLOP/s", rate),
            row("arithmetic", f"% of sgemm's {sgemm:.0f} GFLOP/s", lambda w: 100 * rate(w) / sgemm),
        ],
    ]
    targets = [
        Target(f"training at d_model {width}, times {rival}", speed(rival, width), "at least", goal)
        for rival, width, goal in _GOALS
    ]
    notes.append(f"Over {_CHECKED_STEPS} steps, all the losses agree to {worst:.0e}.")
    return Findings(tables, targets, list(dict.fromkeys(notes)))


def check_losses(contenders: Mapping[str, Advance]) -> float:
    """Later losses depend on the earlier updates, so this checks the optimisers as well."""
    losses = {name: advance(_CHECKED_STEPS) for name, advance in contenders.items()}
    errors = {name: np.abs(each / losses["gatescope"] - 1).max() for name, each in losses.items()}
    if wrong := {name: losses[name] for name in errors if not errors[name] < _TOLERANCE}:
        raise RuntimeError(f"these losses differ from gatescope's {losses['gatescope']}: {wrong}")
    return float(max(errors.values()))


def _contenders(spec: RunSpec, notes: list[str], *, compiled: bool) -> dict[str, Advance]:
    model = cast(TransformerModel, spec.model(spec.initial_state().weights))
    forms: dict[str, Callable[[], torch.nn.Module]] = {
        "peer, fused attention": partial(Plain, model, fused=True),
        "peer, explicit attention": partial(Plain, model, fused=False),
        "specialised PyTorch": partial(Specialised, model),
    }
    contenders = {"gatescope": _gatescope(spec)}
    torch.compiler.reset()  # or the widths together would pass its limit on recompiling
    for name, build in forms.items():
        contenders[name] = Learner(spec, build()).advance
        if compiled:
            try:
                Learner(spec, build(), compiled=True).advance(1)
                contenders[f"{name}, compiled"] = Learner(spec, build(), compiled=True).advance
            except BackendCompilerFailed as error:
                notes.append(f"torch.compile failed for {name}: {str(error).splitlines()[0]}")
    if lens.INSTALLED:
        contenders["TransformerLens"] = Learner(spec, lens.Lens(model)).advance
    return contenders


def _gatescope(spec: RunSpec) -> Advance:
    engine, state = choose_engine(spec), spec.initial_state()

    def advance(steps: int) -> np.ndarray:
        nonlocal state
        [(state, losses)] = engine.advance([spec], [state], steps)
        return losses

    return advance


def _microseconds(contenders: Mapping[str, Advance], size: Size) -> Times:
    """Per sequence, in each round. Turns last about equally long, so the faster take more steps."""
    steps = {
        name: max(round(2 * size.turn / cpu_seconds(partial(advance, 2))), 2)
        for name, advance in contenders.items()
    }
    seconds = interleave({n: partial(contenders[n], steps[n]) for n in steps}, size.rounds)
    batch = size.training.batch_size
    return {name: [1e6 * s / steps[name] / batch for s in seconds[name]] for name in steps}


def _speed(times: Times, rival: str) -> float | None:
    """Against the rival's fastest form."""
    forms = [each for name, each in times.items() if name.startswith(rival)]
    return min((ratio(form, times["gatescope"]) for form in forms), default=None)
