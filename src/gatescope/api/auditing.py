"""Scores on the test split, of the baselines and of one model, and the check of a subject."""

from typing import NamedTuple

import pandas as pd

from gatescope.analysis import scores
from gatescope.analysis.gating import audit as auditing
from gatescope.analysis.generalisation.conditions import generalisation
from gatescope.analysis.generalisation.counterexamples import extent, shortest_errors
from gatescope.models import checker
from gatescope.reports.display.notebook import drawn_audit
from gatescope.store.opening import Model, load
from gatescope.tasks import split
from gatescope.tasks.registry import GivenTask, make_task
from gatescope.tasks.splits import HELD_OUT_SEQUENCES


class Generalisation(NamedTuple):
    """Every sequence of up to `searched_trials` trials was tried, as `search` says in words."""

    conditions: pd.DataFrame
    shortest_errors: pd.DataFrame
    searched_trials: int
    search: str


def baselines(
    task: GivenTask = None, *, count: int = HELD_OUT_SEQUENCES, data_seed: int = 0
) -> pd.DataFrame:
    """Each baseline's accuracy, precision and recall on `count` test sequences."""
    return scores.baselines(split(make_task(task), "test", count, data_seed))


def audit(
    model: Model,
    *,
    count: int | None = None,
    repair: bool = False,
    top_heads: int | None = None,
    device: str | None = None,
    task: GivenTask = None,
) -> pd.DataFrame:
    """Accuracy and the gating markers on `count` test sequences, a row each, with the verdict.

    `value` is a marker's narrow patch and `whole` the whole gate; `conclusion` sums them up.
    `constant` and `untrained` are what one fixed answer and fresh weights score on the same pairs.
    `count` is 1,000, or 100 for a language model, of which the `top_heads` on dev are patched.
    `task` is another task to test on, or settings that change the model's own.
    """
    found = audit_result(
        model, count=count, repair=repair, top_heads=top_heads, device=device, task=task
    )
    table = found.table()
    table.attrs = found.details()
    return drawn_audit(table, found.verdict, found.conclusion)


def audit_result(
    model: Model,
    *,
    count: int | None = None,
    repair: bool = False,
    top_heads: int | None = None,
    device: str | None = None,
    task: GivenTask = None,
) -> auditing.AuditResult:
    """The same as `audit`, as one value: `.verdict`, `.conclusion`, `.scores` and the rest."""
    model = load(model, task, device=device, move=True)
    test = model.split("test", model.audited_sequences if count is None else count)
    return auditing.audit(model, test, repair=repair, top_heads=top_heads)


def generalise(
    model: Model,
    *,
    count: int = HELD_OUT_SEQUENCES,
    device: str | None = None,
    task: GivenTask = None,
) -> Generalisation:
    """Accuracy and gating by condition, on `count` sequences each, and the shortest errors.

    Its markers are the narrow patches.
    `task` is another task to test on, or settings that change the model's own.
    """
    model = load(model, task, device=device, move=True, pretrained=False)
    conditions, errors = generalisation(model, count), shortest_errors(model, count)
    return Generalisation(conditions, *errors, extent(model.task, *errors))


def check_subject(subject: Model) -> None:
    """Raise an error that names the first mistake found in a subject, if there is one."""
    checker.check_subject(load(subject))
