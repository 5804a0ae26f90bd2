"""From an audit's scores to its verdict, and to a sentence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gatescope.models import Architecture, Subject
from gatescope.models.wrapped.subject import WrappedModel

GATES_FROM = 0.9
PARTLY_FROM = 0.75
NO_MARKERS = "The task defines no markers, so there is no gate to test: give it a markers()."
NO_EFFECT = (
    "Patches have no effect on the gates of {}, which can't be tested: see that the model's `run` "
    "adds `changes` to the receivers, and records its senders."
)
NO_GATE = (
    "There is no gate to test in {}, whose edit changes only an item: the same trials are written "
    "and read. A marker's edit must change the `writes` or `reads` of an Outcome, as a cue does."
)
EVERYTHING = (
    "All that the model knows passes through what is named as the gate of {}, so any edit would "
    "pass: name a gate, such as keys or queries, and not the memory itself."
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


def no_control(model: Subject) -> str:
    """Why `model.untrained()` gives none."""
    if isinstance(model, WrappedModel):
        cause = model.control()
    elif isinstance(model.architecture, Architecture):
        cause = "its `run` must compute from its `weights`"
    else:
        cause = (
            "only a model with a gs.Architecture, or an `untrained` of its own, has fresh weights"
        )
    return f"`untrained` is empty: {cause}."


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
