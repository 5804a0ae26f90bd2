"""Plain prompts in the place of a task's trials. A position is one of the tokenizer's pieces."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from gatescope.errors import GatescopeError, unknown
from gatescope.language.pieces import PADDING, Pieces, Script, check_one_start, encode
from gatescope.patching import Readout
from gatescope.tasks import Outcome, Pairs, Task, Trials
from gatescope.tasks.base import Trial

END = "end", "target.query"


@dataclass(frozen=True, repr=False)
class Continuing(Task):
    """What plain prompts ask: one trial, whose answer is one of the `continuations`.

    Its other tokens are the prompts' `pieces`, each with its text.
    """

    continuations: tuple[str, ...]
    pieces: tuple[tuple[int, str], ...]

    name: ClassVar[str] = "plain prompts"

    @property
    def fields(self) -> Mapping[str, tuple[str, ...]]:
        return {"answer": self.continuations}

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        return (*self.continuations, *(text for _, text in self.pieces))

    @cached_property
    def piece_ids(self) -> np.ndarray:
        """The tokenizer's id for each token of a prompt."""
        return np.array([0] * len(self.continuations) + [piece for piece, _ in self.pieces])

    @property
    def length(self) -> int:
        return 1

    def start(self) -> None:
        return None

    def step(self, state: Any, trial: Trial) -> tuple[Hashable, Outcome]:
        return None, Outcome(trial[0], by_chance=True)

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False, repr=False)
class Prompts(Trials):
    """Each prompt has two `choices`, as the task's ids and as the tokenizer's."""

    task: Continuing
    texts: tuple[str, ...]
    choices: np.ndarray
    choice_pieces: np.ndarray
    spans: Mapping[str, np.ndarray]

    @property
    def query(self) -> np.ndarray:
        return (self.tokens[self.sequence] != PADDING).sum(1) - 1

    def edit(self, *_: Any, **__: Any) -> Pairs:
        raise GatescopeError("plain prompts have no rules to edit by: make pairs with model.pairs")

    def text(self) -> list[str]:
        return list(self.texts)

    def positions(self, role: str) -> np.ndarray:
        if role in END:
            return self.query[:, None]
        if role.casefold() not in self.spans:
            raise unknown("role", role, [END[0], *self.spans])
        return self.spans[role.casefold()][self.sequence]


@dataclass(frozen=True, eq=False)
class Choice(Readout):
    """`logits` are of each prompt's own two `choices`."""

    choices: np.ndarray

    @property
    def prediction(self) -> np.ndarray:
        return np.take_along_axis(self.choices, self.logits.argmax(1)[:, None], 1)[:, 0]

    @property
    def logit_diff(self) -> np.ndarray:
        return self.logits[:, 0] - self.logits[:, 1]

    def margin(self, answer: np.ndarray) -> np.ndarray:
        return np.where(answer == self.choices[:, 0], self.logit_diff, -self.logit_diff)


class Plain(Script):
    def __init__(self, prompts: Prompts, tokenizer: Any, start: Sequence[int]) -> None:
        self.prefix, self.longest = start, prompts.tokens.shape[1]
        self.piece_ids, first = prompts.task.piece_ids, prompts.tokens[0]
        if encode(tokenizer, prompts.texts[0]) != self.piece_ids[first[first != PADDING]].tolist():
            raise GatescopeError("these pairs are another tokenizer's: make them with model.pairs")
        self.highest = int(max(*start, self.piece_ids.max(), prompts.choice_pieces.max()))
        check_one_start(start, self.piece_ids[prompts.tokens[:, 0]].tolist())

    def spell(self, tokens: np.ndarray) -> Pieces:
        owners = np.where(tokens == PADDING, PADDING, np.arange(tokens.shape[1]))
        return Pieces(self.piece_ids[tokens], owners)

    def answers(self, trials: Any) -> np.ndarray:
        return trials.choice_pieces[trials.sequence]

    def readout(self, trials: Any, logits: np.ndarray, attention: np.ndarray) -> Readout:
        return Choice(trials.task, logits, attention, trials.choices[trials.sequence])
