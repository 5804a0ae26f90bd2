"""A model file knows the rules and the code that made it, and opening it checks them."""

import json
import random
import re
import shutil
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from places import ROOT
from plain import assert_same_tensors

import gatescope as gs
from gatescope.models import make_architecture
from gatescope.store.tensor_files import metadata_of
from gatescope.tasks import make_task

SAMPLES = ROOT / "tests/released/version-1-identity"
PAGE = (ROOT / "docs/guides/own-task.md").read_text("utf-8")
AX = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
QUICK = {"sequences": 16, "batch_size": 8, "track_pairs": 0, "track_per_epoch": 1}
QUICK |= {"progress": False, "workers": 1}
LSTM = {"model": "lstm", "d_model": 2}
TASK, INVERTED, BIGRAM = gs.ReferenceBack(trials=3), "mine.py:Inverted", "mine.py:Bigram"


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLES / "mine.py", tmp_path)


def train(task, **settings):
    return gs.train(task, **QUICK | {"epochs": 1} | settings)


def inverted():
    return make_task({"name": INVERTED, "trials": 3})


def edit(old, new):
    text = Path("mine.py").read_text()
    assert old in text
    Path("mine.py").write_text(text.replace(old, new))


def test_a_subclass_that_keeps_its_parents_name_is_not_scored_as_its_parent(command):
    model = train(inverted(), out="run", **LSTM).model
    sequence = "store Reg0 Sym2 diff store Reg1 Sym0 diff ignore Reg1 Sym0"
    for file in "model.safetensors", "best.safetensors", "checkpoints/epoch-0001.safetensors":
        done = command("audit", f"run/seed-0/{file}")
        assert done.code == 2 and "--task FILE.py:CLASS" in done.err
        assert_same_tensors(again := gs.load(f"run/seed-0/{file}", {"name": INVERTED}), model)
        assert again.task.words(again.task.parse(sequence).answer).tolist() == ["diff"]
    for use in lambda: gs.results("run"), lambda: train(TASK, out="run", **LSTM):
        with pytest.raises(gs.GatescopeError, match=r"--task FILE\.py:CLASS"):
            use()


def test_nor_is_the_parents_model_scored_or_trained_as_the_subclass():
    train(TASK, out="run", **LSTM)
    with pytest.raises(gs.GatescopeError, match="other rules"):
        gs.load("run/seed-0/model.safetensors", inverted())
    with pytest.raises(gs.GatescopeError, match="other rules"):
        train(inverted(), out="run", epochs=2, **LSTM)


def test_a_subclass_with_the_same_rules_opens_either_way():
    class Renamed(gs.ReferenceBack):
        def baselines(self):
            return {}

    for made, opened in (Renamed(trials=3), None), (TASK, Renamed(trials=3)):
        gs.save(model := train(made, epochs=0, **LSTM).model, "model")
        assert_same_tensors(gs.load("model", opened), model)


def test_a_studys_results_know_the_rules(monkeypatch):
    monkeypatch.setattr("gatescope.api.studies.write_report", lambda *_: None)
    Path("study.toml").write_text(
        f'seeds = 0\nepochs = 0\nanalyses = []\ntask = {{name = "{INVERTED}", trials = 3}}\n'
        'model = {kind = "lstm", d_model = 2}\ntracking.pairs = 0'
    )
    model = gs.study("study.toml", "out", workers=1, progress=False).model()
    assert_same_tensors(gs.results("out", task=INVERTED).model(), model)
    with pytest.raises(gs.GatescopeError, match=r"--task FILE\.py:CLASS"):
        gs.results("out").model()
    shutil.copytree("out", "older")
    make_older("older")
    assert gs.results("older", task=INVERTED).model().task == inverted()
    edit('"same": "diff", "diff": "same"', '"same": "same", "diff": "diff"')
    for task in INVERTED, inverted():
        with pytest.raises(gs.GatescopeError, match="rules have changed"):
            gs.results("out", task=task)


def test_an_import_checks_the_rules_whatever_settings_it_changes():
    gs.to_lens(untrained(gs.Transformer(d_model=4), inverted()), "lens")
    for task in None, {"ignore_rate": 0.4}, {"trials": 2}, gs.ReferenceBack(trials=2):
        with pytest.raises(gs.GatescopeError, match=r"--task FILE\.py:CLASS"):
            gs.from_lens("lens", task)
    wanted = replace(inverted(), ignore_rate=0.4)
    for task in {"name": INVERTED, "ignore_rate": 0.4}, wanted:
        assert gs.from_lens("lens", task).task == wanted


