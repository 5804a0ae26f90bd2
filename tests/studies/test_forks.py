"""Forks: a run that leaves its parent at some step."""

import shutil
from dataclasses import dataclass, replace

import pandas as pd
import pytest
import torch
from plain import assert_same_tensors

import gatescope as gs
from gatescope.reports.methods import methods
from gatescope.store.checkpoints import checkpoint_path, read_checkpoint
from gatescope.training import choose_engine

TASK = {"trials": 3}
SMALL = {"d_model": 8, "sequences": 200, "batch_size": 32, "track_pairs": 0}
SMALL |= {"track_per_epoch": 2, "progress": False, "workers": 1}
STEPS = 7  # in an epoch
STUDY = """
seeds = "0-1"
epochs = 3
analyses = []
task.trials = 3
model.d_model = 8
training = { sequences = 200, batch_size = 32 }
tracking = { pairs = 0, per_epoch = 2 }

[[setting]]
name = "parent"

[[setting]]
name = "fork"
after = "parent"
"""


def trained(folder, task=TASK, **options):
    gs.train(task, out=folder, **{"epochs": 3} | SMALL | options)
    return gs.results(folder)


def fork(results, seed=0, **options):
    return results.fork(seed, progress=False, **options)


def study(tmp_path, more, **options):
    (file := tmp_path / "study.toml").write_text(STUDY + more)
    return gs.study(file, tmp_path / "out", **{"progress": False, "workers": 1} | options)


def differ(first, second):
    return not all(torch.equal(each, second.weights[n]) for n, each in first.weights.items())


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("parent"), seeds=[0, 1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"checkpoint_every": 3, "positions": "sinusoidal", "freeze": ["L0H1"], "order": 4},
        {"engine": "autograd", "lesion": ["L1H0"]},
        {"engine": "stacked", "mix": [{"trials": 2}]},
        {"model": "lstm"},
    ],
)
def test_a_fork_with_no_change_equals_its_parent_bit_for_bit(tmp_path, options):
    parent = trained(tmp_path / "parent", **options)
    last = read_checkpoint(checkpoint_path(tmp_path / "parent/seed-0", 3)).state
    for step in 0, 3, STEPS, 2 * STEPS + 4, 3 * STEPS:
        found = fork(parent, step=step, out=tmp_path / f"fork-{step}")
        state = read_checkpoint(checkpoint_path(tmp_path / f"fork-{step}/seed-0", 3)).state
        for ours, theirs in zip(state.groups, last.groups, strict=True):
            assert all(torch.equal(ours[name], theirs[name]) for name in theirs)
        curves = parent.tables["curves"].drop(columns="setting")
        pd.testing.assert_frame_equal(found.curves, curves, check_exact=True)
        assert found.model.past == parent.model(0).past


def test_so_does_one_in_memory_of_a_reward_learner_or_of_a_run_that_stopped(tmp_path):
    small = {"sequences": 20, "epochs": 2, "progress": False, "workers": 1}
    learner = gs.train(TASK, model="pbwm-like", out=tmp_path / "reward", **small)
    assert_same_tensors(fork(gs.results(tmp_path / "reward"), step=25).model, learner.model)
    stopped = trained(tmp_path / "stopped", epochs=9, stop_at=0)
    for step in 3, STEPS + 3, 2 * STEPS:
        found = fork(stopped, step=step)
        assert list(found.runs["epochs"]) == [2]
        assert_same_tensors(found.model, stopped.model(0))


def test_a_changed_fork_is_its_parents_steps_and_then_its_own(parent, tmp_path):
    changes = {"order": 5, "lr": 0.003, "weight_decay": 0.2}
    spec = parent.setting("main").spec(1)
    later, engine = replace(spec, training=replace(spec.training, **changes)), choose_engine(spec)
    ((state, _),) = engine.advance([spec], [spec.initial_state()], 10)
    ((state, _),) = engine.advance([later], [state], 4 * STEPS - 10)
    found = fork(parent, 1, step=10, epochs=4, out=tmp_path, **changes)
    assert_same_tensors(found.model, spec.model(state.weights))
    again = gs.results(tmp_path)
    for step in 4, 10:
        assert_same_tensors(again.model(1, step=step), parent.model(1, step=step))
    assert differ(again.model(1, step=11), parent.model(1, step=11))


def test_no_order_repeats_the_parents_and_each_repeats_itself(parent):
    first, again, second = (fork(parent, step=3, order=order).model for order in (0, 0, 1))
    assert_same_tensors(first, again)
    assert differ(first, second) and differ(first, parent.model(0))


def test_a_fork_trains_no_epoch_that_its_parent_kept(parent, monkeypatch):
    engine, taken = type(choose_engine(parent.setting("main").spec(0))), []
    train = engine._train
    monkeypatch.setattr(engine, "_train", lambda *given: taken.extend(given[3]) or train(*given))
    fork(parent, step=2 * STEPS + 1, order=1)
    assert taken == list(range(2 * STEPS, 3 * STEPS))


