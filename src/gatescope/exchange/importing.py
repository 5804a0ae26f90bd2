"""A gatescope model from a TransformerLens config and its tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gatescope.errors import GatescopeError, warn
from gatescope.exchange import config as configs
from gatescope.exchange.features import OURS, Config, check_representable
from gatescope.exchange.tensors import POSITIONS, weights_of
from gatescope.files import check_format
from gatescope.models import Subject, Transformer, Weights
from gatescope.models.carrying import in_token_order
from gatescope.settings import check_count
from gatescope.tasks import Task, make_task
from gatescope.tasks.registry import saved_task

AskedTask = Task | Mapping[str, Any] | None


class Asked(NamedTuple):
    """What a user says of a model. An export's own notes stand in for whatever is None."""

    task: AskedTask
    vocabulary: Sequence[str] | None
    start_id: int | None


class Imported(NamedTuple):
    """`ids` are those that the task's tokens had in TransformerLens."""

    model: Subject
    ids: list[int]
    start_id: int | None


def imported(
    config: Config, read_state: Callable[[], Mapping[str, Tensor]], asked: Asked
) -> Imported:
    """The config is checked before any tensor is read."""
    task, vocabulary, start_id = asked
    if OURS in config:
        check_format(config[OURS], configs.FORMAT, f"the config's {OURS} entry")
        start_id = config[OURS].get("start_id") if start_id is None else start_id
    check_representable(config)
    check_count("the config's d_vocab", config.get("d_vocab"), 1, 2**31)
    if start_id is not None:
        check_count("start_id", start_id, 0, config["d_vocab"] - 1)
    architecture = configs.architecture_of(config, start_id is not None)
    noted = configs.own_entry(config, "task", dict, None)
    its_tokens = configs.own_entry(config, "vocabulary", list, ()) if vocabulary is None else ()
    its_tokens = [token for token in its_tokens if token != configs.START]
    task = make_task(task) if noted is None else saved_task(noted, task, its_tokens)
    architecture.check_fits(task)
    if vocabulary is None:
        vocabulary = configs.own_entry(config, "vocabulary", list, task.vocabulary)
    ids = _token_ids(task, vocabulary, config["d_vocab"], start_id)
    _check_outputs(config, ids)

    weights = weights_of(read_state(), config, architecture)
    if start_id is not None:
        weights = _with_start(weights, start_id)
    architecture, weights = _fit_positions(architecture, weights, task, config["n_ctx"])
    model = architecture.build(task, in_token_order(architecture, weights, task, ids))
    data_seed, past = configs.data_seed_of(config), configs.past_of(config, task)
    return Imported(replace(model, data_seed=data_seed, past=past), ids, start_id)


def _token_ids(task: Task, vocabulary: Sequence[str], size: int, start_id: int | None) -> list[int]:
    """The vocabulary may leave the start token out, or give it any name."""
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


def _check_outputs(config: Config, ids: list[int]) -> None:
    """A start token that comes last needs no output."""
    if config.get("d_vocab_out", -1) not in (-1, config["d_vocab"], max(ids) + 1):
        raise GatescopeError(
            "gatescope's Transformer cannot represent outputs that are not its input tokens "
            f"(d_vocab_out is {config['d_vocab_out']!r}, and d_vocab {config['d_vocab']})"
        )


def _with_start(weights: Weights, start_id: int) -> Weights:
    """The start token and the first position only ever occur together, so we keep their sum."""
    start = weights["embed.W_E"][start_id].clone()
    if (table := weights.get(POSITIONS)) is None:
        return weights | {"embed.W_start": start}
    return weights | {"embed.W_start": start + table[0], POSITIONS: table[1:]}


def _fit_positions(
    architecture: Transformer, weights: Weights, task: Task, length: int
) -> tuple[Transformer, Weights]:
    """No answer is read from the last position, so a model may lack that one."""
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
