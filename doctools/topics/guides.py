"""What the guides show of the committed results: the audit's calibration, paths, and collapses."""

from typing import Any

import pandas as pd

from doctools import markdown
from doctools.collect import RESULTS
from doctools.markdown import percent
from doctools.predictions import counted
from doctools.topics import Drawn
from gatescope.reports.figures.circuit import path_map
from gatescope.reports.view import views
from gatescope.store.results import read_results


def drawn() -> Drawn:
    (paper,) = views(read_results(RESULTS / "paper"))
    paths = paper.tables["circuit_paths"]
    return {
        "calibration": _calibration(paper.tables["calibration"]),
        "paths": path_map(paths[paths["seed"] == paper.analysed]),  # which is `reference`
        "stability": _stability(),
    }


def _calibration(table: pd.DataFrame) -> str:
    def scores(row: Any) -> str:
        return percent(row.value) + f" / {percent(row.whole)}" * (row.measure != "accuracy")

    return markdown.table(
        ["model", *(name.replace("_", " ") for name in table["measure"].unique()), "verdict"],
        (
            [f"`{name}`", *map(scores, rows.itertuples()), rows["verdict"].iloc[0]]
            for name, rows in table.groupby("model", sort=False)
        ),
    )


def _stability() -> str:
    def by_task(runs: pd.DataFrame) -> list[str]:
        tasks = runs.groupby("task.name", sort=False)["status"]
        return [counted(statuses == "collapsed") for _, statuses in tasks]

    tables = read_results(RESULTS / "stability").tables
    runs = tables["runs"].merge(tables["settings"], on="setting")
    kinds = runs.groupby("model.kind", sort=False)
    rows = ([f"`{kind}`", own["epochs"].max(), *by_task(own)] for kind, own in kinds)
    return markdown.table(["runs that collapsed", "epochs", *runs["task.name"].unique()], rows)
