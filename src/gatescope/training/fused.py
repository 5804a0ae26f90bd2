"""The Transformer's loss on a CPU, with no more work than it needs.

It computes what the model's `run` does, but through PyTorch's fused attention, and its last
layer asks only from the positions that are scored.
"""

from collections.abc import Iterator
from typing import TypeGuard

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

from gatescope.models import Subject, TransformerModel
from gatescope.training.memory import sequences_at_once

# A whole batch's activations leave the cache. Worse, the allocator may hand them back to the
# system after each step, and then every page of the next step is a fault.
_TOKENS_AT_ONCE = 3072


def fused_fits(model: Subject) -> TypeGuard[TransformerModel]:
    """Only the setting `attention_bias` gives it biases: those of a file or a subclass do not.

    A GPU's fused attention may sum in another order each time, so that a seed would fix nothing.
    """
    return (
        model.device.type == "cpu"
        and type(model) is TransformerModel
        and (model.architecture.attention_bias or not any(".attn.b_" in n for n in model.weights))
    )


def loss_in_parts(
    model: TransformerModel,
    tokens: Int[Tensor, "batch position"],
    labels: Int[Tensor, "batch position"],
) -> Iterator[Float[Tensor, ""]]:
    """Terms that sum to the batch's loss, each from a few sequences."""
    scored = labels >= 0
    asked, count = scored.any(0).nonzero()[:, 0], scored.sum().clamp(min=1)
    size = max(_TOKENS_AT_ONCE // tokens.shape[1], 1)
    size = min(size, sequences_at_once(model.architecture, model.task, "cpu"))
    for part, answers in zip(tokens.split(size), labels[:, asked].split(size), strict=True):
        logits = _logits(model, part, asked).flatten(0, 1)
        yield cross_entropy(logits, answers.flatten(), ignore_index=-1, reduction="sum") / count


def _logits(
    model: TransformerModel, tokens: Int[Tensor, "batch position"], asked: Int[Tensor, " at"]
) -> Float[Tensor, "batch at vocabulary"]:
    residual, last = model.embedded(tokens), model.architecture.layers - 1
    for layer in range(last):
        residual = _layer(model, layer, residual, None)
    return model.unembedded(_layer(model, last, residual, asked + model.architecture.start_token))


def _layer(
    model: TransformerModel, layer: int, residual: Tensor, asked: Tensor | None
) -> Float[Tensor, "batch at d_model"]:
    """The stream after a layer, at the positions `asked` or at all."""

    def project(stream: Tensor, side: str) -> Float[Tensor, "batch head position d_head"]:
        weight = model.weight(layer, f"W_{side}").transpose(0, 1)
        heads = (stream @ weight.flatten(1)).unflatten(2, weight.shape[1:])
        return (heads + model.bias(layer, side) if biased else heads).transpose(1, 2)

    biased = model.architecture.attention_bias
    normed = model.normed(residual, f"blocks.{layer}.ln1")
    asking, seen = normed, None
    if asked is not None:
        seen = torch.arange(residual.shape[1]) <= asked[:, None]
        residual = residual.index_select(1, asked)
        asking = model.normed(residual, f"blocks.{layer}.ln1")
    q, k = model.turned(project(asking, "Q"), asked), model.turned(project(normed, "K"))
    mixed = scaled_dot_product_attention(q, k, project(normed, "V"), seen, is_causal=seen is None)
    w_o = model.weight(layer, "W_O").flatten(0, 1)
    residual = residual + mixed.transpose(1, 2).flatten(2) @ w_o
    residual = residual + model.bias(layer, "O") if biased else residual
    return residual + model.mlp(residual, layer) if model.architecture.d_mlp else residual
