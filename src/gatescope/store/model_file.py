"""Model files: one safetensors file whose metadata is the record of what made it."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from gatescope.errors import GatescopeError
from gatescope.files import write_atomically
from gatescope.models import Architecture, Subject
from gatescope.models.moving import check_own_task, in_token_order
from gatescope.models.population import Population
from gatescope.models.registry import OwnModel, refuse_bare_module, saved_architecture
from gatescope.own_code import is_own
from gatescope.settings import as_mapping, from_mapping
from gatescope.store.fingerprint import has_logits, logits_to_save
from gatescope.store.older.pasts import lessons_of
from gatescope.store.record import REMARK, Record, unknown_key
from gatescope.store.tensor_files import entry, held_weights, read_weights, same_weights
from gatescope.tasks import Task
from gatescope.tasks.identity import check_unchanged, recorded
from gatescope.tasks.past import PAST, read_past, record_of
from gatescope.tasks.registry import GivenTask, is_built_in, saved_task

FORMAT = "gatescope-model/1"
RUN, POPULATION = "run", "population"
_KEYS = "format", "task", "model", "vocabulary", "data_seed", "logits", PAST, RUN, POPULATION
_OTHER_TASK = "to test it on another task, use audit, generalise or predict, or model.on(task)"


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
    """Refuse a model that `load` can't make again from its architecture and its weights."""
    shapes, weights = architecture.shapes(model.task), model.weights
    shapes |= {n: shape for n, shape in architecture.optional_shapes().items() if n in weights}
    if shapes != {name: tuple(w.shape) for name, w in weights.items()} or not has_logits(
        architecture.build(model.task, weights), logits_to_save(model)
    ):
        raise GatescopeError(
            f"cannot save this {architecture.kind}, since its architecture builds another model "
            "from its weights, and a file holds nothing else: keep all of its state, such as a "
            "lesion, in the weights that `initial_weights` names, and let `build` give its class"
        )


def write_model(model: Subject, path: Path, more: Mapping[str, str]) -> None:
    """Write the file, with `more` in its metadata."""
    if not isinstance(model.architecture, Architecture):
        raise GatescopeError(
            f"gatescope can run and patch a {model.architecture.kind}, but not train or save it: "
            "use audit, predict or patch, or write it as a gs.Architecture"
        )
    if unreal := [name for name, weight in model.weights.items() if weight.is_complex()]:
        raise GatescopeError(
            f"a model file holds real numbers, and {unreal[0]} is complex: keep its real and "
            "imaginary parts as two weights"
        )
    metadata = {"format": FORMAT, **metadata_for(model), **more}
    tensors = {
        name: weight.detach().to("cpu", torch.float32).contiguous().clone()
        for name, weight in model.weights.items()
    }
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def metadata_for(model: Subject) -> dict[str, str]:
    """What a file must say for its weights to be this model."""
    said = {
        "task": recorded(model.task),
        "model": model.architecture.describe(),
        "vocabulary": model.task.vocabulary,
        "data_seed": int(model.data_seed),
        "logits": logits_to_save(model),
        PAST: None if model.past is None else record_of(model.past),
    }
    said |= {POPULATION: as_mapping(model.population)} if model.population else {}
    return {key: json.dumps(value) for key, value in said.items()}


def record_in(metadata: Mapping[str, str]) -> Record:
    """The record that a model file's or a checkpoint's metadata holds."""
    if unread := [key for key in metadata if key not in _KEYS and not REMARK.fullmatch(key)]:
        raise GatescopeError(unknown_key(", ".join(unread)[:200]).sentence())
    task, run = entry(metadata, "task", dict), entry(metadata, RUN, dict, {})
    settings = (run and {"fork": None} | run) | {
        "task": task,
        "model": entry(metadata, "model", dict),
    }
    settings["data_seed"] = entry(metadata, "data_seed", int, 0)
    past, logits = (entry(metadata, key, list, None) for key in (PAST, "logits"))
    # A file with `logits` is recent, and would have had the digest of a user's task.
    built_in = "logits" in metadata and is_built_in(task)
    return Record(
        settings,
        frozenset(["task"] if built_in else []),
        entry(metadata, "vocabulary", list),
        lessons_of(settings) if past is None and run else past,
        logits and [x if isinstance(x, float) else math.nan for x in logits],
        population=entry(metadata, POPULATION, dict, None),
    )


def read_model(path: Path, prefix: str, record: Record, task: GivenTask, own: OwnModel) -> Subject:
    """Build the model from the tensors whose names begin with `prefix`."""
    saved = record.settings
    task = saved_task(saved["task"], task, record.vocabulary)
    architecture = saved_architecture(saved["model"], own)
    if architecture is not own:  # it has worked out what the file leaves open, such as d_head
        record = replace(
            record, settings={**saved, "model": architecture.describe() | saved["model"]}
        )
    check_unchanged(task)
    if found := record.difference({"task": task, "model": architecture}):
        of_task = found.setting.startswith("task.") and found.setting != "task.name"
        raise GatescopeError(found.sentence(_OTHER_TASK if of_task else "ask for the same"))
    architecture.check_fits(task)
    weights = read_weights(path, prefix, architecture.shapes(task), architecture.optional_shapes())
    if (order := _token_order(record.vocabulary or task.vocabulary, task)) != sorted(order):
        weights = in_token_order(architecture, weights, task, order)
    past = None if record.past is None else read_past(record.past, task)
    group = (
        None
        if record.population is None
        else from_mapping(Population, record.population, POPULATION)
    )
    model = architecture.build(task, weights)
    return replace(model, data_seed=saved["data_seed"], past=past, population=group)


def _token_order(vocabulary: Any, task: Task) -> list[int]:
    if sorted(map(str, vocabulary)) != sorted(task.vocabulary):
        raise GatescopeError(f"its vocabulary is {vocabulary}, not its task's {task.vocabulary}")
    return [list(map(str, vocabulary)).index(token) for token in task.vocabulary]
