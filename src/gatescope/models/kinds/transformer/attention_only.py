"""The paper's model. Its `_run` defines what every faster path must compute."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from jaxtyping import Float, Int
from torch import Tensor

from gatescope.models.built_in import BuiltIn, chosen
from gatescope.models.kinds.transformer import sites
from gatescope.models.subject import Changes, Route, Site, Subject, Trace, Traffic
from gatescope.tasks import Gate
from gatescope.tasks.contents import item_place

if TYPE_CHECKING:
    from gatescope.models.kinds.transformer.architecture import Transformer


@dataclass(frozen=True, eq=False, repr=False)
class TransformerModel(BuiltIn):
    architecture: Transformer

    def _run(self, tokens: Tensor, changes: Changes, record: Collection[str]) -> Trace:
        weights, length = self.weights, tokens.shape[-1]
        future = torch.ones(length, length, dtype=torch.bool, device=tokens.device).triu(1)
        residual = torch.embedding(weights["embed.W_E"], tokens)
        residual = residual + weights["pos_embed.W_pos"][:length]
        sent, attention = {"embed": residual} if "embed" in record else {}, {}
        for layer in range(self.architecture.layers):
            q, k, v = (self._project(residual, layer, side, changes) for side in "qkv")
            scores = (q / math.sqrt(self.architecture.d_head)) @ k.mT
            pattern = scores.masked_fill(future, -math.inf).softmax(-1)
            mixed, w_o = pattern @ v, self.weight(layer, "W_O")
            residual = residual + torch.einsum("bhpe,hed->bpd", mixed, w_o) + self.bias(layer, "O")
            for head, name in enumerate(self.layer_heads(layer)):
                if name in record:
                    sent[name] = mixed[:, head] @ w_o[head]
                if "attention" in record:
                    attention[name] = pattern[:, head]
        if "logits" in changes:
            residual = residual + changes["logits"]
        return Trace(residual @ weights["unembed.W_U"] + weights["unembed.b_U"], sent, attention)

    def unlike_plain(self) -> str | None:
        if type(self) is not TransformerModel:
            return super().unlike_plain()
        return self.architecture.unlike_plain()

    def _project(
        self, residual: Tensor, layer: int, side: str, changes: Changes
    ) -> Float[Tensor, "batch head position d_head"]:
        weight = self.weight(layer, f"W_{side.upper()}")
        projected = torch.einsum("bpd,hde->bhpe", residual, weight)
        for head, name in enumerate(self.layer_heads(layer)):
            if f"{name}.{side}" in changes:
                projected[:, head] += changes[f"{name}.{side}"] @ weight[head]
        return projected + self.bias(layer, side.upper())[:, None]

    def weight(self, layer: int, name: str) -> Tensor:
        return self.weights[f"blocks.{layer}.attn.{name}"]

    def bias(self, layer: int, side: str) -> Tensor:
        """An attention bias, or a zero that broadcasts like one."""
        bias = self.weights.get(f"blocks.{layer}.attn.b_{side}")
        if bias is None:
            return self.weights["unembed.b_U"].new_zeros((1,) if side == "O" else (1, 1))
        return bias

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
