"""Exact patches into a two-layer Transformer's last layer, computing only what they change.

Layer 0 comes from tables, and for a corrupt sequence at the patched positions only. Layer 1
matters at the target's query alone, and a patch changes a few of its terms. Its keys and values
are never formed: the query is carried back to the residual stream, and the stream itself is mixed.
"""

import math
from collections.abc import Sequence
from typing import cast

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag

from gatescope.models import Subject, Transformer, TransformerModel
from gatescope.patching.first_layer import FirstLayer
from gatescope.patching.paths import Leg
from gatescope.patching.plain import Answers


def shortcut_fits(model: Subject, legs: Sequence[Leg]) -> bool:
    return (
        not model.unlike_plain()
        and cast(Transformer, model.architecture).layers == 2
        and not any(name.startswith("L1") for leg in legs for name in leg.senders)
        and not any(name.startswith("L0") for leg in legs for name in leg.receivers)
    )


class Shortcut:
    """What follows from the weights alone, for sequences of `length` tokens."""

    def __init__(self, model: TransformerModel, length: int) -> None:
        self.model, self.first = model, FirstLayer(model, length)
        scale, w_o = 1 / math.sqrt(model.architecture.d_head), model.weight(1, "W_O")
        self.w_q, self.b_q = model.weight(1, "W_Q") * scale, model.bias(1, "Q")[:, None] * scale
        self.unembedding = model.weights["unembed.W_U"]
        self.value_to_logits = model.weight(1, "W_V") @ (w_o @ self.unembedding)
        constant = (model.bias(1, "V")[:, :, None] * w_o).sum((0, 1)) + model.bias(1, "O")
        self.constant_logits = constant @ self.unembedding + model.weights["unembed.b_U"]
        self.future = w_o.new_full((length, length), -math.inf).triu(1)


class ShortcutRun:
    """Stands in for `PlainRun`. Key biases are left out, since they cancel in the softmax."""

    def __init__(self, shortcut: Shortcut, tokens: Tensor, attention: bool) -> None:
        self.shortcut, self.model, self.first = shortcut, shortcut.model, shortcut.first
        self.tokens, self.attention = tokens, attention
        everywhere = torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens)
        self.patterns = self.first.patterns(tokens, everywhere)
        self.residual = self.first.residual(tokens, self.patterns)
        self.transposed = self.residual.mT.contiguous()

    def read(self, sequence: Int[Tensor, " target"], query: Int[Tensor, " target"]) -> Answers:
        return self._answers(sequence, query, [])

    def patch(
        self, sequence: Tensor, query: Tensor, source: Tensor, legs: Sequence[Leg]
    ) -> Answers:
        gains = [(leg, *self._gain(leg, sequence, source)) for leg in legs]
        return self._answers(sequence, query, gains)

    def _answers(
        self, sequence: Tensor, query: Tensor, gains: Sequence[tuple[Leg, Tensor, Tensor]]
    ) -> Answers:
        shortcut = self.shortcut
        at_query = _at(self.residual, sequence, query)
        logits = torch.addmm(shortcut.constant_logits, at_query, shortcut.unembedding)
        queries = at_query @ shortcut.w_q + shortcut.b_q
        for leg, positions, gain in gains:
            heads = self._reached(leg, "q")
            if heads or "logits" in leg.receivers:
                gained = (gain * (positions == query[:, None])[:, :, None]).sum(1)
                if "logits" in leg.receivers:
                    logits += gained @ shortcut.unembedding
                for head in heads:
                    queries[head] += gained @ shortcut.w_q[head]

        sought = queries @ self.model.weight(1, "W_K").mT
        scores = _times(sought, self.transposed, sequence)
        scores += shortcut.future.index_select(0, query)
        for leg, positions, gain in gains:
            for head in self._reached(leg, "k"):
                scores[head].scatter_add_(1, positions, (gain * sought[head, :, None]).sum(2))

        pattern = scores.softmax(-1)
        mixed = _times(pattern, self.residual, sequence)
        for leg, positions, gain in gains:
            for head in self._reached(leg, "v"):
                mixed[head] += (gain * pattern[head].gather(1, positions)[:, :, None]).sum(1)
        logits.addbmm_(mixed, shortcut.value_to_logits)
        if not self.attention:
            return Answers(logits, None)
        layers = _at(self.patterns, sequence, query), pattern.transpose(0, 1)
        return Answers(logits, torch.cat(layers, 1))

    def _gain(self, leg: Leg, sequence: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
        """The leg's positions, and what its senders' output gains there; zero at padding."""
        padded, embedding = (
            torch.as_tensor(leg.positions, device=source.device),
            self.first.embedding,
        )
        positions, tokens = padded.clamp(min=0), self.tokens.index_select(0, sequence)
        sends = [head in leg.senders for head in self.model.layer_heads(0)]
        if any(sends) and positions.numel():
            patterns = _at(self.patterns, sequence[:, None], positions)
            gain = self.first.gain(tokens, patterns, source, positions, sends)
        else:
            gain = embedding.new_zeros((*positions.shape, embedding.shape[1]))
        if "embed" in leg.senders:
            gain += embedding[source.gather(1, positions)] - embedding[tokens.gather(1, positions)]
        return positions, gain.mul_((padded >= 0)[:, :, None])

    def _reached(self, leg: Leg, side: str) -> list[int]:
        names = self.model.layer_heads(1)
        return [head for head, name in enumerate(names) if f"{name}.{side}" in leg.receivers]


def _at(tensor: Float[Tensor, "batch position ..."], sequence: Tensor, position: Tensor) -> Tensor:
    """`tensor[sequence, position]`, copied by whole rows, which is several times as fast."""
    rows = sequence * tensor.shape[1] + position
    return tensor.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _times(
    vectors: Float[Tensor, "head target row"],
    matrices: Float[Tensor, "batch row column"],
    sequence: Int[Tensor, " target"],
) -> Float[Tensor, "head target column"]:
    """Each vector times its sequence's matrix. A weighted bag of rows needs no copy of that."""
    table = matrices.flatten(0, 1)
    rows = torch.arange(len(table), dtype=torch.int32, device=table.device).view(len(matrices), -1)
    bags = rows.index_select(0, sequence.repeat(len(vectors)))
    sums = embedding_bag(bags, table, mode="sum", per_sample_weights=vectors.flatten(0, 1))
    return sums.unflatten(0, vectors.shape[:2])
