"""Everything that decides a run's tensors, and the state that training carries forward."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.models import Architecture, Subject, Weights
from gatescope.settings import LARGEST_SEED, Checked, Within, as_mapping, defaults, from_mapping
from gatescope.tasks import Task
from gatescope.tasks.past import USUAL_SEQUENCES, Lesson, Past
from gatescope.training.head_start import HeadStart
from gatescope.training.mixing import Data, Mix, supplies, training_data

BETAS = (0.9, 0.999)
EPSILON = 1e-8
_EASING = 10
OF_GRADIENTS = "lr", "halving_epochs", "weight_decay", "batch_size"


@dataclass(frozen=True)
class Training(Checked):
    """AdamW's settings and the data. The rate is lr / (1 + epoch / halving_epochs).

    It never depends on how many epochs are asked for, so a run can be extended.
    `halving_epochs` 0 keeps it constant.
    """

    lr: Annotated[float, Within(0, above=True)] = 0.01
    halving_epochs: Annotated[float, Within(0)] = 20.0
    weight_decay: Annotated[float, Within(0)] = 0.01
    batch_size: Annotated[int, Within(1, 65_536)] = 256
    sequences: Annotated[int, Within(1, 20_000_000)] = USUAL_SEQUENCES
    data_seed: Annotated[int, Within(0, LARGEST_SEED)] = 0

    @classmethod
    def of(cls, architecture: Architecture, given: Mapping[str, Any]) -> "Training":
        """The settings given, over the defaults of this kind of model."""
        if architecture.learns_from_reward and (idle := [n for n in given if n in OF_GRADIENTS]):
            raise GatescopeError(
                f"{idle[0]} means nothing for a {architecture.kind} model, which learns from "
                "reward on every trial, at rates that are settings of the model: leave it out"
            )
        return from_mapping(cls, {**architecture.training_defaults, **given}, "training")

    def eased(self, past: Past) -> "Training":
        """At a rate that keeps what a model with this past knows."""
        rates = [lesson.lr for lesson in past if lesson.lr]
        return replace(self, lr=min([self.lr / _EASING, *rates[-1:]]))

    def suited_to(self, architecture: Architecture) -> "Training":
        """A step of a model that learns from reward is one sequence."""
        if not architecture.learns_from_reward:
            return self
        usual = {*defaults(self).items(), ("batch_size", 1)}
        self.of(architecture, {n: x for n, x in as_mapping(self).items() if (n, x) not in usual})
        return replace(self, batch_size=1)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.sequences / self.batch_size)

    @property
    def largest_batch(self) -> int:
        return min(self.batch_size, self.sequences)

    def rates(self, steps: range) -> np.ndarray:
        epochs = np.array(steps) / self.steps_per_epoch
        return self.lr / (1 + epochs / (self.halving_epochs or math.inf))


@dataclass(frozen=True)
class State:
    """The weights and AdamW's two moments after `step` steps."""

    step: int
    weights: Weights
    first_moments: Weights
    second_moments: Weights

    @property
    def groups(self) -> tuple[Weights, Weights, Weights]:
        return self.weights, self.first_moments, self.second_moments

    def arrays(self) -> list[dict[str, np.ndarray]]:
        """The three groups as NumPy sees them, in the same memory."""
        return [{name: each.numpy() for name, each in group.items()} for group in self.groups]

    def copy(self, step: int) -> "State":
        return State(step, *({n: each.clone() for n, each in g.items()} for g in self.groups))

    def __reduce__(self) -> tuple[Any, ...]:
        """It goes to a worker and back every leg, and arrays pickle far quicker than tensors."""
        return _from_arrays, (self.step, self.arrays())


def _from_arrays(step: int, groups: list[dict[str, np.ndarray]]) -> State:
    return State(step, *({name: torch.tensor(each) for name, each in g.items()} for g in groups))


@dataclass(frozen=True)
class RunSpec(Checked):
    """`earlier` is the past of the model that it starts from."""

    task: Task
    architecture: Architecture
    training: Training
    seed: Annotated[int, Within(0, LARGEST_SEED)]
    start: HeadStart | None = None
    mix: Mix = ()
    earlier: Past = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.task.check_sample_size("sequences", self.training.sequences)
        self.architecture.check_fits(self.task)
        object.__setattr__(self, "training", self.training.suited_to(self.architecture))

    def initial_state(self) -> State:
        rng = np.random.default_rng([self.seed, 0])
        weights = self.architecture.initial_weights(self.task, rng)
        if self.start:
            weights = self.start.over(weights, self.architecture, self.task)
        first, second = ({n: torch.zeros_like(w) for n, w in weights.items()} for _ in range(2))
        return State(0, weights, first, second)

    def frozen(self) -> frozenset[str]:
        held = self.start.frozen(self.architecture.shapes(self.task)) if self.start else ()
        return self.architecture.frozen().union(held)

    def model(self, weights: Weights) -> Subject:
        built = self.architecture.build(self.task, weights)
        return replace(built, data_seed=self.training.data_seed, past=self.past())

    def past(self) -> Past:
        """All that its models are trained on: what came earlier, then its task and its mix."""
        training, main = self.training, self.task.vocabulary
        lr = None if self.architecture.learns_from_reward else training.lr
        return self.earlier + tuple(
            Lesson(task, count, training.data_seed, lr, None if task.vocabulary == main else main)
            for task, count in supplies(self.task, self.mix, training.sequences)
        )

    def data(self) -> Data:
        """The training tokens and their labels. They are shared: don't write to them."""
        return training_data(self.task, self.mix, self.training.sequences, self.training.data_seed)

    def batches(self, steps: range) -> list[np.ndarray]:
        """The sequences of each step. An epoch's last batch may be smaller."""
        size, batches = self.training.batch_size, []
        for step in steps:
            epoch, index = divmod(step, self.training.steps_per_epoch)
            order = _order(self.seed, epoch, self.training.sequences)
            batches.append(order[index * size : (index + 1) * size])
        return batches


@lru_cache(maxsize=1)
def _order(seed: int, epoch: int, sequences: int) -> np.ndarray:
    return np.random.default_rng([seed, 1 + epoch]).permutation(sequences)
