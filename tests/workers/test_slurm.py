"""Studies on a real SLURM, and all that can become of their jobs."""

import signal
import sys
from pathlib import Path

import pytest
from slurm import one_node
from studying import SMALL, assert_same_study, wait_for

import gatescope as gs
from gatescope.workers.slurm import Slurm

pytestmark = pytest.mark.full

# A node from which the scheduler cannot be reached.
CUT_OFF = f"""
python = '''unshare --net sh -c 'ip link set lo up; exec "$@"' - "{sys.executable}"'''
"""


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with one_node(tmp_path_factory.mktemp("slurm")) as node:
        yield node


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    (folder / "study.toml").write_text(SMALL)
    gs.study(folder / "study.toml", folder / "out", workers=1, progress=False)
    return folder / "out"


def write(folder, *keys, jobs=1, processes=1, study=SMALL):
    table = ["[cluster]", f"jobs = {jobs}", f"processes = {processes}", "interface = 'lo'", *keys]
    (folder / "study.toml").write_text(study + "\n".join(table))


def said(folder):
    text = (folder / "said").read_text()
    assert not any(line.startswith("Traceback") for line in text.splitlines()), text
    return text


def until(study, folder, condition):
    wait_for(lambda: condition() or study.poll() is not None, 600)
    assert condition(), said(folder)


def test_a_study_waits_its_turn_and_gives_a_local_runs_tensors(slurm, local, tmp_path):
    (tmp_path / "my lab").symlink_to(sys.prefix)
    python = tmp_path / "my lab" / Path(sys.executable).relative_to(sys.prefix)
    directives = "directives = ['--mem-per-cpu=2G', '--begin=now+1hour']"
    write(tmp_path, f"python = '{python}'", directives, processes=2)
    with slurm.study(tmp_path) as study:
        until(study, tmp_path, lambda: "Waiting in SLURM's queue (BeginTime)" in said(tmp_path))
        slurm.run("scontrol", "update", f"job={slurm.jobs()[0]}", "StartTime=now")
        assert study.wait(900) == 0, said(tmp_path)
        assert not slurm.jobs() and not list(tmp_path.glob(".gatescope-key*"))
    assert_same_study(local, tmp_path / "out")


def test_a_job_that_dies_leaves_its_work_to_the_next(slurm, local, tmp_path):
    write(tmp_path, "directives = ['--dependency=singleton']", jobs=2)
    with slurm.study(tmp_path) as study:
        until(study, tmp_path, lambda: list(tmp_path.glob("out/**/epoch-0001.*")))
        study.send_signal(signal.SIGSTOP)  # lest it finish first
        (job,) = slurm.jobs("RUNNING")
        slurm.run("scancel", "--signal=KILL", job)
        study.send_signal(signal.SIGCONT)
        assert study.wait(900) == 0, said(tmp_path)
    assert f"Going on with the other jobs, since job {job} was cancelled" in said(tmp_path)
    assert_same_study(local, tmp_path / "out")


def test_the_table_overrides_sbatchs_variables_which_fill_in_the_rest(slurm, tmp_path):
    write(tmp_path, "queue = 'main'", "setup = ['sleep 900']", "directives = ['--comment \"a b\"']")
    variables = {"PARTITION": "brief", "TIMELIMIT": "1", "JOB_NAME": "other", "MEM_PER_CPU": "1"}
    variables |= {"WAIT": "1", "ARRAY_INX": "1-3", "ACCOUNT": "lab"}
    with slurm.study(tmp_path, **{f"SBATCH_{k}": v for k, v in variables.items()}) as study:
        until(study, tmp_path, lambda: "Submitted" in said(tmp_path))
        listed = slurm.run("squeue", "--noheader", "--array", "--format=%P %l %j %m %a %k")
    assert listed == "main 4:00:00 gatescope 2G lab a b\n"


def test_a_job_whose_reservation_is_deleted_is_not_waiting_its_turn(slurm, tmp_path):
    made = "reservation=lab", "starttime=now+1day", "duration=600", "users=root", "nodes=node"
    slurm.run("scontrol", "create", *made)
    write(tmp_path, "directives = ['--reservation=lab', '--begin=now+1day']")
    with slurm.study(tmp_path) as study:
        until(study, tmp_path, lambda: "Waiting in SLURM's queue" in said(tmp_path))
        slurm.run("scontrol", "update", "reservation=lab", "starttime=now", "endtime=now+1")
        until(study, tmp_path, lambda: "deleted" in said(tmp_path).lower())


def test_each_job_for_cuda_gets_another_gpu(slurm, tmp_path):
    setup = ["touch gpu-$CUDA_VISIBLE_DEVICES", "sleep 900"]
    (script := tmp_path / "job").write_text(Slurm(2, 1, setup=setup).on("cuda").job_script())
    for _ in range(2):
        slurm.run("sbatch", f"--chdir={tmp_path}", script)
    try:
        wait_for(lambda: len(list(tmp_path.glob("gpu-*"))) == 2, 60)
    finally:
        slurm.run("scancel", "--name=gatescope")
    assert sorted(each.name for each in tmp_path.glob("gpu-*")) == ["gpu-0", "gpu-1"]


def test_a_time_out_stops_the_study(slurm, tmp_path):
    write(tmp_path, study=SMALL.replace("epochs = 6", "epochs = 5000"))
    with slurm.study(tmp_path) as study:
        until(study, tmp_path, lambda: list(tmp_path.glob("out/**/epoch-0001.*")))
        (job,) = slurm.jobs()
        slurm.run("scontrol", "update", f"job={job}", "EndTime=now+1")
        assert study.wait(600) == 2
    assert f"error: job {job} ran out of time (raise cluster.walltime)" in said(tmp_path)
    assert "DUE TO TIME LIMIT" in said(tmp_path)


@pytest.mark.parametrize(
    ("keys", "causes"),
    [
        ("python = '/no/python'", ["failed", "/no/python: No such file or directory"]),
        (
            "setup = ['echo no module >&2; exit']\ndirectives = ['-e e-%j']",
            ["ends:\n    no module"],
        ),
        (CUT_OFF, ["failed", "this node cannot reach tls://127.0.0.1"]),
        ("queue = 'brief'", ["can never start (PartitionTimeLimit"]),
        ("queue = 'none'", ["sbatch refuses the job", "invalid partition"]),
    ],
    ids=["python", "setup", "network", "walltime", "queue"],
)
def test_jobs_that_can_give_no_worker_stop_the_study(slurm, tmp_path, keys, causes):
    write(tmp_path, keys, jobs=2)
    with slurm.study(tmp_path) as study:
        assert study.wait(600) == 2 and not slurm.jobs()
    assert all(cause in said(tmp_path).partition("error: ")[2] for cause in causes), said(tmp_path)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM, signal.SIGINT])
def test_a_signal_cancels_running_and_queued_jobs(slurm, tmp_path, number):
    write(tmp_path, "setup = ['sleep 900']", "directives = ['--dependency=singleton']", jobs=3)
    with slurm.study(tmp_path) as study:
        until(study, tmp_path, lambda: slurm.jobs("RUNNING") and len(slurm.jobs()) == 3)
        study.send_signal(number)
        assert study.wait(600) == 128 + number, said(tmp_path)
        assert not slurm.jobs() and not list(tmp_path.glob(".gatescope-key*"))