def test_a_lesion_a_graft_and_a_freeze_come_at_the_forks_step(parent, tmp_path):
    donor, then = parent.model(1), parent.model(0, step=10)
    changes = {"lesion": ["L1H1"], "start": donor, "graft": ["L0H0"], "freeze": ["L0"]}
    found = fork(parent, step=10, out=tmp_path, **changes).model
    keys = found.weights["blocks.0.attn.W_K"]
    assert torch.equal(keys[0], donor.weights["blocks.0.attn.W_K"][0])
    assert torch.equal(keys[1], then.weights["blocks.0.attn.W_K"][1])
    assert not found.weights["blocks.1.attn.W_O"][1].any()
    assert not gs.load(tmp_path / "seed-0/best.safetensors").weights["blocks.1.attn.W_O"][1].any()
    assert_same_tensors(gs.results(tmp_path).model(0, epoch=1), parent.model(0, epoch=1))
    with pytest.raises(gs.GatescopeError, match="another model's weights"):
        gs.results(tmp_path).model(0, step=11)


def test_a_fork_keeps_a_head_starts_frozen_layer(tmp_path, parent):
    gs.save(parent.model(1), tmp_path / "donor.safetensors")
    start = 'name = "parent"\nstart = { model = "donor.safetensors", layers = "L0", freeze = true }'
    (file := tmp_path / "study.toml").write_text(
        STUDY.replace('name = "parent"', start) + "fork.step = 3"
    )
    found = gs.study(file, tmp_path / "out", progress=False, workers=1)
    assert_same_tensors(found.model(0, setting="fork"), found.model(0, setting="parent"))
    again = fork(gs.results(tmp_path / "out"), setting="parent", step=3)
    assert_same_tensors(again.model, found.model(0, setting="parent"))


def test_a_fork_of_a_fork_and_one_on_another_version_of_the_task(parent, tmp_path):
    first = fork(parent, step=9, task={"ignore_rate": 0.8}, out=tmp_path)
    assert [lesson.task.ignore_rate for lesson in first.model.past] == [0.5, 0.8]
    assert_same_tensors(fork(gs.results(tmp_path), step=11).model, first.model)
    assert gs.results(tmp_path).model(0, step=8).task.ignore_rate == 0.5
    with pytest.raises(gs.GatescopeError, match="itself a fork, from step 9"):
        fork(gs.results(tmp_path), step=9)


def test_a_forks_folder_resumes_and_refuses_another_fork_or_parent(parent, tmp_path):
    out, asked = tmp_path / "fork", {"step": 9, "order": 1}
    fork(parent, **asked, epochs=2, out=out)
    longer = fork(parent, **asked, epochs=4, out=out)
    assert_same_tensors(longer.model, fork(parent, **asked, epochs=4).model)
    with pytest.raises(gs.GatescopeError, match=r"fork\.step = 9, not 8"):
        fork(parent, step=8, order=1, out=out)
    with pytest.raises(gs.GatescopeError, match=r"training\.order = 1, not None"):
        fork(parent, step=9, out=out)
    with pytest.raises(gs.GatescopeError, match=r"a parent that had training\.order = None, not 7"):
        fork(trained(tmp_path / "other", order=7), **asked, out=out)
    with pytest.raises(gs.GatescopeError, match=r"fork\."):
        trained(out, order=1)
    trained(plain := tmp_path / "plain", order=1)
    shutil.copy(checkpoint_path(out / "seed-0", 3), checkpoint_path(plain / "seed-0", 3))
    with pytest.raises(gs.GatescopeError, match="is of another run"):
        trained(plain, order=1)


def test_a_gap_in_the_parents_checkpoints_is_trained_again(tmp_path):
    parent = trained(tmp_path)
    checkpoint_path(tmp_path / "seed-0", 1).unlink()
    assert_same_tensors(fork(parent, step=2 * STEPS + 1).model, parent.model(0))
    checkpoint_path(tmp_path / "seed-0", 0).unlink()
    with pytest.raises(gs.GatescopeError, match="no checkpoint of epoch 0"):
        fork(parent, step=3)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"step": 22}, "step must be a whole number from 0 to 21"),
        ({"lr": 0.001}, "would train nothing in 3: ask for 4 epochs"),
        ({"step": 9, "epochs": 1}, "ask for 2 epochs"),
        ({"step": 1, "batch_size": 8}, "counts steps and epochs as its parent does"),
        ({"step": 1, "sequences": 199}, "counts steps and epochs as its parent does"),
        ({"step": 1, "d_model": 16}, "has its parent's model: leave out d_model"),
        ({"step": 1, "task": {"registers": 3}}, "tokens and length"),
        ({"step": 1, "frezee": ["L0"]}, "freeze"),
        ({"step": 1, "graft": ["L0"]}, "give that model as `start`"),
        ({"step": 1, "start": "reference"}, "model.d_model|keeps its own weights"),
        ({"step": 1, "stop_at": 1}, "give `epochs`"),
        ({"seed": 5}, "no seed 5"),
    ],
)
def test_a_fork_that_makes_no_sense_is_refused(parent, options, said):
    with pytest.raises(gs.GatescopeError, match=said):
        fork(parent, **options)


