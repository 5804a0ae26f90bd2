"""The audit: accuracy, the markers with their controls, and a verdict."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gatescope.analysis.base import Detailed, FinishedRun
from gatescope.analysis.gating.heads import observe, suspects
from gatescope.analysis.gating.markers import best_receiver, score_markers
from gatescope.analysis.scores import baselines, learnt_accuracy
from gatescope.models import Subject
from gatescope.models.constructed import CONSTRUCTED, constructed
from gatescope.statistics import NO_ESTIMATE, Estimate, as_table, share
from gatescope.tasks import Task, Trials, split
from gatescope.tasks.splits import HELD_OUT_SEQUENCES

GATES_FROM = 0.9
PARTLY_FROM = 0.75
_FEW_PAIRS = 64
_COLUMNS = [*Estimate._fields, "logit_diff", "patched_logit_diff", "constant", "untrained"]


def verdict(has_learnt: bool, markers: Sequence[float]) -> str:
    """A marker with no pair is NaN. It can't show gating, and with no other nothing is known."""
    if not has_learnt or np.isnan(markers).all():
        return "inconclusive"
    if all(marker >= GATES_FROM for marker in markers):
        return "gates"
    if any(marker >= PARTLY_FROM for marker in markers):
        return "partly gates"
    return "does not gate"


def audit(
    model: Subject, trials: Trials, *, repair: bool = False, top_heads: int | None = None
) -> pd.DataFrame:
    """A row for accuracy and for each marker.

    With `top_heads`, patching is dear. It is done only if the model has learnt, and only in so many
    heads. Then `attrs` hold the baselines, those heads, and the reason if there are none.
    """
    model.say(f"Scoring {len(trials.tokens):,} test sequences")
    test, simple = observe(model, trials, attention=bool(top_heads)), baselines(trials)["accuracy"]
    accuracy = share(test.prediction == trials.answer, trials.sequence)
    needed = learnt_accuracy(trials)
    answers = as_table({"accuracy": accuracy}).set_index("measure")
    answers = answers.assign(logit_diff=float(test.margin.mean()), constant=simple["majority"])
    receiver = None
    notes: dict[str, Any] = {"baselines": simple.to_dict(), "heads": [], "reason": None}
    if top_heads and accuracy.value < needed:
        markers = as_table(dict.fromkeys(model.task.markers(), NO_ESTIMATE)).set_index("measure")
        notes["reason"] = (
            f"The model cannot do the task: it scores {accuracy.value:.3f}, the {simple.idxmax()} "
            f"baseline scores {simple.max():.3f}, and an audit needs {needed:.3f}. "
            "No circuit is reported."
        )
    else:
        if top_heads:
            model.say(f"Its accuracy is {accuracy.value:.3f}. Ranking its heads on dev")
            ranked = suspects(model, test).head(top_heads)
            model = model.gated_by(tuple(ranked.index))
            notes["heads"] = ranked.reset_index().to_dict("records")
        receiver = best_receiver(model, _FEW_PAIRS) if top_heads else best_receiver(model)
        model.say(f"Patching the keys and queries of {receiver}")
        markers = score_markers(model, trials, gates := model.gates()[receiver], repair=repair)
        if control := model.untrained():
            answers["untrained"] = (observe(control, trials).prediction == trials.answer).mean()
            markers["untrained"] = score_markers(control, trials, gates, repair=repair).get("value")
    table = pd.concat([answers, markers]).reindex(columns=_COLUMNS).astype({"n": int})
    found = verdict(accuracy.value >= needed, table["value"].tolist()[1:])
    table = table.assign(receiver=receiver, verdict=found)
    table.attrs = notes if top_heads else {}
    return table


def calibration(task: Task, count: int = HELD_OUT_SEQUENCES) -> pd.DataFrame:
    """The audit of every constructed model."""
    test = split(task, "test", count)
    audits = {name: audit(constructed(name, task), test) for name in CONSTRUCTED}
    return pd.concat(audits, names=["model"]).reset_index()


class Audit(Detailed):
    name, tables, compared = "audit", ("audit",), True

    def measure(self, run: FinishedRun) -> pd.DataFrame:
        return audit(run.model, run.test).reset_index()
