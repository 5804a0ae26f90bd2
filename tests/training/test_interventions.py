"""Freezing, lesions and grafts of a model's parts, and a user's own intervention."""

import json
import os
from dataclasses import replace

import pytest
import torch
from places import ROOT
from plain import assert_same_tensors
from running_examples import blocks, lines, replaced, run_line

import gatescope as gs
from gatescope.models.parts import masks
from gatescope.training import RunSpec, Training, choose_engine

TASK = gs.ReferenceBack(trials=3)
SMALL = {"d_model": 8, "sequences": 200, "batch_size": 32, "track_pairs": 0, "epochs": 2}
SMALL |= {"progress": False, "workers": 1}
NOISE = """
import torch
import gatescope as gs

class Noise(gs.Intervention):
    size = 0.5

    def run(self, model, tokens, step):
        noise = torch.randn(*tokens.shape, model.architecture.d_model)
        return model.run(tokens, {"L1.k": self.size * noise})
"""


def train(**options):
    return gs.train(TASK, **SMALL | options)


def entries(model, *names):
    """The weights of these parts, and all the others."""
    marked = masks(model.architecture, model.task, names)
    inside = [marked.get(n, torch.zeros_like(w, dtype=bool)) for n, w in model.weights.items()]
    flat, inside = (torch.cat([x.flatten() for x in xs]) for xs in (model.weights.values(), inside))
    return flat[inside], flat[~inside]


def test_each_part_has_the_weights_that_its_name_says():
    model = gs.Transformer(d_model=8, d_mlp=4, layer_norm=True, attention_bias=True)

    def of(name):
        found = masks(model, TASK, [name])
        return {
            n.removeprefix("blocks."): m.flatten(1).all(1).tolist()
            if m.ndim > 1 and "attn" in n
            else bool(m.all())
            for n, m in found.items()
        }

    assert of("embed") == of("tokens") | of("positions") == {"embed.W_E": 1, "pos_embed.W_pos": 1}
    assert of("L1H0.k") == {"1.attn.W_K": [1, 0], "1.attn.b_K": [1, 0]}
    assert of("L0.o") == {"0.attn.W_O": [1, 1], "0.attn.b_O": 1}
    assert of("L0H1") == of("L0H1.q") | of("L0H1.k") | of("L0H1.v") | {"0.attn.W_O": [0, 1]}
    assert {name.split(".")[1] for name in of("MLP1")} == {"mlp", "ln2"}
    assert {f"blocks.{n}" for n in of("L1")} == {n for n in model.shapes(TASK) if "s.1." in n}
    assert set(masks(gs.LSTM(), TASK, ["unembed"])) == {"unembed.W_U", "unembed.b_U"}


@pytest.mark.parametrize("width", [8, 32], ids=["heads that share a vector", "wide heads"])
@pytest.mark.parametrize("engine", ["tables", "autograd", "stacked"])
def test_every_engine_freezes_as_plain_pytorch_does(engine, width):
    names, shape = ("L0H1", "L1H0.k", "embed"), gs.Transformer(d_model=width)
    free = RunSpec(TASK, shape, Training(sequences=96, batch_size=32, weight_decay=0.3), 0)
    spec, first = replace(free, training=replace(free.training, freeze=names)), free.initial_state()
    ((state, _),) = choose_engine(spec, engine).advance([spec], [first], 6)

    leaves = {name: each.clone().requires_grad_() for name, each in first.weights.items()}
    optimiser, (tokens, labels) = torch.optim.AdamW(leaves.values(), weight_decay=0.3), spec.data()
    for rows, rate in zip(spec.batches(range(6)), spec.training.rates(range(6)), strict=True):
        logits = spec.model(leaves).run(torch.tensor(tokens[rows]).long()).logits
        wanted = torch.tensor(labels[rows]).long()
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits.mT, wanted, ignore_index=-1).backward()
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
        for name, mask in masks(shape, TASK, names).items():
            leaves[name].data[mask] = first.weights[name][mask]

    held, moved = entries(spec.model(state.weights), *names)
    assert torch.equal(held, entries(spec.model(first.weights), *names)[0])
    assert not entries(spec.model(state.second_moments), *names)[0].any()
    torch.testing.assert_close(moved, entries(spec.model(leaves), *names)[1], atol=2e-4, rtol=0)


