"""Job scripts, and what a study makes of SLURM's answers. test_slurm.py has a real SLURM."""

import os
import re
import resource
import shlex
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from places import ROOT
from studying import SMALL, assert_same_study

import gatescope as gs
from gatescope.workers import dask as cluster
from gatescope.workers import slurm_jobs
from gatescope.workers.slurm import Slurm
from gatescope.workers.slurm_jobs import SlurmJobs

DOCS = ROOT / "docs"


def test_the_job_script_of_the_docs(tmp_path, command):
    table = re.search(r"```toml\n(.*?)```", (DOCS / "guides/clusters.md").read_text(), re.DOTALL)[1]
    (tmp_path / "study.toml").write_text(table)
    script = command("study", tmp_path / "study.toml", "--job-script").out
    for line in "-p short", "-t 08:00:00", "--cpus-per-task=16", "--mem=32G", "--constraint=avx2":
        assert f"#SBATCH {line}\n" in script
    assert script.strip().splitlines()[-2:] == [
        "module load python/3.12",
        f"{shlex.quote(sys.executable)} -m gatescope.workers.dask_keys SCHEDULER KEY_FILE 16",
    ]


@pytest.mark.parametrize(
    ("keys", "asked"),
    [
        ({"memory": "4000"}, "--mem=4000M"),
        *(({"memory": each}, "--mem=16G") for each in ("16G", "16GB", "16 GiB", "16g", "16384")),
        ({"memory": "2.5G"}, "--mem=2560M"),
        ({"memory": "4096000K"}, "--mem=4000M"),
        ({"memory": "1T"}, "--mem=1024G"),
        ({"memory": "0"}, "--mem=0G"),
        *(({"directives": [each]}, each) for each in ("--mem-per-cpu=2G", "--mem-per-gpu 9G")),
        ({"directives": ["#SBATCH --mem=9G"]}, "--mem=9G"),
    ],
)
def test_memory_is_asked_for_once_and_as_slurm_means_it(keys, asked):
    assert re.findall("#SBATCH (--mem.*)", Slurm(1, **keys).job_script()) == [asked]


@pytest.mark.parametrize(
    ("directives", "asked"),
    [
        ([], ["--gres=gpu:1"]),
        (["--constraint=gpu", "--gpu-freq=high"], ["--gres=gpu:1"]),
        *(([each], [each]) for each in ("--gres=tmp:9G,gpu:a100:1", "-G 1", "--gpus-per-node=1")),
    ],
)
def test_with_cuda_each_job_asks_for_one_gpu(directives, asked):
    table = Slurm(4, processes=1, directives=directives)
    assert re.findall("#SBATCH ((?:--gres|-G|--gpus).*)", table.on("cuda").job_script()) == asked
    assert table.on("cpu") == table


@pytest.mark.parametrize(
    ("keys", "device", "remedy"),
    [
        ({"processes": 8}, "cuda", "set cluster.processes = 1"),
        ({"processes": 1}, "cuda:1", "use the device cuda, not cuda:1"),
        ({"processes": 1, "directives": ["--gres=tmp:9G"]}, "cuda", "add ,gpu:1 to it"),
    ],
)
def test_workers_that_would_lack_a_gpu_of_their_own_are_refused(keys, device, remedy):
    with pytest.raises(gs.GatescopeError, match=remedy):
        Slurm(4, **keys).on(device)


def test_the_command_stops_with_cuda_until_its_advice_is_followed(tmp_path, command):
    (file := tmp_path / "study.toml").write_text(f"{SMALL}[cluster]\njobs = 2\n")
    for mode in ["--out", tmp_path / "out"], ["--dry-run"], ["--job-script"]:
        done = command("study", file, "--device", "cuda", *mode)
        assert done.code == 2 and "would share one GPU" in done.err
    file.write_text(file.read_text() + re.search(r"set cluster\.(.*?),", done.err)[1])
    assert "#SBATCH --gres=gpu:1\n" in command("study", file, "--device=cuda", "--job-script").out


