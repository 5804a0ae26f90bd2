"""The tables of likeness: every model and baseline, side by side."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gatescope.people.costs.contrasts import ADJUSTED, MAIN_COSTS
from gatescope.people.costs.estimates import of_people
from gatescope.people.likeness.candidates import BASELINE, MODEL, Candidate, baseline_label
from gatescope.people.likeness.controls import COLUMNS, controls
from gatescope.people.likeness.diffusion import standardised
from gatescope.people.likeness.history_variance import Score
from gatescope.people.likeness.sample import ADDED, Sample, Scored, best, over_seeds
from gatescope.people.saving import for_hssm
from gatescope.people.seen import SeenReferenceBack
from gatescope.statistics import Estimate
from gatescope.statistics.seeds import seed_mean
from gatescope.waiting import Steps

_TABLE = "model", "measure", "value", "low", "high", "ceiling", "per_trial", "kind", "widened_low"


@dataclass(frozen=True, eq=False, repr=False)
class Likeness:
    """`table` has a row per model and measure. `verdicts` name each measure's `best` in words.

    `per_trial` is the share of single trials' variance, and `widened_low` the interval's lower end
    once it allows for the number of models. In `histories`, `C= R! > R same` is a comparison trial
    with this symbol, a reference trial with another, and then this trial.
    """

    table: pd.DataFrame
    models: pd.DataFrame
    seeds: pd.DataFrame
    costs: pd.DataFrame
    histories: pd.DataFrame
    controls: pd.DataFrame
    hssm: pd.DataFrame
    best: str | None
    verdicts: dict[str, str]
    people: int
    trials: int

    def __repr__(self) -> str:
        return f"{self.table}\nOf {self.people:,} people, the best model is: {self.best}"


Fits = Mapping[str, Mapping[int | None, Scored]]


def standings(sample: Sample, candidates: Sequence[Candidate]) -> Likeness:
    """Scores each candidate's networks on the people, and makes the tables."""
    fits: dict[str, dict[int | None, Scored]] = {each.label: {} for each in candidates}
    turns = [(each, seed) for each in candidates for seed in each.networks]
    for candidate, seed in Steps(turns, "Setting models against people"):
        fits[candidate.label][seed] = sample.score(candidate.networks[seed]())
    last = {each.label: fits[each.label] for each in candidates if each.is_last}
    eases = {label: {seed: fit.ease for seed, fit in own.items()} for label, own in last.items()}
    table = pd.DataFrame(_table(sample, candidates, fits), columns=_TABLE)
    models = pd.DataFrame(_described(each, fits[each.label]) for each in candidates)
    trained, winners = models["model"][models["kind"] == MODEL], {}
    for measure in sample.variances:
        added = {label: _scores(fits[label], measure + ADDED) for label in trained}
        winners[measure] = best(added, len(candidates))
    return Likeness(
        table,
        models.astype({"epoch": float, "window": "Int64"}),
        _seeds(fits),
        pd.DataFrame(_costs(sample, fits), columns=["model", "cost", *Estimate._fields]),
        pd.concat(_histories(sample, fits), ignore_index=True),
        controls(sample, eases) if sample.controls else pd.DataFrame(columns=COLUMNS),
        _hssm(sample, last),
        next(iter(winners.values())),
        {m: _verdict(table[table["measure"] == m], label) for m, label in winners.items()},
        sample.trials["participant"].nunique(),
        len(sample.trials),
    )


def _verdict(rows: pd.DataFrame, winner: str | None) -> str:
    if winner is None:
        return "No model surely adds to the baselines, allowing for the number tried."
    others = rows["value"][rows["kind"] != MODEL]
    higher = (others > rows["value"][rows["model"] == winner].item()).sum()
    return (
        f"The best model is {winner}: it adds most to the baselines. Of the {len(others)} "
        f"baselines and untrained networks, {higher} score higher alone."
    )


def _scores(fits: Mapping[int | None, Scored], measure: str) -> list[Score]:
    return [fit.scores[measure] for fit in fits.values()]


