"""Each rule, on numbers that lie just inside it and just outside."""

import numpy as np
import pandas as pd
import pytest
from populations import population

from gatescope.analysis.dynamics.transitions import transitions
from gatescope.analysis.scores import analysed_seed
from gatescope.paper.claims import CLAIMS
from gatescope.paper.verdicts import holds_in, judge, verdicts
from gatescope.reports.wording import LABELS
from gatescope.statistics import Estimate, number

EDGES = {
    "majority-baseline": ((0.68, 0.31, 0.5), (0.66, 0.33, 0.521)),
    "store-heuristic": ((0.78, 0.84, 0.85), (0.8, 0.799, 0.85)),
    "perfect-model": ((1,), (0.9999,)),
    "layer0-own-trial": ((0.501,), (0.5,)),
    "layer1-stored-trial": ((0.501,), (0.5,)),
    "store-over-ignore": ((10,), (9.99,)),
    "matching-register": ((10,), (9.99,)),
    "input-gating": ((0.95,), (0.949,)),
    "role-addressing": ((0.95,), (0.949,)),
    "output-gating": ((0.95,), (0.949,)),
    "earlier-edit": ((0.95,), (0.949,)),
    "new-content": ((0.95,), (0.949,)),
    "query-ignores-instruction": ((0.049,), (0.05,)),
    "query-ignores-symbol": ((0.049,), (0.05,)),
    "ignore-unreachable": ((0.049,), (0.05,)),
    "seed-spread": ((0.05, 0.25, 0.9), (0, 0.5, 0.95), (0.5, 0.2, 0.95), (0.5, 0.5, 0.899)),
    "gating-tracks-accuracy": ((0.5, 0.049), (0.5, 0.05), (-0.9, 0.001)),
    "phase-transition": ((0.55,), (0.5,)),
}


def judged(claim, values, output_gating=0.95):
    measures = dict(zip(claim.judged, values, strict=True)) | {"output_gating": output_gating}
    return judge(claim, {name: Estimate(x, x, x, 9) for name, x in measures.items()})


def test_every_claim_is_there_and_every_measure_has_a_label():
    assert [claim.id for claim in CLAIMS] == list(EDGES)
    assert all(LABELS[n] for claim in CLAIMS for n in (*claim.main, *claim.further, *claim.paper))


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.id)
def test_the_edges_of_each_rule(claim):
    inside, *outside = EDGES[claim.id]
    assert judged(claim, inside) == ("replicated", "")
    assert all(judged(claim, values) == ("not replicated", "") for values in outside)
    verdict, reason = judged(claim, [np.nan] * len(inside))
    assert verdict == "untestable"
    assert reason


def test_claims_that_an_untrained_model_would_pass_need_output_gating():
    gated = {c.id for c in CLAIMS if judged(c, EDGES[c.id][0], 0.949)[0] == "untestable"}
    nulls = {"query-ignores-instruction", "query-ignores-symbol", "ignore-unreachable"}
    assert gated == {"earlier-edit", *nulls}


def test_the_analysed_model_is_chosen_on_dev_alone():
    runs = {
        "seed": [0, 1, 2, 3],
        "dev_accuracy": [0.99, 1, 1, np.nan],
        "dev_loss": [0, 0.02, 0.01, np.nan],
        "accuracy": [1, 1, 0.9, 1],
    }
    assert analysed_seed(pd.DataFrame(runs)) == 2


def test_population_claims_need_twenty_finished_seeds_of_both_kinds():
    like_paper = [1.0] * 5 + list(np.linspace(0.94, 0.9999, 15))

    def found(*arguments):
        claims = population(*arguments)
        return [claims[name]["verdict"] for name in ("seed-spread", "gating-tracks-accuracy")]

    assert found(like_paper) == ["replicated", "replicated"]
    assert found(like_paper[1:]) == found(like_paper, 59) == ["untestable", "untestable"]
    assert found([1.0] * 20) == ["not replicated", "untestable"]
    seeds = population(like_paper)["perfect-model"]["perfect_seeds"]
    assert (seeds["holds"], seeds["n"], seeds["low"]) == (5, 5, pytest.approx(0.025**0.2))
    assert "(1 failed)" in population([*like_paper, np.nan])["seed-spread"]["reason"]


