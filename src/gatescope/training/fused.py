"""The Transformer's loss on a CPU, with no more work than it needs.

It computes what `TransformerModel.run` does, but through PyTorch's fused attention, and its last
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
    """Attention biases are never trained.

    A GPU's fused attention may sum in another order each time, so that a seed would fix nothing.
    """
    return (
        model.device.type == "cpu"
        and not model.unlike_plain()
        and not any(".attn.b_" in name for name in model.weights)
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
    weights, last, length = model.weights, model.architecture.layers - 1, tokens.shape[1]
    residual = torch.embedding(weights["embed.W_E"], tokens) + weights["pos_embed.W_pos"][:length]
    for layer in range(last):
        residual = _layer(model, layer, residual, residual, None)
    seen = torch.arange(length) <= asked[:, None]
    residual = _layer(model, last, residual.index_select(1, asked), residual, seen)
    return residual @ weights["unembed.W_U"] + weights["unembed.b_U"]


def _layer(
    model: TransformerModel, layer: int, asking: Tensor, residual: Tensor, seen: Tensor | None
) -> Float[Tensor, "batch at d_model"]:
    """The stream after a layer, at the positions `asking`. With no `seen`, those are all."""

    def project(stream: Tensor, side: str) -> Float[Tensor, "batch head position d_head"]:
        weight = model.weight(layer, f"W_{side}").transpose(0, 1)
        return (stream @ weight.flatten(1)).unflatten(2, weight.shape[1:]).transpose(1, 2)

    q, k, v = project(asking, "Q"), project(residual, "K"), project(residual, "V")
    mixed = scaled_dot_product_attention(q, k, v, seen, is_causal=seen is None)
    return asking + mixed.transpose(1, 2).flatten(2) @ model.weight(layer, "W_O").flatten(0, 1)
