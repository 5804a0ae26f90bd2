"""PyTorch specialised to the task: the table algebra, with autograd for the backward pass.

A row is a (position, token) pair that can occur. The residual after layer 0 is a sum of blocks:
the row's own embedding, and for each head a mix of that head's output table.

Letters: b sequence, q scored position, h head, n block, r row, d model, e head width, v token.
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
        pattern = self._layer0(table, tokens, rows)
        blocks = torch.cat([table[None], table @ self.first[2] @ self.first[3]])
        return self._layer1(blocks, pattern, rows)

    def _layer0(self, table: Tensor, tokens: Tensor, rows: Tensor) -> Tensor:
        """Patterns, as [sequence, query, head, key].

        In PyTorch, gathering single scores is slow. A key is a position plus a token, so each
        query looks up two whole table rows instead.
        """
        (batch, length), vocabulary = tokens.shape, len(self.embed)
        probes = (table @ self.first[0] * self.scale @ self.first[1].mT).transpose(0, 1)
        on_positions = probes @ self.position[:length].T + self.future[self.row_position, None]
        scores = torch.baddbmm(
            embedding(rows, on_positions.flatten(1)).view(batch, -1, length),
            embedding(rows, (probes @ self.embed.T).flatten(1)).view(batch, -1, vocabulary),
            one_hot(tokens, vocabulary).float().mT,
        )
        return scores.softmax(-1).view(batch, length, self.heads, length)

    def _layer1(self, blocks: Tensor, pattern: Tensor, rows: Tensor) -> Tensor:
        w_q, w_k, w_v, w_o = self.second
        (batch, length), (count, row_count, _) = rows.shape, blocks.shape
        asked, index = pattern[:, self.scored], rows[:, None, None]
        by_row = asked.new_zeros((*asked.shape[:3], row_count))
        by_row = by_row.scatter(3, index.expand_as(asked), asked)
        residual = embedding(rows[:, self.scored], blocks[0])
        residual = residual + by_row.flatten(2) @ blocks[1:].flatten(0, 1)

        # Keys are never formed: queries meet the key tables, and the pattern mixes those numbers.
        queries = torch.einsum("bqd,hde->bhqe", residual, w_q * self.scale)
        dots = torch.einsum("bhqe,hnre->bhqnr", queries, blocks @ w_k[:, None])
        dots = dots.gather(4, index[:, None].expand(*dots.shape[:4], -1)).flatten(1, 2)
        own, mixed = dots.flatten(2).split([length, (count - 1) * length], 2)
        future = self.future[self.scored].repeat(self.heads, 1)
        attention = torch.baddbmm(own + future, mixed, pattern.flatten(2).mT).softmax(-1)

        weights = torch.cat([attention, attention @ pattern.flatten(2)], 2)
        to_logits = torch.einsum("nrd,hdv->rhnv", blocks, w_v @ w_o @ self.unembed)
        values = embedding(rows, to_logits.flatten(1)).unflatten(2, to_logits.shape[1:])
        values = values.permute(0, 2, 3, 1, 4).flatten(2, 3)
        read = (weights.view(batch, self.heads, -1, count * length) @ values).sum(1)
        return read + residual @ self.unembed + self.bias
