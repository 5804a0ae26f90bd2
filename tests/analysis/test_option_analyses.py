"""The analyses that take any model give what `run` gives, whatever its options."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from options import ALONE, OPTIONS
from plain import marker_score
from unplain import model_with, reason_for

import gatescope as gs
from gatescope.analysis.circuits.effects import effects
from gatescope.analysis.circuits.experiments import Places, one_each
from gatescope.paper.evidence import evidence, outside_paper
from gatescope.paper.readings import Reading
from gatescope.paper.solution import solution
from gatescope.patching.cuts import edges
from gatescope.reports.figures.circuit import circuit_graph

TASK = gs.ReferenceBack(trials=4)
TRIALS = TASK.sample(8)
TRANSFORMERS = ["all", *(pytest.param(name, marks=pytest.mark.full) for name in ALONE)]


@pytest.fixture(scope="module", params=[*TRANSFORMERS, "ssm"])
def model(request):
    """It answers `same` half of the time, so that a wrong patch would turn some answers."""
    model = model_with(request.param, TASK)
    model.weights["unembed.b_U"][-2] -= np.median(logit_diff(model, TRIALS)) + 1e-6
    return model


def logit_diff(model, trials):
    logits = model.run(torch.tensor(trials.tokens).long()).logits.numpy()
    return (logits[..., -2] - logits[..., -1])[trials.sequence, trials.query]


def share_of_effect(model, pairs, sender, receiver):
    clean, corrupt = (logit_diff(model, each) for each in (pairs.clean, pairs.corrupt))
    patched = gs.patch(model, pairs, sender, receiver)["patched_logit_diff"]
    sign = np.where(pairs.corrupt.answer == TASK.ids(["same"]), 1, -1)
    return (sign * (patched - clean)).sum() / (sign * (corrupt - clean)).sum()


def test_a_circuit_s_paths(model):
    pairs = TRIALS.edit("stored.symbol").flipping()
    places, some = Places.by_role(pairs.clean), edges(model)[1::5]
    found = effects(model, pairs, places, [{edge: places.names} for edge in some])["value"]
    wanted = [share_of_effect(model, pairs, *edge) for edge in some]
    np.testing.assert_allclose(found, wanted, atol=1e-9)


@pytest.mark.full
@pytest.mark.parametrize("model", ["all", "ssm"], indirect=True)
def test_a_whole_circuit(model, tmp_path):
    found = gs.circuit(model, count=12, plot=tmp_path / "circuit.svg")
    assert set(zip(found.paths["sender"], found.paths["receiver"], strict=True)) == {*edges(model)}


def test_a_circuit_s_graph_has_one_box_for_an_mlp():
    kept = {"sender": ["embed", "MLP0"], "receiver": ["MLP0.in", "logits"], "cost": 0.1}
    (axes,) = circuit_graph(pd.DataFrame(kept)).axes
    assert [each.get_text() for each in axes.texts] == ["embed", "MLP0", "logits"]


def test_lesions(model):
    part, test = model.removable()[-1], model.split("test", 12)
    table = gs.lesion(model, part, count=12)
    for each, (_, rows) in zip(
        (model, model.without([part])), table.groupby("lesion", sort=False), strict=True
    ):
        right = (logit_diff(each, test) > 0) == (test.answer == TASK.ids(["same"]))
        assert rows["value"].iloc[0] == pytest.approx(right.mean())


def test_figure_3(model):
    rows = gs.figure(3, model).table.groupby("row")
    clean, corrupt = (" ".join(rows.get_group("b")[side]) for side in ("clean", "corrupt"))
    pairs = gs.Pairs(TASK.parse(clean), TASK.parse(corrupt))
    routes = [gates["write"] for gates in model.gates().values()]
    patched = [gs.patch(model, pairs, r.senders, r.receivers, "8-11") for r in routes]
    drawn = rows["logit_diff"].first()
    assert drawn["a"] == pytest.approx(logit_diff(model, pairs.clean)[0])
    assert pytest.approx(drawn["b"]) in [each["patched_logit_diff"][0] for each in patched]


def test_compare(model):
    if model.traffic(torch.tensor(TRIALS.tokens[0]).long()) is None:
        with pytest.raises(gs.GatescopeError, match="ssm does not say what it writes"):
            gs.compare(model)
        return
    text = " ".join(TASK.words(TRIALS.tokens[0]))
    table = gs.compare({"mine": model}, text).table.query("subject == 'mine'")
    said = table.groupby("trial")["response"].first()[TRIALS.trial[TRIALS.sequence == 0]]
    assert list(said == "same") == list(logit_diff(model, TRIALS)[TRIALS.sequence == 0] > 0)


def test_the_paper_s_patches_are_sent_by_all_of_layer_0(model):
    if reason := outside_paper(model):
        assert model.architecture.kind == "ssm" and "Transformer" in reason
        return
    senders = ["L0", *["MLP0"] * bool(model.architecture.d_mlp)]
    found = evidence(model, TRIALS, Reading(opening="always")).set_index("measure")["value"]
    pairs = TRIALS.edit(TASK.markers()["input_gating"].edits).flipping()
    flips = gs.patch(model, pairs, senders, "L1.k", "stored")["success"]
    assert found["input_gating"] == marker_score(flips, pairs.corrupt.answer)

    pairs = TRIALS.edit("target.symbol")
    table = gs.patch(model, pairs, senders, "L1.q", "target.query", attention=True)
    before, after = (
        np.array([[row["L1H0"], row["L1H1"]] for row in table[f"{run}_attention"]], dtype=object)
        for run in ("clean", "patched")
    )
    # The last term is the change in what the start token gets.
    moved = [np.abs(each).sum() + abs(each.sum()) for each in (after - before).ravel()]
    assert found["symbol_variation"] == pytest.approx(np.mean(moved) / 2)


@pytest.mark.parametrize("model", TRANSFORMERS, indirect=True)
def test_the_solution_follows_every_first_step(model):
    found = solution(model, TRIALS).set_index("measure")["value"]
    pairs = TRIALS.edit("stored.symbol").flipping()
    pairs = pairs.select(one_each(pairs.clean))
    steps = {"symbol_matched": "L1.k", "symbol_copied": "L0.v"}
    if model.architecture.d_mlp:
        steps["symbol_transformed"] = "MLP0.in"
    else:
        assert "symbol_transformed" not in found
    for name, receiver in steps.items():
        assert found[name] == pytest.approx(share_of_effect(model, pairs, "embed", receiver))


@pytest.mark.parametrize(
    ("options", "analyses"),
    [
        (["all"], ["solution", "mechanism"]),
        pytest.param(
            [*OPTIONS, "ssm"],
            ["attention", "claims", "alternatives", "solution", "mechanism", "traffic", "lesion"],
            marks=pytest.mark.full,
        ),
    ],
)
def test_a_study_s_report_names_what_it_leaves_out(options, analyses, tmp_path):
    lines = [f"seeds = [0]\nepochs = 1\nanalyses = {json.dumps(['audit', *analyses])}"]
    lines += ["task.trials = 4\ntraining.sequences = 64\ntracking.pairs = 0\nmodel.d_model = 8"]
    for option in options:
        settings = OPTIONS.get(option, {"kind": "ssm"})
        lines += [f'[[setting]]\nname = "{option}"']
        lines += [f"model.{name} = {json.dumps(value)}" for name, value in settings.items()]
    (tmp_path / "study.toml").write_text("\n".join(lines))
    tables = gs.study(tmp_path / "study.toml", tmp_path / "out", workers=1, progress=False).tables
    assert "failed" not in set(tables["unmeasured"]["outcome"])
    reasons = tables["unmeasured"].query("analysis == 'mechanism'").set_index("setting")["reason"]
    assert all(reason_for(option) in reasons[option] for option in options)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert re.search("The explorer runs only .*, and the model has positions = ", page)
    assert "effect that goes to the MLPs" in page
