"""A study's SLURM jobs: submitted, watched and cancelled."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from gatescope.errors import GatescopeError, warn
from gatescope.workers.slurm import sbatch_options

_COMMAND_SECONDS, _MOST_SECONDS_BETWEEN_LOOKS = 120, 30
_LOG_LINES = 12
_NO_LOG = ", and left no log here: run the study from a folder that the nodes share"
# What would bury the cause in a log: Dask's notes, and the frames of its tracebacks.
_CHATTER = re.compile(r"(?m)^(.* - INFO - .*|Traceback .*(\n .*)*|(The above|During handling) .*)")
_ENDINGS = {
    "TIMEOUT": "ran out of time (raise cluster.walltime)",
    "OUT_OF_MEMORY": "ran out of memory (raise cluster.memory)",
    "FAILED": "failed",
    "COMPLETED": "ended",
    "CANCELLED": "was cancelled",
    "PREEMPTED": "gave way to another",
    "DEADLINE": "missed its deadline",
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "lost its node",
    "GONE": "is no longer known to SLURM",
}
# Reasons for waiting that lie in what the job asks for, so that no wait ends them.
_NEVER = re.compile(
    r"PartitionTimeLimit|PerJob|Max\w+PerNode|MaxMemPerLimit|QOSMin|BadConstraints|NeverSatisfied"
    r"|NotAllowed|not permitted"
)
# Reasons that may pass, but not by the job's turn coming, and what to do about each.
_BLOCKS = {
    "[Hh]eld|Hold": "ask whoever held it",
    "Reservation.*[Dd]eleted": "take that reservation out of cluster.directives",
    "Invalid|AccountingPolicy": "check cluster.account, and any --qos",
    # These limits count past jobs too. Those with RunMinutes count only the running ones.
    r"Grp\w+(?<!Run)Minutes|GrpWall|UsageThreshold": "ask for more hours, or use another account",
    "PartitionConfig|PartitionNodeLimit": "see that cluster.queue has nodes for such a job",
}
# A user's defaults that would hide jobs from squeue and scancel, multiply them, or block sbatch.
_IGNORED_VARIABLES = "SQUEUE_", "SCANCEL_", "SBATCH_ARRAY_INX", "SBATCH_WAIT"


@dataclass(frozen=True)
class _Job:
    state: str
    reason: str = ""
    queues: str = ""

    @property
    def ending(self) -> str:
        # A job in several queues shows the reason of one, and may yet start in another.
        if self.state == "PENDING" and "," not in self.queues and _NEVER.search(self.reason):
            return f"can never start ({self.reason}: change the [cluster] table)"
        return _ENDINGS.get(self.state, "")

    @property
    def remedy(self) -> str:
        """What to do if it waits for something other than its turn."""
        remedies = (remedy for cause, remedy in _BLOCKS.items() if re.search(cause, self.reason))
        return "" if self.ending or self.state == "RUNNING" else next(remedies, "")

    @property
    def queued(self) -> bool:
        waits = self.state in ("PENDING", "CONFIGURING", "REQUEUED", "SUSPENDED")
        return waits and not self.ending and not self.remedy


class SlurmJobs:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._began, self._due = say, monotonic(), 0.0
        self._submitted: list[str] = []
        self._jobs: dict[str, _Job] = {}
        self._accounts: dict[str, str] = {}  # of the jobs that ended, the latest last
        self._trouble = self._said = ""
        self._environment = {
            k: v for k, v in os.environ.items() if not k.startswith(_IGNORED_VARIABLES)
        }
        if shutil.which("sbatch") is None:
            raise GatescopeError(
                "the study has a [cluster] table, but sbatch is not here: run it on the cluster, "
                "or give --workers N to run it on this machine"
            )

    def submit(self, script: str, count: int) -> None:
        # In a thread, so that no Ctrl-C comes between a job's submission and the note of its id.
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as thread:
            (file := Path(folder, "job.sh")).write_text(script, "utf-8")
            for done in range(count):
                try:
                    thread.submit(self._submit_one, file, sbatch_options(script)).result()
                except GatescopeError as error:
                    if not done:
                        raise GatescopeError(f"sbatch refuses the job: {error}") from None
                    warn(f"going on with {done} of {count} jobs, as sbatch refuses more: {error}")
                    break
        self._say(f"Submitted to SLURM: job {', '.join(self._submitted)}")

    def cancel(self) -> None:
        try:
            if self._submitted:
                self._run("scancel", "--quiet", *self._submitted)
        except GatescopeError as error:
            warn(f"the jobs may be left ({error}): run scancel {' '.join(self._submitted)}")

    def look(self) -> None:
        """Say what has changed. It asks ever less often, since everyone shares SLURM."""
        if monotonic() < self._due:
            return
        try:
            self._jobs, self._trouble = self._listed(), ""
        except GatescopeError as error:
            self._jobs, self._trouble = {}, f"squeue fails: {error}"
        self._due = monotonic() + min((monotonic() - self._began) / 4, _MOST_SECONDS_BETWEEN_LOOKS)
        ended = [n for n, job in self._jobs.items() if job.ending and n not in self._accounts]
        for name in ended:
            self._accounts[name] = f"job {name} {self._jobs[name].ending}"
        if ended and not self.over:
            lost = "; ".join(self._accounts[name] for name in ended)
            self._say(f"Going on with the other jobs, since {lost}{self._log(ended[-1])}")
        waiting = [job for job in self._jobs.values() if job.queued or job.remedy]
        reasons = sorted({job.reason for job in waiting} - {"None"})
        line = f"Waiting in SLURM's queue ({', '.join(reasons) or 'no reason given yet'})"
        if (self.queued or self.blocked) and line != self._said:
            self._say(line)
            self._said = line

    @property
    def over(self) -> bool:
        return bool(self._jobs) and all(job.ending for job in self._jobs.values())

    @property
    def queued(self) -> bool:
        """None is running, and one has only to wait for its turn."""
        jobs = self._jobs.values()
        return any(job.queued for job in jobs) and all(job.state != "RUNNING" for job in jobs)

    @property
    def blocked(self) -> str:
        """Why no job is running and one can't start, with the remedy. Empty if that is not so."""
        if all(job.state != "RUNNING" for job in self._jobs.values()):
            for name, job in self._jobs.items():
                if job.remedy:
                    return f"SLURM does not let job {name} start ({job.reason}): {job.remedy}"
        return ""

    def account(self) -> str:
        """What became of a job that is still there, or else of the last to end, with its log."""
        for name, job in self._jobs.items():
            if not (job.ending or job.queued):
                reason = f" ({job.reason})" * (job.reason != "None")
                return f"job {name} is {job.state.lower()}{reason}{self._log(name)}"
        for name in reversed(self._accounts):
            unseen = _NO_LOG * (name in self._jobs and self._jobs[name].state == "FAILED")
            return self._trouble or self._accounts[name] + (self._log(name) or unseen)
        return self._trouble

    def _submit_one(self, file: Path, options: list[str]) -> None:
        # SBATCH_* variables override a script's options, and the command line overrides both.
        answer = self._run("sbatch", *options, str(file))
        found = re.search(r"(?m)(?:^|batch job )(\d+)(?:(?:;| on cluster )(\S+))?$", answer)
        if not found:
            raise GatescopeError(f"its answer names no job: {answer.strip()!r}")
        self._submitted.append(found[1])
        if found[2]:
            self._environment["SLURM_CLUSTERS"] = found[2]

    def _listed(self) -> dict[str, _Job]:
        line = "squeue", "--all", "--states=all", "--noheader", "--format=%i|%T|%r|%P"
        try:
            listing = self._run(*line, f"--jobs={','.join(self._submitted)}")
        except GatescopeError as error:
            if "Invalid job id" not in str(error):
                raise
            listing = ""
        rows = [row.split("|") for row in listing.splitlines() if row.count("|") == 3]
        jobs = {name: _Job(*rest) for name, *rest in rows}
        known = {name.partition("_")[0] for name in jobs}  # 7_1 is of the array 7
        return {name: _Job("GONE") for name in self._submitted if name not in known} | jobs

    def _log(self, name: str) -> str:
        path = Path(f"slurm-{name}.out")
        with suppress(GatescopeError):  # a directive may have moved it
            if found := re.search("StdErr=(.+)", self._run("scontrol", "show", "job", name)):
                path = Path(found[1])
        with suppress(OSError):
            text = _CHATTER.sub("", path.read_text("utf-8", "replace"))
            if lines := [line for line in text.splitlines() if line.strip()]:
                return "\n    ".join([f". Its log {path} ends:", *lines[-_LOG_LINES:]])
        return ""

    def _run(self, *line: str) -> str:
        try:
            done = subprocess.run(
                line,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                env=self._environment,
                timeout=_COMMAND_SECONDS,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C and hang-up
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GatescopeError(str(error)) from None
        if done.returncode:
            raise GatescopeError(" ".join(done.stderr.split()))
        return done.stdout
