"""A setting, which is what a run folder's seeds have in common, and when each run ends."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from gatescope.analysis.gating.tracking import Measure, Tracking, own_values
from gatescope.errors import GatescopeError, warn
from gatescope.models import Architecture, Subject
from gatescope.models.registry import OwnModel, saved_architecture
from gatescope.settings import Checked, Within, as_mapping, describe, from_mapping
from gatescope.tasks import Task
from gatescope.tasks.identity import recorded, with_settings
from gatescope.tasks.past import PAST, Past, read_past, record_of, spoilt_conditions
from gatescope.tasks.registry import saved_task
from gatescope.training import Probe, Row, RunSpec, Training
from gatescope.training.graft import Graft
from gatescope.training.mixing import Mix, describe_mix, saved_mix, supplies
from gatescope.training.spec import Fork

MOST_EPOCHS = 9999
PARENT = "parent"  # the key of a fork's parent's settings in a file


@dataclass(frozen=True)
class _Data:
    """The only training settings that mean anything to a model that learns from reward."""

    sequences: int
    data_seed: int
    order: int | None = None

    def describe(self) -> dict[str, int]:
        return {key: value for key, value in as_mapping(self).items() if value is not None}


@dataclass(frozen=True)
class After:
    """Each seed goes on from its own final model in this `setting`, whose runs end as given."""

    setting: str
    epochs: int
    stop_at: float | None
    patience: int


@dataclass(frozen=True)
class ForkFrom:
    """Each seed's first `step` steps are those that it took in `parent`, with this `engine`.

    The parent is the `setting` of that name in the same study, or else is in `folder`.
    """

    parent: "Setting"
    step: int
    engine: str
    setting: str = ""
    folder: Path | None = field(default=None, compare=False)

    def describe(self) -> dict[str, Any]:
        return {"step": int(self.step), "setting": self.setting, "engine": self.engine}


@dataclass(frozen=True)
class Setting:
    """What the seeds of one run folder have in common.

    `earlier` is the past of the model that they go on from, and `eased` whether that set the rate.
    """

    task: Task
    architecture: Architecture
    training: Training = field(default_factory=Training)
    tracking: Tracking = field(default_factory=Tracking)
    start: Graft | None = None
    measures: tuple[Measure, ...] = field(default=(), compare=False)
    mix: Mix = ()
    after: After | None = None
    earlier: Past = ()
    eased: bool = field(default=False, compare=False)
    fork: ForkFrom | None = None

    def __post_init__(self) -> None:
        if any(not count for _, count in supplies(self.task, self.mix, self.training.sequences)):
            raise GatescopeError(
                "a mixed task would get no sequence: raise its share, or sequences"
            )
        object.__setattr__(self, "training", (spec := self.spec(0)).training)
        spec.frozen()  # it refuses a part that the model lacks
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
        after, fork = described.get("after"), described.get("fork")
        if fork:
            its = with_settings(task, described[PARENT]["task"]) if isinstance(task, Task) else task
            parent = cls.saved(described[PARENT], its, model)
            fork = from_mapping(ForkFrom, fork | {"parent": parent}, "fork")
        task = saved_task(described["task"], task)
        return cls(
            task,
            saved_architecture(described["model"], model),
            from_mapping(Training, described["training"], "training"),
            from_mapping(Tracking, described.get("tracking", {}), "tracking"),
            from_mapping(Graft, described["start"], "start") if "start" in described else None,
            mix=saved_mix(task, described.get("mix", {})),
            after=from_mapping(After, after, "after") if after else None,
            earlier=read_past(described.get(PAST, {}).get("lessons", []), task),
            fork=fork,
        )

    def going_on_from(self, donor: Subject, given: Collection[str]) -> "Setting":
        """For runs that start from `donor`. The training settings that were `given` stay."""
        training, whole = self.training, not self.start or self.start.is_whole
        if whole and "data_seed" not in given:
            training = replace(training, data_seed=donor.data_seed)
        if eased := whole and "lr" not in given and not self.architecture.learns_from_reward:
            training = training.eased(donor.splits.past)
        return replace(self, training=training, eased=eased).with_past(donor.splits.past)

    def with_past(self, past: Past) -> "Setting":
        """For runs whose weights have been through this earlier training."""
        # Through its record, so that a saved model gets the splits that it had in training.
        setting = replace(self, earlier=(earlier := read_past(record_of(past), self.task)))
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
        return bool(self.start or self.after or self.fork)

    @property
    def follows(self) -> str | None:
        """The setting of the same study that must be trained before it."""
        earlier = self.after or self.fork
        return earlier.setting or None if earlier else None

    @property
    def first_contender(self) -> int:
        """The first epoch that can be a run's best: no untrained one, and none before a fork."""
        if self.fork:
            return self.fork.step // self.training.steps_per_epoch + 1
        return 0 if self.goes_on else 1

    def untrained(self) -> Subject:
        spec = self.spec(0)
        return spec.model(spec.untrained_state().weights)

    def probes(self) -> list[Probe]:
        return self.tracking.probes(self.measures)

    def spec(self, seed: int) -> RunSpec:
        at = self.fork
        fork = Fork(at.parent.spec(seed), at.step, at.engine) if at else None
        begun = self.start, self.mix, self.earlier, fork
        return RunSpec(self.task, self.architecture, self.training, seed, *begun)

    def parts(self) -> dict[str, Any]:
        """Its groups of settings, by their names in files."""
        data = _Data(self.training.sequences, self.training.data_seed, self.training.order)
        parts = {
            "task": self.task,
            "model": self.architecture,
            "training": data if self.architecture.learns_from_reward else self.training,
            "tracking": self.tracking,
            "start": self.start and self.start.describe(),
            "after": self.after and as_mapping(self.after),
            "fork": self.fork and self.fork.describe(),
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
        found |= {PARENT: self.fork.parent.describe()} if self.fork else {}
        return found | ({PAST: {"lessons": record_of(self.earlier)}} if self.goes_on else {})


@dataclass(frozen=True)
class Ending(Checked):
    """A run ends after `epochs`, or once dev accuracy has been `stop_at` for `patience` epochs.

    It is no part of a run's identity: a later command may ask for more.
    """

    epochs: Annotated[int, Within(0, MOST_EPOCHS)]
    stop_at: Annotated[float | None, Within(0, 1)] = None
    patience: Annotated[int, Within(1, MOST_EPOCHS)] = 2

    @property
    def criterion(self) -> dict[str, float]:
        """`stop_at` and `patience` as a table holds them. With no criterion, `stop_at` is NaN."""
        stop_at = math.nan if self.stop_at is None else float(self.stop_at)
        return {"stop_at": stop_at, "patience": self.patience}

    def status(
        self, history: Sequence[Sequence[Row]], fork: Fork | ForkFrom | None = None
    ) -> str | None:
        """How a run ends, given each epoch's rows from epoch 0 on; None if it goes on.

        A `fork` can't reach the criterion until it has taken a step of its own.
        """
        may_stop = len(history) > self.patience and not (
            fork and history[-1][-1]["step"] <= fork.step
        )
        if self.stop_at is not None and may_stop:
            recent = [rows[-1]["dev_accuracy"] for rows in history[-self.patience :]]
            if min(recent) >= self.stop_at:
                return "reached criterion"
        if len(history) > self.epochs:
            return "finished" if self.stop_at is None else "censored"
        return None


def best_epoch(history: Sequence[Sequence[Row]], among: Iterable[int], first: int) -> int:
    """The best on dev: by accuracy, then by loss. Any from `first` on beats those before it."""
    ends = {epoch: history[epoch][-1] for epoch in among}
    return max(ends, key=lambda e: (e >= first, ends[e]["dev_accuracy"], -ends[e]["dev_loss"], e))
