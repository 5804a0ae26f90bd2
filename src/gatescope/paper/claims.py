"""The paper's claims, each with its number and the rule that judges it.

The thresholds were fixed before any of gatescope's runs. A claim that fails is a finding.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

Values = Mapping[str, float]

NEARLY_ALWAYS = 0.95


@dataclass(frozen=True)
class Claim:
    """`judged` names the measures that `holds` reads, and `beside` those shown with them."""

    id: str
    about: Literal["task", "model", "seeds"]
    says: str
    paper: Values
    rule: str
    judged: tuple[str, ...]
    holds: Callable[..., bool]
    beside: tuple[str, ...] = ()
    needs_output_gating: bool = False
    needs_full_population: bool = False


def _baseline(id: str, says: str, name: str, *paper: float) -> Claim:
    measures = tuple(f"{name}_{score}" for score in ("accuracy", "precision", "recall"))

    def holds(*ours: float) -> bool:
        return all(abs(a - b) <= 0.02 + 1e-12 for a, b in zip(ours, paper, strict=True))

    reported = dict(zip(measures, paper, strict=True))
    return Claim(id, "task", says, reported, "each within 0.02", measures, holds)


def _nearly_always(value: float) -> bool:
    return value >= NEARLY_ALWAYS


def _small(value: float) -> bool:
    return value < 0.05


def _key_patch(id: str, says: str, marker: str) -> Claim:
    return Claim(
        id,
        "model",
        says,
        {f"{marker}_both": 1.0},
        "attention moves off the stored trial and the answer flips, in 95% of pairs",
        (f"{marker}_both",),
        _nearly_always,
        beside=(marker, f"{marker}_moves"),
    )


def _query_ignores(field: str) -> Claim:
    return Claim(
        f"query-ignores-{field}",
        "model",
        f"Editing the target's {field} leaves attention alone",
        {f"{field}_variation": 0.0},
        "total variation, per pair and head and then averaged, under 0.05",
        (f"{field}_variation",),
        _small,
        beside=(f"{field}_variation_with_embed",),
        needs_output_gating=True,
    )


PERFECT_MODEL = Claim(
    "perfect-model",
    "model",
    "A model scores 100% on test",
    {"accuracy": 1.0},
    "any seed does",
    ("accuracy",),
    lambda accuracy: accuracy == 1,
    beside=("perfect_share",),
)
CLAIMS = (
    _baseline("majority-baseline", "Always saying diff is a baseline", "majority", 0.66, 0.33, 0.5),
    _baseline(
        "store-heuristic", "The store heuristic does better", "store-heuristic", 0.8, 0.82, 0.85
    ),
    PERFECT_MODEL,
    Claim(
        "layer0-own-trial",
        "model",
        "Layer 0 attends to its own trial",
        {"layer0_own": 0.858},
        "over half of its attention",
        ("layer0_own",),
        lambda own: own > 0.5,
        beside=tuple(f"layer0_own_head{head}" for head in range(64)),
    ),
    Claim(
        "layer1-stored-trial",
        "model",
        "Layer 1 attends to the stored trial",
        {"layer1_stored": 0.702},
        "over half of its attention",
        ("layer1_stored",),
        lambda stored: stored > 0.5,
    ),
    Claim(
        "store-over-ignore",
        "model",
        "Store trials get attention, and ignore trials don't",
        {"store_ratio": 0.868 / 0.004, "store_share": 0.868, "ignore_share": 0.004},
        "summed over earlier trials, a ratio of 10 or more",
        ("store_ratio",),
        lambda ratio: ratio >= 10,
        beside=("store_share", "ignore_share"),
    ),
    Claim(
        "matching-register",
        "model",
        "The target's register gets attention, and the other doesn't",
        {"matching_ratio": 0.925 / 0.033, "matching_share": 0.925, "other_share": 0.033},
        "summed over earlier scored trials, a ratio of 10 or more (targets past the opening)",
        ("matching_ratio",),
        lambda ratio: ratio >= 10,
        beside=("matching_share", "other_share"),
    ),
    _key_patch("input-gating", "Keys are input gates: store to ignore closes one", "input_gating"),
    _key_patch("role-addressing", "Keys carry the register as an address", "role_addressing"),
    Claim(
        "output-gating",
        "model",
        "Queries are output gates: they pick the register to read",
        {"output_gating_both": 1.0, "output_gating_stored": 0.741},
        "attention moves off, the other register's stored trial gets more (than before, and than "
        "the first), and the answer flips, in 95% of pairs (targets past the opening)",
        ("output_gating_both",),
        _nearly_always,
        beside=("output_gating", "output_gating_moves", "output_gating_stored"),
    ),
    Claim(
        "earlier-edit",
        "model",
        "Editing an overwritten store changes nothing",
        {"earlier_edit": 1.0},
        "the prediction stays and attention does not move off, in 95% of pairs",
        ("earlier_edit",),
        _nearly_always,
        needs_output_gating=True,
    ),
    Claim(
        "new-content",
        "model",
        "A symbol patched into the other register's keys is read out",
        {"new_content": 1.0},
        "row e says diff and row f says same, in 95% of pairs",
        ("new_content",),
        _nearly_always,
        beside=("new_content_with_embed",),
    ),
    _query_ignores("instruction"),
    _query_ignores("symbol"),
    Claim(
        "ignore-unreachable",
        "model",
        "No query edit draws attention to an ignore trial",
        {"ignore_rise": 0.0},
        "the share of earlier ignore trials rises by under 0.05 after each edit of the target",
        ("ignore_rise",),
        _small,
        needs_output_gating=True,
    ),
    Claim(
        "seed-spread",
        "seeds",
        "Some seeds are perfect, and the others score 94% to 99.99%",
        {
            "perfect_share": 0.25,
            "lowest_accuracy": 0.94,
            "imperfect_mean": 0.9772,
            "imperfect_deviation": 0.0203,
        },
        "some are perfect, a quarter or more are under 99.9%, and none is under 90%",
        ("perfect_share", "clearly_imperfect_share", "lowest_accuracy"),
        lambda perfect, imperfect, lowest: perfect > 0 and imperfect >= 0.25 and lowest >= 0.9,
        beside=("imperfect_mean", "imperfect_deviation"),
        needs_full_population=True,
    ),
    Claim(
        "gating-tracks-accuracy",
        "seeds",
        "Perfect seeds gate more",
        {"perfect_on_both_patches": 0.6},
        "the rank correlation of test accuracy with the mean of input and output gating is "
        "positive, p < 0.05 by permutation",
        ("rank_correlation", "p_value"),
        lambda correlation, p: correlation > 0 and p < 0.05,
        beside=("perfect_on_both_patches", "gating_of_perfect", "gating_of_imperfect"),
        needs_full_population=True,
    ),
    Claim(
        "phase-transition",
        "seeds",
        "The loss drops sharply just as both patch scores rise",
        {},
        "in most seeds that learn, the loss and both scores jump, within one epoch of each other",
        ("coinciding_share",),
        lambda coinciding: coinciding > 0.5,
        beside=("jumping_share",),
    ),
)
OF_ONE_MODEL = tuple(claim for claim in CLAIMS if claim.about == "model")
# These are judged by the share of perfect seeds in which they hold.
BY_SHARE = tuple(claim for claim in OF_ONE_MODEL if claim is not PERFECT_MODEL)
