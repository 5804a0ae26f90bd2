"""What must hold for every kind of subject, and the LSTM against a plain loop."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from plain import assert_same_tensors
from scipy.special import expit

import gatescope as gs
from gatescope.models.kinds.lstm import GATES
from gatescope.models.moving import in_token_order

KINDS = {"lstm": {"d_model": 6, "batch_size": 32}, "pbwm-like": {}}
KINDS["ssm"] = {"layers": 2, "d_model": 4, "batch_size": 32, "lr": 0.1}
TASKS = [gs.ReferenceBack(registers=3, trials=3), gs.SIR2(trials=8)]


def train(kind, task=TASKS[0], **settings):
    usual = {"sequences": 64, "epochs": 1, "track_pairs": 0, "workers": 1, "progress": False}
    return gs.train(task, model=kind, **KINDS[kind] | usual | settings)


@pytest.fixture(
    scope="module",
    params=[(k, t) for k in KINDS for t in TASKS],
    ids=lambda p: f"{p[0]}-{p[1].name}",
)
def model(request):
    return train(*request.param).model


def as_tensor(tokens):
    return torch.tensor(tokens).long()


def plain_lstm(model, tokens, clamped=None):
    """One sequence. `clamped` maps (gate, position) to that gate's drive."""
    w = {name: each.double().numpy() for name, each in model.weights.items()}
    cell = hidden = np.zeros(model.architecture.d_model)
    drives, cells, logits = {}, [], []
    for position, token in enumerate(tokens):
        live = np.split(w["lstm.W_x"][token] + hidden @ w["lstm.W_h"] + w["lstm.b"], 4)
        drives |= {(gate, position): x for gate, x in zip(GATES, live, strict=True)}
        i, f, g, o = ((drives | (clamped or {}))[gate, position] for gate in GATES)
        cell = expit(f) * cell + expit(i) * np.tanh(g)
        hidden = expit(o) * np.tanh(cell)
        cells.append(cell)
        logits.append(hidden @ w["unembed.W_U"] + w["unembed.b_U"])
    return np.array(logits), np.array(cells), drives


def test_the_lstm_and_its_patches_are_those_of_a_plain_loop():
    model = train("lstm").model
    pairs = model.task.sample(4).edit("stored.register")
    found = gs.patch(model, pairs, "drive", ["input_gate", "forget_gate"], "stored,target.query")
    same, diff = model.task.answer_ids
    for index, (row, query) in enumerate(zip(pairs.clean.sequence, pairs.clean.query, strict=True)):
        clean, corrupt = (
            pairs.clean.tokens[row],
            pairs.corrupt.tokens[pairs.corrupt.sequence[index]],
        )
        (logits, cells, _), drives = plain_lstm(model, clean), plain_lstm(model, corrupt)[2]
        places = [*pairs.clean.positions("stored")[index], query]
        clamped = {(gate, place): drives[gate, place] for gate in GATES[:2] for place in places}
        for run, plain in ("clean", logits), ("patched", plain_lstm(model, clean, clamped)[0]):
            margin = plain[query, same] - plain[query, diff]
            assert found[f"{run}_logit_diff"][index] == pytest.approx(margin, abs=1e-5)
        np.testing.assert_allclose(
            model.activity(as_tensor(clean[None]))["cell"][0], cells, atol=1e-5
        )


def test_a_result_is_the_same_alone_in_a_batch_and_cut_short(model):
    tokens = as_tensor(model.task.sample(20).tokens)
    whole = {"logits": model.run(tokens).logits} | model.activity(tokens)
    for length in range(1, tokens.shape[1] + 1):
        torch.testing.assert_close(
            model.run(tokens[7:8, :length]).logits, whole["logits"][7:8, :length]
        )
    changed = tokens.clone()
    changed[:, -1] = tokens[:, -1].roll(1)
    for name, values in model.activity(changed).items():
        torch.testing.assert_close(values[:, :-1], whole[name][:, :-1])


