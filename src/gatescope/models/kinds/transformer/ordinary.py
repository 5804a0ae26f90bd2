"""A Transformer with any of: layer norm, MLPs, biases, a start token, rotary or no positions."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from functools import partial

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn import functional

from gatescope.models.kinds.transformer.attention_only import TransformerModel
from gatescope.models.subject import Changes, Subject, Trace

NORM_EPSILON, ROTARY_BASE = 1e-5, 10_000
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu_new": partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
    "silu": functional.silu,
}

Edit = Callable[[str, Float[Tensor, "batch position d_head"]], Tensor]


@dataclass(frozen=True, eq=False, repr=False)
class OrdinaryModel(TransformerModel):
    """Each part reads its own copy of the stream. A change is added to that copy, before its norm.

    A start token's position is in no input or output, so positions are always the task's. What it
    gets of a head's attention is what the pattern's row lacks of 1.
    """

    def run_editing(self, tokens: Tensor, edit: Edit, record: Collection[str] = ()) -> Trace:
        """A run in which `edit` replaces each head's queries, keys and values, before rotation."""
        return self._run(tokens, {}, record, edit)

    def _run(
        self, tokens: Tensor, changes: Changes, record: Collection[str], edit: Edit | None = None
    ) -> Trace:
        first, residual = int(self.architecture.start_token), self.embedded(tokens)
        length, shape = residual.shape[1], (*tokens.shape, residual.shape[2])
        future = torch.ones(length, length, dtype=torch.bool, device=tokens.device).triu(1)
        changes = {
            name: functional.pad(change.expand(shape), (0, 0, first, 0))
            for name, change in changes.items()
        }
        sent, attention = {"embed": residual}, {}
        for layer in self._layers():
            q, k, v = (self._heads_read(residual, layer, side, changes, edit) for side in "qkv")
            scores = self.turned(q) @ self.turned(k).mT / math.sqrt(self.architecture.d_head)
            pattern = scores.masked_fill(future, -math.inf).softmax(-1)
            mixed, w_o = pattern @ v, self.weight(layer, "W_O")
            residual = residual + torch.einsum("bhpe,hed->bpd", mixed, w_o) + self.bias(layer, "O")
            for head, name in enumerate(self.layer_heads(layer)):
                if name in record:
                    sent[name] = mixed[:, head] @ w_o[head]
                if "attention" in record:
                    attention[name] = pattern[:, head, first:, first:]
            if self.architecture.d_mlp:
                sent[f"MLP{layer}"] = self.mlp(residual + changes.get(f"MLP{layer}.in", 0), layer)
                residual = residual + sent[f"MLP{layer}"]
        logits = self.unembedded(residual + changes.get("logits", 0))[:, first:]
        return Trace(logits, {n: x[:, first:] for n, x in sent.items() if n in record}, attention)

    def _heads_read(
        self, residual: Tensor, layer: int, side: str, changes: Changes, edit: Edit | None
    ) -> Float[Tensor, "batch head position d_head"]:
        first, norm = int(self.architecture.start_token), f"blocks.{layer}.ln1"
        weights = self.weight(layer, f"W_{side.upper()}")
        biases = self.bias(layer, side.upper()).expand(len(weights), -1)
        unchanged, heads = self.normed(residual, norm), []
        for head, weight, bias in zip(self.layer_heads(layer), weights, biases, strict=True):
            change = changes.get(name := f"{head}.{side}")
            read = unchanged if change is None else self.normed(residual + change, norm)
            read = read @ weight + bias
            if edit:
                read = torch.cat([read[:, :first], edit(name, read[:, first:])], 1)
            heads.append(read)
        return torch.stack(heads, 1)

    def embedded(self, tokens: Tensor) -> Float[Tensor, "batch position d_model"]:
        """The first stream, with the start token's position if there is one."""
        stream = torch.embedding(self.weights["embed.W_E"], tokens)
        if "pos_embed.W_pos" in self.weights:
            stream = stream + self.weights["pos_embed.W_pos"][: tokens.shape[1]]
        if self.architecture.start_token:
            stream = torch.cat(
                [self.weights["embed.W_start"].expand(len(tokens), 1, -1), stream], 1
            )
        return stream

    def normed(self, stream: Tensor, norm: str) -> Tensor:
        if not self.architecture.layer_norm:
            return stream
        gain, bias = self.weights[f"{norm}.w"], self.weights[f"{norm}.b"]
        return functional.layer_norm(stream, gain.shape, gain, bias, NORM_EPSILON)

    def turned(
        self, heads: Float[Tensor, "batch head at d_head"], at: Int[Tensor, " at"] | None = None
    ) -> Tensor:
        """Rotary positions (Su et al. 2021), with unit i paired with unit i + d_head / 2."""
        if self.architecture.positions != "rotary":
            return heads
        half = heads.shape[-1] // 2
        at = torch.arange(heads.shape[2], device=heads.device) if at is None else at
        angles = at[:, None] * ROTARY_BASE ** -(torch.arange(half).to(heads) / half)
        cos, sin = angles.cos(), angles.sin()
        return heads * torch.cat([cos, cos], 1) + heads.roll(half, -1) * torch.cat([-sin, sin], 1)

    def mlp(self, stream: Tensor, layer: int) -> Tensor:
        w_in, b_in, w_out, b_out = (
            self.weights[f"blocks.{layer}.mlp.{name}"]
            for name in ("W_in", "b_in", "W_out", "b_out")
        )
        hidden = functional.linear(self.normed(stream, f"blocks.{layer}.ln2"), w_in.T, b_in)
        return functional.linear(ACTIVATIONS[self.architecture.activation](hidden), w_out.T, b_out)

    def unembedded(self, stream: Tensor) -> Tensor:
        w_u, b_u = self.weights["unembed.W_U"], self.weights["unembed.b_U"]
        return self.normed(stream, "ln_final") @ w_u + b_u


def in_full(model: Subject) -> OrdinaryModel | None:
    """Any built-in Transformer as one with options, of which the paper's has none."""
    if type(model) not in (TransformerModel, OrdinaryModel):
        return None
    assert isinstance(model, TransformerModel)
    return OrdinaryModel(**{each.name: getattr(model, each.name) for each in fields(model)})
