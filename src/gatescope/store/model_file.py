"""Model files: one safetensors file whose metadata names the task and the architecture."""

import dataclasses
import json
import math
import re
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from gatescope.errors import GatescopeError
from gatescope.files import check_format, write_atomically
from gatescope.models.carrying import in_token_order
from gatescope.models.moving import check_own_task
from gatescope.models.registry import (
    ARCHITECTURES,
    OwnModel,
    architecture_class,
    make_architecture,
    refuse_bare_module,
)
from gatescope.models.subject import Architecture, Subject
from gatescope.own_code import is_own
from gatescope.settings import defaults
from gatescope.store.fingerprint import check_fingerprint, fingerprint, has_fingerprint
from gatescope.store.tensor_files import (
    entry,
    held_weights,
    open_tensors,
    read_weights,
    same_weights,
)
from gatescope.tasks import Task
from gatescope.tasks.identity import RULES, check_rules, check_unchanged, recorded, rules_digest
from gatescope.tasks.past import Past, older_record, read_past, record_of
from gatescope.tasks.registry import TASKS, saved_task

FORMAT = "gatescope-model/1"
RUN, PAST = "run", "past"
_KEYS = "format", "task", "model", "vocabulary", "data_seed", "logits", PAST, RUN
# Keys that other tools and people add, and that can't change what a model computes.
_HARMLESS = re.compile(
    r"note.*|comments?|description|title|authors?|(made|created)_by|licen[cs]e|date|source|url"
)
_OTHER_TASK = ": to test it on another task, use audit, generalise or predict, or model.on(task)"


def save(model: Subject, path: str | Path, *, replace: bool = False) -> None:
    """Write a model file. Without `replace`, a file that has anything else is left as it is."""
    refuse_bare_module(model)
    check_own_task(model)
    architecture = model.architecture
    if isinstance(architecture, Architecture) and (is_own(model) or is_own(architecture)):
        _check_rebuilt(model, architecture)
    path = Path(path)
    if not replace and path.is_file() and not same_weights(held_weights(path), model.weights):
        raise GatescopeError(
            f"{path} holds something other than this model, which would be lost: name a new file, "
            "or in Python give replace=True"
        )
    write_model(model, path, {})


def _check_rebuilt(model: Subject, architecture: Architecture) -> None:
    """`load` has only the architecture and the weights."""
    shapes, weights = architecture.shapes(model.task), model.weights
    shapes |= {n: shape for n, shape in architecture.optional_shapes().items() if n in weights}
    if shapes != {name: tuple(w.shape) for name, w in weights.items()} or not has_fingerprint(
        architecture.build(model.task, weights), fingerprint(model)
    ):
        raise GatescopeError(
            f"cannot save this {architecture.kind}, since its architecture builds another model "
            "from its weights, and a file holds nothing else: keep all of its state, such as a "
            "lesion, in the weights that `initial_weights` names, and let `build` give its class"
        )


def write_model(model: Subject, path: Path, more: Mapping[str, str]) -> None:
    if not isinstance(model.architecture, Architecture):
        raise GatescopeError(
            f"gatescope can run and patch a {model.architecture.kind}, but not train or save it: "
            "use audit, predict or patch"
        )
    if unreal := [name for name, weight in model.weights.items() if weight.is_complex()]:
        raise GatescopeError(
            f"a model file holds real numbers, and {unreal[0]} is complex: keep its real and "
            "imaginary parts as two weights"
        )
    metadata = {"format": FORMAT, **about(model), **more}
    tensors = {
        name: weight.detach().to("cpu", torch.float32).contiguous().clone()
        for name, weight in model.weights.items()
    }
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def about(model: Subject) -> dict[str, str]:
    """What a file must say for its weights to be a model."""
    said = {
        "task": recorded(model.task),
        "model": model.architecture.describe(),
        "vocabulary": model.task.vocabulary,
        "data_seed": int(model.data_seed),
        "logits": fingerprint(model),
        PAST: None if model.past is None else record_of(model.past),
    }
    return {key: json.dumps(value) for key, value in said.items()}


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
            return read_model(path, file, file.metadata(), task, architecture)
    except (safetensors.SafetensorError, OSError) as error:
        raise GatescopeError(
            f"{path} is damaged or not a safetensors file ({error}): copy or train it again"
        ) from None


