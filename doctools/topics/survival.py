"""Whether gating survives other architectures."""

from collections.abc import Iterator

import pandas as pd

from doctools import markdown
from doctools.collect import RESULTS
from doctools.predictions import LEVEL, Test, counted, tabled
from doctools.seeds import gating_by_seed
from doctools.topics import Drawn
from gatescope.statistics.seeds import UNIT, difference, seed_mean
from gatescope.store.results import read_results

ROWS = {
    "paper": "the paper's model",
    "layer-norm": "with layer norm",
    "mlp": "with MLPs",
    "rotary": "with rotary positions",
    "ssm": "state-space model",
}
CONSTANT, FEWEST_SEEDS = 0.5, 3


def drawn() -> Drawn:
    seeds = gating_by_seed(read_results(RESULTS / "survival"))
    return {"gating": _gating(seeds), "predictions": tabled(predictions(seeds[seeds["learnt"]]))}


def predictions(learnt: pd.DataFrame) -> Iterator[Test]:
    gating = {row: _of(learnt, row)["gating"].to_numpy() for row in ROWS}
    for row, name in ROWS.items():
        mean, enough = seed_mean(gating[row], UNIT), len(gating[row]) >= FEWEST_SEEDS
        found = f"{markdown.percents(mean)} over {mean.n} seeds" if enough else "untested"
        yield Test(f"above {CONSTANT:.0%}: {name}", found, None, enough and mean.low > CONSTANT)
    for predicted, row, sign in (
        ("lower with MLPs", "mlp", -1),
        ("higher in the state-space model", "ssm", 1),
    ):
        gap, p = difference(gating[row], gating["paper"])
        found = markdown.percents(gap, unit=" points")
        yield Test(predicted, found, p, bool(gap.value * sign > 0 and p < LEVEL))


def _of(seeds: pd.DataFrame, row: str) -> pd.DataFrame:
    return seeds[seeds["setting"] == row]


def _mean(values: pd.Series) -> str:
    return markdown.percents(seed_mean(values.to_numpy(), UNIT))


def _gating(seeds: pd.DataFrame) -> str:
    def cells(row: str) -> list[object]:
        learnt, paper = (_of(seeds[seeds["learnt"]], each) for each in (row, "paper"))
        verdicts = [(learnt["verdict"] == x).sum() for x in ("gates", "partly gates")]
        gap, _ = difference(learnt["gating"].to_numpy(), paper["gating"].to_numpy())
        against = "" if row == "paper" else markdown.percents(gap, unit=" points")
        return [counted(_of(seeds, row)["learnt"]), *verdicts, _mean(learnt["gating"]), against]

    header = ["", "seeds that learn", "gate", "partly gate", "weakest marker", "difference"]
    return markdown.table(header, ([name, *cells(row)] for row, name in ROWS.items()))
