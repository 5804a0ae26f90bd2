"""The plain engine: any subject, one run at a time, through PyTorch's autograd and AdamW."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from gatescope.errors import GatescopeError
from gatescope.models import Subject, Trace, Weights
from gatescope.models.devices import as_ids, without_denormals
from gatescope.own_code import explain
from gatescope.training.engine import Engine
from gatescope.training.fused import fused_fits, loss_in_parts
from gatescope.training.intervention import Intervention
from gatescope.training.memory import sequences_at_once
from gatescope.training.spec import BETAS, EPSILON, RunSpec, State


def loss_of(model: Subject, tokens: Tensor, labels: Tensor, count: Tensor | None = None) -> Tensor:
    """Cross-entropy over the whole vocabulary, averaged over the scored positions.

    For a part of a batch, `count` is how many the whole batch has.
    """
    return _cross_entropy(model.run(tokens), labels, count)


def _cross_entropy(trace: Trace, labels: Tensor, count: Tensor | None) -> Tensor:
    scored = labels >= 0
    picked = trace.logits.log_softmax(-1).gather(-1, labels.clamp(min=0).unsqueeze(-1)).squeeze(-1)
    count = scored.sum() if count is None else count
    return -torch.where(scored, picked, 0).sum() / count.clamp(min=1)


def _plain_parts(
    model: Subject, tokens: Tensor, labels: Tensor, own: Intervention, step: int
) -> Iterator[Tensor]:
    """Terms that sum to the batch's loss. A penalty is in their gradients, and not their values."""
    size = sequences_at_once(model.architecture, model.task, model.device.type)
    for part, answers in zip(tokens.split(size), labels.split(size), strict=True):
        if not hasattr(trace := own.run(model, part, step), "logits"):
            raise GatescopeError("`run` must return a gs.Trace, as model.run does")
        penalty = torch.as_tensor(own.penalty(model, trace, step)) * len(part) / len(tokens)
        if penalty.ndim or (penalty and not penalty.requires_grad):
            raise GatescopeError("`penalty` must return one number, as a tensor with a gradient")
        yield _cross_entropy(trace, answers, (labels >= 0).sum()) + (penalty - penalty.detach())


@contextmanager
def _intervening(spec: RunSpec, step: int, device: torch.device) -> Iterator[Intervention | None]:
    """The run's intervention, if it has one: a fresh copy, with this step's random numbers."""
    if not (named := spec.training.intervention):
        yield None
        return
    own = deepcopy(named.needed())
    with torch.random.fork_rng([device] * (device.type == "cuda")):
        entropy = [spec.seed, step, *spec.randomness(0)]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
        try:
            yield own
        except Exception as error:
            raise GatescopeError(f"{type(own).__name__} failed: {explain(error)}") from None


class AutogradEngine(Engine):
    name = "autograd"

    def refuses(self, spec: RunSpec) -> str | None:
        return "its model learns from reward" if spec.architecture.learns_from_reward else None

    def gradients(
        self,
        model: Subject,
        tokens: np.ndarray,
        labels: np.ndarray,
        own: Intervention | None = None,
        step: int = 0,
    ) -> tuple[float, Weights]:
        """The loss of one batch, and its gradients."""
        leaves = {name: weight.detach().requires_grad_() for name, weight in model.weights.items()}
        batch = as_ids(tokens, model.device), as_ids(labels, model.device)
        model, loss = replace(model, weights=leaves), 0.0
        if own is None and fused_fits(model):
            parts = loss_in_parts(model, *batch)
        else:
            parts = _plain_parts(model, *batch, own or Intervention(), step)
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
        frozen = [(name, mask.to(self.device)) for name, mask in spec.frozen().items()]
        held = [(g, name, mask, g[name][mask]) for g in state.groups for name, mask in frozen]
        counters = [torch.tensor(float(steps.start)) for _ in state.weights]
        model, (tokens, labels), losses = spec.model(state.weights), spec.data(), []
        rates, decay = spec.training.rates(steps), spec.training.weight_decay
        for step, rows, rate in zip(steps, spec.batches(steps), rates, strict=True):
            with _intervening(spec, step, model.device) as own:
                loss, gradients = self.gradients(model, tokens[rows], labels[rows], own, step)
                _adamw(state, gradients, counters, float(rate), decay)
                if own:
                    own.adjust(state.weights, step)
            for group, name, mask, values in held:
                group[name][mask] = values
            losses.append(loss)
        _move(state, "cpu")
        return np.array(losses)


def _adamw(state: State, gradients: Weights, steps: list[Tensor], lr: float, decay: float) -> None:
    weights, first, second = ([each[name] for name in gradients] for each in state.groups)
    adamw(
        weights,
        list(gradients.values()),
        first,
        second,
        [],
        steps,
        amsgrad=False,
        beta1=BETAS[0],
        beta2=BETAS[1],
        lr=lr,
        weight_decay=decay,
        eps=EPSILON,
        maximize=False,
    )


def _move(state: State, device: str) -> None:
    for group in state.groups:
        group.update({name: tensor.to(device) for name, tensor in group.items()})
