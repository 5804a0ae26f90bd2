"""A real SLURM of one node, in namespaces of its own: no port is opened and no process is left."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

from studying import wait_for

INSTALL = "apt-get install --no-install-recommends munge slurmctld slurmd slurm-client iproute2"
_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
_CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MessageTimeout=60
GresTypes=gpu
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=64000 Gres=gpu:2
PartitionName=main Nodes=node Default=YES
PartitionName=brief Nodes=node MaxTime=10
"""
# SLURM resolves 127.0.0.1 only if the machine has another address. When `cat` ends, all do.
_DAEMONS = """
set -e
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mungekey --create --keyfile munge.key
munged --force --key-file munge.key --socket "$PWD/munge.socket" --pid-file munge.pid \\
    --seed-file munge.seed --log-file munge.log
slurmctld -D &
slurmd -D -N node &
touch started
cat
"""


class OneNode:
    def __init__(self, folder, holder):
        self._environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": _PATH}
        self._enter = ["nsenter", f"--target={holder}", "--net"]

    def run(self, *line):
        done = subprocess.run(
            [*self._enter, *line], env=self._environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def jobs(self, states="PENDING,RUNNING"):
        return self.run("squeue", "--noheader", f"--states={states}", "--format=%i").split()

    @contextmanager
    def study(self, folder, **variables):
        """`gatescope study` of the folder's study.toml, which writes to `said` there."""
        line = [sys.executable, "-m", "gatescope", "study", "study.toml", "--out", "out"]
        with (
            (folder / "said").open("w") as said,
            subprocess.Popen(
                [*self._enter, *line],
                cwd=folder,
                env=self._environment | variables,
                stdout=said,
                stderr=said,
                preexec_fn=hear_signals,
            ) as process,
        ):
            try:
                yield process
            finally:
                process.kill()
                self.run("scancel", "--name=gatescope")


def hear_signals():
    """Under nohup or in the background, a child would inherit "ignore"."""
    for number in signal.SIGHUP, signal.SIGINT:
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def one_node(folder):
    for program in "munged", "slurmctld", "slurmd", "sbatch", "ip":
        assert shutil.which(program, path=_PATH), f"{program} is missing: {INSTALL}"
    assert os.getuid() == 0, "SLURM's daemons need root: run these tests as root"
    (folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=folder))
    (folder / "gres.conf").write_text("Name=gpu File=/dev/null,/dev/zero\n")  # stand-ins
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    line = ["unshare", "--net", "--pid", "--kill-child", "--mount-proc"]
    with (
        (folder / "daemons.log").open("w") as log,
        subprocess.Popen(
            [*line, "bash", "-c", _DAEMONS],
            cwd=folder,
            env=os.environ | {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": _PATH},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
        ) as holder,
    ):
        wait_for(lambda: (folder / "started").exists() or holder.poll() is not None)
        assert holder.poll() is None, (folder / "daemons.log").read_text()
        slurm = OneNode(folder, holder.pid)
        wait_for(lambda: "idle" in slurm.run("sinfo", "--noheader", "--format=%t").split())
        yield slurm
