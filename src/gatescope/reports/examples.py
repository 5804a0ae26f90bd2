"""A task in words, and short sequences that show it. Its rules choose them, never a model."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from gatescope.reports.blocks import Shown
from gatescope.reports.memory import Memory, walk
from gatescope.reports.phrases import count, description, listing
from gatescope.tasks import ReferenceBack, Task, Trials

_SEQUENCES, _TARGETS = 200, 2000
_TOKENS = 20  # about as many as fit across the page


@dataclass(frozen=True)
class Example:
    """A minimal pair, up to the token at which the answer is read, and the positions to patch."""

    clean: list[str]
    corrupt: list[str]
    clean_answer: str
    corrupt_answer: str
    positions: list[int]


def outline(task: Task) -> str:
    """The shape of a task's sequences, and then what its class says of it."""
    shape = (
        f"A sequence of {task.name} has {count(task.length, 'trial')}, each of "
        f"{task.width} tokens: {listing(task.fields)}."
    )
    if isinstance(task, ReferenceBack) and task.pool:
        whose = "each register's" if task.separate_symbols else "its"
        shape += f" Each sequence draws {whose} {task.symbols} symbols from a pool of {task.pool}."
    return f"{shape} {description(task)}".strip()


def rule(task: Task) -> str:
    """What the model must do, for a reader who has never met the task."""
    if type(task) is not ReferenceBack:
        said = description(task) or outline(task)
        return f"In {task.name}, the model must give each scored trial's answer. {said}"
    slots = f"each of {task.registers} memory slots, or registers"
    return (
        f"The model must keep a symbol in {slots if task.registers > 1 else 'a register of memory'}"
        ". Each trial asks whether a register holds the symbol shown: “same” or “diff”. Then "
        "“store” puts that symbol in the register, and “ignore” does not."
    )


def plain_example(task: Task) -> list[str]:
    """A short sequence, up to a target's query; if none is scored, the first trial."""
    if len(trials := _short_targets(task)):
        return _tokens(trials, _best(trials))
    return list(task.words(task.sample(1).tokens[0, : task.width - 1]))


def marker_examples(task: Task) -> dict[str, Example]:
    trials, examples = _short_targets(task), {}
    for name, marker in task.markers().items():
        pairs = trials.edit(marker.edits).flipping()
        if not len(pairs):
            continue
        row = _best(pairs.clean)
        clean, corrupt = _tokens(pairs.clean, row), _tokens(pairs.corrupt, row)
        was, becomes = (task.vocabulary[side.answer[row]] for side in (pairs.clean, pairs.corrupt))
        where = np.zeros(len(clean), dtype=bool)
        for role in marker.at.split(","):
            where |= role == "all" or pairs.clean.where(role.strip())[row, : len(clean)]
        examples[name] = Example(clean, corrupt, was, becomes, np.flatnonzero(where).tolist())
    return examples


def story(task: Task) -> pd.DataFrame:
    """A few varied trials: a row per trial and part of the memory, with what that part holds."""
    sample, memory = task.sample(_SEQUENCES), Memory.of(task)
    shown = min(task.length, max(2, _TOKENS // max(task.width, 3)))
    first = min(max(0, int(sample.trial.min(initial=task.length)) - 2), task.length - shown)
    candidates = task.words(sample.tokens[:, : (first + shown) * task.width]).tolist()
    tokens = max(candidates, key=lambda tokens: _variety(task, tokens, first))
    return pd.DataFrame(
        {
            "trial": trial,
            "tokens": " ".join(tokens[trial * task.width : (trial + 1) * task.width]),
            "answer": outcome.answer or "",
            "slot": name,
            "holds": held,
            "read": name == memory.name(outcome.reads) and outcome.answer is not None,
            "written": name == memory.name(outcome.writes),
        }
        for trial, (state, _, outcome) in enumerate(walk(task, tokens))
        for name, held in zip(memory.names, memory.contents(state), strict=True)
        if trial >= first
    )


def strip(story: pd.DataFrame, task: Task) -> list[Shown]:
    """A story's trials, each with what it reads from memory and what it leaves there."""
    held, trials = story.set_index(["trial", "slot"])["holds"], []
    for trial, rows in story.groupby("trial"):
        tokens, answer = rows.iloc[0][["tokens", "answer"]]
        reads = [f"{row.slot} holds {row.holds}" for row in rows[rows["read"]].itertuples()]
        writes = [
            f"then {slot} gets {held.get((trial + 1, slot), 'a new content')}"
            for slot in rows.loc[rows["written"], "slot"]
        ]
        notes = [*(reads if answer else ["not scored"]), *(writes or ["nothing is stored"])]
        # An unscored trial's answer token is mere filler, which would read as a wrong answer.
        asked = tokens.rpartition(" ")[0] if answer or [*task.fields][-1] == "answer" else tokens
        trials.append(Shown(asked, answer, notes))
    return trials


def _variety(task: Task, tokens: list[str], first: int) -> int:
    states, _, outcomes = zip(*list(walk(task, tokens))[first:], strict=True)
    kinds = states, outcomes, [outcome.answer for outcome in outcomes], tokens[first * task.width :]
    varied = sum(len(set(kind)) for kind in kinds) + (outcomes[-1].writes is None)
    varied += all(len(set(state)) == len(state) for state in states[1:] if isinstance(state, tuple))
    # A trial that stores nothing teaches most if the next one reads the same slot.
    return varied + 2 * any(
        one.writes is None and one.reads == after.reads and one.answer != after.answer
        for one, after in pairwise(outcomes)
    )


def _short_targets(task: Task) -> Trials:
    trials = task.sample(_SEQUENCES)
    return trials.select(np.sort(np.argsort(trials.trial, kind="stable")[:_TARGETS]))


def _best(trials: Trials) -> int:
    """The target nearest to the page's width; among those, one with a trial since its store."""
    distance = np.abs((trials.trial + 1) * trials.task.width - 0.8 * _TOKENS)
    return int(np.lexsort([trials.trial - trials.find("stored") != 2, distance])[0])


def _tokens(trials: Trials, row: int) -> list[str]:
    """A target's sequence, up to its query."""
    return list(trials.task.words(trials.tokens[trials.sequence[row], : trials.query[row] + 1]))
