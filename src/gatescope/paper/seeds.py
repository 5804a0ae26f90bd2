"""The table `seeds`: which claims each seed meets, its kind of solution, and the typical one."""

from collections.abc import Mapping

import pandas as pd

from gatescope.analysis.gating.conclusion import GATES_FROM
from gatescope.paper.claims import OF_ONE_MODEL
from gatescope.paper.readings import DEFAULT
from gatescope.paper.solution import SEARCHES_FROM
from gatescope.paper.verdicts import Measures, by_seed, holds
from gatescope.statistics import Tables

MARKERS = ["input_gating", "role_addressing", "output_gating"]
KINDS = {
    "paper": f"the paper's three patches each score {GATES_FROM:.0%}, and it does not search",
    "spilling": "it gates, but a store reaches into the keys of later tokens",
    "searching": "layer 0 looks back for the target's symbol, which the paper rules out",
    "other": "it has learnt the task in none of those ways",
    "unlearnt": "it has not learnt the task",
}
_IDS = [claim.id for claim in OF_ONE_MODEL]


def seeds_table(tables: Tables) -> pd.DataFrame:
    """A row for each of one setting's seeds that was scored."""
    runs = tables["runs"].dropna(subset="accuracy").set_index("seed")
    evidence = by_seed(tables["evidence"], DEFAULT)
    table = pd.DataFrame([_claims(evidence[seed]) for seed in runs.index], runs.index)
    table.insert(0, "accuracy", runs["accuracy"])
    table.insert(1, "perfect", runs["accuracy"] == 1)
    table["kind"] = _kinds(table[MARKERS].join(runs["learnt"]), tables)
    table["typical"] = table.index == typical_seed(table)
    return table.reset_index()


def _claims(measures: Measures) -> dict[str, float]:
    met = {claim.id: holds(claim, measures) for claim in OF_ONE_MODEL}
    markers = {name: measures[name].value for name in MARKERS}
    return markers | met | {"claims_met": sum(met.values())}


def _kinds(seeds: pd.DataFrame, tables: Tables) -> pd.Series | None:
    """A seed that lacks `solution` or the whole gates has none, as in older results."""
    if "solution" not in tables or "whole" not in tables.get("audit", ()):
        return None
    measured = tables["solution"].pivot(index="seed", columns="measure", values="value")
    gates = tables["audit"].groupby("seed")["verdict"].first() == "gates"
    known = seeds.join([measured, gates.rename("gates")], how="inner")
    return pd.Series({seed: kind(row) for seed, row in known.iterrows()}, dtype=object)


def kind(seed: Mapping[str, float]) -> str:
    """From a seed's markers, its measures of `solution`, and the flags `learnt` and `gates`."""
    if not seed["learnt"]:
        return "unlearnt"
    if seed["symbol_searched"] >= SEARCHES_FROM:
        return "searching"
    if all(seed[name] >= GATES_FROM for name in MARKERS):
        return "paper"
    misses_by_spill = seed["spill"] > (1 - seed["input_gating"]) / 2
    if seed["gates"] and seed["output_gating"] >= GATES_FROM and misses_by_spill:
        return "spilling"
    return "other"


def typical_seed(seeds: pd.DataFrame) -> int | None:
    """The perfect seed that is most like the other perfect ones, if there is one.

    It is of their commonest kind, and agrees with them on most claims. A tie goes to the one whose
    markers are nearest to their medians.
    """
    perfect = seeds[seeds["perfect"]]
    if perfect.empty:
        return None
    met, markers = perfect[_IDS].astype(int), perfect[MARKERS]
    unlike = pd.DataFrame(
        {
            "kind": -perfect.groupby("kind", dropna=False)["kind"].transform("size"),
            "claims": (met * len(met) - met.sum()).abs().sum(axis=1),
            "markers": (markers - markers.median()).abs().sum(axis=1),
        }
    )
    return int(unlike.sort_values(["kind", "claims", "markers", "seed"]).index[0])
