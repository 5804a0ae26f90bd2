"""From an audit's scores to its verdict, and to a sentence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

GATES_FROM = 0.9
PARTLY_FROM = 0.75
NO_MARKERS = "The task defines no markers, so there is no gate to test: give it a markers()."
NO_EFFECT = (
    "Patches have no effect on the gates of {}, which can't be tested: see that the model's `run` "
    "adds `changes` to the receivers, and records its senders."
)


def verdict(has_learnt: bool, markers: Sequence[float]) -> str:
    """A marker with no score is NaN. Then there is a verdict only if no score would alter it."""
    found = {_verdict(np.nan_to_num(markers, nan=extreme)) for extreme in (0, 1)}
    return found.pop() if has_learnt and len(markers) and len(found) == 1 else "inconclusive"


def _verdict(markers: np.ndarray) -> str:
    if (markers >= GATES_FROM).all():
        return "gates"
    return "partly gates" if (markers >= PARTLY_FROM).any() else "does not gate"


def scores(markers: pd.DataFrame, of: Sequence[str] = ("balanced", "whole")) -> pd.Series:
    """What a verdict judges: the better of these patches, as a gate that shows in one is there.

    A patch that has no score may have been the better one, so then there is none.
    """
    return markers[list(of)].max(axis=1, skipna=False)


def not_learnt(accuracy: float, baselines: pd.Series, needed: float) -> str:
    return (
        f"The model cannot do the task: it scores {accuracy:.3f}, the {baselines.idxmax()} "
        f"baseline scores {baselines.max():.3f}, and an audit needs {needed:.3f}."
    )


def conclusion(found: str, markers: pd.DataFrame) -> str:
    """Markers of which the same is true are named together."""
    facts: dict[tuple[str, str], list[str]] = {}
    for (name, row), score in zip(markers.iterrows(), scores(markers), strict=True):
        facts.setdefault(_fact(row, score), []).append(str(name).replace("_", " "))
    opening = "No verdict can be given" if found == "inconclusive" else f"The model {found}"
    clauses = (
        f"{' and '.join(names)} {verb}{'s' * (len(names) == 1)} {rest}"
        for (verb, rest), names in facts.items()
    )
    more = " More sequences may settle it." * (found == "inconclusive")
    return f"{opening}: {'; '.join(clauses)}.{more}"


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
