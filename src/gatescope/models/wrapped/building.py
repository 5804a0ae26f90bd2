"""`gs.wrap`: it studies a module on a few sequences, and makes a subject of it."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn

from gatescope.errors import GatescopeError
from gatescope.models.built_in import DRIVE
from gatescope.models.checker import check_answers, check_sites, checking
from gatescope.models.subject import Route, Subject
from gatescope.models.wrapped import stock
from gatescope.models.wrapped.borrowing import Network
from gatescope.models.wrapped.layout import find_layout
from gatescope.models.wrapped.logits import with_logits
from gatescope.models.wrapped.parts import Part, inside, named
from gatescope.models.wrapped.subject import Forward, Wrapped, WrappedModel, with_tokens
from gatescope.settings import LARGEST_SEED, check_count
from gatescope.tasks import Gate, Task
from gatescope.tasks.past import USUAL_SEQUENCES, Lesson

Names = str | Iterable[str] | None
NamedGates = Mapping[Gate, list[str] | None]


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
    gates: NamedGates = {"write": _names("write", write), "read": _names("read", read)}
    given = [name for names in (*gates.values(), _names("sites", sites)) for name in names or ()]
    meant = {name: named(module, name) for name in given}
    with checking(f"the module {type(module).__name__}"):
        kind, network = Wrapped(type(module).__name__), Network(module)
        forward = forward or _usual_forward(module)
        model = with_logits(
            WrappedModel(kind, task, network.weights(), data_seed, network=network, forward=forward)
        )
        check_answers(model)
        stock_parts = inside(module)
        parts = {name: part for found in meant.values() for name, part in found.items()}
        opened = {part.module for part in parts.values() if part.inner}
        searching = None in gates.values()
        parts = {n: p for n, p in stock_parts.items() if searching or p.module in opened} | parts
        probes = model.probes(parts)
        # A module may keep one that it never calls, such as the layer that an encoder copied.
        parts = {name: part for name, part in parts.items() if probes[name][0].calls}
        if idle := [name for name, found in meant.items() if not found.keys() & parts]:
            raise GatescopeError(
                f"it never calls {idle[0]}, and at most uses its weights directly, so that has no "
                "output to patch: name a submodule that it does call"
            )
        model = replace(model, parts=parts, layouts={n: find_layout(n, probes[n]) for n in parts})
        model = replace(model, candidates=_candidates(model, gates, meant))
        _check_apart(model)
        check_sites(model)
    return replace(model, past=(Lesson(task, sequences, data_seed),))


def _usual_forward(module: nn.Module) -> Forward:
    """A plain call, after the start token that one of our exports to TransformerLens names."""
    # Not getattr: a user's config may answer to any name, or raise KeyError.
    ours = inspect.getattr_static(getattr(module, "cfg", None), "gatescope", {})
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


def _check_apart(model: WrappedModel) -> None:
    """Refuses a site with both gates, or the values too, which would pass every marker."""
    routes = model.candidates.get("gates", {})
    writes, reads = (routes[gate].receivers if gate in routes else () for gate in ("write", "read"))
    for name in *writes, *reads:
        part = model.parts[name]
        if part.units is None and (ranges := _fused_ranges({part.path: part.module})):
            raise GatescopeError(
                f"all of {name} is named as a gate, and it seems to join three projections. "
                f"{ranges}. If all of it is one gate, name {name + '[:]'!r}"
            )
        if name in writes and name in reads:
            raise GatescopeError(
                f"{name} is both the write and the read gate, so an audit can't tell them apart: "
                f'name two submodules, or a range of this one for each, as in "{name}[0:64]"'
            )


def _fused_ranges(modules: Mapping[str, nn.Module]) -> str:
    """How to name the gates in any layers that give three times as many units as they take."""
    widths = {}
    for path, module in modules.items():
        if isinstance(weight := getattr(module, "weight", None), Tensor) and weight.ndim == 2:
            # Hugging Face's Conv1D keeps its matrix transposed.
            gives, takes = weight.shape[::-1] if hasattr(module, "nf") else weight.shape
            if gives == 3 * takes and not isinstance(module, nn.Embedding):
                widths[path] = takes
    keys = [f"{path}[{n}:{2 * n}]" for path, n in widths.items()]
    queries = [f"{path}[0:{n}]" for path, n in widths.items()]
    advice = f"For queries, keys and values in that order, give write={keys}, read={queries}"
    return advice if widths else ""


def _candidates(
    model: WrappedModel, gates: NamedGates, meant: Mapping[str, Mapping[str, Part]]
) -> dict[str, dict[Gate, Route]]:
    """The gates as they were named. With no names, each layer's and then all layers'."""
    whole, parts = dict[Gate, Route](), model.parts
    needed = {marker.gate for marker in model.task.markers().values()} or {"write"}
    for gate, names in gates.items():
        found = [name for name, part in parts.items() if part.role == gate]
        if names is not None:
            found = [
                each
                for name in names
                for each, part in meant[name].items()
                if each in parts and (each == name or part.role == gate)
            ]
        if states := [name for name in found if parts[name].role == stock.STATE]:
            raise GatescopeError(f"{states[0]} is a state, which is only recorded: name a gate")
        if found:
            whole[gate] = Route((DRIVE,), tuple(dict.fromkeys(found)))
        elif gate in needed:
            raise GatescopeError(
                "it calls no nn.MultiheadAttention, nn.GRU or nn.LSTM, whose gates are known: "
                f'name the submodule whose output is its {gate} gate, with {gate}="NAME". '
                f"{_fused_ranges(model.network.modules)}".removesuffix(". ")
            )
    if any(gates.values()):
        return {"gates": whole}
    layers = {
        layer: {
            gate: replace(r, receivers=tuple(n for n in r.receivers if parts[n].layer == layer))
            for gate, r in whole.items()
        }
        for layer in dict.fromkeys(part.layer for part in parts.values() if part.inner)
    }
    return layers | ({"all layers": whole} if len(layers) > 1 else {})
