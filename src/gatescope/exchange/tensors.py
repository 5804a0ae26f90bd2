"""Weights between our layout and that of a TransformerBridge's state dict."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from gatescope.errors import GatescopeError
from gatescope.exchange.config import Config, number
from gatescope.models import Transformer, TransformerModel, Weights
from gatescope.settings import check_count


def state_of(model: TransformerModel) -> Weights:
    weights = model.weights
    state = {
        "embed.weight": weights["embed.W_E"],
        "pos_embed.weight": weights["pos_embed.W_pos"],
        "unembed.weight": weights["unembed.W_U"].T,
        "unembed.bias": weights["unembed.b_U"],
    }
    for layer in range(model.architecture.layers):
        for side in "QKVO":
            weight, name = model.weight(layer, f"W_{side}"), f"blocks.{layer}.attn.{side.lower()}"
            matrix = weight.flatten(0, 1).T if side == "O" else weight.mT.flatten(0, 1)
            state[f"{name}.weight"] = matrix
            state[f"{name}.bias"] = model.bias(layer, side).flatten().expand(len(matrix))
    return {name: _copy(tensor) for name, tensor in state.items()}


def weights_of(state: Mapping[str, Tensor], config: Config, shape: Transformer) -> Weights:
    """From a bridge's tensors, or from those of the HookedTransformer of earlier versions."""
    reader = _Reader(state)
    classic, width = "embed.W_E" in state, shape.d_model
    tokens = config.get("d_vocab")
    check_count("the config's d_vocab", tokens, 1, 2**31)
    assert isinstance(tokens, int)
    if config.get("d_vocab_out", -1) not in (-1, tokens):
        raise GatescopeError(
            "gatescope's Transformer cannot represent outputs that are not its input tokens "
            f"(d_vocab_out is {config['d_vocab_out']!r}, and d_vocab {tokens})"
        )
    weights = {
        "embed.W_E": reader.take("embed.W_E" if classic else "embed.weight", tokens, width),
        "pos_embed.W_pos": reader.take(
            "pos_embed.W_pos" if classic else "pos_embed.weight", config["n_ctx"], width
        ),
        "unembed.W_U": reader.take("unembed.W_U", width, tokens)
        if classic
        else reader.take("unembed.weight", tokens, width).T,
        "unembed.b_U": reader.bias("unembed.b_U" if classic else "unembed.bias", tokens),
    }
    groups = config.get("n_key_value_heads") or shape.heads
    check_count("the config's n_key_value_heads", groups, 1, shape.heads)
    if shape.heads % groups:
        raise GatescopeError(f"{shape.heads} heads cannot share {groups} keys and values evenly")
    scale = number(config, "attn_scale")
    for layer in range(shape.layers):
        block = f"blocks.{layer}.attn."
        for side in "QKVO":
            heads = groups if side in "KV" else shape.heads
            read = _classic_projection if classic else _bridge_projection
            pair = read(reader, block, side, heads, shape)
            for kind, tensor in zip("Wb", pair, strict=True):
                if side == "Q" and scale > 0:
                    tensor = tensor * (math.sqrt(shape.d_head) / scale)
                    if not tensor.isfinite().all():
                        raise GatescopeError(
                            f"the config's attn_scale, {scale:g}, makes the queries too large for "
                            f"float32: it is usually the square root of d_head"
                        )
                if kind == "W" or tensor.any():
                    weights[f"{block}{kind}_{side}"] = tensor.repeat_interleave(
                        shape.heads // heads, 0
                    )
        reader.pass_over(f"{block}mask", f"{block}IGNORE")
    reader.finish()
    return {name: _copy(tensor) for name, tensor in weights.items()}


class _Reader:
    """Takes each tensor once, so that none is silently left out."""

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        self.left = dict(state)

    def take(self, name: str, *shape: int) -> Tensor:
        if name not in self.left:
            raise GatescopeError(f"the tensor {name} is missing")
        tensor = self.left.pop(name)
        if tuple(tensor.shape) != shape:
            raise GatescopeError(f"the tensor {name} has shape {tuple(tensor.shape)}, not {shape}")
        if not tensor.is_floating_point():
            raise GatescopeError(f"the tensor {name} is {tensor.dtype}, not floating point")
        tensor = tensor.detach().to("cpu", torch.float32)
        if not tensor.isfinite().all():
            raise GatescopeError(f"the tensor {name} holds values that are not finite")
        return tensor

    def bias(self, name: str, *shape: int) -> Tensor:
        return self.take(name, *shape) if name in self.left else torch.zeros(shape)

    def pass_over(self, *names: str) -> None:
        for name in names:
            self.left.pop(name, None)

    def finish(self) -> None:
        if self.left:
            raise GatescopeError(f"the tensor {min(self.left)} is no part of the config's model")


def _bridge_projection(
    reader: _Reader, block: str, side: str, heads: int, shape: Transformer
) -> tuple[Tensor, Tensor]:
    name, inner, width = block + side.lower(), heads * shape.d_head, shape.d_model
    if side == "O":
        weight = reader.take(f"{name}.weight", width, inner).T.unflatten(0, (heads, -1))
        return weight, reader.bias(f"{name}.bias", width)
    weight = reader.take(f"{name}.weight", inner, width).unflatten(0, (heads, -1)).mT
    return weight, reader.bias(f"{name}.bias", inner).unflatten(0, (heads, -1))


def _classic_projection(
    reader: _Reader, block: str, side: str, heads: int, shape: Transformer
) -> tuple[Tensor, Tensor]:
    if side == "O":
        weight = reader.take(f"{block}W_O", heads, shape.d_head, shape.d_model)
        return weight, reader.bias(f"{block}b_O", shape.d_model)
    if side in "KV" and f"{block}_W_{side}" in reader.left:  # as they are named when shared
        block += "_"
    weight = reader.take(f"{block}W_{side}", heads, shape.d_model, shape.d_head)
    return weight, reader.bias(f"{block}b_{side}", heads, shape.d_head)


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)
