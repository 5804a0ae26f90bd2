"""A claim's numbers in words, the same in the terminal, the report and the docs."""

from collections.abc import Mapping
from typing import Any

from gatescope.statistics import number

Entry = Mapping[str, Any]

LABELS = {
    **{
        f"{name}_{score}": score
        for name in ("majority", "store-heuristic")
        for score in ("accuracy", "precision", "recall")
    },
    "accuracy": "accuracy",
    "layer0_own": "own trial",
    **{f"layer0_own_head{head}": f"head {head}" for head in range(64)},
    "layer1_stored": "stored trial",
    "store_ratio": "ratio",
    "store_share": "store trials",
    "ignore_share": "ignore trials",
    "matching_ratio": "ratio",
    "matching_share": "its register",
    "other_share": "other register",
    **{
        f"{marker}{suffix}": label
        for marker in ("input_gating", "role_addressing", "output_gating")
        for suffix, label in (
            ("", "answer flips"),
            ("_moves", "attention moves"),
            ("_both", "both happen"),
        )
    },
    "output_gating_stored": "stored trial before",
    "earlier_edit": "unchanged",
    "new_content": "both rows right",
    "instruction_variation": "variation",
    "symbol_variation": "variation",
    **{
        f"{measure}_with_embed": "with embed"
        for measure in ("new_content", "instruction_variation", "symbol_variation")
    },
    "ignore_rise": "largest rise",
    "perfect_share": "perfect",
    "clearly_imperfect_share": "under 99.9%",
    "lowest_accuracy": "lowest",
    "imperfect_mean": "mean of imperfect",
    "imperfect_deviation": "their deviation",
    "rank_correlation": "correlation",
    "p_value": "p",
    "perfect_on_both_patches": "perfect seeds at 100% on both",
    "gating_of_perfect": "gating of perfect",
    "gating_of_imperfect": "gating of imperfect",
    "coinciding_share": "seeds that coincide",
    "jumps_coincide": "by their fitted jumps",
}

# Where the paper speaks without a figure, or with one that a label alone would make cryptic.
_IN_WORDS = {
    "perfect-model": "100%",
    "store-over-ignore": "0.868 against 0.004",
    "matching-register": "0.925 against 0.033",
    "input-gating": "every pair",
    "role-addressing": "every pair",
    "output-gating": "every pair; stored trial before 0.741",
    "earlier-edit": "no change",
    "new-content": "every pair",
    "query-ignores-instruction": "no effect",
    "query-ignores-symbol": "no effect",
    "ignore-unreachable": "never",
    "seed-spread": "5 of 20 perfect; the rest 0.94 to 0.9999, mean 0.9772, deviation 0.0203",
    "gating-tracks-accuracy": "3 of 5 perfect seeds at 100% on both",
    "phase-transition": "many seeds",
}


def with_interval(estimate: Mapping[str, Any]) -> str:
    low, high = number(estimate["low"]), number(estimate["high"])
    return number(estimate["value"]) + ("" if low == "n/a" else f" [{low}, {high}]")


def papers(claim: Entry, *, brief: bool = False) -> str:
    """The paper's numbers; `brief` gives the first alone."""
    if claim["id"] in _IN_WORDS:
        return _IN_WORDS[claim["id"]].partition(";")[0] if brief else _IN_WORDS[claim["id"]]
    parts = [f"{LABELS[name]} {value:.4g}" for name, value in claim["paper"].items()]
    return "; ".join(parts[:1] if brief else parts)


def ours(claim: Entry, *, brief: bool = False) -> str:
    """Our numbers, the judged ones first; `brief` gives the first alone."""
    parts = [
        f"{LABELS[name]} {with_interval(estimate)}"
        for name, estimate in claim["measured"].items()
        if estimate["value"] is not None
    ]
    return "; ".join(parts[:1] if brief else parts) or "not measured"


def among_seeds(claim: Entry) -> str:
    """In how many perfect seeds a claim about one model holds."""
    seeds = claim["perfect_seeds"]
    if not seeds or not seeds["n"]:
        return ""
    untestable = f" ({seeds['untestable']} untestable)" if seeds["untestable"] else ""
    return f"{seeds['holds']} of {seeds['n']}{untestable}"
