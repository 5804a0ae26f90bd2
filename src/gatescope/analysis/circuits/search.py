"""Prunes a model to a small circuit on dev, and tests it with all else resampled.

The pruning is that of Conmy et al. 2023 (arXiv 2304.14997), over edges at places.
"""

from collections.abc import Mapping
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
from scipy.special import softmax

from gatescope.analysis.circuits.experiments import (
    PATCHING,
    Batch,
    Experiment,
    Places,
    one_each,
    resampled,
    run_experiments,
)
from gatescope.models import Subject
from gatescope.patching.cuts import Edge, batches
from gatescope.statistics import as_table, ratio, share
from gatescope.tasks import Trials
from gatescope.waiting import Steps

THRESHOLD = 0.005
_KEPT_BYTES = 2**30  # the runs beyond these are made again for every edge

Circuit = Mapping[Edge, list[str]]


def find_circuit(model: Subject, dev: Trials, threshold: float = THRESHOLD) -> pd.DataFrame:
    """A row per edge and place that stays, with the `cost` of resampling that one too.

    From the logits backwards, an edge goes if that moves the answers' probabilities less than
    `threshold` further from the whole model's. Whole edges are tried first, then their places.
    """
    dev = dev.select(one_each(dev))
    places, answers = Places.by_field(dev), model.task.answer_ids
    possible = places.reaching(model)
    prepare, parts = partial(Batch, model, places, resampled(dev)), list(batches(model, dev))
    prepared = [prepare(parts[0])]
    prepared += map(prepare, parts[1 : _KEPT_BYTES // prepared[0].nbytes])

    def probabilities(kept: Circuit) -> np.ndarray:
        cuts = _all_else(possible, kept)
        every = Steps(chain(prepared, map(prepare, parts[len(prepared) :])), PATCHING, len(parts))
        return softmax(np.concatenate([batch.logits(cuts)[:, answers] for batch in every]), 1)

    def distance(kept: Circuit) -> float:
        return float(np.abs(probabilities(kept) - whole).sum(1).mean() / 2)

    kept = dict(reversed(possible.items()))
    whole, reached, costs = probabilities(kept), 0.0, {}
    for singly in Steps((False, True), PATCHING):
        for edge in Steps([edge for edge in kept if kept[edge]], PATCHING):
            for gone in Steps([[at] for at in kept[edge]] if singly else [kept[edge]], PATCHING):
                trial = kept | {edge: [at for at in kept[edge] if at not in gone]}
                if (further := distance(trial)) - reached < threshold:
                    kept[edge], reached = trial[edge], further
                elif singly:
                    costs[edge, gone[0]] = further - reached
    return pd.DataFrame(
        [(*edge, at, costs[edge, at]) for edge in possible for at in kept[edge]],
        columns=["sender", "receiver", "at", "cost"],
    )


def survival(model: Subject, circuit: pd.DataFrame, trials: Trials) -> pd.DataFrame:
    """Accuracy of the whole model, the circuit alone and no edge at all; and what survives.

    That is the circuit's agreement with the whole model's answers, from 0 with no edge to 1.
    """
    trials = trials.select(one_each(trials))
    places = Places.by_field(trials)
    possible = places.reaching(model)
    kept = {Edge(*edge): list(rows["at"]) for edge, rows in circuit.groupby(["sender", "receiver"])}
    experiments = [{}, _all_else(possible, kept), _all_else(possible, {})]
    readouts = run_experiments(model, places, resampled(trials), experiments)
    whole, alone, nothing = (each.prediction for each in readouts)
    floor = (nothing == whole).astype(float)
    found = {
        name: share(prediction == trials.answer)
        for name, prediction in (("model", whole), ("circuit", alone), ("no edge", nothing))
    }
    if not floor.all():
        kept_up = ratio((alone == whole) - floor, 1 - floor)
        # A bootstrap has no width at 100%.
        found["survives"] = kept_up._replace(low=min(kept_up.low, share(1 - floor[floor == 0]).low))
    return as_table(found).assign(edges=len(circuit), of=sum(map(len, possible.values())))


def _all_else(possible: Circuit, kept: Circuit) -> Experiment:
    """Cut every edge at every place, but for those that are kept."""
    cut = {edge: set(names).difference(kept.get(edge, ())) for edge, names in possible.items()}
    return {edge: names for edge, names in cut.items() if names}
