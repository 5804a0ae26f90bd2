import errno
import json
import random
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from gradients import gradients_by
from plain import TINY, assert_same_tensors

import gatescope as gs
from gatescope.analysis.scores import scores
from gatescope.store.checkpoints import read_checkpoint
from gatescope.store.locking import locked
from gatescope.studies.run import Run
from gatescope.studies.saved_runs import saved_runs
from gatescope.tasks import split
from gatescope.training import RunSpec, Training, choose_engine
from gatescope.training.autograd import AutogradEngine
from gatescope.training.tables_engine import TablesEngine

TASK = gs.ReferenceBack(trials=3)


def train(**settings):
    return gs.train(TASK, **{**TINY, "epochs": 2, "workers": 1, **settings})


def relative(found, exact):
    return float((found.double() - exact).norm() / exact.norm())


def gradient_errors(engine, model, tokens, labels):
    """Against float64 autograd: the loss's relative error, each tensor's, and the whole's."""
    loss, found = gradients_by(engine.name, model, tokens, labels)
    exact_loss, exact = AutogradEngine().gradients(model.to(torch.float64), tokens, labels)
    whole = (torch.cat([each[name].flatten() for name in exact]) for each in (found, exact))
    tensors = {name: relative(found[name], exact[name]) for name in exact}
    return abs(loss / exact_loss - 1), tensors, relative(*whole)


def assert_gradients_agree(model):
    trials = model.task.sample(64, seed=5)
    labels = trials.labels()
    drawn = np.random.default_rng(0).choice(model.task.answer_ids, labels.shape)
    loss, tensors, _ = gradient_errors(
        TablesEngine(), model, trials.tokens, np.where(labels < 0, labels, drawn)
    )
    assert max(loss, *tensors.values()) < 1e-5, tensors
    loss, _, whole = gradient_errors(TablesEngine(), model, trials.tokens, labels)
    assert max(loss, whole) < 1e-4

    sharp = {name: w * (16 if name.endswith("W_Q") else 1) for name, w in model.weights.items()}
    batch = model.architecture.build(model.task, sharp), trials.tokens, labels
    ours, autograds = (gradient_errors(e, *batch)[2] for e in (TablesEngine(), AutogradEngine()))
    assert ours <= 10 * autograds


@pytest.mark.parametrize(
    ("registers", "symbols", "trials", "heads", "d_model"),
    [(2, 3, 10, 2, 32), (2, 6, 10, 2, 64), (1, 2, 1, 1, 7), (3, 5, 7, 3, 33), (5, 11, 19, 4, 20)],
)
def test_the_gradients_of_tables_on_fresh_weights(registers, symbols, trials, heads, d_model):
    architecture = gs.Transformer(heads=heads, d_model=d_model)
    spec = RunSpec(gs.ReferenceBack(registers, symbols, trials), architecture, Training(), 0)
    assert_gradients_agree(spec.model(spec.initial_state().weights))


def test_the_gradients_of_tables_on_the_trained_model(reference):
    assert_gradients_agree(reference)


@pytest.mark.parametrize("positions", ["learned", "sinusoidal"])
def test_the_engines_take_the_same_steps(positions):
    fast, plain = (train(engine=name, positions=positions) for name in ("tables", "autograd"))
    np.testing.assert_allclose(fast.curves["loss"], plain.curves["loss"], rtol=1e-5)
    fresh = train(epochs=0, positions=positions).model.weights
    for name, weight in fast.model.weights.items():
        torch.testing.assert_close(weight, plain.model.weights[name], atol=2e-5, rtol=0)
        frozen = positions == "sinusoidal" and name == "pos_embed.W_pos"
        assert torch.equal(weight, fresh[name]) == frozen


def test_auto_takes_tables_where_it_fits():
    two, three = (RunSpec(TASK, gs.Transformer(layers=n), Training(), 0) for n in (2, 3))
    assert (choose_engine(two).name, choose_engine(three).name) == ("tables", "autograd")
    with pytest.raises(gs.GatescopeError, match="two-layer"):
        choose_engine(three, "tables")


def test_a_step_that_no_memory_would_hold_is_refused():
    with pytest.raises(gs.GatescopeError, match="lower the batch size"):
        gs.train(gs.ReferenceBack(trials=1000), layers=3)


def test_an_epoch_sees_every_sequence_once_in_a_new_order():
    spec = RunSpec(TASK, gs.Transformer(), Training(sequences=10, batch_size=4), 0)
    first, second = (np.concatenate(spec.batches(range(n, n + 3))).tolist() for n in (0, 3))
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second


