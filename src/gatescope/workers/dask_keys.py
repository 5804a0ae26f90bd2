"""A Dask scheduler and workers that admit only those who hold one study's key.

Dask runs whatever it is sent, so each opens one port, which asks for the key by TLS. A SLURM job
runs this module to start its worker.
"""

import asyncio
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import distributed

from gatescope.errors import GatescopeError, naming


class _WithoutHttp:
    def start_http_server(self, *_: object, **__: object) -> None:
        """Serve no status pages. They ask for no key, and no setting of Dask's closes the port."""


class Scheduler(_WithoutHttp, distributed.Scheduler):
    pass


class Worker(_WithoutHttp, distributed.Worker):
    pass


@contextmanager
def temporary_key(folder: Path) -> Iterator[Path]:
    """A file with a new key and its certificate. Only this user can read it."""
    made = distributed.Security.temporary()
    remedy = "run the study from another folder that the nodes share"
    try:
        handle, name = tempfile.mkstemp(".pem", ".gatescope-key-", folder)
    except OSError as error:
        raise GatescopeError(
            f"cannot write a key in {folder}: {error.strerror}: {remedy}"
        ) from None
    try:
        with os.fdopen(handle, "w") as file:
            if os.fstat(handle).st_mode & 0o077:  # as on some network drives
                raise GatescopeError(f"{folder} can't keep a file from other users: {remedy}")
            file.write(made.tls_worker_key + made.tls_worker_cert)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def security(key: Path) -> distributed.Security:
    """Dask's settings to show this key, and to trust no other."""
    roles = "client", "scheduler", "worker"
    files = {f"tls_{role}_{part}": str(key) for role in roles for part in ("cert", "key")}
    return distributed.Security(require_encryption=True, tls_ca_file=str(key), **files)


def start_scheduler(key: Path, interface: str) -> distributed.SpecCluster:
    """A scheduler in this process, which has no workers yet."""
    options = {"security": security(key), "protocol": "tls", "interface": interface or None}
    with naming("cannot start the cluster", ValueError, RuntimeError):
        return distributed.SpecCluster(
            scheduler={"cls": Scheduler, "options": options},
            security=options["security"],
            silence_logs=logging.CRITICAL,
        )


async def _work_for(scheduler: str, key: str, processes: str, interface: str = "") -> None:
    """Be a job's one worker, with a thread for each of its processes, while the scheduler lasts."""
    if not Path(key).exists():
        sys.exit(f"{key} is not here: the study is over, or this node does not share its folder")
    worker = Worker(
        scheduler,
        security=security(Path(key)),
        nthreads=int(processes),
        interface=interface or None,
        memory_limit=0,  # SLURM limits it. Near a limit of its own, Dask would pause for good.
        death_timeout=60,
    )
    try:
        await worker
    except TimeoutError:
        sys.exit(f"this node cannot reach {scheduler}: set cluster.interface to a shared network")
    await worker.finished()


if __name__ == "__main__":
    asyncio.run(_work_for(*sys.argv[1:]))
