"""The attention-only Transformer. Its `run` defines what every faster path must compute."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from gatescope.errors import GatescopeError
from gatescope.models import sites
from gatescope.models.names import chosen, takes_any_site
from gatescope.models.subject import Architecture, Route, Site, Subject, Trace, Traffic, Weights
from gatescope.settings import check_choice, check_count, check_number, defaults
from gatescope.tasks import Gate, Task
from gatescope.tasks.contents import item_place

MOST_WEIGHTS = 100_000_000

# What the fast paths, the export and the explorer know. A new setting is refused by them all,
# unless it has its default or is added here.
_ANY_VALUE = "layers", "heads", "d_model", "d_head", "init_scale"
_KNOWN_VALUES = {("positions", "sinusoidal")}


@dataclass(frozen=True)
class Transformer(Architecture):
    """Causal attention layers with no MLP and no layer norm.

    `d_head` 0 means d_model // heads. Weights start with deviation init_scale / sqrt(d_model).
    """

    layers: int = 2
    heads: int = 2
    d_model: int = 32
    d_head: int = 0
    positions: str = "learned"
    init_scale: float = 0.8

    kind: ClassVar[str] = "transformer"

    def __post_init__(self) -> None:
        check_count("layers", self.layers, 1, 64)
        check_count("heads", self.heads, 1, 64)
        check_count("d_model", self.d_model, 1, 4096)
        check_count("d_head", self.d_head, 0, 4096)
        check_choice("positions", self.positions, ("learned", "sinusoidal"))
        check_number("init_scale", self.init_scale, 0, above=True)
        if not self.d_head:
            if self.heads > self.d_model:
                raise GatescopeError(f"{self.heads} heads do not fit in d_model {self.d_model}")
            object.__setattr__(self, "d_head", self.d_model // self.heads)

    def shapes(self, task: Task) -> dict[str, tuple[int, ...]]:
        vocabulary, width = len(task.vocabulary), self.d_model
        shapes: dict[str, tuple[int, ...]] = {
            "embed.W_E": (vocabulary, width),
            "pos_embed.W_pos": (task.context, width),
        }
        for layer in range(self.layers):
            for side in "QKV":
                shapes[f"blocks.{layer}.attn.W_{side}"] = (self.heads, width, self.d_head)
            shapes[f"blocks.{layer}.attn.W_O"] = (self.heads, self.d_head, width)
        return shapes | {"unembed.W_U": (width, vocabulary), "unembed.b_U": (vocabulary,)}

    def optional_shapes(self) -> dict[str, tuple[int, ...]]:
        """Attention biases, which a model file may hold and training never adds."""
        return {
            f"blocks.{layer}.attn.b_{side}": (
                (self.d_model,) if side == "O" else (self.heads, self.d_head)
            )
            for layer in range(self.layers)
            for side in "QKVO"
        }

    def reorder_tokens(self, weights: Weights, order: list[int]) -> Weights:
        return weights | {
            "embed.W_E": weights["embed.W_E"][order],
            "unembed.W_U": weights["unembed.W_U"][:, order],
            "unembed.b_U": weights["unembed.b_U"][order],
        }

    def check_fits(self, task: Task) -> None:
        count = sum(math.prod(shape) for shape in self.shapes(task).values())
        if count > MOST_WEIGHTS:
            raise GatescopeError(f"the model has {count:,} weights; the limit is {MOST_WEIGHTS:,}")

    def initial_weights(self, task: Task, rng: np.random.Generator) -> Weights:
        deviation = self.init_scale / math.sqrt(self.d_model)
        drawn = {name: rng.normal(0, deviation, shape) for name, shape in self.shapes(task).items()}
        drawn["unembed.b_U"][:] = 0
        if self.positions == "sinusoidal":
            # Scaled to the size of the other weights, so that they don't drown the tokens.
            waves = sinusoids(task.context, self.d_model)
            drawn["pos_embed.W_pos"] = waves * math.sqrt(2) * deviation
        return {name: torch.tensor(array, dtype=torch.float32) for name, array in drawn.items()}

    def unlike_plain(self) -> str | None:
        if type(self).build is not Transformer.build:
            return f"{type(self).__name__} builds a model of its own"
        for name, default in defaults(Transformer).items():
            value = getattr(self, name)
            if not (name in _ANY_VALUE or value == default or (name, value) in _KNOWN_VALUES):
                return f"the model has {name} = {value!r}"
        return None

    def frozen(self) -> frozenset[str]:
        return frozenset(["pos_embed.W_pos"] if self.positions == "sinusoidal" else [])

    def build(self, task: Task, weights: Weights) -> TransformerModel:
        return TransformerModel(self, task, weights)


def sinusoids(positions: int, width: int) -> np.ndarray:
    """The position code of Vaswani et al. 2017."""
    column = np.arange(width)
    angles = np.arange(positions)[:, None] / 10_000 ** (column // 2 * 2 / width)
    return np.where(column % 2 == 0, np.sin(angles), np.cos(angles))


@dataclass(frozen=True, eq=False, repr=False)
class TransformerModel(Subject):
    architecture: Transformer

    @takes_any_site
    def run(
        self,
        tokens: Int[Tensor, "batch position"],
        changes: Mapping[str, Tensor] | None = None,
        record: Collection[str] = (),
    ) -> Trace:
        changes, weights, length = changes or {}, self.weights, tokens.shape[-1]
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
        self, residual: Tensor, layer: int, side: str, changes: Mapping[str, Tensor]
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
        return sites.senders(self.architecture.layers, self.architecture.heads)

    def receivers(self) -> Mapping[str, Site]:
        return sites.receivers(self.architecture.layers, self.architecture.heads)

    def gates(self) -> Mapping[str, Mapping[Gate, Route]]:
        """Each layer's keys and queries, fed by all earlier heads; by `embed` if there are none."""
        gates: dict[str, Mapping[Gate, Route]] = {}
        for layer in self._layers()[1:] or [0]:
            senders = tuple(f"L{earlier}" for earlier in range(layer)) or ("embed",)
            gates[f"L{layer}"] = {
                "write": Route(senders, (f"L{layer}.k",)),
                "read": Route(senders, (f"L{layer}.q",)),
            }
        return gates

    def activity(self, tokens: Tensor) -> dict[str, Tensor]:
        """The residual stream after the embedding, and after each layer."""
        sent = self.run(tokens, record=["embed", *self.heads()]).sent
        streams = {"embed": (residual := sent["embed"])}
        for layer in self._layers():
            added = sum(sent[name] for name in self.layer_heads(layer)) + self.bias(layer, "O")
            streams[f"L{layer}"] = residual = residual + added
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
        """These heads write nothing."""
        weights, parts = dict(self.weights), chosen("part", parts, self.removable())
        for layer in self._layers():
            weights[f"blocks.{layer}.attn.W_O"] = cut = self.weight(layer, "W_O").clone()
            cut[[head for head, name in enumerate(self.layer_heads(layer)) if name in parts]] = 0
        return replace(self, weights=weights)

    def _layers(self) -> range:
        return range(self.architecture.layers)
