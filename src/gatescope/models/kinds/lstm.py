"""An LSTM that reads one token at a time, and is patched at its gates."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from gatescope.models.built_in import DRIVE, Driven, chosen, token_axes
from gatescope.models.devices import without_cudnn
from gatescope.models.subject import (
    Architecture,
    Axes,
    Changes,
    Route,
    Subject,
    Trace,
    Traffic,
    Weights,
)
from gatescope.settings import Checked, Within
from gatescope.tasks import Gate, Task

GATES = "input_gate", "forget_gate", "candidate", "output_gate"  # in PyTorch's order


@dataclass(frozen=True)
class LSTM(Checked, Architecture):
    """One layer of `d_model` cells on one-hot tokens, with a linear readout."""

    d_model: Annotated[int, Within(1, 4096)] = 32

    kind: ClassVar[str] = "lstm"
    training_defaults: ClassVar[Mapping[str, float]] = {"sequences": 20_000}

    def shapes(self, task: Task) -> dict[str, tuple[int, ...]]:
        vocabulary, width = len(task.vocabulary), self.d_model
        return {
            "lstm.W_x": (vocabulary, 4 * width),
            "lstm.W_h": (width, 4 * width),
            "lstm.b": (4 * width,),
            "unembed.W_U": (width, vocabulary),
            "unembed.b_U": (vocabulary,),
        }

    def initial_weights(self, task: Task, rng: np.random.Generator) -> Weights:
        """Deviation 1 / sqrt(active inputs), which for a one-hot token is 1."""
        drawn = {name: rng.normal(0, 1, shape) for name, shape in self.shapes(task).items()}
        for name in "lstm.W_h", "unembed.W_U":
            drawn[name] /= math.sqrt(self.d_model)
        drawn["unembed.b_U"][:] = 0
        drawn["lstm.b"] = np.repeat([name == "forget_gate" for name in GATES], self.d_model)
        return {name: torch.tensor(array, dtype=torch.float32) for name, array in drawn.items()}

    def axes(self, task: Task) -> Axes:
        return token_axes(task.vocabulary, "lstm.W_x")

    def build(self, task: Task, weights: Weights) -> LSTMModel:
        return LSTMModel(self, task, weights)


@dataclass(frozen=True, eq=False, repr=False)
class LSTMModel(Driven):
    """`drive` is what the token and the last hidden state send to the four gates."""

    architecture: LSTM

    def _run(self, tokens: Tensor, changes: Changes, record: Collection[str]) -> Trace:
        hidden = self._hidden(tokens)
        sent = {DRIVE: self._drive(tokens, hidden)} if changes or DRIVE in record else {}
        if changes:
            hidden = self._patched(tokens, sent[DRIVE], changes)
        return Trace(hidden @ self.weights["unembed.W_U"] + self.weights["unembed.b_U"], sent)

    def _hidden(self, tokens: Tensor) -> Float[Tensor, "batch position cell"]:
        """PyTorch's fused LSTM, which trains faster than a loop."""
        w_x, w_h, bias = (self.weights[f"lstm.{name}"] for name in ("W_x", "W_h", "b"))
        start = w_x.new_zeros(1, len(tokens), len(w_h))
        inputs = torch.nn.functional.one_hot(tokens.T, len(w_x)).to(w_x.dtype)
        weights = w_x.T.contiguous(), w_h.T.contiguous(), bias, torch.zeros_like(bias)
        training = torch.is_grad_enabled()
        with without_cudnn():
            run = torch.lstm(inputs, (start, start), weights, True, 1, 0, training, False, False)
        return run[0].transpose(0, 1)

    def _drive(self, tokens: Tensor, hidden: Tensor) -> Float[Tensor, "batch position gates"]:
        before = torch.nn.functional.pad(hidden[:, :-1], (0, 0, 1, 0))
        return self._from_tokens(tokens) + before @ self.weights["lstm.W_h"]

    def _from_tokens(self, tokens: Tensor) -> Tensor:
        return torch.embedding(self.weights["lstm.W_x"] + self.weights["lstm.b"], tokens)

    def _patched(self, tokens: Tensor, drive: Tensor, changes: Changes) -> Tensor:
        width, fed = self.architecture.d_model, self._from_tokens(tokens.T)
        live = fed.new_ones(*fed.shape[:2], len(GATES), 1)
        for index, (name, part) in enumerate(self.columns().items()):
            if name in changes:
                held = changes[name].any(-1).T
                value = (drive[..., part] + changes[name][..., part]).transpose(0, 1)
                fed[..., part] = torch.where(held[..., None], value, fed[..., part])
                live[held, index] = 0
        cell = hidden = fed.new_zeros(len(tokens), width)
        states = []
        for given, listens in zip(fed.unflatten(-1, (4, width)), live, strict=True):
            recurrent = (hidden @ self.weights["lstm.W_h"]).unflatten(-1, (4, width))
            write, keep, candidate, read = given.addcmul(listens, recurrent).unbind(1)
            cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
            hidden = read.sigmoid() * cell.tanh()
            states.append(hidden)
        return torch.stack(states, 1)

    def _widths(self) -> dict[str, int]:
        return dict.fromkeys(GATES, self.architecture.d_model)

    def gates(self) -> Mapping[str, Mapping[Gate, Route]]:
        """The candidate is left alone: it carries what is written, not whether it is."""
        write = Route((DRIVE,), ("input_gate", "forget_gate"))
        return {"gates": {"write": write, "read": Route((DRIVE,), ("output_gate",))}}

    def activity(self, tokens: Tensor) -> dict[str, Tensor]:
        hidden = self._hidden(tokens)
        write, keep, candidate, read = self._drive(tokens, hidden).chunk(4, -1)
        write, keep, cells = write.sigmoid(), keep.sigmoid(), [torch.zeros_like(hidden[:, 0])]
        for kept, added in zip(keep.unbind(1), (write * candidate.tanh()).unbind(1), strict=True):
            cells.append(kept * cells[-1] + added)
        gates = {"input_gate": write, "forget_gate": keep, "output_gate": read.sigmoid()}
        return gates | {"cell": torch.stack(cells[1:], 1), "hidden": hidden}

    def traffic(self, tokens: Int[Tensor, " position"]) -> Traffic:
        """A cell's change is taken after its tanh, and halved, so that it is at most 1."""
        activity, width = self.activity(tokens[None]), self.task.width
        after = activity["cell"][0, width - 1 :: width].tanh()
        written = after.diff(dim=0, prepend=torch.zeros_like(after[:1])).abs() / 2
        read = activity["output_gate"][0, width - 2 :: width]
        meanings = "change in each cell over the trial", "output gate, as the answer is read"
        return Traffic(meanings, self.removable(), written, read)

    def removable(self) -> list[str]:
        return [f"cell{index}" for index in range(self.architecture.d_model)]

    def without(self, parts: Collection[str]) -> Subject:
        """A copy in which these cells are empty and unheard, so no gradient brings them back."""
        cells = [self.removable().index(name) for name in chosen("part", parts, self.removable())]
        cut = {name: weight.clone() for name, weight in self.weights.items()}
        cut["lstm.W_h"][cells] = cut["unembed.W_U"][cells] = 0
        for name in "lstm.W_x", "lstm.W_h", "lstm.b":
            cut[name][..., self.columns()["candidate"]][..., cells] = 0
        return replace(self, weights=cut)
