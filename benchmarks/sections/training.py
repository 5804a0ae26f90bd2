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
from benchmarks.runs import POOL, run_of
from benchmarks.timing import Size, cpu_seconds, interleave, ratio
from gatescope.models import Transformer, TransformerModel
from gatescope.tasks import ReferenceBack
from gatescope.training import RunSpec, choose_engine

Advance = Callable[[int], np.ndarray]
Times = dict[str, list[float]]

_CHECKED_STEPS = 4
_TOLERANCE = 1e-4
_RIVALS = ("peer", "TransformerLens", "specialised PyTorch")
_GOALS = {
    (0, 32): {"peer": 5},
    (0, 64): {"peer": 8, "TransformerLens": 15},
    (POOL, 32): {"peer": 5},
    (POOL, 64): {"peer": 7},
    (POOL, 128): {"peer": 10},
}
_AUTOGRAD = "gatescope's `autograd`"
_EAGER_PEERS = "peer, fused attention", "peer, explicit attention"


def measure(size: Size) -> Findings:
    notes = [] if lens.INSTALLED else [lens.MISSING]
    specs = [
        _whole_batches(run_of(size, pool, width)) for pool in (0, POOL) for width in size.widths
    ]
    times, worst = {}, 0.0
    for spec in specs:
        contenders = _contenders(spec, notes, compiled=not size.tiny)
        worst = max(worst, check_losses(contenders))
        times[spec] = _microseconds(contenders, size, spec.training.batch_size)

    def row(title: str, label: str, value: Callable[[RunSpec], float | None]) -> Row:
        return {title: label, **{_label(*_shape(spec)): value(spec) for spec in specs}}

    def rate(spec: RunSpec) -> float:
        count = multiply_adds(spec.task, cast(Transformer, spec.architecture))
        return 2 * count / median(times[spec]["gatescope"]) / 1e3

    def spent(name: str, spec: RunSpec) -> float | None:
        return median(times[spec][name]) if name in times[spec] else None

    def speed(rival: str, spec: RunSpec | None) -> float | None:
        """Against the rival's fastest form."""
        found = times[spec] if spec else {}
        forms = [each for name, each in found.items() if name.startswith(rival)]
        return min((ratio(form, found["gatescope"]) for form in forms), default=None)

    def autograd(compiled: bool, spec: RunSpec) -> float:
        forms = [n for n in times[spec] if n in _EAGER_PEERS or (compiled and n.startswith("peer"))]
        return max(ratio(times[spec][_AUTOGRAD], times[spec][name]) for name in forms)

    sgemm, against = sgemm_rate(size), "`autograd` takes, times"
    tables = [
        [row("times as fast as", rival, partial(speed, rival)) for rival in _RIVALS],
        [row("microseconds a sequence", name, partial(spent, name)) for name in times[specs[0]]],
        [
            row(against, "the peer", partial(autograd, True)),
            row(against, "the peer without `torch.compile`", partial(autograd, False)),
        ],
        [
            row("arithmetic", "gatescope, GFLOP/s", rate),
            row("arithmetic", f"% of sgemm's {sgemm:.0f} GFLOP/s", lambda s: 100 * rate(s) / sgemm),
        ],
    ]
    by_shape = {_shape(spec): spec for spec in specs}
    targets = [
        Target(
            f"training with {_label(*shape)}, times {rival}",
            speed(rival, by_shape.get(shape)),
            "at least",
            goal,
        )
        for shape, goals in _GOALS.items()
        for rival, goal in goals.items()
    ]
    slowest = max(autograd(True, spec) for spec in specs)
    targets.append(Target("`autograd`'s time at worst, times the peer's", slowest, "under", 1.1))
    batches = sorted({spec.training.batch_size for spec in specs})
    if len(batches) > 1:
        notes.append(
            f"The last column has batches of {batches[0]}, and the others of {batches[1]}."
        )
    notes.append(f"Over {_CHECKED_STEPS} steps, all the losses agree to {worst:.0e}.")
    return Findings(tables, targets, list(dict.fromkeys(notes)))


def _whole_batches(spec: RunSpec) -> RunSpec:
    """A smaller last batch would make torch.compile start again in the middle of a round."""
    sequences = spec.training.steps_per_epoch * spec.training.batch_size
    return replace(spec, training=replace(spec.training, sequences=sequences))


def _shape(spec: RunSpec) -> tuple[int, int]:
    return cast(ReferenceBack, spec.task).pool, cast(Transformer, spec.architecture).d_model


def _label(pool: int, width: int) -> str:
    return f"{f'pool {pool}' if pool else 'no pool'}, d_model {width}"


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
    contenders = {"gatescope": _gatescope(spec, "auto"), _AUTOGRAD: _gatescope(spec, "autograd")}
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


def _gatescope(spec: RunSpec, name: str) -> Advance:
    engine, state = choose_engine(spec, name), spec.initial_state()

    def advance(steps: int) -> np.ndarray:
        nonlocal state
        [(state, losses)] = engine.advance([spec], [state], steps)
        return losses

    return advance


def _microseconds(contenders: Mapping[str, Advance], size: Size, batch: int) -> Times:
    """Per sequence, in each round. Turns last about equally long, so the faster take more steps."""
    steps = {
        name: max(round(2 * size.turn / cpu_seconds(partial(advance, 2))), 2)
        for name, advance in contenders.items()
    }
    seconds = interleave({n: partial(contenders[n], steps[n]) for n in steps}, size.rounds)
    return {name: [1e6 * s / steps[name] / batch for s in seconds[name]] for name in steps}
