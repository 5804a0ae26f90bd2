"""Some or all of a run's first weights are those of a trained model, maybe of another task."""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.models import Architecture, Subject, Weights
from gatescope.models.moving import carried
from gatescope.models.parts import masks, part_names
from gatescope.own_code import is_own
from gatescope.settings import check_choice, check_flag
from gatescope.tasks import Task

ALL, NONE = "all", "none"


@dataclass(frozen=True)
class Graft:
    """The parts in `graft` are copied, or else some `layers` and all that is outside the layers.

    `freeze` holds the named ones fixed. `donor` is a digest of the copied `weights`, so a run's
    identity needs no file. They are of the task `source`, and lack the parts `lesioned`.
    """

    layers: str | None = None
    graft: str | None = None
    freeze: bool = False
    donor: str = ""
    weights: Weights = field(default_factory=dict, compare=False, repr=False)
    source: Task | None = field(default=None, compare=False, repr=False)
    lesioned: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        check_flag("freeze", self.freeze)
        if self.graft is not None:
            object.__setattr__(self, "graft", "+".join(part_names("graft", self.graft)))
        if not isinstance(self.layers, str | None) or bool(self.layers) != (self.graft is None):
            raise GatescopeError(
                'say what to copy, either as in graft = ["L0H1"] or as in layers = "L0"'
            )
        if self.freeze and not self.frozen:
            raise GatescopeError(f'freeze needs a layer to hold fixed, not "{self.layers}"')

    @property
    def is_whole(self) -> bool:
        return self.layers == ALL

    @property
    def frozen(self) -> tuple[str, ...]:
        return self._named if self.freeze else ()

    @property
    def _named(self) -> tuple[str, ...]:
        return () if self.layers in (ALL, NONE) else part_names("graft", self.layers or self.graft)

    def taken_from(self, donor: Subject, task: Task) -> "Graft":
        """With this donor's weights. It refuses what can't move to `task`."""
        architecture = trainable(donor)
        if extra := donor.weights.keys() - architecture.shapes(donor.task).keys():
            raise GatescopeError(f"the model to start from has {min(extra)}, which training lacks")
        copied = self._masks(architecture, donor.task)
        weights = {
            name: weight.detach().to("cpu", torch.float32, copy=True)
            for name, weight in donor.weights.items()
            if name in copied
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
        start = replace(self, donor=digest.hexdigest()[:16], weights=weights)
        start = replace(start, source=donor.task, lesioned=lesioned)
        architecture.check_fits(task)
        start.over(architecture.initial_weights(task, np.random.default_rng(0)), architecture, task)
        return start

    def over(self, own: Weights, architecture: Architecture, task: Task) -> Weights:
        """A run's `own` weights with the graft. Tokens and positions that the donor lacks stay."""
        if self.source is None:
            raise GatescopeError(
                "these steps began with another model's weights, which a folder does not keep: "
                "ask for the end of an epoch that was kept"
            )
        weights = carried(architecture, self.weights, self.source, task, own)
        if self.lesioned:  # a new token's fresh weights would reach them
            weights = architecture.build(task, weights).without(self.lesioned).weights
        copied = self._masks(architecture, task).items()
        return own | {name: weights[name].where(mask, own[name]) for name, mask in copied}

    def _masks(self, architecture: Architecture, task: Task) -> Weights:
        names = list(architecture.shapes(task))
        if self.layers and not self.is_whole:
            layers = [f"L{name.split('.')[1]}" for name in names if name.startswith("blocks.")]
            if not layers:
                raise GatescopeError(f'a {architecture.kind} has no layers: write layers = "all"')
            for layer in self._named:
                check_choice("layer", layer, dict.fromkeys(layers))
            names = [name for name in names if not name.startswith("blocks.")]
        return masks(architecture, task, [*(names if self.layers else ()), *self._named])

    def describe(self) -> dict[str, Any]:
        copied = {"layers": self.layers} if self.layers else {"graft": self.graft}
        return copied | {"freeze": self.freeze, "donor": self.donor}


WHOLE = Graft(ALL)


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


def trainable(donor: Subject) -> Architecture:
    if not isinstance(donor.architecture, Architecture):
        raise GatescopeError(
            f"gatescope can run and patch a {donor.architecture.kind}, but not train it: start "
            "from a model file"
        )
    return donor.architecture
