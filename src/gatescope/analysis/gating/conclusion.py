"""From an audit's scores to its verdict, and to a sentence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gatescope.analysis.gating.markers import NO_CANDIDATES, content_markers
from gatescope.analysis.gating.whole import all_carrying
from gatescope.analysis.scores import learnt_accuracy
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


def judge(
    model: Subject, control: Subject | None, markers: pd.DataFrame, obstacles: list[str]
) -> tuple[str, str, str]:
    """The verdict, that of the narrow patches alone, and the conclusion in words.

    `markers` has a row for each. Any of the `obstacles` makes the audit inconclusive.
    """
    unpaired = markers.index[markers["n"] == 0]
    no_gates = [name for name in unpaired if name in content_markers(model.task)]
    markers, said = markers.drop(no_gates), list(obstacles)
    found = verdict(not obstacles, scores(markers).tolist())
    if len(markers) and not obstacles:
        said.append(_sentence(found, markers))
    if no_gates:
        said.append(NO_GATE.format(", ".join(no_gates)))
    if not (control or model.top_heads):
        said.append(no_control(model))
    return found, verdict(not obstacles, markers["value"].tolist()), " ".join(said)


def verdict(has_learnt: bool, markers: Sequence[float]) -> str:
    """What these scores come to. With a NaN, there is a verdict only if no score would alter it."""
    found = {_verdict(np.nan_to_num(markers, nan=extreme)) for extreme in (0, 1)}
    return found.pop() if has_learnt and len(markers) and len(found) == 1 else "inconclusive"


def _verdict(markers: np.ndarray) -> str:
    if (markers >= GATES_FROM).all():
        return "gates"
    return "partly gates" if (markers >= PARTLY_FROM).any() else "does not gate"


def scores(markers: pd.DataFrame) -> pd.Series:
    """Each marker's better score, narrow or whole, as a gate that shows in either is there.

    A patch that has no score may have been the better one, so then there is none.
    """
    return markers[["balanced", "whole"]].max(axis=1, skipna=False)


def headline_scores(table: pd.DataFrame) -> pd.DataFrame:
    """An audit's rows, with `value`, `low` and `high` of the score that the verdict judges."""
    if "whole" not in table:
        return table
    value = scores(table).where(table.get("measure", table.index) != "accuracy", table["value"])
    is_whole, is_narrow = value == table["whole"], value == table["value"]
    ends = {x: table[f"whole_{x}"].where(is_whole, table[x][is_narrow]) for x in ("low", "high")}
    return table.assign(value=value, **ends)


def not_learnt(accuracy: float, baselines: pd.Series) -> str:
    return (
        f"The model cannot do the task: it scores {accuracy:.3f}, the {baselines.idxmax()} baseline"
        f" scores {baselines.max():.3f}, and an audit needs {learnt_accuracy(baselines):.3f}."
    )


def faults(model: Subject, dead: list[str], learnt: bool) -> list[str]:
    """Why the model's gates can't be judged, if they can't. No patch reaches the `dead` ones."""
    if model.top_heads and not learnt:
        return ["No circuit is reported."]
    if not model.task.markers():
        return [NO_MARKERS]
    if not model.gates():
        return [NO_CANDIDATES]
    if dead:
        return [NO_EFFECT.format(", ".join(dead))]
    total = all_carrying(model) if learnt else []
    return [EVERYTHING.format(", ".join(total))] if total else []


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
    return f"The control `untrained`, which the verdict does not need, is empty: {cause}."


def _sentence(found: str, markers: pd.DataFrame) -> str:
    """The verdict and each marker's part in it. Those of which the same is true go together."""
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
