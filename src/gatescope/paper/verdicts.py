"""Applies the claims' rules to a study's tables."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gatescope.analysis.scores import analysed_seed
from gatescope.errors import GatescopeError
from gatescope.paper import population
from gatescope.paper.claims import CLAIMS, Claim
from gatescope.paper.readings import DEFAULT
from gatescope.paper.wording import papers
from gatescope.statistics import Estimate, Tables
from gatescope.statistics.seeds import seed_share

Measures = Mapping[str, Estimate]

REPLICATED, NOT_REPLICATED, UNTESTABLE = "replicated", "not replicated", "untestable"
FULL_SEEDS, FULL_EPOCHS = 20, 60


def judge(claim: Claim, measures: Measures) -> tuple[str, str]:
    """A verdict, and the reason if it is untestable."""
    values = [measures[name].value if name in measures else math.nan for name in claim.judged]
    if any(map(math.isnan, values)):
        return UNTESTABLE, _NOTHING_MEASURED.get(claim.id, "no trial or pair qualifies")
    if claim.needs_output_gating and not (gating := measures["output_gating"].value) >= 0.95:
        return (
            UNTESTABLE,
            f"output gating is {gating:.3f}, under 0.95; an untrained model would pass",
        )
    return (REPLICATED if claim.holds(*values) else NOT_REPLICATED), ""


_NOTHING_MEASURED = {
    "gating-tracks-accuracy": "it needs perfect and imperfect seeds, which differ in gating",
    "phase-transition": "no seed learnt the task with both markers tracked",
}


def verdicts(tables: Tables, reading: str = DEFAULT) -> list[dict[str, Any]]:
    """Every claim's entry, from the tables of one setting."""
    runs = tables["runs"].dropna(subset="accuracy")
    evidence = tables["evidence"].query("reading == @reading")
    per_seed = {seed: as_measures(rows) for seed, rows in evidence.groupby("seed")}
    perfect = [per_seed[seed] for seed in runs.loc[runs["accuracy"] == 1, "seed"]]
    measures = {
        "task": as_measures(tables["baselines"]),
        "model": per_seed[analysed_seed(runs)],
        "seeds": _over_seeds(runs, per_seed, tables.get("transitions", pd.DataFrame())),
    }
    full, asked = int((runs["epochs"] >= FULL_EPOCHS).sum()), len(tables["runs"])
    entries = []
    for claim in CLAIMS:
        found = measures[claim.about]
        verdict, reason = judge(claim, found)
        if claim.needs_full_population and (full < FULL_SEEDS or full < asked):
            verdict = UNTESTABLE
            reason = (
                f"it needs {FULL_SEEDS} or more seeds, all of {FULL_EPOCHS} epochs, and {full} of "
                f"these {asked} ran that long"
            ) + (f" ({asked - len(runs)} failed)" if len(runs) < asked else "")
        shown = [name for name in claim.judged + claim.beside if name in found]
        entry = {
            "id": claim.id,
            "claim": claim.says,
            "paper": dict(claim.paper),
            "measured": {name: found[name].as_json() for name in shown},
            "rule": claim.rule,
            "verdict": verdict,
            "reason": reason,
        }
        entry["paper_text"] = papers(entry)
        entries.append(entry | {"perfect_seeds": _among(claim, perfect)})
    return entries


def verdicts_by_reading(tables: Tables) -> pd.DataFrame:
    """Of the readings that were measured in every seed: a claim counts them all."""
    scored = set(tables["runs"].dropna(subset="accuracy")["seed"])
    seeds = tables["evidence"].groupby("reading", sort=False)["seed"].agg(set)
    if lacking := scored - seeds.get(DEFAULT, set()):
        raise GatescopeError(f"the claims were not measured in seed {min(lacking)}")
    return pd.DataFrame(
        {
            "reading": reading,
            "id": entry["id"],
            "verdict": entry["verdict"],
            **next(iter(entry["measured"].values()), {}),
            **{f"perfect_seeds_{k}": n for k, n in (entry["perfect_seeds"] or {}).items()},
        }
        for reading, measured in seeds.items()
        if scored <= measured
        for entry in verdicts(tables, reading)
    )


def _among(claim: Claim, seeds: list[Measures]) -> dict[str, Any] | None:
    if claim.about != "model":
        return None
    found = np.array([judge(claim, measures)[0] for measures in seeds], dtype=str)
    counts = {"holds": (found == REPLICATED).sum(), "untestable": (found == UNTESTABLE).sum()}
    share = seed_share(found == REPLICATED).as_json()
    return {name: int(count) for name, count in counts.items()} | share


def as_measures(rows: pd.DataFrame) -> Measures:
    return {r.measure: Estimate(r.value, r.low, r.high, int(r.n)) for r in rows.itertuples()}


def _over_seeds(
    runs: pd.DataFrame, per_seed: Mapping[Any, Measures], transitions: pd.DataFrame
) -> Measures:
    accuracy = runs["accuracy"].to_numpy()
    gates = pd.DataFrame(
        [per_seed[seed][name].value for name in ("input_gating", "output_gating")]
        for seed in runs["seed"]
    )
    if not transitions.empty:
        transitions = transitions[transitions["seed"].isin(runs.query("learnt == True")["seed"])]
    return {
        **population.spread(accuracy),
        **population.gating_against_accuracy(accuracy, gates.to_numpy()),
        "coinciding_share": population.coinciding(transitions),
        "jumps_coincide": population.coinciding(transitions, by="epoch"),
    }
