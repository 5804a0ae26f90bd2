"""Judges the claims: each by its rule, on one seed's measures or on those of all together."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.paper.claims import BY_SHARE, CLAIMS, GATES, NEARLY_ALWAYS, PERFECT_MODEL, Claim
from gatescope.paper.readings import DEFAULT
from gatescope.statistics import NO_ESTIMATE, Estimate, Tables, point
from gatescope.statistics.seeds import (
    UNIT,
    censored_median,
    rank_correlation,
    seed_mean,
    seed_share,
)

Measures = Mapping[str, Estimate]

REPLICATED, NOT_REPLICATED, UNTESTABLE = "replicated", "not replicated", "untestable"
FULL_SEEDS, FULL_EPOCHS = 20, 60
FEWEST_SEEDS = 5  # for a verdict on what holds in most seeds
_TIMING = "coinciding_share"
IN_DOUBT = "the share's interval includes a half"
_ANY_MODEL_PASSES = f"with output gating under {NEARLY_ALWAYS}, an untrained model would pass"


def judge(claim: Claim, measures: Measures) -> tuple[str, str]:
    """The rule's verdict on these measures, and the reason if it is untestable."""
    if any(math.isnan(measures.get(name, NO_ESTIMATE).value) for name in claim.judged):
        return UNTESTABLE, claim.why_unmeasured
    if claim.needs_output_gating and not measures["output_gating"].value >= NEARLY_ALWAYS:
        return UNTESTABLE, _ANY_MODEL_PASSES
    passed = all(passes(measures[name].value) for name, passes in claim.judged.items())
    return (REPLICATED if passed else NOT_REPLICATED), ""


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
        **_of_population(runs, per_seed, tables.get("transitions", pd.DataFrame())),
    }
    entries = []
    for claim in CLAIMS:
        testable = [each for each in perfect if judge(claim, each)[0] != UNTESTABLE]
        held = np.array([holds(claim, each) for each in testable], dtype=bool)
        share, shown = seed_share(held), (*claim.main, *claim.further)
        if claim in BY_SHARE:
            seeds = testable or perfect or scored
            measured = {name: _median(name, seeds) for name in shown if name in seeds[0]}
            verdict, reason = _by_share(claim, share, perfect)
        else:
            measured = {name: together[name].as_json() for name in shown if name in together}
            verdict, reason = judge(claim, together)
        if _TIMING in claim.judged and 0 < (n := together[_TIMING].n) < FEWEST_SEEDS:
            verdict, reason = UNTESTABLE, f"it needs {FEWEST_SEEDS} seeds that learn, and has {n}"
        if claim.needs_full_population and (unfinished := _unfinished(tables["runs"])):
            verdict, reason = UNTESTABLE, unfinished
        among: dict[str, Any] = {"holds": int(held.sum()), "testable": len(held)}
        among |= {"untestable": len(perfect) - len(held), **share.as_json(), "n": len(perfect)}
        entries.append(
            {
                "id": claim.id,
                "claim": claim.says,
                "paper": dict(claim.paper),
                "rule": claim.rule,
                "measured": measured,
                "verdict": verdict,
                "reason": reason,
                "paper_text": claim.paper_text,
                "perfect_seeds": among if claim.about == "model" else None,
            }
        )
    return entries


def _by_share(claim: Claim, share: Estimate, perfect: list[Measures]) -> tuple[str, str]:
    """The verdict and its reason, from the `share` of testable perfect seeds in which it holds."""
    if share.n < FEWEST_SEEDS:
        reason = f"it needs {FEWEST_SEEDS} perfect seeds, and has {len(perfect)}"
        if causes := [cause for each in perfect if (cause := judge(claim, each)[1])]:
            reason += f", of which {len(causes)} can't test it: {causes[0]}"
        return UNTESTABLE, reason
    doubt = f", and {IN_DOUBT}" if share.low <= 0.5 <= share.high else ""
    if share.value > 0.5:
        return REPLICATED, f"it holds in most perfect seeds{doubt}"
    how_many = "some perfect seeds" if share.value else "no perfect seed"
    return NOT_REPLICATED, f"it holds in {how_many}{doubt}"


