"""A model knows every task that it was trained on, and is never tested on what it saw."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import gatescope as gs
from gatescope.analysis.gating.markers import dev_pairs
from gatescope.analysis.generalisation.conditions import meaningful
from gatescope.analysis.generalisation.transfer import transfer
from gatescope.people.costs.trial_lists import as_list
from gatescope.store.setting import Setting
from gatescope.store.tensor_files import metadata_of
from gatescope.tasks.past import spoilt_conditions
from gatescope.training import Training
from gatescope.training.graft import WHOLE
from gatescope.training.mixing import mix_of

LONG = gs.ReferenceBack(registers=1, symbols=2, trials=6)
SHORT = replace(LONG, trials=5)
QUIET = {"sequences": 400, "track_pairs": 0, "workers": 1, "progress": False, "epochs": 0}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trained(task, **more):
    return gs.train(task, **QUIET | {"d_model": 4} | more).model


def shown_by(spec):
    """Every beginning of what the engine is fed, as text, up to each sequence's last label."""
    shown = set()
    for tokens, labels in zip(*spec.data(), strict=True):
        words = spec.task.words(tokens[: np.flatnonzero(labels >= 0)[-1] + 2])
        shown |= {" ".join(words[:end]) for end in range(4, len(words) + 1, 4)}
    return shown


def seen(model, shown, name="test"):
    return sum(each in shown for each in model.split(name, 200).text())


def any_task(rng):
    return gs.ReferenceBack(1, int(rng.integers(2, 4)), int(rng.integers(4, 7)))


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 60), marks=pytest.mark.full)])
def test_after_any_curriculum_dev_and_test_hold_nothing_that_was_trained_on(seeds):
    would_leak = [leaks_kept_out(seed) for seed in seeds]
    assert np.median(would_leak) > 0  # or the curricula would test nothing


def leaks_kept_out(seed):
    """Checks a random curriculum, and counts the test sequences that only its past keeps out."""
    rng, shown, model, would_leak = np.random.default_rng(seed), set(), None, 0
    for _ in range(3):
        task = any_task(rng)
        smaller = {"symbols": 2, "trials": int(rng.integers(3, task.trials))}
        training = Training(sequences=int(rng.integers(100, 250)), data_seed=int(rng.integers(2)))
        setting = Setting(task, gs.LSTM(2), training, mix=mix_of(task, [smaller] * rng.integers(2)))
        if model:
            begun = replace(setting, start=WHOLE.taken_from(model, task))
            setting = begun.going_on_from(model, ["data_seed"])
        shown |= shown_by(setting.spec(0))
        gs.save(setting.untrained(), "model", replace=True)
        model = gs.load("model")
        assert model.past == setting.untrained().past
        for each in model, model.on({"trials": 5, "symbols": 2}):
            assert not seen(each, shown, "test") and not seen(each, shown, "dev")
            would_leak += seen(replace(each, past=()), shown)
    return would_leak


def test_a_larger_split_begins_with_the_smaller_and_keeps_all_that_is_unseen():
    model = trained(SHORT, start=trained(LONG))
    shown = shown_by(Setting(LONG, gs.LSTM(2), Training(sequences=400)).spec(0))
    unseen = [each for each in SHORT.split("test", 3000).text() if each not in shown]
    assert 100 < 3000 - len(unseen) < 2000
    for count in 7, 1000:
        assert model.split("test", count).text() == unseen[:count]
    pairs = dev_pairs(SHORT, model.splits, 16)["input_gating"].clean
    assert not shown & set(pairs.text())


def test_a_task_that_the_hash_keeps_apart_has_the_usual_splits():
    donor = trained(SHORT)
    for task in replace(SHORT, ignore_rate=0.7), LONG:
        assert trained(task, start=donor).split("test").text() == task.split("test").text()


