"""Whether gating survives other architectures: the tables of docs/findings/survival.md."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from doctools import markdown
from doctools.collect import RESULTS, ROOT
from doctools.predictions import LEVEL, Test, counted, tabled
from doctools.seeds import MARKERS, gating_by_seed
from gatescope.findings.results import Results
from gatescope.statistics.seeds import UNIT, censored_median, difference, seed_mean
from gatescope.store.results import read_results

PAGE = ROOT / "docs/findings/survival.md"
ROWS = {
    "paper": "the paper's model",
    "layer-norm": "with layer norm",
    "mlp": "with MLPs",
    "rotary": "with rotary positions",
    "ssm": "state-space model",
}
CONSTANT, FEWEST_SEEDS = 0.5, 3


def drawn() -> dict[Path, str]:
    results = read_results(RESULTS / "survival")
    seeds = gating_by_seed(results)
    texts = {
        "gating": _gating(seeds),
        "markers": _markers(seeds[seeds["learnt"]]),
        "predictions": tabled(predictions(seeds[seeds["learnt"]])),
        "settings": _settings(results, seeds),
    }
    return {PAGE: markdown.fill(PAGE.read_text("utf-8"), texts.__getitem__)}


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


def _markers(learnt: pd.DataFrame) -> str:
    def cell(seeds: pd.DataFrame, marker: str) -> str:
        return f"{_mean(seeds[marker])}<br>narrow {_mean(seeds[f'narrow_{marker}'])}"

    rows = ([name, *(cell(_of(learnt, row), x) for x in MARKERS)] for row, name in ROWS.items())
    return markdown.table(["", *(each.replace("_", " ") for each in MARKERS)], rows)


def _settings(results: Results, seeds: pd.DataFrame) -> str:
    def cells(row: str) -> list[object]:
        model, training = (results.settings[row][part] for part in ("model", "training"))
        runs = _of(seeds, row)
        reached = runs["status"] == "reached criterion"
        median = censored_median(np.where(reached, runs["epochs"], np.nan)).value
        return [
            model["d_model"],
            model.get("init_scale", "-"),
            *(f"{training[key]:g}" for key in ("lr", "halving_epochs", "batch_size")),
            counted(reached),
            "past the cap" if np.isnan(median) else f"{median:g}",
            " to ".join(markdown.percent(x, 1) for x in runs["accuracy"].agg(["min", "max"])),
        ]

    header = ["", "`d_model`", "`init_scale`", "`lr`", "`halving_epochs`", "`batch_size`"]
    header += ["reach 99%", "median epochs", "test accuracy"]
    return markdown.table(header, ([name, *cells(row)] for row, name in ROWS.items()))
