"""A user's own change to training: a clamp, noise or a penalty."""

from dataclasses import dataclass, field
from pathlib import Path

from jaxtyping import Int
from torch import Tensor

from gatescope.code_digest import code_digest
from gatescope.errors import GatescopeError
from gatescope.models import Subject, Trace, Weights
from gatescope.own_code import own_object

_METHODS = "run", "penalty", "adjust"


class Intervention:
    """Replace any of its three methods. Each gets the number of the `step`, counted from 0.

    It keeps nothing from one step to the next. PyTorch's random numbers are seeded for each step.
    """

    def run(self, model: Subject, tokens: Int[Tensor, "batch position"], step: int) -> Trace:
        """The forward pass that training learns from."""
        return model.run(tokens)

    def penalty(self, model: Subject, trace: Trace, step: int) -> Tensor | float:
        """A number to add to the loss. `trace` is what `run` gave: average over its sequences."""
        return 0.0

    def adjust(self, weights: Weights, step: int) -> None:
        """Change the weights in place, after the optimiser has."""


@dataclass(frozen=True)
class NamedIntervention:
    """`name` has the class and a digest of its code and values. A file holds that alone."""

    name: str
    code: Intervention | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, given: object, folder: Path) -> "NamedIntervention":
        """From an instance, a class, or FILE.py:CLASS in `folder`."""
        own = own_object(given, Intervention, "intervention", folder)
        name = type(own).__name__
        if all(getattr(type(own), each) is getattr(Intervention, each) for each in _METHODS):
            raise GatescopeError(f"{name} changes nothing: give it run, penalty or adjust")
        return cls(f"{name} {code_digest(own)[:12]}", own)

    def needed(self) -> Intervention:
        """Its code, which must be at hand."""
        if self.code is None:
            raise GatescopeError(
                f"these steps had the intervention {self.name}, and a folder never runs code: ask "
                "for the end of an epoch that was kept, and give it again to a fork that keeps it"
            )
        return self.code
