"""Plain prompts in the place of a task's trials. A position is one of the tokenizer's pieces."""

import re
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from gatescope.errors import GatescopeError, unknown
from gatescope.language.pieces import PADDING, Pieces, check_one_start, continuation, encode
from gatescope.patching import Readout
from gatescope.tasks import Outcome, Pairs, Task, Trials
from gatescope.tasks.base import Trial
from gatescope.tasks.machine import NOTHING, Outcomes

_END = "end", "target.query"
_UNSPACED = "CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN"


@dataclass(frozen=True, repr=False)
class Continuing(Task):
    """What plain prompts ask: one trial, whose answer is one of the `continuations`.

    Its other tokens are the prompts' `pieces`, each with its text.
    """

    continuations: tuple[str, ...]
    pieces: tuple[tuple[int, str], ...]

    name: ClassVar[str] = "plain prompts"
    length: ClassVar[int] = 1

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
        if role in _END:
            return self.query[:, None]
        if role.casefold() not in self.spans:
            raise unknown("role", role, [_END[0], *self.spans])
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


class Plain:
    """Puts prompts to a model as they are, after its `start` token if it has one."""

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


def prompt_pairs(
    tokenizer: Any,
    clean: Sequence[str],
    corrupt: Sequence[str],
    answers: Sequence[Sequence[str]],
    roles: Mapping[str, Sequence[str]],
    within_word: bool,
) -> Pairs:
    """Reads a user's prompts, answers and roles as pairs."""
    _check_lists(clean, corrupt, answers, roles)
    spelt = [[encode(tokenizer, text) for text in side] for side in (clean, corrupt)]
    for index, (one, other) in enumerate(zip(*spelt, strict=True)):
        if len(one) != len(other) or not one:
            raise GatescopeError(
                f"pair {index}: the clean prompt has {len(one)} tokens and the corrupt one "
                f"{len(other)}: a pair must be of equal length, and not empty"
            )
    pieces = np.array(
        [_answer_pieces(tokenizer, *each, within_word) for each in zip(clean, answers, strict=True)]
    )
    words, choices = np.unique(np.array(answers, dtype=object), return_inverse=True)
    used = sorted({piece for side in spelt for prompt in side for piece in prompt})
    task = Continuing(tuple(words), tuple((piece, tokenizer.decode([piece])) for piece in used))
    choices, rows = choices.reshape(-1, 2), np.arange(len(clean))
    spans = {
        role.casefold(): _padded(
            [_span(tokenizer, *each) for each in zip(clean, texts, strict=True)]
        )
        for role, texts in roles.items()
    }

    def side(index: int, texts: Sequence[str]) -> Prompts:
        none = np.full((len(rows), 1), NOTHING)
        outcomes = Outcomes(choices[:, index, None], none, none, np.zeros_like(none))
        ids = _padded(spelt[index])
        tokens = np.where(ids == PADDING, PADDING, len(words) + np.searchsorted(used, ids))
        trials = task, tokens, outcomes, rows, np.zeros_like(rows)
        return Prompts(*trials, tuple(texts), choices, pieces, spans)

    return Pairs(side(0, clean), side(1, corrupt))


def _check_lists(clean: Any, corrupt: Any, answers: Any, roles: Mapping[str, Any]) -> None:
    def texts(items: Any, count: int) -> bool:
        listed = isinstance(items, Sequence) and not isinstance(items, str)
        return listed and len(items) == count and all(isinstance(text, str) for text in items)

    if not clean:
        raise GatescopeError("there is no prompt: give at least one pair")
    for name, items in [("clean", clean), ("corrupt", corrupt), *roles.items()]:
        if not texts(items, len(clean)):
            raise GatescopeError(f"{name} must be a list of {len(clean)} texts, one for each pair")
    if len(answers) != len(clean) or not all(texts(two, 2) for two in answers):
        raise GatescopeError("answers must have two texts for each pair, as (' Mary', ' John')")
    for role in roles:
        if not re.fullmatch(r"[A-Za-z]\w*", role) or role.casefold() in ("all", *_END):
            raise GatescopeError(f"{role!r} cannot name a role: choose one word, not all or end")


def _answer_pieces(
    tokenizer: Any, prompt: str, answers: Sequence[str], within_word: bool
) -> list[int]:
    first, second = (continuation(tokenizer, prompt, answer)[0] for answer in answers)
    if first == second:
        raise GatescopeError(
            f"the answers {answers[0]!r} and {answers[1]!r} start with the same token: "
            "move what they share to the end of the prompt"
        )
    if not within_word and _is_spaced(prompt[-1]) and any(_is_spaced(each[0]) for each in answers):
        raise GatescopeError(
            f"an answer goes on with the last word of {prompt[-40:]!r}: start it with a space, or "
            "if it is that word's ending, say within_word=True"
        )
    return [first, second]


def _is_spaced(letter: str) -> bool:
    """Whether it is a letter of a script that puts spaces between words."""
    return letter.isalpha() and not unicodedata.name(letter, "").startswith(_UNSPACED)


def _span(tokenizer: Any, prompt: str, text: str) -> list[int]:
    """The pieces of the text's last occurrence that is not part of a longer word."""
    bare = text.strip()
    before = r"(?<!\w)" if re.match(r"\w", bare) else ""
    after = r"(?!\w)" if re.match(r"\w", bare[-1:]) else ""
    # A lookahead finds overlapping occurrences too, such as the last ".." of "...".
    found = list(re.finditer(f"(?=({before}{re.escape(bare)}{after}))", prompt))
    if not found or not bare:
        raise GatescopeError(f"a role's text, {text!r}, does not occur in {prompt!r}")
    if not tokenizer.is_fast:
        raise GatescopeError("roles need a fast tokenizer: patch at token indices instead")
    start, end = found[-1].span(1)
    offsets = tokenizer(prompt, add_special_tokens=False, return_offsets_mapping=True)
    return [i for i, (a, b) in enumerate(offsets["offset_mapping"]) if a < end and b > start]


def _padded(rows: Sequence[list[int]]) -> np.ndarray:
    length = max(map(len, rows))
    return np.array([row + [PADDING] * (length - len(row)) for row in rows])
