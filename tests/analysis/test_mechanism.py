"""Constructed models, the parts of attention scores, strategies and head starts."""

import json
import math
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest
import torch
from biased_models import biased

import gatescope as gs
from gatescope.analysis.dynamics.plateau import median_ends, plateau_end
from gatescope.analysis.mechanism.leads import fails_from
from gatescope.reports.sections.mechanism import circuit
from gatescope.reports.view import views
from gatescope.studies.study_file import read_study

VARIANTS = [
    gs.ReferenceBack(),
    gs.ReferenceBack(registers=4, symbols=5, trials=30, opening="shuffled"),
    gs.ReferenceBack(registers=1, hide_answers=True, ignore_rate=0.9),
    gs.ReferenceBack(separate_symbols=True),
]


@pytest.mark.parametrize("task", VARIANTS, ids=range(len(VARIANTS)))
def test_constructed_models_answer_as_they_were_built_to(task):
    trials = task.sample(100, seed=1)
    heuristic = task.words(task.baselines()["store-heuristic"](trials))
    for name in "gating", "later-keys", "values":
        assert gs.predict(gs.constructed(name, task), trials).eval("prediction == answer").all()
    assert (
        gs.predict(gs.constructed("store-heuristic", task), trials)["prediction"] == heuristic
    ).all()


def test_the_audit_tells_the_perfect_models_apart_and_doubts_the_rest(command):
    table = pd.DataFrame(json.loads(command("calibrate", "--count", 100, "--json").out))
    assert dict(zip(table["model"], table["verdict"], strict=True)) == {
        "gating": "gates",
        "later-keys": "gates",
        "values": "partly gates",
        "store-heuristic": "inconclusive",
        "untrained": "inconclusive",
        "constant": "inconclusive",
    }
    values = table.groupby("model")["value"].agg(list)
    assert (values["gating"], values["later-keys"]) == ([1, 1, 1, 1], [1, 0, 0, 1])
    assert "visible opening" in command("calibrate", "--task", "flip-flop").err


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_the_parts_sum_to_the_plain_score(layers):
    model = biased(gs.ReferenceBack(trials=3), layers)
    trials = model.task.sample(2, seed=1)
    table = gs.score_parts(model, trials)
    np.testing.assert_allclose(table.filter(like="*").sum(axis=1), table["score"], atol=1e-9)
    senders = ["embed", *model.heads()[:-2]]
    sent = model.run(torch.tensor(trials.tokens).long(), record=senders).sent
    last = layers - 1
    stream = sum(sent.values()) + sum(model.bias(layer, "O") for layer in range(last))
    for row in table.itertuples():
        head = int(row.head[-1])
        q, k = (
            stream[row.sequence, at] @ model.weight(last, f"W_{side}")[head]
            + model.bias(last, side)[head]
            for side, at in (("Q", 4 * row.trial + 2), ("K", row.position))
        )
        assert row.score == pytest.approx(float(q @ k) / math.sqrt(len(q)), abs=1e-9)


def test_each_part_is_the_one_that_was_built_in():
    found = gs.mechanism(gs.constructed("gating"), count=100)
    leads = found.leads.query("head == 'L1H0'").set_index(["rival", "query", "key"])["value"]
    assert leads["overwritten"].idxmax() == ("position", "position")
    assert leads["other"].idxmax() == ("register", "register")
    assert leads["ignored"].idxmax() == ("position", "instruction")
    assert leads["ignored", "position", "instruction"] == pytest.approx(40 * 13, rel=1e-4)
    by_gap = found.recency.query("head == 'L1H0' and by == 'gap'")
    assert (by_gap["wins"] == 1).all() and fails_from(by_gap) is None
    assert list(by_gap["value"]) == pytest.approx([40 * int(g) for g in by_gap["level"]], abs=10.1)
    assert found.strategy.iloc[0].tolist() == [True, 1, "the stored trial's keys", "keys", 2, 1]
    assert set(found.instead.query("enough")["patch"]) == {"as audited"}


def test_a_poor_marker_is_traced_to_the_next_trial():
    found = gs.mechanism(gs.constructed("later-keys"), count=100)
    assert found.strategy["store_in"][0] == "the next trial's keys"
    assert found.instead.query("enough")["patch"].tolist() == [
        "with the next trial's keys",
        "with the next trial's keys",
        "as audited",
    ]
    heads = found.heads.set_index("head")
    assert heads.loc["L0H1", "carries"] == "target.register" and heads.loc["L1H1", "carries"] == ""
    assert heads.loc["L1H0", "reads"] == "next.instruction, next.register"


def test_a_deeper_model_is_explained_at_the_layer_that_the_audit_chooses():
    model = gs.constructed("gating", gs.ReferenceBack(trials=4))
    deeper = replace(model.architecture, layers=3)
    idle = {name: torch.zeros(shape) for name, shape in deeper.shapes(model.task).items()}
    found = gs.mechanism(deeper.build(model.task, idle | model.weights), count=40)
    assert found.strategy.iloc[0].tolist() == [True, 1, "the stored trial's keys", "keys", 2, 1]
    assert set(found.instead.query("enough")["patch"]) == {"as audited"}


