"""Where each family of Hugging Face models keeps the weights that the decoder needs."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from gatescope.errors import GatescopeError
from gatescope.extras import lens_module
from gatescope.language.decoder import Pretrained
from gatescope.models import Weights

Reading = tuple[dict[str, Any], Weights]


def _gpt2(body: Any, config: Any) -> Reading:
    weights = {"positions": body.wpe.weight} | _parameters("", {"norm": body.ln_f})
    for layer, block in enumerate(body.h):
        attention, mlp = block.attn, block.mlp
        parts = {"qkv": attention.c_attn, "o": attention.c_proj, "in": mlp.c_fc, "out": mlp.c_proj}
        for name, part in parts.items():  # these store their matrices transposed
            weights |= {f"{layer}.{name}.weight": part.weight.T, f"{layer}.{name}.bias": part.bias}
        weights |= _parameters(f"{layer}.", {"norm1": block.ln_1, "norm2": block.ln_2})
        _split_qkv(weights, layer, 1)
    scale = (config.n_embd // config.n_head) ** -0.5 if config.scale_attn_weights else 1.0
    by_depth = config.scale_attn_by_inverse_layer_idx
    return {
        "eps": config.layer_norm_epsilon,
        "activation": config.activation_function,
        "scales": tuple(scale / (1 + layer * by_depth) for layer in range(config.n_layer)),
    }, weights


def _gpt_neox(body: Any, config: Any) -> Reading:
    weights = _parameters("", {"norm": body.final_layer_norm})
    for layer, block in enumerate(body.layers):
        parts = {
            "norm1": block.input_layernorm,
            "qkv": block.attention.query_key_value,
            "o": block.attention.dense,
            "norm2": block.post_attention_layernorm,
            "in": block.mlp.dense_h_to_4h,
            "out": block.mlp.dense_4h_to_h,
        }
        weights |= _parameters(f"{layer}.", parts)
        _split_qkv(weights, layer, config.num_attention_heads)
    settings = {"eps": config.layer_norm_eps, "activation": config.hidden_act}
    return settings | {"parallel": config.use_parallel_residual}, weights


def _llama(body: Any, config: Any) -> Reading:
    weights = _parameters("", {"norm": body.norm})
    for layer, block in enumerate(body.layers):
        attention = dict(block.self_attn.named_children())
        parts = {name.removesuffix("_proj"): part for name, part in attention.items()} | {
            "norm1": block.input_layernorm,
            "norm2": block.post_attention_layernorm,
            "in": block.mlp.gate_proj,
            "gated": block.mlp.up_proj,
            "out": block.mlp.down_proj,
        }
        weights |= _parameters(f"{layer}.", parts)
    return {"eps": config.rms_norm_eps, "activation": config.hidden_act, "rms_norm": True}, weights


FAMILIES: Mapping[str, Callable[[Any, Any], Reading]] = {
    "gpt2": _gpt2,
    "gpt_neox": _gpt_neox,
    **dict.fromkeys(["llama", "ministral", "mistral", "qwen2", "qwen3"], _llama),
}


def check_family(name: str, config: Mapping[str, Any]) -> None:
    family = config.get("model_type")
    if not isinstance(family, str) or family not in FAMILIES:
        raise GatescopeError(
            f"{name} is of the family {family!r}, which gatescope cannot run: "
            f"choose a model of {', '.join(FAMILIES)}"
        )
    if config.get("quantization_config"):
        raise GatescopeError(f"{name} is quantised: choose the model that it was made from")


def read_network(name: str, network: Any) -> tuple[Pretrained, Weights]:
    """Views of the network's own weights where those are float32 or wider, or else copies."""
    config, body = network.config, network.base_model
    settings, weights = FAMILIES[config.model_type](body, config)
    weights["embed"] = network.get_input_embeddings().weight
    weights["unembed"] = network.get_output_embeddings().weight
    if rotary := getattr(body, "rotary_emb", None):
        if rotary.rope_type in ("dynamic", "longrope"):
            raise GatescopeError(
                f"{name} has {rotary.rope_type} rotary positions, which change with a prompt's "
                "length: choose a model with fixed ones"
            )
        weights["frequencies"] = rotary.inv_freq
        settings["rotary_scale"] = float(rotary.attention_scaling)
    layers, heads, width = config.num_hidden_layers, config.num_attention_heads, config.hidden_size
    d_head = getattr(config, "head_dim", None) or width // heads
    # Within its sliding window, a model attends as any other does.
    context = min(config.max_position_embeddings, getattr(config, "sliding_window", 0) or 2**31)
    settings["activation"] = lens_module("transformers.activations").ACT2FN[settings["activation"]]
    settings.setdefault("scales", (d_head**-0.5,) * layers)
    dtype = torch.promote_types(weights["embed"].dtype, torch.float32)
    weights = {key: weight.detach().to(dtype) for key, weight in weights.items()}
    return Pretrained(name, layers, heads, width, d_head, context, **settings), weights


def _parameters(prefix: str, parts: Mapping[str, Any]) -> Weights:
    """The weights and biases of these modules, under the decoder's names."""
    return {
        f"{prefix}{name}.{kind}": tensor
        for name, part in parts.items()
        for kind in ("weight", "bias")
        if (tensor := getattr(part, kind, None)) is not None
    }


def _split_qkv(weights: Weights, layer: int, runs: int) -> None:
    """Splits a joint projection, whose rows are `runs` runs of queries, keys and values."""
    for kind in "weight", "bias":
        if (joint := weights.pop(f"{layer}.qkv.{kind}", None)) is not None:
            sides = joint.unflatten(0, (runs, 3, -1)).unbind(1)
            for side, tensor in zip("qkv", sides, strict=True):
                weights[f"{layer}.{side}.{kind}"] = tensor.flatten(0, 1)
