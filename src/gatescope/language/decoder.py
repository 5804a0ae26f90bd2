"""A causal decoder as a pure function of its weights, so that no user's model is ever hooked.

Its positions are *pieces*, the tokenizer's tokens. A run can follow a prefix that all its rows
share, and can redo just a window of positions and layers of an earlier run.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn import functional

from gatescope.models.kinds.transformer import sites
from gatescope.models.subject import Site, Structure, Weights


@dataclass(frozen=True)
class Pretrained(Structure):
    """A decoder's sizes and settings.

    `scales` multiply each layer's scores. A `parallel` MLP reads its layer's input.
    """

    name: str
    layers: int
    heads: int
    d_model: int
    d_head: int
    context: int
    eps: float = field(repr=False)
    activation: Callable[[Tensor], Tensor] = field(repr=False)
    scales: tuple[float, ...] = field(repr=False)
    rms_norm: bool = field(default=False, repr=False)
    parallel: bool = field(default=False, repr=False)
    rotary_scale: float = field(default=1.0, repr=False)

    kind: ClassVar[str] = "language model"

    def layer_heads(self, layer: int) -> list[str]:
        return sites.layer_heads(layer, self.heads)

    def senders(self) -> dict[str, Site]:
        return sites.senders(self.layers, self.heads, mlps=True, depths=1)

    def receivers(self) -> dict[str, Site]:
        return sites.receivers(self.layers, self.heads, mlps=False)


@dataclass(frozen=True, eq=False)
class Pass:
    """What a run leaves, by layer. `residual` is each layer's input, and at the end the output."""

    residual: dict[int, Float[Tensor, "batch piece d_model"]] = field(default_factory=dict)
    keys: dict[int, Float[Tensor, "batch piece head d_head"]] = field(default_factory=dict)
    values: dict[int, Float[Tensor, "batch piece head d_head"]] = field(default_factory=dict)
    mixed: dict[int, Float[Tensor, "batch piece head d_head"]] = field(default_factory=dict)
    mlp: dict[int, Float[Tensor, "batch piece d_model"]] = field(default_factory=dict)
    patterns: dict[int, Float[Tensor, "batch piece head key"]] = field(default_factory=dict)


class Window(NamedTuple):
    """Some positions in some rows of an earlier run."""

    earlier: Pass
    rows: Int[Tensor, "batch 1"]
    positions: Int[Tensor, "batch piece"]

    def of(self, tensor: Tensor) -> Tensor:
        return tensor[self.rows, self.positions]

    def written_into(self, tensor: Tensor, new: Tensor) -> Tensor:
        whole = tensor[self.rows[:, 0]]
        whole[torch.arange(len(new), device=new.device)[:, None], self.positions] = new
        return whole


