"""The setting of a fork: its parent's up to some step, and then with changes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.settings import check_count
from gatescope.store.setting import Ending, ForkFrom, Setting
from gatescope.tasks.registry import GivenTask, changed_task
from gatescope.training.graft import Graft
from gatescope.training.mixing import mix_of


def forked(
    fork: ForkFrom,
    task: GivenTask,
    training: Mapping[str, Any],
    mix: Iterable[Any] | None,
    folder: Path,
) -> Setting:
    """`task` and `training` hold what changes. An intervention's file is found in `folder`."""
    parent = fork.parent
    check_count("step", fork.step, 0, 10**12)
    if parent.fork and fork.step <= parent.fork.step:
        raise GatescopeError(
            f"this run is itself a fork, from step {parent.fork.step}: fork it at a later step, or "
            "fork its parent"
        )
    if fixed := training.keys() & parent.architecture.describe().keys():
        raise GatescopeError(f"a fork has its parent's model: leave out {min(fixed)}")
    held = parent.training.freeze + (parent.start.frozen if parent.start else ())
    changed = replace(parent.training, freeze=held).changed(parent.architecture, training, folder)
    new = changed_task(parent.task, task or {})
    if changed.steps_per_epoch != parent.training.steps_per_epoch:
        raise GatescopeError(
            "a fork counts steps and epochs as its parent does: to change batch_size or sequences, "
            "go on from the model, with `start` or a stage"
        )
    if len({(type(each), each.vocabulary, each.context) for each in (new, parent.task)}) > 1:
        raise GatescopeError(
            "a fork's task has its parent's rules, tokens and length: for another, go on from the "
            "model, with `start` or a stage"
        )
    if changed.intervention == parent.training.intervention:  # its code may have been given again
        its_training = replace(parent.training, intervention=changed.intervention)
        fork = replace(fork, parent=replace(parent, training=its_training))
    mixed = parent.mix if mix is None else mix_of(new, mix)
    setting = Setting(new, parent.architecture, changed, parent.tracking, None, parent.measures)
    setting = replace(setting, mix=mixed, fork=fork)
    own = setting.spec(0).past()
    return setting.with_past(tuple(each for each in parent.spec(0).past() if each not in own))


def grafted(setting: Setting, donor: Subject, start: Graft) -> Setting:
    """The fork, which at its step takes some parts from `donor`."""
    if start.is_whole:
        raise GatescopeError('a fork keeps its own weights: name parts, as in graft = ["L0H1"]')
    if donor.architecture != setting.architecture:
        raise GatescopeError(f"a graft needs a model like the fork's, not {donor.architecture}")
    return replace(setting, start=start).with_past(setting.earlier + donor.splits.past)


def check_trains(setting: Setting, ending: Ending) -> None:
    """Refuse a fork that would end before its changes had any effect."""
    assert setting.fork
    step, per_epoch = setting.fork.step, setting.training.steps_per_epoch
    if step >= ending.epochs * per_epoch:
        raise GatescopeError(
            f"a fork's epochs count from its parent's start, so one from step {step} would train "
            f"nothing in {ending.epochs}: ask for {step // per_epoch + 1} epochs or more"
        )
