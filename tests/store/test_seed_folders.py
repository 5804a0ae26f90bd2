"""Seed folders that were copied or pruned give the clean result or a refusal, and lose no model."""

import random
import shutil
import warnings
from pathlib import Path

import pandas as pd
import pytest
import safetensors.numpy
from places import ROOT
from plain import assert_same_tensors

import gatescope as gs
from gatescope.analysis.gating import tracking
from gatescope.reports.explorer.snapshots import checkpoint
from gatescope.reports.sections import seeds
from gatescope.reports.view import views
from gatescope.store.checkpoints import kept_epochs
from gatescope.store.origin import Origin
from gatescope.training import Training

RELEASED = ROOT / "tests/released"
USUAL = {"model": "lstm", "d_model": 2, "sequences": 16, "batch_size": 8, "epochs": 4}
USUAL |= {"track_pairs": 0, "track_per_epoch": 1, "progress": False, "workers": 1}
OTHERS = {
    "training.lr": {"lr": 0.02},
    "training.data_seed": {"data_seed": 1},
    "model.d_model": {"d_model": 3},
    "tracking.per_epoch": {"track_per_epoch": 2},
    "task.ignore_rate": {"task": gs.ReferenceBack(trials=3, ignore_rate=0.4)},
}


def train(task=None, **settings):
    return gs.train(task or gs.ReferenceBack(trials=3), **USUAL | settings)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Two seeds as usual, and seed 1 under each other setting."""
    folder = tmp_path_factory.mktemp("made")
    train(seeds="0-1", out=folder / "usual")
    for name, other in OTHERS.items():
        train(seed=1, out=folder / name, **other)
    return folder


@pytest.fixture
def run(made, tmp_path):
    return Path(shutil.copytree(made / "usual", tmp_path / "run"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.glob("seed-*/**/*") if path.is_file()}


def weights_in(folder):
    """Of every model, in whatever kind of file."""
    found = set()
    for path in folder.rglob("*.safetensors"):
        tensors = safetensors.numpy.load_file(path)
        names = sorted(name for name in tensors if "moments/" not in name)
        found.add(b"".join(tensors[name].tobytes() for name in names))
    return found


def delete(seed, *names):
    for name in names:
        file = f"checkpoints/epoch-{name:04}.safetensors" if isinstance(name, int) else name
        (seed / file).unlink()


@pytest.mark.parametrize("setting", [*OTHERS, "seed"])
def test_a_seed_of_another_run_is_refused_by_the_setting(setting, made, run):
    shutil.rmtree(run / "seed-1")
    source = run / "seed-0" if setting == "seed" else made / setting / "seed-1"
    shutil.copytree(source, run / "seed-1")
    before = contents(run)
    for use in (
        lambda: train(seeds="0-1", out=run),
        lambda: train(seeds="0-1", epochs=5, out=run),
        lambda: gs.report(run),
    ):
        with pytest.raises(
            gs.GatescopeError, match=f"of another run: it was made with {setting} ="
        ):
            use()
    assert contents(run) == before


def test_a_seed_that_belongs_is_taken_up(made, tmp_path):
    train(epochs=0, out=tmp_path)
    shutil.copytree(made / "usual/seed-1", tmp_path / "seed-1")
    before = contents(tmp_path)
    assert_same_tensors(train(seed=1, out=tmp_path).model, train(seed=1).model)
    assert contents(tmp_path) == before


def test_a_dry_run_counts_the_seeds_of_the_folders_own_engine(tmp_path, monkeypatch):
    monkeypatch.setattr("gatescope.studies.timing.epoch_seconds", lambda *_: 1)
    monkeypatch.setattr("gatescope.api.studies.write_report", lambda *_: None)
    file, text = tmp_path / "study.toml", "seeds = 0\nanalyses = []\ntracking.pairs = 0\n"
    file.write_text(f"{text}task.trials = 3\nepochs = 0\nengine = 'autograd'")
    gs.study(file, tmp_path / "out", workers=1, progress=False)
    file.write_text(f"{text}task.trials = 3\nepochs = 2")
    assert gs.estimate(file, tmp_path / "out")["epochs"].tolist() == [2]


def test_a_finished_studys_results_notice_a_foreign_seed(tmp_path):
    study = Path(shutil.copytree(RELEASED / "version-1/study", tmp_path / "study"))
    shutil.rmtree(seed := study / "runs/lstm/seed-0")
    shutil.copytree(RELEASED / "version-1-identity/stamped/plain/seed-0", seed)
    for last in [], [0, 1, 2]:
        delete(seed, *last)
        with pytest.raises(gs.GatescopeError, match=r"of another run.*task\.trials = 3, not 4"):
            gs.results(study).model(setting="lstm")
    shutil.copytree(RELEASED / "version-1-identity/stamped/plain/seed-0", seed, dirs_exist_ok=True)
    origin = Origin.of(gs.results(study).setting("lstm"), 0, "autograd")
    with pytest.raises(gs.GatescopeError, match="of another run"):
        checkpoint(seed, 2, origin)  # as the report's explorer reads it


@pytest.mark.parametrize("folder", ["version-1/train", "version-1-identity/unstamped/plain"])
def test_a_file_that_names_no_seed_is_known_by_its_initial_weights(folder, tmp_path):
    shutil.copytree(RELEASED / folder, run := tmp_path / "run")
    shutil.copytree(run / "seed-0", run / "seed-2")
    with pytest.raises(gs.GatescopeError, match="other initial weights than those of seed 2"):
        gs.results(run)


@pytest.mark.parametrize("gone", [(0, 1, 2, 3), (1,)])
@pytest.mark.parametrize("status", [(), ("status.json",)])
def test_a_pruned_seed_is_reported_with_its_finished_model(gone, status, made, run):
    delete(run / "seed-1", *gone, *status)
    found, clean = gs.results(run), gs.results(made / "usual")
    assert_same_tensors(found.model(1), clean.model(1))
    for name in "runs", "curves":
        same = (
            each.tables[name].drop(columns="status", errors="ignore") for each in (found, clean)
        )
        pd.testing.assert_frame_equal(*same, check_exact=True)
    assert_same_tensors(train(seed=1, epochs=5, out=run).model, train(seed=1, epochs=5).model)
    assert not set(gone) & set(kept_epochs(run / "seed-1"))


@pytest.mark.parametrize("gone", [(0, 1, 2, 3, "curve.csv"), (1, "curve.csv"), (4,), range(5)])
def test_or_else_the_report_says_why_not(gone, run):
    delete(run / "seed-1", *gone)
    with pytest.warns(gs.GatescopeWarning, match="seed-1 is left out, since some of its check"):
        runs = gs.results(run).tables["runs"]
    assert runs["accuracy"].notna().tolist() == [True, False]
    assert "do not lead to epoch 4" in runs["failure"][1]


@pytest.mark.full
def test_the_page_says_why_too(run):
    delete(run / "seed-1", *range(5))
    with pytest.warns(gs.GatescopeWarning, match="left out"):
        page = gs.report(run, workers=1, progress=False).read_text("utf-8")
    assert "checkpoints are missing or damaged" in page


def test_the_only_copy_of_a_model_is_set_aside(run):
    model = gs.load(run / "seed-0/model.safetensors")
    delete(run / "seed-0", 1, 2, 3, 4)
    with pytest.warns(gs.GatescopeWarning, match="is kept as .*earlier"):
        assert_same_tensors(train(epochs=1, out=run).model, train(epochs=1).model)
    (kept,) = run.glob("seed-0/earlier/model*")
    assert_same_tensors(gs.load(kept), model)


@pytest.mark.filterwarnings("ignore:.*is being replaced")
def test_training_again_with_other_rounding_loses_no_checkpoint(run, monkeypatch):
    delete(run / "seed-0", 1, "curve.csv")
    before, rates = weights_in(run), Training.rates
    monkeypatch.setattr(Training, "rates", lambda *given: rates(*given) * 1.0001)
    train(out=run)
    assert before < weights_in(run)


def test_the_checkpoint_at_which_a_run_once_ended_stays(tmp_path):
    for epochs in 3, 6, 4:
        train(epochs=epochs, checkpoint_every=10, out=tmp_path)
    assert kept_epochs(tmp_path / "seed-0") == [0, 3, 4, 6]


def disturb(rng, made, run):
    seed = run / f"seed-{rng.randrange(2)}"
    files = sorted(path for path in seed.rglob("*") if path.is_file())
    if rng.random() < 0.6:
        for path in rng.sample(files, rng.randrange(min(len(files), 6) + 1)):
            path.unlink()
        return
    source = rng.choice(sorted(made.glob("*/seed-*")))
    theirs = sorted(path for path in source.rglob("*") if path.is_file())
    for path in rng.sample(theirs, rng.choice([1, 2, len(theirs)])):
        shutil.copy(path, seed / path.relative_to(source))


@pytest.fixture(scope="module")
def clean():
    return {epochs: train(seeds="0-1", epochs=epochs) for epochs in range(6)}


@pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")
@pytest.mark.parametrize(
    "case", [pytest.param(n, marks=[pytest.mark.full] * (n >= 8)) for n in range(200)]
)
def test_any_copying_and_deleting_gives_the_clean_result_or_its_cause(case, made, run, clean):
    rng = random.Random(case)
    for _ in range(3):
        disturb(rng, made, run)
        before, epochs = weights_in(run), rng.choice([None, None, 0, 1, 3, 4, 5])
        try:
            if epochs is None:
                found = gs.results(run)
                runs, curves = found.tables["runs"], found.tables["curves"]
                assert len(runs) == sum(bool(weights_in(seed)) for seed in run.glob("seed-*"))
                models = {seed: found.model(seed) for seed in runs.query("failure == ''")["seed"]}
            else:
                every = rng.choice([1, 2, 9])
                found = train(seeds="0-1", epochs=epochs, checkpoint_every=every, out=run)
                runs, curves, models = found.runs, found.curves, found.models
                assert runs["epochs"].tolist() == [epochs] * 2 and len(models) == 2
        except gs.GatescopeError as error:
            assert any(x in str(error) for x in ("of another run: it was made", "no checkpoint"))
        else:
            for seed, model in models.items():
                right = clean[runs.set_index("seed")["epochs"][seed]]
                assert_same_tensors(model, right.models[seed])
                ours, theirs = (c[c["seed"] == seed]["dev_loss"] for c in (curves, right.curves))
                assert ours.tolist() == theirs.tolist()
        assert before <= weights_in(run)


@pytest.fixture
def collapsing(monkeypatch):
    """Dev accuracy is perfect at epochs 2 and 3, with the lower loss at 2, and then falls."""
    models = [train(epochs=epochs).model for epochs in range(7)]
    scores = [(0.5, 0.7), (0.8, 0.4), (1, 0.01), (1, 0.02), (0.97, 0.1), (0.6, 0.7), (0.56, 0.7)]

    def scored(model):
        same = [each.weights["lstm.b"].equal(model.weights["lstm.b"]) for each in models]
        return dict(zip(("dev_accuracy", "dev_loss"), scores[same.index(True)], strict=True))

    monkeypatch.setattr(tracking, "_dev_scores", scored)
    return models


@pytest.mark.parametrize("every", [1, 10])
@pytest.mark.parametrize("first", [1, 4])
def test_a_collapse_is_told_and_the_best_model_is_kept(every, first, collapsing, tmp_path):
    with warnings.catch_warnings(action="error"):
        train(epochs=first, checkpoint_every=every, out=tmp_path)
    told = r"1\.00 at epoch 2 to 0\.56 at epoch 6.*--lr 0\.003.*--stop-at.*best\.safetensors"
    for use in [lambda: train(epochs=6, checkpoint_every=every, out=tmp_path)] * 2:
        with pytest.warns(gs.GatescopeWarning, match=told):
            use()
    with pytest.warns(gs.GatescopeWarning, match=told):
        gs.results(tmp_path)
    for name, epoch in ("best", 2), ("model", 6):
        assert_same_tensors(gs.load(tmp_path / f"seed-0/{name}.safetensors"), collapsing[epoch])


@pytest.mark.filterwarnings("ignore:.*fell from")
def test_a_run_that_loses_what_it_began_with_is_marked_in_every_table(
    reference, tmp_path, monkeypatch
):
    monkeypatch.setattr("gatescope.api.studies.write_report", lambda *_: None)
    (file := tmp_path / "s.toml").write_text(
        """seeds = '0-1'
        epochs = 1
        analyses = ['plateau', 'learning']
        tracking.pairs = 0
        start = {model = 'reference', layers = 'all'}
        training = {sequences = 512, lr = [1e-4, 0.3]}"""
    )
    found = gs.study(file, tmp_path / "out", workers=1, progress=False)
    assert found.tables["runs"]["status"].tolist() == ["finished"] * 2 + ["collapsed"] * 2
    by_seed = {name: table for name, table in found.tables.items() if "seed" in table}
    assert {"runs", "curves", "plateau", "learning"} <= by_seed.keys()
    for table in by_seed.values():
        assert table["run_collapsed"].equals(table["setting"] == "lr=0.3")
    compared = found.tables["comparisons"].set_index("measure")["value"]
    assert compared["collapsed"] == 1 and not compared.index.str.contains("run_").any()
    said = seeds.seeds(views(found)[1]).blocks[0].text
    assert "2 seeds had learnt more, and collapsed" in said
    assert_same_tensors(gs.load(tmp_path / "out/runs/lr=0.3/seed-0/best.safetensors"), reference)


def test_a_run_that_only_swaps_one_constant_answer_for_another_has_not_collapsed(monkeypatch):
    accuracies = iter([0.5, 0.67, 0.33])
    scored = lambda _: {"dev_accuracy": next(accuracies), "dev_loss": 1.0}  # noqa: E731
    monkeypatch.setattr(tracking, "_dev_scores", scored)
    assert train(epochs=2).runs["status"].tolist() == ["finished"]


def test_the_best_of_the_kept_epochs_is_not_called_the_best(collapsing, tmp_path):
    train(epochs=4, out=tmp_path)
    for name in "best", "checkpoints/epoch-0002":
        (tmp_path / f"seed-0/{name}.safetensors").unlink()
    with pytest.warns(gs.GatescopeWarning, match=r"1\.00 at epoch 2 .*--stop-at\.$"):
        train(epochs=6, out=tmp_path)
    assert_same_tensors(gs.load(tmp_path / "seed-0/best.safetensors"), collapsing[3])


def test_the_best_model_outlasts_an_interruption(collapsing, tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("gatescope.studies.run.Run.save_results", interrupted)
        train(checkpoint_every=10, out=tmp_path)
    with pytest.warns(gs.GatescopeWarning, match="fell from"):
        train(epochs=6, checkpoint_every=10, out=tmp_path)
    assert_same_tensors(gs.load(tmp_path / "seed-0/best.safetensors"), collapsing[2])
