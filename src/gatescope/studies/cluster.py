"""Dask workers, from a running scheduler or started through SLURM. They only ever get values."""

import asyncio
import logging
import pickle
import sys
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from gatescope.errors import GatescopeError
from gatescope.extras import cluster_module
from gatescope.studies.plan import versions
from gatescope.studies.slurm import Slurm
from gatescope.studies.slurm_jobs import SlurmJobs
from gatescope.studies.workers import KEPT_DYING, Workers, attempt

_CONNECT_SECONDS = 15
_LOOK_SECONDS = 1
_LONGEST_ROUND_SECONDS = 0.25
_PATIENCE_SECONDS = _ANSWER_SECONDS = 600
_RESUME = "run the study again to resume"
_GONE = f"the scheduler is gone: {_RESUME}"

# A process has one kernel workspace and one thread count, whatever threads Dask gives it.
_ONE_AT_A_TIME = threading.Lock()


class ClusterWorkers(Workers):
    """Dask makes a call again if its worker dies. `count` follows the workers that are there."""

    def __init__(self, where: str | Slurm, say: Callable[[str], None]) -> None:
        super().__init__(1)
        self._where, self._say, self._opened = where, say, ExitStack()
        self._done: SimpleQueue[Future] = SimpleQueue()
        self._unsent: deque[tuple[Any, bytes]] = deque()
        self._keys: dict[Future, Any] = {}
        self._awaited = 0
        self._client: Any = None
        self._jobs: SlurmJobs | None = None
        self._looked, self._present = 0.0, -1

    def submit(self, key: Any, call: Callable[[], Any]) -> None:
        if not self._client:
            self._connect()
        self._unsent.append((key, pickle.dumps(_Parcel(call))))
        self._awaited += 1

    def results(self) -> Iterator[tuple[Any, Any]]:
        distributed = cluster_module("distributed")
        while self._awaited:
            try:
                future = self._next_done()
                result = pickle.loads(future.result())
            except distributed.KilledWorker:
                result = GatescopeError(KEPT_DYING)
            except ImportError as error:
                raise GatescopeError(f"on a worker: {error}. Install it there") from None
            except (CancelledError, OSError):
                raise GatescopeError(_GONE) from None
            self._awaited -= 1
            yield self._keys.pop(future), result

    async def _exchange(self) -> None:
        """Send calls and fetch results in rounds: several cost Dask little more than one does."""
        sent: dict[Any, Any] = {}
        while True:
            await asyncio.sleep(min(0.02 + self.count / 500, _LONGEST_ROUND_SECONDS))
            if self._client.status != "running":
                raise GatescopeError(_GONE)
            if calls := [self._unsent.popleft() for _ in range(len(self._unsent))]:
                keys, parcels = zip(*calls, strict=True)
                remotes = self._client.map(pickle.loads, parcels, pure=False)
                sent |= zip(remotes, keys, strict=True)
            for remote in [each for each in sent if each.done()]:
                # Not awaited, since it never returns if the result is lost and no worker is left.
                future = self._in_background(self._client.gather(remote, asynchronous=True))
                self._keys[future] = sent.pop(remote)

    def _in_background(self, work: Coroutine[Any, Any, Any]) -> Future:
        future = asyncio.run_coroutine_threadsafe(work, self._client.loop.asyncio_loop)
        future.add_done_callback(self._done.put)
        return future

    def _next_done(self) -> Future:
        """It waits while a call is being made or a job is in the queue, and else only so long."""
        hopeful = monotonic()
        while True:
            # A look costs the scheduler time for each worker.
            due = self._looked + _LOOK_SECONDS * max(self.count / 25, 1)
            if monotonic() >= due and self._look():
                hopeful = self._looked
            with suppress(Empty):
                return self._done.get(timeout=_LOOK_SECONDS)
            if self._jobs and self._jobs.over and not self._present:
                raise GatescopeError(
                    f"{self._jobs.account()}\nNo job is left. Mend the cause, and {_RESUME}"
                )
            if self._looked > hopeful + _PATIENCE_SECONDS:
                raise self._stalled()

    def _look(self) -> bool:
        """Whether there is something to wait for."""
        client = self._client
        if client.status != "running":
            raise GatescopeError(_GONE)
        answer = client.sync(client.scheduler.identity, callback_timeout=_ANSWER_SECONDS)
        workers = answer["workers"].values()
        if self._jobs:
            self._jobs.look()
        elif self._present and not workers:
            self._say(f"Waiting up to {_PATIENCE_SECONDS // 60} minutes for a worker to join")
        self._present, self.count, self._looked = len(workers), max(len(workers), 1), monotonic()
        busy = any(each["metrics"].get("task_counts", {}).get("executing") for each in workers)
        return busy or bool(self._jobs and self._jobs.queued)

    def _stalled(self) -> GatescopeError:
        if self._present:
            cause = "the workers have given no result"
            remedy = "the scheduler can reach their ports and that they have memory enough"
        else:
            cause, remedy = "there has been no worker", "workers start and can reach the scheduler"
        lines = [self._jobs.account()] if self._jobs else []
        lines += [
            f"{cause} for {_PATIENCE_SECONDS // 60} minutes: see that {remedy}, and {_RESUME}"
        ]
        return GatescopeError("\n".join(filter(None, lines)))

    def _connect(self) -> None:
        """On first need, so that a study that is refused submits no job."""
        where, distributed = self._where, cluster_module("distributed")
        self._termination.catch()
        address = self._start_jobs(where) if isinstance(where, Slurm) else where
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            self._opened.callback(client.close)
            self._client = client
            self._look()
        except (OSError, ValueError) as error:
            raise GatescopeError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        # Dask would take a round's states for data that was put into a graph by mistake.
        unlimited = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
        self._opened.enter_context(cluster_module("dask").config.set(unlimited))
        self._opened.callback(self._in_background(self._exchange()).cancel)

    def _start_jobs(self, table: Slurm) -> str:
        distributed, jobs = cluster_module("distributed"), SlurmJobs(self._say)
        if sys.platform == "linux":  # each worker takes several sockets, and 1,024 is usual
            import resource

            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, hard // 2), hard))
        options = {"interface": table.interface or None, "dashboard": False}
        options["dashboard_address"] = "127.0.0.1:0"  # Dask serves HTTP whatever it is told
        try:
            cluster = distributed.SpecCluster(
                scheduler={"cls": distributed.Scheduler, "options": options},
                silence_logs=logging.CRITICAL,
            )
        except (ValueError, RuntimeError) as error:
            raise GatescopeError(f"cannot start the cluster: {error}") from None
        self._opened.enter_context(cluster)
        self._jobs = jobs
        jobs.submit(table.job_script(cluster.scheduler_address), table.jobs)
        return str(cluster.scheduler_address)

    def _shut_down(self) -> None:
        with self._opened:
            if self._jobs:  # first, since closing the rest can take long
                self._jobs.cancel()


@dataclass
class _Parcel:
    """Unpickling it does the work. Left to Dask, that would kill a worker that lacks gatescope."""

    call: Callable[[], Any]

    def __reduce__(self) -> tuple[Any, ...]:
        # As bytes again, so that nothing of a user's is unpickled before versions are compared.
        return _work, (cloudpickle.dumps(self.call), _must_match())


def _must_match() -> dict[str, str]:
    """Pickled code holds within a minor version of Python. `+cpu` only names a build."""
    own = versions()
    python = {"python": ".".join(own["python"].split(".")[:2])}
    return {n: own[n].partition("+")[0] for n in ("gatescope", "torch", "numpy", "numba")} | python


def _work(call: bytes, expected: Mapping[str, str]) -> bytes:
    for name, version in expected.items():
        if (own := _must_match()[name]) != version:
            raise GatescopeError(
                f"a worker has {name} {own}, and this machine {version}: install the same there"
            )
    with _ONE_AT_A_TIME, threadpool_limits(1):
        return cloudpickle.dumps(attempt(pickle.loads(call)))