def test_patching_nothing_gives_the_clean_run_and_everything_the_corrupt_one(model):
    pairs = model.task.sample(40).edit(model.task.markers()["role_addressing"].edits)
    everything = gs.patch(model, pairs, model.senders(), model.receivers())
    assert not np.allclose(everything["clean_logit_diff"], everything["corrupt_logit_diff"])
    if model.architecture.kind != "ssm":  # a token also goes round its blocks
        np.testing.assert_allclose(
            *(everything[f"{r}_logit_diff"] for r in ("patched", "corrupt")), atol=1e-5
        )
    nothing = gs.patch(
        model, type(pairs)(pairs.clean, pairs.clean), model.senders(), model.receivers()
    )
    np.testing.assert_allclose(
        nothing["patched_logit_diff"], nothing["clean_logit_diff"], atol=1e-5
    )


def test_a_saved_model_goes_through_predict_audit_and_generalise(model, tmp_path, command):
    gs.save(model, file := tmp_path / "model.safetensors")
    assert_same_tensors(gs.load(file), model)
    trials = model.task.sample(5)
    pd.testing.assert_frame_equal(gs.predict(file, trials), gs.predict(model, trials))
    audit = json.loads(command("audit", file, "--count", 30, "--json").out)
    assert all(audit[name]["n"] > 0 for name in ("accuracy", *model.task.markers()))
    found = gs.generalise(file, count=20)
    assert "lure: overwritten" in set(found.conditions["level"])
    assert len(found.shortest_errors)


@pytest.mark.parametrize("kind", KINDS)
def test_extending_a_run_gives_the_tensors_of_an_unbroken_one(kind, tmp_path):
    first = train(kind, out=tmp_path).model
    extended, unbroken = (
        train(kind, out=tmp_path, epochs=2),
        train(kind, epochs=2, track_per_epoch=1),
    )
    assert_same_tensors(extended.model, unbroken.model)
    assert not any(torch.equal(first.weights[n], w) for n, w in extended.model.weights.items())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model lstm --d-head 4", "d_head is a setting of the model transformer"),
        ("--stripes 2", "stripes is a setting of the model pbwm-like"),
        ("--model pbwm-like --d-model 8", "or lstm or ssm, and means nothing for pbwm-like"),
        ("--model pbwm-like --lr 0.01", "lr means nothing for a pbwm-like"),
        ("--model pbwm-like --batch-size 8", "batch_size means nothing"),
        ("--model pbwm-like --engine autograd", "learns from reward"),
        ("--model lstm --engine reward", "pbwm-like models only"),
        ("--model pbwm", "did you mean 'pbwm-like'"),
    ],
)
def test_a_setting_that_means_nothing_for_the_kind_is_refused(
    arguments, message, command, tmp_path
):
    done = command("train", "--out", tmp_path / "run", *arguments.split())
    assert (done.code, message in done.err) == (2, True), done.err
    assert not (tmp_path / "run").exists()


def test_a_lesioned_lstm_cell_and_a_lesioned_head_are_never_heard(reference):
    lstm = train("lstm").model.without(["cell2"])
    deaf = reference.without(["L1H0"])
    for model, name, part in (lstm, "lstm.W_x", np.s_[:, 2::6]), (deaf, "blocks.1.attn.W_V", 0):
        other = model.weights | {name: model.weights[name].clone()}
        other[name][part] += 1
        tokens = as_tensor(model.task.sample(3).tokens)
        torch.testing.assert_close(
            model.architecture.build(model.task, other).run(tokens).logits, model.run(tokens).logits
        )
    assert reference.weights["blocks.1.attn.W_O"].all()
    assert deaf.weights["blocks.1.attn.W_O"][1].all()


def test_a_patch_where_the_stimulus_is_silent_warns():
    model = gs.train(model="pbwm-like", epochs=0, progress=False).model
    pairs = model.task.sample(5).edit("stored.instruction", to="ignore")
    with pytest.warns(gs.GatescopeWarning, match="sends nothing at stored.instruction"):
        gs.patch(model, pairs, "stimulus", "input_gate", "stored.instruction")


@pytest.mark.parametrize("kind", ["lstm", "ssm"])
def test_another_order_of_tokens_gives_the_same_model(kind):
    model = train(kind).model
    order = np.random.default_rng(0).permutation(len(model.task.vocabulary))
    weights = in_token_order(model.architecture, model.weights, model.task, order.tolist())
    tokens = model.task.sample(3).tokens
    renamed = model.architecture.build(model.task, weights).run(as_tensor(order.argsort()[tokens]))
    torch.testing.assert_close(renamed.logits, model.run(as_tensor(tokens)).logits[..., order])
