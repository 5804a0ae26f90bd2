"""Dask workers, from a running scheduler or started through SLURM. They only ever get values."""

import asyncio
import pickle
import sys
from collections import deque
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

import cloudpickle

from gatescope.errors import GatescopeError
from gatescope.extras import cluster_module
from gatescope.versions import PACKAGES, versions
from gatescope.workers.children import call_in_child
from gatescope.workers.local import Workers, answer_to, result_in
from gatescope.workers.slurm import Slurm
from gatescope.workers.slurm_jobs import SlurmJobs

_CONNECT_SECONDS = 15
_LOOK_SECONDS = 1
_LONGEST_ROUND_SECONDS = 0.25
_PATIENCE_SECONDS = _ANSWER_SECONDS = 600
_MOST_LOSSES = 25  # of one call. Each is several workers' deaths: 4, as Dask is usually set up.
_RESUME = "run the study again to resume"
_GONE = f"the scheduler is gone: {_RESUME}"


@dataclass
class _Parcel:
    key: Any
    content: bytes
    losses: int = 0


@dataclass
class _Work:
    """Unpickling it does the work. Left to Dask, that would kill a worker that lacks gatescope."""

    call: Callable[[], Any]

    def __reduce__(self) -> tuple[Any, ...]:
        # As bytes again, so that nothing of a user's is unpickled before versions are compared.
        checked = partial(_work, cloudpickle.dumps(self.call), _must_match())
        return call_in_child, (pickle.dumps(checked),)


class ClusterWorkers(Workers):
    """A call whose worker is lost goes to another. `count` follows the threads that are there."""

    def __init__(self, where: str | Slurm, say: Callable[[str], None]) -> None:
        super().__init__(1)
        self._where, self._say, self._opened = where, say, ExitStack()
        self._done: SimpleQueue[Future] = SimpleQueue()
        self._unsent: deque[_Parcel] = deque()
        self._fetching: dict[Future, _Parcel] = {}
        self._awaited = 0
        self._client: Any = None
        self._jobs: SlurmJobs | None = None
        self._looked, self._present = 0.0, -1

    def submit(self, key: Any, call: Callable[[], Any]) -> None:
        if not self._client:
            self._connect()
        self._unsent.append(_Parcel(key, pickle.dumps(_Work(call))))
        self._awaited += 1

    def results(self) -> Iterator[tuple[Any, Any]]:
        distributed = cluster_module("distributed")
        while self._awaited:
            try:
                future = self._next_done()
                result = result_in(future.result())
            except distributed.KilledWorker:
                self._send_again(self._fetching.pop(future))
                continue
            except ImportError as error:
                raise GatescopeError(f"on a worker: {error}. Install the same there") from None
            except (CancelledError, OSError):
                raise GatescopeError(_GONE) from None
            self._awaited -= 1
            yield self._fetching.pop(future).key, result

    def _send_again(self, parcel: _Parcel) -> None:
        """Dask gives up a call when a few workers die under it, though their jobs merely ended."""
        parcel.losses += 1
        if parcel.losses == _MOST_LOSSES:
            raise GatescopeError(
                f"whole workers keep dying: see that they have time and memory, and {_RESUME}"
            )
        self._unsent.append(parcel)

    async def _exchange(self) -> None:
        """Send calls and fetch results in rounds: several cost Dask little more than one does."""
        sent: dict[Any, _Parcel] = {}
        while True:
            await asyncio.sleep(min(0.02 + self.count / 500, _LONGEST_ROUND_SECONDS))
            if self._client.status != "running":
                raise GatescopeError(_GONE)
            if parcels := [self._unsent.popleft() for _ in range(len(self._unsent))]:
                contents = [parcel.content for parcel in parcels]
                remotes = self._client.map(pickle.loads, contents, pure=False)
                sent |= zip(remotes, parcels, strict=True)
            for remote in [each for each in sent if each.done()]:
                # Not awaited, since it never returns if the result is lost and no worker is left.
                future = self._in_background(self._client.gather(remote, asynchronous=True))
                self._fetching[future] = sent.pop(remote)

    def _in_background(self, work: Coroutine[Any, Any, Any]) -> Future:
        future = asyncio.run_coroutine_threadsafe(work, self._client.loop.asyncio_loop)
        future.add_done_callback(self._done.put)
        return future

    def _next_done(self) -> Future:
        """It waits while a call is being made or a job is in the queue, and else only so long."""
        hopeful = monotonic()
        while True:
            # A look costs the scheduler time for each worker.
            due = self._looked + _LOOK_SECONDS * max(self._present / 25, 1)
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
        self._present, self._looked = len(workers), monotonic()
        self.count = max(sum(each["nthreads"] for each in workers), 1)
        busy = any(each["metrics"].get("task_counts", {}).get("executing") for each in workers)
        return busy or bool(self._jobs and self._jobs.queued)

    def _stalled(self) -> GatescopeError:
        if self._jobs and self._jobs.blocked and not self._present:
            return GatescopeError(f"{self._jobs.blocked}, and {_RESUME}")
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
        address, keys = self._start_jobs(where) if isinstance(where, Slurm) else (where, None)
        if address.startswith("tls://") and not (keys or distributed.Security().tls_client_cert):
            raise GatescopeError(
                f"{address} asks for a key: name its file in DASK_DISTRIBUTED__COMM__TLS__CA_FILE "
                "and in DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT"
            )
        try:
            client = distributed.Client(
                address, security=keys, timeout=_CONNECT_SECONDS, set_as_default=False
            )
            self._opened.callback(client.close)
            self._client = client
            self._look()
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise GatescopeError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        # Dask would take a round's states for data that was put into a graph by mistake.
        unlimited = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
        self._opened.enter_context(cluster_module("dask").config.set(unlimited))
        self._opened.callback(self._in_background(self._exchange()).cancel)

    def _start_jobs(self, table: Slurm) -> tuple[str, Any]:
        """Start a scheduler and submit its jobs. It gives the address, and the keys to it."""
        jobs = SlurmJobs(self._say)
        cluster_module("cryptography")
        from gatescope.workers import dask_keys  # it needs Dask, which is optional

        if sys.platform == "linux":  # each worker takes several sockets, and 1,024 is usual
            import resource

            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, hard // 2), hard))
        # Beside the jobs' logs, since the nodes must share that folder.
        key = self._opened.enter_context(dask_keys.temporary_key(Path.cwd()))
        cluster = self._opened.enter_context(dask_keys.start_scheduler(key, table.interface))
        self._jobs = jobs
        jobs.submit(table.job_script(cluster.scheduler_address, str(key)), table.jobs)
        return cluster.scheduler_address, cluster.security

    def _shut_down(self) -> None:
        with self._opened:
            if self._jobs:  # first, since closing the rest can take long
                self._jobs.cancel()


def _must_match() -> dict[str, str]:
    """Pickled code holds within a minor version of Python. `+cpu` only names a build."""
    own = versions()
    python = {"python": ".".join(own["python"].split(".")[:2])}
    return {n: own[n].partition("+")[0] for n in PACKAGES} | python


def _work(call: bytes, expected: Mapping[str, str]) -> bytes:
    for name, version in expected.items():
        if (own := _must_match()[name]) != version:
            raise GatescopeError(
                f"a worker has {name} {own}, and this machine {version}: install the same there"
            )
    return answer_to(pickle.loads(call))
