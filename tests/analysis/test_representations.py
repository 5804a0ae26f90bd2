"""Exported activity, decoding, the side-by-side figure and the table of measures."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch
from plain import FIGURE3, forward, interpret
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gatescope as gs
from gatescope.analysis.dynamics.learning import learning, side_by_side
from gatescope.analysis.mechanism.mistakes import lure_errors
from gatescope.analysis.representations.decoding import cross_validated
from gatescope.reports.sections import subjects
from gatescope.studies.progress import Bars
from gatescope.studies.runner import run_study
from gatescope.studies.study_file import read_study
from gatescope.tasks import split
from gatescope.tasks.contents import contents
from gatescope.workers.local import Workers


@pytest.fixture(scope="module")
def stripes():
    return gs.train(model="pbwm-like", epochs=2, workers=1, progress=False).model


def test_the_contents_are_those_of_the_tasks_own_state():
    for task, names in (gs.SIR2(registers=3), ["S1", "S2", "S3"]), (gs.ReferenceBack(), None):
        tokens = task.sample(20).tokens
        held = contents(task, tokens)[0]
        assert list(held) == (names or ["Reg0", "Reg1"])
        for row, sequence in enumerate(tokens):
            state = task.start()
            for index, trial in enumerate(task.words(sequence).reshape(-1, task.width)):
                assert state == tuple(task.words(each[row, index]) for each in held.values())
                state = task.step(state, tuple(trial))[0]


def test_an_export_holds_the_activity_of_its_events(reference, command, tmp_path):
    done = command(
        "activations", "reference", "--at", "stored", "--count", 3, "--out", tmp_path, "--json"
    )
    assert json.loads(done.out)["sites"]["L1"] == [30, 32, 4]
    events = pd.read_csv(tmp_path / "events.tsv", sep="\t")
    arrays = np.load(tmp_path / "activations.npz", allow_pickle=False)
    np.testing.assert_array_equal(
        scipy.io.loadmat(tmp_path / "activations.mat")["L0"], arrays["L0"]
    )
    test = split(reference.task, "test", 3, reference.data_seed)
    residuals = [sum(forward(reference, tokens)[1].values()) for tokens in test.tokens]
    for index, event in events.iterrows():
        assert event.trial == interpret(test.text()[event.sequence])[event.target][1]
        plain = residuals[event.sequence][4 * event.trial : 4 * event.trial + 4]
        np.testing.assert_allclose(arrays["L1"][index].T, plain, rtol=1e-3, atol=1e-3)
    scored = events.dropna(subset="answer")
    assert ((scored["contents"] == scored["shown_symbol"]) == (scored["answer"] == "same")).all()


def test_decoding_finds_each_variable_where_the_pbwm_like_model_must_hold_it(stripes):
    table = gs.decode(stripes, count=100).set_index(["site", "variable"])
    for held in ("input_gate", "instruction"), ("readout", "contents"), ("stripes", "idle Reg0"):
        assert table["value"][held] > 0.98
    for absent in ("input_gate", "contents"), ("stripes", "instruction"), ("readout", "idle Reg0"):
        assert table["value"][absent] < table["shuffled"][absent] + 0.12
    assert table["shuffled"].max() < 0.6


def test_the_decoder_is_a_ridge_classifier_that_cannot_learn_a_sequence_by_heart():
    rng, sequence = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    values = rng.normal(size=(60, 80))[sequence] + rng.normal(0, 0.1, (300, 80))
    labels = np.stack([rng.integers(3, size=60)[sequence], values[:, :3].argmax(1)], 1)
    right = cross_validated(values, labels, sequence)
    assert right[:, 0].mean() < 0.5
    decoder = make_pipeline(StandardScaler(), RidgeClassifier())
    plain = cross_val_predict(decoder, values, labels[:, 1], groups=sequence, cv=GroupKFold(5))
    np.testing.assert_array_equal(right[:, 1], plain == labels[:, 1])


def test_a_stripe_is_overwritten_and_a_transformer_keeps_every_store(stripes, reference, tmp_path):
    table = gs.compare([reference, stripes], FIGURE3, plot=tmp_path / "figure.svg").table
    assert "pbwm-like" in (tmp_path / "figure.svg").read_text()
    last = table[table["trial"] == 3].set_index("subject")
    assert set(last["text"]) == {"ignore Reg1 Sym1 same"}
    assert last.loc["task", "held"].tolist() == ["Sym2", "Sym1"]
    assert last.loc["transformer", "held"].tolist() == ["Sym2", "Sym0", "Sym1", "Sym1"]
    assert last.loc["transformer", "read"].sum() == pytest.approx(1, abs=0.01)
    assert last.loc["pbwm-like"].query("read == 1")["held"].tolist() == ["Sym1"]
    assert "Sym0" not in last.loc["pbwm-like", "held"].tolist()


def test_a_lesioned_model_is_saved_as_it_was_scored(command, tmp_path):
    file = tmp_path / "lesioned.safetensors"
    done = command(
        "lesion", "reference", "--parts", "l1h0, L1H1", "--count", 50, "--out", file, "--json"
    )
    intact, lesioned = (row["value"] for row in json.loads(done.out) if row["register"] == "all")
    assert gs.audit(file, count=50)["value"]["accuracy"] == lesioned < 0.9 < intact


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("activations reference --out {0}", "events.tsv is no earlier export's"),
        ("activations reference --out {0}/new --count 10000000", "the limit is 1,024 MB"),
        ("activations reference --out {0}/new --at stord", "did you mean 'stored'"),
        ("decode reference --count 5", "Raise the count"),
        ("decode reference --plot {0}/figure.jpg", "end its name with .svg"),
        ("compare reference {0}/sir.safetensors --plot {0}/figure.svg", "models of one task"),
        ("compare reference --sequence store --plot {0}/figure.svg", "malformed trial"),
        ("lesion reference --parts stripe0", "unknown part 'stripe0'"),
        ("lesion reference --parts L0H0 --out {0}/events.tsv", "it exists"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(arguments, message, command, tmp_path):
    (tmp_path / "events.tsv").write_text("a lab's own")
    weights = gs.LSTM(2).initial_weights(gs.SIR2(), np.random.default_rng(0))
    gs.save(gs.LSTM(2).build(gs.SIR2(), weights), tmp_path / "sir.safetensors")
    done = command(*(word.format(tmp_path) for word in arguments.split()))
    assert (done.code, message in done.err) == (2, True), done.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["events.tsv", "sir.safetensors"]
    assert (tmp_path / "events.tsv").read_text() == "a lab's own"


def test_the_rise_is_the_last_crossing_and_an_unfinished_run_is_censored():
    dev = split(gs.SIR2(), "dev")
    floor = np.bincount(dev.answer).max() / len(dev)
    gap = np.array([0, 0.3, 0, 0, 0, 0, 0, 0, 0.5, 1, 0.5])
    curve = pd.DataFrame({"epoch": range(11), "dev_accuracy": floor + gap * (1 - floor)})
    found = learning(curve, dev).iloc[0]
    assert (found["criterion"], found["rise"]) == pytest.approx((9, (8.8 - 7.2) / 8.8))
    assert learning(curve[:9], dev)[["criterion", "rise"]].isna().all(axis=None)


def test_a_model_that_always_says_same_falls_for_every_lure(reference):
    bias = reference.weights["unembed.b_U"] + 1e4 * (torch.arange(9) == 7)
    eager = reference.architecture.build(reference.task, reference.weights | {"unembed.b_U": bias})
    assert lure_errors(eager)["value"].tolist() == [1, 1, 1]
    assert lure_errors(reference)["value"].max() < 0.01


def test_a_study_sets_its_subjects_side_by_side(tmp_path):
    (tmp_path / "study.toml").write_text(
        """seeds = 0
        epochs = 4
        stop_at = 0.99
        analyses = ["learning", "lures", "decode", "traffic", "lesion"]
        task.trials = 4
        model = { kind = "pbwm-like", dopamine = [1.0, 0.0] }
        training.sequences = 1500
        tracking = { pairs = 0, dev_per_epoch = 3 }"""
    )
    study = read_study(tmp_path / "study.toml")
    _, results = run_study(study, tmp_path / "out", Workers(1), "cpu", Bars(False))
    found = side_by_side(results.tables).set_index(["measure", "setting"])["value"]
    first = results.tables["curves"].query("dev_accuracy >= 0.99")["step"].min()
    assert found["reached_criterion"].tolist() == [1, 0]
    assert found["trials_to_criterion"].tolist() == pytest.approx([4 * first, np.nan], nan_ok=True)
    table, traffic, decoding, _, lesions = subjects.subjects(results).blocks
    assert lesions.rows[0].cells[1] == "none" and "contents are read best" in decoding.finding
    assert table.columns == ["Measure", *study.settings]
    assert list(traffic.data["subject"].unique()) == ["task", *study.settings]
    assert set(decoding.data["setting"]) == set(study.settings)
