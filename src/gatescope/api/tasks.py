"""`generate` and `check_task`, which need a task and no model. Nothing here imports torch."""

from collections.abc import Mapping
from typing import Any

from gatescope.tasks import Task, checker
from gatescope.tasks.registry import GivenTask, make_task
from gatescope.waiting import Steps

_TOKENS_AT_ONCE = 2**20


def generate(task: GivenTask = None, count: int = 10, seed: int = 0) -> list[str]:
    """Sequences as text. `task` is a task, or some of its settings."""
    task = make_task(task)
    tokens, size = task.sample(count, seed).tokens, _TOKENS_AT_ONCE // task.context + 1
    firsts = Steps(range(0, count, size), "Writing sequences")
    return [" ".join(row) for at in firsts for row in task.words(tokens[at : at + size]).tolist()]


def check_task(task: Task | Mapping[str, Any]) -> Task:
    """Raise an error that names the first mistake in a task's class. With none, give the task."""
    task = make_task(task) if isinstance(task, Mapping) else task
    checker.check_task(task)
    return task
