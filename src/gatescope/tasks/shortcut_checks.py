"""Holds a task to what the fast ways of drawing and answering take on trust.

`symbol_pools` promises that renaming symbols changes nothing else, and `sequence_odds` that the
rules never read what is drawn. A broken promise would give wrong answers that look right.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.own_code import is_own
from gatescope.tasks.drawing import Sampler
from gatescope.tasks.machine import NOTHING, Machine, Outcomes, outcomes

if TYPE_CHECKING:
    from gatescope.tasks.base import Task

_THOROUGH_TRIALS, _QUICK_TRIALS = 24_000, 2400


def check_shortcuts(task: Task, trials: int = _THOROUGH_TRIALS) -> None:
    """Compare with the plain rules on about this many trials: drawn ones, and arbitrary ones."""
    if not (task.symbol_pools() or task.sequence_odds()):
        return
    sampler, count = Sampler(task), max(trials // task.length // 2, 2)
    drawn = sampler.rows(0, count, 0, count)
    tokens = np.stack([drawn, _scrambled(task, drawn)], 1).reshape(-1, task.context)
    plain = Outcomes(*Machine(task).run(tokens))
    if where := _difference(task, tokens, plain, outcomes(task, tokens)):
        raise GatescopeError(
            f"renaming the symbols of a pool changes what `step` gives for {where!r}: it may only "
            "copy them and compare them with each other, so leave any special one out of the pool"
        )
    some = tokens[: max(_QUICK_TRIALS // task.length // len(sampler.versions), 4)]
    plain = Outcomes(*(each[: len(some)] for each in plain))
    for version in sampler.versions if task.sequence_odds() else ():
        if where := _difference(task, some, plain, Outcomes(*Machine(version.task).run(some))):
            raise GatescopeError(
                f"what `step` gives for {where!r} depends on {' or '.join(task.sequence_odds())}, "
                "which is drawn for each sequence: answers must follow from the tokens, so let "
                "`odds` show it in a token, and keep that in the state"
            )


@lru_cache(maxsize=64)
def check_shortcuts_quickly(task: Task) -> None:
    """A shorter check before a user's task is first drawn, since `check_task` may never see it."""
    if is_own(task):
        check_shortcuts(task, _QUICK_TRIALS)


def _scrambled(task: Task, drawn: np.ndarray) -> np.ndarray:
    """A copy in which some tokens are any that can stand there, as in edits and typed text."""
    rng, tokens = np.random.default_rng(0), drawn.copy()
    rates = rng.random((len(tokens), 1))
    for place, options in enumerate(task.fields.values()):
        field = tokens[:, place :: task.width]
        arbitrary = rng.choice(task.ids(options), field.shape)
        np.copyto(field, arbitrary, where=rng.random(field.shape) < rates)
    return tokens


def _difference(task: Task, tokens: np.ndarray, one: Outcomes, other: Outcomes) -> str | None:
    """The shortest start of a sequence on which they differ, if any."""
    differs = (one.answers != other.answers) | (one.by_chance != other.by_chance)
    differs |= np.any(_first_uses(one) != _first_uses(other), axis=2)
    if not differs.any():
        return None
    trial, row = np.argwhere(differs.T)[0]
    return " ".join(task.words(tokens[row, : (trial + 1) * task.width]))


def _first_uses(found: Outcomes) -> np.ndarray:
    """Slots' numbers are arbitrary, so each read and write is named by its slot's first use."""
    slots = np.stack([found.reads, found.writes], 2)
    keys = np.arange(len(slots))[:, None, None] * 2**16 + slots
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(slots == NOTHING, NOTHING, first[which].reshape(slots.shape))
