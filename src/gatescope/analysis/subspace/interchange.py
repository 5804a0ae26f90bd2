"""The intervention: receivers get a part of what the senders gain in the source's run.

It is made at a place where the whole space carries the variable, which is chosen on dev.
"""

from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from gatescope.analysis.gating.markers import Gates, with_embedding
from gatescope.analysis.subspace.variables import Interchanges
from gatescope.models import Route, Subject
from gatescope.models.devices import as_ids
from gatescope.tasks import Gate

BATCH = 32
_NEARLY = 0.95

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


class Place(NamedTuple):
    """`moved` is the share of dev answers that the whole space moves there.

    Of the senders' `width`, the receivers hear only some `units`: an LSTM's gate, say, takes its
    own columns. The others stay out of every subspace, which could else fetch the answer from them.
    """

    route: Route
    moved: float
    units: Int[Tensor, " unit"]
    width: int

    def spanning(self, columns: Float[Tensor, "unit dimension"]) -> Basis:
        """Orthonormal columns in the senders' space, with the same first k spans."""
        whole = columns.new_zeros(self.width, columns.shape[1])
        return whole.index_copy(0, self.units, torch.linalg.qr(columns).Q)

    def random_basis(self, dimension: int, rng: np.random.Generator) -> Basis:
        drawn = rng.normal(size=(len(self.units), dimension))
        return self.spanning(torch.tensor(drawn, device=self.units.device))


def choose_places(
    model: Subject, sides: Mapping[str, Gate], dev: Mapping[str, Interchanges]
) -> dict[str, Place]:
    """All variables take one of the model's candidate gates, so that they share its senders."""
    candidates = (
        {name: _narrowest(model, gates, side, dev[name]) for name, side in sides.items()}
        for gates in with_embedding(model).values()
    )
    return max(candidates, key=lambda places: sum(each.moved for each in places.values()))


def _narrowest(model: Subject, gates: Gates, side: Gate, dev: Interchanges) -> Place:
    """The first route that does nearly as well as any."""
    routes = _widening(model, gates, side)
    alone = batches(model, routes[0], dev.select(dev.moves), alone=True)
    along = {route: [b._replace(receivers=route.receivers) for b in alone] for route in routes}
    moved = {route: float(successes(along[route]).mean()) for route in routes}
    route = next(each for each in routes if moved[each] >= _NEARLY * max(moved.values()))
    slopes = (batch.slope(np.random.default_rng(0)) for batch in along[route])
    heard = torch.cat([slope.flatten(0, 1) for slope in slopes]).any(0)
    return Place(route, moved[route], heard.nonzero()[:, 0], len(heard))


def _widening(model: Subject, gates: Gates, side: Gate) -> list[Route]:
    """The gate alone, then with the receivers beside it (the values), then with the other gate."""
    sites, own = model.receivers(), gates[side]
    depths = {sites[name].depth for name in own.receivers}
    level = {name: set(site.parts) for name, site in sites.items() if site.depth in depths}
    whole = [name for name in level if not any(level[name] < other for other in level.values())]
    gating = {name for route in gates.values() for name in route.receivers}
    beside = [name for name in whole if name not in gating]
    widths = dict.fromkeys(tuple(dict.fromkeys([*own.receivers, *x])) for x in ([], beside, whole))
    return [Route(own.senders, receivers) for receivers in widths]
