"""Model files: one safetensors file whose metadata names the task and the architecture."""

import dataclasses
import json
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, cast

import safetensors
import safetensors.torch
import torch

from gatescope.errors import GatescopeError
from gatescope.files import check_format, write_atomically
from gatescope.models.lstm import LSTM
from gatescope.models.pbwm import PBWMLike
from gatescope.models.subject import Architecture, Subject, Weights
from gatescope.models.transformer import Transformer
from gatescope.own_code import names_file, own_class
from gatescope.settings import check_choice, defaults, from_mapping
from gatescope.tasks import Task
from gatescope.tasks.registry import saved_task

FORMAT = "gatescope-model/1"
ARCHITECTURES: dict[str, type[Architecture]] = {
    each.kind: each for each in (Transformer, LSTM, PBWMLike)
}


OwnModel = Architecture | str | None
"""How a user names a model of their own again: the very architecture, or FILE.py:CLASS."""


def architecture_class(kind: Any, folder: Path | None = None) -> type[Architecture]:
    """Given a `folder` to look in, FILE.py:CLASS runs that file. Saved files give no folder."""
    if folder is None or not names_file(kind):
        check_choice("kind of model", kind, ARCHITECTURES)
        return ARCHITECTURES[kind]
    cls = own_class(kind, Architecture, "model", folder)
    if not isinstance(own := getattr(cls, "kind", None), str) or own in ARCHITECTURES:
        raise GatescopeError(f'{kind} needs a kind of its own: give its class kind = "my-model"')
    return cast(type[Architecture], cls)


def make_architecture(description: Mapping[str, Any], folder: Path | None = None) -> Architecture:
    """The inverse of `Architecture.describe`."""
    settings = dict(description)
    cls = architecture_class(kind := settings.pop("kind", Transformer.kind), folder)
    for key in settings:
        owners = [name for name, each in ARCHITECTURES.items() if key in each.__annotations__]
        if owners and kind not in owners and kind in ARCHITECTURES:
            raise GatescopeError(
                f"{key} is a setting of the model {' or '.join(owners)}, and means nothing for "
                f"{kind}: leave it out"
            )
    try:
        return from_mapping(cls, settings, "model")
    except TypeError as error:
        raise GatescopeError(f"cannot make {kind}: {error}") from None


def save(model: Subject, path: str | Path) -> None:
    """Write a model file."""
    if not isinstance(model.architecture, Architecture):
        raise GatescopeError(
            f"gatescope can run and patch a {model.architecture.kind}, but not train or save it: "
            "use audit, predict or patch"
        )
    metadata = {"format": FORMAT, **about(model.task, model.architecture, model.data_seed)}
    tensors = {
        name: weight.detach().to("cpu", torch.float32).contiguous().clone()
        for name, weight in model.weights.items()
    }
    write_atomically(Path(path), safetensors.torch.save(tensors, metadata))


def about(task: Task, architecture: Architecture, data_seed: int) -> dict[str, str]:
    """What a file must say for its weights to be a model."""
    said = {
        "task": task.describe(),
        "model": architecture.describe(),
        "vocabulary": task.vocabulary,
        "data_seed": int(data_seed),
    }
    return {key: json.dumps(value) for key, value in said.items()}


def is_shipped(name: object, folder: Path = Path()) -> bool:
    """A file called `replica` keeps its name, as it had it before that model was shipped."""
    return name == "reference" or (name == "replica" and not (folder / "replica").is_file())


def locate(name: str | Path, folder: Path = Path()) -> Path:
    if is_shipped(name, folder):
        return Path(str(resources.files("gatescope.models") / f"{name}.safetensors"))
    return folder / name


def open_tensors(path: Path) -> Any:
    """As arrays: the reader for PyTorch can turn a Ctrl-C into a ValueError."""
    return safetensors.safe_open(path, framework="np")


