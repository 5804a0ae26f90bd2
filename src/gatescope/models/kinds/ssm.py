"""A selective state-space model (Gu and Dao 2023), patched at what it selects."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Annotated, ClassVar

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad, rms_norm, silu, softplus

from gatescope.models.built_in import DRIVE, Driven, check_weight_count, chosen, token_axes
from gatescope.models.subject import Architecture, Axes, Changes, Route, Subject, Trace, Weights
from gatescope.settings import Checked, Within
from gatescope.tasks import Gate, Task

_PATCHED = "step", "write", "read", "input"  # Gu and Dao's delta, B, C and x
_EPSILON = 1e-5


@dataclass(frozen=True)
class SSM(Checked, Architecture):
    """Mamba blocks of `expand` * `d_model` channels, each with `d_state` decaying numbers.

    A channel first mixes the last `d_conv` tokens.
    """

    layers: Annotated[int, Within(1, 64)] = 1
    d_model: Annotated[int, Within(1, 4096)] = 32
    d_state: Annotated[int, Within(1, 256)] = 4
    d_conv: Annotated[int, Within(1, 64)] = 4
    expand: Annotated[int, Within(1, 16)] = 2

    kind: ClassVar[str] = "ssm"
    training_defaults: ClassVar[Mapping[str, float]] = {"sequences": 20_000}

    @property
    def channels(self) -> int:
        return self.expand * self.d_model

    @property
    def selected_widths(self) -> list[int]:
        return [self.channels, self.d_state, self.d_state]

    def shapes(self, task: Task) -> dict[str, tuple[int, ...]]:
        vocabulary, width, channels = len(task.vocabulary), self.d_model, self.channels
        block = {
            "norm": (width,),
            "W_in": (width, channels),
            "W_gate": (width, channels),
            "W_conv": (self.d_conv, channels),
            "b_conv": (channels,),
            "W_select": (channels, sum(self.selected_widths)),
            "b_step": (channels,),
            "log_decay": (self.d_state, channels),
            "skip": (channels,),
            "W_out": (channels, width),
        }
        return {
            "embed.W_E": (vocabulary, width),
            **{f"blocks.{n}.{name}": block[name] for n in range(self.layers) for name in block},
            "unembed.norm": (width,),
            "unembed.W_U": (width, vocabulary),
            "unembed.b_U": (vocabulary,),
        }

    def check_fits(self, task: Task) -> None:
        check_weight_count(self.shapes(task))

    def initial_weights(self, task: Task, rng: np.random.Generator) -> Weights:
        """As Gu and Dao's: decay rates of 1, 2, 3 and so on, and steps from 0.001 to 0.1."""

        def drawn(name: str, shape: tuple[int, ...]) -> np.ndarray:
            if name.startswith("W_"):
                inputs = self.d_model if name == "W_E" else shape[0]
                return rng.normal(0, 1 / math.sqrt(inputs), shape)
            if name == "b_step":
                return np.log(np.expm1(10 ** rng.uniform(-3, -1, shape)))
            if name == "log_decay":
                return np.log(np.ones(shape).cumsum(0))
            return np.full(shape, name in ("norm", "skip"))

        return {
            name: torch.tensor(drawn(name.rpartition(".")[2], shape), dtype=torch.float32)
            for name, shape in self.shapes(task).items()
        }

    def axes(self, task: Task) -> Axes:
        return token_axes(task.vocabulary, "embed.W_E")

    def build(self, task: Task, weights: Weights) -> SSMModel:
        return SSMModel(self, task, weights)


