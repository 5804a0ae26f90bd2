"""The paper's experiments and their follow-ups, as analyses of a study."""

import pandas as pd

from gatescope.analysis.base import Detailed, FinishedRun
from gatescope.models import Subject
from gatescope.paper.alternatives import alternatives
from gatescope.paper.evidence import evidence, outside_paper
from gatescope.paper.figure3 import figure3
from gatescope.paper.readings import DEFAULT, READINGS
from gatescope.paper.seeds import seeds_table
from gatescope.paper.solution import solution
from gatescope.paper.verdicts import verdicts_by_reading
from gatescope.statistics import Tables


class _OfThePaper(Detailed):
    def refuses(self, model: Subject) -> str | None:
        return outside_paper(model)


class Claims(_OfThePaper):
    name, tables = "claims", ("evidence", "figure3", "verdicts", "seeds")
    needs = "audit", "transitions", "solution"

    def measure(self, run: FinishedRun) -> Tables:
        return {"evidence": _evidence(run, DEFAULT), "figure3": figure3(run.model)}

    def summarise(self, tables: Tables) -> Tables:
        return {"verdicts": verdicts_by_reading(tables), "seeds": seeds_table(tables)}


class Robustness(_OfThePaper):
    name, tables, needs = "robustness", ("evidence",), ("claims",)

    def measure(self, run: FinishedRun) -> pd.DataFrame:
        return pd.concat([_evidence(run, name) for name in READINGS if name != DEFAULT])


class DevClaims(_OfThePaper):
    name, tables = "dev_claims", ("dev_evidence",)

    def measure(self, run: FinishedRun) -> pd.DataFrame:
        return evidence(run.model, run.model.split("dev"), READINGS[DEFAULT])


class Alternatives(_OfThePaper):
    name, tables = "alternatives", ("alternatives",)

    def measure(self, run: FinishedRun) -> pd.DataFrame:
        return alternatives(run.model, run.test)


class Solution(_OfThePaper):
    name, tables, compared = "solution", ("solution",), True

    def measure(self, run: FinishedRun) -> pd.DataFrame:
        return solution(run.model, run.test)


def _evidence(run: FinishedRun, reading: str) -> pd.DataFrame:
    return evidence(run.model, run.test, READINGS[reading]).assign(reading=reading)