HARMLESS = [
    ("import gatescope as gs", "import gatescope as gs  # a comment"),
    ("letter", "cue"),
    ('{"X": 1, "Y": 1}', '{"Y": 2, "X": 2}'),
    ('to="3"', 'to="B"'),
    ("if stimulus in TARGETS:", 'if stimulus in "12":'),
]
HARMFUL = [
    ('{"1": ("A", "X"), "2": ("B", "Y")}', '{"2": ("A", "X"), "1": ("B", "Y")}'),
    ('"3": 1, "A": 2', '"3": 1.1, "A": 2'),
    ("return (digit, None), gs", "return (None, None), gs"),
]


@pytest.mark.parametrize("case", range(6))
def test_an_edit_of_a_task_is_refused_exactly_if_it_changes_what_the_task_does(case):
    Path("mine.py").write_text(AX)
    named = {"name": "mine.py:OneTwoAX"}
    gs.save(model := train(make_task(named), epochs=0, **LSTM).model, "model")
    for old, new in random.Random(case).sample(HARMLESS, 3) + HARMFUL[case : case + 1]:
        edit(old, new)
    if case < len(HARMFUL):
        with pytest.raises(gs.GatescopeError, match="rules have changed"):
            gs.load("model", named)
    else:
        assert_same_tensors(gs.load("model", named), model)


def test_another_order_of_tokens_is_named():
    Path("mine.py").write_text(AX)
    named = {"name": "mine.py:OneTwoAX"}
    train(make_task(named), epochs=0, out="run", **LSTM)
    edit('"A", "B", "X", "Y")', '"A", "X", "B", "Y")')
    for task in named, make_task(named):
        with pytest.raises(gs.GatescopeError, match=r"A B X Y yes no\. The tokens' order"):
            gs.load("run/seed-0/model.safetensors", task)
    with pytest.raises(gs.GatescopeError, match="tokens' order"):
        gs.results("run", task=named)
    make_older("run")
    assert gs.load("run/seed-0/model.safetensors", named).task.vocabulary[4] == "X"


def test_a_value_kept_outside_the_settings_gets_no_other_values_data():
    class Rated(gs.ReferenceBack):
        def __init__(self, rate=0.1):
            super().__init__(trials=3)
            self.rate = rate

        def odds(self, state, index, field, drawn):
            if field == "instruction" and index > 1:
                return {"ignore": self.rate, "store": 1 - self.rate}
            return super().odds(state, index, field, drawn)

    first = Rated()
    assert first.split("test") is Rated().split("test")
    first.rate = 0.9
    for task in Rated(0.9), first:
        assert (task.words(task.sample(200).tokens[:, 8]) == "ignore").mean() > 0.8
        for use in gs.check_task, train, gs.baselines, lambda task: task.split("test"):
            with pytest.raises(gs.GatescopeError, match=r"Rated keeps rate apart.*@dataclass"):
                use(task)


def test_attributes_that_change_no_rule_are_allowed():
    class Noted(gs.ReferenceBack):
        def __init__(self, **settings):
            super().__init__(**settings)
            self.note = f"{self.trials} trials"

    class Short(gs.ReferenceBack):
        def __init__(self, n=4):
            super().__init__(trials=n)
            self._memo = {}

    for make in lambda: Noted(trials=3), lambda: Short(3):
        gs.save(model := train(make(), **LSTM).model, "model")
        assert_same_tensors(gs.load("model", make()), model)


def test_rules_that_change_under_equal_settings_get_no_cached_data():
    rates = {"ignore": 1, "store": 1}

    class Outside(gs.ReferenceBack):
        def odds(self, state, index, field, drawn):
            usual = super().odds(state, index, field, drawn)
            return rates if field == "instruction" and index > 1 else usual

    Outside(trials=3).split("dev")
    rates["ignore"] = 9
    for use in gs.check_task, train:
        with pytest.raises(gs.GatescopeError, match="changed since it was first drawn"):
            use(Outside(trials=3))


def test_a_model_file_notices_other_code_for_its_model():
    model = train(TASK, model=BIGRAM, out="run").model
    files = "run/seed-0/model.safetensors", "run/seed-0/checkpoints/epoch-0001.safetensors"
    edit('["next"][tokens]', '["next"][tokens] * 1.000001')  # as another processor might round
    assert_same_tensors(gs.load(files[0], model=BIGRAM), model)
    edit("1.000001", "1.1")
    for file in files:
        with pytest.raises(gs.GatescopeError, match="other code for the model bigram"):
            gs.load(file, model=BIGRAM)


