"""An engine's gradients, against those of a model's own `run`."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import gatescope as gs
from gatescope.training import stacked, tables_engine
from gatescope.training.autograd import AutogradEngine, loss_of

TASK = gs.ReferenceBack(trials=4, pool=7)
TRIALS = TASK.sample(11)


def kernel_gradients(kernel, weights, tokens, labels):
    """One batch's loss and gradients. With betas of 0, a step's first moments are its gradients."""
    state = [{name: each.copy() for name, each in weights.items()}]
    state += [{name: np.zeros_like(each) for name, each in weights.items()} for _ in range(2)]
    batches, settings = [np.arange(len(tokens))], [(0.0, 0.0, 0.0, 1.0, 0.0, 1)]
    [loss] = kernel.train(state, (tokens, labels), batches, settings, {})
    return loss, state[1]


def gradients_by(engine, model, tokens, labels):
    """One batch's loss and gradients, from the function through which this engine trains."""
    if engine == "autograd":
        return AutogradEngine().gradients(model, tokens, labels)
    if engine == "tables":
        kernel = tables_engine._kernel(model.task, model.architecture)
        weights = {name: each.numpy() for name, each in model.weights.items()}
        loss, found = kernel_gradients(kernel, weights, tokens, labels)
        return loss, {name: torch.tensor(each) for name, each in found.items()}
    leaves = {name: each.detach()[None].requires_grad_() for name, each in model.weights.items()}
    inputs, wanted = (torch.tensor(each).long()[None] for each in (tokens, labels))
    loss = stacked._losses(model, leaves, inputs, wanted, (wanted >= 0).sum((1, 2))).sum()
    found = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
    return loss.item(), {name: each[0] for name, each in zip(leaves, found, strict=True)}


def assert_gradients_are_those_of_run(model, labels):
    leaves = {name: weight.clone().requires_grad_() for name, weight in model.weights.items()}
    batch = (torch.tensor(each).long() for each in (TRIALS.tokens, labels))
    right_loss = loss_of(replace(model, weights=leaves), *batch)
    right = torch.autograd.grad(right_loss, list(leaves.values()), materialize_grads=True)
    loss, found = AutogradEngine().gradients(model, TRIALS.tokens, labels)
    assert loss == pytest.approx(right_loss.item(), rel=1e-12)
    for name, exact in zip(leaves, right, strict=True):
        assert (found[name] - exact).norm() <= 1e-9 * exact.norm() + 1e-14, name
