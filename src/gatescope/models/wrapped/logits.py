"""Finds the logits in what a module returns. Where that is in doubt, it shows the adapter."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import permutations

import numpy as np
import torch
from torch import Tensor, nn

from gatescope.errors import GatescopeError
from gatescope.models.checker import disagreement, every_token_changed
from gatescope.models.devices import as_ids
from gatescope.models.subject import sample_tokens
from gatescope.models.wrapped.layout import Layout, find_layout
from gatescope.models.wrapped.parts import Part
from gatescope.models.wrapped.subject import NAMED, Forward, WrappedModel, with_targets, with_tokens

_SAMPLED_TOKENS = 1024
_CALLS: Mapping[Forward, str] = {with_tokens: "net(tokens)", with_targets: "net(tokens, tokens)"}


def with_logits(model: WrappedModel) -> WrappedModel:
    """The model, knowing how to call its module and which of the outputs to read."""
    model, layouts = _sequence_outputs(model)
    model = _chosen(model, layouts) if layouts else _chosen(*_given_targets(model))
    _check_width(model)
    _check_meaning(model)
    return model


def _sequence_outputs(model: WrappedModel) -> tuple[WrappedModel, dict[str, Layout]]:
    """The outputs that have a vector at each position: at any length, or else at the task's."""
    with suppress(Exception):  # a mistake that is not about the length is raised again below
        if layouts := _layouts(model):
            return model, layouts
    try:
        return (model := replace(model, fixed_length=True)), _layouts(model)
    except Exception as error:
        error.add_note(
            f". With float32 weights, it must take a batch of sequences of {model.task.context} "
            f"token ids, from 0 to {len(model.task.vocabulary) - 1}. If it takes more, or others, "
            "say how to call it, as in forward=lambda net, tokens: net(tokens, None)"
        )
        raise


def _layouts(model: WrappedModel) -> dict[str, Layout]:
    found = {}
    for key, probes in model.probes({}).items():
        with suppress(GatescopeError):
            if probes[0].calls[0].ndim == 3 and (layout := find_layout(key, probes)).width > 1:
                found[key] = layout
    return found


def _given_targets(model: WrappedModel) -> tuple[WrappedModel, dict[str, Layout]]:
    """A module such as nanoGPT gives only the last position's logits, unless it has targets."""
    tokens = sample_tokens(model, 3)
    last = next(iter(model.outputs(tokens).values()))
    if model.forward is with_tokens:
        with suppress(Exception):
            other = replace(model, forward=with_targets, fixed_length=False)
            other, layouts = _sequence_outputs(other)
            key, layout = next(iter(layouts.items()))
            if not disagreement(layout.rows(other.outputs(tokens)[key])[:, -1], last.flatten(1)):
                return other, layouts
    raise GatescopeError(
        f"its logits have shape {list(last.shape)} for {len(tokens)} sequences of "
        f"{tokens.shape[1]} tokens, as if for the last position only, and an audit needs logits at "
        "every position. Let its forward give them all, or say how to get them, as in "
        "forward=lambda net, tokens: net(tokens, last_only=False)"
    )


def _chosen(model: WrappedModel, layouts: Mapping[str, Layout]) -> WrappedModel:
    """The model that reads the one output that can be its logits."""
    exact = [key for key, each in layouts.items() if each.width == len(model.task.vocabulary)]
    outer = [key for key, each in layouts.items() if not _may_be_hidden(model, key, each)]
    wide = [key for key, each in layouts.items() if each.width >= len(model.task.vocabulary)]
    # Unless one has a number for each token, being unlike a hidden state does not single it out.
    possible = sorted({*exact, *outer} & {*wide}) if exact else wide
    keys = [key for key in exact if key in outer] or possible or list(layouts)
    outputs = model.outputs(sample_tokens(model, 3))
    values = {key: layouts[key].rows(outputs[key]) for key in keys}
    derived = {a for a, b in permutations(keys, 2) if _is_softmax(values[a], values[b])}
    if len(keys := [key for key in keys if key not in derived] or keys) > 1:
        options = (_adapter(model, key, "{}") for key in keys)
        raise GatescopeError(
            "it returns several tensors, and any may be a hidden state. Say which are its logits, "
            f"with {' or '.join(options)}"
        )
    return replace(model, output=keys[0], logits_layout=layouts[keys[0]])


