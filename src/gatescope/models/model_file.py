"""Model files: one safetensors file whose metadata names the task and the architecture."""

import dataclasses
import json
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from gatescope.errors import GatescopeError
from gatescope.files import check_format, write_atomically
from gatescope.models.lstm import LSTM
from gatescope.models.pbwm import PBWMLike
from gatescope.models.subject import Architecture, Subject, Weights
from gatescope.models.transformer import Transformer
from gatescope.settings import check_choice, defaults, from_mapping
from gatescope.tasks import Task
from gatescope.tasks.registry import saved_task

FORMAT = "gatescope-model/1"
ARCHITECTURES: dict[str, type[Architecture]] = {
    each.kind: each for each in (Transformer, LSTM, PBWMLike)
}


def make_architecture(description: Mapping[str, Any]) -> Architecture:
    """The inverse of `Architecture.describe`."""
    settings = dict(description)
    kind = settings.pop("kind", Transformer.kind)
    check_choice("kind of model", kind, ARCHITECTURES)
    for key in settings:
        owners = [name for name, each in ARCHITECTURES.items() if key in each.__annotations__]
        if owners and kind not in owners:
            raise GatescopeError(
                f"{key} is a setting of the model {' or '.join(owners)}, and means nothing for "
                f"{kind}: leave it out"
            )
    return from_mapping(ARCHITECTURES[kind], settings, "model")


def save(model: Subject, path: str | Path) -> None:
    """Write a model file."""
    metadata = {
        "format": FORMAT,
        "task": json.dumps(model.task.describe()),
        "model": json.dumps(model.architecture.describe()),
        "vocabulary": json.dumps(model.task.vocabulary),
        "data_seed": json.dumps(int(model.data_seed)),
    }
    tensors = {
        name: weight.detach().to("cpu", torch.float32).contiguous().clone()
        for name, weight in model.weights.items()
    }
    write_atomically(Path(path), safetensors.torch.save(tensors, metadata))


def is_shipped(name: object, folder: Path = Path()) -> bool:
    """A file called `replica` keeps its name, as it had it before that model was shipped."""
    return name == "reference" or (name == "replica" and not (folder / "replica").is_file())


def locate(name: str | Path, folder: Path = Path()) -> Path:
    if is_shipped(name, folder):
        return Path(str(resources.files("gatescope.models") / f"{name}.safetensors"))
    return folder / name


def load(
    path: str | Path,
    task: Task | Mapping[str, Any] | None = None,
    architecture: Architecture | None = None,
) -> Subject:
    """Read a model file, or "reference" or "replica" for one that the package ships.

    Give `task` or `architecture` if the model was made with your own: a file never runs code.
    `task` may also be some of a task's settings, which must then agree with the file's.
    """
    path = locate(path)
    if not path.is_file():
        hint = ": name a file such as seed-0/model.safetensors in it" if path.is_dir() else ""
        raise GatescopeError(
            f"{path} is {'a folder' if hint else 'missing'}, not a model file{hint}"
        )
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            check_format(file.metadata(), FORMAT, path)
            try:
                return _read(file, task, architecture)
            except GatescopeError as error:
                raise GatescopeError(f"{path}: {error}") from None
    except (safetensors.SafetensorError, OSError) as error:
        raise GatescopeError(
            f"{path} is damaged or not a safetensors file ({error}): copy or train it again"
        ) from None


def _read(
    file: Any, task: Task | Mapping[str, Any] | None, architecture: Architecture | None
) -> Subject:
    metadata = file.metadata()
    its_task, its_model = _entry(metadata, "task", dict), _entry(metadata, "model", dict)
    if not isinstance(task, Task):
        task = saved_task(its_task, task or {})
    architecture = architecture or _saved_architecture(its_model)
    _check_same("task", task.describe(), defaults(task) | its_task)
    _check_same("model", architecture.describe(), its_model)
    architecture.check_fits(task)

    weights = _read_weights(file, architecture.shapes(task), architecture.optional_shapes())
    vocabulary = _entry(metadata, "vocabulary", list)
    if sorted(map(str, vocabulary)) != sorted(task.vocabulary):
        raise GatescopeError(f"its vocabulary is {vocabulary}, not its task's {task.vocabulary}")
    if vocabulary != list(task.vocabulary):
        order = [vocabulary.index(token) for token in task.vocabulary]
        weights = architecture.reorder_tokens(weights, order)
    data_seed = _entry({"data_seed": "0", **metadata}, "data_seed", int)
    return dataclasses.replace(architecture.build(task, weights), data_seed=data_seed)


def _entry(metadata: Mapping[str, str], key: str, kind: type) -> Any:
    if key not in metadata:
        raise GatescopeError(f"its metadata lacks {key!r}")
    try:
        value = json.loads(metadata[key])
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, kind):
        raise GatescopeError(f"its metadata {key!r} is damaged: {metadata[key][:60]!r}")
    return value


def _saved_architecture(saved: dict[str, Any]) -> Architecture:
    """Further keys are optional by the format's definition, so other tools may add their own."""
    check_choice("kind of model", saved.get("kind"), ARCHITECTURES)
    known = {"kind", *ARCHITECTURES[saved["kind"]].__dataclass_fields__}
    return make_architecture({key: value for key, value in saved.items() if key in known})


def _check_same(kind: str, given: Mapping[str, Any], saved: Mapping[str, Any]) -> None:
    for key, value in json.loads(json.dumps(given)).items():
        if saved.get(key, value) != value:
            raise GatescopeError(f"its {kind} has {key} {saved[key]!r}, not {value!r}")


def _read_weights(
    file: Any, required: Mapping[str, tuple[int, ...]], optional: Mapping[str, tuple[int, ...]]
) -> Weights:
    present = set(file.keys())
    expected = {**required, **{name: optional[name] for name in optional if name in present}}
    if missing := sorted(expected.keys() - present):
        raise GatescopeError(f"the tensor {missing[0]} is missing")
    if extra := sorted(present - expected.keys()):
        raise GatescopeError(f"the tensor {extra[0]} is no part of this model")
    weights = {}
    for name, shape in expected.items():
        header = file.get_slice(name)
        if tuple(header.get_shape()) != shape:
            raise GatescopeError(
                f"the tensor {name} has shape {tuple(header.get_shape())}, not {shape}"
            )
        if header.get_dtype() != "F32":
            raise GatescopeError(f"the tensor {name} is {header.get_dtype()}, not float32")
        weights[name] = file.get_tensor(name).clone()  # the original maps the file
        if not weights[name].isfinite().all():
            raise GatescopeError(f"the tensor {name} holds values that are not finite")
    return weights
