"""A Transformer's strategy in words: what each head carries, and by which routes."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from gatescope.analysis.circuits.effects import ablations, activation_effects
from gatescope.analysis.circuits.experiments import edit_name
from gatescope.analysis.mechanism.leads import Carriers
from gatescope.models import TransformerModel
from gatescope.tasks import Pairs, Trials
from gatescope.tasks.contents import item_place
from gatescope.waiting import stages

MOSTLY = 0.75
SOME = 0.25
NEEDED_FROM = 0.02  # accuracy lost when a head is resampled

UNKNOWN = "an unmeasured route"
_TRIALS = "the stored trial's", "the next trial's", "both trials'", "neither trial's"
_SIDES = "keys", "values", "keys and values", "neither keys nor values"
_DESCRIPTION = ["store_in", "content_by", "other_heads", "reading_heads"]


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
