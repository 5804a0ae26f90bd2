"""A gatescope model as a live TransformerBridge, or as its JSON config and safetensors."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import safetensors.torch
import torch

from gatescope.errors import GatescopeError, warn
from gatescope.exchange.config import CONFIG, FORMAT, OURS, START, TENSORS, Config
from gatescope.exchange.tensors import read_tensors, state_of
from gatescope.extras import lens_module
from gatescope.files import Location, read_json, write_atomically, write_json
from gatescope.models import Subject, Transformer, TransformerModel, Weights
from gatescope.models.moving import check_own_task
from gatescope.settings import defaults
from gatescope.store.opening import Model, load
from gatescope.tasks.identity import recorded
from gatescope.tasks.past import record_of

# What `_config_of` and `state_of` write. A later setting is refused until they know it.
_OPTIONS = "layer_norm", "d_mlp", "activation", "attention_bias", "start_token"


def to_lens(model: Model, out: Location | None = None) -> Any:
    """The model as a TransformerBridge that has its own copy of the weights.

    With `out`, it writes config.json and model.safetensors in that folder instead, and gives the
    folder. That needs no TransformerLens. If the model has a start token, the caller must put it
    before every sequence: its id is the size of the task's vocabulary.
    """
    subject = exportable(load(model))
    config = _config_of(subject)
    state = state_of(subject, config)
    exported = _bridge(config, state) if out is None else _written(config, state, Path(out))
    # Without it TransformerLens runs all the same, and gives other logits.
    if (start_id := config[OURS].get("start_id")) is not None:
        warn(
            f"this model has a start token: in TransformerLens, put id {start_id} before every "
            "sequence, and read logits[:, 1:]"
        )
    return exported


def exportable(model: Subject) -> TransformerModel:
    """The model, if TransformerLens can compute it."""
    reason = model.unlike_plain()
    if reason and type(model) is TransformerModel:
        shape, usual = model.architecture, defaults(Transformer)
        known = _OPTIONS + ("positions",) * (shape.positions in ("rotary", "none"))
        reason = replace(shape, **{name: usual[name] for name in known}).unlike_plain()
    if reason:
        raise GatescopeError(
            f"TransformerLens cannot hold a model of the kind {model.architecture.kind!r}: "
            f"only gatescope's own Transformer can be exported, and {reason}"
        )
    check_own_task(model)
    return cast(TransformerModel, model)


def _config_of(model: TransformerModel) -> dict[str, Any]:
    shape, task = model.architecture, model.task
    vocabulary = [*task.vocabulary, *[START] * shape.start_token]
    config: dict[str, Any] = {
        "n_layers": shape.layers,
        "n_heads": shape.heads,
        "d_model": shape.d_model,
        "d_head": shape.d_head,
        "n_ctx": task.context + shape.start_token,
        "d_vocab": len(vocabulary),
        "attn_only": not shape.d_mlp,
        "normalization_type": "LN" if shape.layer_norm else None,
        "default_prepend_bos": shape.start_token,
    }
    notes = {
        "format": FORMAT,
        "task": recorded(task),
        # A subclass's own settings made its weights, and mean nothing to the class that imports.
        "model": {"kind": Transformer.kind} | {n: getattr(shape, n) for n in defaults(Transformer)},
        "vocabulary": vocabulary,
        "data_seed": int(model.data_seed),
        "past": record_of(model.splits.past),
    }
    if shape.d_mlp:
        config |= {"d_mlp": shape.d_mlp, "act_fn": shape.activation}
    if shape.positions == "rotary":
        config |= {"positional_embedding_type": "rotary", "rotary_adjacent_pairs": True}
    if shape.start_token:
        config["d_vocab_out"] = len(task.vocabulary)
        notes["start_id"] = len(task.vocabulary)  # last, so that the task's tokens keep their ids
    return config | {OURS: notes}


def _bridge(config: Config, state: Weights) -> Any:
    boot = lens_module("transformer_lens.model_bridge").TransformerBridge.boot_native
    like = state["embed.weight"]
    with torch.random.fork_rng(devices=[]):  # it draws weights, which ours then replace
        bridge = boot(config, device=like.device, dtype=like.dtype)
    bridge.load_state_dict(state)
    setattr(bridge.cfg, OURS, config[OURS])
    return bridge


def _written(config: Config, state: Weights, folder: Path) -> Path:
    """Writes the two files. It replaces nothing but an export of the same weights."""
    config_file, tensor_file = folder / CONFIG, folder / TENSORS
    if present := [path for path in (tensor_file, config_file) if path.exists()]:
        earlier = read_json(config_file) if config_file.exists() else None
        if not (isinstance(earlier, dict) and OURS in earlier):
            raise GatescopeError(
                f"{present[0]} is there, and is not from an export: choose another folder"
            )
    data = safetensors.torch.save({n: each.to("cpu", torch.float32) for n, each in state.items()})
    try:
        held = safetensors.torch.save(read_tensors(tensor_file))
    except GatescopeError:  # a missing or damaged file is mended
        held = data
    if held != data:
        raise GatescopeError(
            f"{folder} holds the export of a model with other weights, which would be lost: "
            "choose another folder, or delete that one"
        )
    write_json(config_file, config)  # first, so that an interrupted export can be repeated
    write_atomically(tensor_file, data)
    return folder
