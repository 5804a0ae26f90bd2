"""The GPU engine: many seeds along a leading axis, trained in one pass.

One small model cannot fill a GPU, and its step is hundreds of tiny kernels. So `vmap` stacks the
seeds over the model's plain `run`, and on CUDA the whole step is replayed from a graph.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from threading import get_ident

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from gatescope.models import Subject, Weights
from gatescope.training.autograd import loss_of
from gatescope.training.engine import Engine, Losses
from gatescope.training.memory import budget, sequence_bytes, sequences_at_once
from gatescope.training.spec import BETAS, EPSILON, RunSpec, State, Training

_UNCAPTURED_STEPS = 3


class StackedEngine(Engine):
    name = "stacked"
    stacks = True

    def refuses(self, spec: RunSpec) -> str | None:
        # Another architecture's `run` may branch on values, which neither vmap nor a graph allows.
        reason = spec.architecture.unlike_plain()
        return reason and f"it trains plain Transformers only, and {reason}"

    def _train_all(self, specs: Sequence[RunSpec], states: Sequence[State], steps: range) -> Losses:
        size = max(budget(self.device) // _bytes_per_seed(specs[0], len(steps)), 1)
        parts = [slice(first, first + size) for first in range(0, len(specs), size)]
        return [run for part in parts for run in self._together(specs[part], states[part], steps)]

    def _together(self, specs: Sequence[RunSpec], states: Sequence[State], steps: range) -> Losses:
        stack, step = _stack(replace(specs[0], seed=0), len(specs), self.device, get_ident())
        stack.load(states)
        rows = torch.as_tensor(_rows(specs, steps), device=self.device)
        factors = torch.as_tensor(_factors(specs[0].training, steps), device=self.device)
        losses = torch.empty(len(steps), len(specs), device=self.device)
        for index in range(len(steps)):
            stack.rows.copy_(rows[index])
            stack.factors.copy_(factors[index])
            step()
            losses[index].copy_(stack.losses)
        stack.store(states)
        return list(losses.cpu().numpy().T.astype(np.float64))


class Stack:
    """Some seeds' weights and moments, a row each, and one step's inputs and outputs.

    `step` works in place on tensors of fixed shape and never reads a value back, as a graph needs.
    """

    def __init__(self, spec: RunSpec, seeds: int, device: str) -> None:
        frozen, weights = spec.frozen(), spec.untrained_state().weights
        self._model, zeros = spec.model(weights), partial(torch.zeros, device=device)
        self._shapes = {name: each.shape for name, each in weights.items()}
        none = {name: torch.zeros(shape, dtype=torch.bool) for name, shape in self._shapes.items()}
        self._frozen = self._join([none | frozen]).to(device) if frozen else None
        size = sum(shape.numel() for shape in self._shapes.values())
        self._groups = [zeros(seeds, size) for _ in range(3)]
        self._weights, self._first, self._second = self._groups
        self._tokens, self._labels = _data_on(replace(spec, seed=0), device)
        self._at_once = sequences_at_once(spec.architecture, spec.task, device)
        self.rows = zeros(seeds, spec.training.largest_batch, dtype=torch.long)
        self.factors, self.losses = zeros(3), zeros(seeds)

    def load(self, states: Sequence[State]) -> None:
        self._weights.copy_(self._join([state.weights for state in states]))
        self._first.copy_(self._join([state.first_moments for state in states]))
        self._second.copy_(self._join([state.second_moments for state in states]))

    def step(self) -> None:
        """One AdamW step on the sequences in `rows`, where -1 pads a smaller batch."""
        rows = self.rows.clamp(min=0)
        tokens = self._tokens[rows].long()
        labels = self._labels[rows].long().masked_fill(self.rows[:, :, None] < 0, -1)
        counts, gradient = (labels >= 0).sum((1, 2)), torch.zeros_like(self._weights)
        self.losses.zero_()
        for part in zip(*(each.split(self._at_once, 1) for each in (tokens, labels)), strict=True):
            with torch.enable_grad():
                leaf = self._weights.detach().requires_grad_()
                losses = _losses(self._model, self._split(leaf), part[0], part[1], counts)
                # No seed's loss depends on another's row, so even a NaN stays in its own.
                gradient += torch.autograd.grad(losses.sum(), leaf)[0]
            self.losses += losses.detach()
        if self._frozen is None:
            self._update(gradient)
            return
        before = [each.clone() for each in self._groups]
        self._update(gradient)
        for now, was in zip(self._groups, before, strict=True):
            now.copy_(was.where(self._frozen, now))

    def _update(self, gradient: Tensor) -> None:
        decay, step_size, correction = self.factors.unbind()
        self._first.lerp_(gradient, 1 - BETAS[0])
        self._second.mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
        denominator = (self._second.sqrt() / correction).add_(EPSILON)
        self._weights.mul_(decay).sub_(step_size * self._first / denominator)

    def store(self, states: Sequence[State]) -> None:
        groups = [self._split(each.cpu()) for each in self._groups]
        for seed, state in enumerate(states):
            for target, group in zip(state.groups, groups, strict=True):
                for name, stacked in group.items():
                    target[name].copy_(stacked[seed])

    def _join(self, groups: Sequence[Weights]) -> Float[Tensor, "seed weight"]:
        return torch.stack(
            [torch.cat([g[name].flatten() for name in self._shapes]) for g in groups]
        )

    def _split(self, joined: Float[Tensor, "seed weight"]) -> Weights:
        parts = joined.split([shape.numel() for shape in self._shapes.values()], 1)
        return {
            name: part.unflatten(1, shape)
            for (name, shape), part in zip(self._shapes.items(), parts, strict=True)
        }


class _Replayed:
    """Calls `step` through a CUDA graph, once a few plain calls have set up CUDA's libraries."""

    def __init__(self, step: Callable[[], None], device: str) -> None:
        self._step, self._device, self._calls = step, device, 0
        self._side = _side_stream(device)
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        self._calls += 1
        with torch.cuda.device(self._device):
            if self._calls <= _UNCAPTURED_STEPS:
                self._side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._side):
                    self._step()
                torch.cuda.current_stream().wait_stream(self._side)
                return
            if self._graph is None:
                # Capturing records the kernels without running them.
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph, stream=self._side):
                    self._step()
            self._graph.replay()


