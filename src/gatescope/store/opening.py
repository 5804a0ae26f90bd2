"""Every function that takes a model also takes the path of its file, or hf:NAME."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.models import Subject
from gatescope.models.devices import check_device
from gatescope.models.kinds.transformer.constructed import constructed
from gatescope.models.registry import OwnModel, refuse_bare_module
from gatescope.patching.jobs import RunsJobs
from gatescope.settings import CONSTRUCTED_PREFIX, PRETRAINED_PREFIX
from gatescope.store import model_file
from gatescope.store.as_trained import as_trained
from gatescope.store.model_file import is_shipped
from gatescope.store.tensor_files import metadata_of
from gatescope.tasks import Task, make_task

Model = Subject | Location


def _read(
    path: Location,
    task: Task | Mapping[str, Any] | None = None,
    model: OwnModel = None,
) -> Subject:
    """Read a model file or checkpoint, "reference", "replica", "constructed:NAME" or "hf:NAME".

    Give `task` or `model` if it was made with your own: a file never runs code.
    `task` may also be some of a task's settings, which must then agree with the file's.
    """
    refuse_bare_module(path)
    if not (isinstance(path, str) and path.startswith((PRETRAINED_PREFIX, CONSTRUCTED_PREFIX))):
        said = {} if is_shipped(path) else metadata_of(Path(path))
        if said.get("format", "").startswith("gatescope-checkpoint/"):
            from gatescope.studies.saved_models import load_checkpoint  # slow to import

            return load_checkpoint(Path(path), task, model)
        found = model_file.load(path if isinstance(path, str) else Path(path), task, model)
        seed_folder = Path(path).resolve().parent
        if said and "logits" not in said and (seed_folder.parent / "run.json").exists():
            from gatescope.studies.saved_models import check_older_file

            check_older_file(Path(path), said, found, seed_folder)
        return found
    if model is not None:
        raise GatescopeError(f"{path} brings its own architecture: give none")
    task = task if isinstance(task, Task) else make_task(task or {})
    if path.startswith(CONSTRUCTED_PREFIX):
        return constructed(path.partition(":")[2], task)
    from gatescope.language.fewshot import Wording  # other models' commands start sooner without
    from gatescope.language.loading import open_language_model

    return open_language_model(path, None, task, Wording())


def load(
    path: Model,
    task: Task | Mapping[str, Any] | None = None,
    model: OwnModel = None,
    *,
    device: str | None = None,
    move: bool = False,
    pretrained: bool = True,
) -> Subject:
    """Open a model file or checkpoint, "reference", "replica", "constructed:NAME" or "hf:NAME".

    Give `task` or `model` if it was made with your own: a file never runs code. `task` may also be
    some of a task's settings. It must agree with the file's, unless you `move` the model there.
    A model that is open already is taken as it is. Without `pretrained`, hf:NAME is refused.
    """
    refuse_bare_module(path)
    if device is not None:
        check_device(device)
    if not pretrained and (str(path).startswith(PRETRAINED_PREFIX) or isinstance(path, RunsJobs)):
        raise GatescopeError("this is not for a language model: use audit, predict, patch or costs")
    if isinstance(path, Subject):
        if task and not move:
            raise GatescopeError("a model that is already open has its task: drop `task`")
        found = path
    elif move and task and not str(path).startswith((PRETRAINED_PREFIX, CONSTRUCTED_PREFIX)):
        found = as_trained(_read, path, task, model)
    else:
        found = _read(path, task, model)
    found = found if device is None else found.to(device)
    return found.on(task) if move and task is not None else found
