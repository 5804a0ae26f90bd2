"""The paper's claims, each with its number and the rule that judges it.

The thresholds were fixed before any of gatescope's runs. A claim that fails is a finding.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

NEARLY_ALWAYS = 0.95
GATES = ("input_gating", "output_gating")


@dataclass(frozen=True)
class Claim:
    """It holds if each of the `judged` measures passes its test.

    Those `beside` are shown with them, and the `further` ones only where all numbers are listed.
    `paper` has the paper's numbers, by measure, and `paper_text` gives its side in words.
    """

    id: str
    says: str
    paper: Mapping[str, float]
    paper_text: str
    rule: str
    judged: Mapping[str, Callable[[float], bool]]
    beside: tuple[str, ...] = ()
    further: tuple[str, ...] = ()
    about: Literal["task", "model", "seeds"] = "model"
    needs_output_gating: bool = False
    needs_full_population: bool = False
    why_unmeasured: str = "no trial or pair qualifies"

    @property
    def main(self) -> tuple[str, ...]:
        """Its main measures. Those that its rule judges come first."""
        return (*self.judged, *self.beside)


def _baseline(id: str, says: str, name: str, *values: float) -> Claim:
    scores = dict(zip(("accuracy", "precision", "recall"), values, strict=True))
    paper = {f"{name}_{score}": value for score, value in scores.items()}
    text = "; ".join(f"{score} {value}" for score, value in scores.items())
    judged = {measure: partial(_near, value) for measure, value in paper.items()}
    return Claim(id, says, paper, text, "each within 0.02", judged, about="task")


def _near(papers: float, ours: float) -> bool:
    return abs(ours - papers) <= 0.02 + 1e-12


def _nearly_always(value: float) -> bool:
    return value >= NEARLY_ALWAYS


def _small(value: float) -> bool:
    return value < 0.05


def _key_patch(id: str, says: str, marker: str) -> Claim:
    return Claim(
        id,
        says,
        {f"{marker}_both": 1.0},
        "every pair",
        "attention moves off the stored trial and the answer flips, in 95% of pairs",
        {f"{marker}_both": _nearly_always},
        beside=(marker,),
        further=(f"{marker}_moves",),
    )


def _query_ignores(field: str) -> Claim:
    return Claim(
        f"query-ignores-{field}",
        f"Editing the target's {field} leaves attention alone",
        {f"{field}_variation": 0.0},
        "no effect",
        "total variation, per pair and head and then averaged, under 0.05",
        {f"{field}_variation": _small},
        further=(f"{field}_variation_with_embed",),
        needs_output_gating=True,
    )


PERFECT_MODEL = Claim(
    "perfect-model",
    "A model scores 100% on test",
    {"accuracy": 1.0},
    "100%",
    "any seed does",
    {"accuracy": lambda accuracy: accuracy == 1},
    further=("perfect_share",),
)
CLAIMS = (
    _baseline("majority-baseline", "Always saying diff is a baseline", "majority", 0.66, 0.33, 0.5),
    _baseline(
        "store-heuristic", "The store heuristic does better", "store-heuristic", 0.8, 0.82, 0.85
    ),
    PERFECT_MODEL,
    Claim(
        "layer0-own-trial",
        "Layer 0 attends to its own trial",
        {"layer0_own": 0.858},
        "own trial 0.858",
        "over half of its attention",
        {"layer0_own": lambda own: own > 0.5},
        further=tuple(f"layer0_own_head{head}" for head in range(64)),
    ),
    Claim(
        "layer1-stored-trial",
        "Layer 1 attends to the stored trial",
        {"layer1_stored": 0.702},
        "stored trial 0.702",
        "over half of its attention",
        {"layer1_stored": lambda stored: stored > 0.5},
    ),
    Claim(
        "store-over-ignore",
        "Store trials get attention, and ignore trials don't",
        {"store_ratio": 0.868 / 0.004, "store_share": 0.868, "ignore_share": 0.004},
        "0.868 against 0.004",
        "summed over earlier trials, a ratio of 10 or more",
        {"store_ratio": lambda ratio: ratio >= 10},
        beside=("store_share", "ignore_share"),
    ),
    Claim(
        "matching-register",
        "The target's register gets attention, and the other doesn't",
        {"matching_ratio": 0.925 / 0.033, "matching_share": 0.925, "other_share": 0.033},
        "0.925 against 0.033",
        "summed over earlier scored trials, a ratio of 10 or more (targets past the opening)",
        {"matching_ratio": lambda ratio: ratio >= 10},
        beside=("matching_share", "other_share"),
    ),
    _key_patch("input-gating", "Keys are input gates: store to ignore closes one", "input_gating"),
    _key_patch("role-addressing", "Keys carry the register as an address", "role_addressing"),
    Claim(
        "output-gating",
        "Queries are output gates: they pick the register to read",
        {"output_gating_both": 1.0, "output_gating_stored": 0.741},
        "every pair; stored trial before 0.741",
        "attention moves off, the other register's stored trial gets more (than before, and than "
        "the first), and the answer flips, in 95% of pairs (targets past the opening)",
        {"output_gating_both": _nearly_always},
        beside=("output_gating",),
        further=("output_gating_moves", "output_gating_stored"),
    ),
    Claim(
        "earlier-edit",
        "Editing an overwritten store changes nothing",
        {"earlier_edit": 1.0},
        "no change",
        "the prediction stays and attention does not move off, in 95% of pairs",
        {"earlier_edit": _nearly_always},
        needs_output_gating=True,
    ),
    Claim(
        "new-content",
        "A symbol patched into the other register's keys is read out",
        {"new_content": 1.0},
        "every pair",
        "row e says diff and row f says same, in 95% of pairs",
        {"new_content": _nearly_always},
        beside=("new_content_with_embed",),
    ),
    _query_ignores("instruction"),
    _query_ignores("symbol"),
    Claim(
        "ignore-unreachable",
        "No query edit draws attention to an ignore trial",
        {"ignore_rise": 0.0},
        "never",
        "the share of earlier ignore trials rises by under 0.05 after each edit of the target",
        {"ignore_rise": _small},
        needs_output_gating=True,
    ),
    Claim(
        "seed-spread",
        "Some seeds are perfect, and the others score 94% to 99.99%",
        {
            "perfect_share": 0.25,
            "lowest_accuracy": 0.94,
            "imperfect_mean": 0.9772,
            "imperfect_deviation": 0.0203,
        },
        "5 of 20 perfect; the rest 0.94 to 0.9999, mean 0.9772, deviation 0.0203",
        "some are perfect, a quarter or more are under 99.9%, and none is under 90%",
        {
            "perfect_share": lambda share: share > 0,
            "clearly_imperfect_share": lambda share: share >= 0.25,
            "lowest_accuracy": lambda lowest: lowest >= 0.9,
        },
        further=("imperfect_mean", "imperfect_deviation"),
        about="seeds",
        needs_full_population=True,
    ),
    Claim(
        "gating-tracks-accuracy",
        "Perfect seeds gate more",
        {"perfect_on_both_patches": 0.6},
        "3 of 5 perfect seeds at 100% on both",
        "the rank correlation of test accuracy with the mean of input and output gating is "
        "positive, p < 0.05 by permutation",
        {"rank_correlation": lambda correlation: correlation > 0, "p_value": _small},
        beside=("perfect_on_both_patches",),
        further=("gating_of_perfect", "gating_of_imperfect"),
        about="seeds",
        needs_full_population=True,
        why_unmeasured="it needs perfect and imperfect seeds, which differ in gating",
    ),
    Claim(
        "phase-transition",
        "The loss drops sharply just as both patch scores rise",
        {},
        "many seeds",
        "in most seeds that learn, the loss and both scores jump, within one epoch of each other",
        {"coinciding_share": lambda coinciding: coinciding > 0.5},
        beside=("jumping_share",),
        about="seeds",
        why_unmeasured="no seed learnt the task with both markers tracked",
    ),
)
BY_ID = {claim.id: claim for claim in CLAIMS}
OF_ONE_MODEL = tuple(claim for claim in CLAIMS if claim.about == "model")
# These are judged by the share of perfect seeds in which they hold.
BY_SHARE = tuple(claim for claim in OF_ONE_MODEL if claim is not PERFECT_MODEL)