class Decoder:
    def __init__(self, shape: Pretrained, weights: Weights, prefix: Collection[int] = ()) -> None:
        self.shape, self.weights, self.device = shape, weights, weights["embed"].device
        self.prefix: Pass | None = None
        self.offset = 0
        if prefix:
            whole = self.run(torch.tensor([list(prefix)], device=self.device))
            self.prefix, self.offset = Pass(keys=whole.keys, values=whole.values), len(prefix)

    def run(
        self,
        pieces: Int[Tensor, "batch piece"],
        changes: Mapping[str, Tensor] | None = None,
        *,
        attention: bool = False,
        window: Window | None = None,
        layers: range | None = None,
    ) -> Pass:
        """Runs the layers. `changes` are added to the receivers' inputs, ahead of the norm."""
        changes, found = changes or {}, Pass()
        layers = range(self.shape.layers) if layers is None else layers
        everywhere = torch.arange(pieces.shape[1], device=self.device)[None]
        positions = window.positions if window else everywhere
        if window and layers.start:
            residual = window.of(window.earlier.residual[layers.start])
        else:
            residual = self.weights["embed"][pieces]
            if "positions" in self.weights:
                residual = residual + self.weights["positions"][positions + self.offset]
        for layer in layers:
            found.residual[layer] = residual
            q, k, v = (self._heads(residual, layer, side, positions, changes) for side in "qkv")
            if window:
                k = window.written_into(window.earlier.keys[layer], k)
                v = window.written_into(window.earlier.values[layer], v)
            else:
                found.keys[layer], found.values[layer] = k, v
            found.mixed[layer], pattern = self._attend(layer, q, k, v, positions)
            if attention:
                found.patterns[layer] = pattern.transpose(1, 2).clone()
            attended = residual + self._linear(found.mixed[layer].flatten(2), f"{layer}.o")
            found.mlp[layer] = self._mlp(residual if self.shape.parallel else attended, layer)
            residual = attended + found.mlp[layer]
        found.residual[layers.stop] = residual + changes.get("logits", 0)
        return found

    def logits(
        self, output: Float[Tensor, "*batch d_model"], pieces: Int[np.ndarray, "*#batch answer"]
    ) -> Float[Tensor, "*batch answer"]:
        """The logits of these pieces. The whole vocabulary would cost as much as several layers."""
        return (self.weights["unembed"][pieces] @ self._norm(output, "norm")[..., None])[..., 0]

    def sent(
        self, run: Pass, senders: Collection[str], part: Callable[[Tensor], Tensor] = torch.detach
    ) -> Tensor:
        """The sum of the senders' outputs, in a `part` of the run."""
        total = part(run.residual[0]) * ("embed" in senders)
        for layer in run.mixed:
            sends = [head in senders for head in self.shape.layer_heads(layer)]
            if any(sends):
                mixed = part(run.mixed[layer]) * total.new_tensor(sends)[:, None]
                total += functional.linear(mixed.flatten(-2), self.weights[f"{layer}.o.weight"])
            if f"MLP{layer}" in senders:
                total += part(run.mlp[layer])
        return total

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.device)

    def _heads(
        self, residual: Tensor, layer: int, side: str, at: Tensor, changes: Mapping[str, Tensor]
    ) -> Float[Tensor, "batch piece head d_head"]:
        """A layer's queries, keys or values. Shared ones are copied, so one can be patched."""

        def project(inputs: Tensor) -> Tensor:
            heads = self._linear(self._norm(inputs, f"{layer}.norm1"), f"{layer}.{side}")
            heads = heads.unflatten(2, (-1, self.shape.d_head))
            if f"{layer}.{side}_norm.weight" in self.weights:
                heads = self._norm(heads, f"{layer}.{side}_norm")
            if side != "v" and "frequencies" in self.weights:
                heads = self._rotate(heads, at)
            return heads.repeat_interleave(self.shape.heads // heads.shape[2], 2)

        projected, patched = project(residual), {}
        for head, name in enumerate(self.shape.layer_heads(layer)):
            if (change := changes.get(f"{name}.{side}")) is not None:
                if id(change) not in patched:
                    patched[id(change)] = project(residual + change)
                projected[:, :, head] = patched[id(change)][:, :, head]
        return projected

    def _rotate(self, heads: Tensor, positions: Tensor) -> Tensor:
        angles = (positions + self.offset)[:, :, None, None] * self.weights["frequencies"]
        cos, sin = (wave * self.shape.rotary_scale for wave in (angles.cos(), angles.sin()))
        half = angles.shape[-1]
        x, y, rest = heads[..., :half], heads[..., half : 2 * half], heads[..., 2 * half :]
        return torch.cat([x * cos - y * sin, y * cos + x * sin, rest], -1)

    def _attend(
        self, layer: int, q: Tensor, k: Tensor, v: Tensor, positions: Tensor
    ) -> tuple[Tensor, Float[Tensor, "batch head piece key"]]:
        """The mixed values, and the pattern without its columns for the prefix."""
        q = q * self.shape.scales[layer]
        future = torch.arange(k.shape[1], device=self.device) > positions[:, None, :, None]
        scores = torch.einsum("bqhe,bkhe->bhqk", q, k).masked_fill_(future, -math.inf)
        if self.prefix:
            on_prefix = torch.einsum("bqhe,khe->bhqk", q, self.prefix.keys[layer][0])
            scores = torch.cat([on_prefix, scores], -1)
        before, pattern = scores.softmax(-1).split([self.offset, k.shape[1]], -1)
        mixed = torch.einsum("bhqk,bkhe->bqhe", pattern, v)
        if self.prefix:
            mixed = mixed + torch.einsum("bhqk,khe->bqhe", before, self.prefix.values[layer][0])
        return mixed, pattern

    def _mlp(self, residual: Tensor, layer: int) -> Tensor:
        inputs = self._norm(residual, f"{layer}.norm2")
        hidden = self.shape.activation(self._linear(inputs, f"{layer}.in"))
        if f"{layer}.gated.weight" in self.weights:
            hidden = hidden * self._linear(inputs, f"{layer}.gated")
        return self._linear(hidden, f"{layer}.out")

    def _linear(self, inputs: Tensor, name: str) -> Tensor:
        weights = self.weights
        return functional.linear(inputs, weights[f"{name}.weight"], weights.get(f"{name}.bias"))

    def _norm(self, inputs: Tensor, name: str) -> Tensor:
        weight, eps = self.weights[f"{name}.weight"], self.shape.eps
        if self.shape.rms_norm:
            return functional.rms_norm(inputs, weight.shape, weight, eps)
        bias = self.weights[f"{name}.bias"]
        return functional.layer_norm(inputs, weight.shape, weight, bias, eps)
