"""By which routes an edit enters the layer that reads the store, and what poor markers miss."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import pandas as pd

from gatescope.analysis.circuits.effects import by_edit
from gatescope.analysis.circuits.experiments import Experiment, Places, edit_name
from gatescope.analysis.gating.conclusion import GATES_FROM
from gatescope.analysis.gating.markers import sends_embedding
from gatescope.models import TransformerModel
from gatescope.patching.cuts import edges
from gatescope.tasks import Pairs

AS_AUDITED = "as audited"


@dataclass(frozen=True)
class _Layer:
    model: TransformerModel
    index: int

    def into(self, sides: str, at: list[str], *, embed: bool = True) -> Experiment:
        """The edges into these sides of its heads. The first layer has no sender but `embed`."""
        heads = self.model.layer_heads(self.index)
        receivers = {f"{head}.{side}" for head in heads for side in sides}
        skipped = None if embed or self.index == 0 else "embed"
        return {e: at for e in edges(self.model) if e.receiver in receivers and e.sender != skipped}

    def past(self, at: list[str]) -> Experiment:
        senders, receivers = self.model.senders(), self.model.receivers()
        depth = senders[f"L{self.index}"].depth
        return {
            edge: at
            for edge in edges(self.model)
            if senders[edge.sender].depth < depth < receivers[edge.receiver].depth
        }


def routes(model: TransformerModel, index: int, edited: Mapping[str, Pairs]) -> pd.DataFrame:
    """A row per edit and route into the layer or past it, from every earlier sender."""
    layer = _Layer(model, index)

    def plan(_: str, places: Places) -> Iterable[tuple[str, Experiment]]:
        yield "queries", layer.into("q", places.names)
        yield "keys", layer.into("k", places.names)
        yield "values", layer.into("v", places.names)
        yield "keys and values", layer.into("kv", places.names)
        yield "stored trial's keys", layer.into("k", _at_role(places, "stored"))
        yield "next trial's keys", layer.into("k", _at_role(places, "next"))
        yield "past the layer", layer.past(places.names)

    return by_edit(model, edited, ["edit", "route"], plan, target=False)


def instead(model: TransformerModel, index: int, edited: Mapping[str, Pairs]) -> pd.DataFrame:
    """Each marker's patch, widened step by step. `enough` marks the first to reach 0.9."""
    edits = {name: edit_name(model.task, name) for name in model.task.markers()}
    pairs = {name: edited[edit] for name, edit in edits.items() if edit in edited}
    plan = partial(_widened, _Layer(model, index))
    table = by_edit(model, pairs, ["marker", "patch"], plan, target=False)
    reached = table["success"] >= GATES_FROM
    return table.assign(enough=reached & (reached.groupby(table["marker"]).cumsum() == 1))


def _widened(layer: _Layer, name: str, places: Places) -> Iterable[tuple[str, Experiment]]:
    """A marker's patches, each of which includes the one before."""
    marker = layer.model.task.markers()[name]
    side, everywhere = "k" if marker.gate == "write" else "q", places.names
    embed = sends_embedding(layer.model.task)
    if marker.gate == "write":
        at = [place for role in marker.at.split(",") for place in _at_role(places, role)]
        wider = at + _at_role(places, "next")
        yield AS_AUDITED, layer.into("k", at, embed=embed)
        yield "with the next trial's keys", layer.into("k", wider, embed=embed)
        yield "with all later keys", layer.into("k", everywhere, embed=embed)
    else:
        yield AS_AUDITED, layer.into("q", everywhere, embed=embed)
    yield "with the embeddings as a sender", layer.into(side, everywhere)
    yield "with all keys and values", layer.into(f"{side}kv", everywhere)
    yield "with all paths", {**layer.into("qkv", everywhere), **layer.past(everywhere)}


def _at_role(places: Places, role: str) -> list[str]:
    return [name for name in places.names if role in (name, name.partition(".")[0])]