def bigram(logits):
    """The user's model, with this expression for its logits."""
    shutil.copy(SAMPLES / "mine.py", ".")
    edit('self.weights["next"][tokens]', logits.replace("PLAIN", 'self.weights["next"][tokens]'))
    edit("import torch", "import random, numpy, torch")
    return make_architecture({"kind": BIGRAM}, Path())


def untrained(architecture, task=TASK):
    return architecture.build(task, architecture.initial_weights(task, np.random.default_rng(0)))


@pytest.mark.parametrize("task", [TASK, gs.ReferenceBack(), gs.SIR2(), gs.FlipFlop()], ids=str)
def test_every_answers_logit_counts_beside_a_mask(task):
    one_hot = f"torch.eye({len(task.vocabulary)})"
    masked = f"PLAIN - 1e9 * {one_hot}[{task.answer_ids[-1]}] * {len(task.answers) > 2}"
    masked += f" - 1e9 * {one_hot}[0]"
    gs.save(untrained(bigram(masked), task), "model")
    gs.load("model", model=bigram(f"({masked}) * 1.00001"))
    for answer in task.answer_ids[:2]:
        with pytest.raises(gs.GatescopeError, match="other code"):
            gs.load("model", model=bigram(f"{masked} + 0.05 * {one_hot}[{answer}]"))


@pytest.mark.parametrize("draw", ["torch.rand(())", "numpy.random.rand()", "random.random()"])
def test_a_rarely_random_model_is_not_held_to_its_logits(draw):
    gs.save(untrained(bigram("PLAIN")), "steady")
    lapsing = bigram(f"PLAIN * 2 * ({draw} > 1e-9)")
    before = torch.get_rng_state(), np.random.get_state()[2], random.getstate()
    gs.save(untrained(lapsing), "model")
    assert metadata_of(Path("model"))["logits"] == "null"
    gs.load("steady", model=lapsing)
    assert torch.get_rng_state().equal(before[0])
    assert (np.random.get_state()[2], random.getstate()) == before[1:]


def test_a_model_in_float64_trains_and_goes_on():
    bigram('torch.eye(9, dtype=torch.float64)[tokens] @ self.weights["next"]')
    edit(".float()", "")
    with warnings.catch_warnings(action="error"):
        for epochs in 1, 2:
            model = train(TASK, model=BIGRAM, out="run", epochs=epochs).model
    loaded = gs.load("run/seed-0/model.safetensors", model=BIGRAM)
    assert loaded.weights["next"].equal(model.weights["next"].float())


def test_a_model_whose_state_is_not_in_its_weights_is_not_saved():
    model = untrained(bigram("PLAIN"))

    class Lesioned(type(model)):
        def run(self, tokens, changes=None, record=()):
            return gs.Trace(super().run(tokens).logits / 2)

    masked = replace(model, weights=model.weights | {"mask": torch.ones(1)})
    for each in Lesioned(model.architecture, TASK, model.weights), masked:
        with pytest.raises(gs.GatescopeError, match="keep all of its state"):
            gs.save(each, "model")
    assert not Path("model").exists()


def make_older(folder):
    """As before `logits` and `rules-digest`: only run.json knows a user's code."""
    for path in Path(folder).rglob("*.json"):
        path.write_text(re.sub(r',\s*"rules-digest": "\w+"', "", path.read_text()))
    for path in Path(folder).rglob("model.safetensors"):
        said = {key: x for key, x in metadata_of(path).items() if key not in ("logits", "run")}
        said["task"] = re.sub(r', "rules-digest": "\w+"', "", said["task"])
        path.write_bytes(safetensors.torch.save(safetensors.torch.load(path.read_bytes()), said))


@pytest.mark.parametrize("file", ["model", "checkpoints/epoch-0001"])
def test_an_older_file_is_held_to_its_run_folder(file):
    shutil.copytree(SAMPLES / "unstamped/own", "run")
    path = f"run/seed-0/{file}.safetensors"
    with pytest.raises(gs.GatescopeError, match=r"--task FILE\.py:CLASS"):
        gs.load(path, model=BIGRAM)
    edit("rng.normal(", "rng.uniform(")  # only its initial weights
    assert gs.load(path, inverted(), BIGRAM).task == inverted()
    with pytest.raises(gs.GatescopeError, match="other code for the model bigram"):
        gs.load(path, inverted(), bigram("PLAIN * 2"))