@pytest.mark.parametrize("engine", ["tables", "autograd", "stacked"])
def test_a_part_that_is_frozen_later_is_not_carried_on_by_its_momentum(engine):
    free = RunSpec(TASK, gs.Transformer(d_model=8), Training(sequences=96, batch_size=32), 0)
    spec = replace(free, training=replace(free.training, freeze=("L0H0",)))
    ((before, _),) = choose_engine(free, engine).advance([free], [free.initial_state()], 3)
    ((after, _),) = choose_engine(spec, engine).advance([spec], [before], 3)
    for was, now in zip(before.groups, after.groups, strict=True):
        was, now = (entries(spec.model(each), "L0H0") for each in (was, now))
        assert torch.equal(was[0], now[0]) and not torch.equal(was[1], now[1])


def test_a_lesioned_head_is_silent_and_a_graft_copies_its_part_alone():
    lesioned = train(lesion=["L0H1"])
    assert list(lesioned.runs["engine"]) == ["tables"]
    tokens = torch.tensor(TASK.sample(2).tokens).long()
    sent = lesioned.model.run(tokens, record=["L0H0", "L0H1"]).sent
    assert sent["L0H0"].any() and not sent["L0H1"].any()

    donor, fresh = train(seed=3).model, train(epochs=0).model
    grafted = train(start=donor, graft=["L1H0", "positions"], epochs=0).model
    copied, own = entries(grafted, "L1H0", "positions")
    assert torch.equal(copied, entries(donor, "L1H0", "positions")[0])
    assert torch.equal(own, entries(fresh, "L1H0", "positions")[1])
    assert grafted.past[-1].lr == 0.01


def test_the_command_a_study_and_python_agree_and_a_folder_keeps_to_its_parts(tmp_path, command):
    wanted = train(freeze=["L0H1", "embed"], lesion="L1H0").model
    flags = "--trials 3 --d-model 8 --sequences 200 --batch-size 32 --track-pairs 0 --epochs 2"
    flags = "train", *flags.split(), "--out", tmp_path / "run", "--lesion", "L1H0"
    assert command(*flags, "--freeze", "embed,L0H1").code == 0
    assert_same_tensors(gs.load(tmp_path / "run/seed-0"), wanted)
    assert command(*flags, "--freeze", "L0H1", "--freeze", "embed").code == 0
    assert "training.freeze = 'L0H1+embed', not" in command(*flags).err

    (tmp_path / "study.toml").write_text(
        'seeds = "0"\nepochs = 2\nanalyses = []\ntask.trials = 3\nmodel.d_model = 8\n[training]\n'
        'sequences = 200\nbatch_size = 32\nfreeze = ["L0H1", "embed"]\nlesion = [[], ["L1H0"]]'
    )
    found = gs.study(tmp_path / "study.toml", tmp_path / "out", progress=False, workers=1)
    assert list(found.settings) == ["lesion=none", "lesion=L1H0"]
    assert_same_tensors(found.model(0, setting="lesion=L1H0"), wanted)


class Nothing(gs.Intervention):
    def adjust(self, weights, step):
        pass


class Decay(gs.Intervention):
    def penalty(self, model, trace, step):
        return 100 * model.weights["embed.W_E"].square().sum()


class Bounded(gs.Intervention):
    def adjust(self, weights, step):
        for each in weights.values():
            each.clamp_(-0.1, 0.1)


class Counting(gs.Intervention):
    calls = 0

    def adjust(self, weights, step):
        self.calls += 1
        weights["unembed.b_U"][:2] = torch.tensor([self.calls, step])


