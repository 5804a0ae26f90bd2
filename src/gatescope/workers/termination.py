"""SIGTERM and a hang-up end the process only once its workers and jobs are gone."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Terminated(BaseException):
    """Not SystemExit, which an analysis is allowed to raise and survive."""


class Termination:
    def __init__(self) -> None:
        self._caught: list[int] = []
        self._received, self._cleaning = 0, False

    def catch(self) -> None:
        """It leaves alone a signal that is ignored, as under nohup, or that has a handler."""
        if threading.current_thread() is threading.main_thread():
            for number in signal.Signals:
                if (
                    number.name in ("SIGTERM", "SIGHUP")
                    and signal.getsignal(number) == signal.SIG_DFL
                ):
                    self._caught.append(number)
                    signal.signal(number, self._receive)

    def hold(self) -> None:
        self._cleaning = True

    def release(self) -> None:
        while self._caught:
            signal.signal(self._caught.pop(), signal.SIG_DFL)
        self._cleaning = False
        if self._received:
            raise SystemExit(128 + self._received)  # only an orderly exit frees the semaphores

    def _receive(self, number: int, _: object) -> None:
        self._received = number
        if not self._cleaning:
            self.hold()  # a terminal that closes sends its hang-up twice
            raise _Terminated


@contextmanager
def spared_hang_ups() -> Iterator[None]:
    """A process that starts here outlives a hang-up, as loky's must, to free the semaphores."""
    before = (
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP]) if os.name == "posix" else None
    )
    try:
        yield
    finally:
        if before is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
