"""Where to interchange: a place at which the whole space carries the variable, chosen on dev."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from gatescope.analysis.gating.markers import Gates, with_embedding
from gatescope.analysis.subspace.interchange import Basis, batches, successes
from gatescope.analysis.subspace.variables import Interchanges
from gatescope.models import Route, Subject
from gatescope.tasks import Gate

_NEARLY = 0.95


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
