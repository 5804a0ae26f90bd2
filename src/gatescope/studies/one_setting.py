"""The setting that `train`'s arguments describe. A study file's are made in grid.py."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from gatescope.analysis.gating.tracking import Measure, Tracking
from gatescope.errors import GatescopeError, unknown
from gatescope.models import Architecture, Subject, Transformer, make_architecture
from gatescope.models.registry import ARCHITECTURES, architecture_class
from gatescope.own_code import names_file, own_object
from gatescope.store.opening import Model, load, own_code
from gatescope.store.setting import Setting
from gatescope.tasks import ReferenceBack, Task
from gatescope.tasks.registry import GivenTask, changed_task
from gatescope.training import Training
from gatescope.training.graft import WHOLE, Graft, trainable
from gatescope.training.mixing import mix_of

GivenModel = Architecture | str | Mapping[str, Any] | None


def one_setting(
    task: GivenTask,
    model: GivenModel,
    settings: Mapping[str, Any],
    start: Model | None,
    graft: Any,
    mix: Iterable[Any],
    tracking: Mapping[str, int],
    track: Iterable[Measure | str],
) -> Setting:
    """`settings` holds those of the model and of training together."""
    training = {key: value for key, value in settings.items() if key in _names(Training)}
    of_model = {key: value for key, value in settings.items() if key not in training}
    model, of_model = _kind_and_settings(model, of_model)
    if start is None:
        donor, task = None, changed_task(ReferenceBack(), task or {})
        architecture = _architecture(model or Transformer.kind, of_model)
    else:
        own = model if isinstance(model, Architecture) or names_file(model) else None
        donor = load(start, own_code(start, task, own)[0], own, pretrained=False)
        task, architecture = changed_task(donor.task, task or {}), trainable(donor)
        _check_agrees(architecture, model, of_model)
    # Patching would cost a reward learner many times what its training does.
    usual = {"pairs": 0} if architecture.learns_from_reward else {}
    setting = Setting(
        task,
        architecture,
        Training.of(architecture, training),
        Tracking(**usual | dict(tracking)),  # type: ignore[arg-type]
        graft_of(donor, graft, task),
        tuple(own_object(each, Measure, "measure", Path()) for each in track),
        mix_of(task, list(mix)),
    )
    return setting.going_on_from(donor, training) if donor else setting


def architecture_of(model: GivenModel, usual: str) -> Architecture:
    """The architecture that a `model` alone describes. With no kind, it is of the `usual` one."""
    kind, settings = _kind_and_settings(model, {})
    return _architecture(kind or usual, settings)


def _kind_and_settings(
    model: GivenModel, more: Mapping[str, Any]
) -> tuple[Architecture | str | None, dict[str, Any]]:
    if not isinstance(model, Mapping):
        return model, dict(more)
    settings = {**model, **more}
    return settings.pop("kind", None), settings


def graft_of(donor: Subject | None, parts: Any, task: Task) -> Graft | None:
    """These parts of the model to start from, or with None all of it."""
    if donor is not None:
        return (WHOLE if parts is None else Graft(graft=parts)).taken_from(donor, task)
    if parts is not None:
        raise GatescopeError("graft names parts of a trained model: give that model as `start`")
    return None


def _architecture(model: Architecture | str, given: Mapping[str, Any]) -> Architecture:
    if isinstance(model, Architecture):
        for key in given:
            if key not in _names(model):
                raise _not_of_the_model(key, _names(model))
            raise GatescopeError(f"give {key} to the model itself, not beside it")
        return model
    own = _names(architecture_class(model, Path()))
    # A setting of another kind of model gets a message of its own, when this one is made.
    others = [name for each in ARCHITECTURES.values() for name in _names(each)]
    for key in given:
        if key not in own + others:
            raise _not_of_the_model(key, own)
    return make_architecture({"kind": model, **given}, Path())


def _check_agrees(
    donor: Architecture, model: Architecture | str | None, given: Mapping[str, Any]
) -> None:
    """The model is the donor's, so whatever else is said of it must agree."""
    has = donor.describe()
    if isinstance(model, Architecture):
        given = model.describe() | dict(given)
    elif model is not None:
        given = {"kind": architecture_class(model, Path()).kind, **given}
    for key, value in given.items():
        if key not in has:
            raise _not_of_the_model(key, _names(donor))
        if value != has[key]:
            raise GatescopeError(
                f"the model to start from has {key} {has[key]!r}, not {value!r}: leave it out"
            )


def _not_of_the_model(key: str, known: list[str]) -> GatescopeError:
    if key in _names(Training):
        return GatescopeError(f"{key!r} is a setting of training, and no setting of a model")
    return unknown("setting", key, known + _names(Training))


def _names(settings: Any) -> list[str]:
    return [field.name for field in fields(settings)]
