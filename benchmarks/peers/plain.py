"""The peer: plain PyTorch, well written. Keep it fixed, so that ratios stay comparable.

It has one fused QKV matrix, takes every position through both layers, and unembeds at the scored
positions only.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, scaled_dot_product_attention

from benchmarks.peers.learner import scored_positions
from gatescope.models import TransformerModel


class Attention(nn.Module):
    def __init__(self, model: TransformerModel, layer: int, fused: bool) -> None:
        super().__init__()
        self.heads, self.fused = model.architecture.heads, fused
        sides = torch.stack([model.weight(layer, f"W_{side}") for side in "QKV"])
        self.qkv = nn.Parameter(sides.permute(2, 0, 1, 3).flatten(1).contiguous())
        self.out = nn.Parameter(model.weight(layer, "W_O").flatten(0, 1).clone())
        length = model.task.context - 1
        self.future = torch.full((length, length), -math.inf).triu(1)

    def forward(self, residual: Tensor) -> Tensor:
        projected = (residual @ self.qkv).unflatten(2, (3, self.heads, -1))
        q, k, v = (side.transpose(1, 2) for side in projected.unbind(2))
        if self.fused:
            mixed = scaled_dot_product_attention(q, k, v, is_causal=True)
        else:
            mixed = (q * q.shape[-1] ** -0.5 @ k.mT + self.future).softmax(-1) @ v
        return residual + mixed.transpose(1, 2).flatten(2) @ self.out


class Plain(nn.Module):
    def __init__(self, model: TransformerModel, *, fused: bool) -> None:
        super().__init__()
        self.scored = scored_positions(model.task)
        self.embed, self.position, self.unembed, self.bias = (
            nn.Parameter(model.weights[name].clone())
            for name in ("embed.W_E", "pos_embed.W_pos", "unembed.W_U", "unembed.b_U")
        )
        self.layers = nn.Sequential(*(Attention(model, layer, fused) for layer in range(2)))

    def forward(self, tokens: Tensor) -> Tensor:
        residual = embedding(tokens, self.embed) + self.position[: tokens.shape[1]]
        return self.layers(residual)[:, self.scored] @ self.unembed + self.bias
