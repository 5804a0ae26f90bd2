"""SIGTERM and a hang-up end a command with its workers, and without a word."""

import os
import signal
import subprocess
import sys

import pytest

from gatescope.workers.local import Workers

SCRIPT = """
import functools, signal, time
from gatescope.workers.local import Workers

signal.signal(signal.SIGHUP, signal.SIG_DFL)
with Workers(2) as workers:
    for seconds in 0, 900, 900:
        workers.submit(seconds, functools.partial(time.sleep, seconds))
    for _ in workers.results():
        print("working", flush=True)
"""


@pytest.mark.full
@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_worker(send, number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SCRIPT], start_new_session=True, **pipes) as run:
        assert run.stdout.readline() == "working\n"
        send(run.pid, number)
        # The pipes close only when every process that has them is gone.
        assert run.communicate(timeout=600) == ("", "")
    assert run.returncode == 128 + number


def test_sigterm_waits_for_the_cleaning_and_an_ignored_hang_up_stays_ignored():
    class Interrupted(Workers):
        def _shut_down(self):
            signal.raise_signal(signal.SIGTERM)
            steps.append("cleaned")

    steps, before = [], signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with pytest.raises(SystemExit, match="143"), Interrupted(2) as workers:
            workers._termination.catch()
            for number in signal.SIGHUP, signal.SIGTERM:
                signal.raise_signal(number)
                steps.append(number)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert steps == [signal.SIGHUP, "cleaned"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
