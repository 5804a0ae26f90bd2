"""Local worker processes. They get values and return values, and never touch a folder."""

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import loky
from threadpoolctl import threadpool_limits

from gatescope.errors import GatescopeError
from gatescope.models.devices import one_thread
from gatescope.settings import ONE_THREAD, check_count
from gatescope.workers.termination import Termination, spared_hang_ups

KEPT_DYING = "its worker kept dying, perhaps for lack of memory"
_ATTEMPTS = 4


def worker_count(asked: int | None, runs: int, device: str) -> int:
    """By default one per core, or one for a GPU; never more than there are runs."""
    if asked is None:
        asked = loky.cpu_count() if device == "cpu" else 1
    check_count("workers", asked, 1, 4096)
    return min(asked, runs)


@dataclass
class _Work:
    key: Any
    call: Callable[[], Any]
    attempts: int = 0


class Workers:
    """Runs pure calls, so one whose worker dies is made again. A lone worker is this process."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._executor: Any = None
        self._waiting: deque[_Work] = deque()
        self._running: dict[Future, _Work] = {}
        self._termination = Termination()

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self._termination.hold()
        try:
            self._shut_down()
        finally:
            self._termination.release()

    def submit(self, key: Any, call: Callable[[], Any]) -> None:
        self._waiting.append(_Work(key, call))
        if self._executor is not None:
            with suppress(BrokenExecutor):  # `results` will meet it too, and recover
                self._start_waiting()

    def results(self) -> Iterator[tuple[Any, Any]]:
        """Each key with its call's result, or its exception. More may be submitted meanwhile."""
        while self._waiting or self._running:
            if self.count == 1:
                work = self._waiting.popleft()
                with threadpool_limits(1):
                    result = attempt(work.call)
                yield work.key, result
                continue
            try:
                self._start_waiting()
                for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                    result = future.result()
                    yield self._running.pop(future).key, result
            except BrokenExecutor:
                yield from self._recover()

    def _start_waiting(self) -> None:
        if self._executor is None:
            self._termination.catch()
            # loky would take a worker's cached training data for a leak, and restart it.
            environment = ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
            with spared_hang_ups():
                self._executor = loky.ProcessPoolExecutor(
                    self.count, env=environment, initializer=_follow, initargs=(os.getpid(),)
                )
        while self._waiting and len(self._running) < 2 * self.count:
            # A last attempt runs alone, so that no call fails for another's fault.
            together = [self._waiting[0], *self._running.values()]
            if self._running and any(work.attempts == _ATTEMPTS - 1 for work in together):
                break
            future = self._executor.submit(attempt, self._waiting[0].call)
            self._running[future] = self._waiting.popleft()

    def _recover(self) -> Iterator[tuple[Any, Exception]]:
        lost = list(self._running.values())
        self._shut_down()
        for work in lost:
            work.attempts += 1
            if work.attempts < _ATTEMPTS:
                self._waiting.append(work)
            else:
                yield work.key, GatescopeError(KEPT_DYING)

    def _shut_down(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(wait=True, kill_workers=True)
        self._executor, self._running = None, {}


def attempt(call: Callable[[], Any]) -> Any:
    try:
        with one_thread():
            return call()
    except Exception as error:
        return error


def _follow(coordinator: int) -> None:
    """Leave Ctrl-C to the coordinator, and end with it even if it is killed."""

    def watch() -> None:
        while os.getppid() == coordinator:
            time.sleep(0.5)
        os._exit(1)

    gc.freeze()  # loky may collect after every call, and would walk all of torch each time
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
