"""The child processes in which a Dask worker makes its calls."""

import os
import pickle
import subprocess
import sys
from functools import partial

import pytest

from gatescope.workers import call_processes


@pytest.fixture
def call(monkeypatch):
    monkeypatch.setattr(call_processes, "_idle", idle := [])
    yield lambda *what: call_processes.call_in_child(pickle.dumps(partial(*what)))
    for child in idle:
        child.communicate()


@pytest.mark.parametrize(("crashes", "answer"), [(3, b"4\n"), (4, None)])
def test_a_call_fails_when_it_has_killed_four_processes(call, tmp_path, crashes, answer):
    count = tmp_path / "count"
    script = f"echo >>$0; (($(wc -l <$0) > {crashes})) || kill -KILL $PPID; wc -l <$0"
    assert call(subprocess.check_output, ["bash", "-c", script, count]) == answer
    assert count.read_text() == "\n" * 4
    assert call(bytes, 1) == b"\0"


def test_one_child_lasts_through_calls_that_print_read_and_raise(call):
    first = call(os.getpid)
    assert call(os.write, 1, b"noise\n") == 6 and call(os.read, 0, 1) == b""
    with pytest.raises(ImportError, match="no_such_module"):
        call(__import__, "no_such_module")
    assert call(os.getpid) == first != os.getpid()


def test_a_child_has_a_local_workers_settings_whatever_a_nanny_has_set(call, monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    assert call(os.getenv, "MALLOC_TRIM_THRESHOLD_", "unset") == "unset"
    assert call(os.getenv, "OMP_NUM_THREADS") == "1"


def test_a_busy_child_ends_with_its_worker():
    busy = "import sys, time; print(int('torch' in sys.modules)); time.sleep(900)"
    script = (
        "import functools, pickle; from gatescope.workers.call_processes import call_in_child\n"
        f"call_in_child(pickle.dumps(functools.partial(exec, {busy!r})))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as worker:
        assert worker.stderr.readline() == b"0\n"
        worker.kill()
        # The pipe closes only when every process that has it is gone.
        assert worker.communicate(timeout=600)[1] == b""


def test_children_that_died_while_idle_count_against_no_call(call):
    for _ in range(4):
        (child := call_processes._start_child()).kill()
        child.wait()
        call_processes._idle.append(child)
    assert call(bytes, 1) == b"\0"
