"""The intervention: receivers get a part of what the senders gain in the source's run."""

from collections.abc import Iterable
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from gatescope.analysis.subspace.variables import Interchanges
from gatescope.models import Route, Subject
from gatescope.models.devices import as_ids

BATCH = 32

Gain = Float[Tensor, "batch position width"]
Basis = Float[Tensor, "... width dimension"]


def sent(model: Subject, senders: tuple[str, ...], tokens: Tensor) -> Gain:
    """The senders' summed output. This is the space in which subspaces lie."""
    parts = [part for name in senders for part in model.senders()[name].parts]
    with torch.no_grad():
        outputs = model.run(tokens, record=parts).sent
    return torch.stack([outputs[part] for part in dict.fromkeys(parts)]).sum(0)


def projected(gain: Gain, basis: Basis) -> Gain:
    return gain @ basis @ basis.mT


class Batch(NamedTuple):
    """Some `rows` of a set of interchanges. `wanted` indexes the task's answers."""

    model: Subject
    receivers: tuple[str, ...]
    rows: np.ndarray
    base: Tensor
    query: Tensor
    wanted: Tensor
    gain: Gain

    def logits(self, change: Gain) -> Float[Tensor, "batch answer"]:
        model, sites = self.model, self.model.receivers()
        changes = {part: change for name in self.receivers for part in sites[name].parts}
        logits = model.run(self.base, changes).logits[range(len(self.base)), self.query]
        return logits[:, model.task.answer_ids.tolist()]

    def lead(self, change: Gain) -> Tensor:
        """How far the wanted answers' logits stand above the mean answer's, in all."""
        logits = self.logits(change)
        return (logits[range(len(logits)), self.wanted] - logits.mean(1)).sum()

    def slope(self, rng: np.random.Generator) -> Gain:
        """The gradient of `lead`, at a random point between the base and the source."""
        with torch.enable_grad():
            share = self.gain.new_tensor(rng.random((len(self.rows), 1, 1)))
            change = (share * self.gain).requires_grad_()
            lead = self.lead(change)
            if not lead.requires_grad:
                return torch.zeros_like(change)
            return torch.autograd.grad(lead, change, materialize_grads=True)[0]


def batches(
    model: Subject, route: Route, trials: Interchanges, *, alone: bool = False
) -> list[Batch]:
    """The interchanges along a route, in batches that are ready to run.

    Targets that come at a like place are run together, and cut short after the last one's trial.
    If `alone`, the gain is from a source that differs in no other variable.
    """
    # A fixed shuffle, or the targets at one place would be all moves and then all stays.
    order, found = np.random.default_rng(0).permutation(len(trials.query)), []
    order = order[np.argsort(trials.query[order], kind="stable")]
    for rows in np.array_split(order, -(-len(order) // BATCH)):
        some = trials.select(rows)
        base, source = (
            as_ids(tokens[:, : some.query.max() + 2], model.device)
            for tokens in (some.base, some.mixed if alone else some.source)
        )
        wanted = (some.wanted[:, None] == model.task.answer_ids).argmax(1)
        gain = sent(model, route.senders, source) - sent(model, route.senders, base)
        query, answer = (as_ids(each, model.device) for each in (some.query, wanted))
        found.append(Batch(model, route.receivers, rows, base, query, answer, gain))
    return found


def successes(prepared: list[Batch], bases: Iterable[Basis] | None = None) -> np.ndarray:
    """Whether each gives the wanted answer, with a basis for each batch, or in the whole space."""
    found = np.empty(sum(len(batch.rows) for batch in prepared), dtype=bool)
    for batch, basis in zip(prepared, repeat(None) if bases is None else bases, strict=False):
        with torch.no_grad():
            change = batch.gain if basis is None else projected(batch.gain, basis)
            answers = batch.logits(change).argmax(1)
        found[batch.rows] = (answers == batch.wanted).cpu().numpy()
    return found
