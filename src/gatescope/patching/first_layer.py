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
        self.embedding, self.w_o = model.weights["embed.W_E"], model.weight(0, "W_O")
        self.ids = partial(as_ids, device=model.device)
        positions = model.weights["pos_embed.W_pos"][:length]
        features = torch.cat([positions, self.embedding])
        queries, keys, values = (features @ model.weight(0, f"W_{side}") for side in "QKV")
        # Every input has exactly one position, so the positions' rows can carry the biases.
        queries[:, :length] += model.bias(0, "Q")[:, None]
        values[:, :length] += model.bias(0, "V")[:, None]
        queries /= math.sqrt(model.architecture.d_head)
        self.inputs, self.outputs = torch.cat([queries, keys, values], 2), values @ self.w_o
        self.from_position = positions + model.bias(0, "O")
        self.future = keys.new_full((length, length), -math.inf).triu(1)
        by_query = (queries @ keys.mT).transpose(0, 1)
        by_query[:length, :, :length] += self.future[:, None]
        self.on_positions = by_query[:, :, :length].contiguous()
        self.on_tokens = by_query[:, :, length:].contiguous()

    def residual(self, tokens: Int[Tensor, "batch key"]) -> Float[Tensor, "batch position d_model"]:
        """The stream after this layer."""
        residual = torch.embedding(self.embedding, tokens).add_(self.from_position)
        for inputs, w_o in zip(self.inputs, self.w_o, strict=True):
            of_tokens = torch.embedding(inputs[self.length :], tokens)
            q, k, v = of_tokens.add_(inputs[: self.length]).chunk(3, 2)
            mixed = torch.baddbmm(self.future, q, k.mT).softmax(-1) @ v
            residual.flatten(0, 1).addmm_(mixed.flatten(0, 1), w_o)
        return residual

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
