"""Sequences of a task. Nothing here needs torch."""

from gatescope.tasks import ReferenceBack, Task


def generate(task: Task | None = None, count: int = 10, seed: int = 0) -> list[str]:
    """Sequences as text."""
    return (task or ReferenceBack()).sample(count, seed).text()