STAGES = """seeds = "0"
epochs = 0
analyses = []
tracking.pairs = 0
task = { registers = 1, symbols = 2, trials = 6 }
model.d_model = 4
training.sequences = 400
setting = [{ name = "long" }, { name = "short", after = "long", task.trials = 5 }]
"""


@pytest.mark.parametrize("older", [False, True])
def test_a_stages_model_knows_its_past_however_it_is_opened(older, monkeypatch):
    monkeypatch.setattr("gatescope.api.studies.write_report", lambda *_: None)
    Path("s.toml").write_text(STAGES)
    gs.study("s.toml", "out", workers=1, progress=False)
    if older:
        results, run = (
            json.loads(Path(f).read_text()) for f in ("out/results.json", "out/runs/short/run.json")
        )
        del results["settings"]["short"]["past"], run["past"]
        Path("out/results.json").write_text(json.dumps(results))
        Path("out/runs/short/run.json").write_text(json.dumps(run))
    files = "model.safetensors", "best.safetensors", "checkpoints/epoch-0000.safetensors"
    models = [gs.load(f"out/runs/short/seed-0/{name}") for name in files]
    models += [gs.results("out").model(setting="short"), gs.results("out/runs/short").model()]
    for model in models:
        assert [(each.task, each.sequences) for each in model.past] == [(LONG, 400), (SHORT, 400)]


def without_past(path):
    said = metadata_of(Path(path))
    del said["past"]
    safetensors.torch.save_file(gs.load(path).weights, path, said)


def test_an_older_file_knows_its_own_training_and_mix():
    task = gs.ReferenceBack(registers=2, symbols=2, trials=5)
    mix, path = [{"registers": 1}], "run/seed-0/model.safetensors"
    trained(task, mix=mix, out="run")
    without_past(path)
    setting = Setting(task, gs.LSTM(2), Training(sequences=400), mix=mix_of(task, mix))
    model, shown = trained(SHORT, start=path), shown_by(setting.spec(0))
    assert seen(replace(model, past=()), shown) and not seen(model, shown)


def test_an_older_folder_keeps_its_rate_and_gains_its_past_from_the_same_command():
    donor, manifest = trained(LONG), Path("run/run.json")
    whole = trained(SHORT, start=donor, lr=0.01, out="run").past
    older = {key: x for key, x in json.loads(manifest.read_text()).items() if key != "past"}
    manifest.write_text(json.dumps(older))
    without_past("run/seed-0/model.safetensors")
    for _ in range(2):
        assert trained(SHORT, start=donor, out="run").past == whole
        assert (
            gs.results("run").model().past == gs.load("run/seed-0/model.safetensors").past == whole
        )


def test_a_damaged_past_is_refused():
    gs.save(model := trained(LONG), "model")
    for past in '[{"sequences": 5}]', "[3]", '"all"':
        said = metadata_of(Path("model")) | {"past": past}
        safetensors.torch.save_file(model.weights, "other", said)
        with pytest.raises(gs.GatescopeError, match="damaged"):
            gs.load("other")


def test_a_task_of_which_it_has_seen_all_is_refused_before_any_training(reference):
    cause = "trained on nearly every sequence.*more trials"
    with pytest.raises(gs.GatescopeError, match=cause):
        gs.audit(reference, task={"trials": 2})
    with pytest.raises(gs.GatescopeError, match=cause):
        gs.train({"trials": 2}, start=reference, out="run", **QUIET)
    assert not Path("run").exists()
    assert len(gs.constructed("gating").on({"trials": 2}).split("test", 5).tokens) == 5


@dataclass(frozen=True)
class Mine(gs.ReferenceBack):
    name = "mine"


@dataclass(frozen=True)
class Other(gs.ReferenceBack):
    name = "other"