@dataclass(frozen=True, eq=False, repr=False)
class SSMModel(Driven):
    """`drive` is each layer's step (before its softplus), write, read and input."""

    architecture: SSM

    def _run(self, tokens: Tensor, changes: Changes, record: Collection[str]) -> Trace:
        logits, found = self._forward(tokens, changes)
        if not record:
            return Trace(logits)
        return Trace(logits, {DRIVE: torch.cat([found[name] for name in self.receivers()], -1)})

    def _forward(self, tokens: Tensor, changes: Changes) -> tuple[Tensor, dict[str, Tensor]]:
        """The logits, and by name what each layer selected and the stream after it."""
        stream = torch.embedding(self.weights["embed.W_E"], tokens)
        found = {"embed": stream}
        several_layers = len({name.partition(".")[0] for name in changes}) > 1
        unpatched = self._forward(tokens, {})[1] if several_layers else found
        for layer in self._layers():
            weights = self._block(layer)
            normed = rms_norm(stream, stream.shape[-1:], weights["norm"], _EPSILON)
            inputs = silu(_mixed(normed @ weights["W_in"], weights["W_conv"]) + weights["b_conv"])
            names = [f"{layer}.{each}" for each in _PATCHED]
            selected = (inputs @ weights["W_select"]).split(self.architecture.selected_widths, -1)
            found |= zip(names, (*selected, inputs), strict=True)
            for name in filter(changes.__contains__, names):
                change = changes[name]
                value = unpatched[name] + change[..., self.columns()[name]]
                found[name] = torch.where(change.any(-1, keepdim=True), value, found[name])
            step, write, read, inputs = (found[name] for name in names)
            step = softplus(step + weights["b_step"])
            outputs = scan(inputs, step, write, read, weights["log_decay"].exp())
            outputs = outputs.addcmul(inputs, weights["skip"]) * silu(normed @ weights["W_gate"])
            found[layer] = stream = stream + outputs @ weights["W_out"]
        normed = rms_norm(stream, stream.shape[-1:], self.weights["unembed.norm"], _EPSILON)
        return normed @ self.weights["unembed.W_U"] + self.weights["unembed.b_U"], found

    def _widths(self) -> dict[str, int]:
        names = [f"{layer}.{each}" for layer in self._layers() for each in _PATCHED]
        widths = [*self.architecture.selected_widths, self.architecture.channels]
        return dict(zip(names, cycle(widths)))

    def gates(self) -> Mapping[str, Mapping[Gate, Route]]:
        """Each layer's, and those of all together. The input is what is written, not whether."""
        groups = {layer: [layer] for layer in self._layers()}
        groups["+".join(groups)] = list(groups)
        return {
            name: {
                "write": Route((DRIVE,), tuple(f"{x}.{y}" for x in layers for y in _PATCHED[:2])),
                "read": Route((DRIVE,), tuple(f"{x}.read" for x in layers)),
            }
            for name, layers in groups.items()
        }

    def activity(self, tokens: Tensor) -> dict[str, Tensor]:
        found = self._forward(tokens, {})[1]
        for layer in self._layers():
            found[f"{layer}.step"] = softplus(found[f"{layer}.step"] + self._block(layer)["b_step"])
        return found

    def removable(self) -> list[str]:
        channels = range(self.architecture.channels)
        return [f"{layer}C{channel}" for layer in self._layers() for channel in channels]

    def without(self, parts: Collection[str]) -> Subject:
        """A copy in which these channels are shut and unheard, so no gradient brings them back."""
        weights, parts = dict(self.weights), chosen("part", parts, self.removable())
        kept = torch.tensor([name not in parts for name in self.removable()], device=self.device)
        for layer, its in enumerate(kept.chunk(self.architecture.layers)):
            weights[f"blocks.{layer}.W_out"] = weights[f"blocks.{layer}.W_out"] * its[:, None]
            weights[f"blocks.{layer}.W_gate"] = weights[f"blocks.{layer}.W_gate"] * its
        return replace(self, weights=weights)

    def _layers(self) -> list[str]:
        return [f"L{layer}" for layer in range(self.architecture.layers)]

    def _block(self, layer: str) -> Weights:
        prefix = f"blocks.{layer[1:]}."
        return {n.removeprefix(prefix): w for n, w in self.weights.items() if n.startswith(prefix)}


def _mixed(inputs: Tensor, kernel: Float[Tensor, "d_conv channel"]) -> Tensor:
    """A causal convolution of each channel alone. The kernel's last row weighs the present."""
    padded, length = pad(inputs, (0, 0, len(kernel) - 1, 0)), inputs.shape[1]
    mixed = inputs * kernel[-1]
    for offset, row in enumerate(kernel[:-1]):
        mixed = mixed.addcmul(padded[:, offset : offset + length], row)
    return mixed


def scan(
    inputs: Float[Tensor, "batch position channel"],
    step: Float[Tensor, "batch position channel"],
    write: Float[Tensor, "batch position state"],
    read: Float[Tensor, "batch position state"],
    decay: Float[Tensor, "state channel"],
) -> Float[Tensor, "batch position channel"]:
    """A long step forgets the state and takes the input in. A short one does neither."""
    state, rate, outputs = inputs.new_zeros(len(inputs), *decay.shape), -decay, []
    by_channel = (step[:, :, None].unbind(1), (step * inputs)[:, :, None].unbind(1))
    by_state = (write[..., None].unbind(1), read[..., None].unbind(1))
    for size, taken, into, out_of in zip(*by_channel, *by_state, strict=True):
        state = (taken * into).addcmul((size * rate).exp(), state)
        outputs.append((state * out_of).sum(1))
    return torch.stack(outputs, 1)
