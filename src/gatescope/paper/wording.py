"""A claim's numbers in words, the same in the terminal, the report and the docs."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from gatescope.paper.claims import CLAIMS, OF_ONE_MODEL, PERFECT_MODEL
from gatescope.statistics import number

Entry = Mapping[str, Any]

IN_DOUBT = "the share's interval includes a half"
_PAPER_TEXTS = {claim.id: claim.paper_text for claim in CLAIMS}


def _with_spread(estimate: Mapping[str, Any]) -> str:
    """A median comes with the range of its seeds, and any other number with its interval."""
    value, low, high = (number(estimate[key]) for key in ("value", "low", "high"))
    if "lowest" in estimate:
        return f"{value} ({number(estimate['lowest'])} to {number(estimate['highest'])})"
    return value + f" [{low}, {high}]" * (low != "n/a")


def papers(claim: Entry, *, brief: bool = False) -> str:
    """The paper's side in words; `brief` gives its first number alone."""
    text = _PAPER_TEXTS[claim["id"]]
    return text.partition(";")[0] if brief else text


def ours(claim: Entry, *, brief: bool = False) -> str:
    """Our numbers, the judged ones first; `brief` gives the first alone."""
    parts = [
        f"{name.replace('_', ' ')} {_with_spread(estimate)}"
        for name, estimate in claim["measured"].items()
        if estimate["value"] is not None
    ]
    return "; ".join(parts[:1] if brief else parts) or "not measured"


def holds_in(claim: Entry) -> tuple[str, str]:
    """In how many seeds a claim about one model holds, and that share's interval.

    They are the perfect seeds that can test it, but for `perfect-model`, which counts all.
    """
    if not (among := claim["perfect_seeds"]):
        return "", ""
    share, out_of = among, among["testable"]
    if claim["id"] == PERFECT_MODEL.id:
        share = claim["measured"]["perfect_share"]
        out_of = share["n"]
    if not out_of:
        return "", ""
    return f"{among['holds']} of {out_of}", f"[{share['low']:.0%}, {share['high']:.0%}]"


def verdict(claim: Entry) -> str:
    """The verdict, with a caution if the share of seeds that decided it may well be a half."""
    return str(claim["verdict"]) + " (the interval includes a half)" * (IN_DOUBT in claim["reason"])


def population(seeds: pd.DataFrame) -> str:
    """One setting's rows of the table `seeds`, in a sentence or two."""
    perfect = seeds[seeds["perfect"]]
    text = f"Perfect on test: {len(perfect)} of {len(seeds)} seeds."
    if len(perfect):
        met = perfect["claims_met"]
        span = " to ".join(dict.fromkeys(map(str, (met.min(), met.max()))))
        text += f" Of the {len(OF_ONE_MODEL)} claims about one model, those meet {span}."
    if len(kinds := perfect["kind"].value_counts()):
        text += f" Their kinds: {', '.join(f'{kind} {n}' for kind, n in kinds.items())}."
    return text


def how_typical(seeds: pd.DataFrame) -> str:
    """How the typical seed stands among the perfect ones, of which there must be some."""
    perfect, ids = seeds[seeds["perfect"]], [claim.id for claim in OF_ONE_MODEL]
    own = perfect[perfect["typical"]].iloc[0]
    meets = f"It meets {own['claims_met']} of the {len(ids)} claims about one model"
    if len(perfect) == 1:
        return f"Seed {own['seed']} is the only perfect one. {meets}."
    alike = (perfect[ids] == own[ids]).all(axis=1).sum()
    text = (
        f"Seed {own['seed']} is the most typical of the {len(perfect)} perfect seeds. {meets}, "
        f"where their median is {perfect['claims_met'].median():g}, and {alike} of the "
        f"{len(perfect)} {'meets' if alike == 1 else 'meet'} exactly these."
    )
    if sharing := (perfect["kind"] == own["kind"]).sum():
        text += f" Its kind of solution, “{own['kind']}”, is that of {sharing} of them."
    return text


def claims_in_words(claims: list[dict[str, Any]], seeds: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    """A sentence on one setting's seeds, and a row of short texts for each of its claims."""
    over = "perfect" if seeds["perfect"].any() else "all"
    header = ["claim", "paper", f"ours: median of {over} seeds (range)", "holds in", "verdict"]
    rows = [
        [c["id"], papers(c, brief=True), ours(c, brief=True), " ".join(holds_in(c)), verdict(c)]
        for c in claims
    ]
    return population(seeds), pd.DataFrame(rows, columns=header)
