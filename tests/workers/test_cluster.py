"""Studies on a real Dask scheduler and worker processes, on loopback."""

import json
import os
import pickle
import re
import shlex
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from places import ROOT
from studying import SMALL, assert_same_study, wait_for

import gatescope as gs
from gatescope.studies import coordinator
from gatescope.studies.study_file import read_study
from gatescope.workers import dask as cluster
from gatescope.workers.dask import ClusterWorkers

distributed = pytest.importorskip("distributed")
config = pytest.importorskip("dask.config")
DOCS = ROOT / "docs"
TLS = "distributed.comm.tls"
GUIDE = re.search(r"```sh\n(.*?)```", (DOCS / "guides/clusters.md").read_text(), re.DOTALL)[1]


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("gatescope.api.studies.write_report", lambda *_: None)


@contextmanager
def dask(folder, *arguments):
    line = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    line += ["--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen(line, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def scheduler(folder, *options):
    with dask(
        folder, "scheduler", *options, "--port", "0", "--scheduler-file", "s.json"
    ) as process:
        text = wait_for(lambda: (folder / "s.json").exists() and (folder / "s.json").read_text())
        yield json.loads(text)["address"], process


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """A scheduler's address and two workers, with a key as the guide makes it."""
    folder = tmp_path_factory.mktemp("elsewhere")
    preamble, options, _ = re.split(r"(?m)^dask \w+ (.*) &\n", GUIDE, maxsplit=1)
    shown = subprocess.check_output(["bash", "-ec", f"{preamble}env"], cwd=folder, text=True)
    variables = dict(re.findall(r"(?m)^(DASK_\w+)=(.*)", shown))
    with ExitStack() as running:
        with patch.dict(os.environ, variables):
            address, _ = running.enter_context(scheduler(folder, *shlex.split(options)))
            line = "worker", address, "--no-nanny", "--nthreads", "1"
            workers = [running.enter_context(dask(folder, *line)) for _ in range(2)]
        tls = config.collect_env(variables)["distributed"]["comm"]["tls"]
        files = {"ca-file": tls["ca_file"], "client.cert": tls["client"]["cert"]}
        running.enter_context(config.set({f"{TLS}.{name}": file for name, file in files.items()}))
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=300)
        yield address, workers


def test_the_guides_scheduler_admits_no_one_without_its_key(pool, tmp_path, command):
    assert Path(config.get(f"{TLS}.ca-file")).stat().st_mode & 0o077 == 0
    with distributed.Client(pool[0], set_as_default=False) as client:
        info = client.scheduler_info()
    for node in info, *info["workers"].values():
        for page in "health", "json/identity.json", "info/main/logs.html", "metrics", "status":
            with pytest.raises(HTTPError, match="404"):
                address = f"http://127.0.0.1:{node['services']['dashboard']}/{page}"
                build_opener(ProxyHandler({})).open(address)
    (file := tmp_path / "study.toml").write_text(SMALL)
    with config.set({f"{TLS}.client.cert": None}):
        done = command("study", file, "--out", tmp_path / "out", "--scheduler", pool[0])
    named = re.findall(r"DASK_\w+", done.err)
    assert done.code == 2 and len(named) == 2
    assert all(name.rpartition("TLS__")[2] in GUIDE for name in named)


def test_a_users_task_is_shipped_and_no_worker_hears_of_the_folder(pool, tmp_path, monkeypatch):
    source = re.search(
        r"```python\n(.*?)```", (DOCS / "guides/own-task.md").read_text(), re.DOTALL
    )[1]
    (tmp_path / "ax.py").write_text(source)
    file = tmp_path / "study.toml"
    file.write_text(SMALL.replace("task.trials = 3", "task.name = 'ax.py:OneTwoAX'"))
    gs.study(file, tmp_path / "local", workers=1, progress=False)
    task, sent, dumps = read_study(file).settings["main"].task, [], cluster.cloudpickle.dumps

    def watched(call):
        (tmp_path / "ax.py").unlink(missing_ok=True)
        sent.append(dumps(call))
        return sent[-1]

    monkeypatch.setattr(cluster, "cloudpickle", type("Watched", (), {"dumps": watched}))
    monkeypatch.setattr(coordinator, "leg_seconds", lambda _: 0)
    gs.study(file, tmp_path / "output-folder", scheduler=pool[0], progress=False)
    assert len(sent) == 3 * (1 + 6 + 1) and not any(b"output-folder" in each for each in sent)
    assert_same_study(tmp_path / "local", tmp_path / "output-folder", task)


