"""The narrowest model at several batch sizes, with and without its tracking, beside the peer."""

from collections.abc import Callable
from dataclasses import replace
from statistics import median

from benchmarks import rivals
from benchmarks.results import Findings, Row, Target
from benchmarks.runs import POOL, run_of
from benchmarks.timing import Size
from gatescope.analysis.gating.tracking import Tracking
from gatescope.training import RunSpec, begin, choose_engine, train_epoch

_BATCHES = 64, 256
_TRACKED = "gatescope, with tracking"
_GOAL = 15


def measure(size: Size) -> Findings:
    rows: list[Row] = []
    notes: list[str] = []
    targets = []
    tracking = Tracking(pairs=4) if size.tiny else Tracking()
    for pool in 0, POOL:
        for batch in (size.training.batch_size,) if size.tiny else _BATCHES:
            spec = run_of(size, pool, size.widths[0])
            spec = replace(spec, training=replace(spec.training, batch_size=batch))
            spec = rivals.whole_batches(spec)
            peers = rivals.in_pytorch(spec, rivals.PEERS, notes, compiled=not size.tiny)
            contenders = {"gatescope": rivals.in_gatescope(spec), **peers}
            rivals.check_losses(contenders)
            times = rivals.microseconds(contenders, size, spec, {_TRACKED: _epoch(spec, tracking)})
            name = f"{rivals.label(*rivals.shape_of(spec))}, batches of {batch}"
            tracked = rivals.speed(times, "peer", _TRACKED)
            rows.append(
                {
                    "run": name,
                    "with tracking, microseconds a sequence": median(times[_TRACKED]),
                    "times as fast as the peer": tracked,
                    "without tracking, times": rivals.speed(times, "peer"),
                }
            )
            targets.append(Target(f"{name}, tracked, times the peer", tracked, "at least", _GOAL))
    return Findings([rows], targets, list(dict.fromkeys(notes)))


def _epoch(spec: RunSpec, tracking: Tracking) -> Callable[[], None]:
    """A call that trains the run's next epoch, as a worker does."""
    engine, probes = choose_engine(spec), tracking.probes()
    progress = begin(spec, engine, probes)

    def train() -> None:
        nonlocal progress
        [progress] = train_epoch([spec], [progress.state], engine, probes)
        if progress.failure:  # its probes were skipped, and would seem free
            raise RuntimeError(progress.failure)

    return train