def test_the_report_explains_each_seed_and_keeps_its_numbers_in_their_columns(tmp_path):
    gs.save(gs.constructed("later-keys", gs.ReferenceBack(trials=3)), tmp_path / "donor")
    (tmp_path / "s.toml").write_text(
        "seeds = 0\nepochs = 0\nanalyses = ['circuit', 'mechanism', 'plateau']\ntask.trials = 3\n"
        "model = {d_model = 48, d_head = 30}\nstart = {model = 'donor', layers = 'L0+L1'}\n"
    )
    (view,) = views(gs.study(tmp_path / "s.toml", tmp_path / "out", workers=1))
    senders = circuit(view).blocks[-1]
    cells = {
        row.cells[0]: dict(zip(senders.columns, row.cells, strict=True)) for row in senders.rows
    }
    assert (cells["L0H1"]["target.register"], cells["L0H1"]["stored.register"]) == ("1.00", "0.00")
    page = unescape((tmp_path / "out/report.html").read_text())
    for finding in (
        "100% of the behaviour survives",
        "A store is marked in the next trial's keys",
        "verdict is right for 6 of 6 models",
        "never left the plateau",
    ):
        assert finding in page


def test_the_heuristic_errs_on_overwritten_symbols_and_never_on_same():
    found = gs.mechanism(gs.constructed("store-heuristic"), count=100)
    rates = found.mistakes.set_index("kind")["value"]
    assert (rates["lure: overwritten"], rates["the answer is same"]) == (1, 0)
    assert fails_from(found.recency.query("head == 'L1H0' and by == 'distance'")) == "1"


def test_the_commands_explain(command):
    assert (
        "A store is marked in both trials' keys"
        in command("mechanism", "reference", "--count", 60).out
    )
    lines = command(
        "score-parts", "reference", "store Reg0 Sym2 diff ignore Reg0 Sym2"
    ).out.splitlines()
    assert sum(line.startswith("L1H") for line in lines) == 2 * 7


def head_start(tmp_path, start, engine="auto"):
    gs.save(gs.load("reference"), tmp_path / "donor.safetensors")
    (tmp_path / "s.toml").write_text(
        f"seeds = 0\nepochs = 1\nengine = '{engine}'\nanalyses = ['plateau']\ntracking.pairs = 0\n"
        f"[training]\nsequences = 512\n[start]\nmodel = 'donor.safetensors'\n{start}"
    )
    return tmp_path / "s.toml"


@pytest.mark.parametrize("engine", ["tables", "autograd", "stacked"])
def test_a_head_start_copies_and_freezes_its_layer(tmp_path, reference, engine):
    file = head_start(tmp_path, "layers = 'L1'\nfreeze = true", engine)
    begun = read_study(file).settings["main"].spec(0).initial_state().weights
    gs.study(file, tmp_path / "out", workers=1)
    ended = gs.load(tmp_path / "out/runs/main/seed-0/model.safetensors").weights
    for name, donors in reference.weights.items():
        assert torch.equal(begun[name], donors) == (not name.startswith("blocks.0"))
        assert torch.equal(ended[name], donors) == name.startswith("blocks.1")


def test_another_donor_is_another_setting(tmp_path):
    file = head_start(tmp_path, "layers = 'L0'")
    gs.study(file, tmp_path / "out", workers=1)
    gs.save(gs.constructed("untrained"), tmp_path / "donor.safetensors", replace=True)
    with pytest.raises(gs.GatescopeError, match=r"start\.donor"):
        gs.study(file, tmp_path / "out", workers=1)


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("layers = 'L2'", "unknown layer 'L2'"),
        ("layers = 0", "say what to copy"),
        ("layers = 'none'\nfreeze = true", "needs a layer"),
        ("layers = 'none'\n[model]\nd_model = 16", "d_model = 32, not 16: ask for the same"),
    ],
)
def test_a_head_start_that_cannot_be_is_refused(tmp_path, start, cause):
    with pytest.raises(gs.GatescopeError, match=cause):
        read_study(head_start(tmp_path, start))


def test_donors_from_train_are_named_by_their_folders(tmp_path, reference):
    for seed in "seed-0", "seed-1":
        gs.save(reference, tmp_path / seed / "model.safetensors")
    donors = "['seed-0/model.safetensors', 'seed-1/model.safetensors']"
    (tmp_path / "s.toml").write_text(
        f"seeds = 0\nepochs = 1\nstart.model = {donors}\nstart.layers = 'none'"
    )
    assert list(read_study(tmp_path / "s.toml").settings) == ["model=seed-0", "model=seed-1"]


def test_a_plateau_that_never_ends_is_censored():
    curve = pd.DataFrame({"epoch": [0, 1, 2, 3], "loss": [np.nan, 0.29, 0.11, 0.1]})
    assert plateau_end(curve, 0.6) == 2 and np.isnan(plateau_end(curve, 0.1))
    ends = pd.DataFrame({"setting": "a", "end": [1, 2, 3, np.nan, np.nan]})
    assert median_ends(ends).loc[0, ["value", "censored"]].tolist() == [3, 2]