def _table(sample: Sample, candidates: Sequence[Candidate], fits: Fits) -> Iterator[tuple]:
    ceilings = sample.ceilings()
    rows = [(e.label, e.kind, m, _scores(fits[e.label], m)) for e in candidates for m in ceilings]
    for name, scores in sample.baselines.items():
        rows += [(baseline_label(name), BASELINE, m, [score]) for m, score in scores.items()]
    for label, kind, measure, each in rows:
        per_trial = np.mean([score.per_trial for score in each])
        widened = over_seeds(each, len(candidates)).low
        yield label, measure, *over_seeds(each)[:3], ceilings[measure], per_trial, kind, widened


def _described(candidate: Candidate, fits: Mapping[int | None, Scored]) -> dict[str, Any]:
    return {
        "model": candidate.label,
        "kind": candidate.kind,
        "setting": candidate.setting or candidate.label,
        "epoch": candidate.epoch,
        "seeds": len(fits),
        "accuracy": np.mean([fit.accuracy for fit in fits.values()]),
        "window": next(iter(fits.values())).in_view,
    }


def _seeds(fits: Fits) -> pd.DataFrame:
    rows = [
        {"model": label, "seed": seed, "accuracy": fit.accuracy}
        | {measure: score.value for measure, score in fit.scores.items()}
        for label, seeds in fits.items()
        for seed, fit in seeds.items()
    ]
    return pd.DataFrame(rows).astype({"seed": "Int64"})


def _costs(sample: Sample, fits: Fits) -> Iterator[tuple]:
    """Each model's costs of reference-back, with an interval over people's sequences and seeds."""
    people = pd.Index(sample.trials["participant"].unique())
    for label, seeds in fits.items() if isinstance(sample.seen, SeenReferenceBack) else ():
        costs = [of_people(sample.trials, f.margin, people, ADJUSTED)[1] for f in seeds.values()]
        by_cost = np.stack(costs, axis=1)[: len(MAIN_COSTS)]
        for cost, rows in zip(MAIN_COSTS, by_cost, strict=True):
            if len(rows) == 1 or not np.isfinite(rows[:, 0]).all():
                yield label, cost, *rows[0, :3], int(rows[0, 3])
                continue
            value, _, high, n = seed_mean(rows[:, 0])
            half = np.hypot(high - value, (rows[:, 2] - rows[:, 0]).mean())
            yield label, cost, value, value - half, value + half, n


def _histories(sample: Sample, fits: Fits) -> Iterator[pd.DataFrame]:
    for measure, variance in sample.variances.items():
        observed = variance.by_history()
        observed.insert(0, "measure", measure)
        for label, seeds in fits.items():
            predicted = np.mean([each.by_history for each in _scores(seeds, measure)], axis=0)
            is_fitted = any(fit.is_fitted for fit in seeds.values())  # its margin predicts no time
            margin = np.nan if is_fitted else variance.means(_mean_margin(seeds))
            yield observed.assign(model=label, predicted=predicted, margin=margin)
        for name, scores in sample.baselines.items():
            predicted = scores[measure].by_history
            yield observed.assign(model=baseline_label(name), predicted=predicted, margin=np.nan)


def _mean_margin(seeds: Mapping[int | None, Scored]) -> np.ndarray:
    return np.mean([standardised(fit.margin) for fit in seeds.values()], axis=0)


def _hssm(sample: Sample, fits: Fits) -> pd.DataFrame:
    """The trials for HSSM, with each model's margin under a name that does in a formula."""
    columns: dict[str, np.ndarray] = {}
    for label, seeds in fits.items():
        name = "margin_" + re.sub(r"[^a-z0-9]+", "_", label.lower()).strip("_")
        while name in columns:
            name += "_"
        columns[name] = _mean_margin(seeds)
    table = for_hssm(sample.trials).join(pd.DataFrame(columns, sample.trials.index))
    return table.reset_index(drop=True)