def format_of(path: Path) -> str:
    """Empty if the file can't be read: `load` will say what is wrong."""
    try:
        with open_tensors(path) as file:
            return str((file.metadata() or {}).get("format", ""))
    except (safetensors.SafetensorError, OSError):
        return ""


def load(
    path: str | Path,
    task: Task | Mapping[str, Any] | None = None,
    architecture: OwnModel = None,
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
        with open_tensors(path) as file:
            check_format(file.metadata(), FORMAT, path)
            try:
                return read_model(file, file.metadata(), task, architecture)
            except GatescopeError as error:
                raise GatescopeError(f"{path}: {error}") from None
    except (safetensors.SafetensorError, OSError) as error:
        raise GatescopeError(
            f"{path} is damaged or not a safetensors file ({error}): copy or train it again"
        ) from None


def read_model(
    file: Any,
    metadata: Mapping[str, str],
    task: Task | Mapping[str, Any] | None,
    own: OwnModel,
    prefix: str = "",
) -> Subject:
    """From an open safetensors file, in which the weights' names begin with `prefix`."""
    its_task, its_model = _entry(metadata, "task", dict), _entry(metadata, "model", dict)
    if not isinstance(task, Task):
        task = saved_task(its_task, task or {})
    architecture = saved_architecture(its_model, own)
    _check_same("task", task.describe(), defaults(task) | its_task)
    _check_same("model", architecture.describe(), its_model)
    architecture.check_fits(task)

    weights = _read_weights(file, prefix, architecture.shapes(task), architecture.optional_shapes())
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


def saved_architecture(saved: Mapping[str, Any], own: OwnModel = None) -> Architecture:
    """Further keys are optional by the format's definition, so other tools may add their own."""
    if isinstance(own, Architecture):
        return own
    kind = saved.get("kind")
    if own is None and not (isinstance(kind, str) and kind in ARCHITECTURES):
        raise GatescopeError(
            f"its kind of model, {str(kind)[:80]!r}, is not one of gatescope's: name it again, "
            'with --model FILE.py:CLASS, or in Python model="FILE.py:CLASS"'
        )
    folder = Path() if own else None
    cls = architecture_class(own or kind, folder)
    if cls.kind != kind:
        raise GatescopeError(f"its model has kind {kind!r}, not {cls.kind!r}")
    known = {key: value for key, value in saved.items() if key in cls.__dataclass_fields__}
    return make_architecture({**known, "kind": own or kind}, folder)


def _check_same(kind: str, given: Mapping[str, Any], saved: Mapping[str, Any]) -> None:
    for key, value in json.loads(json.dumps(given)).items():
        if saved.get(key, value) != value:
            raise GatescopeError(f"its {kind} has {key} {saved[key]!r}, not {value!r}")


def _read_weights(
    file: Any,
    prefix: str,
    required: Mapping[str, tuple[int, ...]],
    optional: Mapping[str, tuple[int, ...]],
) -> Weights:
    present = {name.removeprefix(prefix) for name in list(file.keys()) if name.startswith(prefix)}
    expected = {**required, **{name: optional[name] for name in optional if name in present}}
    if missing := sorted(expected.keys() - present):
        raise GatescopeError(f"the tensor {missing[0]} is missing")
    if extra := sorted(present - expected.keys()):
        raise GatescopeError(f"the tensor {extra[0]} is no part of this model")
    weights = {}
    for name, shape in expected.items():
        header = file.get_slice(prefix + name)
        if tuple(header.get_shape()) != shape:
            raise GatescopeError(
                f"the tensor {name} has shape {tuple(header.get_shape())}, not {shape}"
            )
        if header.get_dtype() != "F32":
            raise GatescopeError(f"the tensor {name} is {header.get_dtype()}, not float32")
        weights[name] = torch.tensor(file.get_tensor(prefix + name))
        if not weights[name].isfinite().all():
            raise GatescopeError(f"the tensor {name} holds values that are not finite")
    return weights
