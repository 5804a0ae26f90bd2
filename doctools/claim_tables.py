"""The docs' tables of claims and verdicts."""

from collections.abc import Mapping

import pandas as pd

from doctools.markdown import table
from gatescope.analysis.readings import DEFAULT
from gatescope.studies import wording
from gatescope.studies.results import Results

Studies = Mapping[str, Results]

_HEADLINES = {
    "perfect-model": "A model scores 100% on test",
    "layer1-stored-trial": "Layer 1 attends to the stored trial",
    "input-gating": "Keys are input gates",
    "role-addressing": "Keys carry the register's address",
    "output-gating": "Queries are output gates",
    "gating-tracks-accuracy": "More accurate seeds gate more",
    "phase-transition": "The gates appear as the loss drops",
}


def _verdict(claim: wording.Entry) -> str:
    return f"**{claim['verdict']}**" + (f": {claim['reason']}" if claim["reason"] else "")


def _seeds(claim: wording.Entry) -> str:
    if not (counted := wording.among_seeds(claim)):
        return ""
    seeds = claim["perfect_seeds"]
    return f"{counted} [{seeds['low']:.2f}, {seeds['high']:.2f}]"


def claims(results: Results) -> str:
    return table(
        ["claim", "paper", "ours", "holds in perfect seeds", "verdict"],
        (
            [f"`{c['id']}`", wording.papers(c), wording.ours(c), _seeds(c), _verdict(c)]
            for c in results.claims
        ),
    )


def rules(results: Results) -> str:
    rows = ([f"`{c['id']}`", c["claim"], c["rule"]] for c in results.claims)
    return table(["claim", "says", "replicated if"], rows)


def headlines(studies: Studies) -> str:
    def cell(results: Results, id: str) -> str:
        claim = next(each for each in results.claims if each["id"] == id)
        first = next(iter(claim["measured"].values()))
        among = wording.among_seeds(claim) if id != "perfect-model" else ""
        seeds = f"; holds in {among} perfect seeds" if among else ""
        return f"**{claim['verdict']}**: {wording.number(first['value'])}{seeds}"

    papers = {claim["id"]: wording.papers(claim, brief=True) for claim in studies["paper"].claims}
    return table(
        ["the paper's claim", "paper", "ours, 3 symbols", "ours, 6 symbols"],
        (
            [says, papers[id], *(cell(results, id) for results in studies.values())]
            for id, says in _HEADLINES.items()
        ),
    )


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
