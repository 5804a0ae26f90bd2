"""What the default tracking adds to an epoch, timed inside the real training loop."""

import time
from collections.abc import Mapping
from dataclasses import replace
from statistics import median

from benchmarks.results import Findings, Row, Target
from benchmarks.timing import Size, ratio
from gatescope.analysis.tracking import Tracking
from gatescope.models import Subject, Transformer
from gatescope.tasks import ReferenceBack
from gatescope.training import Probe, RunSpec, begin, choose_engine, train_epoch


def measure(size: Size) -> Findings:
    spec = RunSpec(ReferenceBack(), Transformer(), size.training, seed=0)
    tracking = Tracking(pairs=4) if size.tiny else Tracking()
    engine, (dev, markers) = choose_engine(spec), tracking.probes()
    state = begin(spec, engine, [dev, markers]).state
    engine.advance([spec], [state], 1)  # loads the kernel and draws the data

    seconds: dict[str, list[float]] = {"training": [], "markers": [], "dev": []}
    probes = [_timed(dev, seconds["dev"]), _timed(markers, seconds["markers"])]
    for _ in range(size.rounds):
        for each in seconds.values():
            each.append(0.0)
        start = time.process_time()
        state = train_epoch([spec], [state], engine, probes)[0].state
        whole = time.process_time() - start
        seconds["training"][-1] = whole - seconds["markers"][-1] - seconds["dev"][-1]

    labels = {
        "training": f"training on {size.training.sequences:,} sequences",
        "markers": f"the markers, {tracking.per_epoch} times on {tracking.pairs} pairs each",
        "dev": "dev accuracy and loss, once",
    }
    shares = {name: 100 * ratio(each, seconds["training"]) for name, each in seconds.items()}
    rows: list[Row] = [
        {"in an epoch": label, "ms": 1e3 * median(seconds[name]), "% of training": shares[name]}
        for name, label in labels.items()
    ]
    target = Target("tracking the markers, % of training", shares["markers"], "under", 10)
    return Findings([rows], [target])


def _timed(probe: Probe, seconds: list[float]) -> Probe:
    """The probe, adding its time to the last of `seconds`."""

    def measure(model: Subject) -> Mapping[str, float]:
        start = time.process_time()
        measured = probe.measure(model)
        seconds[-1] += time.process_time() - start
        return measured

    return replace(probe, measure=measure)
