"""The `autograd` engine computes the gradients of a model's own `run`, whichever way it takes."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from gradients import TASK, TRIALS, assert_gradients_are_those_of_run
from plain import random_model

import gatescope as gs
from gatescope.models import TransformerModel
from gatescope.training import fused


@pytest.mark.parametrize("scored", [1.0, 0.05, 0.0, "as the task says"])
@pytest.mark.parametrize(("layers", "heads", "d_head"), [(1, 1, 0), (2, 2, 0), (3, 3, 7)])
def test_the_fused_loss_against_the_plain_one(layers, heads, d_head, scored, monkeypatch):
    monkeypatch.setattr(fused, "_TOKENS_AT_ONCE", 4 * TASK.context)  # parts of 4, 4 and 3
    model, labels = random_model(TASK, layers=layers, heads=heads, d_head=d_head), TRIALS.labels()
    if isinstance(scored, float):
        rng = np.random.default_rng(0)
        drawn = rng.integers(len(TASK.vocabulary), size=labels.shape)
        labels = np.where(rng.random(labels.shape) < scored, drawn, -1)
    assert fused.fused_fits(model)
    assert_gradients_are_those_of_run(model, labels)


@dataclass(frozen=True, eq=False, repr=False)
class Squashed(TransformerModel):
    def run(self, tokens, changes=None, record=()):
        return gs.Trace(super().run(tokens, changes, record).logits.tanh())


def test_a_subclass_learns_through_its_own_run_and_may_leave_a_weight_unused():
    plain = random_model(TASK)
    weights = plain.weights | {"unused": torch.ones(3).double()}
    assert_gradients_are_those_of_run(Squashed(plain.architecture, TASK, weights), TRIALS.labels())


def test_attention_biases_are_not_dropped():
    assert_gradients_are_those_of_run(random_model(TASK, biases=True), TRIALS.labels())


def test_training_leaves_tiny_numbers_as_they_were():
    gs.train(TASK, model="ssm", d_model=2, sequences=8, epochs=1, track_pairs=0, workers=1)
    assert torch.tensor(1e-30) * 1e-10 > 0