def read_model(
    path: Path,
    file: Any,
    metadata: Mapping[str, str],
    task: Task | Mapping[str, Any] | None,
    own: OwnModel,
    prefix: str = "",
) -> Subject:
    """From an open safetensors file, in which the weights' names begin with `prefix`."""
    try:
        its_task, its_model = entry(metadata, "task", dict), entry(metadata, "model", dict)
        vocabulary = entry(metadata, "vocabulary", list)
        if not isinstance(task, Task):
            task = saved_task(its_task, task or {}, vocabulary)
        architecture = saved_architecture(its_model, own)
        _check_same("task", task.describe(), defaults(task) | its_task)
        _check_same("model", architecture.describe(), its_model)
        _check_known_keys(metadata, task, architecture)
        check_unchanged(task)
        check_rules(task, with_rules(metadata, task), vocabulary)
        architecture.check_fits(task)

        shapes = architecture.shapes(task), architecture.optional_shapes()
        weights = read_weights(file, prefix, *shapes)
        if (order := _token_order(vocabulary, task)) != sorted(order):
            weights = in_token_order(architecture, weights, task, order)
        data_seed = entry({"data_seed": "0", **metadata}, "data_seed", int)
        built, past = architecture.build(task, weights), _past(metadata, task)
        model = dataclasses.replace(built, data_seed=data_seed, past=past)
        check_fingerprint(model, saved_logits(metadata))
    except GatescopeError as error:
        raise GatescopeError(f"{path}: {error}") from None
    return model


def _check_known_keys(metadata: Mapping[str, str], task: Task, architecture: Architecture) -> None:
    known = {"task": {RULES, *task.describe()}, "model": architecture.describe().keys()}
    unread = [key for key in metadata if key not in _KEYS]
    for part, keys in known.items():
        unread += [f"{part}.{key}" for key in entry(metadata, part, dict) if key not in keys]
    if unread := [key for key in unread if not _HARMLESS.fullmatch(key.split(".")[-1].lower())]:
        raise GatescopeError(
            f"it has {', '.join(unread)[:200]}, which gatescope does not know, and which may "
            "change what the model computes: open it with the version or the class that made it. "
            "If such a key is only a remark, begin its name with `note`"
        )


def _past(metadata: Mapping[str, str], task: Task) -> Past | None:
    """None if the file says nothing of its training."""
    if metadata.get(PAST, "null") != "null":
        return read_past(entry(metadata, PAST, list), task)
    if RUN not in metadata:
        return None
    return read_past(older_record(recorded(task), entry(metadata, RUN, dict)), task)


def with_rules(metadata: Mapping[str, str], task: Task) -> dict[str, Any]:
    """The file's task, with a digest to hold `task` to, if the file can tell."""
    described = entry(metadata, "task", dict)
    # A file with `logits` is recent, and would have had the digest of a user's task.
    if is_own(task) and "logits" in metadata and RULES not in described and task.name in TASKS:
        return described | {RULES: rules_digest(saved_task(described, {}))}
    return described


def saved_logits(metadata: Mapping[str, str]) -> list[float] | None:
    if metadata.get("logits", "null") == "null":
        return None
    return [x if isinstance(x, float) else math.nan for x in entry(metadata, "logits", list)]


def _token_order(vocabulary: list[Any], task: Task) -> list[int]:
    if sorted(map(str, vocabulary)) != sorted(task.vocabulary):
        raise GatescopeError(f"its vocabulary is {vocabulary}, not its task's {task.vocabulary}")
    return [list(map(str, vocabulary)).index(token) for token in task.vocabulary]


def saved_architecture(saved: Mapping[str, Any], own: OwnModel = None) -> Architecture:
    """The architecture that a file describes. A user's own must be named again, as `own`."""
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
            hint = _OTHER_TASK * (kind == "task" and key != "name")
            raise GatescopeError(f"its {kind} has {key} {saved[key]!r}, not {value!r}{hint}")
