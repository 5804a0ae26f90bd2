"""The docs' tables of claims and verdicts."""

from collections.abc import Mapping

import pandas as pd

from doctools.markdown import table
from gatescope.paper import wording
from gatescope.paper.readings import DEFAULT
from gatescope.paper.verdicts import REPLICATED
from gatescope.studies.results import Results

Studies = Mapping[str, Results]

_HEADLINES = {
    "layer1-stored-trial": "Layer 1 attends to the stored trial",
    "input-gating": "Keys are input gates",
    "role-addressing": "Keys carry the register's address",
    "output-gating": "Queries are output gates",
    "seed-spread": "Some seeds become perfect, and the others come close",
    "gating-tracks-accuracy": "More accurate seeds gate more",
    "phase-transition": "The gates appear as the loss drops",
}


def _verdict(claim: wording.Entry) -> str:
    return f"**{claim['verdict']}**" + (f": {claim['reason']}" if claim["reason"] else "")


def _claim(results: Results, id: str) -> wording.Entry:
    return next(each for each in results.claims if each["id"] == id)


def claims(studies: Studies) -> str:
    """Every claim, with the studies side by side."""

    def cell(claim: wording.Entry) -> str:
        lines = [_verdict(claim)]
        if counted := wording.among_seeds(claim):
            seeds = claim["perfect_seeds"]
            lines.append(f"perfect seeds: {counted} [{seeds['low']:.2f}, {seeds['high']:.2f}]")
        return "<br>".join([*lines, wording.ours(claim)])

    return table(
        ["claim", "the paper", *(f"`{name}`" for name in studies)],
        (
            [
                f"{claim['claim']}<br>`{claim['id']}`",
                wording.papers(claim),
                *(cell(_claim(results, claim["id"])) for results in studies.values()),
            ]
            for claim in next(iter(studies.values())).claims
        ),
    )


def rules(results: Results) -> str:
    return table(["claim", "replicated if"], ([f"`{c['id']}`", c["rule"]] for c in results.claims))


def headlines(studies: Studies) -> str:
    """`studies` are named by their column's heading."""

    def cell(claim: wording.Entry) -> str:
        among = wording.among_seeds(claim)
        return _verdict(claim) + (f"; holds in {among} perfect seeds" if among else "")

    columns = studies.values()
    rows = [
        [says, *(cell(_claim(each, id)) for each in columns)] for id, says in _HEADLINES.items()
    ]
    return table(["the paper's claim", *studies], [*rows, ["all its claims", *map(tally, columns)]])


def tally(results: Results) -> str:
    replicated = sum(claim["verdict"] == REPLICATED for claim in results.claims)
    return f"{replicated} of {len(results.claims)} replicated"


def changed_by_readings(results: Results) -> str:
    """Rows whose verdict changes, or whose count of seeds does by 3 or more."""
    verdicts = results.tables["verdicts"]
    rows: list[list[str]] = []
    default = verdicts[verdicts["reading"] == DEFAULT].set_index("id")

    def cell(row: pd.Series, bold: bool) -> str:
        holds = row["perfect_seeds_holds"]
        seeds = f"; in {holds:.0f} of the perfect" if holds == holds else ""
        verdict = f"**{row['verdict']}**" if bold else row["verdict"]
        return f"{verdict}: {wording.number(row['value'])}{seeds}"

    for reading, found in verdicts[verdicts["reading"] != DEFAULT].groupby("reading", sort=False):
        before = len(rows)
        for id, row in found.set_index("id").iterrows():
            was = default.loc[id]
            flips = row["verdict"] != was["verdict"]
            if flips or abs(row["perfect_seeds_holds"] - was["perfect_seeds_holds"]) >= 3:
                rows.append([reading, f"`{id}`", cell(was, False), cell(row, flips)])
        if len(rows) == before:
            rows.append([reading, "none", "", ""])
    return table(["reading", "claim", "by default", "under this reading"], rows)
