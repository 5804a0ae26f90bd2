"""Local worker processes. They get values and return values, and never touch a folder."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import cloudpickle
import joblib
from threadpoolctl import threadpool_limits

from gatescope.errors import GatescopeError
from gatescope.models.devices import one_thread
from gatescope.settings import check_count
from gatescope.workers.children import Children
from gatescope.workers.termination import Termination

Call = Callable[[], Any]


def worker_count(asked: int | None, runs: int, device: str) -> int:
    """By default one per core, or one for a GPU; never more than there are runs."""
    if asked is None:
        asked = joblib.cpu_count() if device == "cpu" else 1
    check_count("workers", asked, 1, 4096)
    return min(asked, runs)


class Workers:
    """Runs pure calls, so one whose worker dies is made again. A lone worker is this process."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._children, self._threads = Children(apart=True), ThreadPoolExecutor(count)
        self._waiting: deque[tuple[Any, Call]] = deque()
        self._running: dict[Future, Any] = {}
        self._termination = Termination()

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self._termination.hold()
        try:
            self._shut_down()
        finally:
            self._termination.release()

    def submit(self, key: Any, call: Call) -> None:
        if self.count == 1:
            self._waiting.append((key, call))
            return
        self._termination.catch()
        pickled = cloudpickle.dumps(partial(answer_to, call))
        self._running[self._threads.submit(self._children.call, pickled)] = key

    def results(self) -> Iterator[tuple[Any, Any]]:
        """Each key with its call's result, or its exception. More may be submitted meanwhile."""
        while self._waiting:
            key, call = self._waiting.popleft()
            with threadpool_limits(1):
                result = attempt(call)
            yield key, result
        while self._running:
            for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                yield self._running.pop(future), result_in(future.result())

    def _shut_down(self) -> None:
        self._children.end()
        self._threads.shutdown(cancel_futures=True)


def attempt(call: Call) -> Any:
    """The call's result or its exception, computed on one thread."""
    try:
        with one_thread():
            return call()
    except Exception as error:
        return error


def answer_to(call: Call) -> bytes:
    return cloudpickle.dumps(attempt(call))


def result_in(answer: bytes | None) -> Any:
    """What a child's answer holds. It gives none to a call that killed it every time."""
    if answer is None:
        return GatescopeError("its worker kept dying, perhaps for lack of memory")
    return pickle.loads(answer)