def test_a_users_analysis_measure_and_model_are_shipped(pool, tmp_path, monkeypatch):
    blocks = re.findall(
        r"```python\n(.*?)```", (DOCS / "guides/own-analysis.md").read_text(), re.DOTALL
    )
    (tmp_path / "mine.py").write_text("\n".join(blocks[:3]))
    text = SMALL.replace('"audit"', '"mine.py:Norms"').replace("epochs = 6", "epochs = 1")
    own = 'model.kind = "mine.py:Cell"\ntracking.measures = ["mine.py:Size"]'
    with (tmp_path / "mine.py").open("a") as file:
        file.write(
            "class Size(gs.Measure):\n  def measure(self, m): return {'x': m.weights['out'].sum()}"
        )
    (file := tmp_path / "study.toml").write_text(text.replace("model.d_model = 8", own))
    local = gs.study(file, tmp_path / "local", workers=1, progress=False).tables
    monkeypatch.setattr(coordinator, "leg_seconds", lambda _: 600)
    tables = gs.study(file, tmp_path / "out", scheduler=pool[0], progress=False).tables
    assert "own_x" in tables["curves"] and len(tables["norms"]) == 3 * 3
    assert all(table.equals(local[name]) for name, table in tables.items())


NOISE = """
import torch
import gatescope as gs

class Noise(gs.Intervention):
    def run(self, model, tokens, step):
        return model.run(tokens, {"L1.k": torch.randn(*tokens.shape, 8)})
"""
INTERVENING = """
[[setting]]
name = "parent"
training = { freeze = ["embed"], lesion = ["L0H1"] }
[[setting]]
name = "noisy"
after = "parent"
fork.step = 1
training.intervention = "noise.py:Noise"
"""


def test_forks_and_interventions_give_what_they_do_here(pool, tmp_path):
    (tmp_path / "noise.py").write_text(NOISE)
    (file := tmp_path / "study.toml").write_text(SMALL + INTERVENING)
    here, there = (
        gs.study(file, tmp_path / name, epochs=2, progress=False, **where).tables
        for name, where in {"here": {"workers": 1}, "there": {"scheduler": pool[0]}}.items()
    )
    assert there["runs"]["dev_loss"].nunique() == 6
    assert all(table.equals(here[name]) for name, table in there.items())


class Fatal:
    """It stands for code from another Python, which crashes whatever unpickles it."""

    def __reduce__(self):
        return os._exit, (1,)


@pytest.mark.parametrize(
    ("name", "ours", "cause"),
    [
        ("torch", "2.0+cpu", r"a worker has torch [\d.]+, and this machine 2\.0:"),
        ("python", "3.9.1", r"a worker has python 3\.\d+, and this machine 3\.9:"),
    ],
)
def test_a_worker_with_other_versions_is_refused_in_time(pool, monkeypatch, name, ours, cause):
    monkeypatch.setattr(cluster, "versions", partial(dict, cluster.versions() | {name: ours}))
    with ClusterWorkers(pool[0], print) as workers, pytest.raises(gs.GatescopeError, match=cause):
        workers.submit("key", Fatal())
        list(workers.results())


def test_another_build_of_torch_or_patch_of_python_is_accepted(pool, monkeypatch):
    ours = cluster.versions()
    ours["torch"] = ours["torch"].partition("+")[0] + "+other"
    ours["python"] = ours["python"].rpartition(".")[0] + ".99"
    monkeypatch.setattr(cluster, "versions", lambda: ours)
    with ClusterWorkers(pool[0], print) as workers:
        workers.submit("key", partial(int, "7"))
        assert list(workers.results()) == [("key", 7)]


@pytest.mark.filterwarnings("error:Sending large graph")
def test_calls_that_go_together_keep_their_own_results(pool):
    with ClusterWorkers(pool[0], print) as workers:
        for size in [*range(50), 20_000_000]:
            workers.submit(size, partial(len, bytes(size)))
        workers.submit("raises", partial(int, "x"))
        results = dict(workers.results())
    assert isinstance(results.pop("raises"), ValueError)
    assert len(results) == 51 and all(size == found for size, found in results.items())


@pytest.mark.full
def test_only_the_call_that_kills_its_process_fails(pool):
    with ClusterWorkers(pool[0], print) as workers:
        for key, call in enumerate([partial(os._exit, 1), *[int] * 5]):
            workers.submit(key, call)
        results = dict(workers.results())
    assert "kept dying" in str(results.pop(0)) and list(results.values()) == [0] * 5


def test_killing_a_worker_midway_changes_nothing(pool, tmp_path, command, monkeypatch):
    """It runs the page's command, on this module's scheduler."""
    (address, workers), file = pool, tmp_path / "width.toml"
    line = re.search(r"^gatescope (study .*) tls:\S+$", GUIDE, re.M)[1]
    monkeypatch.chdir(tmp_path)
    file.write_text(SMALL.replace("epochs = 6", "epochs = 10"))
    gs.study(file, tmp_path / "local", workers=1, progress=False)

    def kill():
        wait_for(lambda: list(tmp_path.glob("runs/width/runs/*/*/checkpoints/epoch-0003.*")))
        workers[1].kill()
        return not list(tmp_path.glob("runs/width/results.json"))

    with ThreadPoolExecutor() as thread:
        midway = thread.submit(kill)
        done = command(*line.split(), address)
    assert done.code == 0 and midway.result(), done.err
    assert_same_study(tmp_path / "local", tmp_path / "runs/width")


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, command, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.5)
    (tmp_path / "study.toml").write_text(SMALL)
    with socket.socket() as held:  # bound, but not listening
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        done = command("study", tmp_path / "study.toml", "--out", tmp_path, "--scheduler", address)
    assert done.code == 2 and f"cannot reach a Dask scheduler at {address}" in done.err


