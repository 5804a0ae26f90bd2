"""Transformers with options. Their patches are held to TransformerLens's with the exchange."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from gradients import TASK, TRIALS, assert_gradients_are_those_of_run
from options import ALL, OPTIONS, shaken
from plain import assert_same_tensors, random_model

import gatescope as gs
from gatescope.models import TransformerModel
from gatescope.training import fused

TOKENS = torch.tensor(TRIALS.tokens).long()
QUICK = {"sequences": 32, "epochs": 1, "track_pairs": 0, "workers": 1, "progress": False}
each_option = pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)


def exact(options):
    return shaken(TASK, **options).to(torch.float64)


def test_with_no_option_it_is_the_paper_s_model(monkeypatch):
    plain = random_model(TASK, layers=3, biases=True)
    change = torch.tensor(np.random.default_rng(0).normal(size=(*TOKENS.shape, 10)))
    given = TOKENS, dict.fromkeys(["L1H0.k", "L2.q", "logits"], change), ["L1", "attention"]
    theirs = plain.run(*given)
    monkeypatch.setattr(gs.Transformer, "first_option", lambda _: "so that heads read apart")
    ours = plain.run(*given)
    torch.testing.assert_close(vars(ours), vars(theirs))


@each_option
def test_no_way_of_making_the_model_leaves_an_option_out(options):
    model = exact(options)
    by_hand = TransformerModel(model.architecture, TASK, model.weights)
    replaced = replace(exact({}), architecture=model.architecture, weights=model.weights)
    for each in by_hand, replaced:
        assert each.run(TOKENS).logits.equal(model.run(TOKENS).logits)


@each_option
def test_a_change_for_more_sequences_than_are_run_is_refused(options):
    model = exact(options)
    change = model.run(TOKENS, record=["embed"]).sent["embed"]
    with pytest.raises(RuntimeError, match="must match"):
        model.run(TOKENS[:1], {"L1.k": change})


@pytest.mark.parametrize("setting", [{"layer_norm": True}, {"d_mlp": 4}, {"start_token": True}])
def test_a_replaced_setting_is_refused_without_its_weights(setting):
    model = exact({})
    with pytest.raises(gs.GatescopeError, match="which its settings need"):
        replace(model, architecture=replace(model.architecture, **setting)).run(TOKENS)


def test_replaced_positions_are_those_of_the_setting():
    model = exact({})
    unplaced = replace(model, architecture=replace(model.architecture, positions="none"))
    model = replace(model, weights=model.weights | {"pos_embed.W_pos": torch.zeros(1, 1)})
    torch.testing.assert_close(unplaced.run(TOKENS).logits, model.run(TOKENS).logits)


@each_option
def test_the_fused_loss_against_the_plain_one(options):
    model = exact(options)
    assert fused.fused_fits(model)
    assert_gradients_are_those_of_run(model, TRIALS.labels())


@each_option
def test_patching_all_that_the_embedding_reaches_gives_the_corrupt_run(options):
    model, pairs = exact(options), TASK.sample(5).edit("stored.register")
    found = gs.patch(model, pairs, "embed", [n for n in model.receivers() if "H" not in n])
    assert not np.allclose(found["clean_logit_diff"], found["corrupt_logit_diff"])
    np.testing.assert_allclose(found["patched_logit_diff"], found["corrupt_logit_diff"], atol=1e-5)


@each_option
def test_the_last_recorded_stream_is_what_the_logits_are_read_from(options):
    model = exact(options)
    logits = model.unembedded(model.activity(TOKENS)["L1"])
    torch.testing.assert_close(logits, model.run(TOKENS).logits)


@each_option
def test_it_trains_every_weight_and_saves(options, tmp_path):
    trained = gs.train(TASK, d_model=8, out=tmp_path, weight_decay=0, **options, **QUICK).model
    first = gs.results(tmp_path).model(0, epoch=0)
    unmoved = {
        name for name, weight in trained.weights.items() if weight.equal(first.weights[name])
    }
    assert not {name for name in unmoved if "b_K" not in name}  # it shifts all scores alike
    loaded = gs.load(tmp_path / "seed-0/model.safetensors")
    assert loaded.architecture == gs.Transformer(d_model=8, **options)
    assert_same_tensors(loaded, trained)


def test_options_leave_a_seed_s_other_weights_as_they_were():
    plain, full = (
        gs.Transformer(**each).initial_weights(TASK, np.random.default_rng(0))
        for each in ({}, ALL | {"positions": "learned"})
    )
    assert all(weight.equal(full[name]) for name, weight in plain.items())
    assert (full["ln_final.w"] == 1).all() and not full["blocks.0.mlp.b_in"].any()


def test_a_gate_is_fed_by_earlier_mlps_and_an_mlp_by_its_own_layer():
    model, pairs = exact({"d_mlp": 5}), TASK.sample(2).edit("stored.register")
    assert model.gates()["L1"]["write"].senders == ("L0", "MLP0")
    found = gs.patch(model, pairs, "L0H1", "MLP0.in")
    assert not np.allclose(found["clean_logit_diff"], found["patched_logit_diff"])
    with pytest.raises(gs.GatescopeError, match="MLP0 does not come before"):
        gs.patch(model, pairs, "MLP0", "L0.k")


def test_a_file_is_not_opened_as_a_model_with_another_option(tmp_path):
    gs.save(model := exact({"d_mlp": 5}), file := tmp_path / "model")
    with pytest.raises(gs.GatescopeError, match=r"model\.activation = 'gelu', not 'relu'"):
        gs.load(file, model=replace(model.architecture, activation="relu"))


@dataclass(frozen=True)
class OwnBiases(gs.Transformer):
    def shapes(self, task):
        return super().shapes(task) | super().optional_shapes()

    def optional_shapes(self):
        return {}


def test_the_attention_biases_of_a_subclass_are_trained():
    shape = OwnBiases(d_model=8)
    model = shape.build(TASK, shape.initial_weights(TASK, np.random.default_rng(0)))
    assert_gradients_are_those_of_run(model.to(torch.float64), TRIALS.labels())


def test_the_command_takes_every_option(command, tmp_path):
    flags = "--positions rotary --model-set layer_norm=true --model-set d_mlp=4 --d-model 4"
    flags += " --sequences 8 --epochs 1 --track-pairs 4 --workers 1"
    assert command("train", "--out", tmp_path, *flags.split()).code == 0
    audit = command("audit", tmp_path / "seed-0/model.safetensors", "--count", 20, "--json")
    assert json.loads(audit.out)["input_gating"]["n"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positions": "rotary", "d_head": 5}, "make d_head even"),
        ({"activation": "relu"}, "give d_mlp"),
        ({"d_mlp": 4, "activation": "tanh"}, "unknown activation"),
        ({"layer_norm": "no"}, "true or false"),
        ({"d_mlp": -1}, "d_mlp must be"),
    ],
)
def test_a_bad_option_is_refused_by_cause(options, message):
    with pytest.raises(gs.GatescopeError, match=message):
        gs.Transformer(**options)
