"""What is measured during training. It uses the dev split alone."""

from dataclasses import dataclass
from functools import partial

from gatescope.analysis.markers import dev_markers
from gatescope.analysis.scores import scores
from gatescope.models import Subject
from gatescope.settings import check_count
from gatescope.training import Probe


@dataclass(frozen=True)
class Tracking:
    """The loss and the markers, `per_epoch` times an epoch on `pairs` pairs each (0: no markers).

    Dev accuracy and dev loss are measured at the end of each epoch, or `dev_per_epoch` times in it.
    """

    per_epoch: int = 4
    pairs: int = 256
    dev_per_epoch: int | None = None

    def __post_init__(self) -> None:
        check_count("per_epoch", self.per_epoch, 1, 1000)
        check_count("pairs", self.pairs, 0, 10_000)
        if self.dev_per_epoch is not None:
            check_count("dev_per_epoch", self.dev_per_epoch, 1, 1000)

    def probes(self) -> list[Probe]:
        markers = Probe(partial(_markers, pairs=self.pairs), self.per_epoch)
        return [Probe(_dev_scores, self.dev_per_epoch or 1), markers]


def _dev_scores(model: Subject) -> dict[str, float]:
    measured = scores(model, model.split("dev"))
    return {"dev_accuracy": measured["accuracy"], "dev_loss": measured["loss"]}


def _markers(model: Subject, pairs: int) -> dict[str, float]:
    return dev_markers(model, pairs)[1] if pairs else {}
