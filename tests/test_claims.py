"""Each rule, on numbers that lie just inside it and just outside."""

import numpy as np
import pandas as pd
import pytest

from gatescope.analysis.scores import analysed_seed
from gatescope.paper.claims import CLAIMS
from gatescope.paper.verdicts import judge, verdicts
from gatescope.paper.wording import LABELS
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
    assert {n for claim in CLAIMS for n in (*claim.judged, *claim.beside, *claim.paper)} <= set(
        LABELS
    )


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


def population(accuracies, epochs=60, **tables):
    seeds = range(len(accuracies))
    runs = {"seed": seeds, "accuracy": accuracies, "dev_accuracy": accuracies, "dev_loss": 0}
    evidence = pd.DataFrame(
        {"seed": seed, "measure": measure, "value": accuracies[seed] ** 9}
        for seed in seeds
        for measure in ("accuracy", "input_gating", "output_gating")
    ).assign(low=0, high=1, n=9, reading="default")
    tables |= {
        "runs": pd.DataFrame(runs).assign(epochs=epochs, learnt=True),
        "evidence": evidence,
        "baselines": evidence[:0],
    }
    return {entry["id"]: entry for entry in verdicts(tables)}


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