def holds_in(claim: Mapping[str, Any]) -> tuple[str, str]:
    """In how many seeds a claim about one model holds, and that share's interval.

    They are the perfect seeds that can test it, but for `perfect-model`, which counts all.
    """
    if not (among := claim["perfect_seeds"]):
        return "", ""
    share, out_of = among, among["testable"]
    if claim["id"] == PERFECT_MODEL.id:
        share = claim["measured"]["perfect_share"]
        out_of = share["n"]
    if not out_of:
        return "", ""
    return f"{among['holds']} of {out_of}", f"[{share['low']:.0%}, {share['high']:.0%}]"


def _median(name: str, seeds: list[Measures]) -> dict[str, float | None]:
    """A measure's median, with its interval and range, over the seeds in which it is defined."""
    known = [each[name].value for each in seeds if not math.isnan(each[name].value)]
    ends = {"lowest": min(known, default=None), "highest": max(known, default=None)}
    return censored_median(np.array(known)).as_json() | ends


def _of_population(
    runs: pd.DataFrame, per_seed: Mapping[int, Measures], jumps: pd.DataFrame
) -> dict[str, Estimate]:
    """The spread of accuracy, how gating goes with it, and whether the seeds' `jumps` coincide."""
    accuracy = runs["accuracy"].to_numpy()
    gates = np.array([[per_seed[seed][name].value for name in GATES] for seed in runs["seed"]])
    perfect, imperfect, gating = accuracy == 1, accuracy[accuracy < 1], gates.mean(1)
    deviation = imperfect.std(ddof=1) if len(imperfect) > 1 else np.nan
    both_kinds = perfect.any() and not perfect.all()
    correlation, p = rank_correlation(accuracy, gating) if both_kinds else (NO_ESTIMATE, np.nan)
    if not jumps.empty:
        jumps = jumps[jumps["seed"].isin(runs.query("learnt == True")["seed"])]
    return {
        "perfect_share": seed_share(perfect),
        "clearly_imperfect_share": seed_share(accuracy < 0.999),
        "lowest_accuracy": point(accuracy.min(), len(accuracy)),
        "imperfect_mean": seed_mean(imperfect, UNIT),
        "imperfect_deviation": point(deviation, len(imperfect)),
        "rank_correlation": correlation,
        "p_value": point(p, correlation.n),
        "perfect_on_both_patches": seed_share((gates[perfect] == 1).all(1)),
        "gating_of_perfect": seed_mean(gating[perfect], UNIT),
        "gating_of_imperfect": seed_mean(gating[~perfect], UNIT),
        **coinciding(jumps),
    }


def coinciding(transitions: pd.DataFrame) -> dict[str, Estimate]:
    """The shares of seeds whose loss and both gates all jump, and do so within one epoch."""
    curves = ["loss", *GATES]
    if transitions.empty or not set(curves) <= set(transitions["curve"]):
        return dict.fromkeys(["coinciding_share", "jumping_share"], NO_ESTIMATE)
    times = transitions.pivot(index="seed", columns="curve", values="epoch")[curves].to_numpy()
    apart = np.ptp(times, axis=1)  # NaN if a curve has no jump
    return {
        "coinciding_share": seed_share(apart <= 1 + 1e-9),
        "jumping_share": seed_share(~np.isnan(apart)),
    }


def _unfinished(runs: pd.DataFrame) -> str | None:
    """Why the seeds are not a population like the paper's, if they are not."""
    scored = runs.dropna(subset="accuracy")
    full, failed = int((scored["epochs"] >= FULL_EPOCHS).sum()), len(runs) - len(scored)
    if full >= max(FULL_SEEDS, len(runs)):
        return None
    reason = (
        f"it needs {FULL_SEEDS} or more seeds, all of {FULL_EPOCHS} epochs, and {full} of these "
        f"{len(runs)} ran that long"
    )
    return f"{reason} ({failed} failed)" if failed else reason


def verdicts_by_reading(tables: Tables) -> pd.DataFrame:
    """A row per claim and reading, for the readings that were measured in every seed."""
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