def test_a_study_forks_as_python_does_and_pairs_each_seed(parent, tmp_path):
    found = study(tmp_path, "fork.step = [0, 10]\ntraining.order = [1, 2]", workers=2)
    for seed, step, order in (0, 0, 1), (1, 10, 2):
        theirs = found.model(seed, setting=f"fork,order={order},step={step}")
        assert_same_tensors(theirs, fork(parent, seed, step=step, order=order).model)
    assert found.tables["comparisons"]["paired"].all()
    assert set(found.tables["settings"]["fork.step"].dropna()) == {0, 10}


def test_a_studys_fork_outlasts_a_parent_that_stopped_before_its_step(tmp_path):
    more = 'epochs = 9\nstop_at = 0\nfork.step = 30\ntraining.lesion = ["L0"]'
    found = study(tmp_path, more)
    assert list(found.tables["runs"]["epochs"]) == [3, 3, 5, 5]
    assert not found.model(0, setting="fork").weights["blocks.0.attn.W_V"].any()


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ("fork.step = 21", "would train nothing"),
        ("fork.epoch = 1", "fork setting 'epoch'"),
        ("fork.step = 1.5", "step must be a whole number"),
        ("fork.step = 1\nmodel.heads = 4", "leave out heads"),
        ('[[setting]]\nname = "lone"\nfork.step = 1', "name its parent's setting in `after`"),
    ],
)
def test_a_study_refuses_a_bad_fork_before_it_trains(tmp_path, more, said):
    with pytest.raises(gs.GatescopeError, match=said):
        study(tmp_path, more)
    assert not (tmp_path / "out").exists()


def test_a_studys_fork_ends_as_its_parent_and_needs_its_engine(tmp_path):
    file, out = tmp_path / "study.toml", tmp_path / "out"
    text = STUDY.replace('name = "parent"', 'name = "parent"\nepochs = 2') + "fork.step = 10"
    file.write_text(text)
    assert gs.estimate(file)["epochs"].tolist() == [4, 2]
    file.write_text('engine = "autograd"' + text)
    found = gs.study(file, out, progress=False, workers=1)
    assert_same_tensors(found.model(1, setting="fork"), found.model(1, setting="parent"))
    shutil.rmtree(out / "runs/fork")
    file.write_text(text)
    with pytest.raises(gs.GatescopeError, match="engine = 'autograd', not 'tables'"):
        gs.study(file, out, progress=False, workers=1)


def test_each_runs_criterion_is_recorded_and_older_results_get_it_from_the_study(tmp_path):
    more = """
    stop_at = 0.9
    patience = 3
    [[setting]]
    name = "later,shorter"
    after = "fork"
    fork.step = [3, 4]
    patience = 1
    [[setting]]
    name = "stage"
    after = "fork"
    """
    runs = study(tmp_path, more, seeds=0).tables["runs"]
    assert runs["stop_at"].fillna(-1).tolist() == [-1, 0.9, 0.9, 0.9, -1]
    assert runs["patience"].tolist() == [2, 3, 1, 1, 2]
    runs.drop(columns=["stop_at", "patience"]).to_parquet(tmp_path / "out/tables/runs.parquet")
    pd.testing.assert_frame_equal(gs.results(tmp_path / "out").tables["runs"][runs.columns], runs)


def test_a_fork_of_a_stage_notices_that_an_earlier_stage_has_changed(tmp_path):
    more = '[[setting]]\nname = "later"\nafter = "fork"\nfork.step = 3\n'
    found = study(tmp_path, "training.weight_decay = 0\n" + more)
    assert_same_tensors(found.model(0, setting="later"), found.model(0, setting="fork"))
    for name in "parent", "fork":
        shutil.rmtree(tmp_path / "out/runs" / name)
    file = tmp_path / "study.toml"
    file.write_text(file.read_text().replace("= 32 }", "= 32, weight_decay = 0.5 }"))
    with pytest.raises(gs.GatescopeError, match="is a fork of another run than"):
        gs.study(file, tmp_path / "out", progress=False, workers=1)


