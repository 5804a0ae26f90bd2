"""Dask workers, from a running scheduler or started through SLURM. They only ever get values."""

import pickle
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from gatescope.errors import GatescopeError
from gatescope.extras import cluster_module
from gatescope.settings import ONE_THREAD, check_count
from gatescope.studies.plan import versions
from gatescope.studies.workers import KEPT_DYING, Workers, attempt

_CONNECT_SECONDS = 15
_QUIET_SECONDS = 30
_MUST_MATCH = "gatescope", "torch", "numpy", "numba"

# A process has one kernel workspace and one thread count, whatever threads Dask gives it.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Slurm:
    """A study's `[cluster]` table. `processes` and `memory` are those of one job."""

    jobs: int
    processes: int = 8
    memory: str = ""
    walltime: str = "04:00:00"
    queue: str = ""
    account: str = ""
    interface: str = ""
    python: str = ""
    setup: list[str] = field(default_factory=list)
    directives: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_count("cluster.jobs", self.jobs, 1, 1000)
        check_count("cluster.processes", self.processes, 1, 1024)
        for name in "memory", "walltime", "queue", "account", "interface", "python":
            if not isinstance(value := getattr(self, name), str):
                raise GatescopeError(f"cluster.{name} must be text in quotes, not {value!r}")
        for name in "setup", "directives":
            lines = getattr(self, name)
            if not (isinstance(lines, list) and all(isinstance(line, str) for line in lines)):
                raise GatescopeError(f"cluster.{name} must be a list of lines, not {lines!r}")

    def job_script(self) -> str:
        options, job = self._options(), cluster_module("dask_jobqueue.slurm").SLURMJob
        try:
            return str(job("SCHEDULER", name="NAME", **options).job_script())
        except ValueError as error:
            raise GatescopeError(f"cannot write the job script: {error}") from None

    def start(self) -> Any:
        self._try_script()
        try:
            cluster = cluster_module("dask_jobqueue").SLURMCluster(
                scheduler_options={"dashboard": False, "dashboard_address": None}, **self._options()
            )
        except (ValueError, RuntimeError) as error:
            raise GatescopeError(f"cannot start the cluster: {error}") from None
        cluster.scale(jobs=self.jobs)
        return cluster

    def _try_script(self) -> None:
        """dask-jobqueue would only log a refusal, and then wait for workers."""
        script = self.job_script()
        if shutil.which("sbatch") is None:
            raise GatescopeError(
                "the study has a [cluster] table, but sbatch is not here: run it on the cluster, "
                "or give --workers N to run it on this machine"
            )
        line = ["sbatch", "--test-only"]
        tried = subprocess.run(line, input=script, capture_output=True, text=True)
        if tried.returncode:
            raise GatescopeError(f"sbatch refuses the job: {' '.join(tried.stderr.split())}")

    def _options(self) -> dict[str, Any]:
        memory = self.memory or f"{2 * self.processes}GiB"
        try:
            cluster_module("dask.utils").parse_bytes(memory)
        except ValueError:
            raise GatescopeError(
                f'cannot read cluster.memory {memory!r}: write it as "16GB"'
            ) from None
        return {
            # One thread each. By default, dask-jobqueue makes fewer processes with more threads.
            "cores": self.processes,
            "processes": self.processes,
            "memory": memory,
            "walltime": self.walltime,
            "queue": self.queue or None,
            "account": self.account or None,
            "interface": self.interface or None,
            "python": self.python or sys.executable,
            "job_name": "gatescope",
            "job_script_prologue": [
                *self.setup,
                *(f"export {k}={v}" for k, v in ONE_THREAD.items()),
            ],
            "job_extra_directives": self.directives,
        }


class ClusterWorkers(Workers):
    """Dask makes a call again if its worker dies. `count` follows the workers that are there."""

    def __init__(self, where: str | Slurm, say: Callable[[str], None]) -> None:
        super().__init__(1)
        self._where, self._say, self._opened = where, say, ExitStack()
        self._done: SimpleQueue[Any] = SimpleQueue()
        self._keys: dict[Any, Any] = {}
        self._client: Any = None

    def submit(self, key: Any, call: Callable[[], Any]) -> None:
        client = self._client or self._connect()
        # As bytes, so that the scheduler need not unpickle a user's task.
        future = client.submit(_work, cloudpickle.dumps(call), self._versions, pure=False)
        self._keys[future] = key
        future.add_done_callback(self._done.put)

    def results(self) -> Iterator[tuple[Any, Any]]:
        distributed = cluster_module("distributed")
        while self._keys:
            try:
                future = self._next_done()
                result = pickle.loads(future.result())
            except distributed.KilledWorker:
                result = GatescopeError(KEPT_DYING)
            except ImportError as error:
                raise GatescopeError(f"on a worker: {error}. Install it there") from None
            except (distributed.CancelledError, OSError):
                raise GatescopeError(
                    "the scheduler is gone: run the study again to resume"
                ) from None
            yield self._keys.pop(future), result

    def _next_done(self) -> Any:
        while True:
            present = len(self._client.nthreads())
            self.count = max(present, 1)
            try:
                return self._done.get(timeout=_QUIET_SECONDS)
            except Empty:
                if not present:
                    self._say(
                        "There is no worker. If none is still to come, as when the jobs are past "
                        "their wall time, press Ctrl-C and run the study again to resume."
                    )

    def _connect(self) -> Any:
        """On first need, so that a study that is refused submits no job."""
        where, distributed = self._where, cluster_module("distributed")
        if isinstance(where, Slurm):
            where = self._opened.enter_context(where.start())
        try:
            client = distributed.Client(where, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise GatescopeError(f"cannot reach a Dask scheduler at {where}: {error}") from None
        self._opened.callback(client.close)
        self._client, self._versions = client, {name: versions()[name] for name in _MUST_MATCH}
        self.count = max(len(client.nthreads()), 1)
        return client

    def _shut_down(self) -> None:
        self._keys.clear()
        self._opened.close()


def _work(call: bytes, expected: Mapping[str, str]) -> bytes:
    for name, version in expected.items():
        if (own := versions()[name]) != version:
            raise GatescopeError(
                f"a worker has {name} {own}, and this machine {version}: install the same there"
            )
    with _ONE_AT_A_TIME, threadpool_limits(1):
        return cloudpickle.dumps(attempt(pickle.loads(call)))