@pytest.mark.parametrize(
    "python",
    [
        "{home}/my lab's (new)/python",
        "~/my lab's (new)/python",
        "$HOME/my lab's (new)/python",
        '"{home}/my lab\'s (new)/python"',
        "env A=1 ~/my*/python",
    ],
)
def test_the_script_finds_a_python_whose_path_is_awkward(tmp_path, python):
    (file := tmp_path / "my lab's (new)/python").parent.mkdir()
    file.write_text('#!/bin/sh\necho "$2"')
    file.chmod(0o755)
    line = ["bash", "-c", Slurm(1, python=python.format(home=tmp_path)).job_script()]
    ran = subprocess.check_output(line, env=os.environ | {"HOME": str(tmp_path)}, text=True)
    assert ran == "gatescope.workers.dask_keys\n"


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("processes = 2", "'jobs' is missing"),
        ("jobs = 1\nwalltime = 04:00:00", "cluster.walltime must be text"),
        ("jobs = 1\nwalltime = '8h'", "cannot read cluster.walltime"),
        ("jobs = 1\nmemory = 'plenty'", "cannot read cluster.memory"),
        ("jobs = 1\nmemory = '16'", "'16' is 16 MB to SLURM, too little"),
        ("jobs = 1\nmemory = '16G'\ndirectives = ['--mem-per-cpu=2G']", "drop one"),
        ("jobs = 1\nmemory = '16G'\ndirectives = ['--mem=9G']", "drop one"),
        ("jobs = 1\ndirectives = ['--comment=\"open']", "cannot read the SLURM option --comment"),
        ("jobs = 1\nsetup = 'module load x'", "list of lines"),
    ],
)
@pytest.mark.parametrize("flag", ["--job-script", "--dry-run"])
def test_a_bad_table_is_refused(tmp_path, command, table, cause, flag):
    (tmp_path / "study.toml").write_text(f"{SMALL}[cluster]\n{table}")
    done = command("study", tmp_path / "study.toml", flag)
    assert done.code == 2 and cause in done.err


@pytest.fixture
def answers(tmp_path, monkeypatch):
    """Puts stand-ins for SLURM's commands on the path. Jobs are numbered from 1."""

    def install(**bodies):
        for name, body in bodies.items():
            (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
            (tmp_path / name).chmod(0o755)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(slurm_jobs, "_MOST_SECONDS_BETWEEN_LOOKS", 0)
    monkeypatch.setattr(cluster, "_LOOK_SECONDS", 0.02)
    install(sbatch="echo >>count; echo Submitted batch job $(wc -l <count)", scontrol="exit 1")
    install(scancel='echo "$@" >cancelled')
    return install


def study(jobs=1):
    pytest.importorskip("distributed")
    table = f"[cluster]\njobs = {jobs}\nprocesses = 1\ninterface = '{socket.if_indextoname(1)}'"
    Path("study.toml").write_text(SMALL + table)
    return gs.study("study.toml", "out")


@pytest.mark.parametrize(
    ("squeue", "cause"),
    [
        (
            "echo '1|OUT_OF_MEMORY|None|a'",
            "job 1 ran out of memory.*ends:\n    why\nNo job is left",
        ),
        ("echo Invalid job id specified >&2; exit 1", "job 1 is no longer known.*No job is left"),
        ("echo '1|PENDING|QOSMaxCpuPerJobLimit|a'", "job 1 can never start.*No job is left"),
        ("echo '1|PENDING|JobHeldAdmin|a'", r"job 1 start \(JobHeldAdmin\): ask whoever held"),
        ("echo '1|RUNNING|None|a'", "job 1 is running.*ends:\n    why\nthere has been no worker"),
        ("echo no controller >&2; exit 1", "squeue fails: no controller\nthere has been no worker"),
    ],
)
def test_a_job_that_gives_no_worker_stops_the_study(answers, monkeypatch, squeue, cause):
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 0)
    answers(squeue=squeue)
    log = "Traceback (most recent call last):\n  File\n    code\nwhy\n1 - nanny - INFO - Closing\n"
    Path("slurm-1.out").write_text(log)
    with pytest.raises(gs.GatescopeError, match=f"(?s){cause}"):
        study()
    assert Path("cancelled").read_text() == "--quiet 1\n"


