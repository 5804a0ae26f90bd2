"""What people saw, as a task's sequences. `read_seen` gives it, and `showing` runs models on it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gatescope.people.costs.scoring import read_people
from gatescope.people.reading import People
from gatescope.people.seen.any_task import read_any_task
from gatescope.people.seen.base import Seen
from gatescope.people.seen.reference_back import SeenReferenceBack, is_reference_back
from gatescope.tasks import Task


def read_seen(
    task: Task, people: People, keywords: Mapping[str, Any], outputs: Iterable[Path] = ()
) -> Seen:
    """Reads people's trials of this task, with `behaviour`'s keywords."""
    if is_reference_back(task):
        return SeenReferenceBack(read_people(people, keywords, outputs)[1])
    return read_any_task(task, people, keywords, outputs)
