"""The report's sections, by chapter. Each gives None if what it shows was not run."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from gatescope.findings.results import Results
from gatescope.reports.blocks import Section
from gatescope.reports.sections import (
    alternatives,
    attention,
    audit,
    calibration,
    circuit,
    claims,
    comparison,
    explorer,
    figure1,
    figure3,
    gating,
    generalisation,
    mechanism,
    method,
    plateaus,
    population,
    predictors,
    readings,
    retest,
    search,
    seeds,
    solution,
    subjects,
    task,
    tracked,
    training,
    transfer,
    transitions,
    unmeasured,
)
from gatescope.reports.view import View

Source = TypeVar("Source", Results, View)


class Plan(NamedTuple, Generic[Source]):
    """A chapter before it is built."""

    id: str
    title: str
    builders: Sequence[Callable[[Source], Section | None]]


OPENING: Sequence[Plan[Results]] = (
    Plan(
        "compared",
        "Comparisons",
        (claims.by_setting, comparison.section, subjects.section, plateaus.section),
    ),
)
PER_SETTING: Sequence[Plan[View]] = (
    Plan("verdicts", "Verdicts", (claims.section,)),
    Plan("task", "The task and the test", (task.section, figure1.section)),
    Plan(
        "model",
        "One model up close",
        (
            population.featured,
            attention.section,
            figure3.section,
            explorer.section,
            audit.section,
            calibration.section,
        ),
    ),
    Plan(
        "seeds",
        "Training and seeds",
        (
            population.section,
            training.section,
            tracked.section,
            gating.section,
            seeds.section,
            transitions.section,
            retest.section,
        ),
    ),
    Plan(
        "further",
        "Looking further",
        (
            alternatives.section,
            solution.section,
            circuit.section,
            mechanism.section,
            mechanism.strategies,
            generalisation.section,
            predictors.section,
            transfer.section,
            readings.section,
        ),
    ),
)
CLOSING: Sequence[Plan[Results]] = (
    Plan("method", "How this was made", (unmeasured.section, search.section, method.section)),
)
