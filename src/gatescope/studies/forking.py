"""The setting of a fork: its parent's up to some step, and then with changes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gatescope.analysis.gating.tracking import Measure
from gatescope.errors import GatescopeError, warn
from gatescope.models import Subject
from gatescope.own_code import own_object
from gatescope.settings import check_count, sections_of
from gatescope.store.setting import Ending, ForkFrom, Setting
from gatescope.tasks.registry import GivenTask, changed_task
from gatescope.training import Training
from gatescope.training.graft import Graft
from gatescope.training.mixing import describe_mix, mix_of


def forked(
    fork: ForkFrom,
    training: Mapping[str, Any],
    folder: Path,
    task: GivenTask = None,
    mix: Iterable[Any] | None = None,
    track: Iterable[Measure | str] = (),
) -> Setting:
    """`training`, `task` and `mix` hold what changes. A user's files are found in `folder`."""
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
    if len({(each.batch_size, each.sequences) for each in (changed, parent.training)}) > 1:
        raise GatescopeError(
            "a fork counts steps and epochs as its parent does: to change batch_size or sequences, "
            "go on from the model, with `start` or a stage"
        )
    if len({(type(each), each.vocabulary, each.context) for each in (new, parent.task)}) > 1:
        raise GatescopeError(
            "a fork's task has its parent's rules, tokens and length: for another, go on from the "
            "model, with `start` or a stage"
        )
    if mix is None:
        mix = sections_of(describe_mix(parent.task, parent.mix))
    measures = tuple(own_object(x, Measure, "measure", folder) for x in track) or parent.measures
    if parent.tracking.measures and not measures:
        warn(f"the fork will not track {parent.tracking.measures}: give the measures as `track`")
    tracking, fork = replace(parent.tracking, measures=None), _with_code(fork, changed)
    setting = Setting(
        new, parent.architecture, changed, tracking, None, measures, mix_of(new, mix), fork=fork
    )
    own = setting.spec(0).past()
    return setting.with_past(tuple(each for each in parent.spec(0).past() if each not in own))


def _with_code(fork: ForkFrom, given: Training) -> ForkFrom:
    """A saved parent lacks the code of its intervention, which may have been given again."""
    parent, own = fork.parent, given.intervention
    if own == parent.training.intervention:
        parent = replace(parent, training=replace(parent.training, intervention=own))
    earlier = parent.fork and _with_code(parent.fork, given)
    return replace(fork, parent=replace(parent, fork=earlier))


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
