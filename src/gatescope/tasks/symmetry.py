"""Which of a task's tokens its answers depend on, found by trying its rules."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from gatescope.tasks.base import Task
from gatescope.tasks.machine import NOTHING, outcomes
from gatescope.tasks.trials import Trials

_SAMPLED_TRIALS = 2000


@lru_cache(maxsize=16)
def interchangeable(task: Task) -> tuple[str, ...]:
    """The fields whose tokens are mere names: to shuffle them only renames the answers alike.

    A field that no answer depends on is not one, since a flanker or a colour may matter to people.
    Nor is one that shares its tokens with such a field.
    """
    tokens, answers = _sample(task)
    found = []
    for field in (field for field in task.fields if _matters(task, field)):
        names = shuffled_ids(task, [field], len(tokens), np.random.default_rng(0))
        moved = np.take_along_axis(names, tokens, 1)
        due = np.where(answers == NOTHING, NOTHING, np.take_along_axis(names, answers, 1))
        is_possible = task.allowed[np.arange(task.context), moved].all()
        if is_possible and np.array_equal(outcomes(task, moved).answers, due):
            found.append(field)
    named = {token for field, own in task.fields.items() if field not in found for token in own}
    return tuple(field for field in found if named.isdisjoint(task.fields[field]))


def mere_labels(task: Task) -> list[str]:
    """The interchangeable fields that can be renamed alone: no answer or other field has theirs."""
    shown = (token for tokens in list(task.fields.values())[:-1] for token in tokens)
    uses = Counter([*task.answers, *shown])
    alone = (field for field in list(task.fields)[:-1] if field in interchangeable(task))
    return [field for field in alone if all(uses[token] == 1 for token in task.fields[field])]


def shuffled_ids(
    task: Task, fields: Sequence[str], count: int, rng: np.random.Generator
) -> np.ndarray:
    """For each of so many sequences, every token's new id. Each field's are shuffled."""
    names = np.tile(np.arange(len(task.vocabulary), dtype=np.int16), (count, 1))
    for ids in (task.ids(task.fields[field]) for field in fields):
        names[:, ids] = rng.permuted(names[:, ids], axis=1)
    return names


def reads_last_field(task: Task) -> bool:
    """Whether the answer's place shows something that matters on a trial that is not scored."""
    return _matters(task, list(task.fields)[-1])


@lru_cache(maxsize=64)
def _matters(task: Task, field: str) -> bool:
    """Whether any answer changes if this field always shows its first token."""
    tokens, answers = _sample(task)
    tokens[:, list(task.fields).index(field) :: task.width] = task.ids(task.fields[field][:1])
    return not np.array_equal(outcomes(task, tokens).answers, answers)


def without_answers(
    task: Task, tokens: np.ndarray, rng: np.random.Generator | None = None
) -> np.ndarray:
    """The sequences as people see them, with no right answer shown on any scored trial.

    In its place is the field's first token, or with `rng` a random one.
    """
    ids, tokens = task.ids(list(task.fields.values())[-1]), tokens.copy()
    if len(ids) > 1:
        scored = outcomes(task, tokens).answers != NOTHING
        shown = tokens[:, task.width - 1 :: task.width]
        shown[scored] = ids[0] if rng is None else rng.choice(ids, scored.sum())
    return tokens


def as_seen(trials: Trials) -> Trials:
    """The same targets, in sequences that show no right answer."""
    return replace(trials, tokens=without_answers(trials.task, trials.tokens))


def _sample(task: Task) -> tuple[np.ndarray, np.ndarray]:
    trials = task.sample(max(_SAMPLED_TRIALS // task.length, 20))
    return trials.tokens.copy(), trials.outcomes.answers
