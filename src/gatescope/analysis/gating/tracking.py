"""What is measured during training. It uses the dev split alone."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from gatescope.analysis.base import copied
from gatescope.analysis.gating.markers import dev_markers
from gatescope.analysis.scores import scores
from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.own_code import explain
from gatescope.settings import Checked, Within
from gatescope.training import Probe

OWN = "own_"


class Measure(ABC):
    """Something of your own to track through training, whenever the markers are."""

    @abstractmethod
    def measure(self, model: Subject) -> Mapping[str, float]:
        """Numbers by name, from the model alone. `norm` becomes the column `own_norm`."""


@dataclass(frozen=True)
class Tracking(Checked):
    """The loss and the markers, `per_epoch` times an epoch on `pairs` pairs each (0: no markers).

    Dev accuracy and dev loss are measured at the end of each epoch, or `dev_per_epoch` times in it.
    `measures` lists the columns that a user's own add.
    """

    per_epoch: Annotated[int, Within(1, 1000)] = 4
    pairs: Annotated[int, Within(0, 10_000)] = 256
    dev_per_epoch: Annotated[int | None, Within(1, 1000)] = None
    measures: str | None = None

    def probes(self, own: Sequence[Measure] = ()) -> list[Probe]:
        markers = Probe(partial(_markers, pairs=self.pairs), self.per_epoch)
        added = [Probe(partial(own_values, measures=own), self.per_epoch)] if own else []
        return [Probe(_dev_scores, self.dev_per_epoch or 1), markers, *added]


def own_values(model: Subject, measures: Sequence[Measure]) -> dict[str, float]:
    row: dict[str, float] = {}
    for each in measures:
        name = type(each).__name__
        try:
            found = each.measure(copied(model))
            if not (isinstance(found, Mapping) and found):
                raise GatescopeError('it must give numbers by name, as in {"norm": 1.5}')
            for key, value in found.items():
                if f"{OWN}{key}" in row:
                    raise GatescopeError(f"another measure gives {key!r} too")
                row[f"{OWN}{key}"] = float(value)
        except Exception as error:
            raise GatescopeError(f"the measure {name} failed: {explain(error)}") from None
    return row


def _dev_scores(model: Subject) -> dict[str, float]:
    measured = scores(model, model.split("dev"))
    return {"dev_accuracy": measured["accuracy"], "dev_loss": measured["loss"]}


def _markers(model: Subject, pairs: int) -> dict[str, float]:
    return dev_markers(model, pairs)[1] if pairs and model.gates() else {}