def test_the_two_seeds_fix_everything_and_touch_no_global_state():
    def global_state():
        numpy_state = np.random.get_state()[1].tolist()
        return random.getstate(), numpy_state, torch.get_rng_state().tolist()

    before, model = global_state(), train(seed=1).model
    assert global_state() == before
    torch.manual_seed(99)
    assert_same_tensors(train(seed=1).model, model)
    for other in train(seed=2), train(seed=1, data_seed=1):
        assert not torch.equal(other.model.weights["embed.W_E"], model.weights["embed.W_E"])


@pytest.mark.parametrize("engine", ["tables", "autograd"])
def test_extending_a_run_gives_the_tensors_of_an_unbroken_one(tmp_path, engine):
    train(out=tmp_path, epochs=1, engine=engine)
    first = tmp_path / "seed-0/checkpoints/epoch-0001.safetensors"
    written = first.stat().st_mtime_ns
    extended, unbroken = train(out=tmp_path, epochs=3), train(epochs=3, engine=engine)
    assert first.stat().st_mtime_ns == written
    assert_same_tensors(gs.load(tmp_path / "seed-0/model.safetensors"), unbroken.model)
    pd.testing.assert_frame_equal(extended.curves, unbroken.curves)


def test_workers_and_tracking_change_no_tensor():
    alone, together = train(seeds="0-2", track_per_epoch=1), train(seeds="0-2", workers=2)
    for seed, model in alone.models.items():
        assert_same_tensors(model, together.models[seed])


def test_checkpoints_differ_and_each_reproduces_its_logged_loss(tmp_path):
    trained, losses = train(out=tmp_path, epochs=3), []
    for path in sorted(tmp_path.glob("seed-0/checkpoints/*")):
        model = trained.model.architecture.build(TASK, read_checkpoint(path).state.weights)
        losses.append(scores(model, split(TASK, "dev"))["loss"])
    assert len(set(losses)) == 4
    assert losses == pytest.approx(trained.curves["dev_loss"].dropna().tolist())


def test_the_markers_are_tracked_within_each_epoch():
    curves = train().curves
    assert curves["epoch"].tolist() == [step / 4 for step in range(9)]
    assert curves[["input_gating", "role_addressing", "output_gating"]].notna().all().all()


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-9] + bytes(9)])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(tmp_path, damage):
    expected = train(out=tmp_path).model
    path = tmp_path / "seed-0/checkpoints/epoch-0002.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(gs.GatescopeWarning, match="epoch-0002.safetensors is damaged"):
        assert_same_tensors(train(out=tmp_path).model, expected)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"lr": 0.5}, "training.lr = 0.01, not 0.5"),
        ({"d_model": 12}, "model.d_model = 8, not 12"),
        ({"engine": "autograd"}, "engine = 'tables', not 'autograd'"),
    ],
)
def test_a_folder_with_other_settings_is_refused(tmp_path, other, message):
    train(out=tmp_path, epochs=0)
    with pytest.raises(gs.GatescopeError, match=message):
        train(out=tmp_path, **other)


def test_an_interrupted_extension_is_not_called_finished_and_loses_nothing(tmp_path, monkeypatch):
    train(out=tmp_path, epochs=1)
    save = Run.save_checkpoints

    def interrupt(run, files):
        save(run, files)
        if run.epochs == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Run, "save_checkpoints", interrupt)
        with pytest.raises(KeyboardInterrupt):
            train(out=tmp_path, epochs=5)
    (saved,) = saved_runs(tmp_path)
    assert (saved.summary()["status"], saved.epochs) == ("unfinished", 3)
    assert_same_tensors(train(out=tmp_path, epochs=5).model, train(epochs=5).model)


def test_a_model_whose_checkpoints_are_gone_is_not_overwritten(tmp_path):
    model = train(out=tmp_path).model
    shutil.rmtree(tmp_path / "seed-0/checkpoints")
    with pytest.raises(gs.GatescopeError, match="no checkpoint"):
        train(out=tmp_path, epochs=1)
    assert_same_tensors(gs.load(tmp_path / "seed-0/model.safetensors"), model)


def test_a_folder_from_an_older_version_resumes_with_a_warning(tmp_path):
    train(out=tmp_path, epochs=1)
    manifest = json.loads((tmp_path / "run.json").read_text())
    manifest["versions"]["torch"] = "1.0"
    del manifest["task"]["hide_answers"]
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    with pytest.warns(gs.GatescopeWarning, match="begun with torch 1.0"):
        assert train(out=tmp_path).runs["epochs"][0] == 2