def by_share(values, accuracies=None, gating=None, claim="input-gating"):
    """The entry of a claim whose judged measure has these values, a seed each."""
    (measure,) = next(each.judged for each in CLAIMS if each.id == claim)
    measures = {measure: values, "accuracy": accuracies or [1.0] * len(values)}
    measures |= dict.fromkeys(["input_gating", "output_gating"], gating or [1.0] * len(values))
    wide = pd.DataFrame(measures).rename_axis("seed").reset_index()
    evidence = wide.melt("seed", var_name="measure").assign(low=0, high=1, n=9, reading="default")
    runs = wide[["seed", "accuracy"]].assign(epochs=1, learnt=True)
    found = verdicts({"runs": runs, "evidence": evidence, "baselines": evidence[:0]})
    return next(entry for entry in found if entry["id"] == claim)


@pytest.mark.parametrize(
    ("holds", "fails", "verdict", "reason"),
    [
        (4, 0, "untestable", "it needs 5 perfect seeds, and has 4"),
        (5, 0, "replicated", "most perfect seeds, and the share's interval includes a half"),
        (6, 0, "replicated", "most perfect seeds"),
        (3, 2, "replicated", "includes a half"),
        (3, 3, "not replicated", "some perfect seeds, and the share's interval includes a half"),
        (1, 19, "not replicated", "some perfect seeds"),
        (0, 6, "not replicated", "no perfect seed"),
    ],
)
def test_a_claim_about_one_model_needs_most_of_five_perfect_seeds(holds, fails, verdict, reason):
    entry = by_share([0.95] * holds + [0.949] * fails)
    assert entry["verdict"] == verdict and entry["reason"].endswith(reason)
    assert holds_in(entry)[0] == f"{holds} of {holds + fails}"


def test_imperfect_seeds_have_no_say_and_the_order_of_seeds_has_none():
    values, accuracies = [0.1, 0.96, 0.97, 0.98, 0.5, 0, 0, 0], [1.0] * 5 + [0.9999] * 3
    entry = by_share(values, accuracies)
    assert entry == by_share(values[::-1], accuracies[::-1])
    ours = entry["measured"]["input_gating_both"]
    assert (entry["verdict"], ours["value"], ours["n"]) == ("replicated", 0.96, 5)
    assert (ours["lowest"], ours["highest"]) == (0.1, 0.98)


def test_only_the_seeds_that_can_test_a_claim_count():
    values, gating = [1, 1, 1, 0, 0, 0, 0], [1, 1, 1, 1, 1, 0.9, 0.9]
    entry = by_share(values, gating=gating, claim="earlier-edit")
    among = entry["perfect_seeds"]
    assert [among[key] for key in ("holds", "testable", "untestable", "n")] == [3, 5, 2, 7]
    assert (entry["verdict"], among["value"]) == ("replicated", 0.6)
    fewer = by_share(values[1:], gating=gating[1:], claim="earlier-edit")
    assert fewer["verdict"] == "untestable" and "2 can't test it" in fewer["reason"]


@pytest.mark.parametrize(("best", "verdict"), [(1.0, "replicated"), (0.9999, "not replicated")])
def test_one_perfect_seed_is_enough_for_a_perfect_model(best, verdict):
    entry = population([0.9, best, 0.8])["perfect-model"]
    assert (entry["verdict"], holds_in(entry)[0]) == (verdict, f"{int(best)} of 3")


@pytest.mark.parametrize(("rise", "coincide"), [(0.5, 1), (0.1, 0)])
def test_a_small_rise_is_no_phase_transition_however_well_it_is_timed(rise, coincide):
    epoch = np.arange(81) / 8
    step = 1 / (1 + np.exp(-8 * (epoch - 5)))
    curve = {"epoch": epoch, "loss": 0.45 - 0.44 * step, "output_gating": 0.5 + 0.5 * step}
    curve["input_gating"] = 0.5 + rise * step
    found = transitions(pd.DataFrame(curve), ["input_gating", "output_gating"], 0.64)
    assert np.ptp(found["steepest"]) < 0.3
    for seeds, verdict in (4, "untestable"), (5, "replicated" if coincide else "not replicated"):
        jumps = pd.concat(found.assign(seed=seed) for seed in range(seeds))
        entry = population([1.0] * seeds, transitions=jumps)["phase-transition"]
        assert entry["measured"]["coinciding_share"]["value"] == coincide
        assert entry["verdict"] == verdict


def test_a_near_miss_is_never_printed_as_a_hit():
    values = 1, 0.9999, 0.99999, 0.0001, 0, 217.0, None
    assert [number(x) for x in values] == [
        "1.000",
        "0.9999",
        "0.99999",
        "1e-04",
        "0.000",
        "217",
        "n/a",
    ]
