"""PyTorch specialised to the task: the table algebra, with autograd for the backward pass.

A row is a (position, token) pair that can occur. In PyTorch it is slow to gather single entries of
a rows-by-rows table. But a key or a value is a position plus a token, so a query looks up whole
table rows for each, and the rest is matrix products.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, one_hot

from benchmarks.peers.learner import scored_positions
from gatescope.models import TransformerModel


class Specialised(nn.Module):
    def __init__(self, model: TransformerModel) -> None:
        super().__init__()
        self.scored, self.heads = scored_positions(model.task), model.architecture.heads
        self.scale = model.architecture.d_head**-0.5
        self.embed, self.position, self.unembed, self.bias = (
            nn.Parameter(model.weights[name].clone())
            for name in ("embed.W_E", "pos_embed.W_pos", "unembed.W_U", "unembed.b_U")
        )
        self.first, self.second = (
            nn.ParameterList(model.weight(layer, f"W_{side}").clone() for side in "QKVO")
            for layer in range(2)
        )
        allowed = torch.as_tensor(model.task.allowed[:-1])
        self.row_position, self.row_token = allowed.nonzero().T.contiguous()
        self.row_of = allowed.flatten().cumsum(0) - 1
        self.offsets = torch.arange(len(allowed)) * allowed.shape[1]
        self.future = torch.full((len(allowed), len(allowed)), -math.inf).triu(1)

    def forward(self, tokens: Tensor) -> Tensor:
        rows = self.row_of[tokens + self.offsets]
        table = embedding(self.row_token, self.embed) + embedding(self.row_position, self.position)
        shown = one_hot(tokens, len(self.embed)).float()
        return self._layer1(self._layer0(table, rows, shown))

    def _layer0(self, table: Tensor, rows: Tensor, shown: Tensor) -> Tensor:
        """The residual stream after layer 0."""
        w_q, w_k, w_v, w_o = self.first
        batch, length, vocabulary = shown.shape
        position = self.position[:length]
        probes = (table @ w_q * self.scale @ w_k.mT).transpose(0, 1)
        on_positions = probes @ position.T + self.future[self.row_position, None]
        pattern = torch.baddbmm(
            embedding(rows, on_positions.flatten(1)).view(batch, -1, length),
            embedding(rows, (probes @ self.embed.T).flatten(1)).view(batch, -1, vocabulary),
            shown.mT,
        ).softmax(-1)
        residual = embedding(rows.flatten(), table)
        for mix, inputs in (pattern, position), (pattern @ shown, self.embed):
            outputs = (inputs @ w_v @ w_o).flatten(0, 1)
            residual = torch.addmm(residual, mix.view(batch * length, -1), outputs)
        return residual.view(batch, length, -1)

    def _layer1(self, residual: Tensor) -> Tensor:
        """The logits. Keys and values are never formed: the few queries meet the residual."""
        w_q, w_k, w_v, w_o = self.second
        batch, _, width = residual.shape
        asked = residual[:, self.scored].contiguous()
        probes = asked @ (w_q * self.scale @ w_k.mT).transpose(0, 1).flatten(1)
        future = self.future[self.scored].repeat_interleave(self.heads, 0)
        attention = torch.baddbmm(future, probes.view(batch, -1, width), residual.mT).softmax(-1)
        mixed = (attention @ residual).view(batch, -1, self.heads * width)
        return mixed @ (w_v @ w_o @ self.unembed).flatten(0, 1) + asked @ self.unembed + self.bias