def test_a_forks_mix_follows_its_task(tmp_path):
    parent = trained(tmp_path, mix={"trials": 2})
    lessons = fork(parent, step=3, task={"ignore_rate": 0.8}).model.past[2:]
    assert [(each.task.trials, each.task.ignore_rate) for each in lessons] == [(3, 0.8), (2, 0.8)]
    with pytest.raises(gs.GatescopeError, match="the same task twice"):
        fork(parent, step=3, task={"ignore_rate": 0.8}, mix={"ignore_rate": 0.8})


class Ignores(gs.Measure):
    def measure(self, model):
        return {"ignores": model.task.ignore_rate}


def test_a_fork_tracks_the_measures_that_it_is_given_again(tmp_path):
    parent = trained(tmp_path / "parent", track=[Ignores])
    with pytest.warns(gs.GatescopeWarning, match="will not track own_ignores"):
        fork(parent, step=9)
    asked = {"step": 9, "task": {"ignore_rate": 0.8}, "track": Ignores, "out": tmp_path / "fork"}
    for _ in "trains", "resumes":
        assert list(fork(parent, **asked).curves["own_ignores"]) == [0.5] * 3 + [0.8] * 4


def test_the_methods_say_how_a_fork_began_and_what_it_changed(parent, tmp_path):
    fork(parent, step=3, lr=0.002, out=tmp_path / "fork")
    changes = {"task": {"ignore_rate": 0.8}, "start": parent.model(1), "graft": ["L0"]}
    fork(gs.results(tmp_path / "fork"), step=9, out=tmp_path / "again", **changes)
    text, _ = methods(gs.results(tmp_path / "again"))
    assert "first learning rate of 0.01," in text and "ignore_rate =" not in text
    assert "tested on the task on which its training ended" in text
    assert (
        "At step 3, a fork changed lr from 0.01 to 0.002. Then, at step 9, a fork changed the "
        "task's ignore_rate from 0.5 to 0.8 and some weights to another model's (L0)."
    ) in text


@dataclass(frozen=True)
class Ordered(gs.ReferenceBack):
    order: int = 1


@dataclass
class Penalty(gs.Intervention):
    size: float

    def penalty(self, model, trace, step):
        return self.size * trace.logits.square().mean()


@pytest.mark.parametrize(
    ("began", "change", "said"),
    [
        ({}, {"mix": [{"trials": 2, "share": 0.5}]}, "the trials of mixed task 1 from none to 2"),
        ({"task": Ordered(trials=3)}, {"task": {"order": 2}}, "the task's order from 1 to 2."),
        ({"intervention": Penalty(1)}, {"intervention": Penalty(2)}, "the code or settings of"),
    ],
)
def test_the_methods_name_each_kind_of_change(tmp_path, began, change, said):
    own = began.get("task")
    gs.train(out=tmp_path / "parent", **{"task": TASK, "epochs": 2} | SMALL | began)
    fork(gs.results(tmp_path / "parent", task=own), step=STEPS, out=tmp_path / "fork", **change)
    found = gs.results(tmp_path / "fork", task=own and replace(own, **change["task"]))
    assert f"a fork changed {said}" in methods(found)[0]


@pytest.mark.parametrize(("freeze", "said"), [("", "nothing"), ("[]", "freeze from L0 to none")])
def test_the_methods_count_a_frozen_graft_as_frozen(parent, tmp_path, freeze, said):
    gs.save(parent.model(0), tmp_path / "donor.safetensors")
    start = 'start = { model = "donor.safetensors", graft = ["L0"], freeze = true }'
    text = STUDY.replace('name = "parent"', f'name = "parent"\n{start}') + "fork.step = 7\n"
    (file := tmp_path / "study.toml").write_text(text + (freeze and f"training.freeze = {freeze}"))
    found = gs.study(file, tmp_path / "out", progress=False, workers=1)
    assert f"a fork changed {said}." in methods(found)[0]


def test_the_order_of_a_model_that_learns_from_reward_is_recorded(tmp_path):
    asked = {"model": "pbwm-like", "epochs": 1, "sequences": 8, "track_pairs": 0, "out": tmp_path}
    gs.train(TASK, order=3, workers=1, **asked)
    assert gs.results(tmp_path).settings["main"]["training"]["order"] == 3
    with pytest.raises(gs.GatescopeError, match="order = 3"):
        gs.train(TASK, workers=1, **asked)


@pytest.mark.parametrize("change", ["", "task.ignore_rate = 0.8"])
def test_a_report_says_when_a_fork_is_tested_on_another_task(tmp_path, change):
    text, _ = methods(study(tmp_path, f"fork.step = [3, 4]\n{change}"))
    page = gs.report(tmp_path / "out").read_text("utf-8")
    assert "compared as pairs" in text and "no p could be under 0.5" in page
    assert ("At step 3 or 4, a fork changed nothing." in text) == (not change)
    assert ("on which its training ended" in text) == ("an easier test" in page) == bool(change)
