"""What every model offers: it answers, and it can be patched."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from gatescope.models.devices import as_ids, exact_products, is_inexact, moved_to
from gatescope.models.population import Population
from gatescope.settings import as_mapping
from gatescope.tasks import Gate, Task, Trials
from gatescope.tasks.past import Lesson, Past
from gatescope.tasks.registry import changed_task
from gatescope.tasks.splits import HELD_OUT_SEQUENCES, Splits

Weights = dict[str, Tensor]
Changes = Mapping[str, Tensor]
Labels = Sequence[Hashable] | None
Axes = Mapping[str, Sequence[Labels]]


@dataclass(frozen=True)
class Site:
    """A place to patch. `parts` are the indivisible sites that it stands for, such as heads.

    A sender can reach the receivers of greater `depth`. A change to a `local` receiver
    affects the output at its own position only. A sender with `offsets` speaks only at those tokens
    of each trial.
    """

    depth: int
    parts: tuple[str, ...]
    local: bool = False
    offsets: tuple[int, ...] = ()


@dataclass(frozen=True)
class Route:
    """The paths from each of `senders` to each of `receivers`, which test one gate."""

    senders: tuple[str, ...]
    receivers: tuple[str, ...]


@dataclass(frozen=True)
class Trace:
    """One run. `sent` holds the recorded senders' outputs, and `attention` each head's pattern."""

    logits: Float[Tensor, "batch position vocabulary"]
    sent: Mapping[str, Float[Tensor, "batch position width"]] = field(default_factory=dict)
    attention: Mapping[str, Float[Tensor, "batch query key"]] = field(default_factory=dict)


@dataclass(frozen=True)
class Traffic:
    """How strongly, from 0 to 1, each trial of one sequence writes and reads each place.

    `meanings` say what a write and a read are. If its places hold tokens, `held` has the id of
    each one's after a trial, or -1.
    """

    meanings: tuple[str, str]
    places: Sequence[str]
    written: Float[Tensor, "trial place"]
    read: Float[Tensor, "trial place"]
    held: Int[Tensor, "trial place"] | None = None
    dopamine: Float[Tensor, " trial"] | None = None


@dataclass(frozen=True)
class Structure:
    """A kind of model with its settings. It is all that running and patching need."""

    kind: ClassVar[str]

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, **as_mapping(self)}

    def unlike_plain(self) -> str | None:
        """Why code that repeats the attention-only forward pass would compute another model."""
        return f"the model is of kind {self.kind!r}"


@dataclass(frozen=True)
class Architecture(Structure, ABC):
    """A kind of model that can be trained and saved. Subclass it as a frozen dataclass."""

    learns_from_reward: ClassVar[bool] = False
    training_defaults: ClassVar[Mapping[str, float]] = {}

    @abstractmethod
    def initial_weights(self, task: Task, rng: np.random.Generator) -> Weights:
        """Fresh weights by name, drawn with `rng` alone."""

    @abstractmethod
    def build(self, task: Task, weights: Weights) -> Subject:
        """The subject that has these weights."""

    def shapes(self, task: Task) -> dict[str, tuple[int, ...]]:
        weights = self.initial_weights(task, np.random.default_rng(0))
        return {name: tuple(weight.shape) for name, weight in weights.items()}

    def optional_shapes(self) -> dict[str, tuple[int, ...]]:
        """Weights that a model file may hold beside those of `shapes`."""
        return {}

    def axes(self, task: Task) -> Axes:
        """For each weight that depends on the task: what the entries along each axis stand for.

        That is `task.vocabulary`, or `range(task.context)`, or None for an axis of units.
        """
        return {}

    def frozen(self) -> frozenset[str]:
        """The weights that training leaves alone."""
        return frozenset()

    def check_fits(self, task: Task) -> None:
        """Raise if a model of this task would be too large to build."""


@dataclass(frozen=True, eq=False, repr=False)
class Subject(ABC):
    """A model: weights, and a run that is a pure function of them.

    `data_seed` names the splits that it was trained on, so that its test split is held out.
    `trained_on` is the task that it came from, if `on` has put it on another.
    `past` has all that it was trained on, in order. None stands for the usual training on its task.
    `population` is the group of people to which it was fitted, if it was. Then it gives times too.
    """

    architecture: Structure
    task: Task
    weights: Weights
    data_seed: int = 0
    trained_on: Task | None = field(default=None, kw_only=True)
    past: Past | None = field(default=None, kw_only=True)
    population: Population | None = field(default=None, kw_only=True)

    # What an audit can afford. With `top_heads`, it patches only so many, through `gated_by`.
    audited_sequences: ClassVar[int] = HELD_OUT_SEQUENCES
    top_heads: ClassVar[int | None] = None

    @abstractmethod
    def senders(self) -> Mapping[str, Site]:
        """The sites that a patch can come from, by name."""

    @abstractmethod
    def receivers(self) -> Mapping[str, Site]:
        """The sites that a patch can go to, by name."""

    @abstractmethod
    def gates(self) -> Mapping[str, Mapping[Gate, Route]]:
        """Where writing and reading may be gated. The audit picks among these on dev."""

    @abstractmethod
    def run(
        self,
        tokens: Int[Tensor, "batch position"],
        changes: Changes | None = None,
        record: Collection[str] = (),
    ) -> Trace:
        """Run, adding each of `changes` to the input of the receiver part that it names.

        `record` names sender parts, and "attention" for the patterns. The built-in models also take
        any other site, such as a whole layer.
        """

    def untrained(self) -> Subject | None:
        """A copy with fresh weights, as a control; None if there can be none."""
        if not isinstance(self.architecture, Architecture):
            return None
        rng = np.random.default_rng(0)
        fresh, shaken = self.architecture.initial_weights(self.task, rng), dict(self.weights)
        control = replace(self, weights=fresh, population=None).to(self.device)
        if not self.unlike_plain():
            return control
        # A `run` that ignores `weights` would pass the trained model off as its own control.
        for name, weight in shaken.items():
            if is_inexact(weight):
                shaken[name] = weight + weight.new_tensor(rng.random(weight.shape))
        tokens, other = self.task.sample(2).tokens, replace(self, weights=shaken)
        ignored = np.array_equal(logits_array(self, tokens), logits_array(other, tokens))
        return None if ignored else control

    def gated_by(self, heads: tuple[str, ...]) -> Subject:
        """A copy whose candidate gates are those of these heads alone."""
        raise NotImplementedError

    def say(self, message: str) -> None:  # noqa: B027
        """Show progress, if it is slow enough to need that."""

    def unlike_plain(self) -> str | None:
        """Why it is not the paper's model, if it is not. Every fast path asks this."""
        reason = isinstance(self.architecture, Structure) and self.architecture.unlike_plain()
        return reason or "the model has a `run` of its own"

    def heads(self) -> Sequence[str]:
        """The keys of `Trace.attention`."""
        return ()

    def activity(self, tokens: Int[Tensor, "batch position"]) -> dict[str, Tensor]:
        """What could be recorded from it: batch by position by unit, for each site."""
        names = dict.fromkeys(part for site in self.senders().values() for part in site.parts)
        return dict(self.run(tokens, record=names).sent)

    def traffic(self, tokens: Int[Tensor, " position"]) -> Traffic | None:
        """What it writes and reads on each of these whole trials, if it can say."""
        return None

    def removable(self) -> Sequence[str]:
        """What can be lesioned."""
        return ()

    def without(self, parts: Collection[str]) -> Subject:
        """A copy in which these of its `removable` parts are lesioned."""
        raise NotImplementedError

    @property
    def first_task(self) -> Task:
        """The task that it was trained on."""
        return self.trained_on or self.task

    @property
    def splits(self) -> Splits:
        """How sequences are divided for it, on its own task or any other."""
        usual = (Lesson(self.first_task, data_seed=self.data_seed),)
        past = usual if self.past is None else self.past
        return Splits(self.first_task.vocabulary, self.data_seed, past)

    def split(self, name: str, count: int = HELD_OUT_SEQUENCES) -> Trials:
        """The first sequences of its train, dev or test split. It has seen none of the last two."""
        return self.splits.draw(self.task, name, count)

    def on(self, task: Task | Mapping[str, Any]) -> Subject:
        """The same model on another task, or on its own with these settings changed.

        Tokens are matched by name. It raises if the model lacks a token or a learned position.
        """
        task = changed_task(self.task, task)
        return self if task == self.task else self._on(task)

    def _on(self, task: Task) -> Subject:
        from gatescope.models.moving import moved  # it is built on this class

        return moved(self, task)

    @property
    def device(self) -> torch.device:
        return next(iter(self.weights.values())).device

    def to(self, target: str | torch.device | torch.dtype) -> Subject:
        """The same model on another device, or in another precision."""
        moved = {name: moved_to(target, weight) for name, weight in self.weights.items()}
        return replace(self, weights=moved)

    def __repr__(self) -> str:
        return f"<{self.architecture} on {self.task}>"


def sample_tokens(model: Subject, count: int) -> Int[Tensor, "batch position"]:
    """A few sequences of its task, always the same, to try it on."""
    return as_ids(model.task.sample(count).tokens, model.device)


@torch.no_grad()
@exact_products()
def logits_array(model: Subject, tokens: np.ndarray) -> np.ndarray:
    """The logits of a run, as a copy that no later run can change."""
    return model.run(as_ids(tokens, model.device)).logits.cpu().double().numpy().copy()
