"""Sequences as a tokenizer's pieces, each of which belongs to one of the sequence's positions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gatescope.errors import GatescopeError

PADDING = -1


class Pieces(NamedTuple):
    """Sequences by pieces: each piece's id, and the position that owns it."""

    ids: np.ndarray
    owners: np.ndarray

    def last_of(self, positions: np.ndarray) -> np.ndarray:
        """For a position in each sequence, the index of its last piece."""
        return ((self.owners != PADDING) & (self.owners <= positions[:, None])).sum(1) - 1


def encode(tokenizer: Any, text: str) -> list[int]:
    return list(tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])


def check_one_start(start: Sequence[int], first_pieces: Sequence[int]) -> None:
    if set(start) & set(first_pieces):
        raise GatescopeError(
            "a prompt begins with the start token, and would get a second one: leave it out, or "
            "open the model with start_token=False"
        )


def continuation(tokenizer: Any, text: str, more: str) -> list[int]:
    """The pieces that `more` adds to a text. Many tokenizers spell it otherwise on its own."""
    before, after = encode(tokenizer, text), encode(tokenizer, text + more)
    added = after[len(before) :]
    if after[: len(before)] != before:
        raise GatescopeError(
            f"the tokenizer joins {more!r} to the end of {text[-40:]!r}: start it with a space, "
            "and end the text before it without one"
        )
    unknown = tokenizer.unk_token_id in added and tokenizer.unk_token not in more
    if not added or unknown:
        raise GatescopeError(
            f"the tokenizer cannot spell {more!r}: check that it is the model's own, or choose "
            "another word"
        )
    return added
