"""A marker means one thing: wherever it is scored, a constant answer gets a half at most."""

import json

import numpy as np
import pandas as pd
import pytest
from plain import random_model

import gatescope as gs
from gatescope.analysis.circuits.effects import effects
from gatescope.analysis.circuits.experiments import Places
from gatescope.analysis.gating.markers import dev_markers, marker_pairs
from gatescope.analysis.generalisation.conditions import generalisation
from gatescope.paper.alternatives import alternatives
from gatescope.paper.evidence import evidence
from gatescope.paper.readings import Reading
from gatescope.reports import explanations
from gatescope.statistics.balanced import balanced_score, balanced_share

MARKERS = ["input_gating", "role_addressing", "output_gating"]
NULL_CLAIMS = "earlier-edit", "query-ignores-instruction", "query-ignores-symbol"


@pytest.fixture(scope="module", params=["same", "diff"])
def constant(request):
    """With 30 symbols in a sequence, nine flips in ten go to `diff`."""
    model = gs.constructed("constant", gs.ReferenceBack(symbols=30, trials=4))
    model.weights["unembed.b_U"][model.task.ids([request.param])] = 100
    return model


@pytest.mark.parametrize("seed", range(20))
def test_no_constant_answer_scores_over_a_half_on_any_pairs(seed):
    rng = np.random.default_rng(seed)
    answers, pairs = rng.integers(1, 5), rng.integers(1, 60)
    wanted = rng.choice(answers, pairs, p=rng.dirichlet([0.3] * answers))
    groups = np.sort(rng.integers(20, size=pairs))
    for answer in range(answers):
        assert not balanced_share(wanted == answer, wanted, groups).value > 0.5
    successes = rng.random(pairs) < 0.7
    found = balanced_share(successes, wanted, groups)
    assert found.value == pytest.approx(balanced_score(successes, wanted), nan_ok=True)
    assert found.n == pairs


def test_the_audit_and_the_tracked_markers(constant):
    audit = gs.audit(constant, count=300).loc[MARKERS, ["value", "whole", "constant"]]
    assert {*audit.to_numpy().ravel(), *dev_markers(constant)[1].values()} == {0.5}
    assert list(dev_markers(constant)[1]) == MARKERS
    assert dev_markers(constant, 1)[1] == {}  # one pair flips one way


def test_the_papers_experiments_and_their_follow_ups(constant):
    trials = constant.split("test", 300)
    found = pd.concat([evidence(constant, trials, Reading()), alternatives(constant, trials)])
    found = found.set_index("measure")["value"]
    flips = found.filter(regex="gating|addressing|new_content|row_f|flips")
    assert len(flips) > 20 and flips.max() == 0.5
    assert found[MARKERS].tolist() == [0.5] * 3


def test_generalisation_and_a_circuits_paths(constant):
    table = generalisation(constant, 100)
    assert table.loc[table["measure"] != "accuracy", "value"].max() == 0.5
    pairs = marker_pairs(constant.split("test", 300))["output_gating"]
    assert effects(constant, pairs, Places.by_role(pairs.clean), [{}])["success"].item() == 0.5


def test_a_condition_whose_pairs_all_flip_one_way_has_no_score_in_any_model():
    """With one for failures alone, a mean over seeds would leave out the seeds that gate."""
    task = gs.ReferenceBack(trials=4)
    found = [generalisation(gs.constructed(name, task), 60) for name in ("gating", "values")]
    gating, failing = (table.query("n > 0")["value"].isna() for table in found)
    assert gating.any() and gating.equals(failing)


def test_a_gate_whose_pairs_all_flip_one_way_is_not_called_poor():
    table = pd.DataFrame({"marker": "input_gating", "success": [np.nan], "enough": False})
    assert "all its pairs flip one way" in explanations.instead(table)[0]


def test_attention_that_was_never_on_the_stored_trial_does_not_move_off_it():
    model = random_model(gs.ReferenceBack(trials=4))
    for side in "QK":  # a head this sharp gives all but one token nothing
        model.weights[f"blocks.1.attn.W_{side}"] *= 100
    for side in "VO":  # and layer 0 sends nothing, so no patch changes anything
        model.weights[f"blocks.0.attn.W_{side}"] *= 0
    found = evidence(model, model.split("test", 100), Reading()).set_index("measure")["value"]
    assert found.filter(like="_moves").tolist() == [0, 0, 0]


@pytest.mark.full
def test_a_study_whose_model_always_says_diff_replicates_nothing(tmp_path):
    (file := tmp_path / "constant.toml").write_text(
        'seeds = "0"\nepochs = 1\nanalyses = ["claims"]\n'
        "task.symbols = 50\nmodel.d_model = 8\ntraining.sequences = 4096"
    )
    results = gs.study(file, tmp_path / "out", workers=1, progress=False)
    assert results.tables["curves"][MARKERS].iloc[-1].tolist() == [0.5] * 3
    assert results.tables["seeds"][["claims_met", "kind"]].iloc[0].tolist() == [0, "unlearnt"]
    claims = json.loads((tmp_path / "out/claims.json").read_text())
    verdicts = {claim["id"]: claim["verdict"] for claim in claims}
    assert {verdicts[id] for id in (*NULL_CLAIMS, "ignore-unreachable")} == {"untestable"}
