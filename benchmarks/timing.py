"""How much is run, and how it is timed."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from gatescope.training import Training


@dataclass(frozen=True)
class Size:
    """`turn` is about how many seconds each contender trains for in a round."""

    tiny: bool
    rounds: int
    turn: float
    widths: tuple[int, ...]
    training: Training
    test_sequences: int


FULL = Size(False, 9, 0.2, (32, 64, 128), Training(), 1000)
TINY = Size(True, 1, 0.0, (16,), Training(batch_size=4, sequences=16), 8)


def cpu_seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def interleave(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Each call's CPU seconds in each round. The order rotates, so that none is always first."""
    names = list(calls)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for index in range(rounds):
        first = index % len(names)
        for name in names[first:] + names[:first]:
            seconds[name].append(cpu_seconds(calls[name]))
    return seconds


def ratio(above: Sequence[float], below: Sequence[float]) -> float:
    """The median of the rounds' own ratios, so that a slow spell of the machine cancels."""
    return statistics.median(a / b for a, b in zip(above, below, strict=True))
