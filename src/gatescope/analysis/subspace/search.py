"""Distributed alignment search (Geiger et al. 2024), for several dimensions at once."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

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
from gatescope.statistics import share

WORKS_FROM = 0.75  # the share of dev answers that the whole space must move
ENOUGH = 0.9  # of the whole space's dev scores, both for moving and for staying
_STARTING_PAIRS = 192
_FAINT = 0.01  # pairs count alike, but for those so far below the mean effect: it may be rounding
_RATE = 0.2  # how far Adam's first step moves a column of length 1

Columns = Float[Tensor, "unit dimension"]


class SplitPairs(NamedTuple):
    train: Interchanges
    dev: Interchanges
    test: Interchanges


class Search(NamedTuple):
    """The search for one variable's subspace, with its controls."""

    model: Subject
    place: Place
    pairs: SplitPairs
    dimensions: Sequence[int]
    steps: int
    seed: tuple[int, int]

    def run(self, untrained: Subject | None) -> tuple[Basis | None, str, list[dict[str, Any]]]:
        """The smallest basis that is enough, or why there is none; and the test scores."""
        alone = batches(self.model, self.place.route, self.pairs.test, alone=True)
        rows = [self._row("ceiling", self.place.width, successes(alone))]
        if self.place.moved < WORKS_FROM:
            moved = f"{self.place.moved:.0%} of the wanted answers on dev"
            return None, f"even the whole space gives only {moved}", rows
        if not len(self.place.units):
            return None, "the model gives no gradient there, so nothing can be learned", rows
        basis, smallest = self._choose(self._learn(self.model))
        test = batches(self.model, self.place.route, self.pairs.test)
        rng = np.random.default_rng(self.seed)
        for k in self.dimensions:
            drawn = (self.place.random_basis(k, rng).to(basis.dtype) for _ in test)
            rows.append(self._row("learned", k, successes(test, repeat(basis[:, :k]))))
            rows.append(self._row("random", k, successes(test, drawn)))
        if untrained is not None:
            its = self._learn(untrained)[0]
            test = batches(untrained, self.place.route, self.pairs.test)
            for k in self.dimensions:
                rows.append(self._row("untrained", k, successes(test, repeat(its[:, :k]))))
        if smallest is None:
            largest = self.dimensions[-1]
            return None, f"none found that carries it alone, up to dimension {largest}", rows
        return basis[:, :smallest], "", rows

    def _learn(self, model: Subject) -> list[Basis]:
        """The descent's start and its end, the better on dev first.

        A basis's first k columns span its subspace of dimension k. The start is kept because, where
        attention is very sharp, descent can only spoil a good one.
        """
        route, train, rng = self.place.route, self.pairs.train, np.random.default_rng(self.seed)
        moving = train.select(np.flatnonzero(train.moves)[:_STARTING_PAIRS])
        start = _principal_axes(batches(model, route, moving, alone=True), self.place, rng)
        start = start[:, : max(self.dimensions)]
        end = self._descend(start, batches(model, route, train), rng)
        judges = batches(model, route, self.pairs.dev)
        masks = [_masks(start, self.dimensions, len(batch.rows), rng) for batch in judges]
        return sorted(
            map(self.place.spanning, (start, end)),
            key=lambda basis: -successes(judges, (basis * each for each in masks)).sum(),
        )

    def _descend(self, start: Columns, train: list[Batch], rng: np.random.Generator) -> Columns:
        free, steps = start.clone(), self.steps
        first, second, counter = torch.zeros_like(free), torch.zeros_like(free), torch.tensor(0.0)
        rounds = [rng.permutation(len(train)) for _ in range(steps // len(train) + 1)]
        for step, index in enumerate(np.concatenate(rounds)[:steps]):
            batch, leaf = train[index], free.detach().requires_grad_()
            with torch.enable_grad():
                masks = _masks(free, self.dimensions, len(batch.rows), rng)
                logits = batch.logits(projected(batch.gain, self.place.spanning(leaf) * masks))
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

    def _choose(self, bases: list[Basis]) -> tuple[Basis, int | None]:
        """The smallest dimension that is enough on dev, with the basis that does best at it."""
        dev, moves = batches(self.model, self.place.route, self.pairs.dev), self.pairs.dev.moves
        ceiling = successes(batches(self.model, self.place.route, self.pairs.dev, alone=True))
        for k in self.dimensions:
            scored = [(each, successes(dev, repeat(each[:, :k]))) for each in bases]
            for basis, right in sorted(scored, key=lambda each: -each[1].sum()):
                if all(right[x].sum() >= ENOUGH * ceiling[x].sum() for x in (moves, ~moves)):
                    return basis, k
        return bases[0], None

    def _row(self, subspace: str, dimension: int, right: np.ndarray) -> dict[str, Any]:
        test = self.pairs.test
        return {
            "subspace": subspace,
            "dimension": dimension,
            **share(right, test.sequence)._asdict(),
            "moved": right[test.moves].mean(),
            "stayed": np.nan if test.moves.all() else right[~test.moves].mean(),
        }


def _principal_axes(alone: list[Batch], place: Place, rng: np.random.Generator) -> Columns:
    """Those of what the variable's own edit changes, at the tokens where that reaches the answer.

    From a random start, a model with sharp attention would give no gradient to follow.
    """
    effects = [(each.slope(rng).double() * each.gain).sum(-1).abs() for each in alone]
    floor = _FAINT * torch.cat([each.sum(1) for each in effects]).mean()
    spreads = []
    for batch, effect in zip(alone, effects, strict=True):
        weight = (effect / (effect.sum(1, keepdim=True) + floor)).nan_to_num()
        weighted = (batch.gain[..., place.units] * weight.sqrt()[..., None]).flatten(0, 1)
        spreads.append(weighted.T @ weighted)
    spread = torch.stack(spreads).sum(0)
    return torch.linalg.eigh(spread).eigenvectors.flip(1).to(alone[0].gain.dtype)


def _masks(
    like: Columns, dimensions: Sequence[int], count: int, rng: np.random.Generator
) -> Float[Tensor, "batch 1 dimension"]:
    """Each pair of a batch gets one of the dimensions, so that one run serves them all."""
    return like.new_tensor(np.arange(like.shape[1]) < rng.choice(dimensions, (count, 1, 1)))
