"""Training on a task together with smaller versions of it."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from gradients import gradients_by
from plain import assert_same_tensors

import gatescope as gs
from gatescope.training.autograd import loss_of
from gatescope.training.mixing import mix_of, training_data

TASK = gs.ReferenceBack(registers=3, symbols=4, trials=4)
SMALLER = replace(TASK, registers=2, symbols=3, trials=3)
QUIET = {"sequences": 64, "track_pairs": 0, "workers": 1, "progress": False}


def test_every_row_is_a_whole_sequence_of_one_task_with_its_answers():
    mix = mix_of(TASK, [SMALLER, {"trials": 1, "share": 0.2}])
    tokens, labels = training_data(TASK, mix, 100, 0)
    by_answers = {task.trials: task for task in (TASK, *(part.task for part in mix))}
    assert Counter((labels >= 0).sum(1).tolist()) == {4: 40, 3: 40, 1: 20}
    for row, labelled in zip(tokens, labels, strict=True):
        task = by_answers[(labelled >= 0).sum()]
        state, answers = task.start(), [None] * TASK.context
        for index, trial in enumerate(TASK.words(row[: task.context]).reshape(-1, 4)):
            assert set(trial) <= set(task.vocabulary)
            state, outcome = task.step(state, tuple(trial))
            answers[4 * index + 2] = outcome.answer
        assert list(TASK.words(labelled)) == answers


def test_no_mixed_sequence_is_one_of_the_tasks_dev_or_test():
    task = gs.ReferenceBack(trials=2, pool=4)
    tokens, _ = training_data(task, mix_of(task, [{"pool": 0, "share": 0.99}]), 3000, 0)
    held_out = [{*map(bytes, task.split(name, 3000).tokens)} for name in ("dev", "test")]
    assert not {*map(bytes, tokens)} & set.union(*held_out)
    plain = replace(task, pool=0).split("train", 3000)
    renamed = task.ids(plain.task.vocabulary)[plain.tokens]
    assert {*map(bytes, renamed)} & held_out[1], "the task's own split would have leaked"


@pytest.mark.parametrize("engine", ["tables", "autograd", "stacked"])
def test_what_fills_up_a_short_sequence_changes_no_gradient(engine):
    model = gs.train(TASK, epochs=0, d_model=8, **QUIET).model
    tokens, labels = (each[8:] for each in training_data(TASK, mix_of(TASK, [SMALLER]), 16, 0))
    loss, gradients = gradients_by(engine, model, tokens, labels)
    leaves = {name: weight.double().requires_grad_() for name, weight in model.weights.items()}
    cut = (torch.tensor(each[:, : SMALLER.context]).long() for each in (tokens, labels))
    (plain := loss_of(replace(model, weights=leaves), *cut)).backward()
    assert loss == pytest.approx(plain.item(), 1e-5)
    for name, leaf in leaves.items():
        np.testing.assert_allclose(gradients[name], leaf.grad, 1e-3, 1e-6)


@pytest.mark.parametrize("kind", ["transformer", "pbwm-like"])
def test_a_mix_resumes_is_replayed_and_belongs_to_its_folder(kind, tmp_path):
    def train(epochs, **more):
        return gs.train(TASK, model=kind, epochs=epochs, **QUIET | more).model

    train(1, mix=[SMALLER], out=tmp_path, checkpoint_every=2)
    resumed = train(3, mix=[SMALLER], out=tmp_path, checkpoint_every=3)
    assert_same_tensors(resumed, train(3, mix=SMALLER))
    assert_same_tensors(gs.results(tmp_path).model(epoch=2), train(2, mix=[SMALLER]))
    assert not all(map(torch.equal, resumed.weights.values(), train(3).weights.values()))
    with pytest.raises(gs.GatescopeError, match=r"mix\.1\.registers = 2, not None"):
        train(3, out=tmp_path)


def test_a_seed_of_another_mix_is_refused(tmp_path):
    for name, share in ("a", 0.5), ("b", 0.25):
        gs.train(TASK, epochs=0, mix={"trials": 2, "share": share}, out=tmp_path / name, **QUIET)
    (tmp_path / "a/seed-0").rename(tmp_path / "away")
    (tmp_path / "b/seed-0").rename(tmp_path / "a/seed-0")
    with pytest.raises(gs.GatescopeError, match=r"of another run.*mix\.1\.share = 0.25"):
        gs.train(TASK, epochs=1, mix={"trials": 2}, out=tmp_path / "a", **QUIET)


def test_a_command_and_a_study_file_mix_alike(command, tmp_path):
    line = (
        "train --epochs 0 --sequences 64 --track-pairs 0 --mix registers=1,share=0.1 --mix trials=2"
    )
    assert command(*line.split(), "--out", tmp_path / "run").code == 0
    mix = "mix = [{registers = 1, share = 0.1}, {trials = 2}]"
    (tmp_path / "s.toml").write_text(f"seeds = 0\nepochs = 0\nanalyses = []\n{mix}")
    found = gs.study(tmp_path / "s.toml", tmp_path / "study", workers=1, progress=False)
    saved = json.loads((tmp_path / "run/run.json").read_text())["mix"]
    assert saved == found.settings["main"]["mix"]
    assert saved == {"1.registers": 1, "1.share": 0.1, "2.trials": 2, "2.share": 0.45}
    assert "1.share = 0.1" in (tmp_path / "study/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("mix", "cause"),
    [
        ([{"registers": 4, "trials": 1}], "has Reg3, which the task lacks"),
        ([{"trials": 5}], "8 trials in all, and the task 7"),
        ([gs.SIR2()], "sir-2 is another task"),
        ([{"share": 0.5}], "same task twice"),
        ([SMALLER, SMALLER], "same task twice"),
        ([{"trials": 1, "share": 0.7}, {"trials": 2, "share": 0.3}], "leave nothing"),
        ([{"trials": 1, "share": 0}], "share must be a number above 0"),
        ([{"trials": 1, "share": 0.001}], "would get no sequence"),
        ([{"trails": 1}], "'trails'"),
        ("trials=2", "mix takes tasks, or settings"),
    ],
)
def test_a_mix_that_cannot_be_is_refused(mix, cause):
    with pytest.raises(gs.GatescopeError, match=cause):
        gs.train(TASK, epochs=0, mix=mix, **QUIET)
