"""A user's own network as a subject, and the check of any subject."""

import inspect
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from gatescope.errors import GatescopeError
from gatescope.exchange.features import OURS
from gatescope.models import Subject
from gatescope.models.checker import blaming, check_answers, check_sites
from gatescope.models.wrapped.building import wrapped
from gatescope.models.wrapped.subject import Forward, with_tokens
from gatescope.settings import LARGEST_SEED, check_count
from gatescope.store.opening import Model, load
from gatescope.tasks import Gate, Task
from gatescope.tasks.past import USUAL_SEQUENCES, Lesson

Names = str | Iterable[str] | None


def wrap(
    module: nn.Module,
    task: Task,
    write: Names = None,
    read: Names = None,
    *,
    sites: Names = None,
    data_seed: int = 0,
    sequences: int = USUAL_SEQUENCES,
    forward: Forward | None = None,
) -> Subject:
    """A subject from a module that maps token ids to logits, with a copy of its weights.

    `write` and `read` name the submodules whose outputs are its gates. For nn.MultiheadAttention,
    nn.GRU and nn.LSTM, or a container of them, they mean the gates inside; left out, they mean all
    of those. `sites` are further submodules to record and patch. "qkv[64:128]" is a range of an
    output's last axis. It was trained on at most so many `sequences` of the train split of
    `data_seed`. `forward` says how to get the logits, as in `lambda net, tokens: net(tokens)[1]`.
    A module that fails `check_subject` is refused.
    """
    if not isinstance(module, nn.Module):
        raise GatescopeError(f"wrap takes a torch.nn.Module, not {type(module).__name__}")
    if not isinstance(task, Task):
        raise GatescopeError(f"the task must be one such as gs.ReferenceBack(), not {task!r:.80}")
    check_count("data_seed", data_seed, 0, LARGEST_SEED)
    task.check_sample_size("sequences", sequences)
    module = getattr(module, "_orig_mod", module)  # from under torch.compile
    if isinstance(module, torch.jit.ScriptModule):
        raise GatescopeError("a TorchScript module hides its gates: wrap the one it was made from")
    if not (forward is None or callable(forward)):
        raise GatescopeError("`forward` takes a function, such as lambda net, tokens: net(tokens)")
    gates: dict[Gate, Any] = {"write": _names("write", write), "read": _names("read", read)}
    further = _names("sites", sites) or []
    model = wrapped(module, task, gates, further, data_seed, forward or _usual_forward(module))
    return replace(model, past=(Lesson(task, sequences, data_seed),))


def check_subject(subject: Model) -> None:
    """Raise an error that names the first mistake found in a subject, if there is one."""
    subject = load(subject)
    with blaming(f"the subject {type(subject).__name__}"):
        check_answers(subject)
        check_sites(subject)


def _usual_forward(module: nn.Module) -> Forward:
    """One of gatescope's own exports to TransformerLens says which start token it needs."""
    # Not getattr: a user's config may answer to any name, or raise KeyError.
    ours = inspect.getattr_static(getattr(module, "cfg", None), OURS, {})
    start_id = ours.get("start_id")
    if start_id is None:
        return with_tokens
    return lambda net, tokens: net(nn.functional.pad(tokens, (1, 0), value=start_id))


def _names(option: str, given: Names) -> list[str] | None:
    if given is None:
        return None
    several = isinstance(given, Iterable) and not isinstance(given, str | nn.Module)
    names = list(given) if several else [given]
    if not (names or option == "sites") or not all(isinstance(name, str) for name in names):
        raise GatescopeError(
            f"`{option}` takes a submodule's name, as in module.named_modules(), or a list of names"
        )
    return list(map(str, names))
