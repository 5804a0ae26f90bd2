"""What a model was trained on, for files from before they recorded that."""

from collections.abc import Callable, Mapping
from typing import Any

from gatescope.settings import sections_of
from gatescope.tasks.past import PAST, USUAL_SEQUENCES

Described = dict[str, Any]


def lessons_of(run: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A past, from a run's `task`, `training` and `mix` settings.

    Each task of a mix is given all the sequences, of which it had some.
    """
    task = run["task"]
    training = {"sequences": USUAL_SEQUENCES, "data_seed": 0, **run.get("training", {})}
    parts = ({**task, **changes} for changes in sections_of(run.get("mix") or {}))
    mixed = [{"task": each, "mixed_into": task, **training} for each in parts]
    return [{"task": task, **training}, *mixed]


def with_past(described: Described, find: Callable[[str], Described | None]) -> Described:
    """A stage's description, with its past from the earlier stages that `find` gives."""
    if PAST in described or "after" not in described:
        return described
    if not (before := find(described["after"]["setting"])):
        return described
    lessons = with_past(before, find).get(PAST, {}).get("lessons", [])
    return described | {PAST: {"lessons": lessons + lessons_of(before)}}
