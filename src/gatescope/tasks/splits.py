"""Train, dev and test sequences.

A hash of its tokens puts every possible sequence in exactly one split. So the splits share no
sequence whatever their sizes, and a larger split begins with the smaller one. The hash depends on
a task's length, tokens and `data_seed`, so a model's dev and test splits also leave out what it
saw under others.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.own_code import is_own
from gatescope.settings import LARGEST_SEED, check_choice, check_count
from gatescope.tasks.base import Task
from gatescope.tasks.drawing import Sampler
from gatescope.tasks.identity import rules_digest
from gatescope.tasks.past import Lesson, Past
from gatescope.tasks.shortcut_checks import check_shortcuts_quickly
from gatescope.tasks.trials import Trials
from gatescope.waiting import counting

HELD_OUT_SEQUENCES = 1000
_TENTHS = {"train": range(8), "dev": range(8, 9), "test": range(9, 10)}
_BATCH = 12_500  # decides which random numbers a sequence gets, so it can never change
_LEAST_UNSEEN = 0.1  # of a split: fewer would be only the task's oddest sequences


@dataclass(frozen=True)
class Splits:
    """How one model's sequences are divided, on any task.

    Tokens are hashed in the order of `numbering`, so that a sequence stays in the split it had on
    the model's own task. Dev and test lack all that `past` showed, whole or as a beginning.
    """

    numbering: tuple[str, ...]
    data_seed: int = 0
    past: Past = ()

    def draw(self, task: Task, name: str, count: int = HELD_OUT_SEQUENCES) -> Trials:
        """The first sequences of the task's train, dev or test split."""
        check_choice("split", name, _TENTHS)
        task.check_sample_size(f"the number of {name} sequences", count)
        check_count("data_seed", self.data_seed, 0, LARGEST_SEED)
        check_shortcuts_quickly(task)
        if is_own(task):
            rules_digest(task)  # equal tasks share splits, so it refuses one that draws otherwise
        leaking = tuple(each for each in self.past if name != "train" and self._leaks(each, task))
        draw = _remembered_split if count <= HELD_OUT_SEQUENCES else _split
        return draw(task, name, count, Splits(self.numbering, self.data_seed, leaking))

    def _leaks(self, lesson: Lesson, task: Task) -> bool:
        """Whether the hash alone could put one of the lesson's sequences in dev or test."""
        shared = np.isin(task.vocabulary, lesson.task.vocabulary)
        if lesson.task.context < task.context or not shared.any():
            return False
        if (lesson.task.context, lesson.data_seed) != (task.context, self.data_seed):
            return True
        ours, theirs = (_numbers(each, task) for each in (self.numbering, _numbering(lesson)))
        return bool((ours != theirs)[shared].any())


def split(task: Task, name: str, count: int = HELD_OUT_SEQUENCES, data_seed: int = 0) -> Trials:
    """The first sequences of a task's split, for a model that has seen no other task."""
    return Splits(task.vocabulary, data_seed).draw(task, name, count)


def _split(task: Task, name: str, count: int, splits: Splits) -> Trials:
    # Answering a sequence takes about half as long as drawing one.
    with counting(f"Drawing the {name} split", count * (10 / len(_TENTHS[name]) + 0.5)) as begin:
        tokens = _draw(task, name, count, splits, begin)
        begin(count / 2)
        trials = Trials.of(task, tokens)
    if not len(trials):
        raise GatescopeError(f"no trial of the {name} split is scored")
    for shared in trials.tokens, trials.sequence, trials.trial, *trials.outcomes:
        shared.flags.writeable = False
    return trials


_remembered_split = lru_cache(maxsize=16)(_split)


