"""A gatescope model from a TransformerLens config and its tensors."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gatescope.errors import GatescopeError, naming, warn
from gatescope.exchange import config as configs
from gatescope.exchange.config import CONFIG, TENSORS, Config
from gatescope.exchange.tensors import POSITIONS, read_tensors, weights_of
from gatescope.files import Location, read_json
from gatescope.models import Subject, Transformer, Weights
from gatescope.models.checker import disagreement
from gatescope.models.devices import in_float32
from gatescope.models.moving import in_token_order
from gatescope.settings import check_count
from gatescope.store.model_file import save
from gatescope.tasks import Task
from gatescope.tasks.past import read_past
from gatescope.tasks.registry import GivenTask, make_task, saved_task


def from_lens(
    source: Any,
    task: GivenTask = None,
    *,
    vocabulary: str | Sequence[str] | None = None,
    start_id: int | None = None,
    out: Location | None = None,
) -> Subject:
    """A model from a TransformerBridge, or from the folder with its config and safetensors.

    An export knows its task. For any other model give `task`, and `vocabulary`, the tokens in the
    order of their ids, if that is not the task's order. `start_id` is the id of a start (BOS)
    token that came before every sequence in training. With `out`, the model is also saved there.
    """
    if isinstance(vocabulary, str):
        vocabulary = vocabulary.replace(",", " ").split()
    if out is not None and Path(out).exists():
        raise GatescopeError(f"{out} exists, and would be lost: name a new file")
    if isinstance(source, str | PathLike):
        config, tensor_file = _read_config(Path(source))
        with naming(source):
            model = _imported(config, tensor_file, task, vocabulary, start_id)
    elif hasattr(source, "cfg") and hasattr(source, "state_dict"):
        model = _imported(vars(source.cfg), source, task, vocabulary, start_id)
    else:
        raise GatescopeError(
            f"expected a TransformerBridge or the path of its files, not {type(source).__name__}"
        )
    if out is not None:
        save(model, Path(out))
    return model


def _read_config(path: Path) -> tuple[Config, Path]:
    """The config and the tensors' file, from their folder or from either of them."""
    if not path.exists():
        raise GatescopeError(f"{path} is missing: name a folder with {CONFIG} and {TENSORS}")
    if path.is_file() and path.suffix not in (".json", ".safetensors"):
        raise GatescopeError(
            f"{path} is not JSON or safetensors, and gatescope never unpickles a file: save the "
            "state dict with safetensors.torch.save_file"
        )
    config_file, tensor_file = _find(path, Path(CONFIG)), _find(path, Path(TENSORS))
    if not isinstance(config := read_json(config_file), dict):
        raise GatescopeError(f"{config_file} must hold a JSON object")
    if "model_type" in config and "n_layers" not in config:
        raise GatescopeError(
            f"{path} is a Hugging Face model ({config['model_type']}), not one of "
            f"TransformerLens's: open it as hf:{config_file.parent}"
        )
    return config, tensor_file


def _find(path: Path, usual: Path) -> Path:
    """The path's namesake of this kind, or else the usual file, or else the folder's only one."""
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


def _imported(
    config: Config,
    source: Any,
    task: GivenTask,
    vocabulary: Sequence[str] | None,
    start_id: int | None,
) -> Subject:
    """The model in `source`, a live bridge or the tensors' file. The config is checked first.

    An export's own notes stand in for whatever is None.
    """
    notes = configs.notes_in(config)
    start_id = notes.get("start_id") if start_id is None else start_id
    architecture = configs.architecture_of(config, notes.get("model", {}), start_id is not None)
    its_tokens = notes.get("vocabulary", ()) if vocabulary is None else ()
    its_tokens = [token for token in its_tokens if token != configs.START]
    task = saved_task(notes["task"], task, its_tokens) if notes else make_task(task)
    architecture.check_fits(task)
    if vocabulary is None:
        vocabulary = notes.get("vocabulary", task.vocabulary)
    ids = _token_ids(task, vocabulary, config["d_vocab"], start_id)
    # A start token that comes last needs no output.
    if config.get("d_vocab_out", -1) not in (-1, config["d_vocab"], max(ids) + 1):
        raise GatescopeError(
            "gatescope's Transformer cannot represent outputs that are not its input tokens "
            f"(d_vocab_out is {config['d_vocab_out']!r}, and d_vocab {config['d_vocab']})"
        )

    state = read_tensors(source) if isinstance(source, Path) else source.state_dict()
    weights = weights_of(state, config, architecture, task)
    if start_id is not None:
        weights = _with_start(weights, start_id)
    architecture, weights = _fit_positions(architecture, weights, task, config["n_ctx"])
    model = architecture.build(task, in_token_order(architecture, weights, task, ids))
    if isinstance(source, Path):
        configs.check_known_keys(config)
    else:
        _check_same_logits(model, source, torch.tensor(ids), start_id)
    past = read_past(notes["past"], task) if "past" in notes else None
    return replace(model, data_seed=notes.get("data_seed", 0), past=past)


