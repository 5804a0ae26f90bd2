"""A task's rules as a table: a row per state, and a column per possible trial."""

import base64
import itertools
import math
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from gatescope.reports.memory import Memory, walk
from gatescope.tasks import Task

MOST_CELLS = 300_000
BYTES_PER_CELL = 7  # two 16-bit numbers in base64, and a share of its state's contents
UNLISTED = 2**16 - 1


def rule_table(
    task: Task, examples: Iterable[Sequence[str]] = (), most_cells: int = MOST_CELLS
) -> dict[str, Any]:
    """Where not all states fit, those of the `examples` come first, and then their neighbours."""
    memory, fields = Memory.of(task), task.fields.values()
    most = min(most_cells // math.prod(map(len, fields)), UNLISTED)
    states, complete = _states(task, examples, most)
    numbers = {state: number for number, state in enumerate(states)}
    kinds: dict[tuple[str | None, ...], int] = {}
    following, outcomes = [], []
    for state in states:
        for trial in itertools.product(*fields):
            after, outcome = task.step(state, trial)
            answer = None if outcome.by_chance else outcome.answer
            kind = answer, memory.name(outcome.reads), memory.name(outcome.writes)
            following.append(numbers.get(after, UNLISTED))
            outcomes.append(kinds.setdefault(kind, len(kinds)))
    return {
        "slots": memory.names,
        "contents": [memory.contents(state) for state in states],
        "next": _packed(following),
        "outcome": _packed(outcomes),
        "outcomes": [dict(zip(("answer", "reads", "writes"), kind, strict=True)) for kind in kinds],
        "complete": complete,
    }


def _states(
    task: Task, examples: Iterable[Sequence[str]], most: int
) -> tuple[list[Hashable], bool]:
    """At most `most` of the states in which a trial can begin, and whether that is all of them."""
    depths = {task.start(): 0}  # the fewest trials that are known to lead to each
    for tokens in examples:
        for depth, (state, _, _) in enumerate(walk(task, tokens)):
            depths[state] = min(depth, depths.get(state, depth))
    waiting = deque(depths.items())
    while waiting and len(depths) <= most:
        state, depth = waiting.popleft()
        if depth > depths[state] or depth + 1 >= task.length:
            continue
        for trial in itertools.product(*task.fields.values()):
            after = task.step(state, trial)[0]
            if depth + 1 < depths.get(after, task.length):  # it is new, or nearer than it seemed
                depths[after] = depth + 1
                waiting.append((after, depth + 1))
    return list(depths)[:most], len(depths) <= most


def _packed(numbers: list[int]) -> str:
    return base64.b64encode(np.array(numbers, dtype="<u2").tobytes()).decode()
