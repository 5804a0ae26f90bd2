"""A task as a frontostriatal model sees it: each trial is one cue and one item."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.tasks import Task
from gatescope.tasks.contents import item_place


@dataclass(frozen=True)
class Cues:
    """The item is the token at `place`. The cue is the conjunction of the tokens before it."""

    task: Task
    place: int

    @cached_property
    def count(self) -> int:
        return math.prod(map(len, self._options[: self.place]))

    @property
    def names(self) -> list[str]:
        return [" ".join(cue) for cue in product(*self._options[: self.place])]

    @property
    def items(self) -> tuple[str, ...]:
        return self._options[self.place]

    @property
    def item_shown(self) -> bool:
        """Whether the item comes before the answer. If not, it stands in the answer's place."""
        return self.place < self.task.width - 1

    def read(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the cue and the item, sequences by trials. A cut trial is padded."""
        width = self.task.width
        if missing := -tokens.shape[1] % width:
            tokens = np.pad(tokens, ((0, 0), (0, missing)))
        *parts, item = (rank[tokens[:, place::width]] for place, rank in enumerate(self._ranks))
        return np.ravel_multi_index(parts, list(map(len, self._options[: self.place]))), item

    @cached_property
    def _options(self) -> list[tuple[str, ...]]:
        return list(self.task.fields.values())

    @cached_property
    def _ranks(self) -> np.ndarray:
        ranks = np.zeros((self.place + 1, len(self.task.vocabulary)), dtype=np.int64)
        for rank, options in zip(ranks, self._options, strict=False):
            rank[self.task.ids(options)] = range(len(options))
        return ranks


@lru_cache(maxsize=16)
def cues_of(task: Task) -> Cues:
    place = item_place(task)
    if place is None or place < max(task.width - 2, 1):
        cause = (
            "no trial stores one of its tokens"
            if place is None
            else f"it stores its {list(task.fields)[place]!r} from ({', '.join(task.fields)})"
        )
        raise GatescopeError(
            "a pbwm-like model needs trials of a cue, then an item to store, then at most an "
            f"answer. In {task.name}, {cause}: choose the model lstm or transformer"
        )
    return Cues(task, place)
