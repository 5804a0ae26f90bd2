"""Exact patches into a two-layer Transformer's last layer, computing only what they change.

Layer 0 sees a sum of two table rows, one for the position and one for the token. So its scores
are look-ups in a table over these *features*, and its output at any one position is cheap.
Layer 1 matters at the target's query alone, and a patch changes a few of its terms.
"""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor

from gatescope.models import Subject, Transformer, TransformerModel
from gatescope.patching.paths import Leg
from gatescope.patching.plain import Answers


def shortcut_fits(model: Subject, legs: Sequence[Leg]) -> bool:
    return (
        type(model) is TransformerModel
        and type(model.architecture) is Transformer
        and model.architecture.layers == 2
        and not any(name.startswith("L1") for leg in legs for name in leg.senders)
        and not any(name.startswith("L0") for leg in legs for name in leg.receivers)
    )


class ShortcutRun:
    """Stands in for `PlainRun`. Key biases are left out, since they cancel in the softmax."""

    def __init__(self, model: TransformerModel, tokens: Tensor, attention: bool) -> None:
        self.model, self.tokens, self.attention = model, tokens, attention
        self.length, self.width = tokens.shape[1], model.task.width
        self.embedding = model.weights["embed.W_E"]
        self.unembedding = model.weights["unembed.W_U"]
        self.scale = 1 / math.sqrt(model.architecture.d_head)
        self._tabulate_layer0()
        everywhere = torch.arange(self.length, device=tokens.device)
        self.mixes = self._layer0(tokens, everywhere.expand_as(tokens))
        residual = self.mixes.flatten(2) @ self.outputs.flatten(0, 1)
        residual += torch.embedding(self.embedding, tokens)
        residual += model.weights["pos_embed.W_pos"][: self.length] + model.bias(0, "O")
        self._run_layer1(residual, everywhere)

    def read(self, sequence: Int[Tensor, " target"], query: Int[Tensor, " target"]) -> Answers:
        trial = query // self.width
        patterns = self._patterns(sequence, query, self.pattern[sequence, :, trial])
        return Answers(self.logits[sequence, trial], patterns)

    def patch(
        self, sequence: Tensor, query: Tensor, source: Tensor, legs: Sequence[Leg]
    ) -> Answers:
        trial, model = query // self.width, self.model
        gains = [(leg, *self._gain(leg, sequence, source)) for leg in legs]
        queries, scores = self.queries[sequence, :, trial], self.scores[sequence, :, trial]
        logits = self.direct[sequence, trial]

        for leg, positions, gain in gains:
            w_q = self._reached(leg, "q", model.weight(1, "W_Q") * self.scale)
            if w_q is not None or "logits" in leg.receivers:
                at_query = (gain * (positions == query[:, None])[:, :, None]).sum(1)
                if "logits" in leg.receivers:
                    logits += at_query @ self.unembedding
                if w_q is not None:
                    change = torch.einsum("td,hde->the", at_query, w_q)
                    queries += change
                    scores += (change[:, :, None] @ self.keys.index_select(0, sequence))[:, :, 0]
        for leg, positions, gain in gains:
            if (w_k := self._reached(leg, "k", model.weight(1, "W_K"))) is not None:
                change = torch.einsum("the,hde->thd", queries, w_k) @ gain.mT
                scores.scatter_add_(2, positions[:, None].expand_as(change), change)

        pattern = scores.softmax(-1)
        values = self.values.index_select(0, sequence).flatten(1, 2)
        logits += (pattern.flatten(1)[:, None] @ values)[:, 0]
        for leg, positions, gain in gains:
            if (w_v := self._reached(leg, "v", self.value_to_logits)) is not None:
                weights = pattern.gather(2, positions[:, None].expand(-1, len(w_v), -1))
                logits += (weights @ gain).flatten(1) @ w_v.flatten(0, 1)
        return Answers(logits, self._patterns(sequence, query, pattern))

    def _tabulate_layer0(self) -> None:
        model, length = self.model, self.length
        features = torch.cat([model.weights["pos_embed.W_pos"][:length], self.embedding])
        queries, keys, values = (features @ model.weight(0, f"W_{side}") for side in "QKV")
        # Every input has exactly one position, so the positions' rows can carry the biases.
        queries[:, :length] += model.bias(0, "Q")[:, None]
        values[:, :length] += model.bias(0, "V")[:, None]
        scores = queries @ keys.mT * self.scale
        scores[:, :length, :length] += scores.new_full((length, length), -math.inf).triu(1)
        by_query = scores.transpose(0, 1)
        self.on_positions = by_query[:, :, :length].flatten(1)
        self.on_tokens = by_query[:, :, length:].flatten(1)
        self.outputs = values @ model.weight(0, "W_O")

    def _layer0(self, tokens: Tensor, positions: Tensor) -> Float[Tensor, "batch at head feature"]:
        """How much of each feature the heads gather: the pattern, then its sum per token."""
        batch, vocabulary = len(tokens), len(self.embedding)
        features = torch.stack([positions, tokens.gather(1, positions) + self.length], 2).flatten(
            0, 1
        )
        on_positions, on_tokens = (
            torch.nn.functional.embedding_bag(features, table, mode="sum")
            for table in (self.on_positions, self.on_tokens)
        )
        identity = torch.eye(vocabulary, dtype=on_tokens.dtype, device=tokens.device)
        one_hot = torch.embedding(identity, tokens)
        scores = on_positions.view(batch, -1, self.length)
        scores.baddbmm_(on_tokens.view(batch, -1, vocabulary), one_hot.mT)
        pattern = scores.softmax(-1)
        mixes = torch.cat([pattern, pattern @ one_hot], 2)
        return mixes.view(*positions.shape, *self.outputs.shape[:2])

    def _run_layer1(self, residual: Tensor, everywhere: Tensor) -> None:
        model, asked = self.model, slice(self.width - 2, None, self.width)
        at_queries = residual[:, asked]
        queries = torch.einsum("bpd,hde->bhpe", at_queries, model.weight(1, "W_Q"))
        self.queries = (queries + model.bias(1, "Q")[:, None]) * self.scale
        self.keys = torch.einsum("bpd,hde->bhep", residual, model.weight(1, "W_K")).contiguous()
        future = everywhere > everywhere[asked, None]
        self.scores = (self.queries @ self.keys).masked_fill_(future, -math.inf)
        self.pattern = self.scores.softmax(-1)

        w_o = model.weight(1, "W_O")
        self.value_to_logits = model.weight(1, "W_V") @ w_o @ self.unembedding
        self.values = torch.einsum("bpd,hdv->bhpv", residual, self.value_to_logits).contiguous()
        constant = (model.bias(1, "V")[:, :, None] * w_o).sum((0, 1)) + model.bias(1, "O")
        self.direct = (at_queries + constant) @ self.unembedding + model.weights["unembed.b_U"]
        self.logits = self.direct + (self.pattern @ self.values).sum(1)

    def _gain(self, leg: Leg, sequence: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
        """The leg's positions, and what its senders' output gains there; zero at padding."""
        padded = torch.as_tensor(leg.positions, device=source.device)
        positions = padded.clamp(min=0)
        gain = self.embedding.new_zeros((*positions.shape, self.embedding.shape[1]))
        if "embed" in leg.senders:
            gain += self.embedding[source.gather(1, positions)]
            gain -= self.embedding[self.tokens[sequence[:, None], positions]]
        sends = [head in leg.senders for head in self.model.layer_heads(0)]
        if any(sends) and positions.numel():
            rows = (sequence[:, None] * self.length + positions).flatten()
            mixes = self._layer0(source, positions).flatten(2)
            mixes -= self.mixes.flatten(0, 1).index_select(0, rows).view_as(mixes)
            gain += mixes @ (self.outputs * gain.new_tensor(sends)[:, None, None]).flatten(0, 1)
        return positions, gain.mul_((padded >= 0)[:, :, None])

    def _reached(self, leg: Leg, side: str, weight: Tensor) -> Tensor | None:
        """`weight`, zeroed for the heads that don't receive; None if none does."""
        receives = [f"{head}.{side}" in leg.receivers for head in self.model.layer_heads(1)]
        return weight * weight.new_tensor(receives)[:, None, None] if any(receives) else None

    def _patterns(self, sequence: Tensor, query: Tensor, layer1: Tensor) -> Tensor | None:
        if not self.attention:
            return None
        return torch.cat([self.mixes[sequence, query, :, : self.length], layer1], 1)
