"""A Transformer's layer 0, from tables.

It sees a sum of two rows, one for the position and one for the token. So its scores are look-ups
in a table over these *features*, and its output at any one position is cheap.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag

from gatescope.models import TransformerModel
from gatescope.models.devices import as_ids

Heard = Sequence[np.ndarray]  # the sequences that make the queries, the keys and the values
Sends = Sequence[bool]  # by head


class FirstLayer:
    """For sequences of `length` tokens. Key biases cancel in the softmax, and are left out."""

    def __init__(self, model: TransformerModel, length: int, scores_at_once: int) -> None:
        self.length, self.tokens_at_once = length, max(scores_at_once // length, 1)
        self.embedding = model.weights["embed.W_E"]
        self.ids = partial(as_ids, device=model.device)
        positions = model.weights["pos_embed.W_pos"][:length]
        features = torch.cat([positions, self.embedding])
        queries, keys, values = (features @ model.weight(0, f"W_{side}") for side in "QKV")
        # Every input has exactly one position, so the positions' rows can carry the biases.
        queries[:, :length] += model.bias(0, "Q")[:, None]
        values[:, :length] += model.bias(0, "V")[:, None]
        queries /= math.sqrt(model.architecture.d_head)
        self.inputs = torch.cat([queries, keys], 2)
        self.outputs = values @ model.weight(0, "W_O")
        self.from_position = positions + model.bias(0, "O")
        self.future = keys.new_full((length, length), -math.inf).triu(1)
        by_query = (queries @ keys.mT).transpose(0, 1)
        by_query[:length, :, :length] += self.future[:, None]
        self.on_positions = by_query[:, :, :length].contiguous()
        self.on_tokens = by_query[:, :, length:].contiguous()

    def write(self, tokens: Int[Tensor, "batch key"], residual: Tensor) -> None:
        """Fill `residual` with the stream after this layer."""
        torch.index_select(self.embedding, 0, tokens.flatten(), out=residual.flatten(0, 1))
        residual += self.from_position
        for head, outputs in enumerate(self.outputs):
            residual.baddbmm_(self._scores(head, tokens).softmax(-1), self._rows(outputs, tokens))

    def _scores(self, head: int, tokens: Tensor) -> Float[Tensor, "batch query key"]:
        if self.inputs.shape[2] <= self.length:  # narrow heads multiply faster than tables gather
            queries, keys = self._rows(self.inputs[head], tokens).chunk(2, 2)
            return torch.baddbmm(self.future, queries, keys.mT)
        scores = self._rows(self.on_positions[:, head], tokens)
        on_tokens = self._rows(self.on_tokens[:, head], tokens)
        return scores.add_(on_tokens.gather(2, tokens[:, None].expand_as(scores)))

    def patterns(self, keys: Tensor, position: np.ndarray, token: np.ndarray) -> Tensor:
        """From each token at its position, by head and key. Later `keys` may be left off."""
        features = self.ids(np.column_stack([position, token.astype(int) + self.length]))
        scores, on_tokens = (
            embedding_bag(features, table.flatten(1), mode="sum").view(-1, *table.shape[1:])
            for table in (self.on_positions[:, :, : keys.shape[1]], self.on_tokens)
        )
        scores += on_tokens.gather(2, keys[:, None].expand_as(scores))
        return torch.softmax(scores, -1, out=scores)

    def residual_at(
        self, tokens: np.ndarray, heard: Heard, row: np.ndarray, at: np.ndarray, sends: Sends
    ) -> Float[Tensor, "token d_model"]:
        """The stream at single tokens, in rising order of position, from the heads that send."""
        residual = torch.embedding(self.embedding, self.ids(tokens[row, at]))
        residual += torch.embedding(self.from_position, self.ids(at))
        outputs = self.outputs * self.outputs.new_tensor(sends)[:, None, None]
        for first in range(0, len(row) if any(sends) else 0, self.tokens_at_once):
            some = slice(first, first + self.tokens_at_once)
            seen = min(at[some][-1] // 16 * 16 + 16, self.length)  # whole vectors are fastest
            keys = values = self.ids(heard[1].take(row[some], 0)[:, :seen])
            if heard[2] is not heard[1]:
                values = self.ids(heard[2].take(row[some], 0)[:, :seen])
            patterns = self.patterns(keys, at[some], heard[0][row[some], at[some]])
            per_token = patterns.new_zeros(*patterns.shape[:2], len(self.embedding))
            per_token.scatter_add_(2, values[:, None].expand_as(patterns), patterns)
            residual[some].addmm_(patterns.flatten(1), outputs[:, :seen].flatten(0, 1))
            residual[some].addmm_(per_token.flatten(1), outputs[:, self.length :].flatten(0, 1))
        return residual

    def _rows(self, table: Float[Tensor, "feature column"], tokens: Tensor) -> Tensor:
        """Each token's row plus its position's."""
        return torch.embedding(table[self.length :], tokens).add_(table[: self.length])
