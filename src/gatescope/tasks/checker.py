"""Finds the mistakes that are easy to make in a new task."""

import dataclasses
import json
import re
import traceback
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.own_code import is_users_module
from gatescope.tasks.base import Outcome, Task, Trial
from gatescope.tasks.identity import check_unchanged
from gatescope.tasks.pools import Pool, pool_numbers
from gatescope.tasks.shortcut_checks import check_shortcuts
from gatescope.tasks.trials import Trials

_SEQUENCES = 300
_STEPS = 3000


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
        check_shortcuts(task)
        check_unchanged(task)
        trials = task.sample(_SEQUENCES)
        if not len(trials):
            raise GatescopeError("no trial is scored: `step` must give an Outcome with an answer")
        _check_markers(task, trials)
        _check_conditions(task)
        for name, baseline in task.baselines().items():
            _check_per_target(f"the baseline {name!r}", baseline(trials), trials)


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
