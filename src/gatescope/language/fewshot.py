"""A task as a few-shot prompt: an instruction, solved sequences a line each, and then the test."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain, takewhile
from typing import Annotated, Any

import numpy as np

from gatescope.errors import GatescopeError, unknown
from gatescope.language.pieces import PADDING, Pieces, check_one_start, continuation, encode
from gatescope.patching import Readout
from gatescope.settings import Checked, Within
from gatescope.tasks import ReferenceBack, Task, Trials, split

_MOST_SHOTS = 1000
_RESPELL = "give the model other words, with --word OLD=NEW or `words`"
_INSTRUCTIONS: Mapping[type[Task], str] = {
    ReferenceBack: (
        "Each trial has an instruction, a register, a symbol and an answer. The answer is {same} "
        "if the register holds that symbol, and {diff} if it holds another. Then {store} puts the "
        "symbol in the register, and {ignore} leaves the register as it was. Each line starts anew."
    )
}


@dataclass(frozen=True)
class Wording(Checked):
    """How a task is worded. `instruction` None is the task's own; `words` respell its tokens."""

    shots: Annotated[int, Within(0, _MOST_SHOTS)] = 4
    instruction: str | None = None
    words: Mapping[str, str] = field(default_factory=dict)
    start_token: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.instruction, str | None):
            raise GatescopeError(f"the instruction must be text, not {self.instruction!r}")
        for token, word in self.words.items():
            if not isinstance(word, str) or not word.strip():
                raise GatescopeError(f"the word for {token!r} must be text, not {word!r}")

    def start(self, tokenizer: Any) -> list[int]:
        has_one = self.start_token and tokenizer.bos_token_id is not None
        return [tokenizer.bos_token_id] if has_one else []

    def spelling(self, task: Task) -> dict[str, str]:
        for token in self.words:
            if token not in task.vocabulary:
                raise unknown("token", token, task.vocabulary)
        spelling = {token: self.words.get(token, token).strip() for token in task.vocabulary}
        if len(set(spelling.values())) < len(spelling):
            raise GatescopeError(f"the words {dict(self.words)} spell two tokens alike")
        return spelling

    def line(self, task: Task, tokens: np.ndarray) -> str:
        spelling = self.spelling(task)
        return "".join(f" {spelling[token]}" for token in task.words(tokens))

    def opening(self, task: Task) -> str:
        """The instruction. Without a user's own, the solved sequences must show the answers."""
        own = _INSTRUCTIONS.get(type(task), "").format_map(self.spelling(task))
        hidden = set(task.answers).isdisjoint(list(task.fields.values())[-1])
        if hidden and not (self.instruction or "").strip():
            raise GatescopeError(
                "this task hides its answers, so the prompt's solved sequences would show none: "
                "show them (hide_answers=False), or give gs.language_model an `instruction`"
            )
        return own if self.instruction is None else self.instruction

    def prompt(self, task: Task) -> str:
        """Its examples come from the training split, so none is ever tested."""
        examples = split(task, "train", _MOST_SHOTS).tokens[: self.shots]
        lines = [self.opening(task), *(self.line(task, tokens) for tokens in examples)]
        return "".join(f"{line}\n" for line in lines if line)


class FewShot:
    """Puts a task's trials to a model, after the prompt.

    A position is a word with all its pieces. An answer is read as its first distinct piece.
    """

    def __init__(self, task: Task, tokenizer: Any, wording: Wording) -> None:
        self.task = task
        spelling = wording.spelling(task)
        anchor = spelling[task.vocabulary[0]]
        spelt = {
            token: continuation(tokenizer, anchor, f" {word}") for token, word in spelling.items()
        }
        start, prompt = wording.start(tokenizer), self._prompt_pieces(tokenizer, wording, spelt)
        check_one_start(start, prompt[:1])
        self.prefix = [*start, *prompt]
        self.highest = max(chain(self.prefix, *spelt.values()))

        # Pieces that start every answer (the `Sym` of `Sym1`) go with the word before it, from
        # whose last piece the answer is read.
        last_field = list(task.fields.values())[-1]
        columns = zip(*(spelt[word][:-1] for word in (*task.answers, *last_field)), strict=False)
        lead = [same[0] for same in takewhile(lambda column: len(set(column)) == 1, columns)]
        self.answer_pieces = np.array([spelt[answer][len(lead)] for answer in task.answers])
        if len(set(self.answer_pieces)) < len(task.answers):
            raise GatescopeError(
                f"one piece cannot tell the answers {', '.join(task.answers)} apart: {_RESPELL}"
            )
        by_field = [{word: spelt[word] for word in words} for words in task.fields.values()]
        by_field[-2] = {word: pieces + lead for word, pieces in by_field[-2].items()}
        by_field[-1] = {word: pieces[len(lead) :] for word, pieces in by_field[-1].items()}

        sizes = [max(map(len, words.values())) for words in by_field]
        self.longest = sum(sizes) * task.length
        self.table = np.full((task.width, len(task.vocabulary), max(sizes)), PADDING)
        for place, words in enumerate(by_field):
            for word, pieces in words.items():
                self.table[place, task.vocabulary.index(word), : len(pieces)] = pieces

    def slots(self, tokens: np.ndarray) -> np.ndarray:
        """Sequences by positions by each word's pieces, padded."""
        return self.table[np.arange(tokens.shape[1]) % self.task.width, tokens]

    def spell(self, tokens: np.ndarray) -> Pieces:
        slots = self.slots(tokens).reshape(len(tokens), -1)
        length = (slots != PADDING).sum(1).max()
        order = np.argsort(slots == PADDING, axis=1, kind="stable")[:, :length]
        ids = np.take_along_axis(slots, order, 1)
        return Pieces(ids.clip(0), np.where(ids == PADDING, PADDING, order // self.table.shape[2]))

    def answers(self, trials: Trials) -> np.ndarray:
        """Targets by answers: the piece whose logit stands for each."""
        return np.tile(self.answer_pieces, (len(trials), 1))

    def readout(self, trials: Trials, logits: np.ndarray, attention: np.ndarray) -> Readout:
        by_token = np.full((len(trials), len(self.task.vocabulary)), -np.inf, logits.dtype)
        by_token[:, self.task.answer_ids] = logits
        return Readout(self.task, by_token, attention)

    def _prompt_pieces(
        self, tokenizer: Any, wording: Wording, spelt: Mapping[str, list[int]]
    ) -> tuple[int, ...]:
        """Word by word must be how the tokenizer itself reads a whole prompt."""
        prompt, prefixes = wording.prompt(self.task), set()
        for tokens in self.task.sample(8).tokens:
            expected = [piece for word in self.task.words(tokens) for piece in spelt[word]]
            whole = encode(tokenizer, prompt + wording.line(self.task, tokens))
            prefixes.add(tuple(whole[: -len(expected)]))
            if whole[-len(expected) :] != expected or len(prefixes) > 1:
                raise GatescopeError(
                    f"the tokenizer's pieces run across the task's words, so roles cannot be "
                    f"followed: {_RESPELL}"
                )
        return prefixes.pop()
