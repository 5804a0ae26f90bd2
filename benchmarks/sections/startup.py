"""How long a user waits before anything happens, by the wall clock."""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.processes import GATESCOPE
from benchmarks.results import Findings, Row, Target
from benchmarks.timing import Size

_PREPARE = """
import time
from gatescope.training.tables import prepare
start = time.perf_counter()
prepare()
print(time.perf_counter() - start)
"""


def measure(size: Size) -> Findings:
    helping = median(_help_seconds() for _ in range(size.rounds))
    if size.tiny:
        cold, warm = None, _kernel_seconds({})
    else:
        with tempfile.TemporaryDirectory() as folder:
            # The cache falls back on the temporary folder, so that must be empty as well.
            empty = {"GATESCOPE_CACHE": folder, "TMPDIR": folder}
            cold, warm = _kernel_seconds(empty), _kernel_seconds(empty)
    rows: list[Row] = [
        {"wait": "`gatescope --help`", "seconds": helping},
        {"wait": "compiling the kernel, once per machine", "seconds": cold},
        {"wait": "loading it from the cache", "seconds": warm},
    ]
    return Findings([rows], [Target("`gatescope --help`, seconds", helping, "under", 0.5)])


def _help_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([*GATESCOPE, "--help"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def _kernel_seconds(environment: dict[str, str]) -> float:
    command = [sys.executable, "-c", _PREPARE]
    return float(subprocess.check_output(command, env=os.environ | environment))
