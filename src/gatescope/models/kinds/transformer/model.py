"""A Transformer's forward pass, which defines what every faster path must compute."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn import functional

from gatescope.errors import GatescopeError
from gatescope.models.built_in import BuiltIn, chosen
from gatescope.models.kinds.transformer import sites
from gatescope.models.subject import Changes, Route, Site, Subject, Trace, Traffic
from gatescope.tasks import Gate
from gatescope.tasks.contents import item_place

if TYPE_CHECKING:
    from gatescope.models.kinds.transformer.architecture import Transformer

NORM_EPSILON, ROTARY_BASE = 1e-5, 10_000
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu_new": partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
    "silu": functional.silu,
}

Edit = Callable[[str, Float[Tensor, "batch position width"]], Tensor]


@dataclass(frozen=True, eq=False, repr=False)
class TransformerModel(BuiltIn):
    """Each part reads its own copy of the stream. A change is added to that copy, before its norm.

    A start token's position is in no input or output, so positions are always the task's. What it
    gets of a head's attention is what the pattern's row lacks of 1.
    """

    architecture: Transformer

    def run_editing(self, tokens: Tensor, edit: Edit, record: Collection[str] = ()) -> Trace:
        """A run in which `edit` replaces what each head computes, given its name and its value.

        Those are L0H1.q, .k and .v before any rotation, and L0H1.scores: batch by query by key.
        """
        return self._run(tokens, {}, record, edit)

    def _run(
        self, tokens: Tensor, changes: Changes, record: Collection[str], edit: Edit | None = None
    ) -> Trace:
        first, residual = int(self.architecture.start_token), self.embedded(tokens)
        length, scale = residual.shape[1], math.sqrt(self.architecture.d_head)
        future = torch.ones(length, length, dtype=torch.bool, device=tokens.device).triu(1)
        is_plain = not (edit or self.architecture.first_option())
        if not is_plain:  # each change must fit the tokens, and the start token gets none
            like, start = residual[:, first:], (0, 0, first, 0)
            changes = {n: functional.pad(x.expand_as(like), start) for n, x in changes.items()}
        sent, attention = {"embed": residual}, {}
        for layer in self._layers():
            if is_plain:  # the paper's model: the same sums in a quicker order, rounded otherwise
                q, k, v = (self._read_together(residual, layer, side, changes) for side in "qkv")
                scores = (q / scale) @ k.mT
            else:
                q, k, v = (self._read_apart(residual, layer, side, changes, edit) for side in "qkv")
                scores = self.turned(q) @ self.turned(k).mT / scale
            if edit:
                own = zip(
                    self.layer_heads(layer), scores[..., first:, first:].unbind(1), strict=True
                )
                edited = [edit(f"{name}.scores", each.clone()) for name, each in own]
                scores[..., first:, first:] = torch.stack(edited, 1)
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
        if "logits" in changes:
            residual = residual + changes["logits"]
        recorded = {name: each[:, first:] for name, each in sent.items() if name in record}
        return Trace(self.unembedded(residual)[:, first:], recorded, attention)

    def _read_together(
        self, residual: Tensor, layer: int, side: str, changes: Changes
    ) -> Float[Tensor, "batch head position d_head"]:
        """All heads' queries, keys or values in one product. With no norm, a change just adds."""
        weight = self.weight(layer, f"W_{side.upper()}")
        projected = torch.einsum("bpd,hde->bhpe", residual, weight)
        for head, name in enumerate(self.layer_heads(layer)):
            if f"{name}.{side}" in changes:
                projected[:, head] += changes[f"{name}.{side}"] @ weight[head]
        return projected + self.bias(layer, side.upper())[:, None]

    def _read_apart(
        self, residual: Tensor, layer: int, side: str, changes: Changes, edit: Edit | None
    ) -> Float[Tensor, "batch head position d_head"]:
        """Each head's queries, keys or values, from its own copy of the stream."""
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
        if self.architecture.positions not in ("rotary", "none"):
            stream = stream + self._needed("pos_embed.W_pos")[: tokens.shape[1]]
        if self.architecture.start_token:
            start = self._needed("embed.W_start").expand(len(tokens), 1, -1)
            stream = torch.cat([start, stream], 1)
        return stream

    def normed(self, stream: Tensor, norm: str) -> Tensor:
        if not self.architecture.layer_norm:
            return stream
        gain, bias = self._needed(f"{norm}.w"), self._needed(f"{norm}.b")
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
        names = "W_in", "b_in", "W_out", "b_out"
        w_in, b_in, w_out, b_out = (self._needed(f"blocks.{layer}.mlp.{name}") for name in names)
        hidden = functional.linear(self.normed(stream, f"blocks.{layer}.ln2"), w_in.T, b_in)
        return functional.linear(ACTIVATIONS[self.architecture.activation](hidden), w_out.T, b_out)

    def unembedded(self, stream: Tensor) -> Tensor:
        w_u, b_u = self.weights["unembed.W_U"], self.weights["unembed.b_U"]
        return self.normed(stream, "ln_final") @ w_u + b_u

    def weight(self, layer: int, name: str) -> Tensor:
        return self._needed(f"blocks.{layer}.attn.{name}")

    def _needed(self, name: str) -> Tensor:
        """A weight that the settings call for. They may have been replaced since it was built."""
        if name not in self.weights:
            raise GatescopeError(f"the model lacks {name}, which its settings need: train it anew")
        return self.weights[name]

    def bias(self, layer: int, side: str) -> Tensor:
        """An attention bias, or a zero that broadcasts like one."""
        bias = self.weights.get(f"blocks.{layer}.attn.b_{side}")
        if bias is None:
            return self.weights["unembed.b_U"].new_zeros((1,) if side == "O" else (1, 1))
        return bias

    def unlike_plain(self) -> str | None:
        if type(self) is not TransformerModel:
            return super().unlike_plain()
        return self.architecture.unlike_plain()

    def layer_heads(self, layer: int) -> list[str]:
        return sites.layer_heads(layer, self.architecture.heads)

    def heads(self) -> list[str]:
        return sites.all_heads(self.architecture.layers, self.architecture.heads)

    def senders(self) -> Mapping[str, Site]:
        shape, mlps = self.architecture, bool(self.architecture.d_mlp)
        return sites.senders(shape.layers, shape.heads, mlps=mlps, depths=2 if mlps else 1)

    def receivers(self) -> Mapping[str, Site]:
        shape = self.architecture
        return sites.receivers(shape.layers, shape.heads, mlps=bool(shape.d_mlp))

    def gates(self) -> Mapping[str, Mapping[Gate, Route]]:
        """Each layer's keys and queries, fed by all earlier layers; by `embed` if there is none."""
        gates: dict[str, Mapping[Gate, Route]] = {}
        kinds = ["L", "MLP"] if self.architecture.d_mlp else ["L"]
        for layer in self._layers()[1:] or [0]:
            senders = tuple(f"{kind}{n}" for kind in kinds for n in range(layer)) or ("embed",)
            gates[f"L{layer}"] = {
                "write": Route(senders, (f"L{layer}.k",)),
                "read": Route(senders, (f"L{layer}.q",)),
            }
        return gates

    def activity(self, tokens: Tensor) -> dict[str, Tensor]:
        """The residual stream after the embedding, and after each layer."""
        sent = super().activity(tokens)
        streams = {"embed": (residual := sent["embed"])}
        for layer in self._layers():
            added = sum(sent[name] for name in self.layer_heads(layer)) + self.bias(layer, "O")
            residual = residual + added
            streams[f"L{layer}"] = residual + sum(sent.get(f"MLP{n}", 0) for n in range(layer + 1))
        return streams

    def traffic(self, tokens: Int[Tensor, " position"]) -> Traffic:
        patterns, width = self.run(tokens[None], record=["attention"]).attention, self.task.width
        last = torch.stack([patterns[name][0] for name in self.layer_heads(self._layers()[-1])])
        read = last.mean(0)[width - 2 :: width].unflatten(1, (-1, width)).sum(-1)
        place, held = item_place(self.task), None
        if place is not None:
            held = (tokens[place::width] + 1).expand(len(read), -1).tril() - 1
        places = [f"trial{index}" for index in range(len(read))]
        meanings = "each trial adds keys and values", "attention in the last layer"
        return Traffic(meanings, places, torch.eye(len(read)), read, held)

    def removable(self) -> list[str]:
        return self.heads()

    def without(self, parts: Collection[str]) -> Subject:
        """A copy in which these heads carry and write nothing, so no gradient brings them back."""
        weights, parts = dict(self.weights), chosen("part", parts, self.removable())
        for layer in self._layers():
            heads = [head for head, name in enumerate(self.layer_heads(layer)) if name in parts]
            names = (f"blocks.{layer}.attn.{each}" for each in ("W_V", "b_V", "W_O"))
            for name in weights.keys() & names:
                weights[name] = weights[name].clone()
                weights[name][heads] = 0
        return replace(self, weights=weights)

    def _layers(self) -> range:
        return range(self.architecture.layers)
