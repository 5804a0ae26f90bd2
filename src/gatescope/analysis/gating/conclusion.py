"""From an audit's scores to its verdict, and to a sentence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

GATES_FROM = 0.9
PARTLY_FROM = 0.75
NO_MARKERS = "The task defines no markers, so there is no gate to test: give it a markers()."
NO_EFFECT = (
    "Patches have no effect on this model, so its gates can't be tested: see that its `run` adds "
    "`changes` to the receivers, and records its senders."
)


def verdict(has_learnt: bool, markers: Sequence[float]) -> str:
    """A marker with no score is NaN. It can't show gating, and with no other nothing is known."""
    if not has_learnt or np.isnan(markers).all():
        return "inconclusive"
    if all(marker >= GATES_FROM for marker in markers):
        return "gates"
    if any(marker >= PARTLY_FROM for marker in markers):
        return "partly gates"
    return "does not gate"


def best_scores(markers: pd.DataFrame) -> pd.Series:
    """A gate that shows in the narrow patch is there, whatever other tokens add."""
    return markers[["balanced", "whole"]].max(axis=1)


def not_learnt(accuracy: float, baselines: pd.Series, needed: float) -> str:
    return (
        f"The model cannot do the task: it scores {accuracy:.3f}, the {baselines.idxmax()} "
        f"baseline scores {baselines.max():.3f}, and an audit needs {needed:.3f}."
    )


def conclusion(found: str, markers: pd.DataFrame) -> str:
    """Markers of which the same is true are named together."""
    facts: dict[tuple[str, str], list[str]] = {}
    for (name, row), score in zip(markers.iterrows(), best_scores(markers), strict=True):
        facts.setdefault(_fact(row, score), []).append(str(name).replace("_", " "))
    opening = "No gate could be tested" if found == "inconclusive" else f"The model {found}"
    clauses = (
        f"{' and '.join(names)} {verb}{'s' * (len(names) == 1)} {rest}"
        for (verb, rest), names in facts.items()
    )
    return f"{opening}: {'; '.join(clauses)}."


def _fact(marker: pd.Series, score: float) -> tuple[str, str]:
    if not marker["n"]:
        return "lack", "any pair whose edit flips the answer"
    if np.isnan(score):
        return "flip", "to one answer only, so that a constant answer would pass"
    if score < PARTLY_FROM:
        return "score", f"only {score:.2f}, even in the whole gate"
    if score < GATES_FROM:
        return "show", f"only in part ({score:.2f}), in {marker['where']}"
    missed = ", which the narrow patch misses" * bool(marker["balanced"] < GATES_FROM)
    return "sit", f"in {marker['where']}{missed}"
