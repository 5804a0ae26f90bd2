"""Everything that decides a run's tensors, and the state that training carries forward."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.models import Architecture, Subject, Weights
from gatescope.models.parts import masks, part_names
from gatescope.settings import LARGEST_SEED, Checked, Within, as_mapping, defaults, from_mapping
from gatescope.tasks import Task
from gatescope.tasks.past import USUAL_SEQUENCES, Lesson, Past
from gatescope.training.graft import Graft
from gatescope.training.intervention import NamedIntervention
from gatescope.training.mixing import Data, Mix, supplies, training_data

BETAS = (0.9, 0.999)
EPSILON = 1e-8
_EASING = 10
OF_GRADIENTS = (
    "lr",
    "halving_epochs",
    "weight_decay",
    "batch_size",
    "freeze",
    "lesion",
    "intervention",
)


@dataclass(frozen=True)
class Training(Checked):
    """AdamW's settings and the data. The rate is lr / (1 + epoch / halving_epochs).

    It never depends on how many epochs are asked for, so a run can be extended.
    `halving_epochs` 0 keeps it constant. `order` seeds the order of the data in place of the run's
    seed. The parts in `freeze` keep their weights, and those in `lesion` are held at zero.
    """

    lr: Annotated[float, Within(0, above=True)] = 0.01
    halving_epochs: Annotated[float, Within(0)] = 20.0
    weight_decay: Annotated[float, Within(0)] = 0.01
    batch_size: Annotated[int, Within(1, 65_536)] = 256
    sequences: Annotated[int, Within(1, 20_000_000)] = USUAL_SEQUENCES
    data_seed: Annotated[int, Within(0, LARGEST_SEED)] = 0
    order: Annotated[int | None, Within(0, LARGEST_SEED)] = None
    freeze: tuple[str, ...] = ()
    lesion: tuple[str, ...] = ()
    intervention: NamedIntervention | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in "freeze", "lesion":
            object.__setattr__(self, key, part_names(key, getattr(self, key)))
        if isinstance(self.intervention, str):  # as a file has it
            object.__setattr__(self, "intervention", NamedIntervention(self.intervention))

    @classmethod
    def of(
        cls, architecture: Architecture, given: Mapping[str, Any], folder: Path = Path()
    ) -> "Training":
        """The settings given, over the defaults of this kind of model."""
        usual = from_mapping(cls, architecture.training_defaults, "training")
        return usual.changed(architecture, given, folder)

    def changed(
        self, architecture: Architecture, given: Mapping[str, Any], folder: Path
    ) -> "Training":
        """With the settings that a user has given. An intervention's file is found in `folder`."""
        if architecture.learns_from_reward and (idle := [n for n in given if n in OF_GRADIENTS]):
            raise GatescopeError(
                f"{idle[0]} means nothing for a {architecture.kind} model, which learns from "
                "reward on every trial, at rates that are settings of the model: leave it out"
            )
        values = vars(self) | dict(given)
        if "intervention" in given:
            own = given["intervention"]
            values["intervention"] = NamedIntervention.of(own, folder) if own else None
        return from_mapping(Training, values, "training")

    def describe(self) -> dict[str, Any]:
        """As a file holds them, which is without the last four unless they are set."""
        found = as_mapping(replace(self, intervention=None))
        found |= {"freeze": "+".join(self.freeze), "lesion": "+".join(self.lesion)}
        found |= {"intervention": self.intervention and self.intervention.name}
        return {key: value for key, value in found.items() if value not in (None, "")}

    def eased(self, past: Past) -> "Training":
        """At a rate that keeps what a model with this past knows."""
        rates = [lesson.lr for lesson in past if lesson.lr]
        return replace(self, lr=min([self.lr / _EASING, *rates[-1:]]))

    def suited_to(self, architecture: Architecture) -> "Training":
        """A step of a model that learns from reward is one sequence."""
        if not architecture.learns_from_reward:
            return self
        usual = {*defaults(self).items(), ("batch_size", 1)}
        self.of(architecture, {n: x for n, x in self.describe().items() if (n, x) not in usual})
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


class Fork(NamedTuple):
    """A run's first `step` steps are those of its `parent`, which this `engine` trains."""

    parent: "RunSpec"
    step: int
    engine: str


@dataclass(frozen=True)
class RunSpec(Checked):
    """`earlier` is the past of the model that it starts from."""

    task: Task
    architecture: Architecture
    training: Training
    seed: Annotated[int, Within(0, LARGEST_SEED)]
    start: Graft | None = None
    mix: Mix = ()
    earlier: Past = ()
    fork: Fork | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.task.check_sample_size("sequences", self.training.sequences)
        self.architecture.check_fits(self.task)
        object.__setattr__(self, "training", self.training.suited_to(self.architecture))

    def untrained_state(self) -> State:
        """The weights that its seed draws."""
        rng = np.random.default_rng([self.seed, 0])
        weights = self.architecture.initial_weights(self.task, rng)
        first, second = ({n: torch.zeros_like(w) for n, w in weights.items()} for _ in range(2))
        return State(0, weights, first, second)

    def initial_state(self) -> State:
        if self.fork:
            return self.fork.parent.initial_state()
        return self.operated_on(self.untrained_state())

    def operated_on(self, state: State) -> State:
        """The state with its graft and then its lesions, which come before its own first step."""
        state = state.copy(state.step)
        if self.start:
            state.weights.update(self.start.over(state.weights, self.architecture, self.task))
        for name, mask in masks(self.architecture, self.task, self.training.lesion).items():
            for group in state.groups:
                group[name][mask] = 0
        return state

    def frozen(self) -> Weights:
        """Which entries training leaves alone, in each weight that has any."""
        names = *self.architecture.frozen(), *self.training.freeze, *self.training.lesion
        return masks(
            self.architecture, self.task, names + (self.start.frozen if self.start else ())
        )

    def up_to(self, step: int) -> "RunSpec":
        """The run to which the state after so many steps belongs: its own, or a parent's."""
        return self.fork.parent.up_to(step) if self.fork and step <= self.fork.step else self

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
            order = _order(self.randomness(1 + epoch), self.training.sequences)
            batches.append(order[index * size : (index + 1) * size])
        return batches

    def randomness(self, number: int) -> tuple[int, ...]:
        """What seeds the data's order. No `order` gives that of any run's own seed."""
        order = self.training.order
        return (self.seed, number) if order is None else (order, number, 1)


@lru_cache(maxsize=1)
def _order(seed: tuple[int, ...], sequences: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(sequences)
