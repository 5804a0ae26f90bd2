"""A gatescope model as a live TransformerBridge, or as its JSON config and safetensors."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from gatescope.errors import GatescopeError, warn
from gatescope.exchange.config import config_of, exportable
from gatescope.exchange.features import OURS, Config
from gatescope.exchange.tensors import read_tensors, state_of
from gatescope.extras import lens_module
from gatescope.files import Location, read_json, write_atomically, write_json
from gatescope.models import Weights
from gatescope.store.opening import Model, load

CONFIG, TENSORS = "config.json", "model.safetensors"


def to_lens(model: Model, out: Location | None = None) -> Any:
    """The model as a TransformerBridge that has its own copy of the weights.

    With `out`, it writes config.json and model.safetensors in that folder instead, and gives the
    folder. That needs no TransformerLens. If the model has a start token, the caller must put it
    before every sequence: its id is the size of the task's vocabulary.
    """
    subject = exportable(load(model))
    config = config_of(subject)
    state = state_of(subject, config)
    exported = _bridge(config, state) if out is None else _written(config, state, Path(out))
    # Without it TransformerLens runs all the same, and gives other logits.
    if (start_id := config[OURS].get("start_id")) is not None:
        warn(
            f"this model has a start token: in TransformerLens, put id {start_id} before every "
            "sequence, and read logits[:, 1:]"
        )
    return exported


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
    if tensor_file.exists() and _holds_other(tensor_file, data):
        raise GatescopeError(
            f"{folder} holds the export of a model with other weights, which would be lost: "
            "choose another folder, or delete that one"
        )
    write_json(config_file, config)  # first, so that an interrupted export can be repeated
    write_atomically(tensor_file, data)
    return folder


def _holds_other(path: Path, data: bytes) -> bool:
    try:
        return safetensors.torch.save(read_tensors(path)) != data
    except GatescopeError:  # a damaged export is mended
        return False
