"""Opening a finished folder, replaying its steps, and keeping fewer checkpoints."""

import random
import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure
from places import ROOT
from plain import assert_same_tensors
from running_examples import blocks, lines, replaced, run_line

import gatescope as gs
from gatescope.store.checkpoints import kept_epochs
from gatescope.store.setting import Setting
from gatescope.studies import run as runs
from gatescope.training import Training, choose_engine

TASK = gs.ReferenceBack(trials=3)
QUICK = {"sequences": 24, "track_pairs": 0, "track_per_epoch": 2, "progress": False, "workers": 1}
KINDS = {
    "tables": {"d_model": 8, "batch_size": 8},
    "autograd": {"model": "lstm", "d_model": 4, "batch_size": 8},
    "reward": {"model": "pbwm-like"},
}


def train(engine="tables", **settings):
    return gs.train(TASK, **QUICK | KINDS[engine] | settings)


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_the_page_runs_on_the_study_that_it_names(tmp_path, monkeypatch, command, capsys):
    monkeypatch.chdir(tmp_path)
    Path("results").symlink_to(ROOT / "results")
    study, run, code, *commands = (text for _, text in blocks(ROOT / "docs/guides/studies.md"))
    study = replaced(study, {"0-7": "0-1", "= 30": "= 2", "[3, 6]": "[3]\ntrials = 3"})
    Path("width.toml").write_text(f"{study}[training]\nsequences = 512")
    for words in lines(run):
        run_line(words, {"study": ["--workers", 1]}, command, monkeypatch)
    before = files(Path("runs"))
    exec(code, names := {})
    assert "p_holm" in capsys.readouterr().out and Path("training.pdf").stat().st_size
    for words in lines("".join(commands)):
        run_line(words, {}, command, monkeypatch)
    assert files(Path("runs")) == before

    found, wide, narrow = (names[name] for name in ("found", "wide", "narrow"))
    pd.testing.assert_frame_equal(found.compare(wide, narrow), found.tables["comparisons"])
    assert found.compare(narrow, wide)["value"].equals(0 - found.tables["comparisons"]["value"])
    figures = found.figures(wide)
    drawn = [
        *Path("runs/width/figures").glob("*.svg"),
        *Path("runs/width/figures", wide).glob("*.svg"),
    ]
    assert set(figures) == {path.stem for path in drawn} > set(found.figures()) > set()
    assert all(isinstance(each, Figure) for each in figures.values())
    for call, message in (
        (found.model, "several settings"),
        (lambda: found.model(setting="symbols=3,d_model=23"), "did you mean"),
        (lambda: found.model(setting={"d_model": 16}), "unknown setting"),
        (lambda: found.model(9, setting=wide), "no seed 9: name one of 0-1"),
        (lambda: found.model(0, 2.5, wide), "epoch must be a number at least 0 and at most 2"),
        (lambda: found.model(0, setting=wide, step=1.5), "step must be a whole number"),
        (lambda: found.model(0, 1, wide, step=1), "not both"),
        (lambda: found.compare(wide, wide), "twice"),
        (lambda: gs.results("runs"), "holds nothing"),
    ):
        with pytest.raises(gs.GatescopeError, match=message):
            call()


@pytest.mark.parametrize("engine", KINDS)
def test_any_step_is_that_of_training_straight_to_it(engine, tmp_path):
    trained = train(engine, seeds="3-4", epochs=5, checkpoint_every=3, data_seed=2, out=tmp_path)
    before, found = files(tmp_path), gs.results(tmp_path)
    assert kept_epochs(tmp_path / "seed-4") == [0, 3, 5]
    assert_same_tensors(found.model(), trained.model)
    spec = Setting.saved(found.settings["main"]).spec(4)
    per_epoch = spec.training.steps_per_epoch
    for step in 1, per_epoch, 3 * per_epoch, 4 * per_epoch + 1:
        ((state, _),) = choose_engine(spec).advance([spec], [spec.initial_state()], step)
        for model in found.model(4, step=step), found.model(4, epoch=step / per_epoch):
            assert_same_tensors(model, spec.model(state.weights))
            assert model.data_seed == 2
    assert files(tmp_path) == before


def test_a_frozen_head_start_is_replayed(tmp_path):
    file = tmp_path / "study.toml"
    start = 'start = {model = "reference", layers = "L0", freeze = true}'
    file.write_text(f"seeds = 0\nepochs = 1\nanalyses = []\ntraining.sequences = 512\n{start}")
    gs.study(file, tmp_path / "out", progress=False)
    weights, donor = (
        gs.results(tmp_path / "out").model(step=1).weights,
        gs.load("reference").weights,
    )
    assert weights["blocks.0.attn.W_Q"].equal(donor["blocks.0.attn.W_Q"])
    assert not weights["embed.W_E"].equal(donor["embed.W_E"])


def test_a_replay_that_ends_elsewhere_gives_no_model(tmp_path, monkeypatch):
    train(epochs=1, out=tmp_path)
    found, rates = gs.results(tmp_path), Training.rates
    monkeypatch.setattr(Training, "rates", lambda *given: rates(*given) * 1.0001)
    with pytest.raises(gs.GatescopeError, match="kept epoch, such as 0 or 1"):
        found.model(step=1)


