"""What the paper says of its seeds together."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gatescope.statistics import NO_ESTIMATE, Estimate, point
from gatescope.statistics.seeds import POSITIVE, UNIT, rank_correlation, seed_mean, seed_share

_GATES = "input_gating", "output_gating"


def measures(
    runs: pd.DataFrame, per_seed: Mapping[int, Mapping[str, Estimate]], jumps: pd.DataFrame
) -> dict[str, Estimate]:
    """The spread of accuracy, how gating goes with it, and whether the seeds' `jumps` coincide."""
    accuracy = runs["accuracy"].to_numpy()
    gates = np.array([[per_seed[seed][name].value for name in _GATES] for seed in runs["seed"]])
    perfect, imperfect, gating = accuracy == 1, accuracy[accuracy < 1], gates.mean(1)
    deviation = imperfect.std(ddof=1) if len(imperfect) > 1 else np.nan
    both_kinds = perfect.any() and not perfect.all()
    correlation, p = rank_correlation(accuracy, gating) if both_kinds else (NO_ESTIMATE, np.nan)
    found = {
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
    }
    if not jumps.empty:
        jumps = jumps[jumps["seed"].isin(runs.query("learnt == True")["seed"])]
    return found | coinciding(jumps)


def coinciding(transitions: pd.DataFrame) -> dict[str, Estimate]:
    """The shares of seeds whose loss and both gates all jump, and do so within one epoch."""
    curves = ["loss", *_GATES]
    if transitions.empty or not set(curves) <= set(transitions["curve"]):
        return dict.fromkeys(["coinciding_share", "jumping_share"], NO_ESTIMATE)
    times = transitions.pivot(index="seed", columns="curve", values="epoch")[curves].to_numpy()
    apart = np.ptp(times, axis=1)  # NaN if a curve has no jump
    return {
        "coinciding_share": seed_share(apart <= 1 + 1e-9),
        "jumping_share": seed_share(~np.isnan(apart)),
    }


def solution_mean(values: pd.Series) -> Estimate:
    """The mean of a named measure of `solution`, over the seeds in which it is defined."""
    name = str(values.name)
    # Shares of an effect may lie outside 0 to 1.
    routes = "matched", "read", "copied", "searched", "transformed"
    of_effect = name.removeprefix("symbol_") in routes
    within = POSITIVE if name == "spill_reach" else (-np.inf, np.inf) if of_effect else UNIT
    return seed_mean(values.dropna().to_numpy(float), within)
