"""The paper's experiments and their follow-ups, as analyses of a study."""

from functools import partial

import pandas as pd

from gatescope.analysis.base import Detailed, FinishedRun
from gatescope.analysis.gating.audit import audit
from gatescope.analysis.scores import final_scores
from gatescope.paper.alternatives import alternatives
from gatescope.paper.evidence import evidence, outside_paper
from gatescope.paper.figure3 import figure3
from gatescope.paper.readings import DEFAULT, READINGS
from gatescope.paper.seeds import seeds_table
from gatescope.paper.solution import solution
from gatescope.paper.verdicts import verdicts_by_reading
from gatescope.patching.jobs import keeping_runs


def _evidence(run: FinishedRun, reading: str) -> pd.DataFrame:
    return evidence(run.model, run.test, READINGS[reading]).assign(reading=reading)


@keeping_runs()
def _solution_kind(run: FinishedRun) -> pd.DataFrame:
    """The run's row of the table `seeds`, without the many rows that lead to it."""
    tables = {
        "runs": final_scores(run),
        "evidence": _evidence(run, DEFAULT),
        "audit": audit(run.model, run.test).table(),
        "solution": solution(run.model, run.test),
    }
    seeds = seeds_table({name: table.assign(seed=run.seed) for name, table in tables.items()})
    return seeds.drop(columns="typical")


_of_the_paper = partial(Detailed, refuses=outside_paper)

OF_THE_PAPER = (
    _of_the_paper(
        "claims",
        lambda run: (_evidence(run, DEFAULT), figure3(run.model)),
        tables=("evidence", "figure3", "verdicts", "seeds"),
        needs=("audit", "transitions", "solution"),
        summarise=lambda made: {"verdicts": verdicts_by_reading(made), "seeds": seeds_table(made)},
    ),
    _of_the_paper(
        "robustness",
        lambda run: pd.concat([_evidence(run, name) for name in READINGS if name != DEFAULT]),
        tables=("evidence",),
        needs=("claims",),
    ),
    _of_the_paper("alternatives", lambda run: alternatives(run.model, run.test)),
    _of_the_paper("solution", lambda run: solution(run.model, run.test), compared=True),
    _of_the_paper("solution_kind", _solution_kind),
    _of_the_paper(
        "dev_claims",
        lambda run: evidence(run.model, run.model.split("dev"), READINGS[DEFAULT]),
        tables=("dev_evidence",),
    ),
)
