"""Steering is a patch with a vector of one's own."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from plain import FIGURE3, forward, random_model

import gatescope as gs
from gatescope.patching import jobs

TASK = gs.ReferenceBack(trials=4)
TRIALS = TASK.sample(3, seed=1)
PAIRS = TASK.sample(12, seed=1).edit("stored.register")
ORDINARY = {"layer_norm": True, "d_mlp": 6, "positions": "rotary", "attention_bias": True}
MODEL = random_model(biases=True, d_model=8)  # a head is 4 wide, and so is a trial


def fresh(architecture):
    weights = architecture.initial_weights(TASK, np.random.default_rng(0))
    return architecture.build(TASK, weights).to(torch.float64)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def gain(model, sender, at):
    """What a patch adds, as targets by width by tokens."""
    clean, corrupt = (
        model.run(torch.tensor(each.tokens[each.sequence]).long(), record=[sender]).sent[sender]
        for each in (PAIRS.clean, PAIRS.corrupt)
    )
    return (corrupt - clean)[np.arange(len(PAIRS))[:, None], PAIRS.clean.positions(at)].mT


def effect(table):
    return (table["patched_logit_diff"] - table["clean_logit_diff"]).abs().max()


SUBJECTS = [
    (MODEL, "L0", "L1.k"),
    (MODEL, "embed", ["L0H1.v", "L1H0.k"]),
    (random_model(d_model=8, start_token=True, **ORDINARY), "MLP0", "L1H1.v"),
    (random_model(d_model=8, **ORDINARY), "L0", "MLP0.in"),
    (fresh(gs.LSTM(5)), "drive", ["input_gate", "forget_gate"]),
    (fresh(gs.SSM(layers=2, d_model=4)), "drive", ["L0.write", "L1.step"]),
]


@pytest.mark.parametrize(("model", "sender", "receiver"), SUBJECTS)
def test_a_patchs_own_difference_gives_its_table_and_zero_gives_nothing(
    model, sender, receiver, monkeypatch
):
    monkeypatch.setattr(jobs, "scores_per_batch", lambda _: 5 * 24**2)  # several batches
    vector = gain(model, sender, "stored")
    assert len(vector) > 10
    patched = gs.patch(model, PAIRS, sender, receiver, "stored")
    steered = gs.steer(model, PAIRS, vector, receiver, "stored", space="input")
    pd.testing.assert_frame_equal(steered.drop(columns="changed"), patched, rtol=0, atol=1e-10)
    assert steered["changed"].equals(patched["patched_prediction"] != patched["clean_prediction"])
    still = gs.steer(model, PAIRS, 0 * vector, receiver, "stored", space="input")
    assert effect(still) < 1e-10 < 1e-6 < effect(steered) and not still["changed"].any()


@pytest.mark.parametrize(
    ("model", "receivers", "columns"),
    [
        (fresh(gs.LSTM(5)), ["output_gate", "input_gate"], [*range(15, 20), *range(5)]),
        (fresh(gs.LSTM(5)), ["input_gate", "forget_gate", "candidate", "output_gate"], range(20)),
        (fresh(gs.SSM(d_model=4, d_state=3, expand=2)), "L0.write", range(8, 11)),
    ],
)
def test_a_gate_takes_a_vector_of_its_own_width(model, receivers, columns):
    steered = gs.steer(
        model, PAIRS, gain(model, "drive", "stored")[:, columns], receivers, "stored"
    )
    patched = gs.patch(model, PAIRS, "drive", receivers, "stored")
    pd.testing.assert_frame_equal(steered[list(patched)], patched, rtol=0, atol=1e-10)
    assert effect(steered) > 1e-6


def test_the_pbwm_like_model_is_steered_by_its_stimulus():
    model = fresh(gs.PBWMLike())
    for name in "input_gate.go", "response.W":
        model.weights[name] += torch.tensor(normal(*model.weights[name].shape))
    vector = gain(model, "stimulus", "stored")
    steered = gs.steer(model, PAIRS, vector, "input_gate", "stored")
    patched = gs.patch(model, PAIRS, "stimulus", "input_gate", "stored")
    pd.testing.assert_frame_equal(steered.drop(columns="changed"), patched)
    assert effect(steered) > 0
    with pytest.warns(gs.GatescopeWarning, match="sends nothing"):
        gs.steer(model, PAIRS, vector[0, :, 0], "input_gate", "stored.instruction")


def test_a_vector_that_fits_both_spaces_is_refused_until_one_is_named():
    given = MODEL, PAIRS, gain(MODEL, "L0", "stored"), "L1.k", "stored"
    with pytest.raises(gs.GatescopeError, match=r'fits both.*space="own".*space="input"'):
        gs.steer(*given)
    table = gs.steer(*given, space="input")
    patched = gs.patch(MODEL, PAIRS, "L0", "L1.k", "stored")
    pd.testing.assert_frame_equal(table[list(patched)], patched, rtol=0, atol=1e-10)
    assert not table.equals(gs.steer(*given, space="own"))


@pytest.mark.parametrize("site", ["L1.k", "L1H1.v"])
def test_a_difference_of_recorded_keys_acts_as_the_patch_does(site):
    """A recording's events are the test split's targets, so any two can be subtracted."""
    test, stream = MODEL.split("test", 3), gs.activations(MODEL, "stored", [site, "L0"], count=3)
    keys, inputs = (each[::-1] - each for each in stream.sites.values())
    by_keys = gs.steer(MODEL, test, keys, site, "stored", space="own", attention=True)
    by_input = gs.steer(MODEL, test, inputs, site, "stored", space="input")
    pd.testing.assert_frame_equal(by_keys[list(by_input)], by_input, atol=1e-4)
    assert effect(by_keys) > 0.01


@pytest.mark.parametrize(
    ("at", "mask"),
    [
        ("stored.register", TRIALS.where("stored.register")),
        ("9,2", np.isin(np.arange(24), [2, 9])),
        (["stored", "0-5", "stored.symbol"], TRIALS.where("stored") | (np.arange(24) < 6)),
    ],
)
def test_a_vector_for_each_target_equals_plain_loops(at, mask):
    vectors = normal(len(TRIALS), 8)
    table = gs.steer(MODEL, TRIALS, vectors, "L1H1.k", at, attention=True)
    mask = np.broadcast_to(mask, (len(TRIALS), 24))
    for row, found in table.iterrows():
        added, query = {"L1H1.k": mask[row, :, None] * vectors[row]}, TRIALS.query[row]
        logits, _, patterns = forward(MODEL, TRIALS.tokens[found.sequence], added)
        assert found.patched_logit_diff == pytest.approx(logits[query, -2] - logits[query, -1])
        wanted = patterns["L1H1"][query, : query + 1]
        np.testing.assert_allclose(found.patched_attention["L1H1"], wanted, atol=1e-10)


@pytest.mark.parametrize("options", [{}, ORDINARY])
@pytest.mark.parametrize(("side", "at"), [("q", "target.symbol"), ("k", "stored"), ("v", "stored")])
def test_it_agrees_with_transformer_lens_hooks(options, side, at):
    model, vector = random_model(d_model=8, **options).to(torch.float32), normal(4)
    added = torch.zeros(len(TRIALS), 24, 2, 4)
    order = [0, 2, 1, 3] if options and side != "v" else slice(None)  # it turns adjacent units
    added[:, :, 1] = torch.tensor(TRIALS.where(at)[..., None] * vector[order])
    hooks = [(f"blocks.1.attn.hook_{side}", lambda value, hook: value + added)]
    tokens = torch.tensor(TRIALS.tokens[TRIALS.sequence]).long()
    # These logits pass 100, where float32's own rounding nears the tolerance.
    model, lens = model.to(torch.float64), gs.to_lens(model).double()
    logits = lens.run_with_hooks(tokens, fwd_hooks=hooks).detach()
    same, diff = logits[range(len(TRIALS)), TRIALS.query][:, -2:].T
    table = gs.steer(model, TRIALS, vector, f"L1H1.{side}", at)
    np.testing.assert_allclose(table["patched_logit_diff"], same - diff, rtol=0, atol=1e-4)
    assert effect(table) > 0.01


def test_any_form_of_a_vector_and_of_the_trials_gives_one_table():
    numbers = [1, -2, 0, 3, 1, 1, -1, 2]
    tensor = torch.tensor(numbers, dtype=torch.bfloat16, requires_grad=True)
    wanted = gs.steer(MODEL, TASK.parse(FIGURE3), np.array(numbers, float), "L1H0.k", "stored")
    assert "success" not in wanted and effect(wanted) > 1e-6
    column = np.array(numbers, np.float16)[:, None]
    for vector in numbers, tensor, [tensor], pd.Series(numbers), column, column.repeat(4, 1):
        for trials in FIGURE3, [FIGURE3]:
            assert gs.steer(MODEL, trials, vector, "l1h0.K", range(8, 12)).equals(wanted)


def test_tokens_come_in_the_order_of_at():
    vector = normal(8, 2)
    one = gs.steer(MODEL, TRIALS, vector, "L1H0.k", [5, 2])
    assert one.equals(gs.steer(MODEL, TRIALS, vector[:, ::-1], "L1H0.k", [2, 5]))
    assert not one.equals(gs.steer(MODEL, TRIALS, vector, "L1H0.k", [2, 5]))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"vector": np.ones(5)}, "shape (5,), and L1H0.k takes one 8 wide in its input space or 4"),
        ({"vector": np.ones((5, 8))}, "axis of 12 targets before"),
        ({"vector": np.ones(8), "space": "own"}, "takes one 4 wide in its own"),
        ({"vector": np.ones(4), "receiver": "L1.k"}, "takes one 8 wide"),
        ({"vector": 1.0}, "shape ()"),
        ({"vector": [1.0] * 7 + [np.nan]}, "NaN or infinite in 1 of 8"),
        ({"vector": [[1.0], [1.0, 2.0]]}, "real numbers"),
        ({"vector": torch.ones(8, dtype=torch.complex64)}, "real numbers"),
        ({"vector": np.full(8, 1e308)}, "use a smaller vector"),
        ({"receiver": None}, "unknown receiver 'None'"),
        ({"at": None}, "'none'"),
        ({"receiver": "L2.k"}, "unknown receiver 'L2.k'"),
        ({"receiver": []}, "no receiver"),
        ({"receiver": "logits", "space": "own"}, "unknown space of logits 'own'"),
        ({"at": []}, "no place"),
        ({"at": 24}, "past the sequence"),
        ({"at": "overwritten"}, "does not occur"),
        ({"vector": np.ones((8, 2)), "at": [3, 3]}, "names a token twice"),
        ({"vector": np.ones((8, 4)), "trials": TRIALS.select(slice(8))}, "give all three axes"),
        ({"trials": TRIALS.select(slice(0))}, "no target"),
        ({"trials": gs.SIR2().sample(2)}, "the model knows"),
        ({"model": "hf:gpt2"}, "not for a language model"),
    ],
)
def test_bad_input_is_named(given, message):
    usual = {"model": MODEL, "trials": TRIALS, "vector": np.ones(8), "receiver": "L1H0.k"}
    with pytest.raises(gs.GatescopeError, match=re.escape(message)):
        gs.steer(**usual | {"at": "stored"} | given)


def test_a_subject_whose_senders_differ_in_width_is_steered_at_its_gates_alone():
    class Uneven(type(MODEL)):
        def run(self, tokens, changes=None, record=()):
            trace = MODEL.run(tokens, changes, record)
            narrow = {name: x[..., :3] for name, x in trace.sent.items() if name == "embed"}
            return gs.Trace(trace.logits, {**trace.sent, **narrow})

    model, given = Uneven(MODEL.architecture, TASK, MODEL.weights), (TRIALS, normal(8))
    wanted = gs.steer(MODEL, *given, "L1.k", space="input")
    pd.testing.assert_frame_equal(gs.steer(model, *given, "L1.k"), wanted)
    with pytest.raises(gs.GatescopeError, match=re.escape("have the widths [3, 8]")):
        gs.steer(model, *given, "L1.v")


def test_a_vector_that_cannot_reach_the_answer_warns():
    with pytest.warns(gs.GatescopeWarning, match="cannot reach the answer"):
        gs.steer(MODEL, TRIALS, np.ones(8), "logits", "stored")
