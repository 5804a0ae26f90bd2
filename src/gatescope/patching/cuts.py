"""Runs in which some edges are cut: their receivers hear a substitute in the sender's place.

One cut edge is a path patch, a sender's edges together are an activation patch or an ablation,
and all but a few test a circuit. An uncut edge carries what its sender makes of its own input.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from gatescope.models import Site, Subject, TransformerModel
from gatescope.models.devices import as_ids, exact_products
from gatescope.patching.jobs import scores_per_batch
from gatescope.tasks import Trials

Outputs = Mapping[str, Float[Tensor, "target position width"]]


class Edge(NamedTuple):
    sender: str
    receiver: str


Cuts = Mapping[Edge, Bool[Tensor, "target position"]]


def indivisible(sites: Mapping[str, Site]) -> dict[str, Site]:
    return {name: site for name, site in sites.items() if site.parts == (name,)}


def edges(model: Subject) -> list[Edge]:
    senders = indivisible(model.senders())
    return [
        Edge(sender, receiver)
        for receiver, late in indivisible(model.receivers()).items()
        for sender, early in senders.items()
        if early.depth < late.depth
    ]


def outputs(model: Subject, tokens: np.ndarray) -> Outputs:
    """What every sender sends."""
    with torch.no_grad(), exact_products():
        return model.run(as_ids(tokens, model.device), record=indivisible(model.senders())).sent


def batches(model: Subject, trials: Trials) -> Iterator[slice]:
    """Slices of the targets, each small enough for one run."""
    length = trials.tokens.shape[1]
    # A run keeps dozens of streams, which in a wide model outweigh the attention scores.
    width = model.architecture.d_model if isinstance(model, TransformerModel) else 0
    size = max(scores_per_batch(model) // (length * max(length, width)), 1)
    return (slice(first, first + size) for first in range(0, len(trials), size))


def cut_run(model: Subject, trials: Trials) -> "CutRun":
    return (CutRun if model.unlike_plain() else TransformerCutRun)(model, trials)


class CutRun:
    """For any subject, by a whole run for each depth at which an edge is cut."""

    def __init__(self, model: Subject, trials: Trials) -> None:
        tokens, device = trials.tokens[trials.sequence], model.device
        self.model, self.tokens, self.clean = model, as_ids(tokens, device), outputs(model, tokens)
        self.at_query = torch.arange(len(trials), device=device), as_ids(trials.query, device)

    def logits(self, cuts: Cuts, substitutes: Outputs) -> Float[np.ndarray, "target vocabulary"]:
        with torch.no_grad(), exact_products():
            return self._logits(cuts, substitutes).cpu().numpy()

    def _logits(self, cuts: Cuts, substitutes: Outputs) -> Float[Tensor, "target vocabulary"]:
        receivers, sent = self.model.receivers(), self.clean
        changes: dict[str, Tensor] = {}
        for depth in sorted({receivers[edge.receiver].depth for edge in cuts}) or [0]:
            for (sender, receiver), where in cuts.items():
                if receivers[receiver].depth == depth:
                    gain = (substitutes[sender] - sent[sender]) * where[:, :, None]
                    changes[receiver] = changes.get(receiver, 0) + gain
            trace = self.model.run(self.tokens, changes, self.clean.keys())
            sent = trace.sent
        return trace.logits[self.at_query]


class TransformerCutRun(CutRun):
    """Computes only the heads whose input changes, and the last layer only at the query."""

    model: TransformerModel

    def __init__(self, model: Subject, trials: Trials) -> None:
        super().__init__(model, trials)
        self._inputs = [self.clean["embed"]]
        for layer in range(self.model.architecture.layers):
            written = sum(self.clean[head] for head in self.model.layer_heads(layer))
            self._inputs.append(self._inputs[-1] + written + self.model.bias(layer, "O"))
        length = self.tokens.shape[1]
        self._future = torch.ones(length, length, dtype=torch.bool, device=model.device).triu(1)

    def _logits(self, cuts: Cuts, substitutes: Outputs) -> Tensor:
        sent, last = dict(self.clean), self.model.architecture.layers - 1
        final = self._inputs[-1][self.at_query]
        for layer in range(last + 1):
            moved = [name for name in sent if sent[name] is not self.clean[name]]
            stream = sum((sent[n] - self.clean[n] for n in moved), self._inputs[layer])
            for index, head in enumerate(self.model.layer_heads(layer)):
                heard = [_hear(f"{head}.{side}", stream, sent, cuts, substitutes) for side in "qkv"]
                output = self.clean[head][self.at_query]
                if any(each is not self._inputs[layer] for each in heard):
                    if layer < last:
                        sent[head] = self._head(layer, index, *heard)
                    new = sent[head][self.at_query] if layer < last else self._last(index, *heard)
                    final, output = final + new - output, new
                final = self._to_logits(final, head, output, cuts, substitutes)
        final = self._to_logits(final, "embed", sent["embed"][self.at_query], cuts, substitutes)
        return final @ self.model.weights["unembed.W_U"] + self.model.weights["unembed.b_U"]

    def _to_logits(
        self, final: Tensor, sender: str, output: Tensor, cuts: Cuts, substitutes: Outputs
    ) -> Tensor:
        if (where := cuts.get(Edge(sender, "logits"))) is None:
            return final
        return final + (substitutes[sender][self.at_query] - output) * where[self.at_query][:, None]

    def _project(self, layer: int, head: int, side: str, stream: Tensor) -> Tensor:
        bias = self.model.bias(layer, side).expand(self.model.architecture.heads, -1)
        return stream @ self.model.weight(layer, f"W_{side}")[head] + bias[head]

    def _head(self, layer: int, head: int, *heard: Tensor) -> Tensor:
        q, k, v = (self._project(layer, head, *each) for each in zip("QKV", heard, strict=True))
        mixed = torch.nn.functional.scaled_dot_product_attention(
            q[:, None], k[:, None], v[:, None], is_causal=True
        )
        return mixed[:, 0] @ self.model.weight(layer, "W_O")[head]

    def _last(self, head: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """A key's bias adds the same to every score, and a pattern sums to 1."""
        layer = self.model.architecture.layers - 1
        q = self._project(layer, head, "Q", queries[self.at_query])
        sought = q @ self.model.weight(layer, "W_K")[head].T / math.sqrt(q.shape[1])
        scores = (sought[:, None] @ keys.mT)[:, 0]
        pattern = scores.masked_fill(self._future[self.at_query[1]], -math.inf).softmax(-1)
        mixed = self._project(layer, head, "V", (pattern[:, None] @ values)[:, 0])
        return mixed @ self.model.weight(layer, "W_O")[head]


def _hear(receiver: str, stream: Tensor, sent: Outputs, cuts: Cuts, substitutes: Outputs) -> Tensor:
    for sender, output in sent.items():
        if (where := cuts.get(Edge(sender, receiver))) is not None:
            stream = torch.addcmul(stream, substitutes[sender] - output, where[:, :, None].float())
    return stream
