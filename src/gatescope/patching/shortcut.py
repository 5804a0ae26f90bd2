"""Exact patches into a two-layer Transformer's last layer, computing only what they change.

Layer 0 comes from tables, and for a corrupt sequence only at the patched tokens between its first
edit and the query. Layer 1 matters at the query alone, and a patch changes a few of its terms. Its
values are never formed: the stream itself is mixed.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag

from gatescope.models import Subject, Transformer, TransformerModel
from gatescope.models.devices import as_ids
from gatescope.patching.paths import Leg
from gatescope.patching.plain import Answers, batches
from gatescope.tasks.machine import NOTHING

Heard = Sequence[np.ndarray]  # the sequences that make the queries, the keys and the values
Sends = Sequence[bool]  # by head


def shortcut_fits(model: Subject, legs: Sequence[Leg], attention: bool = False) -> bool:
    """Layer 0 may receive too, in all its heads, if there is one leg and no attention."""
    early = [name for leg in legs for name in leg.receivers if name.startswith("L0")]
    architecture, sides = cast(Transformer, model.architecture), {name[-1] for name in early}
    return (
        not model.unlike_plain()
        and architecture.layers == 2
        and not any(name.startswith("L1") for leg in legs for name in leg.senders)
        and not (early and (attention or len(legs) > 1))
        and len(early) == architecture.heads * len(sides)
    )


class FirstLayer:
    """Layer 0, from tables, for sequences of `length` tokens. Key biases cancel, and are left out.

    It sees a sum of two rows, one for the position and one for the token. So its scores are
    look-ups in a table over these *features*, and its output at any one position is cheap.
    """

    def __init__(self, model: TransformerModel, length: int, scores_at_once: int) -> None:
        self.length, self.tokens_at_once = length, max(scores_at_once // length, 1)
        self.embedding = model.weights["embed.W_E"]
        self.ids = partial(as_ids, device=model.device)
        positions = model.weights["pos_embed.W_pos"][:length]
        features = torch.cat([positions, self.embedding])
        queries, keys, values = (features @ model.weight(0, f"W_{side}") for side in "QKV")
        # Every input has exactly one position, so the positions' rows can carry the biases.
        queries[:, :length] += model.bias(0, "Q")[:, None]
        values[:, :length] += model.bias(0, "V")[:, None]
        queries /= math.sqrt(model.architecture.d_head)
        self.inputs = torch.cat([queries, keys], 2)
        self.outputs = values @ model.weight(0, "W_O")
        self.from_position = positions + model.bias(0, "O")
        self.future = keys.new_full((length, length), -math.inf).triu(1)
        by_query = (queries @ keys.mT).transpose(0, 1)
        by_query[:length, :, :length] += self.future[:, None]
        self.on_positions = by_query[:, :, :length].contiguous()
        self.on_tokens = by_query[:, :, length:].contiguous()

    def write(self, tokens: Int[Tensor, "batch key"], residual: Tensor) -> None:
        """Fill `residual` with the stream after this layer."""
        torch.index_select(self.embedding, 0, tokens.flatten(), out=residual.flatten(0, 1))
        residual += self.from_position
        for head, outputs in enumerate(self.outputs):
            residual.baddbmm_(self._scores(head, tokens).softmax(-1), self._rows(outputs, tokens))

    def _scores(self, head: int, tokens: Tensor) -> Float[Tensor, "batch query key"]:
        if self.inputs.shape[2] <= self.length:  # narrow heads multiply faster than tables gather
            queries, keys = self._rows(self.inputs[head], tokens).chunk(2, 2)
            return torch.baddbmm(self.future, queries, keys.mT)
        scores = self._rows(self.on_positions[:, head], tokens)
        on_tokens = self._rows(self.on_tokens[:, head], tokens)
        return scores.add_(on_tokens.gather(2, tokens[:, None].expand_as(scores)))

    def patterns(self, keys: Tensor, position: np.ndarray, token: np.ndarray) -> Tensor:
        """From each token at its position, by head and key. Later `keys` may be left off."""
        features = self.ids(np.column_stack([position, token.astype(int) + self.length]))
        scores, on_tokens = (
            embedding_bag(features, table.flatten(1), mode="sum").view(-1, *table.shape[1:])
            for table in (self.on_positions[:, :, : keys.shape[1]], self.on_tokens)
        )
        scores += on_tokens.gather(2, keys[:, None].expand_as(scores))
        return torch.softmax(scores, -1, out=scores)

    def residual_at(
        self, tokens: np.ndarray, heard: Heard, row: np.ndarray, at: np.ndarray, sends: Sends
    ) -> Float[Tensor, "token d_model"]:
        """The stream at single tokens, in rising order of position, from the heads that send."""
        residual = torch.embedding(self.embedding, self.ids(tokens[row, at]))
        residual += torch.embedding(self.from_position, self.ids(at))
        outputs = self.outputs * self.outputs.new_tensor(sends)[:, None, None]
        for first in range(0, len(row) if any(sends) else 0, self.tokens_at_once):
            some = slice(first, first + self.tokens_at_once)
            seen = min(at[some][-1] // 16 * 16 + 16, self.length)  # whole vectors are fastest
            keys = values = self.ids(heard[1].take(row[some], 0)[:, :seen])
            if heard[2] is not heard[1]:
                values = self.ids(heard[2].take(row[some], 0)[:, :seen])
            patterns = self.patterns(keys, at[some], heard[0][row[some], at[some]])
            per_token = patterns.new_zeros(*patterns.shape[:2], len(self.embedding))
            per_token.scatter_add_(2, values[:, None].expand_as(patterns), patterns)
            residual[some].addmm_(patterns.flatten(1), outputs[:, :seen].flatten(0, 1))
            residual[some].addmm_(per_token.flatten(1), outputs[:, self.length :].flatten(0, 1))
        return residual

    def _rows(self, table: Float[Tensor, "feature column"], tokens: Tensor) -> Tensor:
        """Each token's row plus its position's."""
        return torch.embedding(table[self.length :], tokens).add_(table[: self.length])


class Gains(NamedTuple):
    """What the receivers gain, at the tokens where that can matter."""

    receivers: frozenset[str]
    target: Int[Tensor, " token"]
    position: Int[Tensor, " token"]
    gain: Float[Tensor, "token d_model"]


class ShortcutRun:
    """Stands in for `PlainRun`, but runs a sequence only when it is first asked about.

    Clean answers are kept. Key biases are left out, since they cancel in the softmax.
    """

    def __init__(
        self, model: TransformerModel, tokens: np.ndarray, attention: bool, scores_at_once: int
    ) -> None:
        self.model, self.tokens, self.attention = model, tokens, attention
        self.first = FirstLayer(model, tokens.shape[1], scores_at_once)
        self.ids, self.unembedding = self.first.ids, model.weights["unembed.W_U"]
        scale, w_o = 1 / math.sqrt(model.architecture.d_head), model.weight(1, "W_O")
        self.w_q, self.b_q = model.weight(1, "W_Q") * scale, model.bias(1, "Q") * scale
        self.w_k = model.weight(1, "W_K").mT.contiguous()
        self.value_to_logits = (model.weight(1, "W_V") @ (w_o @ self.unembedding)).flatten(0, 1)
        constant = (model.bias(1, "V")[:, :, None] * w_o).sum((0, 1)) + model.bias(1, "O")
        self.constant_logits = constant @ self.unembedding + model.weights["unembed.b_U"]
        self.residual = w_o.new_empty(*tokens.shape, model.architecture.d_model)
        self.keys = w_o.new_empty(len(tokens), *self.w_k.shape[:2], tokens.shape[1])
        self.logits = w_o.new_empty(0, len(self.constant_logits))
        # Rows are filled in the order of asking, since writing to scattered ones is slow.
        self.stream_row = np.full(len(tokens), NOTHING)
        self.logits_row = np.full(tokens.shape, NOTHING)
        self.patched: object = None
        self.at_once = scores_at_once // (self.first.future.numel() + self.residual[0].numel())

    @torch.inference_mode()
    def read(self, sequence: np.ndarray, query: np.ndarray) -> Answers:
        if self.attention:
            return self.patch(sequence, query, self.tokens[:0], [])
        if len(new := np.flatnonzero(self.logits_row[sequence, query] == NOTHING)):
            logits = self.patch(sequence[new], query[new], self.tokens[:0], []).logits
            self.logits_row[sequence[new], query[new]] = len(self.logits) + np.arange(len(new))
            self.logits = torch.cat([self.logits, logits])
        rows = self.ids(self.logits_row[sequence, query])
        return Answers(self.logits.index_select(0, rows), None)

    @torch.inference_mode()
    def patch(
        self, sequence: np.ndarray, query: np.ndarray, source: np.ndarray, legs: Sequence[Leg]
    ) -> Answers:
        for new in batches(np.unique(sequence[self.stream_row[sequence] == NOTHING]), self.at_once):
            self._run_clean(new)
        gains = [each for leg in legs for each in self._along(leg, sequence, query, source)]
        rows = self.ids(self.stream_row[sequence])
        logits, pattern = self._last_layer(rows, self.ids(query), gains)
        if not self.attention:
            return Answers(logits, None)
        keys, own = self.ids(self.tokens[sequence]), self.tokens[sequence, query]
        return Answers(logits, torch.cat([self.first.patterns(keys, query, own), pattern], 1))

    def _run_clean(self, sequences: np.ndarray) -> None:
        """Keep their streams after layer 0, and layer 1's keys."""
        first = self.stream_row.max() + 1
        rows = slice(first, first + len(sequences))
        self.stream_row[sequences] = np.arange(rows.start, rows.stop)
        self.first.write(self.ids(self.tokens[sequences]), self.residual[rows])
        w_k = self.w_k.flatten(0, 1).expand(len(sequences), -1, -1)
        torch.bmm(w_k, self.residual[rows].mT, out=self.keys[rows].flatten(1, 2))

    def _last_layer(self, rows: Tensor, query: Tensor, gains: list[Gains]) -> list[Tensor]:
        at_query = _at(self.residual, rows, query)
        logits = torch.addmm(self.constant_logits, at_query, self.unembedding)
        queries = torch.einsum("td,hde->the", at_query, self.w_q).add_(self.b_q)
        for receivers, target, position, gain in gains:
            if (heads := self._reached(receivers, "q")) or "logits" in receivers:
                [there] = (position == query[target]).nonzero(as_tuple=True)
                gained = torch.zeros_like(at_query).index_copy_(0, target[there], gain[there])
                if "logits" in receivers:
                    logits += gained @ self.unembedding
                for head in heads:
                    queries[:, head] += gained @ self.w_q[head]

        every = torch.arange(queries.shape[1], device=query.device)
        scores = _times(queries, self.keys.flatten(0, 1), rows[:, None] * len(every) + every)
        scores += self.first.future.index_select(0, query)[:, None]
        for receivers, target, position, gain in gains:
            for head in self._reached(receivers, "k"):
                sought = (queries[:, head] @ self.w_k[head]).index_select(0, target)
                cells = (target * len(every) + head) * self.first.length + position
                scores.view(-1).scatter_add_(0, cells, sought.mul_(gain).sum(1))

        pattern = torch.softmax(scores, -1, out=scores)
        mixed = _times(pattern, self.residual, rows[:, None].expand(-1, len(every)))
        for receivers, target, position, gain in gains:
            for head in self._reached(receivers, "v"):
                mixed[:, head].index_add_(0, target, gain * pattern[target, head, position, None])
        return [logits.addmm_(mixed.flatten(1), self.value_to_logits), pattern]

    def _along(
        self, leg: Leg, sequence: np.ndarray, query: np.ndarray, source: np.ndarray
    ) -> Iterator[Gains]:
        """The leg's own gains past layer 0, and all that a patched layer 0 passes on."""
        tokens, heads, length = self.tokens[sequence], self.model.layer_heads(0), source.shape[1]
        ways = [(leg, source, "qkv")] if any(x[:2] != "L0" for x in leg.receivers) else []
        if leg.senders and (sides := "".join(x for x in "qkv" if f"L0H0.{x}" in leg.receivers)):
            everywhere = np.broadcast_to(np.arange(length), source.shape)
            onward = Leg(frozenset(heads), frozenset(self.model.receivers()), everywhere)
            ways.append((onward, np.where(leg.mask(length), source, tokens), sides))
        for way, heard, sides in ways:
            edit = np.column_stack([tokens != heard, np.ones(len(heard), bool)]).argmax(1)
            spreads = self._reached(way.receivers, "k") or self._reached(way.receivers, "v")
            start = edit if spreads else np.maximum(edit, query)
            live = (way.positions >= start[:, None]) & (way.positions <= query[:, None])
            target, column = np.unravel_index(np.flatnonzero(live), live.shape)
            at, twin = way.positions[target, column], _twins(sequence * (length + 1) + edit, heard)
            sends = [head in way.senders for head in heads]
            gain = self._of_heads(at * len(heard) + twin[target], sequence, heard, sides, sends)
            if "embed" in way.senders:
                changed = np.flatnonzero(tokens[target, at] != heard[target, at])
                where, embedding = (target[changed], at[changed]), self.first.embedding
                new, old = (embedding[self.ids(each[where])] for each in (heard, tokens))
                gain[self.ids(changed)] += new - old
            yield Gains(way.receivers, self.ids(target), self.ids(at), gain)

    def _of_heads(
        self, cells: np.ndarray, sequence: np.ndarray, source: np.ndarray, sides: str, sends: Sends
    ) -> Float[Tensor, "cell d_model"]:
        """What the heads that send gain if these sides hear `source`, at `cells` of its transpose.

        A cell is computed once, as long as one patch after another has the same pairs and heads.
        """
        if self.patched != (patched := (sequence.tobytes(), source.tobytes(), sides, sends)):
            self.patched, self.gained = patched, self.residual[0, :0]
            self.row_of = np.full(source.size, NOTHING, np.int32)
        wanted = np.zeros(source.size, bool)
        wanted[cells] = True
        new = np.flatnonzero(wanted & (self.row_of == NOTHING))
        (at, row), tokens = np.divmod(new, len(source)), self.tokens[sequence]
        heard = [source if side in sides else tokens for side in "qkv"]
        gain = self.first.residual_at(tokens, heard, row, at, sends)
        if all(sends):
            gain -= _at(self.residual, self.ids(self.stream_row[sequence[row]]), self.ids(at))
        else:
            gain -= self.first.residual_at(tokens, [tokens] * 3, row, at, sends)
        self.row_of[new] = len(self.gained) + np.arange(len(new))
        self.gained = torch.cat([self.gained, gain])
        return self.gained.index_select(0, self.ids(self.row_of[cells]))

    def _reached(self, receivers: frozenset[str], side: str) -> list[int]:
        names = self.model.layer_heads(1)
        return [head for head, name in enumerate(names) if f"{name}.{side}" in receivers]


def _twins(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each row, the first with its key if the two are equal, or else itself."""
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return np.where((rows[first[which]] == rows).all(1), first[which], np.arange(len(rows)))


def _at(tensor: Tensor, sequence: Tensor, position: Tensor) -> Tensor:
    """`tensor[sequence, position]`, copied by whole rows, which is several times as fast."""
    return tensor.flatten(0, 1).index_select(0, sequence * tensor.shape[1] + position)


def _times(
    vectors: Float[Tensor, "target head row"],
    matrices: Float[Tensor, "batch row column"],
    which: Int[Tensor, "target head"],
) -> Float[Tensor, "target head column"]:
    """Each vector times its own matrix. A weighted bag of rows needs no copy of that."""
    rows = torch.arange(matrices.shape[1], dtype=torch.int32, device=matrices.device)
    bags = (which.int() * len(rows)).reshape(-1, 1) + rows
    weights = vectors.flatten(0, 1)
    sums = embedding_bag(bags, matrices.flatten(0, 1), mode="sum", per_sample_weights=weights)
    return sums.unflatten(0, vectors.shape[:2])
