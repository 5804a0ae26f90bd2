"""Sequences of a task. Nothing here needs torch."""

from gatescope.tasks import ReferenceBack, Task
from gatescope.waiting import Steps

_TOKENS_AT_ONCE = 2**20


def generate(task: Task | None = None, count: int = 10, seed: int = 0) -> list[str]:
    """Sequences as text."""
    task = task or ReferenceBack()
    tokens, size = task.sample(count, seed).tokens, _TOKENS_AT_ONCE // task.context + 1
    firsts = Steps(range(0, count, size), "Writing sequences")
    return [" ".join(row) for at in firsts for row in task.words(tokens[at : at + size]).tolist()]
