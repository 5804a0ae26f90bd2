"""Distributed alignment search (Geiger et al. 2024), for several dimensions at once."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim.adam import adam

from gatescope.analysis.subspace.interchange import Basis, Batch, batches, projected, successes
from gatescope.analysis.subspace.places import Place
from gatescope.analysis.subspace.variables import Interchanges
from gatescope.models import Subject

_STARTING_PAIRS = 192
_FAINT = 0.01  # pairs count alike, but for those so far below the mean effect: it may be rounding
_RATE = 0.2  # how far Adam's first step moves a column of length 1

Columns = Float[Tensor, "unit dimension"]


def learn_bases(
    model: Subject,
    place: Place,
    train: Interchanges,
    dev: Interchanges,
    dimensions: Sequence[int],
    steps: int,
    rng: np.random.Generator,
) -> list[Basis]:
    """The search's start and its end, the better on dev first. A basis's first k columns span its
    subspace of dimension k.

    The start is kept because, where attention is very sharp, descent can only spoil a good one.
    """
    senders, receivers = place.route.senders, place.route.receivers
    moving = train.select(np.flatnonzero(train.moves)[:_STARTING_PAIRS])
    start = _principal_axes(batches(model, senders, moving, alone=True), place, rng)
    start = start[:, : max(dimensions)]
    end = _descend(start, place, batches(model, senders, train), dimensions, steps, rng)
    judges = batches(model, senders, dev)
    masks = [_masks(start, dimensions, len(batch.rows), rng) for batch in judges]
    return sorted(
        map(place.spanning, (start, end)),
        key=lambda basis: -successes(judges, receivers, (basis * each for each in masks)).sum(),
    )


def _principal_axes(alone: list[Batch], place: Place, rng: np.random.Generator) -> Columns:
    """Those of what the variable's own edit changes, at the tokens where that reaches the answer.

    From a random start, a model with sharp attention would give no gradient to follow.
    """
    receivers, spreads = place.route.receivers, []
    effects = [(each.slope(receivers, rng).double() * each.gain).sum(-1).abs() for each in alone]
    floor = _FAINT * torch.cat([each.sum(1) for each in effects]).mean()
    for batch, effect in zip(alone, effects, strict=True):
        share = (effect / (effect.sum(1, keepdim=True) + floor)).nan_to_num()
        weighted = (batch.gain[..., place.units] * share.sqrt()[..., None]).flatten(0, 1)
        spreads.append(weighted.T @ weighted)
    spread = torch.stack(spreads).sum(0)
    return torch.linalg.eigh(spread).eigenvectors.flip(1).to(alone[0].gain.dtype)


def _descend(
    start: Columns,
    place: Place,
    train: list[Batch],
    dimensions: Sequence[int],
    steps: int,
    rng: np.random.Generator,
) -> Columns:
    free = start.clone()
    first, second, counter = torch.zeros_like(free), torch.zeros_like(free), torch.tensor(0.0)
    order = np.concatenate([rng.permutation(len(train)) for _ in range(steps // len(train) + 1)])
    for step, index in enumerate(order[:steps]):
        batch, leaf = train[index], free.detach().requires_grad_()
        with torch.enable_grad():
            bases = place.spanning(leaf) * _masks(free, dimensions, len(batch.rows), rng)
            logits = batch.logits(place.route.receivers, projected(batch.gain, bases))
            (gradient,) = torch.autograd.grad(cross_entropy(logits, batch.wanted), leaf)
        # The function, since making an Optimizer takes two seconds of imports.
        adam(
            [free],
            [gradient / gradient.norm().clamp(min=1)],
            [first],
            [second],
            [],
            [counter],
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=_RATE / math.sqrt(len(free)) * (1 - step / steps),
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )
    return free


def _masks(
    like: Columns, dimensions: Sequence[int], count: int, rng: np.random.Generator
) -> Float[Tensor, "batch 1 dimension"]:
    """Each pair of a batch gets one of the dimensions, so that one run serves them all."""
    return like.new_tensor(np.arange(like.shape[1]) < rng.choice(dimensions, (count, 1, 1)))
