"""A TransformerLens model as files: a JSON config and safetensors. Nothing is ever unpickled."""

from pathlib import Path

import safetensors
import safetensors.torch
import torch

from gatescope.errors import GatescopeError
from gatescope.exchange.config import config_of, exportable
from gatescope.exchange.features import OURS, check_known_keys
from gatescope.exchange.importing import Asked, imported
from gatescope.exchange.tensors import state_of
from gatescope.files import read_json, write_atomically, write_json
from gatescope.models import Subject, Weights

CONFIG, TENSORS = "config.json", "model.safetensors"


def write_folder(model: Subject, folder: Path) -> None:
    model = exportable(model)
    config, tensors = folder / CONFIG, folder / TENSORS
    if present := [path for path in (tensors, config) if path.exists()]:
        earlier = read_json(config) if config.exists() else None
        if not (isinstance(earlier, dict) and OURS in earlier):
            raise GatescopeError(
                f"{present[0]} is there, and is not from an export: choose another folder"
            )
    state = {name: tensor.to("cpu", torch.float32) for name, tensor in state_of(model).items()}
    if tensors.exists() and _holds_others(tensors, state):
        raise GatescopeError(
            f"{folder} holds the export of a model with other weights, which would be lost: "
            "choose another folder, or delete that one"
        )
    write_json(config, config_of(model))  # first, so that an interrupted export can be repeated
    write_atomically(tensors, safetensors.torch.save(state))


def _holds_others(path: Path, state: Weights) -> bool:
    try:
        held = _read_tensors(path)
    except GatescopeError:  # a damaged export is mended
        return False
    return safetensors.torch.save(held) != safetensors.torch.save(state)


def read_folder(path: Path, asked: Asked) -> Subject:
    config_file, tensor_file = find_files(path)
    config = read_json(config_file)
    try:
        if not isinstance(config, dict):
            raise GatescopeError(f"{config_file.name} must hold a JSON object")
        if "model_type" in config and "n_layers" not in config:
            raise GatescopeError(
                f"this is a Hugging Face model ({config['model_type']}), not one of "
                f"TransformerLens's: open it as hf:{config_file.parent}"
            )
        model = imported(config, lambda: _read_tensors(tensor_file), asked).model
        check_known_keys(config)  # a live bridge's logits are compared instead
    except GatescopeError as error:
        raise GatescopeError(f"{path}: {error}") from None
    return model


def find_files(path: Path) -> tuple[Path, Path]:
    """The config and the tensors, from their folder or from either of them."""
    if not path.exists():
        raise GatescopeError(f"{path} is missing: name a folder with {CONFIG} and {TENSORS}")
    if path.is_file() and path.suffix not in (".json", ".safetensors"):
        raise GatescopeError(
            f"{path} is not JSON or safetensors, and gatescope never unpickles a file: save the "
            "state dict with safetensors.torch.save_file"
        )
    return _find(path, Path(CONFIG)), _find(path, Path(TENSORS))


def _find(path: Path, usual: Path) -> Path:
    folder = path if path.is_dir() else path.parent
    namesakes = [] if path.is_dir() else [path.with_suffix(usual.suffix)]
    for each in [*namesakes, folder / usual]:
        if each.is_file():
            return each
    found = sorted(folder.glob(f"*{usual.suffix}"))
    if len(found) != 1:
        raise GatescopeError(
            f"{folder} has no {usual}: an import needs the config as JSON and the state dict as "
            "safetensors, and never unpickles a file"
        )
    return found[0]


def _read_tensors(path: Path) -> Weights:
    try:
        # From bytes: `load_file` can turn a Ctrl-C into a ValueError, and NumPy has no bfloat16.
        return safetensors.torch.load(path.read_bytes())
    except (safetensors.SafetensorError, OSError, KeyError) as error:
        raise GatescopeError(
            f"{path.name} is damaged or not a safetensors file ({error}): save it again"
        ) from None
