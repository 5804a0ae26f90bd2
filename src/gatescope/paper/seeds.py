"""The table `seeds`: which claims each seed meets, its kind of solution, and the typical one."""

from collections.abc import Mapping

import pandas as pd

from gatescope.analysis.gating.conclusion import GATES_FROM
from gatescope.paper.claims import OF_ONE_MODEL
from gatescope.paper.readings import DEFAULT
from gatescope.paper.solution import SEARCHES_FROM
from gatescope.paper.verdicts import by_seed, holds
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
    table = runs[["accuracy"]].assign(perfect=runs["accuracy"] == 1)
    for name in MARKERS:
        table[name] = [evidence[seed][name].value for seed in runs.index]
    for claim in OF_ONE_MODEL:
        table[claim.id] = [holds(claim, evidence[seed]) for seed in runs.index]
    table["claims_met"] = table[_IDS].sum(axis=1)
    table["kind"] = _kinds(table[MARKERS].join(runs["learnt"]), tables)
    table["typical"] = table.index == typical_seed(table)
    return table.reset_index()


def _kinds(seeds: pd.DataFrame, tables: Tables) -> pd.Series | None:
    """Each seed's kind. One without `solution` or whole gates, as in older results, has none."""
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


def population(seeds: pd.DataFrame) -> str:
    """One setting's rows of the table `seeds`, in a sentence or two."""
    perfect = seeds[seeds["perfect"]]
    text = f"Perfect on test: {len(perfect)} of {len(seeds)} seeds."
    if len(perfect):
        met = perfect["claims_met"]
        span = " to ".join(dict.fromkeys(map(str, (met.min(), met.max()))))
        text += f" Of the {len(_IDS)} claims about one model, those meet {span}."
    if len(kinds := perfect["kind"].value_counts()):
        text += f" Their kinds: {', '.join(f'{kind} {n}' for kind, n in kinds.items())}."
    return text


def how_typical(seeds: pd.DataFrame) -> str:
    """How the typical seed stands among the perfect ones, of which there must be some."""
    perfect = seeds[seeds["perfect"]]
    own = perfect[perfect["typical"]].iloc[0]
    meets = f"It meets {own['claims_met']} of the {len(_IDS)} claims about one model"
    if len(perfect) == 1:
        return f"Seed {own['seed']} is the only perfect one. {meets}."
    alike = (perfect[_IDS] == own[_IDS]).all(axis=1).sum()
    text = (
        f"Seed {own['seed']} is the most typical of the {len(perfect)} perfect seeds. {meets}, "
        f"where their median is {perfect['claims_met'].median():g}, and {alike} of the "
        f"{len(perfect)} {'meets' if alike == 1 else 'meet'} exactly these."
    )
    if sharing := (perfect["kind"] == own["kind"]).sum():
        text += f" Its kind of solution, “{own['kind']}”, is that of {sharing} of them."
    return text
