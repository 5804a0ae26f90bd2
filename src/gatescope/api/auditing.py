"""Scores on the test split: of the baselines, and of one model."""

from typing import NamedTuple

import pandas as pd

from gatescope.analysis import audit as auditing
from gatescope.analysis import scores
from gatescope.analysis.counterexamples import shortest_errors
from gatescope.analysis.generalisation import generalisation
from gatescope.analysis.markers import best_receiver
from gatescope.api.display import drawn_audit
from gatescope.api.opening import Model, open_model, open_small_model
from gatescope.errors import GatescopeError
from gatescope.language import LanguageModel
from gatescope.language import audit as language
from gatescope.tasks import ReferenceBack, Task, split
from gatescope.tasks.splits import HELD_OUT_SEQUENCES


class Generalisation(NamedTuple):
    """Every sequence of up to `searched_trials` trials was tried for `shortest_errors`."""

    conditions: pd.DataFrame
    shortest_errors: pd.DataFrame
    searched_trials: int


def baselines(
    task: Task | None = None, *, count: int = HELD_OUT_SEQUENCES, data_seed: int = 0
) -> pd.DataFrame:
    """Each baseline's accuracy, precision and recall on `count` test sequences."""
    return scores.baselines(split(task or ReferenceBack(), "test", count, data_seed))


def audit(
    model: Model,
    *,
    count: int | None = None,
    repair: bool = False,
    top_heads: int | None = None,
    device: str | None = None,
) -> pd.DataFrame:
    """Accuracy and the gating markers on `count` test sequences, a row each, with the verdict.

    `constant` and `untrained` are what one fixed answer and fresh weights score on the same pairs.
    `count` is 1,000, or 100 for a language model, of which the `top_heads` on dev are patched.
    """
    model = open_model(model, device)
    if isinstance(model, LanguageModel):
        count = language.SEQUENCES if count is None else count
        top_heads = language.HEADS if top_heads is None else top_heads
        return drawn_audit(language.audit(model, count, top_heads, repair))
    if top_heads is not None:
        raise GatescopeError("top_heads is for a language model, hf:NAME: leave it out")
    count = HELD_OUT_SEQUENCES if count is None else count
    test = model.split("test", count)
    return drawn_audit(auditing.audit(model, test, repair=repair))


def generalise(
    model: Model, *, count: int = HELD_OUT_SEQUENCES, device: str | None = None
) -> Generalisation:
    """Accuracy and gating by condition, on `count` sequences each, and the shortest errors."""
    model = open_small_model(model, device)
    conditions = generalisation(model, model.gates()[best_receiver(model)], count)
    return Generalisation(conditions, *shortest_errors(model, count))
