"""What an epoch costs the coordinator and Dask's scheduler, beside what it costs a worker.

Both run in this process and encrypt their messages, as under a `[cluster]` table, and draw progress
bars. They take default runs from start to end, on Dask workers that share one other process. Those
only pretend to train: an epoch sets their clock forward by a real one's time, and gives a state and
rows of the real size. So the legs, messages and files are those of a real cluster.
"""

import asyncio
import io
import logging
import multiprocessing
import pickle
import socket
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from rich.console import Console

from benchmarks.results import Findings, Row, Target
from benchmarks.timing import Size, cpu_seconds
from gatescope.models import Transformer
from gatescope.store.setting import Ending, Setting
from gatescope.studies import legs
from gatescope.studies.coordinator import leg_seconds, train_runs
from gatescope.studies.progress import Bars
from gatescope.studies.saved_runs import open_runs
from gatescope.tasks import ReferenceBack
from gatescope.training import Progress, RunSpec, State, choose_engine, train_epoch
from gatescope.workers import children
from gatescope.workers.dask import ClusterWorkers


def measure(size: Size) -> Findings:
    setting = Setting(ReferenceBack(), Transformer(), size.training)
    spec = setting.spec(0)
    epoch = [spec], [spec.initial_state()], choose_engine(spec), setting.probes()
    [real] = train_epoch(*epoch)
    theirs = min(cpu_seconds(lambda: train_epoch(*epoch)) for _ in range(3))

    # Enough workers that legs are as long as they get.
    count, seeds, epochs = (2, 2, 2) if size.tiny else (100, 200, 60)
    bars = Bars(True)
    bars.console = Console(file=io.StringIO(), force_terminal=True)
    with (
        _cluster(count, real, theirs) as address,
        ClusterWorkers(address, print) as workers,
        tempfile.TemporaryDirectory() as folder,
    ):
        for name, many in ("start-up", 2), ("measured", seeds):
            start = time.process_time()
            place = Path(folder, name)
            runs = open_runs(place, setting, list(range(many)), Ending(epochs), "auto", "cpu")
            train_runs(runs, workers, bars)
        ours = (time.process_time() - start) / (seeds * epochs)
    if failures := [run.failure for run in runs if run.failure]:
        raise RuntimeError(f"a run failed: {failures[0]}")

    rows: list[Row] = [
        {"a default epoch costs": "a worker", "ms of CPU": 1e3 * theirs},
        {"a default epoch costs": "the coordinator and the scheduler", "ms of CPU": 1e3 * ours},
    ]
    target = Target("workers that a coordinator can feed", theirs / ours, "at least", 500)
    note = f"{seeds} runs of {epochs} epochs on {count} workers"
    return Findings([rows], [target], [f"{note}, in legs of up to {leg_seconds(count):g} seconds."])


@contextmanager
def _cluster(count: int, epoch: Progress, seconds: float) -> Iterator[str]:
    """The address of a scheduler in this process, once so many workers have joined it."""
    import dask

    from gatescope.workers.dask_keys import start_scheduler, temporary_key

    with (
        temporary_key(Path(tempfile.gettempdir())) as key,
        start_scheduler(key, socket.if_indextoname(1)) as cluster,
        dask.config.set(
            {f"distributed.comm.tls.{n}": str(key) for n in ("ca-file", "client.cert")}
        ),
    ):
        given = cluster.scheduler_address, key, count, epoch, seconds
        process = multiprocessing.get_context("spawn").Process(target=_pretend, args=given)
        process.start()
        try:
            while len(cluster.scheduler.workers) < count:
                if not process.is_alive():
                    raise RuntimeError("the workers did not start")
                time.sleep(0.1)
            yield cluster.scheduler_address
        finally:
            process.kill()
            process.join()


def _pretend(address: str, key: Path, count: int, epoch: Progress, seconds: float) -> None:
    import dask

    from gatescope.workers.dask_keys import Worker, security

    clock, one_at_a_time = 0.0, threading.Lock()

    def call_here(call: bytes) -> bytes:
        with one_at_a_time:  # they share the clock
            return pickle.loads(call)()

    def train(specs: Sequence[RunSpec], states: Sequence[State], *_: object) -> list[Progress]:
        nonlocal clock
        clock += seconds
        step = states[0].step + epoch.state.step
        rows = [row | {"step": states[0].step + row["step"]} for row in epoch.rows]
        return [Progress(replace(epoch.state, step=step), rows)] * len(specs)

    def begin(*_: object) -> Progress:
        return Progress(replace(epoch.state, step=0), epoch.rows[-1:])

    async def serve() -> None:
        options = {"nthreads": 1, "memory_limit": 0, "host": "127.0.0.1", "security": security(key)}
        workers = [await Worker(address, **options) for _ in range(count)]
        await workers[0].finished()

    # So many workers' watching of themselves would keep this process busy.
    calm = {"admin.tick.interval": "10s", "admin.tick.limit": "1h", "worker.profile.enabled": False}
    calm["admin.system-monitor.interval"] = "1h"
    calm["admin.system-monitor.gil.enabled"] = False
    logging.disable(logging.WARNING)
    with (
        dask.config.set({f"distributed.{name}": value for name, value in calm.items()}),
        patch.multiple(legs, train_epoch=train, begin=begin, monotonic=lambda: clock),
        patch.object(children, "call_in_child", call_here),
    ):
        asyncio.run(serve())