def test_each_method_of_an_intervention_does_its_job():
    plain, idle = train(engine="autograd"), train(intervention=Nothing)
    assert list(idle.runs["engine"]) == ["autograd"]
    torch.testing.assert_close(idle.model.weights, plain.model.weights, atol=1e-4, rtol=0)

    decayed = train(intervention=Decay())
    assert (
        entries(decayed.model, "tokens")[0].norm() < 0.8 * entries(plain.model, "tokens")[0].norm()
    )
    assert decayed.curves["loss"].max() < 3  # the penalty is in the hundreds

    held, bounded = entries(train(intervention=Bounded, freeze="L0").model, "L0")
    assert bounded.abs().max() == 0.1 < held.abs().max()
    assert train(intervention=Counting).model.weights["unembed.b_U"][:2].tolist() == [1, 13]


def test_a_penalty_weighs_the_same_however_a_batch_is_divided(monkeypatch):
    class Mixed(gs.Intervention):
        def penalty(self, model, trace, step):
            return trace.logits.square().mean() + model.weights["embed.W_E"].square().mean()

    whole = train(intervention=Mixed).model
    monkeypatch.setattr("gatescope.training.autograd.sequences_at_once", lambda *_: 5)
    torch.testing.assert_close(
        train(intervention=Mixed).model.weights, whole.weights, atol=1e-4, rtol=0
    )


def test_noise_repeats_through_resuming_workers_and_forks(tmp_path):
    (file := tmp_path / "mine.py").write_text(NOISE)
    noise, before = f"{file}:Noise", torch.get_rng_state()
    straight = train(intervention=noise, epochs=3, seeds=[0, 1]).models
    assert torch.equal(torch.get_rng_state(), before)
    assert not torch.allclose(*(entries(m)[1] for m in (straight[0], train(epochs=3).model)))

    out = tmp_path / "run"
    train(intervention=noise, epochs=1, seeds=[0, 1], out=out)
    resumed = train(intervention=noise, epochs=3, seeds=[0, 1], out=out, workers=2)
    assert_same_tensors(resumed.models[1], straight[1])
    assert json.loads((out / "run.json").read_text())["training"]["intervention"][:6] == "Noise "

    saved = gs.results(out)
    assert_same_tensors(
        saved.fork(1, step=9, intervention=noise, progress=False).model, straight[1]
    )
    assert saved.fork(1, epoch=1, intervention=None, progress=False).runs["epochs"][0] == 3
    for ask in saved.fork, saved.model:
        with pytest.raises(gs.GatescopeError, match="a folder never runs code"):
            ask(1, step=9)
    file.write_text(NOISE.replace("0.5", "0.25"))
    with pytest.raises(gs.GatescopeError, match=r"made with training\.intervention = 'Noise "):
        train(intervention=noise, epochs=4, out=out)


def test_a_fork_takes_up_an_intervention_after_its_parents_engine(tmp_path):
    train(out=tmp_path / "parent")
    parent = gs.results(tmp_path / "parent")
    found = parent.fork(0, step=10, intervention=Bounded, freeze="L0", progress=False)
    assert list(found.runs["engine"]) == ["autograd"]
    assert torch.equal(entries(found.model, "L0")[0], entries(parent.model(0, step=10), "L0")[0])
    assert entries(found.model, "L0")[1].abs().max() == 0.1


NAMING = """
import torch
import gatescope as gs
from gatescope.training.intervention import NamedIntervention

class Mine(gs.Intervention):
    def __init__(self):
        torch.manual_seed(0)
        self.teacher, self.probe = gs.load("reference"), torch.nn.Linear(2, 2)

    def run(self, model, tokens, step):
        return model.run(tokens if "a" in {"a", "b", "c", "d"} else None)

print(NamedIntervention.of(Mine, None).name)
run = "no part of the class"
print(NamedIntervention.of(Mine, None).name)
(other := Mine()).teacher.weights["embed.W_E"][0, 0] += 1
print(NamedIntervention.of(other, None).name)
"""


def test_an_interventions_name_depends_on_it_alone(tmp_path, process):
    (file := tmp_path / "naming.py").write_text(NAMING)
    first, second = (
        process(file, env=os.environ | {"PYTHONHASHSEED": seed}).out.splitlines() for seed in "12"
    )
    assert first == second and first[0] == first[1] != first[2]


