"""The audit of a language model: behaviour first, and a circuit only if it can do the task."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from gatescope.analysis.audit import verdict
from gatescope.analysis.heads import Observed, by_attention, observe
from gatescope.analysis.markers import dev_markers, score_markers
from gatescope.analysis.scores import baselines, learnt_accuracy
from gatescope.analysis.statistics import NO_ESTIMATE, as_table, share
from gatescope.language.model import LanguageModel
from gatescope.settings import check_count

SEQUENCES = 100
HEADS = 8
_DEV_PAIRS = 64
_COLUMNS = [
    "value",
    "low",
    "high",
    "n",
    "logit_diff",
    "patched_logit_diff",
    "constant",
    "untrained",
]


def audit(model: LanguageModel, count: int, heads: int, repair: bool) -> pd.DataFrame:
    """The usual table. Its `attrs` hold the baselines, the ranked heads, and why there are none."""
    check_count("heads", heads, 1, 10_000)
    trials = model.split("test", count)
    _say(model, f"Scoring {model.architecture.name} on {count:,} test sequences")
    test, simple = observe(model, trials), baselines(trials)["accuracy"]
    accuracy = share(test.prediction == trials.answer, trials.sequence)
    answers = as_table({"accuracy": accuracy}).set_index("measure")
    answers = answers.assign(logit_diff=test.margin.mean(), constant=simple.get("majority", np.nan))

    needed = learnt_accuracy(trials)
    has_learnt, receiver, ranked, reason = accuracy.value >= needed, None, [], None
    if has_learnt:
        _say(model, f"Its accuracy is {accuracy.value:.3f}. Ranking its heads on dev")
        table = _suspects(model, test).head(heads)
        model = replace(model, suspects=tuple(table.index))
        candidates = model.gates()
        receiver = dev_markers(model, _DEV_PAIRS)[0] if len(candidates) > 1 else min(candidates)
        _say(model, f"Patching the keys and queries of {receiver}")
        markers = score_markers(model, trials, candidates[receiver], repair=repair)
        ranked = table.reset_index().to_dict("records")
    else:
        markers = as_table(dict.fromkeys(model.task.markers(), NO_ESTIMATE)).set_index("measure")
        reason = (
            f"The model cannot do the task: it scores {accuracy.value:.3f}, the {simple.idxmax()} "
            f"baseline scores {simple.max():.3f}, and an audit needs {needed:.3f}. "
            "No circuit is reported."
        )
    table = pd.concat([answers, markers]).reindex(columns=_COLUMNS).astype({"n": int})
    table = table.assign(receiver=receiver, verdict=verdict(has_learnt, list(table["value"])[1:]))
    table.attrs = {"baselines": simple.to_dict(), "heads": ranked, "reason": reason}
    return table


def _suspects(model: LanguageModel, test: Observed) -> pd.DataFrame:
    """The first layer's heads are left out, since no head or MLP can feed them."""
    table, shape = by_attention(model, test), model.architecture
    return table.drop(shape.layer_heads(0)) if shape.layers > 1 else table


def _say(model: LanguageModel, message: str) -> None:
    if model.progress:
        print(message, file=sys.stderr)
