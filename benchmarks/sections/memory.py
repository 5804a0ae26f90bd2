"""The peak memory of a default worker, beside the peer's. Each has a process of its own."""

from collections.abc import Callable
from functools import partial
from typing import cast

import gatescope as gs
from benchmarks.peers.learner import Learner
from benchmarks.peers.plain import Plain
from benchmarks.processes import in_new_process, peak_megabytes
from benchmarks.results import Findings, Row, Target
from benchmarks.timing import Size
from gatescope.models import Transformer, TransformerModel
from gatescope.tasks import ReferenceBack
from gatescope.training import RunSpec
from gatescope.training.tables import prepare


def measure(size: Size) -> Findings:
    prepare()
    worker = "a default worker: an epoch with tracking, then an audit"
    jobs: dict[str, Callable[[], float]] = {
        worker: partial(_worker, size),
        "the peer with fused attention: 10 steps": partial(_peer, size),
        "the imports alone": peak_megabytes,
    }
    peaks = {name: job() if size.tiny else in_new_process(job) for name, job in jobs.items()}
    rows: list[Row] = [{"process": name, "peak, MB": peak} for name, peak in peaks.items()]
    return Findings([rows], [Target("a default worker's peak, MB", peaks[worker], "under", 1000)])


def _worker(size: Size) -> float:
    trained = gs.train(epochs=1, sequences=size.training.sequences, progress=False)
    gs.audit(trained.model, count=size.test_sequences)
    return peak_megabytes()


def _peer(size: Size) -> float:
    spec = RunSpec(ReferenceBack(), Transformer(), size.training, seed=0)
    model = cast(TransformerModel, spec.model(spec.initial_state().weights))
    Learner(spec, Plain(model, fused=True)).advance(10)
    return peak_megabytes()
