"""The audit: accuracy, the markers with their controls, and a verdict."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gatescope.analysis.markers import best_receiver, score_markers
from gatescope.analysis.scores import accuracy, baselines, learnt_accuracy, scores
from gatescope.analysis.statistics import as_table
from gatescope.models import Subject
from gatescope.tasks import Trials

GATES_FROM = 0.9
PARTLY_FROM = 0.75


def verdict(has_learnt: bool, markers: Sequence[float]) -> str:
    """A marker with no pair is NaN. It can't show gating, and with no other nothing is known."""
    if not has_learnt or np.isnan(markers).all():
        return "inconclusive"
    if all(marker >= GATES_FROM for marker in markers):
        return "gates"
    if any(marker >= PARTLY_FROM for marker in markers):
        return "partly gates"
    return "does not gate"


def audit(model: Subject, trials: Trials, *, repair: bool = False) -> pd.DataFrame:
    """A row for accuracy and for each marker."""
    receiver, candidates = best_receiver(model), model.gates()
    fresh = model.architecture.initial_weights(model.task, np.random.default_rng(0))
    untrained = replace(model, weights=fresh).to(model.device)
    markers, controls = (
        score_markers(each, trials, candidates[receiver], repair=repair)
        for each in (model, untrained)
    )
    markers["untrained"] = controls.get("value")

    answers = as_table({"accuracy": accuracy(model, trials)}).set_index("measure")
    measured = scores(model, trials)
    answers = answers.assign(
        logit_diff=measured["logit_diff"],
        constant=baselines(trials)["accuracy"].get("majority", np.nan),
        untrained=scores(untrained, trials)["accuracy"],
    )
    has_learnt = measured["accuracy"] >= learnt_accuracy(trials)
    columns = ["value", "low", "high", "n", "logit_diff", "patched_logit_diff"]
    table = pd.concat([answers, markers]).reindex(columns=[*columns, "constant", "untrained"])
    found = verdict(has_learnt, table["value"].tolist()[1:])
    return table.astype({"n": int}).assign(receiver=receiver, verdict=found)
