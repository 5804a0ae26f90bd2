"""PyTorch's attention and recurrent modules, computed so that their gates can be reached."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from gatescope.errors import GatescopeError

# It is shown each value of a named part, and gives the value to go on with.
Tap = Callable[[str, Tensor], Tensor]

STATE = "state"  # the role of a part that is recorded, and never patched
_ATTENTION = {"q": "read", "k": "write", "v": "content"}
_GRU = {"reset_gate": "read", "update_gate": "write", "candidate": "content", "hidden": STATE}
_LSTM = {"input_gate": "write", "forget_gate": "write", "candidate": "content"}
_LSTM |= {"output_gate": "read", "cell": STATE, "hidden": STATE}
_ROLES: dict[type[nn.Module], dict[str, str]] = {
    nn.MultiheadAttention: _ATTENTION,
    nn.GRU: _GRU,
    nn.GRUCell: _GRU,
    nn.LSTM: _LSTM,
    nn.LSTMCell: _LSTM,
}
KINDS = tuple(_ROLES)


def roles(module: nn.Module) -> dict[str, str]:
    """Each part's role. There are none in another module, or in one with a forward of its own."""
    for kind, parts in _ROLES.items():
        if isinstance(module, kind) and type(module).forward is kind.forward:
            if getattr(module, "bidirectional", False) or "forward" in vars(module):
                break
            return {layer + part: role for layer in _layers(module) for part, role in parts.items()}
    return {}


def squashed(part: str, value: Tensor) -> Tensor:
    """A recurrent gate is patched before its sigmoid, and is recorded after it."""
    if part.endswith("_gate"):
        return value.sigmoid()
    return value.tanh() if part.endswith("candidate") else value


def opened(module: nn.Module, tap: Tap) -> Callable[..., Any]:
    """A forward for a borrowed module that has `roles`."""
    if isinstance(module, nn.MultiheadAttention):
        return partial(_attention, module, tap)
    return partial(_sequence if isinstance(module, nn.RNNBase) else _cell, module, tap)


def _layers(module: nn.Module) -> list[str]:
    count = getattr(module, "num_layers", 1)
    return [f"L{layer}." for layer in range(count)] if count > 1 else [""]


def _attention(
    module: Any, tap: Tap, query: Tensor, key: Tensor, value: Tensor, *more: Any, **named: Any
) -> Any:
    """We project, and a twin of the module does all the rest, with identities for projections.

    The weights are read only now, since pruning computes them just before each call.
    """
    names = [f"{side}_proj_weight" for side in _ATTENTION]
    if module.in_proj_weight is None:
        weights = [getattr(module, name) for name in names]
    else:
        weights = module.in_proj_weight.chunk(3)
    biases = [None] * 3 if module.in_proj_bias is None else module.in_proj_bias.chunk(3)
    sides = zip(_ATTENTION, (query, key, value), weights, biases, strict=True)
    q, k, v = (tap(side, linear(given, w, b)) for side, given, w, b in sides)
    twin, identity = object.__new__(nn.MultiheadAttention), torch.eye(module.embed_dim).to(q)
    vars(twin).update(vars(module), **dict.fromkeys(names, identity))
    vars(twin).update(in_proj_weight=None, in_proj_bias=None, _qkv_same_embed_dim=False)
    return nn.MultiheadAttention.forward(twin, q, k, v, *more, **named)


def _cell(module: Any, tap: Tap, input: Tensor, hx: Any = None) -> Any:
    if hx is None:
        zeros = input.new_zeros(*input.shape[:-1], module.hidden_size)
        hx = (zeros, zeros) if isinstance(module, nn.LSTMCell) else zeros
    fed = linear(input, module.weight_ih, module.bias_ih)
    return _step(tap, fed, hx, module.weight_hh, module.bias_hh, None)


def _sequence(module: Any, tap: Tap, input: Tensor, hx: Any = None) -> Any:
    if not isinstance(input, Tensor) or input.ndim != 3:
        raise GatescopeError(
            f"its {module.mode} is given a packed or unbatched sequence: give it a plain batch"
        )
    steps, is_lstm = input.transpose(0, 1) if module.batch_first else input, module.mode == "LSTM"
    if hx is None:
        cell = steps.new_zeros(module.num_layers, steps.shape[1], module.hidden_size)
        hx = (cell[..., : module.proj_size or None], cell) if is_lstm else cell
    last: list[Any] = []
    for layer, prefix in enumerate(_layers(module)):
        names = "weight_ih", "bias_ih", "weight_hh", "bias_hh", "weight_hr"
        w_ih, b_ih, *recurrent = (getattr(module, f"{name}_l{layer}", None) for name in names)
        assert w_ih is not None
        state, outputs = (hx[0][layer], hx[1][layer]) if is_lstm else hx[layer], []
        for fed in linear(steps, w_ih, b_ih):
            state = _step(partial(tap_within, tap, prefix), fed, state, *recurrent)
            outputs.append(state[0] if is_lstm else state)
        steps = torch.stack(outputs)
        last.append(state)
    final = tuple(map(torch.stack, zip(*last, strict=True))) if is_lstm else torch.stack(last)
    return steps.transpose(0, 1) if module.batch_first else steps, final


def tap_within(tap: Tap, prefix: str, part: str, value: Tensor) -> Tensor:
    return tap(prefix + part, value)


def _step(tap: Tap, fed: Tensor, state: Any, w_hh: Any, b_hh: Any, projection: Any) -> Any:
    """A GRU's state is one tensor, and an LSTM's is two."""

    def gate(part: str, drive: Tensor) -> Tensor:
        return squashed(part, tap(part, drive))

    if isinstance(state, Tensor):
        now, past = fed.chunk(3, -1), linear(state, w_hh, b_hh).chunk(3, -1)
        reset, keep = gate("reset_gate", now[0] + past[0]), gate("update_gate", now[1] + past[1])
        candidate = gate("candidate", now[2] + reset * past[2])
        return tap("hidden", candidate.lerp(state, keep))
    drives = (fed + linear(state[0], w_hh, b_hh)).chunk(4, -1)
    write, keep, candidate, read = map(gate, _LSTM, drives)
    cell = tap("cell", keep * state[1] + write * candidate)
    hidden = read * cell.tanh()
    return tap("hidden", hidden if projection is None else linear(hidden, projection)), cell
