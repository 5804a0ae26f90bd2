"""Standard output and error, when the reader has left or the disk is full."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

import gatescope as gs


class _Guarded:
    """After a failure the rest is discarded, so that the work is still finished and saved."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, call: Callable[..., object], *arguments: str) -> None:
        try:
            call(*arguments)
        except OSError as error:
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            self.failure = error


@contextmanager
def guarded_streams() -> Iterator[None]:
    """A reader that has left, such as `head`, is no error. A lost result is."""
    out: Any = sys.stdout and _Guarded(sys.stdout)
    err: Any = sys.stderr and _Guarded(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        try:
            yield
        finally:
            print(end="", flush=True)
            if out and out.failure and not isinstance(out.failure, BrokenPipeError):
                raise gs.GatescopeError(
                    f"cannot write to standard output ({out.failure.strerror}): send it elsewhere"
                )
