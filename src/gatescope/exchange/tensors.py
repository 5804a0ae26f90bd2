"""Weights between our layout and that of a TransformerBridge's state dict.

Our names and shapes are those of TransformerLens's earlier HookedTransformer, the *classic* ones.
"""

import math
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from gatescope.errors import GatescopeError
from gatescope.exchange.config import Config, number
from gatescope.models import Transformer, TransformerModel, Weights
from gatescope.settings import check_count
from gatescope.tasks import Task

POSITIONS = "pos_embed.W_pos"
_OF_HEADS, _TRANSPOSED = ("W_Q", "W_K", "W_V"), ("W_O", "W_U", "W_in", "W_out")
_BUFFERS = "mask", "IGNORE", "rotary_sin", "rotary_cos"


def state_of(model: TransformerModel, config: Config) -> Weights:
    """A bridge's tensors. Zeros stand in for any positions or attention biases that we lack."""
    weights, tokens = dict(model.weights), model.weights["embed.W_E"]
    if model.architecture.start_token:
        weights["embed.W_E"] = torch.cat([tokens, weights["embed.W_start"][None]])
        if POSITIONS in weights:
            weights[POSITIONS] = torch.nn.functional.pad(weights[POSITIONS], (0, 0, 1, 0))
    state = {}
    for name, size in _shapes(config, model.architecture, model.task).items():
        weight = weights.get(name, tokens.new_zeros(size))
        # Our rotary positions turn a head's unit i with unit i + half, and theirs adjacent units.
        # Queries and keys are reordered alike, so no score changes.
        if model.architecture.positions == "rotary" and name.endswith(("_Q", "_K")):
            weight = weight.unflatten(-1, (2, -1)).mT.flatten(-2)
        state[_bridge_name(name)] = _copy(_bridge_layout(name, weight))
    return state


def weights_of(state: Weights, config: Config, shape: Transformer, task: Task) -> Weights:
    """Our weights from a bridge's tensors or classic ones, of which none may be left over.

    Tokens and positions are still TransformerLens's, with the start token among them.
    """
    buffers = {f"blocks.{layer}.attn.{name}" for layer in range(shape.layers) for name in _BUFFERS}
    left = {name: each for name, each in state.items() if name not in buffers}
    classic, weights = "embed.W_E" in state, {}
    folded = config.get("normalization_type") == "LNPre"  # its norms are in what follows them
    # Version 4's native model turns adjacent pairs, whatever its config says.
    adjacent = shape.positions == "rotary" and (config.get("rotary_adjacent_pairs") or not classic)
    for name, size in _shapes(config, shape, task).items():
        if folded and name.endswith((".w", ".b")):
            weight = torch.ones(size) if name.endswith(".w") else torch.zeros(size)
        else:
            weight = _take(left, name, size, classic)
        if name.endswith("_Q"):
            weight = _scaled(weight, number(config, "attn_scale"))
        if name.endswith(("_Q", "_K")) and adjacent:
            weight = weight.unflatten(-1, (-1, 2)).mT.flatten(-2)
        if name.endswith(("_K", "_V")):
            weight = weight.repeat_interleave(shape.heads // len(weight), 0)
        if ".attn.b_" not in name or shape.attention_bias or weight.any():
            weights[name] = _copy(weight)
    if left:
        raise GatescopeError(f"the tensor {min(left)} is no part of the config's model")
    return weights


def read_tensors(path: Path) -> Weights:
    try:
        # From bytes: `load_file` can turn a Ctrl-C into a ValueError, and NumPy has no bfloat16.
        return safetensors.torch.load(path.read_bytes())
    except (safetensors.SafetensorError, OSError, KeyError) as error:
        raise GatescopeError(
            f"{path.name} is damaged or not a safetensors file ({error}): save it again"
        ) from None


def _shapes(config: Config, shape: Transformer, task: Task) -> dict[str, tuple[int, ...]]:
    """The classic name and shape of every weight that TransformerLens has for this config."""
    groups = config.get("n_key_value_heads") or shape.heads
    check_count("the config's n_key_value_heads", groups, 1, shape.heads)
    if shape.heads % groups:
        raise GatescopeError(f"{shape.heads} heads cannot share {groups} keys and values evenly")
    width, tokens, outputs = shape.d_model, config["d_vocab"], config.get("d_vocab_out", -1)
    outputs = tokens if outputs == -1 else int(outputs)
    # A subclass may have more weights, which the forward pass that is exported does not read.
    shapes = Transformer.shapes(shape, task) | Transformer.optional_shapes(shape)
    shapes.pop("embed.W_start", None)
    shapes["embed.W_E"] = tokens, width
    shapes |= {"unembed.W_U": (width, outputs), "unembed.b_U": (outputs,)}
    if shape.positions != "rotary":
        shapes[POSITIONS] = config["n_ctx"], width
    shared = [name for name in shapes if name.endswith(("_K", "_V"))]
    return shapes | {name: (groups, *shapes[name][1:]) for name in shared}


def _bridge_name(name: str) -> str:
    """As in attn.W_Q to attn.q.weight, mlp.b_in to mlp.in.bias, and embed.W_E to embed.weight."""
    module, _, kind = name.rpartition(".")
    if module.endswith(("attn", "mlp")):
        module += f".{kind[2:].lower()}"
    return f"{module}.bias" if kind.startswith("b") else f"{module}.weight"


def _bridge_layout(name: str, weight: Tensor) -> Tensor:
    """A weight as an nn.Linear keeps it: outputs by inputs, with the heads side by side."""
    if name.endswith(_OF_HEADS):
        return weight.mT.flatten(0, 1)
    if name.endswith(_TRANSPOSED):
        return weight.flatten(0, -2).T
    return weight.flatten() if ".b_" in name else weight


def _take(left: Weights, name: str, size: tuple[int, ...], classic: bool) -> Tensor:
    """Removes a weight from those `left`, and gives it in our layout. A missing bias is zero."""
    module, _, kind = name.rpartition(".")
    if classic:
        shared = f"{module}._{kind}"  # as keys and values are named where heads share them
        theirs, wanted = shared if shared in left else name, size
    else:
        theirs = _bridge_name(name)
        wanted = tuple(_bridge_layout(name, torch.empty(()).expand(size)).shape)
    if theirs not in left and kind.startswith("b"):
        return torch.zeros(size)
    if theirs not in left:
        raise GatescopeError(f"the tensor {theirs} is missing")
    tensor = left.pop(theirs)
    if tuple(tensor.shape) != wanted:
        raise GatescopeError(f"the tensor {theirs} has shape {tuple(tensor.shape)}, not {wanted}")
    if not tensor.is_floating_point():
        raise GatescopeError(f"the tensor {theirs} is {tensor.dtype}, not floating point")
    tensor = tensor.detach().to("cpu", torch.float32)
    if not tensor.isfinite().all():
        raise GatescopeError(f"the tensor {theirs} holds values that are not finite")
    if classic:
        return tensor
    if kind in _OF_HEADS:
        return tensor.unflatten(0, (size[0], -1)).mT
    return (tensor.T if kind in _TRANSPOSED else tensor).reshape(size)


def _scaled(queries: Tensor, scale: float) -> Tensor:
    """Folds the config's attn_scale, if it has one, into a weight of the queries."""
    if scale > 0:
        queries = queries * (math.sqrt(queries.shape[-1]) / scale)
    if not queries.isfinite().all():
        raise GatescopeError(
            f"the config's attn_scale, {scale:g}, makes the queries too large for float32: it is "
            "usually the square root of d_head"
        )
    return queries


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)