def test_a_subclass_of_a_model_is_not_run_as_its_parent():
    @dataclass(frozen=True)
    class Doubled(gs.LSTM):
        def build(self, task, weights):
            plain = super().build(task, weights)

            class Model(type(plain)):
                def run(self, *given, **named):
                    return gs.Trace(2 * super().run(*given, **named).logits)

            return Model(self, task, weights)

    own = Doubled(d_model=2)
    model = train(TASK, model=own, epochs=0, out="own").model
    assert_same_tensors(gs.load("own/seed-0/model.safetensors", model=own), model)
    with pytest.raises(gs.GatescopeError, match="a model of your own"):
        gs.load("own/seed-0/model.safetensors")
    shutil.copytree("own", "older")
    make_older("older")
    assert_same_tensors(gs.load("older/seed-0/model.safetensors", model=own), model)
    with pytest.raises(gs.GatescopeError, match="a model of your own"):
        gs.load("older/seed-0/model.safetensors")
    train(TASK, epochs=0, out="plain", **LSTM)
    for use in lambda: gs.results("own"), lambda: train(TASK, model=own, out="plain"):
        with pytest.raises(gs.GatescopeError, match="other code"):
            use()


@pytest.mark.parametrize(
    ("entry", "key", "value"),
    [("model", "alibi", True), ("model", "normalization_type", "LN"), ("task", "delay", 2)],
)
def test_an_unknown_key_is_refused_unless_it_is_a_remark(reference, entry, key, value):
    gs.save(reference, "model")
    with warnings.catch_warnings(action="error"):
        gs.load("model"), gs.load("replica")
    said = metadata_of(Path("model"))
    inside = {entry: json.dumps(json.loads(said[entry]) | {key: value})}
    for more, name in (inside, f"{entry}.{key}"), ({key: str(value)}, key):
        safetensors.torch.save_file(dict(reference.weights), "more", said | more)
        with pytest.raises(gs.GatescopeError, match=f"more: .* key {name}, .* does not know"):
            gs.load("more")
    remarks = {
        entry: json.dumps(json.loads(said[entry]) | {f"note_{key}": value}),
        "License": "MIT",
    }
    safetensors.torch.save_file(dict(reference.weights), "more", said | remarks)
    assert_same_tensors(gs.load("more"), reference)


@pytest.mark.filterwarnings("ignore:.*was begun with")
@pytest.mark.parametrize("age", ["unstamped", "stamped"])
@pytest.mark.parametrize("own", [False, True], ids=["plain", "own"])
def test_released_files_open_and_go_on(age, own):
    shutil.copytree(SAMPLES / age / ("own" if own else "plain"), "run")
    task, model = (inverted(), BIGRAM) if own else (TASK, None)
    files = sorted(Path("run").rglob("*.safetensors"))
    saved = {path: path.read_bytes() for path in files if path.parent.name == "checkpoints"}
    final = gs.results("run", task=task, model=model).model()
    opened = {path.stem: gs.load(path, task, model) for path in files}
    for name in "model", "epoch-0002":
        assert_same_tensors(opened[name], final)
    trained = train(task, out="run", epochs=3, **({"model": model} if own else LSTM))
    assert trained.curves["epoch"].tolist() == [0, 1, 2, 3]
    assert len(saved) == 3 and all(path.read_bytes() == data for path, data in saved.items())


def test_an_edit_that_only_a_checkpoint_shows_is_told_how_to_mend():
    train(TASK, model=BIGRAM, out="run")
    edit('["next"][tokens]', '["next"][tokens] + 1')  # it leaves the loss as it was
    with pytest.raises(gs.GatescopeError, match=r"restore the code.* If it was copied here, move"):
        train(TASK, model=BIGRAM, out="run", epochs=2)


def test_damaged_metadata_is_refused():
    weights = dict(train(TASK, out="run", **LSTM).model.weights)
    said = metadata_of(file := Path("run/seed-0/model.safetensors"))
    safetensors.torch.save_file(weights, file, said | {"data_seed": "null"})
    with pytest.raises(gs.GatescopeError, match="'data_seed' is damaged"):
        gs.load(file)
    run = json.dumps(json.loads(said["run"]) | {"training": 3})
    safetensors.torch.save_file(weights, file, said | {"run": run})
    with pytest.raises(gs.GatescopeError, match="another run: it was made with training = 3"):
        train(TASK, out="run", **LSTM)


def test_a_damaged_loss_in_a_folders_manifest_is_named():
    train(TASK, model=BIGRAM, out="run")
    manifest = json.loads((file := Path("run/run.json")).read_text())
    file.write_text(json.dumps(manifest | {"samples": dict.fromkeys(manifest["samples"], "x")}))
    with pytest.raises(gs.GatescopeError, match=r"run\.json is damaged"):
        train(TASK, model=BIGRAM, out="run")
