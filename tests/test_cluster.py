"""Studies on a real Dask scheduler and worker processes, on loopback."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from studying import SMALL, assert_same_study, wait_for

import gatescope as gs
from gatescope.studies import cluster
from gatescope.studies.study_file import read_study

distributed = pytest.importorskip("distributed")
DOCS = Path(__file__).parent.parent / "docs"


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


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """A scheduler's address, and two workers. One has two threads, as Dask's often do."""
    folder = tmp_path_factory.mktemp("elsewhere")
    with ExitStack() as running:
        running.enter_context(
            dask(folder, "scheduler", "--port", "0", "--scheduler-file", "s.json")
        )
        text = wait_for(lambda: (folder / "s.json").exists() and (folder / "s.json").read_text())
        address = json.loads(text)["address"]
        workers = [
            running.enter_context(dask(folder, "worker", address, "--no-nanny", "--nthreads", n))
            for n in "12"
        ]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=300)
        yield address, workers


def test_a_users_task_is_shipped_and_no_worker_hears_of_the_folder(pool, tmp_path, monkeypatch):
    source = re.search(r"```python\n(.*?)```", (DOCS / "own-task.md").read_text(), re.DOTALL)[1]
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
    gs.study(file, tmp_path / "output-folder", scheduler=pool[0], progress=False)
    assert len(sent) == 3 * (1 + 6 + 1) and not any(b"output-folder" in each for each in sent)
    assert_same_study(tmp_path / "local", tmp_path / "output-folder", task)


def test_a_users_analysis_measure_and_model_are_shipped(pool, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "own-analysis.md").read_text(), re.DOTALL)
    (tmp_path / "mine.py").write_text("\n".join(blocks[:3]))
    text = SMALL.replace('"audit"', '"mine.py:Norms"').replace("epochs = 6", "epochs = 1")
    own = 'model.kind = "mine.py:Cell"\ntracking.measures = ["mine.py:Size"]'
    with (tmp_path / "mine.py").open("a") as file:
        file.write(
            "class Size(gs.Measure):\n  def measure(self, m): return {'x': m.weights['out'].sum()}"
        )
    (file := tmp_path / "study.toml").write_text(text.replace("model.d_model = 8", own))
    local = gs.study(file, tmp_path / "local", workers=1, progress=False).tables
    tables = gs.study(file, tmp_path / "out", scheduler=pool[0], progress=False).tables
    assert "own_x" in tables["curves"] and len(tables["norms"]) == 3 * 3
    assert all(table.equals(local[name]) for name, table in tables.items())


def test_a_worker_with_other_versions_is_refused(pool, tmp_path, monkeypatch):
    (tmp_path / "study.toml").write_text(SMALL)
    ours = cluster.versions() | {"torch": "2.0"}
    monkeypatch.setattr(cluster, "versions", lambda: ours)
    with pytest.raises(gs.GatescopeError, match=r"a worker has torch .*, and this machine 2\.0"):
        gs.study(tmp_path / "study.toml", tmp_path / "out", scheduler=pool[0], progress=False)


def test_killing_a_worker_midway_changes_nothing(pool, tmp_path, command, monkeypatch):
    """It runs the page's command, on this module's scheduler."""
    (address, workers), file = pool, tmp_path / "width.toml"
    line = re.search(r"^gatescope (study .*) tcp:\S+$", (DOCS / "clusters.md").read_text(), re.M)[1]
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


def test_the_job_script_of_the_docs(tmp_path, command):
    table = re.search(r"```toml\n(.*?)```", (DOCS / "clusters.md").read_text(), re.DOTALL)[1]
    (tmp_path / "study.toml").write_text(table)
    script = command("study", tmp_path / "study.toml", "--job-script").out
    for line in "-p short", "-t 08:00:00", "--cpus-per-task=16", "--mem=32G", "--constraint=avx2":
        assert f"#SBATCH {line}\n" in script
    *_, module, threads, _, _, worker = script.strip().splitlines()
    assert (module, threads) == ("module load python/3.12", "export OMP_NUM_THREADS=1")
    assert worker.startswith(f"{sys.executable} -m distributed.cli.dask_worker")
    assert "--nthreads 1 " in worker and "--nworkers 16" in worker


@pytest.fixture
def sbatch(tmp_path, monkeypatch):
    """Puts a stand-in for SLURM's two commands on the path."""

    def install(body):
        for name, text in ("sbatch", body), ("scancel", "kill -- -$1"):
            (tmp_path / name).write_text(f"#!/bin/bash\n{text}\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        loopback = socket.if_indextoname(1)
        table = f"[cluster]\njobs = 1\nprocesses = 1\ninterface = '{loopback}'"
        (tmp_path / "study.toml").write_text(f"{SMALL}{table}")
        return tmp_path / "study.toml"

    yield install
    with suppress(OSError):
        os.killpg(int((tmp_path / "job").read_text()), signal.SIGKILL)


def test_the_job_script_starts_workers_that_do_the_study(sbatch, tmp_path):
    file = sbatch(
        '[ "$1" = --test-only ] && exit\n'
        f'set -m; bash -c "$(cat $1)" >/dev/null 2>&1 &\necho $! >{tmp_path}/job\n'
        'echo "Submitted batch job $!"'
    )
    gs.study(file, tmp_path / "local", workers=1, progress=False)
    assert not (tmp_path / "job").exists()
    gs.study(file, tmp_path / "slurm", progress=False)
    assert (tmp_path / "job").exists()
    assert_same_study(tmp_path / "local", tmp_path / "slurm")


def test_a_refusal_by_sbatch_is_passed_on(sbatch, tmp_path):
    with pytest.raises(gs.GatescopeError, match="invalid partition"):
        gs.study(sbatch("echo invalid partition >&2; exit 1"), tmp_path / "out", progress=False)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("processes = 2", "'jobs' is missing"),
        ("jobs = 1\nwalltime = 04:00:00", "cluster.walltime must be text"),
        ("jobs = 1\nmemory = 'plenty'", "cannot read cluster.memory"),
        ("jobs = 1\nsetup = 'module load x'", "list of lines"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, table, cause):
    (tmp_path / "study.toml").write_text(f"{SMALL}[cluster]\n{table}")
    with pytest.raises(gs.GatescopeError, match=cause):
        gs.job_script(tmp_path / "study.toml")