@torch.no_grad()
def _check_same_logits(model: Subject, bridge: Any, ids: Tensor, start_id: int | None) -> None:
    """Refuses a bridge that computes more than its config and weights say, as with a hook on."""
    tokens = torch.as_tensor(model.task.sample(2).tokens[:, :-1]).long()
    given = ids[tokens]
    if start_id is not None:
        given = torch.nn.functional.pad(given, (1, 0), value=start_id)
    with in_float32(getattr(bridge, "original_model", bridge)):
        theirs = bridge(given.to(next(bridge.parameters()).device)).float().cpu()
    if gap := disagreement(model.run(tokens).logits, theirs[:, -tokens.shape[1] :, ids]):
        raise GatescopeError(
            f"the bridge's logits are up to {gap:.3g} from those that its weights give: "
            "remove its hooks, and any module that its config does not describe"
        )


def _token_ids(task: Task, vocabulary: Sequence[str], size: int, start_id: int | None) -> list[int]:
    """TransformerLens's id for each of the task's tokens. The start token may have any name."""
    if start_id is not None:
        check_count("start_id", start_id, 0, size - 1)
    if size - (start_id is not None) != len(task.vocabulary):
        beside = " beside the start token" * (start_id is not None)
        may_start = start_id is None and size == len(task.vocabulary) + 1
        raise GatescopeError(
            f"the model has {size} tokens (d_vocab), and the task {task.name} has "
            f"{len(task.vocabulary)}{beside}: give the task that it was trained on, with --task, "
            "--registers and --symbols"
            + ". If one is a start token, give its id as --start-id (start_id=)"
            * may_start
        )
    ids, spelt = [each for each in range(size) if each != start_id], list(vocabulary)
    if len(spelt) == size:
        spelt = [spelt[each] for each in ids]
    spelt = [str(token).casefold() for token in spelt]
    spelt = [task.aliases.get(token, token).casefold() for token in spelt]
    wanted = [token.casefold() for token in task.vocabulary]
    if sorted(spelt) != sorted(wanted):
        start = f", and the start token as number {start_id} (from 0) or not at all"
        raise GatescopeError(
            f"the vocabulary is {list(vocabulary)}: it must name each of the task's tokens once, "
            f"{' '.join(task.vocabulary)}{start * (start_id is not None)}"
        )
    return [ids[spelt.index(token)] for token in wanted]


def _with_start(weights: Weights, start_id: int) -> Weights:
    """Adds the start token's weight, summed with the first position, where alone it stands."""
    start = weights["embed.W_E"][start_id].clone()
    if (table := weights.get(POSITIONS)) is None:
        return weights | {"embed.W_start": start}
    return weights | {"embed.W_start": start + table[0], POSITIONS: table[1:]}


def _fit_positions(
    architecture: Transformer, weights: Weights, task: Task, length: int
) -> tuple[Transformer, Weights]:
    """Cuts or pads the positions to the task's. No answer is read from the last one."""
    needed = task.context + architecture.start_token
    if length < needed - 1:
        raise GatescopeError(
            f"the model has {length} positions (n_ctx), and the task needs {needed}: "
            "give the --trials that it was trained on"
        )
    if (table := weights.get(POSITIONS)) is None:
        return architecture, weights
    if architecture.positions == "none" and not table.any():
        return architecture, {name: each for name, each in weights.items() if name != POSITIONS}
    if architecture.positions == "none":  # its export's zeros have been trained since
        architecture = replace(architecture, positions="learned")
    if length > needed:
        warn(
            f"the model has {length} positions, of which the task uses the first {needed}: "
            "give more --trials to keep the rest"
        )
    table = torch.cat([table, torch.zeros_like(table[:1])])[: task.context]
    return architecture, weights | {POSITIONS: table}