def _draw(
    task: Task, name: str, count: int, splits: Splits, begin: Callable[[float], None]
) -> np.ndarray:
    sampler, seed = Sampler(task), [splits.data_seed, 1 + list(_TENTHS).index(name)]
    numbers = _numbers(splits.numbering, task)
    parts, found, in_split, tried, last_kept = [], 0, 0, 0, 0
    while found < count:
        # Enough, nearly always, for what is missing; but a batch at most.
        missing = int(count - found)
        size = (missing + 4 * math.isqrt(missing) + 4) * 10 // len(_TENTHS[name])
        size = min(_BATCH if splits.past else max(size, tried), _BATCH - tried % _BATCH)
        begin(size)
        drawn = sampler.rows(seed, _BATCH, tried, size)
        drawn = drawn[_is_in(name, numbers[drawn], splits.data_seed)]
        in_split += len(drawn)
        for lesson in splits.past:
            drawn = drawn[~_was_shown(lesson, task, drawn)]
        parts.append(drawn)
        found, tried = found + len(drawn), tried + size
        if tried == _BATCH and found < _LEAST_UNSEEN * in_split:
            raise _all_seen(name, splits.past)
        last_kept = tried if len(drawn) else last_kept
        if tried - last_kept >= _BATCH:
            raise GatescopeError(
                f"the task has too few distinct sequences for a {name} split: use more trials"
            )
    return np.concatenate(parts)[:count]


def _was_shown(lesson: Lesson, task: Task, tokens: np.ndarray) -> np.ndarray:
    """Which of these sequences of `task` are, or begin, one that the lesson trained on."""
    numbered = _numbers(_numbering(lesson), task, lesson.task.vocabulary)[tokens]
    if isinstance(lesson.task, Task):
        return np.isin(_hash(numbered, 0), _beginnings(lesson, task.context))
    # With no code to draw its sequences again, any that it could have had counts.
    could = np.isin(task.vocabulary, lesson.task.vocabulary)[tokens].all(1)
    longer = lesson.task.context > task.context
    return could if longer else could & _is_in("train", numbered, lesson.data_seed)


@lru_cache(maxsize=8)
def _beginnings(lesson: Lesson, length: int) -> np.ndarray:
    """The hashes of the first `length` tokens of the lesson's sequences."""
    assert isinstance(lesson.task, Task)
    splits = Splits(_numbering(lesson), lesson.data_seed)
    with counting("Finding what the model has seen", lesson.sequences * 1.25) as begin:
        tokens = _draw(lesson.task, "train", lesson.sequences, splits, begin)
    numbered = _numbers(splits.numbering, lesson.task)[tokens[:, :length]]
    parts = np.split(numbered, range(_BATCH, len(numbered), _BATCH))
    return np.unique(np.concatenate([_hash(part, 0) for part in parts]))


def _all_seen(name: str, past: Past) -> GatescopeError:
    if all(isinstance(lesson.task, Task) for lesson in past):
        return GatescopeError(
            "the model was trained on nearly every sequence of this task, whole or as the "
            f"beginning of a longer one, so too few are left for a {name} split: use more trials"
        )
    return GatescopeError(
        "the model was trained on another task of your own with these tokens, and without that "
        f"class it can't leave what it saw out of a {name} split: use at least as many trials as "
        "that task had, or make the two one class with a setting"
    )


def _numbering(lesson: Lesson) -> tuple[str, ...]:
    return lesson.numbering or lesson.task.vocabulary


def _numbers(numbering: tuple[str, ...], task: Task, then: tuple[str, ...] = ()) -> np.ndarray:
    """Each of the task's tokens' place in `numbering`. Any that it lacks follow, `then` first."""
    order = dict.fromkeys((*numbering, *then, *task.vocabulary))
    place = {token: index for index, token in enumerate(order)}
    return np.array([place[token] for token in task.vocabulary], np.int16)


def _is_in(name: str, tokens: np.ndarray, data_seed: int) -> np.ndarray:
    mixed = _hash(tokens, data_seed)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.isin((mixed >> np.uint64(32)) % np.uint64(10), _TENTHS[name])


def _hash(tokens: np.ndarray, data_seed: int) -> np.ndarray:
    rng = np.random.default_rng([data_seed, 0])
    multipliers = rng.integers(2**64, size=tokens.shape[1], dtype=np.uint64)
    return (tokens.astype(np.uint64) + np.uint64(1)) @ multipliers
