"""The same model in TransformerLens, for training and for patching through its hooks."""

from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.peers.learner import scored_positions
from gatescope.exchange import to_lens
from gatescope.models import TransformerModel
from gatescope.tasks import Pairs, Trials

INSTALLED = find_spec("transformer_lens") is not None
MISSING = "TransformerLens is not installed, so it was left out."

_BATCH = 128
_SENT, _RESIDUAL = "blocks.0.hook_attn_out", "blocks.0.hook_resid_post"
_RECEIVERS = {"write": "blocks.1.attn.k.hook_in", "read": "blocks.1.attn.q.hook_in"}


def bridge_of(model: TransformerModel) -> Any:
    bridge = to_lens(model)
    # Gatescope trains the unembedding's bias and no others; the bridge does the reverse.
    head = bridge.unembed.original_component
    head.bias = nn.Parameter(head.bias)
    for name, parameter in bridge.original_model.named_parameters():
        parameter.requires_grad_(not ("attn" in name and name.endswith("bias")))
    return bridge


class Lens(nn.Module):
    def __init__(self, model: TransformerModel) -> None:
        super().__init__()
        self.bridge, self.scored = bridge_of(model), scored_positions(model.task)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.bridge(tokens)[:, self.scored]


@torch.no_grad()
def marker_logits(bridge: Any, trials: Trials, pairs: Mapping[str, Pairs]) -> dict[str, np.ndarray]:
    """The logits at each pair's target once patched, and under "clean" those of every target.

    All markers share the clean run. A corrupt run stops after layer 0, and a patched one starts
    there.
    """
    parts = [
        bridge.run_with_cache(batch, names_filter=[_SENT, _RESIDUAL])
        for batch in _inputs(trials.tokens).split(_BATCH)
    ]
    sent, residual = (torch.cat([cache[name] for _, cache in parts]) for name in (_SENT, _RESIDUAL))
    clean = torch.cat([logits for logits, _ in parts]).numpy()
    found = {"clean": clean[trials.sequence, trials.query]}
    for name, marker in trials.task.markers().items():
        base, corrupt = pairs[name].clean, pairs[name].corrupt
        columns = (
            torch.as_tensor(base.sequence),
            torch.as_tensor(base.query),
            torch.as_tensor(base.where(marker.at)[:, :-1, None]),
            _inputs(corrupt.tokens[corrupt.sequence]),
        )
        patched = []
        for sequence, query, here, source in zip(*(c.split(_BATCH) for c in columns), strict=True):
            _, cache = bridge.run_with_cache(source, names_filter=[_SENT], stop_at_layer=1)
            hook = _RECEIVERS[marker.gate], partial(_add, (cache[_SENT] - sent[sequence]) * here)
            logits = bridge.run_with_hooks(residual[sequence], fwd_hooks=[hook], start_at_layer=1)
            patched.append(logits[torch.arange(len(query)), query])
        found[name] = torch.cat(patched).numpy()
    return found


def _inputs(tokens: np.ndarray) -> Tensor:
    return torch.tensor(tokens[:, :-1], dtype=torch.long)


def _add(change: Tensor, activation: Tensor, hook: object) -> Tensor:
    return activation + change
