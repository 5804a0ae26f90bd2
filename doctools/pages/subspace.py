"""The shipped models' subspaces, from what `gatescope subspace NAME --json` printed."""

import gzip
import json
from pathlib import Path
from typing import Any

import pandas as pd

from doctools import markdown
from doctools.collect import RESULTS, ROOT
from gatescope.reports.figures.export import to_svg
from gatescope.reports.figures.subspace import subspace_figure

PAGE = ROOT / "docs/findings/subspace.md"
MODELS = "reference", "replica"


def drawn() -> dict[Path, str]:
    found = {name: _tables(name) for name in MODELS}
    texts = {name: _summary(tables) for name, tables in found.items()} | {"angles": _angles(found)}
    return {PAGE: markdown.fill(PAGE.read_text("utf-8"), texts.__getitem__)} | {
        ROOT / f"docs/figures/subspace-{name}.svg": to_svg(
            subspace_figure(tables["summary"], tables["dimensions"], tables["coordinates"])
        )
        for name, tables in found.items()
    }


def _tables(name: str) -> dict[str, pd.DataFrame]:
    saved = json.loads(gzip.decompress((RESULTS / f"subspace/{name}.json.gz").read_bytes()))
    return {key: pd.DataFrame(rows) for key, rows in saved.items() if key != "bases"}


def _summary(tables: dict[str, pd.DataFrame]) -> str:
    def cells(row: Any) -> list[str]:
        if not row.note:
            controls = map(markdown.percent, (row.ceiling, row.random, row.untrained))
            return [f"{row.dimension:.0f}", markdown.percents(row), *controls]
        own = tables["dimensions"].query(f"variable == '{row.variable}' and subspace == 'learned'")
        best, ceiling = map(markdown.percent, (own["value"].max(), row.ceiling))
        return ["none", f"at most {best}", ceiling, "-", "-"]

    return markdown.table(
        ["variable", "into", "dimension", "accuracy", "ceiling", "random", "untrained"],
        (
            [row.variable, row.receivers.replace(",", ", "), *cells(row)]
            for row in tables["summary"].itertuples()
        ),
    )


def _angles(found: dict[str, dict[str, pd.DataFrame]]) -> str:
    """Those among the stored trial's variables, and between each and its counterpart in reading."""
    return markdown.table(
        ["model", "between", "and", "angle, degrees", "random"],
        (
            [
                name,
                x.first,
                x.second,
                f"{x.degrees:.0f}",
                f"{x.random_low:.0f} to {x.random_high:.0f}",
            ]
            for name, tables in found.items()
            for x in tables["angles"].query("rank == 1").itertuples()
            if not x.second.startswith("read") or x.first.split()[-1] == x.second.split()[-1]
        ),
    )
