"""Finds the mistakes that are easy to make in a new task."""

import dataclasses
import json
import re
import traceback
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.own_code import is_own, is_users_module
from gatescope.tasks.base import Outcome, Task, Trial
from gatescope.tasks.drawing import Sampler
from gatescope.tasks.identity import check_unchanged
from gatescope.tasks.machine import NOTHING, Machine, Outcomes, outcomes
from gatescope.tasks.pools import Pool, pool_numbers
from gatescope.tasks.trials import Trials

_SEQUENCES = 300
_STEPS = 3000
_THOROUGH_TRIALS, _QUICK_TRIALS = 24_000, 2400


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Reports any error within as the culprit's mistake, with its last line in a user's code."""
    try:
        yield
    except GatescopeError as error:
        raise GatescopeError(f"{culprit}: {error}") from None
    except Exception as error:
        frames = list(traceback.walk_tb(error.__traceback__))
        own = [each for each in frames if is_users_module(each[0].f_globals.get("__name__", ""))]
        frame, line = (own or frames)[-1]
        raise GatescopeError(
            f"{culprit}: {frame.f_code.co_name} raised {type(error).__name__}: {error} "
            f"({Path(frame.f_code.co_filename).name}, line {line})"
            + "".join(getattr(error, "__notes__", []))
        ) from error


def check_task(task: Task) -> None:
    """Raise an error that names the first mistake found in a task's class, if there is one."""
    with blaming(f"the task {type(task).__name__}"):
        _check_shape(task)
        _check_steps(task)
        _check_shortcuts(task, _THOROUGH_TRIALS)
        check_unchanged(task)
        trials = task.sample(_SEQUENCES)
        if not len(trials):
            raise GatescopeError("no trial is scored: `step` must give an Outcome with an answer")
        _check_markers(task, trials)
        _check_conditions(task)
        for name, baseline in task.baselines().items():
            _check_per_target(f"the baseline {name!r}", baseline(trials), trials)


@lru_cache(maxsize=64)
def check_shortcuts_quickly(task: Task) -> None:
    """A shorter check before a user's task is first drawn, since `check_task` may never see it."""
    if is_own(task):
        _check_shortcuts(task, _QUICK_TRIALS)


def _check_shape(task: Task) -> None:
    declared = {name for name in vars(type(task)).get("__annotations__", {}) if name != "name"}
    if declared and "__dataclass_fields__" not in vars(type(task)):
        raise GatescopeError("it has settings, so put @dataclass(frozen=True) above the class")
    if not isinstance(getattr(task, "name", None), str):
        raise GatescopeError('it needs a name, such as name = "my-task"')
    for setting in dataclasses.fields(task):
        if not isinstance(getattr(task, setting.name), bool | int | float | str | None):
            raise GatescopeError(f"its setting {setting.name} must be a number, a string or a flag")
    json.dumps(task.describe(), allow_nan=False)
    if not isinstance(task.length, int) or task.length < 1:
        raise GatescopeError(f"its length must be a whole number of trials, not {task.length!r}")
    if len(task.fields) < 2:
        raise GatescopeError("a trial needs two fields or more; the last is the answer's place")
    for name, size in ("width", len(task.fields)), ("context", task.length * len(task.fields)):
        if getattr(task, name) != size:
            raise GatescopeError(f"every task's `{name}` counts its tokens: rename yours")
    for field, tokens in task.fields.items():
        if not re.fullmatch(r"[a-z]\w*", field) or field == "query":
            raise GatescopeError(f"the field {field!r} needs a lower-case name, other than 'query'")
        if not isinstance(tokens, tuple) or not tokens or len(set(tokens)) < len(tokens):
            raise GatescopeError(f"the field {field!r} must be a tuple of distinct tokens")
    for token in task.vocabulary:
        if not isinstance(token, str) or not re.fullmatch(r'[^\s,;"#][^\s,;"]*', token):
            raise GatescopeError(
                f"the token {token!r} must be a string that can be typed as a word"
            )
    if len({token.casefold() for token in task.vocabulary}) < len(task.vocabulary):
        raise GatescopeError("two of its tokens differ only in letter case, which text ignores")
    if len(task.answers) < 2:
        raise GatescopeError("it needs two answers or more")
    task.check_size()
    pools = task.symbol_pools()
    if not (isinstance(pools, list | tuple) and all(isinstance(each, Pool) for each in pools)):
        raise GatescopeError("symbol_pools must give a list, such as [gs.Pool(SYMBOLS, 3)]")
    pool_numbers(task)


def _check_steps(task: Task) -> None:
    """Check `step` on arbitrary trials, since edits and users' text make those too."""
    rng, fields = np.random.default_rng(0), list(task.fields.values())
    for count in range(_STEPS):
        if count % task.length == 0:
            state = task.start()
        trial = tuple(options[rng.integers(len(options))] for options in fields)
        after, outcome = _step(task, state, trial)
        if _step(task, state, trial) != (after, outcome):
            raise GatescopeError(f"`step` gave two results for {state!r} and {trial}: keep it pure")
        if outcome.answer is not None and not outcome.by_chance:
            for shown in fields[-1][:2]:
                if _step(task, state, (*trial[:-1], shown)) != (after, outcome):
                    raise GatescopeError(
                        f"`step` reads the last token of the scored trial {trial}, which is the "
                        "answer's place: it is filled in afterwards"
                    )
        state = after


def _step(task: Task, state: Hashable, trial: Trial) -> tuple[Hashable, Outcome]:
    try:
        hash(state)
    except TypeError:
        raise GatescopeError(f"the state {state!r} must be hashable: use tuples") from None
    try:
        result = task.step(state, trial)
    except Exception as error:
        error.add_note(f", given {state!r} and {trial}; it must accept any trial")
        raise
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Outcome)):
        raise GatescopeError(f"`step` must return (state, Outcome), not {result!r}")
    return result


def _check_shortcuts(task: Task, trials: int) -> None:
    """Compare the fast paths with the plain rules on about this many trials, drawn and arbitrary.

    `symbol_pools` promises that renaming symbols changes nothing else, and `sequence_odds` that the
    rules never read what is drawn. A broken promise would give wrong answers that look right.
    """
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


def _check_markers(task: Task, trials: Trials) -> None:
    if task.markers() and not (trials.find("stored") >= 0).any():
        raise GatescopeError("no answer has a stored trial: give Outcome its `reads` and `writes`")
    for name, marker in task.markers().items():
        if marker.gate not in ("write", "read"):
            raise GatescopeError(f"the gate of {name} must be 'write' or 'read'")
        pairs = trials.edit(marker.edits).flipping()
        if not len(pairs):
            raise GatescopeError(f"the edit of {name} never flips an answer: {dict(pairs.dropped)}")
        for role in marker.at.split(","):
            if not pairs.clean.where(role).any(1).all():
                raise GatescopeError(f"{name} patches at {role!r}, which some of its pairs lack")


def _check_conditions(task: Task) -> None:
    for name, condition in task.conditions().items():
        if condition.task.vocabulary != task.vocabulary or condition.task.length > task.length:
            raise GatescopeError(
                f"the condition {name!r} needs the task's tokens, and no more trials"
            )
        if condition.keep:
            its_trials = condition.task.sample(_SEQUENCES)
            _check_per_target(f"the condition {name!r}", condition.keep(its_trials), its_trials)


def _check_per_target(name: str, values: object, trials: Trials) -> None:
    if not isinstance(values, np.ndarray) or values.shape != (len(trials),):
        raise GatescopeError(f"{name} must give an array with one entry for each target")
