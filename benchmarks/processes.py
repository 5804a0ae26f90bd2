"""Measurements that need a process of their own."""

import multiprocessing
import re
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

from llvmlite import binding
from threadpoolctl import threadpool_limits

from gatescope.models.devices import one_thread

T = TypeVar("T")

GATESCOPE = [sys.executable, "-m", "gatescope"]

# The environment in which the kernel, PyTorch and NumPy all do without AVX-512.
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+sse4.2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def has_avx2() -> bool:
    return bool(binding.get_host_cpu_features().get("avx2"))


def in_new_process(call: Callable[[], T]) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_on_one_thread, call).result()


def peak_megabytes() -> float:
    """The most resident memory that this process has had."""
    # On Linux getrusage carries the parent's peak over into a child.
    status = Path("/proc/self/status")
    if status.exists() and (found := re.search(r"VmHWM:\s*(\d+) kB", status.read_text())):
        return int(found[1]) * 1024 / 1e6
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def _on_one_thread(call: Callable[[], T]) -> T:
    with one_thread(), threadpool_limits(1):
        return call()