def test_a_fork_of_a_fork_gets_the_code_of_both(tmp_path):
    trained = train(intervention=Bounded, out=tmp_path / "parent")
    again = {"intervention": Bounded, "progress": False}
    gs.results(tmp_path / "parent").fork(0, step=8, out=tmp_path / "fork", **again)
    assert_same_tensors(gs.results(tmp_path / "fork").fork(0, step=9, **again).model, trained.model)


class Misspelt(gs.Intervention):
    def penality(self, model, trace, step):
        return 1


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"freeze": ["L0H2"]}, "part 'L0H2'"),
        ({"lesion": [1]}, "lesion takes names of parts"),
        ({"graft": ["L0"]}, "give that model as `start`"),
        ({"intervention": Misspelt}, "Misspelt changes nothing"),
        ({"intervention": print}, "is no gs.Intervention"),
        ({"intervention": Decay, "engine": "tables"}, "as it has an intervention"),
    ],
)
def test_bad_input_is_refused_before_training(options, said):
    with pytest.raises(gs.GatescopeError, match=said):
        train(**options)


def test_a_reward_learner_takes_none_of_them():
    for options in {"freeze": "critic"}, {"lesion": "critic"}, {"intervention": Decay}:
        with pytest.raises(gs.GatescopeError, match="means nothing for a pbwm-like"):
            gs.train(TASK, model="pbwm-like", **options)


@pytest.mark.parametrize(
    ("method", "said"),
    [
        ({"run": lambda self, model, tokens, step: tokens}, "must return a gs.Trace"),
        ({"penalty": lambda self, model, trace, step: 1.0}, "tensor with a gradient"),
        ({"penalty": lambda self, model, trace, step: trace.logits}, "must return one number"),
        ({"adjust": lambda self, weights, step: weights["W"]}, "KeyError: 'W' (test_interventions"),
    ],
)
def test_an_intervention_that_fails_says_how(method, said):
    failure = train(intervention=type("Mine", (gs.Intervention,), method)).runs["failure"][0]
    assert "Mine failed" in failure and said in failure


def test_the_guides_examples_are_short_and_do_what_it_says(tmp_path, monkeypatch, command, capsys):
    monkeypatch.chdir(tmp_path)
    fork, study, commands, clamp = (x for _, x in blocks(ROOT / "docs/guides/interventions.md"))
    assert max(len(each.splitlines()) for each in (fork, clamp)) < 15

    smaller = "sequences=120, batch_size=2, d_model=8, track_pairs=0"
    exec(replaced(fork, {"epochs=2": f"epochs=2, {smaller}"}), names := {})
    assert len(set(capsys.readouterr().out.split())) == 3
    assert_same_tensors(names["same"].model, names["parent"].model(0))

    exec(replaced(clamp, {"20_000": "64"}), names := {})
    model, tokens = gs.load("reference"), torch.tensor(gs.ReferenceBack().sample(2).tokens).long()
    changed = tokens.clone()
    changed[:, :4] = tokens[:, 4:8]
    silent = model.without(["L1H0", "L1H1"])  # so that only layer 0 could look back
    before, after = (names["OwnTrial"]().run(silent, x, 0).logits for x in (tokens, changed))
    assert torch.equal(before[:, 4:], after[:, 4:])
    assert not torch.equal(*(silent.run(x).logits[:, 4:] for x in (tokens, changed)))

    for words in lines(commands):
        run_line(words, {"train": ["--sequences", 64, "--track-pairs", 0]}, command, monkeypatch)
    changes = {'"0-7"': '"0"', "100, 400": "1, 3", '["solution_kind"]': "[]\ntask.trials = 3"}
    (tmp_path / "forks.toml").write_text(replaced(study, changes) + "[training]\nsequences = 64")
    assert len(gs.study("forks.toml", "runs/forks", progress=False, workers=1).settings) == 7
