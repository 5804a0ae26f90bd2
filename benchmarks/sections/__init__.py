"""The sections. Each can run alone."""

from collections.abc import Callable

from benchmarks.results import Findings
from benchmarks.sections import (
    auditing,
    coordinator,
    drawing,
    growth,
    memory,
    scale,
    startup,
    tracking,
    training,
    workers,
)
from benchmarks.timing import Size

SECTIONS: dict[str, Callable[[Size], Findings]] = {
    "training": training.measure,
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
