"""Applies the claims' rules to a study's tables."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.paper import population
from gatescope.paper.claims import BY_SHARE, CLAIMS, NEARLY_ALWAYS, Claim
from gatescope.paper.readings import DEFAULT
from gatescope.paper.wording import IN_DOUBT, papers
from gatescope.statistics import Estimate, Tables
from gatescope.statistics.seeds import censored_median, seed_share

Measures = Mapping[str, Estimate]

REPLICATED, NOT_REPLICATED, UNTESTABLE = "replicated", "not replicated", "untestable"
FULL_SEEDS, FULL_EPOCHS = 20, 60
FEWEST_SEEDS = 5  # perfect ones, for a verdict on a claim about one model


def judge(claim: Claim, measures: Measures) -> tuple[str, str]:
    """The rule's verdict on these measures, and the reason if it is untestable."""
    values = [measures[name].value if name in measures else math.nan for name in claim.judged]
    if any(map(math.isnan, values)):
        return UNTESTABLE, _NOTHING_MEASURED.get(claim.id, "no trial or pair qualifies")
    if claim.needs_output_gating and not measures["output_gating"].value >= NEARLY_ALWAYS:
        return (
            UNTESTABLE,
            f"with output gating under {NEARLY_ALWAYS}, an untrained model would pass",
        )
    return (REPLICATED if claim.holds(*values) else NOT_REPLICATED), ""


_NOTHING_MEASURED = {
    "gating-tracks-accuracy": "it needs perfect and imperfect seeds, which differ in gating",
    "phase-transition": "no seed learnt the task with both markers tracked",
}


def holds(claim: Claim, measures: Measures) -> bool:
    return judge(claim, measures)[0] == REPLICATED


def verdicts(tables: Tables, reading: str = DEFAULT) -> list[dict[str, Any]]:
    """Every claim's entry, from the tables of one setting."""
    runs = tables["runs"].dropna(subset="accuracy")
    per_seed = by_seed(tables["evidence"], reading)
    scored = [per_seed[seed] for seed in runs.sort_values("accuracy", kind="stable")["seed"]]
    perfect = [per_seed[seed] for seed in runs.loc[runs["accuracy"] == 1, "seed"]]
    # Of one model's measures, only the best seed's accuracy is judged alone.
    together = {
        "accuracy": scored[-1]["accuracy"],
        **as_measures(tables["baselines"]),
        **_over_seeds(runs, per_seed, tables.get("transitions", pd.DataFrame())),
    }
    entries = []
    for claim in CLAIMS:
        found = (
            _by_share(claim, perfect, scored) if claim in BY_SHARE else _at_once(claim, together)
        )
        if claim.needs_full_population and (reason := _unfinished(tables["runs"])):
            found |= {"verdict": UNTESTABLE, "reason": reason}
        entry = {
            "id": claim.id,
            "claim": claim.says,
            "paper": dict(claim.paper),
            "rule": claim.rule,
        }
        among = _among(claim, perfect) if claim.about == "model" else None
        entries.append(entry | found | {"paper_text": papers(entry), "perfect_seeds": among})
    return entries


def _at_once(claim: Claim, measures: Measures) -> dict[str, Any]:
    verdict, reason = judge(claim, measures)
    shown = [name for name in claim.judged + claim.beside if name in measures]
    measured = {name: measures[name].as_json() for name in shown}
    return {"measured": measured, "verdict": verdict, "reason": reason}


def _by_share(claim: Claim, perfect: list[Measures], scored: list[Measures]) -> dict[str, Any]:
    """A claim about one model replicates if it holds in most perfect seeds that can test it.

    Its measures are those seeds' medians. Failing any such seed, they are of the next best.
    """
    testable = _testable(claim, perfect)
    described = testable or perfect or scored
    shown = [name for name in claim.judged + claim.beside if name in described[0]]
    measured = {name: _median([each[name].value for each in described]) for name in shown}
    if len(testable) < FEWEST_SEEDS:
        reason = f"it needs {FEWEST_SEEDS} perfect seeds, and has {len(perfect)}"
        if others := [each for each in perfect if each not in testable]:
            reason += f", of which {len(others)} can't test it: {judge(claim, others[0])[1]}"
        return {"measured": measured, "verdict": UNTESTABLE, "reason": reason}
    share = seed_share(np.array([holds(claim, each) for each in testable]))
    verdict, how_many = REPLICATED, "most perfect seeds"
    if share.value <= 0.5:
        verdict, how_many = (
            NOT_REPLICATED,
            "some perfect seeds" if share.value else "no perfect seed",
        )
    doubt = f", and {IN_DOUBT}" * (share.low <= 0.5 <= share.high)
    return {"measured": measured, "verdict": verdict, "reason": f"it holds in {how_many}{doubt}"}


def _testable(claim: Claim, seeds: list[Measures]) -> list[Measures]:
    return [measures for measures in seeds if judge(claim, measures)[0] != UNTESTABLE]


def _among(claim: Claim, perfect: list[Measures]) -> dict[str, Any]:
    held = [holds(claim, measures) for measures in _testable(claim, perfect)]
    counts = {"holds": sum(held), "testable": len(held), "untestable": len(perfect) - len(held)}
    return counts | seed_share(np.array(held)).as_json() | {"n": len(perfect)}


def _median(values: list[float]) -> dict[str, float | None]:
    """With its interval and the range, over the seeds in which it is defined."""
    known = [value for value in values if not math.isnan(value)]
    ends = {"lowest": min(known, default=None), "highest": max(known, default=None)}
    return censored_median(np.array(known)).as_json() | ends


def _unfinished(runs: pd.DataFrame) -> str | None:
    """Why the seeds are not a population like the paper's, if they are not."""
    scored = runs.dropna(subset="accuracy")
    full, failed = int((scored["epochs"] >= FULL_EPOCHS).sum()), len(runs) - len(scored)
    if full >= max(FULL_SEEDS, len(runs)):
        return None
    return (
        f"it needs {FULL_SEEDS} or more seeds, all of {FULL_EPOCHS} epochs, and {full} of these "
        f"{len(runs)} ran that long"
    ) + f" ({failed} failed)" * bool(failed)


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


def by_seed(evidence: pd.DataFrame, reading: str) -> dict[Any, Measures]:
    rows = evidence[evidence["reading"] == reading]
    return {seed: as_measures(own) for seed, own in rows.groupby("seed")}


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
        **population.coinciding(transitions),
    }
