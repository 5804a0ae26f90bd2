"""What the default tracking adds to an epoch, timed inside the real training loop."""

import time
from collections.abc import Mapping
from dataclasses import replace
from statistics import median

import numpy as np

from benchmarks.results import Findings, Row, Target
from benchmarks.runs import default_run, pool_runs
from benchmarks.timing import Size, ratio
from gatescope.analysis.gating.tracking import Tracking
from gatescope.models import Subject
from gatescope.training import Probe, RunSpec, begin, choose_engine, train_epoch

_MOST_ROUNDS = 5  # each is a whole epoch


def measure(size: Size) -> Findings:
    tracking = Tracking(pairs=4) if size.tiny else Tracking()
    rows: list[Row] = []
    targets = []
    for name, spec in {"the default task": default_run(size), **pool_runs(size)}.items():
        seconds = _epochs(spec, tracking, min(size.rounds, _MOST_ROUNDS))
        share = 100 * ratio(
            np.add(seconds["markers"], seconds["dev"]).tolist(), seconds["training"]
        )
        rows.append(
            {
                "an epoch of": name,
                "training, ms": 1e3 * median(seconds["training"]),
                "the markers, ms": 1e3 * median(seconds["markers"]),
                "dev accuracy and loss, ms": 1e3 * median(seconds["dev"]),
                "both, % of training": share,
            }
        )
        targets.append(Target(f"tracking {name}, % of training", share, "under", 10))
    note = (
        f"An epoch trains on {size.training.sequences:,} sequences. It measures the markers "
        f"{tracking.per_epoch} times on {tracking.pairs} pairs each, and the dev scores once."
    )
    return Findings([rows], targets, [note])


def _epochs(spec: RunSpec, tracking: Tracking, count: int) -> dict[str, list[float]]:
    """The seconds that each part takes in each epoch."""
    engine, (dev, markers) = choose_engine(spec), tracking.probes()
    state = begin(spec, engine, [dev, markers]).state
    engine.advance([spec], [state], 1)  # loads the kernel and draws the data

    seconds: dict[str, list[float]] = {"training": [], "markers": [], "dev": []}
    probes = [_timed(dev, seconds["dev"]), _timed(markers, seconds["markers"])]
    for _ in range(count):
        for each in seconds.values():
            each.append(0.0)
        start = time.process_time()
        [progress] = train_epoch([spec], [state], engine, probes)
        whole, state = time.process_time() - start, progress.state
        if progress.failure:  # its probes were skipped, and would seem free
            raise RuntimeError(progress.failure)
        seconds["training"][-1] = whole - seconds["markers"][-1] - seconds["dev"][-1]
    return seconds


def _timed(probe: Probe, seconds: list[float]) -> Probe:
    """The probe, adding its time to the last of `seconds`."""

    def measure(model: Subject) -> Mapping[str, float]:
        start = time.process_time()
        measured = probe.measure(model)
        seconds[-1] += time.process_time() - start
        return measured

    return replace(probe, measure=measure)
