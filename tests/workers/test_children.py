"""The child processes in which workers make their calls."""

import os
import pickle
import subprocess
import sys
from functools import partial

import psutil
import pytest

from gatescope.workers import children


@pytest.fixture
def own():
    yield (made := children.Children(apart=True))
    made.end()


@pytest.fixture
def call(own):
    return lambda *what: own.call(pickle.dumps(partial(*what)))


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
        "import functools, pickle; from gatescope.workers.children import call_in_child\n"
        f"call_in_child(pickle.dumps(functools.partial(exec, {busy!r})))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as worker:
        assert worker.stderr.readline() == b"0\n"
        worker.kill()
        # The pipe closes only when every process that has it is gone.
        assert worker.communicate(timeout=600)[1] == b""


def test_children_that_died_while_idle_count_against_no_call(call, own):
    for _ in range(4):
        (child := children._start(apart=True)).kill()
        child.wait()
        own._idle.append(child)
    assert call(bytes, 1) == b"\0"


def test_a_module_in_the_working_folder_hides_none_of_pythons(call, tmp_path, monkeypatch):
    (tmp_path / "pickle.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each not in ("", ".")])
    assert call(bytes, 1) == b"\0"


def test_none_is_started_once_they_have_been_ended(call, own):
    first = call(os.getpid)
    own.end()
    assert call(os.getpid) is None and not psutil.pid_exists(first)


def test_a_child_that_cannot_hand_in_its_answer_says_nothing():
    """It may find the pipe for answers closed before it sees that the calls have ended."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "gatescope.workers.children"], **pipes) as child:
        child.stdout.close()
        pickle.dump(pickle.dumps(int), child.stdin)
        child.stdin.flush()
        assert (child.wait(timeout=60), child.stderr.read()) == (0, b"")
