"""Tasks by name."""

from collections.abc import Mapping
from typing import Any

from gatescope.settings import check_choice, from_mapping
from gatescope.tasks.base import Task
from gatescope.tasks.reference_back import ReferenceBack

TASKS: dict[str, type[Task]] = {task.name: task for task in (ReferenceBack,)}


def make_task(description: Mapping[str, Any]) -> Task:
    """The inverse of `Task.describe`."""
    settings = dict(description)
    name = settings.pop("name", ReferenceBack.name)
    check_choice("task", name, TASKS)
    return from_mapping(TASKS[name], settings, "task")
