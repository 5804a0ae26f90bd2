"""The plain engine: any subject, one run at a time, through PyTorch's autograd and AdamW."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from gatescope.models import Subject, Weights
from gatescope.models.devices import as_ids, without_denormals
from gatescope.training.engine import Engine
from gatescope.training.fused import fused_fits, loss_in_parts
from gatescope.training.memory import sequences_at_once
from gatescope.training.spec import BETAS, EPSILON, RunSpec, State


def loss_of(model: Subject, tokens: Tensor, labels: Tensor, count: Tensor | None = None) -> Tensor:
    """Cross-entropy over the whole vocabulary, averaged over the scored positions.

    For a part of a batch, `count` is how many the whole batch has.
    """
    log_odds = model.run(tokens).logits.log_softmax(-1)
    scored = labels >= 0
    picked = log_odds.gather(-1, labels.clamp(min=0).unsqueeze(-1)).squeeze(-1)
    count = scored.sum() if count is None else count
    return -torch.where(scored, picked, 0).sum() / count.clamp(min=1)


def _plain_parts(model: Subject, tokens: Tensor, labels: Tensor) -> Iterator[Tensor]:
    size = sequences_at_once(model.architecture, model.task, model.device.type)
    for part in zip(tokens.split(size), labels.split(size), strict=True):
        yield loss_of(model, *part, (labels >= 0).sum())


class AutogradEngine(Engine):
    name = "autograd"

    def refuses(self, spec: RunSpec) -> str | None:
        return "its model learns from reward" if spec.architecture.learns_from_reward else None

    def gradients(
        self, model: Subject, tokens: np.ndarray, labels: np.ndarray
    ) -> tuple[float, Weights]:
        """The loss of one batch, and its gradients."""
        leaves = {name: weight.detach().requires_grad_() for name, weight in model.weights.items()}
        batch = (as_ids(each, model.device) for each in (tokens, labels))
        model, loss = replace(model, weights=leaves), 0.0
        parts = loss_in_parts(model, *batch) if fused_fits(model) else _plain_parts(model, *batch)
        with torch.enable_grad():
            for part in parts:
                part.backward(inputs=list(leaves.values()))
                loss += part.item()
        return loss, {
            name: torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
            for name, leaf in leaves.items()
        }

    @without_denormals()
    def _train(self, spec: RunSpec, state: State, steps: range) -> np.ndarray:
        _move(state, self.device)
        weights, first, second = state.groups
        names = [name for name in weights if name not in spec.frozen()]
        counters = [torch.tensor(float(steps.start)) for _ in names]
        model, (tokens, labels), losses = spec.model(weights), spec.data(), []
        for rows, rate in zip(spec.batches(steps), spec.training.rates(steps), strict=True):
            loss, gradients = self.gradients(model, tokens[rows], labels[rows])
            adamw(
                [weights[name] for name in names],
                [gradients[name] for name in names],
                [first[name] for name in names],
                [second[name] for name in names],
                [],
                counters,
                amsgrad=False,
                beta1=BETAS[0],
                beta2=BETAS[1],
                lr=float(rate),
                weight_decay=spec.training.weight_decay,
                eps=EPSILON,
                maximize=False,
            )
            losses.append(loss)
        _move(state, "cpu")
        return np.array(losses)


def _move(state: State, device: str) -> None:
    for group in state.groups:
        group.update({name: tensor.to(device) for name, tensor in group.items()})
