import gc
import os
import subprocess
import sys
from dataclasses import dataclass

import pytest
import torch

import gatescope as gs
from gatescope import cli, waiting

torch.set_num_threads(1)
waiting.QUICK_SECONDS = float("inf")  # what a test prints must not depend on the machine's speed


def pytest_collection_finish():
    """Every library is imported by now, and each full garbage collection would walk them all."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def reference():
    return gs.load("reference")


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `gatescope ...` in this process, where torch is already loaded."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gatescope", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return Finished(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def process():
    """Runs Python in a process of its own."""

    def run(*arguments, **options):
        line = [sys.executable, *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, text=True, timeout=600, **options)
        return Finished(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def in_avx2(process):
    """Runs Python as on a processor without AVX-512, and gives what it prints."""
    from benchmarks.processes import AVX2, has_avx2

    if not has_avx2():
        pytest.skip("this processor can't run AVX2 code")

    def run(*arguments):
        done = process(*arguments, env=os.environ | AVX2)
        assert done.code == 0, done.out + done.err
        return done.out

    return run
