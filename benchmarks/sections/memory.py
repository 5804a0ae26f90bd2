"""The peak memory of a worker, with a pool and without, beside the peer's."""

from collections.abc import Callable
from functools import partial
from typing import cast

import gatescope as gs
from benchmarks.peers.learner import Learner
from benchmarks.peers.plain import Plain
from benchmarks.processes import in_new_process, peak_megabytes
from benchmarks.results import Findings, Row, Target
from benchmarks.runs import default_run, pool_runs
from benchmarks.timing import Size
from gatescope.analysis.generalisation.retest import RETEST_SEQUENCES
from gatescope.analysis.scores import accuracy
from gatescope.models import TransformerModel
from gatescope.studies.measuring import measure_run
from gatescope.studies.study_file import preset_path, read_study
from gatescope.training import RunSpec
from gatescope.training.tables import prepare


def measure(size: Size) -> Findings:
    prepare()
    *_, (pool, widest) = pool_runs(size).items()
    worker = "a default worker: an epoch with tracking, then an audit"
    pool_worker = f"a worker with {pool}: an epoch with tracking, then a replication's analyses"
    jobs: dict[str, Callable[[], float]] = {
        worker: partial(_worker, size),
        pool_worker: partial(_replicating_worker, widest, size),
        "the peer with fused attention, on the default task and model: 10 steps": partial(
            _peer, size
        ),
        "the imports alone": peak_megabytes,
    }
    peaks = {name: job() if size.tiny else in_new_process(job) for name, job in jobs.items()}
    rows: list[Row] = [{"process": name, "peak, MB": peak} for name, peak in peaks.items()]
    targets = [
        Target("a default worker's peak, MB", peaks[worker], "under", 1000),
        Target(f"a worker's peak with {pool}, MB", peaks[pool_worker], "under", 1000),
    ]
    return Findings([rows], targets)


def _worker(size: Size) -> float:
    trained = gs.train(epochs=1, sequences=size.training.sequences, progress=False)
    gs.audit(trained.model, count=size.test_sequences)
    return peak_megabytes()


def _replicating_worker(spec: RunSpec, size: Size) -> float:
    trained = gs.train(
        spec.task,
        model=spec.architecture,
        epochs=1,
        sequences=spec.training.sequences,
        batch_size=spec.training.batch_size,
        lr=spec.training.lr,
        progress=False,
    )
    # `retest` would skip this imperfect model. A worker keeps its sequences for the next seed.
    fresh = trained.model.split("test", size.test_sequences if size.tiny else RETEST_SEQUENCES)
    accuracy(trained.model, fresh)
    analyses = () if size.tiny else read_study(preset_path("pool")).analyses
    found = measure_run(analyses, trained.model, trained.curves, 0, "cpu")
    assert all(each and each.outcome != "failed" for each in found.values())
    return peak_megabytes()


def _peer(size: Size) -> float:
    spec = default_run(size)
    model = cast(TransformerModel, spec.model(spec.initial_state().weights))
    Learner(spec, Plain(model, fused=True)).advance(10)
    return peak_megabytes()
