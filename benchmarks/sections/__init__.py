"""The sections. Each can run alone."""

from collections.abc import Callable

from benchmarks.results import Findings
from benchmarks.sections import (
    auditing,
    avx2,
    coordinator,
    drawing,
    growth,
    memory,
    narrow,
    scale,
    startup,
    tracking,
    training,
    workers,
)
from benchmarks.timing import Size

SECTIONS: dict[str, Callable[[Size], Findings]] = {
    "training": training.measure,
    "narrow": narrow.measure,
    "avx2": avx2.measure,
    "drawing": drawing.measure,
    "auditing": auditing.measure,
    "tracking": tracking.measure,
    "workers": workers.measure,
    "coordinator": coordinator.measure,
    "scale": scale.measure,
    "growth": growth.measure,
    "memory": memory.measure,
    "startup": startup.measure,
}