def test_a_job_in_the_queue_is_waited_for_beyond_all_patience(answers, monkeypatch, capsys):
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 0)
    answers(
        squeue="echo >>looks; echo '1|FAILED|None|a'\n"
        "(($(wc -l <looks) < 9)) && echo '2|PENDING|Priority|a' || echo '2|TIMEOUT|None|a'"
    )
    with pytest.raises(gs.GatescopeError, match="job 2 ran out of time"):
        study(jobs=2)
    assert capsys.readouterr().err.splitlines()[1:] == [
        "Submitted to SLURM: job 1, 2",
        "Going on with the other jobs, since job 1 failed",
        "Waiting in SLURM's queue (Priority)",
    ]


@pytest.mark.parametrize(
    ("sbatch", "squeue"),
    [
        ("echo 7", "echo '7|PENDING|PartitionTimeLimit|short,long'"),
        ("echo 7", "echo '7_1|FAILED|None|a'; echo '7_[2-4]|PENDING|Resources|a'"),
        ("echo 7", "[ $SQUEUE_PARTITION ] || echo '7|CONFIGURING|None|a'"),
        (
            "echo 24 hours left; echo Submitted batch job 7 on cluster far",
            "[ $SLURM_CLUSTERS = far ] && echo 'CLUSTER: far' && echo '7|PENDING|Priority|a'",
        ),
    ],
)
def test_a_job_that_may_yet_start_is_not_given_up(answers, monkeypatch, sbatch, squeue):
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    answers(sbatch=sbatch, squeue=squeue)
    jobs = SlurmJobs(print)
    jobs.submit("", 1)
    jobs.look()
    assert jobs.queued and not jobs.over


TURNS = """None Priority Resources BeginTime Dependency Reservation PartitionDown AssocGrpCpuLimit
AssocGrpBilling AssocGrpBillingRunMinutes QOSGrpCPURunMinutesLimit QOSMaxJobsPerUserLimit"""
BLOCKS = """InvalidAccount InvalidQOS ReservationDeleted AssocGrpBillingMinutes QOSGrpGRESMinutes
AssocGrpCPUMinutesLimit QOSGrpWallLimit QOSUsageThreshold JobHeldUser JobHoldMaxRequeue"""
FINAL = """PartitionTimeLimit AssocMaxBillingMinutesPerJob QOSMaxGRESPerNode QOSMinGRES
AccountNotAllowed DependencyNeverSatisfied BadConstraints"""


@pytest.mark.parametrize(
    ("reasons", "expected"),
    [
        ([*TURNS.split(), "ReqNodeNotAvail, Reserved for maintenance"], "queued"),
        (
            [*BLOCKS.split(), "Reservation lab was deleted", "launch failed requeued held"],
            "blocked",
        ),
        ([*FINAL.split(), "Job's QOS not permitted to use this partition (a allows b)"], "over"),
    ],
)
def test_a_reason_for_waiting_is_a_turn_a_block_or_final(answers, reasons, expected):
    """A turn is waited for without end, a block for 10 minutes, and a final one not at all."""
    answers(squeue='echo "1|PENDING|$(cat reason)|a"')
    said = []
    jobs = SlurmJobs(said.append)
    jobs.submit("", 1)
    for reason in reasons:
        Path("reason").write_text(reason)
        jobs.look()
        found = [name for name in ("queued", "blocked", "over") if getattr(jobs, name)]
        assert found == [expected], reason
        assert expected == "over" or reason == "None" or reason in said[-1]


