"""How long a training split takes to draw and answer, with a pool and without."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from statistics import median
from typing import Any

from benchmarks.results import Findings, Row, Target
from benchmarks.timing import Size, interleave, ratio
from gatescope.tasks import Pool, ReferenceBack, Task, split

_DEFAULT, _POOL = "the default task", "`pool=50`"
_FEW = 10


@dataclass(frozen=True)
class _OwnPool(ReferenceBack):
    symbols: int = 50

    def symbol_pools(self) -> Sequence[Pool]:
        return [Pool(self.fields["symbol"], 3)]


@dataclass(frozen=True)
class _OwnRate(ReferenceBack):
    def sequence_odds(self) -> Mapping[str, Mapping[Any, float]]:
        return {"ignore_rate": {tenths / 10: 1 for tenths in range(1, 10)}}


def measure(size: Size) -> Findings:
    many, seeds = size.training.sequences, count()
    jobs = {
        _DEFAULT: (ReferenceBack(), "train", many),
        _POOL: (ReferenceBack(pool=50), "train", many),
        "a user's task that draws 3 symbols of 50": (_OwnPool(), "train", many),
        "a user's task that draws one of 9 store rates": (_OwnRate(), "train", many),
        f"{_POOL}, a small test split": (ReferenceBack(pool=50), "test", _FEW),
    }

    def draw(task: Task, name: str, sequences: int) -> None:
        split(task, name, sequences, next(seeds))  # a small split is remembered by its seed

    seconds = interleave({name: partial(draw, *job) for name, job in jobs.items()}, size.rounds)
    times = {name: ratio(each, seconds[_DEFAULT]) for name, each in seconds.items()}
    rows: list[Row] = [
        {
            "task": name,
            "sequences": sequences,
            "seconds": median(seconds[name]),
            "times the default": times[name],
        }
        for name, (_, _, sequences) in jobs.items()
    ]
    target = Target("drawing from a pool of 50, times the default task", times[_POOL], "under", 3)
    return Findings([rows], [target])
