"""SIGTERM and a hang-up end the process only once its workers and jobs are gone."""

import signal
import threading

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


class _Terminated(BaseException):
    """Not SystemExit, which an analysis is allowed to raise and survive."""


class Termination:
    def __init__(self) -> None:
        self._caught: list[int] = []
        self._received, self._cleaning = 0, False

    def catch(self) -> None:
        """Take over each signal, unless it is ignored, as under nohup, or has a handler."""
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    self._caught.append(number)
                    signal.signal(number, self._receive)

    def hold(self) -> None:
        self._cleaning = True

    def release(self) -> None:
        while self._caught:
            signal.signal(self._caught.pop(), signal.SIG_DFL)
        self._cleaning = False
        if self._received:
            raise SystemExit(128 + self._received)

    def _receive(self, number: int, _: object) -> None:
        self._received = number
        if not self._cleaning:
            self.hold()  # a terminal that closes sends its hang-up twice
            raise _Terminated
