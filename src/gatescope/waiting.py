"""Progress and the time left, on standard error, for work that turns out to be slow.

Counts nest. The outermost one is shown, and an inner one says how far its current piece has got.
"""

import math
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")

QUICK_SECONDS = 3.0
_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_REDRAWS = 30.0, 0.5


class _Count:
    def __init__(self, label: str, total: float) -> None:
        self.label, self.total = label, total
        self.done = self.piece = self.share = 0.0
        self.began, self.drawn = monotonic(), 0
        self.due = self.began + QUICK_SECONDS

    def show(self, share: float) -> None:
        self.share, now = max(self.share, share), monotonic()
        if now < self.due or not 0 < self.share < 1 or not sys.stderr:
            return
        left = (now - self.began) * (1 / self.share - 1)
        line = f"{self.label}: {int(100 * self.share)}%, about {duration(left)} left"
        redraws = sys.stderr.isatty()
        self.due = now + (_SECONDS_BETWEEN_REDRAWS if redraws else _SECONDS_BETWEEN_LINES)
        print(line.ljust(self.drawn), end="\r" if redraws else "\n", file=sys.stderr, flush=True)
        self.drawn = len(line) * redraws

    def erase(self) -> None:
        if self.drawn:
            print(" " * self.drawn, end="\r", file=sys.stderr, flush=True)


class _Open(threading.local):
    def __init__(self) -> None:
        self.counts: list[_Count] = []
        self.quiet = False


_open = _Open()


@contextmanager
def counting(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Gives the function to call before each piece of the work, with its part of `total`."""
    count, counts = _Count(label, total), _open.counts

    def begin(piece: float) -> None:
        count.done, count.piece, share = count.done + count.piece, piece, 0.0
        for each in reversed(counts):
            share = min((each.done + share * each.piece) / (each.total or 1), 1)
        if not _open.quiet:
            counts[0].show(share)

    counts.append(count)
    try:
        yield begin
    finally:
        counts.remove(count)
        count.erase()


@contextmanager
def stages(label: str, *costs: float) -> Iterator[Callable[..., Any]]:
    """Gives a function that makes a call, as the next of stages with these relative costs."""
    coming = iter(costs)
    with counting(label, sum(costs)) as begin:

        def stage(call: Callable[..., T], *arguments: Any) -> T:
            begin(next(coming))
            return call(*arguments)

        yield stage


@dataclass(frozen=True)
class Steps(Generic[T]):
    """Loop over this in place of `items`, which take about as long as each other.

    It is no generator, since a traceback could keep one of those, and so its count, open.
    """

    items: Iterable[T]
    label: str
    total: int | None = None

    def __iter__(self) -> Iterator[T]:
        total = len(cast(Sized, self.items)) if self.total is None else self.total
        if total == 1:  # it would stand at 99% through all but the first of its inner counts
            yield from self.items
            return
        with counting(self.label, total) as begin:
            for item in self.items:
                begin(1)
                yield item


@contextmanager
def quiet(wanted: bool = True) -> Iterator[None]:
    before, _open.quiet = _open.quiet, _open.quiet or wanted
    try:
        yield
    finally:
        _open.quiet = before


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{5 * math.ceil(seconds / 5)} seconds"
    return f"{round(seconds / 60)} minutes" if seconds < 5400 else f"{round(seconds / 3600)} hours"
