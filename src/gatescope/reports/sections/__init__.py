"""The report's sections, in order. Each gives None if what it shows was not run."""

from collections.abc import Callable

from gatescope.reports.blocks import Section
from gatescope.reports.sections import (
    attention,
    audit,
    claims,
    comparison,
    gating,
    method,
    patches,
    readings,
    retest,
    search,
    seeds,
    training,
    transitions,
)
from gatescope.reports.view import View
from gatescope.studies.results import Results

OPENING: tuple[Callable[[Results], Section | None], ...] = (comparison.section,)
PER_SETTING: tuple[Callable[[View], Section | None], ...] = (
    claims.section,
    patches.section,
    training.section,
    seeds.section,
    audit.section,
    attention.section,
    gating.section,
    transitions.section,
    readings.section,
    retest.section,
)
CLOSING: tuple[Callable[[Results], Section | None], ...] = (search.section, method.section)
