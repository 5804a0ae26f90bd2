"""A gatescope model from a TransformerLens config and its tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gatescope.errors import GatescopeError, warn
from gatescope.exchange import config as configs
from gatescope.exchange.tensors import weights_of
from gatescope.files import check_format
from gatescope.models import Subject
from gatescope.tasks import Task, make_task
from gatescope.tasks.identity import check_class_rules
from gatescope.tasks.registry import saved_task

AskedTask = Task | Mapping[str, Any] | None


def imported(
    config: configs.Config,
    read_state: Callable[[], Mapping[str, Tensor]],
    task: AskedTask,
    vocabulary: Sequence[str] | None,
) -> tuple[Subject, list[int]]:
    """The model, and the id that each of its task's tokens had. The config is checked first."""
    if configs.OURS in config:
        check_format(config[configs.OURS], configs.FORMAT, f"the config's {configs.OURS} entry")
    configs.check_representable(config)
    architecture = configs.architecture_of(config)
    noted = configs.own_entry(config, "task", dict, None)
    its_tokens = configs.own_entry(config, "vocabulary", list, ()) if vocabulary is None else ()
    if not isinstance(task, Task):
        task = make_task(task or {}) if noted is None else saved_task(noted, task or {}, its_tokens)
    elif noted:
        check_class_rules(task, noted, its_tokens)
    architecture.check_fits(task)
    if vocabulary is None:
        vocabulary = configs.own_entry(config, "vocabulary", list, task.vocabulary)
    order = _token_order(task, vocabulary, config.get("d_vocab"))

    weights = architecture.reorder_tokens(weights_of(read_state(), config, architecture), order)
    weights["pos_embed.W_pos"] = _fit_positions(weights["pos_embed.W_pos"], task)
    model = architecture.build(task, weights)
    return replace(model, data_seed=configs.data_seed_of(config)), order


def _token_order(task: Task, vocabulary: Sequence[str], size: object) -> list[int]:
    if size != len(task.vocabulary):
        raise GatescopeError(
            f"the model has {size} tokens (d_vocab), and the task {task.name} has "
            f"{len(task.vocabulary)}, with no start or padding token: give the task that it "
            "was trained on, with --task, --registers and --symbols"
        )
    spelt = [str(token).casefold() for token in vocabulary]
    spelt = [task.aliases.get(token, token).casefold() for token in spelt]
    wanted = [token.casefold() for token in task.vocabulary]
    if sorted(spelt) != sorted(wanted):
        raise GatescopeError(
            f"the vocabulary is {list(vocabulary)}: it must name each of the task's tokens once, "
            f"{' '.join(task.vocabulary)}"
        )
    return [spelt.index(token) for token in wanted]


def _fit_positions(table: Tensor, task: Task) -> Tensor:
    """No answer is read from the last position, so a model may lack that one."""
    if len(table) < task.context - 1:
        raise GatescopeError(
            f"the model has {len(table)} positions (n_ctx), and the task needs {task.context}: "
            "give the --trials that it was trained on"
        )
    if len(table) > task.context:
        warn(
            f"the model has {len(table)} positions, of which the task uses the first "
            f"{task.context}: give more --trials to keep the rest"
        )
    return torch.cat([table, torch.zeros_like(table[:1])])[: task.context]
