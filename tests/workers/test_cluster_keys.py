"""Who can connect to a study's scheduler and worker. The test starts both, on loopback."""

import os
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import pytest
from studying import wait_for

import gatescope as gs
from gatescope.workers import dask as cluster
from gatescope.workers.slurm import Slurm

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")
dask_keys = import_module("gatescope.workers.dask_keys")


def ports(process):
    return {each.laddr.port for each in process.net_connections() if each.status == "LISTEN"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A study's key, its scheduler, and the ports that were opened. Its one job runs here."""
    folder, before = tmp_path_factory.mktemp("study"), ports(psutil.Process())
    table = Slurm(1, processes=2, interface=socket.if_indextoname(1))
    with ExitStack() as running:
        key = running.enter_context(dask_keys.temporary_key(folder))
        started = running.enter_context(dask_keys.start_scheduler(key, table.interface))
        script = table.job_script(started.scheduler_address, str(key))
        line = ["bash", "-c", f"exec {script.splitlines()[-1]}"]
        job = running.enter_context(subprocess.Popen(line, stderr=subprocess.DEVNULL))
        running.callback(job.kill)
        wait_for(lambda: started.scheduler.workers)
        worker = psutil.Process(job.pid)
        opened = map(ports, [psutil.Process(), worker, *worker.children(recursive=True)])
        yield key, started.scheduler, set().union(*opened) - before
        started.close()
        assert job.wait(300) == 0, "a job must end with its scheduler"


def addresses(scheduler):
    return [scheduler.address, *scheduler.workers]


def ask(address, security):
    """What a scheduler or a worker answers when it is asked who it is."""

    async def identity():
        arguments = security.get_connection_args("client")
        async with distributed.rpc(address, connection_args=arguments, timeout=0.5) as node:
            return (await node.identity())["type"]

    return distributed.compatibility.asyncio_run(identity())


def test_the_scheduler_and_the_worker_each_open_one_port(study):
    _, scheduler, opened = study
    assert opened == {int(each.rpartition(":")[2]) for each in addresses(scheduler)}
    assert len(opened) == 2


def test_a_client_with_the_key_gets_work_done(study):
    key, scheduler, _ = study
    keys = dask_keys.security(key)
    with distributed.Client(scheduler.address, security=keys, set_as_default=False) as client:
        assert client.submit(int, "7").result() == 7
    assert [ask(each, keys) for each in addresses(scheduler)] == ["Scheduler", "Worker"]


class Trusting:
    """A client that checks nothing of the other side, so that any refusal is that side's."""

    def __init__(self, key=None):
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.context.check_hostname, self.context.verify_mode = False, ssl.CERT_NONE
        if key:
            self.context.load_cert_chain(key)

    def get_connection_args(self, _):
        return {"ssl_context": self.context}


@pytest.mark.parametrize("node", [0, 1], ids=["scheduler", "worker"])
def test_a_client_with_no_key_or_another_studys_is_refused(study, tmp_path, node):
    address = addresses(study[1])[node]
    assert ask(address, Trusting(study[0]))
    with dask_keys.temporary_key(tmp_path) as other:
        for scheme, client in ("tcp", Trusting()), ("tls", Trusting()), ("tls", Trusting(other)):
            with pytest.raises(OSError):
                ask(address.replace("tls", scheme), client)


def test_a_key_is_for_its_user_alone_and_is_removed_after_an_error(tmp_path):
    before = os.umask(0)
    try:
        with pytest.raises(KeyboardInterrupt), dask_keys.temporary_key(tmp_path) as key:
            assert key.stat().st_mode & 0o777 == 0o600 and "PRIVATE KEY" in key.read_text()
            raise KeyboardInterrupt
    finally:
        os.umask(before)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_keep_a_key_is_refused(tmp_path, monkeypatch):
    with (
        pytest.raises(gs.GatescopeError, match="cannot write a key"),
        dask_keys.temporary_key(tmp_path / "absent"),
    ):
        pass
    opened, umask = os.open, os.umask(0)  # as on a drive that gives every file the same rights
    monkeypatch.setattr(os, "open", lambda path, flags, _=0: opened(path, flags, 0o755))
    try:
        with (
            pytest.raises(gs.GatescopeError, match="can't keep a file from other users"),
            dask_keys.temporary_key(tmp_path),
        ):
            pass
    finally:
        os.umask(umask)
    assert not list(tmp_path.iterdir())


def test_without_cryptography_no_scheduler_is_started(monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography", None)
    monkeypatch.setattr(cluster, "SlurmJobs", lambda _: None)
    with (
        pytest.raises(gs.GatescopeError, match=r"needs cryptography.*gatescope\[cluster\]"),
        cluster.ClusterWorkers(Slurm(1), print) as workers,
    ):
        workers.submit("key", int)
    assert not list(Path().glob(".gatescope-key*"))
