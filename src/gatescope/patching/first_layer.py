"""A Transformer's layer 0, from tables.

It sees a sum of two rows, one for the position and one for the token. So its scores are look-ups
in a table over these *features*, and its output at any one position is cheap.
"""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag

from gatescope.models import TransformerModel


class FirstLayer:
    """For sequences of `length` tokens. Key biases cancel in the softmax, and are left out."""

    def __init__(self, model: TransformerModel, length: int) -> None:
        self.length, self.embedding = length, model.weights["embed.W_E"]
        positions = model.weights["pos_embed.W_pos"][:length]
        features = torch.cat([positions, self.embedding])
        queries, keys, values = (features @ model.weight(0, f"W_{side}") for side in "QKV")
        # Every input has exactly one position, so the positions' rows can carry the biases.
        queries[:, :length] += model.bias(0, "Q")[:, None]
        values[:, :length] += model.bias(0, "V")[:, None]
        self.from_position = positions + model.bias(0, "O")
        scores = queries @ keys.mT / math.sqrt(model.architecture.d_head)
        scores[:, :length, :length] += scores.new_full((length, length), -math.inf).triu(1)
        by_query = scores.transpose(0, 1)
        self.on_positions = by_query[:, :, :length].flatten(1).contiguous()
        self.on_tokens = by_query[:, :, length:].flatten(1).contiguous()
        self.outputs = values @ model.weight(0, "W_O")

    def patterns(
        self, tokens: Int[Tensor, "batch key"], positions: Int[Tensor, "batch at"]
    ) -> Float[Tensor, "batch at head key"]:
        features = torch.stack([positions, tokens.gather(1, positions) + self.length], 2)
        scores, on_tokens = (
            embedding_bag(features.flatten(0, 1), table, mode="sum").view(
                *positions.shape, len(self.outputs), -1
            )
            for table in (self.on_positions, self.on_tokens)
        )
        scores += on_tokens.gather(3, tokens[:, None, None].expand_as(scores))
        return scores.softmax(-1)

    def residual(
        self, tokens: Int[Tensor, "batch key"], patterns: Float[Tensor, "batch at head key"]
    ) -> Float[Tensor, "batch position d_model"]:
        """The stream after this layer, from its patterns at every position."""
        residual = torch.embedding(self.embedding, tokens).add_(self.from_position)
        for head, outputs in enumerate(self.outputs):
            offered = torch.embedding(outputs[self.length :], tokens).add_(outputs[: self.length])
            residual.baddbmm_(patterns[:, :, head], offered)
        return residual

    def gain(
        self, tokens: Tensor, patterns: Tensor, source: Tensor, at: Tensor, sends: Sequence[bool]
    ) -> Float[Tensor, "batch at d_model"]:
        """What the heads that send write `at` some positions of `source`, over those of `tokens`.

        `patterns` are those of `tokens` there. Subtracting before the product makes equal inputs
        gain exactly nothing.
        """
        changed = self.patterns(source, at)
        of_tokens = self._per_token(source, changed).sub_(self._per_token(tokens, patterns))
        of_positions = changed.sub_(patterns)
        outputs = self.outputs * self.outputs.new_tensor(sends)[:, None, None]
        gain = of_positions.flatten(2) @ outputs[:, : self.length].flatten(0, 1)
        return gain.add_(of_tokens.flatten(2) @ outputs[:, self.length :].flatten(0, 1))

    def _per_token(self, tokens: Tensor, patterns: Tensor) -> Float[Tensor, "batch at head token"]:
        sums = patterns.new_zeros(*patterns.shape[:3], len(self.embedding))
        return sums.scatter_add_(3, tokens[:, None, None].expand_as(patterns), patterns)