def test_a_checkpoint_opens_as_a_model_anywhere(tmp_path):
    train(epochs=2, data_seed=5, out=tmp_path / "out")
    file = Path(shutil.copy(tmp_path / "out/seed-0/checkpoints/epoch-0001.safetensors", tmp_path))
    assert_same_tensors(model := gs.load(file), train(epochs=1, data_seed=5).model)
    assert (model.task, model.data_seed) == (TASK, 5)
    with pytest.raises(gs.GatescopeError, match="trials = 3, not 4"):
        gs.load(file, {"trials": 4})
    file.write_bytes(file.read_bytes()[:-4] + bytes(4))
    with pytest.raises(gs.GatescopeError, match="damaged"):
        gs.load(file)


def test_released_and_committed_folders_open(tmp_path):
    study = ROOT / "tests/released/version-1/study"
    for kind in "transformer", "lstm", "pbwm-like":
        final = gs.load(study / f"runs/{kind}/seed-0/model.safetensors")
        file = study / f"runs/{kind}/seed-0/checkpoints/epoch-0001.safetensors"
        for model in (
            gs.results(study).model(setting=kind),
            gs.results(file.parents[2]).model(),
            gs.load(file),
        ):
            assert_same_tensors(model, final)
    with pytest.raises(gs.GatescopeError, match="open it in its run folder"):
        gs.load(shutil.copy(file, tmp_path))
    paper = gs.results(ROOT / "results/paper")
    assert_same_tensors(paper.model(), gs.load("reference"))
    with pytest.raises(gs.GatescopeError, match="keeps no checkpoint"):
        paper.model(epoch=1)
    assert (
        gs.results(ROOT / "results/dose")
        .compare("pool=50", "pool=3")
        .set_index("measure")["value"]["perfect"]
        == -1 / 16
    )


@pytest.mark.parametrize("case", range(6))
def test_any_order_of_commands_and_crashes_keeps_the_history_whole(case, tmp_path, monkeypatch):
    rng, remove = random.Random(case), runs.remove

    def crashing(*paths):
        if rng.random() < 0.1:
            raise KeyboardInterrupt
        remove(*paths)

    for _ in range(5):
        ending = {"epochs": rng.randrange(10), "stop_at": rng.choice([None, None, 0.3])}
        asked = ending | {"checkpoint_every": rng.choice([1, 2, 3, 5, 99]), "out": tmp_path}
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(runs, "remove", crashing)
            train(**asked)
        found, plain = train(**asked), train(**ending)
        assert_same_tensors(found.model, plain.model)
        pd.testing.assert_frame_equal(found.curves, plain.curves, check_exact=True)
        pd.testing.assert_frame_equal(found.runs, plain.runs, check_exact=True)


def test_a_finished_study_reads_no_history_and_mends_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr("gatescope.api.studies.write_report", lambda *_: None)
    file, out, read = tmp_path / "study.toml", tmp_path / "out", []
    file.write_text("seeds = '0-2'\nepochs = 3\ntask.trials = 3\ntraining.sequences = 8")
    first, read_checkpoint = gs.study(file, out, workers=1, progress=False), runs.read_checkpoint
    monkeypatch.setattr(runs, "read_checkpoint", lambda p: read.append(p) or read_checkpoint(p))
    before = files(out / "runs")
    gs.study(file, out, workers=1, progress=False)
    assert read == [] and files(out / "runs") == before

    (out / "runs/main/seed-0/model.safetensors").unlink()
    (out / "runs/main/seed-1/curve.csv").write_text("step,epoch\n0,0")
    again = gs.study(file, out, workers=1, progress=False)
    assert {path.parent.parent.name for path in read} == {"seed-0", "seed-1"}
    assert_same_tensors(gs.load(out / "runs/main/seed-0/model.safetensors"), first.model(0))
    pd.testing.assert_frame_equal(again.tables["curves"], first.tables["curves"])


def test_what_train_gives_outlasts_its_folder(tmp_path):
    trained = train(epochs=1, out=tmp_path / "out")
    shutil.rmtree(tmp_path / "out")
    assert_same_tensors(trained.model, train(epochs=1).model)
    assert len(trained.curves) == 3 and trained.tables["runs"]["accuracy"].notna().all()


def test_a_damaged_earlier_checkpoint_is_mended_or_the_error_says_how(tmp_path):
    train(epochs=3, out=tmp_path)
    file = tmp_path / "seed-0/checkpoints/epoch-0001.safetensors"
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.warns(gs.GatescopeWarning, match="is damaged"):
        train(epochs=3, out=tmp_path)
    file.write_bytes(file.read_bytes()[:-9] + bytes(9))
    with pytest.raises(gs.GatescopeError, match=r"delete that seed's status\.json"):
        gs.results(tmp_path).model(epoch=1)
    (tmp_path / "seed-0/status.json").unlink()
    with pytest.warns(gs.GatescopeWarning, match="is damaged"):
        train(epochs=3, out=tmp_path)
    file.unlink()
    assert_same_tensors(gs.results(tmp_path).model(epoch=1), train(epochs=1).model)