def call_here(call):
    return pickle.loads(call)()


@pytest.fixture
def near(monkeypatch):
    """A scheduler and one worker in this process, for a study that has little patience."""
    monkeypatch.setattr(cluster, "call_in_child", call_here)
    monkeypatch.setattr(cluster, "_LOOK_SECONDS", 0.02)
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 0.2)
    options = {"processes": False, "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    options["threads_per_worker"] = 1
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", **options) as near:
        yield near


def stopped(near, fault, said=None):
    """The error that comes of a fault between two calls."""
    with (
        ClusterWorkers(near.scheduler_address, [].append if said is None else said.append) as pool,
        pytest.raises(gs.GatescopeError) as error,
    ):
        pool.submit("first", int)
        wait_for(lambda: not pool._done.empty())
        assert list(pool.results()) == [("first", 0)]
        fault()
        pool.submit("second", int)
        list(pool.results())
    return str(error.value)


def test_a_study_with_no_worker_says_so_and_then_stops(near):
    said = []
    assert "there has been no worker" in stopped(
        near, partial(near.sync, near.workers[0].close), said
    )
    assert len(said) == 1 and "for a worker to join" in said[0]


def test_each_thread_of_a_worker_counts(near):
    near.scheduler.workers.peekitem()[1].nthreads = 3
    with ClusterWorkers(near.scheduler_address, print) as pool:
        pool._connect()
        assert pool.count == 3


@pytest.mark.parametrize("most", [1, 2])
def test_a_call_that_dask_gives_up_is_sent_again_or_the_study_stops(near, monkeypatch, most):
    """Its worker takes it, and is lost before it begins."""
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 600)
    monkeypatch.setattr(cluster, "_MOST_LOSSES", most)
    near.scheduler.allowed_failures, lost = 0, near.workers[0]
    taken = threading.Event()
    lost.stream_handlers["compute-task"] = lambda **_: taken.set()
    with ClusterWorkers(near.scheduler_address, print) as pool:
        pool.submit("key", int)
        wait_for(taken.is_set)
        near.sync(lost.close)
        near.scale(2)
        if most == 1:
            with pytest.raises(gs.GatescopeError, match="whole workers keep dying"):
                list(pool.results())
        else:
            assert list(pool.results()) == [("key", 0)]


def test_a_worker_that_dask_has_paused_is_not_waited_for(near):
    def pause():
        worker = near.workers[0]
        worker.memory_manager.memory_limit = 1
        wait_for(lambda: worker.status.name == "paused")

    assert "the workers have given no result" in stopped(near, pause)


def test_a_result_that_cannot_be_fetched_is_not_waited_for(near):
    """As behind a firewall that lets workers call the scheduler, but not be called."""

    async def unanswered(comm, **_):
        await comm.read()

    fault = partial(near.workers[0].handlers.update, get_data=unanswered)
    assert "the scheduler can reach their ports" in stopped(near, fault)


@pytest.mark.full
def test_a_worker_that_lacks_gatescope_is_named(tmp_path):
    (tmp_path / "gatescope.py").write_text("raise ImportError('no gatescope')")
    with (
        scheduler(tmp_path) as (address, _),
        dask(tmp_path, "worker", address, "--no-nanny"),
        pytest.raises(
            gs.GatescopeError, match=r"on a worker: no gatescope\. Install the same there"
        ),
        ClusterWorkers(address, print) as pool,
    ):
        pool.submit("key", int)
        list(pool.results())


def test_a_call_that_outlasts_all_patience_is_waited_for(near, tmp_path, monkeypatch):
    def release():
        monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 600)
        (tmp_path / "go").touch()

    with ClusterWorkers(near.scheduler_address, print) as pool:
        pool.submit("long", partial(wait_for, (tmp_path / "go").exists))
        wait_for(pool._look)
        threading.Timer(0.6, release).start()
        assert list(pool.results()) == [("long", True)]


@pytest.mark.full
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_scheduler_that_dies_or_freezes_is_named(tmp_path, monkeypatch, number):
    with (
        scheduler(tmp_path) as (address, process),
        pytest.raises(gs.GatescopeError, match="the scheduler is gone"),
        ClusterWorkers(address, print) as pool,
    ):
        pool.submit("key", int)
        monkeypatch.setattr(cluster, "_ANSWER_SECONDS", 1)
        process.send_signal(number)
        list(pool.results())