@lru_cache(maxsize=1)
def _stack(spec: RunSpec, seeds: int, device: str, thread: int) -> tuple[Stack, Callable[[], None]]:
    """Kept, since an epoch is many calls and capturing a graph is slow. Threads can't share one."""
    stack = Stack(spec, seeds, device)
    return stack, stack.step if device == "cpu" else _Replayed(stack.step, device)


@cache
def _side_stream(device: str) -> torch.cuda.Stream:
    """One per device, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)


def _losses(
    model: Subject,
    weights: Weights,
    tokens: Int[Tensor, "seed batch position"],
    labels: Int[Tensor, "seed batch position"],
    counts: Int[Tensor, " seed"],
) -> Float[Tensor, " seed"]:
    def of_one(weights: Weights, tokens: Tensor, labels: Tensor, count: Tensor) -> Tensor:
        return loss_of(replace(model, weights=weights), tokens, labels, count)

    return torch.func.vmap(of_one)(weights, tokens, labels, counts)


@lru_cache(maxsize=1)
def _data_on(spec: RunSpec, device: str) -> tuple[Tensor, Tensor]:
    tokens, labels = spec.data()
    return torch.as_tensor(tokens, device=device), torch.as_tensor(labels, device=device)


def _rows(specs: Sequence[RunSpec], steps: range) -> np.ndarray:
    rows = np.full((len(steps), len(specs), specs[0].training.largest_batch), -1, np.int32)
    for seed, spec in enumerate(specs):
        for step, batch in enumerate(spec.batches(steps)):
            rows[step, seed, : len(batch)] = batch
    return rows


def _factors(training: Training, steps: range) -> np.ndarray:
    """What AdamW derives from the rate and the step's number, worked out in float64 as it does."""
    rates, count = training.rates(steps), np.array(steps) + 1
    decay, step_size = 1 - rates * training.weight_decay, rates / (1 - BETAS[0] ** count)
    return np.stack([decay, step_size, np.sqrt(1 - BETAS[1] ** count)], 1)


def _bytes_per_seed(spec: RunSpec, steps: int) -> int:
    """Roughly: a batch's activations, the rows of every batch, and the optimiser's rows."""
    model, task = spec.architecture, spec.task
    weights = sum(math.prod(shape) for shape in model.shapes(task).values())
    return spec.training.largest_batch * (sequence_bytes(model, task) + 4 * steps) + 32 * weights