def test_the_scripts_options_go_on_the_command_line_where_no_variable_overrides(
    answers, monkeypatch
):
    answers(sbatch='printf "%s\\n" "${@:1:$#-1}" ${!SBATCH_*} >given; echo 7')
    for name in "SBATCH_ACCOUNT", "SBATCH_WAIT", "SBATCH_ARRAY_INX":
        monkeypatch.setenv(name, "1")
    table = Slurm(1, queue="short", directives=["--comment='a b' --nice # last"])
    SlurmJobs(print).submit(table.job_script(), 1)
    assert Path("given").read_text().splitlines() == [
        *("-J", "gatescope", "-p", "short", "-n", "1", "--cpus-per-task=8", "--mem=16G"),
        *("-t", "04:00:00", "--comment=a b", "--nice", "SBATCH_ACCOUNT"),
    ]


def test_a_job_that_fails_with_no_log_is_taken_to_lack_the_folder(answers):
    answers(squeue="echo '1|FAILED|None|a'")
    with pytest.raises(
        gs.GatescopeError, match="job 1 failed, and left no log here: run the study"
    ):
        study()
    assert not list(Path().glob(".gatescope-key*"))


def test_a_refusal_by_sbatch_is_passed_on(answers):
    answers(sbatch="[ -e once ] && echo over the limit >&2 && exit 1; touch once; echo 7")
    with pytest.warns(gs.GatescopeWarning, match="going on with 1 of 3 jobs.*over the limit"):
        SlurmJobs(print).submit("", 3)
    with pytest.raises(gs.GatescopeError, match="sbatch refuses the job: over the limit"):
        SlurmJobs(print).submit("", 3)


def test_jobs_that_cannot_be_cancelled_are_named(answers):
    answers(scancel="echo no controller >&2; exit 1")
    jobs = SlurmJobs(print)
    jobs.submit("", 2)
    with pytest.warns(gs.GatescopeWarning, match=r"no controller\): run scancel 1 2"):
        jobs.cancel()


def test_the_job_script_starts_workers_that_do_the_study(answers, tmp_path, monkeypatch):
    monkeypatch.setattr("gatescope.api.studies.write_report", lambda *_: None)
    answers(
        sbatch='set -m; bash -c "$(tee script <${!#})" >/dev/null 2>&1 &\necho $! | tee job',
        squeue='echo "$(cat job)|RUNNING|None|a"',
        scancel="kill -KILL -- -$2",
    )
    study()
    (key,) = re.findall(r"tls://127.0.0.1:\d+ (\S+)", Path("script").read_text())
    assert Path(key).parent == tmp_path and not Path(key).exists()
    assert "BEGIN" not in Path("script").read_text()
    Path("job").unlink()
    gs.study("study.toml", "local", workers=1, progress=False)
    assert not Path("job").exists()
    assert_same_study(tmp_path / "local", tmp_path / "out")


@pytest.mark.full
@pytest.mark.parametrize("signal", ["TERM", "KILL"])
def test_a_call_outlives_more_jobs_than_dask_allows(answers, signal):
    """Jobs run one after another, and the first five end as the call is being made."""
    pytest.importorskip("distributed")
    answers(
        sbatch='set -m; script="$(cat ${!#})"\n'
        '(for _ in {1..6}; do setsid -w bash -c "$script"; done) &>log &\necho $! | tee job',
        squeue='echo "$(cat job)|RUNNING|None|a"',
        scancel="kill -KILL -- -$2",
    )
    ends_its_job = f"echo >>made; (($(wc -l <made) > 5)) || kill -{signal} 0; wc -l <made"
    table = Slurm(1, processes=1, interface=socket.if_indextoname(1))
    with cluster.ClusterWorkers(table, print) as workers:
        workers.submit("key", partial(subprocess.check_output, ["bash", "-c", ends_its_job]))
        assert list(workers.results()) == [("key", b"6\n")]


@pytest.mark.skipif(sys.platform != "linux", reason="as with `dask scheduler`")
def test_the_scheduler_may_open_sockets_for_hundreds_of_workers(answers):
    pytest.importorskip("distributed")
    answers(squeue="exit 1")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    try:
        with cluster.ClusterWorkers(Slurm(1, interface=socket.if_indextoname(1)), print) as workers:
            workers.submit("key", int)
            assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] >= hard // 2
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
