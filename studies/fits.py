"""Do networks that behave like people gate? Four kinds of model are fitted to reference-back.

    python studies/fits.py data_RB.RData

It adds a row for each fit to results/fits, and goes on from those that are there. Each kind of
network has four sizes. The LSTM has five seeds, and the slower kinds three. The leaky gate has one
optimum, and so one fit.
A size *reaches the ceiling* if its seeds' mean likeness to times is at least 95% of it.
A fit *behaves like people* if its own likeness to times is at least 0.85.

Predictions:
  1. The LSTM reaches the ceiling with the fewest weights. Test: no other kind does with fewer.
  2. The Transformer does not reach it, with attention alone. Test: none of its sizes does.
  3. Fits that behave like people gate. Test: at least 90% of them have the verdict `gates`.
  4. They show all four costs. Test: in at least 90%, each cost's interval is above 0 ms.
  5. Their closing cost does not follow the gate. Test: in at least 90%, under half of it comes
     through the write gate.
  6. Nor does their opening cost. Test: the same.
  7. A person's parameters repeat in their second session, speed best. Test: under the LSTM of 32
     cells and seed 0, all four rank correlations are surely above 0, and `ms` has the largest.
  8. Parameters are recovered. Test: of 20 sets of people made from the leaky gate, at least 90% of
     all intervals hold the true value.
  9. Kinds are recovered. Test: of 5 sets made from each of the leaky gate and that LSTM, every one
     is fitted with a lower loss by its own kind than by the other.
 10. Noise gives nothing. Test: in 5 sets whose times and errors are shuffled within each sitting,
     neither of those two kinds has a likeness to times whose interval is above 0.
The paper's title holds of a kind if some of its fits behave like people, and 3 holds of those.

Seen before this was written, from one fit each: the LSTM of 32 cells (likeness 0.95; it gates;
it has all four costs; a third of opening came through its gate, and a tenth of closing), and the
leaky gate (0.82, with its parameters). So 3 to 6 are new only for other seeds, sizes and kinds.
A first form of that patch also changed what was in memory. By it, all of the LSTM's opening came
through its gate, and we had predicted the opposite of 6. The leaky gate's form, the rate and the
rule for stopping were set before any fit, and not changed after. The leaky gate's solver was:
on another file it ended in a poor optimum, so it now first takes everybody to be alike. That came
before any of 8 to 10 was run.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gatescope as gs
from gatescope.statistics.seeds import rank_correlation

Rows = list[dict[str, Any]]
READING: dict[str, Any] = {
    "columns": {
        "trial_type": "type",
        "match": "correctRName",
        "participant": "subjectNumber",
        "session": "SessionNr",
    },
    "skip": {"phase": "practice", "subjectNumber": [23, 150]},
    "min_rt": 150,
    "max_rt": 2200,
}
SIZES = {"lstm": (4, 8, 16, 32), "transformer": (4, 8, 16, 32), "ssm": (2, 4, 8, 16)}
SEEDS = {"lstm": 5, "transformer": 3, "ssm": 3}
RECOVERIES, CONTROLS = 20, 5
SOURCES = {"leaky-gate": gs.LeakyGate(), "lstm": gs.LSTM(32)}
_OWN = "ms", "spread", "time_factor", "odds_factor"
_FITTED: dict[str, Any] = {}  # the sources, which a worker fits once


def trials_of(file: Path) -> pd.DataFrame:
    """The file's trials under their usual names, so that R's slow format is read once."""
    rows = gs.behaviour(file, **READING).trials
    rows = rows[rows["trial_type"].notna()]
    kept = ["participant", "session", "block", "trial", "trial_type", "symbol", "match", "rt"]
    return rows[kept].assign(correct=rows["outcome"])


def fit(trials: pd.DataFrame, model: gs.Architecture, seed: int, removals: bool = False) -> Any:
    limits = {name: READING[name] for name in ("min_rt", "max_rt")}
    return gs.fit(trials, model=model, seed=seed, removals=removals, **limits)


def scores(found: Any) -> Rows:
    own = found.likeness.query("kind == 'model'")
    rows = own[["measure", "value", "low", "high", "ceiling"]].to_dict("records")
    plain = "weights", "converged", "loss", "accuracy", "peoples_accuracy"
    return rows + [{"measure": name, "value": float(getattr(found, name))} for name in plain]


def estimates(table: pd.DataFrame, names: Any) -> Rows:
    return table[["value", "low", "high"]].assign(measure=list(names)).to_dict("records")


def of_people(trials: pd.DataFrame, model: gs.Architecture, seed: int) -> Rows:
    """One fit's likeness, audit, costs and parameters, and how people's own repeat."""
    found = fit(trials, model, seed, removals=True)
    audit, costs = gs.audit_result(found.model), gs.costs(found.model)
    gating, paths = audit.scores.loc["input_gating"], costs.through_gate
    rows = [
        {"measure": "input_gating", "value": gating["value"], "verdict": audit.verdict},
        {"measure": "whole_gate", "value": gating["whole"], "where": gating["where"]},
        *estimates(costs.costs.loc["rt"], "cost " + costs.costs.loc["rt"].index),
        *estimates(paths, paths["cost"] + " " + paths["path"]),
        *estimates(found.parameters, "parameter " + found.parameters["parameter"]),
    ]
    lost = found.removals
    rows += estimates(lost, "lost " + lost["measure"] + " " + lost["parameter"])
    twice = found.participants.pivot_table(list(_OWN), "participant", "session").dropna()
    for name in _OWN:
        repeats, _ = rank_correlation(*twice[name].to_numpy().T)
        rows.append({"measure": f"retest {name}", **repeats._asdict()})
    return scores(found) + rows


def of_made_up(trials: pd.DataFrame, source: str, seed: int) -> Rows:
    """Fits to people of a known source, who are as many as the real ones and do as many trials."""
    if source == "noise":
        rng, did = np.random.default_rng(seed), ["rt", "correct"]
        sittings = trials.groupby(["participant", "session"]).indices.values()
        order = np.arange(len(trials))
        for rows in sittings:
            order[rows] = rng.permutation(rows)
        made, truth = trials.assign(**trials[did].iloc[order].set_axis(trials.index)), None
    else:
        if source not in _FITTED:
            _FITTED[source] = fit(trials, SOURCES[source], 0)
        truth = _FITTED[source]
        each = round(truth.trials / truth.people)
        made = gs.simulate(truth.model, truth.people, count=1, seed=seed, task={"trials": each})
    rows = []
    for kind, model in SOURCES.items():
        if seed >= CONTROLS and kind != source:
            continue
        found = (
            gs.fit(made, model=model, removals=False, max_rt=60_000)
            if truth
            else fit(made, model, 0)
        )
        own = scores(found)
        if truth and kind == source == "leaky-gate":
            ms = np.where(found.parameters["unit"] == "ms", found.model.population.ms, 1)
            true = np.array([truth.model.weights[n].item() for n in found.parameters["parameter"]])
            held = (found.parameters["low"] <= true * ms) & (true * ms <= found.parameters["high"])
            own.append({"measure": "covered", "value": held.mean()})
        rows += [row | {"fitted": kind} for row in own]
    return rows


def jobs() -> dict[str, tuple[Any, Any, int]]:
    """Each piece of work, by the name under which its rows are kept."""
    found: dict[str, tuple[Any, Any, int]] = {"leaky-gate 0 0": (of_people, gs.LeakyGate(), 0)}
    kinds = {"lstm": gs.LSTM, "transformer": gs.Transformer, "ssm": gs.SSM}
    for kind in SIZES:
        for seed, size in product(range(SEEDS[kind]), SIZES[kind]):
            found[f"{kind} {size} {seed}"] = of_people, kinds[kind](d_model=size), seed
    for source in *SOURCES, "noise":
        for seed in range(RECOVERIES if source == "leaky-gate" else CONTROLS):
            found[f"from-{source} 0 {seed}"] = of_made_up, source, seed
    return found


def run(name: str, trials: pd.DataFrame) -> pd.DataFrame:
    (work, what, seed), (kind, size, _) = jobs()[name], name.split()
    with warnings.catch_warnings(action="ignore", category=gs.GatescopeWarning):
        rows = work(trials, what, seed)
    return pd.DataFrame(rows).assign(job=name, kind=kind, size=int(size), seed=seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results/fits/fits.parquet"))
    parser.add_argument("--only", default="", help="Run the jobs whose names begin so, as lstm.")
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    table = pd.read_parquet(given.out) if given.out.exists() else pd.DataFrame({"job": []})
    names = [n for n in jobs() if n.startswith(given.only) and n not in set(table["job"])]
    given.out.parent.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as pool:
        for rows in pool.map(run, names, [trials_of(given.file)] * len(names)):
            table = pd.concat([table, rows], ignore_index=True)
            table.to_parquet(given.out, compression="zstd")
            print(rows["job"][0], flush=True)


if __name__ == "__main__":
    main()
