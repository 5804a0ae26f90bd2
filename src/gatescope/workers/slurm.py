"""A study's `[cluster]` table, and the job script that it stands for."""

import math
import re
import shlex
import sys
from dataclasses import dataclass, field, replace

from gatescope.errors import GatescopeError, naming
from gatescope.settings import check_count

_MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024, "T": 1024**2}
_LEAST_MEGABYTES, _USUAL_MEGABYTES = 200, 2048  # of one worker


@dataclass(frozen=True)
class Slurm:
    """`processes` and `memory` are those of one job."""

    jobs: int
    processes: int = 8
    memory: str = ""
    walltime: str = "04:00:00"
    queue: str = ""
    account: str = ""
    interface: str = ""
    python: str = ""
    setup: list[str] = field(default_factory=list)
    directives: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_count("cluster.jobs", self.jobs, 1, 1000)
        check_count("cluster.processes", self.processes, 1, 1024)
        for name in "memory", "walltime", "queue", "account", "interface", "python":
            if not isinstance(value := getattr(self, name), str):
                raise GatescopeError(f"cluster.{name} must be text in quotes, not {value!r}")
        for name in "setup", "directives":
            lines = getattr(self, name)
            if not (isinstance(lines, list) and all(isinstance(line, str) for line in lines)):
                raise GatescopeError(f"cluster.{name} must be a list of lines, not {lines!r}")
        if not re.fullmatch(r"(?i)(\d+-)?\d+(:\d+){0,2}|unlimited|infinite|-1", self.walltime):
            raise GatescopeError(
                f'cannot read cluster.walltime {self.walltime!r}: write it as "08:00:00", '
                'or with days as "2-00:00:00"'
            )
        if 0 < (megabytes := self._megabytes()) < _LEAST_MEGABYTES * self.processes:
            raise GatescopeError(
                f"cluster.memory {self.memory!r} is {megabytes} MB to SLURM, too little for "
                f'processes = {self.processes}: write it as "{2 * self.processes}G"'
            )
        if self.memory and (other := self._memory_directive()):
            raise GatescopeError(
                f"cluster.memory and {other} in cluster.directives both set the memory: drop one"
            )
        sbatch_options(self.job_script())  # refuses a directive whose quotes are open

    def on(self, device: str) -> "Slurm":
        """The table for training on a device. With cuda, each job asks for its one worker's GPU."""
        if not device.startswith("cuda"):
            return self
        if device not in ("cuda", "cuda:0"):
            raise GatescopeError(f"SLURM chooses each job's GPU: use the device cuda, not {device}")
        if self.processes > 1:
            raise GatescopeError(
                f"a job's {self.processes} workers would share one GPU: set cluster.processes = 1, "
                "and cluster.jobs to the number of GPUs that you want"
            )
        asked = " ".join(sbatch_options(self.job_script()))
        if re.search(r"(^| )(-G|--gpus|--(gres|tres-per-task)[= ]\S*(gpu|shard|mps))", asked):
            return self
        if re.search("--gres[= ]", asked):  # of two such options, SLURM heeds only the last
            raise GatescopeError("--gres in cluster.directives names no GPU: add ,gpu:1 to it")
        return replace(self, directives=["--gres=gpu:1", *self.directives])

    def job_script(self, scheduler: str = "SCHEDULER", key_file: str = "KEY_FILE") -> str:
        megabytes = self._megabytes()
        memory = f"{megabytes}M" if megabytes % 1024 else f"{megabytes // 1024}G"
        options = {
            "-J ": "gatescope",
            "-p ": self.queue,
            "-A ": self.account,
            "-n ": 1,
            "--cpus-per-task=": self.processes,
            "--mem=": not self._memory_directive() and memory,
            "-t ": self.walltime,
        }
        directives = [f"{flag}{value}" for flag, value in options.items() if value]
        directives += [line.removeprefix("#SBATCH").strip() for line in self.directives]
        worker = ["-m", "gatescope.workers.dask_keys", scheduler, key_file, str(self.processes)]
        worker += [self.interface] * bool(self.interface)
        lines = [
            "#!/usr/bin/env bash\n",
            *(f"#SBATCH {line}" for line in directives),
            *self.setup,
            f"{self._quoted_python()} {shlex.join(worker)}\n",
        ]
        return "\n".join(lines)

    def _megabytes(self) -> int:
        """As SLURM reads it: units are powers of 1024, none means M, and 0 is a whole node's."""
        if not self.memory:
            return _USUAL_MEGABYTES * self.processes
        if not (found := re.fullmatch(r"(?i)\s*(\d*\.?\d+)\s*(?:([KMGT])i?B?)?\s*", self.memory)):
            raise GatescopeError(f'cannot read cluster.memory {self.memory!r}: write it as "16G"')
        return math.ceil(float(found[1]) * _MEGABYTES[(found[2] or "M").upper()])

    def _memory_directive(self) -> str:
        found = re.search(r"--mem(-per-[cg]pu)?(?=[= ])", "\n".join(self.directives))
        return found[0] if found else ""

    def _quoted_python(self) -> str:
        if not self.python:
            return shlex.quote(sys.executable)
        if re.match(r"""[\w-]+ |['"]""", self.python):  # a command, or quoted already
            return self.python
        # Every other part is a ~ or a variable, which the node's shell must still expand.
        parts = re.split(r"(^~\w*/|\$\w+|\$\{\w+\})", self.python)
        return "".join(shlex.quote(p) if p and n % 2 == 0 else p for n, p in enumerate(parts))


def sbatch_options(script: str) -> list[str]:
    """A script's `#SBATCH` lines, as the words of a command line."""
    words = []
    for line in re.findall(r"(?m)^#SBATCH(.*)", script):
        with naming(f"cannot read the SLURM option {line.strip()}", ValueError):
            words += shlex.split(line, comments=True)
    return words
