"""A Dask worker makes each call in a child process, and so outlives a call that crashes.

That tells two deaths apart. If the child dies, the call may be to blame. If the worker dies, as
when its job ends, no call is. This module loads no torch, so that only the children pay for it.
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
_idle: list[Any] = []  # children that are between calls; a busy one belongs to a thread of Dask's


def call_in_child(call: bytes) -> bytes | None:
    """What a pickled call returns, or None if it killed its process at every attempt."""
    for _ in range(_ATTEMPTS):
        child = _living_child()
        try:
            pickle.dump(call, child.stdin)
            child.stdin.flush()
            answer = pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            with suppress(OSError), child:
                child.kill()
            continue
        _idle.append(child)
        if isinstance(answer, Exception):
            raise answer
        return answer
    return None


def _living_child() -> Any:
    """One that died between calls, as at a job's end, counts against none."""
    with suppress(IndexError):
        while (child := _idle.pop()).poll() is not None:
            with suppress(OSError), child:
                pass
        return child
    return _start_child()


def _start_child() -> subprocess.Popen[bytes]:
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)}
    # Dask's nannies set this. It makes malloc ask the system anew for each large tensor.
    environment.pop("MALLOC_TRIM_THRESHOLD_", None)
    line = [sys.executable, "-m", __name__]
    return subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def _answer_calls() -> None:
    """Be the child: answer each call, and end with the worker, even in the middle of one."""
    asked, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a call prints goes to the worker's log
    sys.stdout = sys.stderr
    calls: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                calls.put(pickle.load(asked))
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=listen, daemon=True).start()
    while call := calls.get():
        try:
            answer = pickle.loads(call)()
        except Exception as error:
            answer = error
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _answer_calls()