def _may_be_hidden(model: WrappedModel, key: str, layout: Layout) -> bool:
    """Whether an output is as wide as the input of a layer, and is not named as logits."""
    weights = (model.weights[name] for name in model.network.parameters if name in model.weights)
    return key not in NAMED and any(x.ndim > 1 and x.shape[-1] == layout.width for x in weights)


def _check_width(model: WrappedModel) -> None:
    """Refuses too few logits, and what may be a hidden state that has not been read out."""
    size, width = len(model.task.vocabulary), model.logits_layout.width
    if width < size:
        raise GatescopeError(
            f"it gives {width} logits at a position, and the task has {size} tokens: give one for "
            "each of task.vocabulary, in that order"
        )
    if not _may_be_hidden(model, model.output, model.logits_layout):
        return
    readouts = {
        path: Part(path, each)
        for path, each in model.network.modules.items()
        if type(each) is nn.Linear and each.weight.shape == (size, width)
    }
    idle = [path for path, probes in model.probes(readouts).items() if not probes[0].calls]
    if width > size or (idle and model.forward in _CALLS):
        read_out = f"net.get_submodule({[*idle, *readouts, 'YOUR_READOUT'][0]!r})({{}})"
        raise GatescopeError(
            f"it gives {width} numbers at a position, as its layers do, and the task has {size} "
            f"tokens. If that is a hidden state, add the readout: "
            f"{_adapter(model, model.output, read_out)}. If the first {size} are its logits, cut "
            f"them out: {_cut(model, 0)}"
        )


def _check_meaning(model: WrappedModel) -> None:
    """Refuses probabilities, and logits that stand in other columns or positions than ours."""
    task, trials = model.task, model.task.sample(3 + _SAMPLED_TOKENS // model.task.context)
    logits = _rows(model, tokens := as_ids(trials.tokens, model.device))
    if 0 <= logits.min() < logits.max() <= 1:
        sums_to_one = (logits.sum(-1) - 1).abs().max() < 1e-2
        undone = "{}.clamp(min=1e-30).log()" if sums_to_one else "{}.logit(1e-7)"
        raise GatescopeError(
            "it gives probabilities, not logits: return what goes into its last softmax or "
            f"sigmoid, or wrap it with {_adapter(model, model.output, undone)}"
        )
    if len(trials):
        shifts = logits.argmax(-1).cpu().numpy()[trials.sequence, trials.query] - trials.answer
        shift = int(np.median(shifts))
        spare = logits.shape[-1] - len(task.vocabulary)
        if 0 < shift <= spare and (shifts == shift).mean() > (1 + trials.majority) / 2:
            raise GatescopeError(
                f"its logits for the task's tokens begin at {shift}, as if after a start token's: "
                f"wrap it with {_cut(model, shift)}"
            )
    edited = tokens.clone()
    edited[:, -2] = every_token_changed(task, tokens)[:, -2]
    if (moved := _rows(model, edited) != logits)[:, -1].any() and not moved[:, :-1].any():
        raise GatescopeError(
            "its logits come one position late, as if it put a start token first and dropped the "
            "last. Let it keep them all, or if it has room for one more, wrap it with "
            + _adapter(model, model.output, "{}").replace(
                "tokens)", "torch.nn.functional.pad(tokens, (0, 1)))"
            )
        )


def _rows(model: WrappedModel, tokens: Tensor) -> Tensor:
    layout = model.logits_layout
    return layout.rows(model.outputs(tokens)[model.output])[:, layout.start :]


def _is_softmax(values: Tensor, logits: Tensor) -> bool:
    return values.shape == logits.shape and torch.allclose(values, logits.softmax(-1), atol=1e-5)


def _cut(model: WrappedModel, first: int) -> str:
    layout, last = model.logits_layout, first + len(model.task.vocabulary)
    (axis,) = {0, 1, 2} - {layout.batch, layout.position}
    return _adapter(model, model.output, f"{{}}[{':, ' * axis}{first}:{last}]")


def _adapter(model: WrappedModel, output: str, use: str) -> str:
    """The argument of `wrap` that makes this use of an output."""
    call = _CALLS.get(model.forward, "YOUR_FORWARD(net, tokens)")
    return f"forward=lambda net, tokens: {use.format(call + output)}"
