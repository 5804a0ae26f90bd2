"""A setting, which is what a run folder's seeds have in common, and when each run ends."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from gatescope.analysis.gating.tracking import Measure, Tracking, own_values
from gatescope.errors import GatescopeError, warn
from gatescope.models import Architecture, Subject
from gatescope.models.registry import OwnModel, saved_architecture
from gatescope.settings import Checked, Within, as_mapping, describe, from_mapping
from gatescope.tasks import Task
from gatescope.tasks.identity import recorded
from gatescope.tasks.past import PAST, Past, read_past, record_of, spoilt_conditions
from gatescope.tasks.registry import saved_task
from gatescope.training import Probe, Row, RunSpec, Training
from gatescope.training.head_start import ALL, HeadStart
from gatescope.training.mixing import Mix, describe_mix, saved_mix, supplies

MOST_EPOCHS = 9999


@dataclass(frozen=True)
class _Data:
    """The only training settings that mean anything to a model that learns from reward."""

    sequences: int
    data_seed: int


@dataclass(frozen=True)
class After:
    """Each seed goes on from its own final model in this `setting`, whose runs end as given."""

    setting: str
    epochs: int
    stop_at: float | None
    patience: int


@dataclass(frozen=True)
class Setting:
    """What the seeds of one run folder have in common.

    `earlier` is the past of the model that they go on from, and `eased` whether that set the rate.
    """

    task: Task
    architecture: Architecture
    training: Training = field(default_factory=Training)
    tracking: Tracking = field(default_factory=Tracking)
    start: HeadStart | None = None
    measures: tuple[Measure, ...] = field(default=(), compare=False)
    mix: Mix = ()
    after: After | None = None
    earlier: Past = ()
    eased: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if any(not count for _, count in supplies(self.task, self.mix, self.training.sequences)):
            raise GatescopeError(
                "a mixed task would get no sequence: raise its share, or sequences"
            )
        object.__setattr__(self, "training", self.spec(0).training)
        if self.measures:
            names = ",".join(own_values(self.untrained(), self.measures))
            object.__setattr__(self, "tracking", replace(self.tracking, measures=names))

    @classmethod
    def saved(
        cls,
        described: Mapping[str, Any],
        task: Task | Mapping[str, Any] | None = None,
        model: OwnModel = None,
    ) -> "Setting":
        """The inverse of `describe`. A user's own task and model must be given again."""
        task = saved_task(described["task"], task)
        after = described.get("after")
        return cls(
            task,
            saved_architecture(described["model"], model),
            from_mapping(Training, described["training"], "training"),
            from_mapping(Tracking, described.get("tracking", {}), "tracking"),
            from_mapping(HeadStart, described["start"], "start") if "start" in described else None,
            mix=saved_mix(task, described.get("mix", {})),
            after=from_mapping(After, after, "after") if after else None,
            earlier=read_past(described.get(PAST, {}).get("lessons", []), task),
        )

    def going_on_from(self, donor: Subject, given: Collection[str]) -> "Setting":
        """For runs that start from `donor`. The training settings that were `given` stay."""
        # Through its record, so that a saved model gets the splits that it had in training.
        earlier, training = read_past(record_of(donor.splits.past), self.task), self.training
        whole = not self.start or self.start.layers == ALL
        if whole and "data_seed" not in given:
            training = replace(training, data_seed=donor.data_seed)
        if eased := whole and "lr" not in given and not self.architecture.learns_from_reward:
            training = training.eased(earlier)
        setting = replace(self, training=training, earlier=earlier, eased=eased)
        setting.untrained().split("dev", 1)  # it refuses a task of which the donor has seen all
        if spoilt := spoilt_conditions(self.task, earlier):
            warn(
                f"earlier training may have shown the model this task's {' and '.join(spoilt)}, "
                "so they will get no score: to test them, hold them out from the start"
            )
        return setting

    @property
    def goes_on(self) -> bool:
        """Whether its runs' first weights are trained ones."""
        return bool(self.start or self.after)

    def untrained(self) -> Subject:
        spec = replace(self.spec(0), start=None)
        return spec.model(spec.initial_state().weights)

    def probes(self) -> list[Probe]:
        return self.tracking.probes(self.measures)

    def spec(self, seed: int) -> RunSpec:
        begun = self.start, self.mix, self.earlier
        return RunSpec(self.task, self.architecture, self.training, seed, *begun)

    def parts(self) -> dict[str, Any]:
        """Its groups of settings, by their names in files."""
        data = _Data(self.training.sequences, self.training.data_seed)
        parts = {
            "task": self.task,
            "model": self.architecture,
            "training": data if self.architecture.learns_from_reward else self.training,
            "tracking": self.tracking,
            "start": self.start and self.start.describe(),
            "after": self.after and as_mapping(self.after),
            "mix": describe_mix(self.task, self.mix),
        }
        return {name: part for name, part in parts.items() if part}

    def describe(self) -> dict[str, dict[str, Any]]:
        """Its settings as a file holds them."""
        found = {
            n: part if isinstance(part, dict) else describe(part)
            for n, part in self.parts().items()
        }
        found["task"] = recorded(self.task)
        found["tracking"] = {n: x for n, x in found["tracking"].items() if x is not None}
        return found | ({PAST: {"lessons": record_of(self.earlier)}} if self.goes_on else {})


@dataclass(frozen=True)
class Ending(Checked):
    """A run ends after `epochs`, or once dev accuracy has been `stop_at` for `patience` epochs.

    It is no part of a run's identity: a later command may ask for more.
    """

    epochs: Annotated[int, Within(0, MOST_EPOCHS)]
    stop_at: Annotated[float | None, Within(0, 1)] = None
    patience: Annotated[int, Within(1, MOST_EPOCHS)] = 2

    def status(self, history: Sequence[Sequence[Row]]) -> str | None:
        """How a run ends, given each epoch's rows from epoch 0 on; None if it goes on."""
        if self.stop_at is not None and len(history) > self.patience:
            recent = [rows[-1]["dev_accuracy"] for rows in history[-self.patience :]]
            if min(recent) >= self.stop_at:
                return "reached criterion"
        if len(history) > self.epochs:
            return "finished" if self.stop_at is None else "censored"
        return None


def best_epoch(history: Sequence[Sequence[Row]], among: Iterable[int], goes_on: bool) -> int:
    """The best on dev: by accuracy, then by loss.

    Epoch 0 competes only in a run that `goes_on` from a model, since otherwise its score is luck.
    """
    ends = {epoch: history[epoch][-1] for epoch in among}
    return max(
        ends, key=lambda e: (goes_on or e > 0, ends[e]["dev_accuracy"], -ends[e]["dev_loss"], e)
    )
