"""Train, dev and test sequences.

A hash of its tokens puts every possible sequence in exactly one split. So the splits share no
sequence whatever their sizes, and a larger split begins with the smaller one.
"""

from functools import lru_cache

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.settings import LARGEST_SEED, check_choice, check_count
from gatescope.tasks import machine
from gatescope.tasks.base import Task
from gatescope.tasks.trials import Trials

HELD_OUT_SEQUENCES = 1000
_TENTHS = {"train": range(8), "dev": range(8, 9), "test": range(9, 10)}
_DRAWN_AT_ONCE = 12_500


def split(task: Task, name: str, count: int = HELD_OUT_SEQUENCES, data_seed: int = 0) -> Trials:
    check_choice("split", name, _TENTHS)
    task.check_sample_size(f"the number of {name} sequences", count)
    check_count("data_seed", data_seed, 0, LARGEST_SEED)
    draw = _remembered_split if count <= HELD_OUT_SEQUENCES else _split
    return draw(task, name, count, data_seed)


def _split(task: Task, name: str, count: int, data_seed: int) -> Trials:
    rng = np.random.default_rng([data_seed, 1 + list(_TENTHS).index(name)])
    parts, found, batches = [], 0, machine.draws(task, _DRAWN_AT_ONCE, rng)
    while found < count:
        drawn = next(batches)
        parts.append(drawn[np.isin(_tenth(drawn, data_seed), _TENTHS[name])])
        if not len(parts[-1]):
            raise GatescopeError(
                f"the task has too few distinct sequences for a {name} split: use more trials"
            )
        found += len(parts[-1])
    trials = Trials.of(task, np.concatenate(parts)[:count])
    if not len(trials):
        raise GatescopeError(f"no trial of the {name} split is scored")
    for shared in trials.tokens, trials.sequence, trials.trial, *trials.outcomes:
        shared.flags.writeable = False
    return trials


_remembered_split = lru_cache(maxsize=16)(_split)


def _tenth(tokens: np.ndarray, data_seed: int) -> np.ndarray:
    rng = np.random.default_rng([data_seed, 0])
    multipliers = rng.integers(2**64, size=tokens.shape[1], dtype=np.uint64)
    mixed = (tokens.astype(np.uint64) + np.uint64(1)) @ multipliers
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(32)) % np.uint64(10)
