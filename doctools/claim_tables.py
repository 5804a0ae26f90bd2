"""The docs' tables of claims and verdicts."""

from collections.abc import Iterator, Mapping

from doctools.markdown import table
from gatescope.findings.results import Results
from gatescope.paper.claims import BY_ID
from gatescope.paper.readings import DEFAULT
from gatescope.paper.verdicts import IN_DOUBT, REPLICATED, holds_in
from gatescope.reports import wording

Studies = Mapping[str, Results]

# A claim in plain words, and the measure that stands for it.
_HEADLINES = {
    "layer1-stored-trial": (
        "Attention finds the right store: its share of attention",
        "layer1_stored",
    ),
    "input-gating": ("Keys are input gates: tests that work", "input_gating_both"),
    "role-addressing": ("Keys name a symbol's register: tests that work", "role_addressing_both"),
    "output-gating": ("Queries are output gates: tests that work", "output_gating_both"),
    "seed-spread": (
        "Some seeds are perfect, and the rest close: the perfect ones",
        "perfect_share",
    ),
    "gating-tracks-accuracy": (
        "More accurate seeds gate more: rank correlation",
        "rank_correlation",
    ),
    "phase-transition": (
        "Gates appear just as errors drop: seeds in which they do",
        "coinciding_share",
    ),
}
_READINGS = {
    "embed and layer 0 send": "the embedding sends too, as Fig. 3's caption allows",
    "opening trials always count": "no claim leaves out the opening trials",
    "opening trials never count": "every claim keeps only targets past the opening",
    "only the last trial": "the last trial is the only target",
    "only symbol tokens": "a trial is patched, and its attention counted, at its symbol alone",
    "answers rewritten": "the answers between an edit and the target are corrected",
}


def _claim(results: Results, id: str) -> wording.Entry:
    return next(each for each in results.claims if each["id"] == id)


def _verdict(claim: wording.Entry, *, interval: bool = True) -> str:
    """With the seeds in which it holds. A dagger says that their share may well be a half."""
    share, ends = holds_in(claim)
    seeds = f"<br>holds in {share}" * bool(share) + f" {ends}" * bool(share and interval)
    return f"**{claim['verdict']}**" + "†" * (IN_DOUBT in claim["reason"]) + seeds


def claims(studies: Studies) -> str:
    """Every claim and its rule, and below it a row for each of its main measures."""

    def ours(claim: wording.Entry, measure: str) -> str:
        found = claim["measured"][measure]
        spread = wording.seed_range if "lowest" in found else wording.interval
        parts = wording.shown(measure, found["value"]), spread(measure, found)
        return "<br>".join(filter(None, parts))

    def rows(first: wording.Entry) -> Iterator[list[str]]:
        found = [_claim(results, first["id"]) for results in studies.values()]
        says = f"**{first['claim']}** (`{first['id']}`)<br>Rule: {first['rule']}"
        yield [says, "", *map(_verdict, found)]
        for measure in BY_ID[first["id"]].main:
            figures = (ours(claim, measure) for claim in found)
            yield [wording.LABELS[measure], wording.papers(first, measure), *figures]

    return table(
        ["claim", "the paper reports", *studies],
        (row for claim in next(iter(studies.values())).claims for row in rows(claim)),
    )


def verdicts(studies: Studies) -> str:
    """Each claim's verdict alone, with the perfect seeds in which it holds."""
    rows = [
        [
            f"`{same[0]['id']}`",
            *(_verdict(c, interval=False).replace("<br>", ", ") for c in same),
        ]
        for same in zip(*(each.claims for each in studies.values()), strict=True)
    ]
    return table(["claim", *studies], [*rows, ["all", *map(tally, studies.values())]])


def headlines(studies: Studies) -> str:
    """The main claims, each with one number of the paper's and the same of ours."""
    columns, rows = studies.values(), []
    for id, (says, measure) in _HEADLINES.items():
        found = [_claim(each, id) for each in columns]
        ours = (
            f"{wording.shown(measure, claim['measured'][measure]['value'])}<br>"
            + _verdict(claim, interval=False)
            for claim in found
        )
        rows.append([says, wording.papers(found[0], measure), *ours])
    rows.append(["All its claims", "", *map(tally, columns)])
    return table(["the paper's claim, and its measure", "the paper", *studies], rows)


def tally(results: Results) -> str:
    replicated = sum(claim["verdict"] == REPLICATED for claim in results.claims)
    return f"{replicated} of {len(results.claims)} replicated"


def changed_by_readings(studies: Studies) -> str:
    """The claims whose verdict changes, or whose count of seeds does by 3 or more."""

    def changes(results: Results, reading: str) -> Iterator[str]:
        found = results.tables["verdicts"].set_index(["reading", "id"]).groupby("reading")
        default = found.get_group(DEFAULT).droplevel(0)
        for id, row in found.get_group(reading).droplevel(0).iterrows():
            before, after = default.loc[id, "perfect_seeds_holds"], row["perfect_seeds_holds"]
            flips = row["verdict"] != default.loc[id, "verdict"]
            if flips or abs(after - before) >= 3:
                seeds = f" ({before:.0f} → {after:.0f})" * (after == after)
                yield f"`{id}`" + f" **{row['verdict']}**" * flips + seeds

    readings = next(iter(studies.values())).tables["verdicts"]["reading"].unique()
    return table(
        ["if", *studies],
        (
            [
                _READINGS[reading],
                *("<br>".join(changes(each, reading)) or "no change" for each in studies.values()),
            ]
            for reading in readings
            if reading != DEFAULT
        ),
    )
