"""Child processes that make calls, so that whoever asks outlives a call that crashes.

On a cluster that tells two deaths apart. If the child dies, the call may be to blame. If the Dask
worker dies, as when its job ends, no call is. This module loads no torch: only the children do.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from gatescope.settings import ONE_THREAD

_ATTEMPTS = 4


class Children:
    """A child for each thread that is calling. Each is kept for the next call.

    Those that stand `apart` have a process group of their own, which Ctrl-C does not reach.
    """

    def __init__(self, *, apart: bool) -> None:
        self._apart = apart
        self._started: list[Any] = []
        self._idle: list[Any] = []
        self._lock, self._ended = threading.Lock(), False

    def call(self, call: bytes) -> bytes | None:
        """What a pickled call returns, or None if it killed its process at every attempt."""
        for _ in range(_ATTEMPTS):
            if (child := self._take()) is None:
                break
            try:
                pickle.dump(call, child.stdin)
                child.stdin.flush()
                answer = pickle.load(child.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                _end(child)
                continue
            self._idle.append(child)
            if isinstance(answer, Exception):
                raise answer
            return answer
        return None

    def end(self) -> None:
        """Kill them all, and start no more."""
        with self._lock:
            self._ended = True
            for child in self._started:
                child.kill()
            while self._idle:
                _end(self._idle.pop())

    def _take(self) -> Any:
        """An idle child or a new one. One that died between calls counts against no call."""
        with self._lock:
            while self._idle:
                if (child := self._idle.pop()).poll() is None:
                    return child
                _end(child)
            if self._ended:
                return None
            self._started.append(child := _start(self._apart))
            return child


_of_this_worker = Children(apart=False)  # what ends a job must end them too


def call_in_child(call: bytes) -> bytes | None:
    """Make a call on a Dask worker, whose children last as long as it does."""
    return _of_this_worker.call(call)


def _start(apart: bool) -> subprocess.Popen[bytes]:
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    # Dask's nannies set this. It makes malloc ask the system anew for each large tensor.
    environment.pop("MALLOC_TRIM_THRESHOLD_", None)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        process_group=0 if apart else None,
    )


def _end(child: Any) -> None:
    with suppress(OSError), child:
        child.kill()


def _answer_calls() -> None:
    """Be the child: answer each call, and end with the parent, even in the middle of one."""
    asked, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a call prints goes to the parent's standard error
    sys.stdout = sys.stderr
    calls: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                calls.put(pickle.load(asked))
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # where there are no process groups
    threading.Thread(target=listen, daemon=True).start()
    while call := calls.get():
        try:
            answer = pickle.loads(call)()
        except Exception as error:
            answer = error
        try:
            pickle.dump(answer, answers)
            answers.flush()
        except BrokenPipeError:  # the parent is gone, and `listen` has yet to see it
            os._exit(0)


if __name__ == "__main__":
    _answer_calls()
