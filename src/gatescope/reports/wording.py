"""The paper's claims and their numbers in words, for the terminal, the report and the docs."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from gatescope.paper.claims import BY_ID, CLAIMS, NEARLY_ALWAYS
from gatescope.paper.seeds import population
from gatescope.paper.verdicts import IN_DOUBT, holds_in
from gatescope.reports.phrases import percent, words
from gatescope.statistics import number

Entry = Mapping[str, Any]  # a claim with its verdict, as claims.json has it

_BOTH = "pairs in which attention moves and the answer flips"
_FLIPS, _MOVES = "pairs in which the answer flips", "pairs in which attention moves"
_CHANGE = "attention that moves (total variation)"
_PAST = ", without the opening trials"

_SHARES = {
    "accuracy": "the best seed's test accuracy",
    "layer0_own": "layer 0's attention on the trial being answered",
    **{f"layer0_own_head{head}": f"the same, in head {head} alone" for head in range(64)},
    "layer1_stored": "layer 1's attention on the stored trial",
    "store_share": "attention on store trials",
    "ignore_share": "attention on ignore trials",
    "matching_share": "attention on the target's register",
    "other_share": "attention on the other register",
    **{
        f"{marker}{suffix}": label
        for marker in ("input_gating", "role_addressing")
        for suffix, label in (("_both", _BOTH), ("", _FLIPS), ("_moves", _MOVES))
    },
    "output_gating_both": _BOTH + _PAST,
    "output_gating": f"{_FLIPS}, with the opening trials",
    "output_gating_moves": _MOVES + _PAST,
    "output_gating_stored": "attention on the stored trial, before the patch",
    "earlier_edit": "pairs in which nothing changes",
    "new_content": "pairs in which rows e and f of Fig. 3 both come out so",
    "new_content_with_embed": "the same with whole keys replaced, as Fig. 3's caption has it",
    "perfect_share": "seeds that are perfect",
    "clearly_imperfect_share": "seeds under 99.9%",
    "lowest_accuracy": "the lowest accuracy",
    "imperfect_mean": "mean accuracy of the imperfect seeds",
    "imperfect_deviation": "its standard deviation",
    "perfect_on_both_patches": "perfect seeds at 100% on both patches",
    "coinciding_share": "seeds in which all three jump together",
    "jumping_share": "seeds in which all three jump at all",
}
# Their rules speak in plain numbers, and so do they.
_NUMBERS = {
    **{name: name.partition("_")[2] for c in CLAIMS if c.about == "task" for name in c.judged},
    "store_ratio": "attention on store trials ÷ on ignore trials",
    "matching_ratio": "attention on its register ÷ on the other",
    "instruction_variation": _CHANGE,
    "symbol_variation": _CHANGE,
    "instruction_variation_with_embed": "the same, with the embedding patched too",
    "symbol_variation_with_embed": "the same, with the embedding patched too",
    "ignore_rise": "largest rise in attention on ignore trials",
    "rank_correlation": "rank correlation of accuracy with gating",
    "p_value": "its p",
    "gating_of_perfect": "mean gating of the perfect seeds",
    "gating_of_imperfect": "mean gating of the imperfect seeds",
}
LABELS = _SHARES | _NUMBERS
_BARS = 0.5, 0.9, 0.94, NEARLY_ALWAYS, 0.999


def shown(measure: str, value: float | None) -> str:
    """A measure's value in its unit. A share that misses a rule's bar never reads as the bar."""
    return percent(value, 1, _BARS) if measure in _SHARES and value is not None else number(value)


def papers(claim: Entry, measure: str) -> str:
    """The paper's figure for this very measure, in the unit of ours."""
    figures, stated = claim["paper"], BY_ID[claim["id"]]
    if not figures and measure in stated.judged:
        return stated.paper_text
    # Where both happen in every pair, so does each.
    always = figures.get(f"{measure.removesuffix('_moves')}_both") == 1
    always |= measure == "new_content_with_embed"  # it is another reading of the same figure
    if (value := 1 if always else figures.get(measure)) is None:
        return "not given"
    return f"{100 * value:.4g}%" if measure in _SHARES else f"{value:.3g}"


def seed_range(measure: str, median: Mapping[str, Any]) -> str:
    """From the lowest seed to the highest. Empty if they are alike, or if it is no median."""
    low, high = (shown(measure, median.get(end)) for end in ("lowest", "highest"))
    return "" if low == high else f"{low} to {high}"


def interval(measure: str, estimate: Mapping[str, Any]) -> str:
    if estimate.get("low") is None:
        return ""
    return f"[{shown(measure, estimate['low'])}, {shown(measure, estimate['high'])}]"


def support(claim: Entry) -> str:
    """The seeds in which it holds, with a caution if their share may well be a half."""
    doubt = ", which includes a half" if IN_DOUBT in claim["reason"] else ""
    return " ".join(holds_in(claim)).strip() + doubt


def claims_in_words(claims: list[dict[str, Any]], seeds: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    """A sentence on one setting's seeds, and a row for each claim, with its first number."""
    rows = []
    for claim in claims:
        measure = BY_ID[claim["id"]].main[0]
        found = claim["measured"].get(measure, {})
        ends = seed_range(measure, found)
        spread = f"({ends})" if ends else interval(measure, found)
        ours = f"{words(measure)} {shown(measure, found.get('value'))} {spread}".strip()
        rows.append([claim["id"], papers(claim, measure), ours, support(claim), claim["verdict"]])
    over = "perfect" if seeds["perfect"].any() else "all"
    header = ["claim", "paper", f"ours: median of {over} seeds (range)", "holds in", "verdict"]
    return population(seeds), pd.DataFrame(rows, columns=header)
