"""The reference model's mechanism, and the strategies of its fellow seeds."""

from pathlib import Path
from typing import Any

import pandas as pd

from doctools import markdown
from doctools.collect import RESULTS, ROOT
from doctools.markdown import percent, percents
from gatescope.reports import explanations
from gatescope.reports.figures.circuit import path_map
from gatescope.reports.figures.export import to_svg
from gatescope.reports.view import views
from gatescope.store.results import read_results

PAGES = ROOT / "docs/findings/mechanism.md", ROOT / "docs/guides/circuits.md"


def drawn() -> dict[Path, str]:
    (paper,) = views(read_results(RESULTS / "paper"))

    def of(name: str) -> pd.DataFrame:
        """The rows of `reference`, which is the analysed seed."""
        return paper.tables[name].loc[lambda rows: rows["seed"] == paper.analysed]

    texts = {
        "survival": explanations.survival(of("circuit_survival")),
        "heads": markdown.table(
            ["head", "carries the edit of", "attends to", "accuracy lost if resampled"],
            (
                [row.head, row.carries, row.reads or "-", percents(row, unit=" points")]
                for row in of("mechanism_heads").itertuples()
            ),
        ),
        "leads": _leads(of("mechanism_leads")),
        "recency": _bullets(explanations.recency(of("mechanism_recency"))),
        "routes": _routes(of("mechanism_routes")),
        "instead": _bullets(explanations.instead(of("mechanism_instead"))),
        "strategies": _crossed(paper.tables["mechanism_strategy"]),
        "calibration": _calibration(paper.tables["calibration"]),
    }
    pages = {page: markdown.fill(page.read_text("utf-8"), texts.__getitem__) for page in PAGES}
    return pages | {ROOT / "docs/figures/paths.svg": to_svg(path_map(of("circuit_paths")))}


def _bullets(sentences: list[str]) -> str:
    return "\n".join(f"- {sentence}" for sentence in sentences)


def _leads(leads: pd.DataFrame) -> str:
    sums = leads.groupby(["rival", "head", "key"], sort=False)["value"].sum()
    return markdown.table(
        ["its lead over", "in", "whole", *leads["key"].unique()],
        (
            [
                explanations.RIVALS[rival],
                head,
                *(f"{round(x, 1) + 0:.1f}" for x in (parts.sum(), *parts)),
            ]
            for rival in explanations.RIVALS
            for head, parts in sums[rival].groupby("head")
        ),
    )


def _routes(routes: pd.DataFrame) -> str:
    shown = routes[routes["edit"].str.endswith(".symbol")]
    shown = shown[shown["route"].isin(["queries", "keys", "values", "past the layer"])]
    return markdown.table(
        ["edit of", *shown["route"].unique()],
        (
            [edit, *map(percents, rows.itertuples())]
            for edit, rows in shown.groupby("edit", sort=False)
        ),
    )


def _crossed(strategies: pd.DataFrame) -> str:
    strategies = strategies[strategies["learnt"]]
    counts = pd.crosstab(strategies["store_in"], strategies["content_by"])
    header = ["a store is marked in", *(f"compared in {route}" for route in counts)]
    return markdown.table(header, counts.itertuples())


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