def test_a_users_task_is_remembered_without_its_code():
    donor = trained(Mine(1, 2, 6))
    shown = shown_by(Setting(LONG, gs.LSTM(2), Training(sequences=400)).spec(0))
    for task, data_seed in (Mine(1, 2, 5), 0), (Other(1, 2, 6), 1), (LONG, 1):
        gs.save(model := trained(task, start=donor, data_seed=data_seed), "model", replace=True)
        assert seen(replace(model, past=()), shown) and not seen(model, shown)
        assert gs.load("model", task).split("test").text() == model.split("test").text()
    with pytest.raises(gs.GatescopeError, match=r"another task of your own.*as many trials"):
        trained(Other(1, 2, 5), start=donor)


HELD_OUT = {
    "held-out symbols": {"held_out_symbols": 2},
    "held-out pairs": {"held_out_pairs": 2},
    "held-out combinations": {"symbol_groups": 2},
}


@pytest.mark.parametrize("name", HELD_OUT)
def test_what_was_trained_on_never_passes_for_held_out(name):
    plain = gs.ReferenceBack(trials=8, pool=12)
    holding = replace(plain, **HELD_OUT[name])
    keep, stricter = holding.conditions()[name].keep, replace(holding, trials=7, symbols=4)
    assert holding.spoilt_by(plain) == holding.held_out() == [name] and keep(plain.sample(50)).any()
    assert not holding.spoilt_by(stricter) and not keep(stricter.sample(50)).any()
    donor = trained(plain)
    with pytest.raises(gs.GatescopeError, match=f"shows the task's {name}"):
        trained(holding, mix=[plain])
    for start in donor, donor.on(holding):
        with pytest.warns(gs.GatescopeWarning, match=f"{name}, so they will get no score"):
            gs.save(trained(holding, start=trained(holding, start=start)), "model", replace=True)
        assert name not in transfer(gs.load("model"), 10)["condition"].tolist()
    assert name not in meaningful(donor.on(holding))
    assert name in meaningful(trained(holding, start=trained(stricter)))


@dataclass(frozen=True)
class Rare(gs.SIR2):
    """With `hidden`, slot 2 is never used."""

    hidden: bool = False

    def odds(self, state, index, field, drawn):
        odds = super().odds(state, index, field, drawn)
        return {**odds, "S2": 0} if odds and self.hidden else odds

    def conditions(self):
        def second(trials):
            return trials.token("target.control") == self.ids(["R2"])

        return super().conditions() | {"slot 2": gs.Condition(replace(self, hidden=False), second)}


def test_any_tasks_held_out_conditions_are_spoilt_by_a_task_that_shows_them():
    hiding = Rare(trials=8, hidden=True)
    assert hiding.held_out() == ["slot 2"] == hiding.spoilt_by(Rare(trials=9))
    assert not hiding.spoilt_by(replace(hiding, trials=9)) and not Rare().held_out()
    holding = gs.ReferenceBack(held_out_symbols=1)
    assert spoilt_conditions(holding, trained(gs.SIR2(trials=6)).past) == ["held-out symbols"]
    assert not spoilt_conditions(holding, trained(gs.FlipFlop(trials=8)).past)


def test_an_export_keeps_the_past_and_a_wrapped_module_is_told_its_own():
    model = trained(SHORT, start=trained(LONG))
    gs.to_lens(model, out="lens")
    assert gs.from_lens("lens").past == model.past and len(model.past) == 2

    module = torch.nn.Sequential(torch.nn.Embedding(7, 4), torch.nn.Linear(4, 7))
    wrapped = gs.wrap(module, LONG, write="0[:2]", read="0[2:]", sequences=400).on(SHORT)
    assert wrapped.split("test").text() == trained(LONG).on(SHORT).split("test").text()
    assert wrapped.split("test").text() != SHORT.split("test").text()


def test_a_models_trial_list_is_of_its_own_test_split():
    model = trained(SHORT, start=trained(LONG))
    assert gs.trial_list(model).equals(as_list(model.split("test", 50)))
    assert not gs.trial_list(model).equals(gs.trial_list(SHORT))
