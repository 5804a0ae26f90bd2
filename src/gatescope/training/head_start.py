"""Some or all of a run's initial weights are those of a trained model, maybe of another task."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.models import Architecture, Subject, Transformer, Weights
from gatescope.models.moving import carried
from gatescope.own_code import is_own
from gatescope.settings import check_choice, check_flag
from gatescope.tasks import Task

ALL = "all"


@dataclass(frozen=True)
class HeadStart:
    """The embeddings, the unembedding and `layers` are copied. `freeze` holds those layers fixed.

    `donor` is a digest of the copied `weights`, so a run's identity needs no file. They are of
    the task `source`, in which the parts `lesioned` had been removed.
    """

    layers: str
    freeze: bool
    donor: str
    weights: Weights = field(default_factory=dict, compare=False, repr=False)
    source: Task | None = field(default=None, compare=False, repr=False)
    lesioned: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def of(cls, donor: Subject, task: Task, layers: str = ALL, freeze: bool = False) -> "HeadStart":
        architecture = trainable(donor)
        if extra := donor.weights.keys() - architecture.shapes(donor.task).keys():
            raise GatescopeError(f"the model to start from has {min(extra)}, which training lacks")
        weights = {
            name: weight.detach().to("cpu", torch.float32, copy=True)
            for name, weight in donor.weights.items()
            if layers == ALL or name.startswith(_blocks(layers)) or not name.startswith("blocks.")
        }
        digest = hashlib.sha256(b"".join(each.numpy().tobytes() for each in weights.values()))
        if donor.task.vocabulary != task.vocabulary:
            digest.update(repr(donor.task.vocabulary).encode())
        lesioned = tuple(_lesioned(donor, weights))
        if lesioned and is_own(donor):
            raise GatescopeError(
                f"the model to start from lacks {lesioned[0]}, which training would bring back in "
                "a model of your own: start from the whole model, and lesion it afterwards"
            )
        digest.update("".join(lesioned).encode())
        start = cls(layers, freeze, digest.hexdigest()[:16], weights, donor.task, lesioned)
        architecture.check_fits(task)
        start.over(architecture.initial_weights(task, np.random.default_rng(0)), architecture, task)
        return start

    def over(self, fresh: Weights, architecture: Architecture, task: Task) -> Weights:
        """A token or a position that the donor lacks keeps its `fresh` weights."""
        weights = carried(architecture, self.weights, self.source or task, task, fresh)
        if self.lesioned:  # a new token's fresh weights would reach them
            return architecture.build(task, weights).without(self.lesioned).weights
        return weights

    def frozen(self, names: Iterable[str]) -> frozenset[str]:
        return frozenset(n for n in names if self.freeze and n.startswith(_blocks(self.layers)))

    def describe(self) -> dict[str, Any]:
        return {"layers": self.layers, "freeze": self.freeze, "donor": self.donor}


def _lesioned(donor: Subject, copied: Collection[str]) -> Iterator[str]:
    """The parts that are cut off already, of those whose weights are `copied`.

    One matrix with the cut is enough, since an older lesion cut only what a part writes.
    """
    weights = {name: torch.ones_like(each) for name, each in donor.weights.items()}
    for part in donor.removable():
        marked = replace(donor, weights=weights).without([part]).weights
        cut = [name for name, each in marked.items() if not each.equal(weights[name])]
        after = donor.without([part]).weights
        has_cut = [name for name in cut if after[name].equal(donor.weights[name])]
        silent = has_cut == cut or any(".W_" in name for name in has_cut)
        if cut and silent and all(name in copied for name in cut):
            yield part


def _blocks(layers: str) -> tuple[str, ...]:
    return tuple(f"blocks.{layer[1:]}." for layer in layers.split("+"))


def trainable(donor: Subject) -> Architecture:
    if not isinstance(donor.architecture, Architecture):
        raise GatescopeError(
            f"gatescope can run and patch a {donor.architecture.kind}, but not train it: start "
            "from a model file"
        )
    return donor.architecture


@dataclass(frozen=True)
class StartFrom:
    """A study's `[start]` table. `layers` is "none", "all", "L0", "L0+L1" and so on."""

    model: str
    layers: str
    freeze: bool = False

    def __post_init__(self) -> None:
        check_flag("freeze", self.freeze)
        if not (isinstance(self.model, str) and isinstance(self.layers, str)):
            raise GatescopeError('[start] takes text, as in model = "reference" and layers = "L0"')
        if self.freeze and self.layers in ("none", ALL):
            raise GatescopeError(f'freeze needs a layer to hold fixed, not "{self.layers}"')

    def check_layers(self, architecture: Architecture) -> None:
        if self.layers != ALL and not isinstance(architecture, Transformer):
            raise GatescopeError(
                f"[start] takes single layers from Transformers, not from {architecture.kind}: "
                'write layers = "all"'
            )
        if isinstance(architecture, Transformer) and self.layers not in ("none", ALL):
            for layer in self.layers.split("+"):
                check_choice("layer", layer, [f"L{index}" for index in range(architecture.layers)])
