"""The one way to open a model: from its file, by its name, or as it is."""

import inspect
from dataclasses import replace
from importlib import resources
from os import PathLike
from pathlib import Path

from gatescope.errors import GatescopeError, naming
from gatescope.files import Location, check_format
from gatescope.models import Subject
from gatescope.models.devices import check_device
from gatescope.models.kinds.transformer.constructed import constructed
from gatescope.models.registry import OwnModel, refuse_bare_module
from gatescope.patching.jobs import RunsJobs
from gatescope.settings import CONSTRUCTED_PREFIX, PRETRAINED_PREFIX, SHIPPED
from gatescope.store import checkpoints, model_file
from gatescope.store.older.model_files import may_be_other_code, older_file_record
from gatescope.store.record import Record
from gatescope.store.run_folder import folder_record, is_run_folder
from gatescope.store.seed_folder import MODEL
from gatescope.store.tensor_files import read_metadata
from gatescope.tasks import make_task
from gatescope.tasks.registry import GivenTask

Model = Subject | Location


def load(
    path: Model,
    task: GivenTask = None,
    model: OwnModel = None,
    *,
    device: str | None = None,
    move: bool = False,
    pretrained: bool = True,
) -> Subject:
    """Open a model file or checkpoint, "reference", "replica", "constructed:NAME" or "hf:NAME".

    Give `task` or `model` if it was made with your own: a file never runs code. `task` may also be
    some of a task's settings. It must agree with the file's, unless you `move` the model to it.
    A model that is open already is taken as it is. Without `pretrained`, hf:NAME is refused.
    """
    refuse_bare_module(path)
    if not isinstance(path, Subject | str | PathLike):
        hint = ": give its .model" * hasattr(path, "model") + ": call it" * inspect.ismethod(path)
        raise GatescopeError(f"expected a model or its file, not a {type(path).__name__}{hint}")
    if device is not None:
        check_device(device)
    if not pretrained and (str(path).startswith(PRETRAINED_PREFIX) or isinstance(path, RunsJobs)):
        raise GatescopeError("this is not for a language model: use audit, predict, patch or costs")
    if isinstance(path, Subject):
        if task and not move:
            raise GatescopeError("a model that is already open has its task: drop `task`")
        found = path
    elif is_made_for_its_task(path):
        found, move = _made(str(path), task, model), False
    else:
        found = _read(locate(path), task, model, move)
    found = found if device is None else found.to(device)
    return found.on(task) if move and task is not None else found


def own_code(name: Model, task: GivenTask, model: OwnModel) -> tuple[GivenTask, OwnModel]:
    """Of a user's task and model, those that are needed to open this model or folder."""
    if not isinstance(name, str | PathLike):
        return None, None
    if is_made_for_its_task(name):
        return task, None
    if (path := locate(name)).is_dir() and not is_run_folder(path):
        return task, model  # a study's results pick them for each setting
    record = folder_record(path) if path.is_dir() else _record(path)[0]
    return record.own_task(task), record.own_model(model)


def is_made_for_its_task(name: Model) -> bool:
    """Whether it names a model that is made anew for whatever task is asked."""
    return isinstance(name, str) and name.startswith((PRETRAINED_PREFIX, CONSTRUCTED_PREFIX))


def is_shipped(name: object) -> bool:
    return isinstance(name, str) and name in SHIPPED


def locate(name: Location, folder: Path = Path()) -> Path:
    """The file of a model that the package ships, or of that name or seed's folder in `folder`."""
    if is_shipped(name):
        return Path(str(resources.files("gatescope.models") / f"{name}.safetensors"))
    return of_seed if (of_seed := folder / name / MODEL).is_file() else folder / name


def names_runs(name: object) -> bool:
    """Whether it names a folder of many runs, and so not one model."""
    return isinstance(name, str | PathLike) and locate(name).is_dir()


def _made(name: str, task: GivenTask, own: OwnModel) -> Subject:
    if own is not None:
        raise GatescopeError(f"{name} brings its own architecture: give none")
    if name.startswith(CONSTRUCTED_PREFIX):
        return constructed(name.removeprefix(CONSTRUCTED_PREFIX), make_task(task))
    from gatescope.language.fewshot import Wording  # other models' commands start sooner without
    from gatescope.language.loading import open_language_model

    return open_language_model(name, None, make_task(task), Wording())


def _read(path: Path, task: GivenTask, own: OwnModel, move: bool) -> Subject:
    """The file's model, on the task that it was trained on."""
    record, prefix = _record(path)
    with naming(path):
        task = record.own_task(task) if move else task
        model = model_file.read_model(path, prefix, record, task, own)
        if record.untrained_loss is not None and not may_be_other_code(path, record, model):
            record = replace(record, untrained_loss=None)
        if found := record.difference({"task": model.task}, model):
            raise GatescopeError(found.sentence())
    return model


def _record(path: Path) -> tuple[Record, str]:
    """What made a model file or a checkpoint, and how the names of its weights begin."""
    metadata, prefix = read_metadata(path), ""
    if metadata.get("format", "").startswith("gatescope-checkpoint/"):
        metadata, prefix = checkpoints.read_checkpoint(path).metadata, checkpoints.WEIGHTS
    else:
        check_format(metadata, model_file.FORMAT, path)
    with naming(path):
        recent = "logits" in metadata
        record = model_file.record_in(metadata) if recent else older_file_record(path, metadata)
    return record, prefix
