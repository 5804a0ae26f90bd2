"""A task's rules as a table: a row per state, and a column per possible trial.

With pools, a row serves all the states that differ only in their symbols' names. Its columns are
for the symbols that it remembers and for new ones, and a cell says which are remembered next.
"""

import base64
import itertools
import math
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gatescope.reports.explorer.standard_states import Standardiser
from gatescope.reports.memory import Memory, walk
from gatescope.tasks import Task
from gatescope.tasks.base import Trial
from gatescope.waiting import Steps, counting

MOST_CELLS = 300_000
BYTES_PER_CELL = 7  # two 16-bit numbers in base64, and a share of its state's contents
UNLISTED = 2**16 - 1


class _Row(NamedTuple):
    """`depth` is the fewest trials known to lead to its state. `remembered` counts, by pool."""

    depth: int
    trials: tuple[Trial, ...]
    remembered: tuple[int, ...]


def rule_table(
    task: Task, examples: Iterable[Sequence[str]] = (), most_cells: int = MOST_CELLS
) -> dict[str, Any]:
    """Where not all states fit, those of the `examples` come first, and then their neighbours."""
    memory = Memory.of(task)
    standard = Standardiser(task, memory)
    rows, complete = _rows(standard, examples, most_cells)
    numbers = {state: number for number, state in enumerate(rows)}
    kinds: dict[tuple[Any, ...], int] = {}
    following, outcomes = [], []
    for state, row in Steps(rows.items(), "Listing the task's rules"):
        for trial in itertools.product(*standard.fields(row.remembered)):
            after, outcome = task.step(state, trial)
            after, _, kept = standard.of(after, (*row.trials, trial))
            answer = None if outcome.by_chance else outcome.answer
            kind = answer, memory.name(outcome.reads), memory.name(outcome.writes), kept
            following.append(numbers.get(after, UNLISTED))
            outcomes.append(kinds.setdefault(kind, len(kinds)))
    layouts = list(dict.fromkeys(row.remembered for row in rows.values()))
    keys = "answer", "reads", "writes", "kept"
    return {
        "slots": memory.names,
        "pools": [pool.tokens for pool in standard.pools],
        "contents": [memory.contents(state, hidden=standard.opaque) for state in rows],
        "layouts": [{"remembered": each, "fields": standard.fields(each)} for each in layouts],
        "layout": packed([layouts.index(row.remembered) for row in rows.values()]),
        "next": packed(following),
        "outcome": packed(outcomes),
        "outcomes": [dict(zip(keys, kind, strict=True)) for kind in kinds],
        "complete": complete,
    }


def _rows(
    standard: Standardiser, examples: Iterable[Sequence[str]], most_cells: int
) -> tuple[dict[Hashable, _Row], bool]:
    """As many as fit of the states in which a trial can begin, and whether that is all of them."""
    task, rows, waiting = standard.task, dict[Hashable, _Row](), deque[tuple[Hashable, _Row]]()
    cells = [0]  # a running sum over the rows

    def reach(state: Hashable, trials: tuple[Trial, ...], depth: int) -> None:
        state, trials, kept = standard.of(state, trials)
        if state not in rows:
            row = _Row(depth, trials, tuple(map(len, kept)))
            cells.append(cells[-1] + math.prod(map(len, standard.fields(row.remembered))))
        elif depth < rows[state].depth:  # it is nearer than it seemed
            row = rows[state]._replace(depth=depth)
        else:
            return
        rows[state] = row
        waiting.append((state, row))

    reach(task.start(), (), 0)
    for tokens in examples:
        trials = tuple(zip(*[iter(tokens)] * task.width, strict=False))
        for depth, (state, _, _) in enumerate(walk(task, tokens)):
            reach(state, trials[:depth], depth)
    with counting("Listing the task's states", most_cells) as begin:
        while waiting and cells[-1] <= most_cells and len(rows) <= UNLISTED:
            (state, row), before = waiting.popleft(), cells[-1]
            if row is rows[state] and row.depth + 1 < task.length:
                for trial in itertools.product(*standard.fields(row.remembered)):
                    reach(task.step(state, trial)[0], (*row.trials, trial), row.depth + 1)
            begin(cells[-1] - before)
    fitting = min(sum(total <= most_cells for total in cells[1:]), UNLISTED)
    return dict(itertools.islice(rows.items(), fitting)), fitting == len(rows)


def packed(numbers: Any, dtype: str = "<u2") -> str:
    """The numbers' bytes, in base64."""
    return base64.b64encode(np.asarray(numbers, dtype).tobytes()).decode()
