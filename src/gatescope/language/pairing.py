"""Reads a user's plain prompts, answers and roles as pairs."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.language.pieces import PADDING, continuation, encode
from gatescope.language.prompts import END, Continuing, Prompts
from gatescope.tasks import Pairs
from gatescope.tasks.machine import NOTHING, Outcomes

_UNSPACED = "CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN"


def prompt_pairs(
    tokenizer: Any,
    clean: Sequence[str],
    corrupt: Sequence[str],
    answers: Sequence[Sequence[str]],
    roles: Mapping[str, Sequence[str]],
    within_word: bool,
) -> Pairs:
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
        if not re.fullmatch(r"[A-Za-z]\w*", role) or role.casefold() in ("all", *END):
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
