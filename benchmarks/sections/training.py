"""Whole training steps on one core, beside the peer, TransformerLens and specialised PyTorch."""

from collections.abc import Callable
from functools import partial
from statistics import median
from typing import cast

from benchmarks import rivals
from benchmarks.arithmetic import multiply_adds, sgemm_rate
from benchmarks.peers import lens
from benchmarks.peers.learner import Learner
from benchmarks.peers.specialised import Specialised
from benchmarks.results import Findings, Row, Target
from benchmarks.rivals import PEERS, Advance, label, shape_of
from benchmarks.runs import POOL
from benchmarks.timing import Size, ratio
from gatescope.models import Transformer
from gatescope.training import RunSpec

_RIVALS = ("peer", "TransformerLens", "specialised PyTorch")
_GOALS = {
    (0, 32): {"peer": 5},
    (0, 64): {"peer": 8, "TransformerLens": 15},
    (POOL, 32): {"peer": 5},
    (POOL, 64): {"peer": 7},
    (POOL, 128): {"peer": 10},
}
_AUTOGRAD = "gatescope's `autograd`"


def measure(size: Size) -> Findings:
    notes = [] if lens.INSTALLED else [lens.MISSING]
    specs = rivals.every_width(size)
    times, worst = {}, 0.0
    for spec in specs:
        contenders = _contenders(spec, notes, compiled=not size.tiny)
        worst = max(worst, rivals.check_losses(contenders))
        times[spec] = rivals.microseconds(contenders, size, spec)

    def row(title: str, name: str, value: Callable[[RunSpec], float | None]) -> Row:
        return {title: name, **{label(*shape_of(spec)): value(spec) for spec in specs}}

    def rate(spec: RunSpec) -> float:
        count = multiply_adds(spec.task, cast(Transformer, spec.architecture))
        return 2 * count / median(times[spec]["gatescope"]) / 1e3

    def spent(name: str, spec: RunSpec) -> float | None:
        return median(times[spec][name]) if name in times[spec] else None

    def speed(rival: str, spec: RunSpec | None) -> float | None:
        return rivals.speed(times[spec], rival) if spec else None

    def autograd(compiled: bool, spec: RunSpec) -> float:
        forms = [n for n in times[spec] if n in PEERS or (compiled and n.startswith("peer"))]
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
    by_shape = {shape_of(spec): spec for spec in specs}
    targets = [
        Target(
            f"training with {label(*shape)}, times {rival}",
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
    notes.append(f"Over {rivals.CHECKED_STEPS} steps, all the losses agree to {worst:.0e}.")
    return Findings(tables, targets, list(dict.fromkeys(notes)))


def _contenders(spec: RunSpec, notes: list[str], *, compiled: bool) -> dict[str, Advance]:
    forms = {**PEERS, "specialised PyTorch": Specialised}
    contenders = {
        "gatescope": rivals.in_gatescope(spec),
        _AUTOGRAD: rivals.in_gatescope(spec, "autograd"),
        **rivals.in_pytorch(spec, forms, notes, compiled=compiled),
    }
    if lens.INSTALLED:
        contenders["TransformerLens"] = Learner(spec, lens.Lens(rivals.first_model(spec))).advance
    return contenders
