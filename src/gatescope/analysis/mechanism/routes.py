"""By which routes an edit enters the layer that reads the store, and what poor markers miss."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from gatescope.analysis.circuits.effects import effects
from gatescope.analysis.circuits.experiments import Experiment, Places, edit_name
from gatescope.analysis.gating.conclusion import GATES_FROM
from gatescope.analysis.gating.markers import sends_embedding
from gatescope.models import TransformerModel
from gatescope.patching.cuts import edges
from gatescope.tasks import Marker, Pairs
from gatescope.waiting import Steps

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
    layer, tables = _Layer(model, index), []
    for edit, pairs in Steps(edited.items(), "Patching"):
        places = Places.by_role(pairs.clean, target=False)
        cuts = {
            "queries": layer.into("q", places.names),
            "keys": layer.into("k", places.names),
            "values": layer.into("v", places.names),
            "keys and values": layer.into("kv", places.names),
            "stored trial's keys": layer.into("k", _at_role(places, "stored")),
            "next trial's keys": layer.into("k", _at_role(places, "next")),
            "past the layer": layer.past(places.names),
        }
        labels = pd.DataFrame({"edit": edit, "route": list(cuts)})
        tables.append(labels.join(effects(model, pairs, places, list(cuts.values()))))
    empty = pd.DataFrame(columns=["edit", "route", "value"])
    return pd.concat(tables or [empty], ignore_index=True)


def instead(model: TransformerModel, index: int, edited: Mapping[str, Pairs]) -> pd.DataFrame:
    """Each marker's patch, widened step by step. `enough` marks the first to reach 0.9."""
    tables = []
    for name, marker in Steps(model.task.markers().items(), "Patching"):
        if (pairs := edited.get(edit_name(model.task, name))) is None:
            continue
        places = Places.by_role(pairs.clean, target=False)
        cuts = _widened(_Layer(model, index), marker, places)
        table = pd.DataFrame({"marker": name, "patch": list(cuts)})
        table = table.join(effects(model, pairs, places, list(cuts.values())))
        reached = table["success"] >= GATES_FROM
        tables.append(table.assign(enough=reached & (reached.cumsum() == 1)))
    return pd.concat(tables or [pd.DataFrame()], ignore_index=True)


def _widened(layer: _Layer, marker: Marker, places: Places) -> dict[str, Experiment]:
    """Each patch includes the one before."""
    side, everywhere = "k" if marker.gate == "write" else "q", places.names
    embed = sends_embedding(layer.model.task)
    cuts = {AS_AUDITED: layer.into(side, everywhere, embed=embed)}
    if marker.gate == "write":
        at = [name for role in marker.at.split(",") for name in _at_role(places, role)]
        wider = at + _at_role(places, "next")
        cuts = {
            AS_AUDITED: layer.into("k", at, embed=embed),
            "with the next trial's keys": layer.into("k", wider, embed=embed),
            "with all later keys": cuts[AS_AUDITED],
        }
    return cuts | {
        "with the embeddings as a sender": layer.into(side, everywhere),
        "with all keys and values": layer.into(f"{side}kv", everywhere),
        "with all paths": {**layer.into("qkv", everywhere), **layer.past(everywhere)},
    }


def _at_role(places: Places, role: str) -> list[str]:
    return [name for name in places.names if role in (name, name.partition(".")[0])]
