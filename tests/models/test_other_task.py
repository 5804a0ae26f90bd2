"""A model on another task than the one that it was trained on."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from torch import nn

import gatescope as gs
from gatescope.models.kinds.transformer.architecture import sinusoids
from gatescope.tasks import make_task, splits

TASK = gs.ReferenceBack(registers=3, symbols=4, trials=3)
FEWER = {"registers": 2, "symbols": 3}
ANY_LENGTH = {
    "lstm": gs.LSTM(8),
    "ssm": gs.SSM(d_model=8),
    "pbwm-like": gs.PBWMLike(),
    "rotary": gs.Transformer(d_model=8, positions="rotary", start_token=True, layer_norm=True),
    "none": gs.Transformer(d_model=8, positions="none", d_mlp=8),
    "sinusoidal": gs.Transformer(d_model=8, positions="sinusoidal"),
}
LEARNED = gs.Transformer(d_model=8)
OWN_TASK = """
from dataclasses import dataclass
import gatescope as gs

@dataclass(frozen=True)
class Mine(gs.FlipFlop):
    name = "mine"

    def odds(self, state, index, field, drawn):
        return {"0": 1, "1": 2} if field == "bit" else super().odds(state, index, field, drawn)
"""


def fresh(architecture, task=TASK):
    """Biases and the like start at zero, which would hide a wrong order."""
    rng = np.random.default_rng(3)
    weights = architecture.initial_weights(task, rng)
    for name in sorted(weights.keys() - architecture.frozen()):
        weights[name] = (
            weights[name] + torch.tensor(rng.normal(0, 0.3, weights[name].shape)).float()
        )
    return replace(architecture.build(task, weights), data_seed=7)


def logits(model, words, tokens):
    ids = torch.tensor(np.array([model.task.ids(list(row)) for row in words])).long()
    return model.run(ids).logits[..., model.task.ids(tokens).tolist()]


def assert_same_logits(model, moved, length=None):
    words = moved.task.words(moved.task.sample(6).tokens)[:, :length]
    found, expected = (logits(each, words, moved.task.vocabulary) for each in (moved, model))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("name", ANY_LENGTH)
def test_the_same_words_get_the_same_logits_at_any_length(name):
    model = fresh(ANY_LENGTH[name])
    moved = model.on({**FEWER, "trials": 20})
    assert (moved.task, moved.trained_on) == (gs.ReferenceBack(trials=20), TASK)
    assert moved.task.ids(["same"]) != TASK.ids(["same"]) and moved.data_seed == 7
    assert_same_logits(model, moved, TASK.context if name == "sinusoidal" else None)


def test_sinusoids_go_on_only_if_they_are_the_formula():
    model = fresh(ANY_LENGTH["sinusoidal"])
    found = model.on({"trials": 20}).weights["pos_embed.W_pos"]
    np.testing.assert_allclose(found, sinusoids(92, 8) * 0.4, atol=1e-7)
    model.weights["pos_embed.W_pos"][3, 3] += 0.01
    with pytest.raises(gs.GatescopeError, match="learned 24 positions"):
        model.on({"trials": 20})


def test_learned_positions_biases_lesions_and_precision_come_along():
    model = fresh(LEARNED)
    biases = {name: torch.rand(shape) for name, shape in LEARNED.optional_shapes().items()}
    model = replace(model, weights=model.weights | biases).without(["L1H0"]).to(torch.float64)
    assert_same_logits(model, model.on({**FEWER, "trials": 2}))
    assert model.on({"trials": 3}) is model
    assert model.on({"ignore_rate": 0.9}).on(TASK).trained_on is None


def test_a_constructed_model_is_still_right_on_a_smaller_task():
    table = gs.audit(gs.constructed("gating", TASK), count=50, task=FEWER)
    assert table["value"].tolist() == [1] * 4 and table.loc["accuracy", "n"] == 150


@pytest.mark.parametrize(
    ("architecture", "task", "message"),
    [
        (LEARNED, {"trials": 4}, "learned 24 positions, and this task needs 28: use fewer trials"),
        (gs.LSTM(4), {"registers": 4}, "token 'Reg3': .* train --start"),
        (gs.LSTM(4), {"pool": 50}, "'Sym4', 'Sym5', 'Sym6', 'Sym7' and 42 more"),
        (gs.LSTM(4), {"name": "flip-flop"}, "token 'w'"),
        (gs.PBWMLike(), {"registers": 4}, "cue 'store Reg3', 'ignore Reg3'"),
        (gs.PBWMLike(), {"symbols": 5}, "token 'Sym4'"),
        (gs.LSTM(4), {"trails": 4}, "unknown task setting 'trails'"),
        (gs.LSTM(4), {"trials": 0}, "trials must be a whole number"),
        (gs.LSTM(4), "sir-2", "expected a task or some of its settings"),
    ],
)
def test_nothing_is_invented(architecture, task, message):
    with pytest.raises(gs.GatescopeError, match=message):
        fresh(architecture).on(task)


def test_a_sequence_stays_in_its_split_when_its_tokens_get_other_ids():
    model = fresh(gs.LSTM(4))
    moved = model.on({"symbols": 3})
    words = moved.task.words(moved.split("test", 40).tokens)
    as_trained = np.array([TASK.ids(list(row)) for row in words])
    assert splits._is_in("test", as_trained, 7).all()


def test_no_file_says_that_it_was_trained_there(tmp_path):
    moved = fresh(LEARNED).on(FEWER)
    for write in gs.save, gs.to_lens:
        with pytest.raises(gs.GatescopeError, match="give the original"):
            write(moved, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@dataclass(frozen=True)
class Bag(gs.Architecture):
    named: tuple[str, ...] = ()
    kind = "bag"

    def initial_weights(self, task, rng):
        shape = len(task.vocabulary), 4
        return {name: torch.tensor(rng.normal(0, 1, shape)).float() for name in ("embed", "out")}

    def axes(self, task):
        return dict.fromkeys(self.named, (task.vocabulary, None))

    def build(self, task, weights):
        return BagModel(self, task, weights)


class BagModel(gs.Subject):
    senders = receivers = gates = dict

    def run(self, tokens, changes=None, record=()):
        return gs.Trace(self.weights["embed"][tokens].cumsum(1) @ self.weights["out"].T)


@dataclass(frozen=True)
class Reversed(gs.ReferenceBack):
    @property
    def answers(self):
        return "diff", "same"


def test_a_users_architecture_needs_axes_only_for_other_tokens():
    plain, named = fresh(Bag()), fresh(Bag(("embed", "out")))
    assert_same_logits(plain, plain.on({"trials": 9}))
    assert_same_logits(named, named.on({**FEWER, "trials": 9}))
    with pytest.raises(gs.GatescopeError, match="method `axes`"):
        plain.on(FEWER)
    with pytest.raises(gs.GatescopeError, match="other logits for the same words"):
        fresh(Bag(("embed",))).on(Reversed(registers=3, symbols=4, trials=3))


class Net(nn.Module):
    def __init__(self, placed=False):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.out = nn.Embedding(11, 6), nn.Linear(6, 11)
        self.gru = nn.GRU(6, 6, batch_first=True)
        self.place = nn.Parameter(torch.rand(TASK.context, 6) if placed else torch.zeros(6))

    def forward(self, tokens):
        return self.out(self.gru(self.embed(tokens) + self.place)[0])


def test_a_wrapped_module_keeps_its_own_ids():
    module = Net()
    moved = gs.wrap(module, TASK).on(FEWER).on({"trials": 8})
    words = moved.task.words(moved.task.sample(3).tokens)
    expected = module(torch.tensor(np.array([TASK.ids(list(row)) for row in words])).long())
    torch.testing.assert_close(logits(moved, words, ["same", "diff"]), expected[..., 9:])
    assert gs.audit(moved, count=3).loc["accuracy", "n"] == 24
    with pytest.raises(gs.GatescopeError, match="token 'Reg3'"):
        moved.on({"registers": 4})


def test_a_module_of_one_length_takes_shorter_tasks_and_says_why_not_longer():
    model = gs.wrap(Net(placed=True), TASK)
    assert_same_logits(model, model.on(FEWER))
    with pytest.raises(gs.GatescopeError, match=r"fails on .* 28 tokens.* Its own have 24"):
        model.on({"trials": 4})


@pytest.fixture
def file(tmp_path):
    gs.save(fresh(gs.LSTM(8)), tmp_path / "lstm.safetensors")
    return tmp_path / "lstm.safetensors"


def test_the_commands_say_when_the_task_is_another(command, file):
    flags = "--count", 4, "--trials", 5
    done = command("audit", file, *flags)
    assert done.out.startswith("Tested on another task: trials=5. It was trained on trials=3.")
    found = json.loads(command("audit", file, *flags, "--json").out)
    assert found["accuracy"]["n"] == 20
    assert found["other_task"]["trained"] == TASK.describe()
    assert found["other_task"]["tested"] == TASK.describe() | {"trials": 5}
    same = command("audit", file, "--count", 4, "--trials", 3, "--json")
    assert json.loads(same.out)["other_task"] is None
    assert "use audit, generalise or predict" in command("decode", file, *flags).err


def test_generalise_tests_the_other_task_throughout(command, file):
    flags = "--count", 3, "--trials", 30, "--registers", 1, "--json"
    found = json.loads(command("generalise", file, *flags).out)
    assert found["conditions"][0]["n"] == 90 and found["other_task"]["tested"]["registers"] == 1
    assert {"Reg0"} == {w for w in found["shortest_errors"][0]["sequence"].split() if "Reg" in w}


def test_predict_takes_a_longer_sequence_if_the_model_can(command, file, tmp_path):
    model, longer = gs.load(file), replace(TASK, trials=9)
    lines = [gs.generate(TASK, 1)[0], gs.generate(longer, 1)[0].rpartition(" ")[0]]
    expected = [
        float(-logits(model, [x.split()[:n]], TASK.answers)[0, -1].diff())
        for x, n in zip(lines, (23, 47), strict=True)
    ]
    assert gs.predict(file, iter(lines))["logit_diff"].tolist() == pytest.approx(expected, abs=1e-5)
    assert len(gs.predict(model, longer.sample(2))) == 18
    (tmp_path / "in").write_text("\n".join([f"# {lines[1] * 2}", *lines]))
    done = command("predict", file, tmp_path / "in", "--json")
    assert len(json.loads(done.out)) == 2 and "another task: trials=9." in done.err
    made = command("predict", "constructed:gating", tmp_path / "in", "--trials", 3)
    assert "line 3: the sequence has 47 tokens" in made.err and "give --trials 10" in made.err


def test_a_users_task_is_named_again_with_other_settings(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (source := tmp_path / "mine.py").write_text(OWN_TASK)
    task = make_task({"name": "mine.py:Mine", "trials": 8, "ignore_rate": 0.5})
    gs.save(fresh(gs.LSTM(4), task), "own.safetensors")
    line = "audit", "own.safetensors", "--count", 4, "--trials", 12
    found = json.loads(command(*line, "--task", "mine.py:Mine", "--json").out)
    assert found["other_task"]["tested"] == {"name": "mine", "trials": 12, "ignore_rate": 0.5}
    table = gs.audit("own.safetensors", count=4, task=replace(task, trials=12))
    assert table.loc["accuracy", "n"] == found["accuracy"]["n"]
    assert "name it again" in command(*line).err

    gs.save(fresh(gs.LSTM(4), gs.FlipFlop(8)), "ours.safetensors")
    done = command("audit", "ours.safetensors", *line[2:], "--task", "mine.py:Mine")
    assert done.out.startswith("Tested on another task: Mine. It was trained on FlipFlop.")

    source.write_text(OWN_TASK.replace('"1": 2', '"1": 3'))
    assert "The rules have changed" in command(*line, "--task", "mine.py:Mine").err
