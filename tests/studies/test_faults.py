"""After any fault, the same command finishes with the results of an undisturbed run."""

import errno
import os
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from studying import SMALL, assert_same_study, wait_for

import gatescope as gs

FAULTS = "SIGKILL", "Ctrl-C", "one worker"


class Started:
    """`gatescope study` with two workers, in a session of its own, as in a terminal."""

    def __init__(self, file, out, workers=2, largest_file=None):
        line = [sys.executable, "-m", "gatescope", "study", file, "--out", out]

        def prepare():
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits "ignore"
            if largest_file:
                resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

        self.out, self.log = out, out.with_suffix(".log")
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*line, "--workers", str(workers)],
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=prepare,
            )

    def members(self):
        """Every living process that it began, even once it is gone itself."""
        found = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if os.getsid(process.pid) == self.process.pid and process.status() != "zombie":
                    found.append(process)
        return found

    def strike(self, fault):
        with suppress(ProcessLookupError, psutil.Error):
            if fault == "SIGKILL":
                self.process.kill()
            elif fault == "Ctrl-C":
                os.killpg(self.process.pid, signal.SIGINT)
            else:
                workers = [p for p in self.members() if "workers.children" in " ".join(p.cmdline())]
                for worker in workers[:1]:
                    worker.kill()

    def finish(self):
        code = self.process.wait(timeout=600)
        wait_for(lambda: not self.members(), 120)
        return code


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    (folder / "study.toml").write_text(SMALL.replace("epochs = 6", "epochs = 8"))
    gs.study(folder / "study.toml", folder / "whole", workers=1, progress=False)
    return folder / "study.toml", folder / "whole"


def struck(fault, file, out, files, delay):
    """The fault comes `delay` seconds after the folder holds so many files."""
    run = Started(file, out)
    wait_for(lambda: count_files(out) >= files or run.process.poll() is not None)
    time.sleep(delay)
    run.strike(fault)
    code = run.finish()
    assert "Traceback" not in run.log.read_text()
    return code


def count_files(folder):
    return sum(len(names) for _, _, names in os.walk(folder))


@pytest.mark.full
def test_one_fault_after_another_loses_nothing(undisturbed, tmp_path):
    (file, whole), out, codes = undisturbed, tmp_path / "out", []
    for fault in FAULTS:
        codes.append(struck(fault, file, out, count_files(out) + 6, delay=0))
    assert codes == [-signal.SIGKILL, 130, 0]
    assert_same_study(whole, out)


@pytest.mark.full
@pytest.mark.parametrize("moment", range(50))
def test_a_fault_at_a_random_moment_loses_nothing(moment, undisturbed, tmp_path):
    rng = random.Random(moment)
    (file, whole), out, fault = undisturbed, tmp_path / "out", FAULTS[moment % 3]
    code = struck(fault, file, out, rng.randrange(1, count_files(whole)), rng.random() ** 3 / 2)
    if fault == "one worker":
        assert code == 0
    else:
        gs.study(file, out, workers=1, progress=False)
    assert_same_study(whole, out)


def test_writes_that_fail_as_on_a_full_disk_lose_nothing(undisturbed, tmp_path, monkeypatch):
    """The disk fills again and again, each time halfway through a later write."""
    (file, whole), write, failed = undisturbed, Path.write_bytes, set()

    def filling(path, data):
        kind = path.parent.name, path.name.split(".")[1].partition("-")[0]
        kind = "tables" if kind[0] == "tables" else "figures" if kind[0] == "figures" else kind[1]
        if path.is_relative_to(tmp_path) and kind not in failed:
            failed.add(kind)
            write(path, data[: len(data) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", filling)
    refusals = []
    while not (tmp_path / "report.html").exists():
        try:
            gs.study(file, tmp_path, workers=1, progress=False)
        except gs.GatescopeError as error:
            refusals.append(str(error))
            assert len(refusals) <= len(failed)
    assert failed >= {"study", "run", "epoch", "model", "status", "tables", "results", "report"}
    assert all("cannot write" in each and "No space left" in each for each in refusals)
    assert_same_study(whole, tmp_path)


def test_a_write_that_is_cut_short_and_then_a_second_command_harm_nothing(undisturbed, tmp_path):
    (file, whole), out = undisturbed, tmp_path / "out"
    run = Started(file, out, 1, largest_file=4000)
    assert run.finish() == 2 and "error: cannot write" in run.log.read_text()
    run = Started(file, out, 1)
    wait_for(lambda: count_files(out) >= 5 or run.process.poll() is not None)
    run.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(gs.GatescopeError, match="another command is writing"):
            gs.study(file, out, workers=1, progress=False)
    finally:
        run.process.send_signal(signal.SIGCONT)
    assert run.finish() == 0
    assert_same_study(whole, out)


INTERRUPTED_READS = """
import random, signal, sys
from pathlib import Path
import gatescope as gs
from gatescope.store.checkpoints import read_checkpoint

signal.signal(signal.SIGALRM, signal.default_int_handler)
rng, interrupted = random.Random(0), 0
for read, path in zip((read_checkpoint, gs.load), map(Path, sys.argv[1:])):
    read(path)
    for _ in range(1000):
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 1e-3))
            read(path)
            signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            interrupted += 1
print(interrupted)
"""


def test_ctrl_c_while_tensors_are_read_becomes_no_other_error(undisturbed, process):
    seed = undisturbed[1] / "runs/main/seed-0"
    files = seed / "checkpoints/epoch-0001.safetensors", seed / "model.safetensors"
    done = process("-c", INTERRUPTED_READS, *files)
    assert done.code == 0 and int(done.out) > 0, done.err
