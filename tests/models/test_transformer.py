import json

import numpy as np
import pytest
import safetensors.torch
import torch
from plain import FIGURE3, assert_same_tensors, forward, random_model

import gatescope as gs


@pytest.mark.parametrize(("layers", "heads", "biases"), [(1, 1, False), (2, 2, True), (3, 3, True)])
def test_the_forward_pass_against_a_plain_one(layers, heads, biases):
    model = random_model(layers=layers, heads=heads, d_head=5, biases=biases)
    tokens = model.task.sample(3).tokens
    logits = model.run(torch.tensor(tokens).long()).logits
    for row, sequence in zip(logits, tokens, strict=True):
        np.testing.assert_allclose(row, forward(model, sequence)[0], atol=1e-9)


def test_a_later_token_changes_nothing_earlier_even_with_huge_scores():
    model = random_model().to(torch.float32)
    for layer in 0, 1:
        model.weights[f"blocks.{layer}.attn.W_Q"] *= 1e6
    tokens = torch.tensor(model.task.sample(8).tokens).long()
    changed = torch.cat([tokens[:, :12], tokens.flip(0)[:, 12:]], 1)
    assert torch.equal(model.run(tokens).logits[:, :12], model.run(changed).logits[:, :12])
    first = [
        gs.predict(model, gs.tasks.Trials.of(model.task, t.numpy())) for t in (tokens, changed)
    ]
    assert first[0][::4].equals(first[1][::4])


def test_a_sequence_scores_the_same_alone_and_beside_longer_ones(reference):
    lines = [*gs.generate(count=3), FIGURE3, "store Reg0 Sym0"]
    alone = [gs.predict(reference, line)["logit_diff"][0] for line in lines]
    assert gs.predict(reference, lines)["logit_diff"].tolist() == pytest.approx(alone, abs=1e-3)


@pytest.mark.parametrize("positions", ["learned", "sinusoidal"])
def test_initial_weights_have_the_documented_deviation(positions):
    architecture = gs.Transformer(d_model=256, positions=positions)
    weights = architecture.initial_weights(gs.ReferenceBack(), np.random.default_rng(0))
    assert not weights.pop("unembed.b_U").any()
    for name, weight in weights.items():
        assert weight.square().mean().sqrt() == pytest.approx(0.8 / 16, rel=0.05), name


@pytest.fixture
def saved(tmp_path):
    """A model, and a function that saves it after a change to its tensors or metadata."""
    model, path = random_model(biases=True).to(torch.float32), tmp_path / "model.safetensors"

    def save(change=lambda tensors, metadata: None):
        gs.save(model, path)
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata()
        tensors = {name: tensor.clone() for name, tensor in model.weights.items()}
        change(tensors, metadata)
        safetensors.torch.save_file(tensors, path, metadata)
        return path

    return model, save


def test_a_model_file_round_trips(saved):
    model, save = saved
    loaded = gs.load(save())
    assert (loaded.task, loaded.architecture) == (model.task, model.architecture)
    assert_same_tensors(loaded, model)


def test_another_tools_file_opens_with_its_own_token_order_and_keys(saved):
    model, save = saved

    def rewrite(tensors, metadata):
        del metadata["data_seed"]
        size = {"kind": "transformer", "layers": 2, "heads": 2, "d_model": 10, "d_head": 5}
        metadata["model"] = json.dumps(size | {"made_by": "another tool"})
        vocabulary = model.task.vocabulary
        metadata["vocabulary"] = json.dumps(vocabulary[-2:] + vocabulary[:-2])
        for name, axis in ("embed.W_E", 0), ("unembed.W_U", 1), ("unembed.b_U", 0):
            tensors[name] = tensors[name].roll(2, axis)

    assert_same_tensors(gs.load(save(rewrite)), model)


HUGE = json.dumps({"kind": "transformer", "layers": 64, "d_model": 4096})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t, m: t.pop("blocks.1.attn.W_K"), "blocks.1.attn.W_K is missing"),
        (lambda t, m: t.update({"blocks.0.mlp.W_in": torch.ones(2)}), "blocks.0.mlp.W_in is no"),
        (lambda t, m: t.update({"unembed.b_U": torch.ones(3)}), r"b_U has shape \(3,\), not \(9,"),
        (lambda t, m: t.update({"unembed.b_U": torch.ones(9).half()}), "b_U is F16"),
        (lambda t, m: t["embed.W_E"].fill_(torch.nan), "W_E holds values that are not finite"),
        (lambda t, m: m.update(format="gatescope-model/2"), "gatescope-model/2.*upgrade"),
        (lambda t, m: m.pop("format"), "not a gatescope-model/1 file"),
        (lambda t, m: m.pop("task"), "lacks 'task'"),
        (lambda t, m: m.update(task="{"), "'task' is damaged"),
        (lambda t, m: m.update(task='{"name": ["x"]}'), "not one of gatescope's"),
        (lambda t, m: m.update(vocabulary='["a"]'), "its vocabulary is"),
        (lambda t, m: m.update(model=HUGE), "the limit is"),
    ],
)
def test_a_bad_model_file_is_refused_by_cause(saved, change, message):
    with pytest.raises(gs.GatescopeError, match=message):
        gs.load(saved[1](change))


def test_logits_that_overflow_are_never_scored():
    model = random_model().to(torch.float32)
    for weight in model.weights.values():
        weight *= 1e12
    with pytest.raises(gs.GatescopeError, match="overflow"):
        gs.audit(model, count=10)


def test_a_file_cut_anywhere_is_refused(saved):
    path = saved[1]()
    whole = path.read_bytes()
    for size in 0, 5, 100, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:size])
        with pytest.raises(gs.GatescopeError, match="damaged"):
            gs.load(path)
