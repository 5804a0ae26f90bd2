"""How often the default rates collapse: the table in docs/guides/training.md."""

from pathlib import Path

import pandas as pd

from doctools import markdown
from doctools.collect import RESULTS, ROOT
from doctools.predictions import counted
from gatescope.store.results import read_results

PAGE = ROOT / "docs/guides/training.md"


def drawn() -> dict[Path, str]:
    tables = read_results(RESULTS / "stability").tables
    runs = tables["runs"].merge(tables["settings"], on="setting")
    kinds = runs.groupby("model.kind", sort=False)
    rows = ([f"`{kind}`", own["epochs"].max(), *_by_task(own)] for kind, own in kinds)
    table = markdown.table(["runs that collapsed", "epochs", *runs["task.name"].unique()], rows)
    return {PAGE: markdown.fill(PAGE.read_text("utf-8"), lambda _: table)}


def _by_task(runs: pd.DataFrame) -> list[str]:
    tasks = runs.groupby("task.name", sort=False)["status"]
    return [counted(statuses == "collapsed") for _, statuses in tasks]