def test_a_folder_in_use_is_refused(tmp_path):
    with locked(tmp_path), pytest.raises(gs.GatescopeError, match="another command"):
        train(out=tmp_path)


def test_a_study_in_use_keeps_other_commands_out_of_its_run_folders(tmp_path):
    inner = tmp_path / "runs/main"
    with locked(tmp_path):  # a folder that is no study has no say in those within it
        train(out=inner, epochs=0)
    (tmp_path / "study.json").write_text("{}")
    with locked(tmp_path):
        (draft := inner / ".run.json.1.draft").touch()
        for write in lambda: train(out=inner), lambda: gs.report(inner, workers=1):
            with pytest.raises(gs.GatescopeError, match="another command"):
                write()
    assert draft.exists()


def test_runs_beside_a_copy_of_a_study_file_have_their_own_locks(tmp_path):
    (tmp_path / "study.json").write_text("{}")
    with locked(tmp_path / "runs/a"):
        assert train(out=tmp_path / "runs/b", epochs=0).runs["status"].tolist() == ["finished"]


def test_a_folder_of_the_cpus_engine_is_not_told_to_use_auto_on_a_gpu(tmp_path, monkeypatch):
    train(out=tmp_path, epochs=0, engine="tables")
    monkeypatch.setattr("gatescope.training.choice.check_device", lambda device: None)
    with pytest.raises(gs.GatescopeError, match=r"CPU only: use the device cpu, or .* new folder"):
        train(out=tmp_path, device="cuda")


@pytest.mark.parametrize("engine", ["tables", "autograd"])
def test_a_run_that_diverges_is_marked_failed_and_the_others_go_on(tmp_path, monkeypatch, engine):
    initial_state = RunSpec.initial_state

    def doomed(spec):
        state = initial_state(spec)
        if spec.seed == 1:
            state.first_moments["embed.W_E"].fill_(1e38)
        return state

    monkeypatch.setattr(RunSpec, "initial_state", doomed)
    trained = train(seeds="0-2", out=tmp_path, engine=engine)
    assert trained.runs["status"].tolist() == ["finished", "failed", "finished"]
    assert "diverged" in trained.runs["failure"][1]
    assert [path.parent.name for path in sorted(tmp_path.glob("*/model.*"))] == ["seed-0", "seed-2"]


def test_a_run_stops_at_its_criterion_or_is_censored():
    ended = [train(epochs=4, stop_at=level).runs.iloc[0] for level in (0.1, 1.0)]
    assert [(run.status, run.epochs) for run in ended] == [
        ("reached criterion", 2),
        ("censored", 4),
    ]


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_disk_with_no_locks_still_has_one_writer(number, tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(number, "no locks here")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    asked = {"out": tmp_path, "epochs": 0, "d_model": 4, "track_pairs": 0, "workers": 1}
    with locked(tmp_path), pytest.raises(gs.GatescopeError, match=r"another command.*\.in-use"):
        gs.train(**asked)
    assert gs.train(**asked).runs["status"].tolist() == ["finished"]
    assert not (tmp_path / ".in-use").exists()


def test_saving_never_loses_another_file(reference, tmp_path):
    other, path = reference.without(["L0H0"]), tmp_path / "model"
    for _ in range(2):
        gs.save(reference, path)
    (notes := tmp_path / "notes").write_text("mine")
    for taken in path, notes:
        before = taken.read_bytes()
        with pytest.raises(gs.GatescopeError, match=r"would be lost.*replace=True"):
            gs.save(other, taken)
        assert taken.read_bytes() == before
    with pytest.raises(gs.GatescopeError, match="is complex"):
        gs.save(
            replace(other, weights={"w": torch.ones(1, dtype=torch.cfloat)}), path, replace=True
        )
    gs.save(other, path, replace=True)
    assert_same_tensors(gs.load(path), other)

    recorded, path = gs.activations(reference, count=3), tmp_path / "rdm.pkl"
    for _ in range(2):
        gs.dissimilarities(recorded, "register", out=path)
    with pytest.raises(gs.GatescopeError, match=r"would be lost.*replace=True"):
        gs.dissimilarities(recorded, "symbol", out=path)
    before = path.read_bytes()
    gs.dissimilarities(recorded, "symbol", out=path, replace=True)
    assert path.read_bytes() != before
