"""What a task is: trials of a fixed shape, and a state machine that answers them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gatescope.errors import GatescopeError, naming, unknown
from gatescope.settings import LARGEST_SEED, as_mapping, check_count
from gatescope.tasks import text
from gatescope.tasks.drawing import Sampler
from gatescope.tasks.edits import Marker, Pairs
from gatescope.tasks.pools import Pool
from gatescope.tasks.shortcut_checks import check_shortcuts_quickly
from gatescope.tasks.trials import Trials

Trial = tuple[str, ...]
Odds = Mapping[str, float] | None
Baseline = Callable[[Trials], np.ndarray]
Role = Callable[[Trials], np.ndarray]

MOST_POSITIONS = 4096
MOST_TOKENS = 1024
MOST_SAMPLED_TOKENS = 10**9
_PROBED = 1000  # sequences


class Outcome(NamedTuple):
    """What one trial does. It is scored if it has an answer.

    An answer `by_chance` is the one that was drawn, since the earlier tokens don't decide it.
    """

    answer: str | None = None
    reads: Hashable = None
    writes: Hashable = None
    by_chance: bool = False


class Condition(NamedTuple):
    """A test of generalisation: a task with the same tokens, and which of its targets to keep."""

    task: Task
    keep: Callable[[Trials], np.ndarray] | None = None


@dataclass(frozen=True)
class Task(ABC):
    """Subclass this as a frozen dataclass whose attributes are the task's settings.

    A trial has one token for each of `fields`. The last field is the answer's place: on a scored
    trial the model predicts it from the token before, and on any other it is drawn like the rest.
    """

    name: ClassVar[str]
    aliases: ClassVar[Mapping[str, str]] = {}

    @property
    @abstractmethod
    def fields(self) -> Mapping[str, tuple[str, ...]]:
        """Each place in a trial, with the tokens that can stand there."""

    @property
    @abstractmethod
    def length(self) -> int:
        """Trials in a sequence, scored or not."""

    @abstractmethod
    def start(self) -> Hashable:
        """The state before the first trial."""

    @abstractmethod
    def step(self, state: Any, trial: Trial) -> tuple[Hashable, Outcome]:
        """Apply one trial. Edits make trials that sampling never would, so accept any."""

    def odds(self, state: Any, index: int, field: str, drawn: Trial) -> Odds:
        """Weights for `field` in trial `index`, given its earlier fields. None draws evenly."""
        return None

    def sequence_odds(self) -> Mapping[str, Mapping[Any, float]]:
        """Attributes that each sequence draws once, with a weight for each of their values.

        `odds` finds the drawn value on `self`. `step` must not read it: answers follow from tokens.
        """
        return {}

    def symbol_pools(self) -> Sequence[Pool]:
        """Tokens of which a sequence uses a few, and that can be renamed with no other effect."""
        return ()

    def markers(self) -> Mapping[str, Marker]:
        """The edits that test for gating, by the names that the audit reports."""
        return {}

    def roles(self) -> Mapping[str, Role]:
        """Roles of the task's own, each giving a trial's index, or -1, for every target."""
        return {}

    def conditions(self) -> Mapping[str, Condition]:
        """What `generalise` tests, beside position and distance."""
        return {}

    def held_out(self) -> list[str]:
        """The conditions whose targets never occur in the task itself."""
        own = self.sample(_PROBED) if (conditions := self.conditions()) else None
        return [
            name
            for name, (task, keep) in conditions.items()
            if keep and own and task != self and not keep(own).any()
        ]

    def spoilt_by(self, other: Task) -> list[str]:
        """Those of its held-out conditions that training on `other` may have shown."""
        held_out, conditions = self.held_out(), self.conditions()
        if not held_out or other.fields != self.fields:  # `keep` can't read its sequences
            return held_out
        shown = other.sample(_PROBED)
        return [name for name in held_out if (keep := conditions[name].keep) and keep(shown).any()]

    def split_word(self, word: str) -> list[str]:
        """The tokens in a word of text, for a task that is also written without spaces."""
        return [word]

    def baselines(self) -> Mapping[str, Baseline]:
        """Simple strategies beside `majority`, each giving a token id for every target."""
        return {}

    def all_baselines(self) -> Mapping[str, Baseline]:
        return {"majority": _commonest_answer, **self.baselines()}

    @property
    def answers(self) -> tuple[str, ...]:
        """The tokens that can be an answer: by default, those of the last field."""
        return list(self.fields.values())[-1]

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        """All its tokens, in the order of their ids."""
        shown = [token for tokens in self.fields.values() for token in tokens]
        return tuple(dict.fromkeys([*shown, *self.answers]))

    @cached_property
    def width(self) -> int:
        """Tokens in a trial."""
        return len(self.fields)

    @property
    def context(self) -> int:
        return self.length * self.width

    @cached_property
    def answer_ids(self) -> np.ndarray:
        return self.ids(self.answers)

    @cached_property
    def allowed(self) -> np.ndarray:
        """Which token can stand at which position: booleans, context by vocabulary."""
        per_field = [np.isin(self.vocabulary, tokens) for tokens in self.fields.values()]
        return np.tile(per_field, (self.length, 1))

    def ids(self, tokens: tuple[str, ...] | list[str]) -> np.ndarray:
        for token in tokens:
            if token not in self._id_of:
                raise unknown("token", token, self.vocabulary)
        return np.array([self._id_of[token] for token in tokens], dtype=np.int16)

    def words(self, ids: np.ndarray) -> np.ndarray:
        """Tokens for ids; None for -1, which stands for no answer."""
        return np.array([*self.vocabulary, None], dtype=object)[ids]

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, **as_mapping(self)}

    def sample(self, count: int, seed: int = 0) -> Trials:
        """Draw sequences, whatever their split. Every scored trial is a target."""
        self.check_sample_size("count", count)
        check_count("seed", seed, 0, LARGEST_SEED)
        check_shortcuts_quickly(self)
        return Trials.of(self, Sampler(self).rows(seed, int(count), 0, count))

    def split(self, name: str, count: int = 1000, data_seed: int = 0) -> Trials:
        """The first sequences of the train, dev or test split. No sequence is in two of them."""
        from gatescope.tasks.splits import split  # the splits are built on this class

        return split(self, name, count, data_seed)

    def parse(self, sequence: str) -> Trials:
        """Read one sequence. Its last trial is the target."""
        return text.as_trials(self, [text.read_tokens(self, sequence)])

    def pair(self, clean: str, corrupt: str) -> Pairs:
        """Read a clean sequence and a corrupt one. Their last trial is the target."""
        with naming("the clean sequence"):
            first = text.read_tokens(self, clean)
        with naming("the corrupt sequence"):
            second = text.read_tokens(self, corrupt)
        if len(first) != len(second):
            raise GatescopeError(
                f"the clean sequence has {len(first)} tokens and the corrupt one {len(second)}: "
                "a pair must be of equal length"
            )
        return Pairs(text.as_trials(self, [first]), text.as_trials(self, [second]))

    def check_sample_size(self, name: str, count: int) -> None:
        check_count(name, count, 1, MOST_SAMPLED_TOKENS // self.context)

    def check_size(self) -> None:
        if self.context > MOST_POSITIONS or len(self.vocabulary) > MOST_TOKENS:
            raise GatescopeError(
                f"the task has {self.context:,} positions and {len(self.vocabulary):,} tokens; "
                f"the limits are {MOST_POSITIONS:,} and {MOST_TOKENS:,}"
            )

    @cached_property
    def _id_of(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.vocabulary)}


def _commonest_answer(trials: Trials) -> np.ndarray:
    return np.full(len(trials), np.bincount(trials.answer).argmax())
