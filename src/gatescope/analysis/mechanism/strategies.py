"""A Transformer's strategy: which heads and routes carry each edit, and what markers miss."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from gatescope.analysis.circuits.effects import ablations, activation_effects, by_edit
from gatescope.analysis.circuits.experiments import Experiment, Places, edit_name
from gatescope.analysis.gating.conclusion import GATES_FROM
from gatescope.analysis.gating.markers import sends_embedding
from gatescope.analysis.mechanism.leads import Carriers
from gatescope.models import TransformerModel
from gatescope.patching.cuts import edges
from gatescope.tasks import Pairs, Trials
from gatescope.tasks.contents import item_place
from gatescope.waiting import stages

MOSTLY = 0.75
SOME = 0.25
NEEDED_FROM = 0.02  # accuracy lost when a head is resampled

AS_AUDITED = "as audited"
UNKNOWN = "an unmeasured route"
_TRIALS = "the stored trial's", "the next trial's", "both trials'", "neither trial's"
_SIDES = "keys", "values", "keys and values", "neither keys nor values"
_DESCRIPTION = ["store_in", "content_by", "other_heads", "reading_heads"]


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


def heads(
    model: TransformerModel,
    trials: Trials,
    edited: Mapping[str, Pairs],
    carried: Mapping[str, Carriers],
) -> pd.DataFrame:
    """A row per head: the accuracy lost without it, the edits that it carries, where it reads."""
    with stages("Patching heads", 1, len(edited)) as stage:
        lost = stage(partial(ablations, by_place=False), model, trials)
        passed = stage(partial(activation_effects, by_place=False), model, edited)
    lost = lost.query("sender != 'embed'").reset_index()
    passed, names = passed[passed["value"] >= SOME], lost["sender"].rename("head")
    return pd.concat([names, lost[["value", "low", "high", "n"]]], axis=1).assign(
        carries=[", ".join(passed.loc[passed["sender"] == head, "edit"]) for head in names],
        reads=[carried[head].places if head in carried else "" for head in names],
        attention=[carried[head].attention if head in carried else np.nan for head in names],
    )


def strategy(
    model: TransformerModel, layer: int, by_head: pd.DataFrame, by_route: pd.DataFrame
) -> dict[str, object]:
    """Heads are counted, never named: head 0 of one seed is not head 0 of another."""
    task, effect = model.task, by_route.set_index(["edit", "route"])["value"].get
    writes = [name for name, marker in task.markers().items() if marker.gate == "write"]
    gate, item = edit_name(task, writes[0]) if writes else "", item_place(task)
    content = "" if item is None else f"stored.{list(task.fields)[item]}"
    own, following = (effect((gate, f"{at} trial's keys"), np.nan) for at in ("stored", "next"))
    keys, values = (effect((content, route), np.nan) for route in _SIDES[:2])
    needed = by_head.loc[by_head["value"] >= NEEDED_FROM, "head"]
    readers = int(needed.isin(model.layer_heads(layer)).sum())
    return {
        "layer": layer,
        "store_in": _larger(own, following, [f"{whose} keys" for whose in _TRIALS]),
        "content_by": _larger(keys, values, _SIDES),
        "other_heads": len(needed) - readers,
        "reading_heads": readers,
    }


def count_strategies(table: pd.DataFrame) -> pd.DataFrame:
    """A row per strategy with its `seeds`, the commonest first. Unlearnt seeds have none."""
    seeds = table[table["learnt"]].groupby(_DESCRIPTION)["seed"].agg(list)
    ranked = seeds.iloc[np.argsort([-len(each) for each in seeds], kind="stable")]
    return ranked.reset_index(name="seeds")


def _larger(first: float, second: float, names: Sequence[str]) -> str:
    """The name of the effect that is three quarters of their sum; or of both; or of neither."""
    if np.isnan(first + second):
        return UNKNOWN
    sizes = np.maximum([first, second], 0)
    if sizes.sum() < SOME:
        return names[3]
    return names[int(sizes.argmax()) if sizes.max() >= MOSTLY * sizes.sum() else 2]
