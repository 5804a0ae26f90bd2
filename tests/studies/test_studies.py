import json
import os
import signal
import time
from functools import partial

import pandas as pd
import pytest
from plain import assert_same_tensors

import gatescope as gs
from gatescope.analysis.generalisation import retest
from gatescope.api import studies
from gatescope.findings import analyses
from gatescope.paper.claims import CLAIMS
from gatescope.paper.readings import READINGS
from gatescope.store.results import read_results
from gatescope.studies.search import choose_setting
from gatescope.studies.study_file import preset_names, preset_path, read_study
from gatescope.workers.local import Workers

BASE = """
seeds = "0-1"
epochs = 1
analyses = []
task.trials = 3
model.d_model = 8
training.sequences = 128
training.batch_size = 32
tracking.pairs = 16
"""


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "study.toml").write_text(text)
        return tmp_path / "study.toml"

    return write


@pytest.fixture
def run(write, tmp_path, monkeypatch):
    monkeypatch.setattr(studies, "write_report", lambda *_: None)  # it has tests of its own
    return lambda text, out="out": gs.study(write(text), tmp_path / out, workers=1, progress=False)


def test_lists_make_a_grid_within_each_named_setting(write):
    named = '[[setting]]\nname = "a"\n[[setting]]\nname = "b"\ntask.symbols = [4, 6]\n'
    settings = read_study(write(f"{BASE}training.lr = [0.1, 0.2]\n{named}")).settings
    assert {label: (s.training.lr, s.task.symbols) for label, s in settings.items()} == {
        "a,lr=0.1": (0.1, 3),
        "a,lr=0.2": (0.2, 3),
        "b,lr=0.1,symbols=4": (0.1, 4),
        "b,lr=0.1,symbols=6": (0.1, 6),
        "b,lr=0.2,symbols=4": (0.2, 4),
        "b,lr=0.2,symbols=6": (0.2, 6),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE.replace("epochs", "epocs"), "unknown key 'epocs': did you mean 'epochs'"),
        (BASE + "model.haeds = 2", "did you mean 'heads'"),
        (BASE + "tracking.per_epok = 2", "did you mean 'per_epoch'"),
        (BASE + "[search]\nseeds = 9\nepochs = 1\nlik = 1", "did you mean 'like'"),
        (BASE + '[[setting]]\nname = "a"\nmodle.heads = 1', "did you mean 'model'"),
        (BASE.replace("[]", '["audits"]'), "did you mean 'audit'"),
        (BASE.replace("epochs = 1", ""), "'epochs' is missing"),
        (BASE.replace("epochs = 1", 'epochs = "many"'), "epochs is 'many'"),
        (BASE.replace('"0-1"', "[1.5]"), "a seed must be"),
        (BASE + "training.lr = [0.1, -1]", "lr must be a number above 0, not -1"),
        (BASE + "training.lr = []", "empty list"),
        (BASE + "training.lr = [0.1, 0.1]", "occurs twice"),
        (BASE + '[[setting]]\nname = "../up"', "can't name a setting's folder"),
        (BASE + "[search]\nseeds = 1\nepochs = 1", "seed 1 is in the search too"),
        (BASE + 'format = "gatescope-study/2"', "upgrade"),
        (BASE + 'engine = "tables"\nmodel.layers = [2, 3]', "two-layer"),
        (
            BASE + f"task.symbols = {[*range(2, 99)]}\nmodel.heads = {[*range(99)]}",
            "more than 1,000",
        ),
        (BASE + "= 3", "not valid TOML.*line 10"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_written(run, tmp_path, text, message):
    with pytest.raises(gs.GatescopeError, match=message):
        run(text)
    assert not (tmp_path / "out").exists()


def test_the_presets_are_valid_and_of_the_stated_size():
    presets = {name: read_study(preset_path(name)) for name in preset_names()}
    assert len({study.name for study in presets.values()}) == 7  # `advise` tells them apart
    sizes = {"quick": 6, "pool-quick": 10, "short": 16, "full": 50}
    for name, study in presets.items():
        assert {setting.training.sequences for setting in study.settings.values()} == {100_000}
        pool = 50 * ("pool" in name or name == "full")
        assert {each.task.pool for each in study.settings.values()} == {pool}
        assert len(study.seeds) == sizes.get(name, 20)
        if len(study.seeds) >= 20:
            assert {(each.epochs, each.stop_at) for each in study.endings.values()} == {(60, None)}
    for name in "short", "full":
        codes = {label: s.architecture.positions for label, s in presets[name].settings.items()}
        assert codes == {"sinusoidal": "sinusoidal", "learned": "learned"}
    fresh = [seed for name in presets if "quick" not in name for seed in presets[name].seeds]
    assert len(fresh) == len(set(fresh))


def checkpoints(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("epoch-*")}


def test_adding_seeds_epochs_and_values_trains_only_what_is_new(run, tmp_path):
    run(BASE + "training.lr = [0.01]")
    before = checkpoints(tmp_path)
    larger = BASE.replace("0-1", "0-2").replace("epochs = 1", "epochs = 2")
    larger += "training.lr = [0.01, 0.02]"
    extended = run(larger)
    after = checkpoints(tmp_path)
    assert (len(before), len(after)) == (2 * 2, 2 * 3 * 3)
    assert before.items() <= after.items()
    for name, table in run(larger, out="whole").tables.items():
        pd.testing.assert_frame_equal(table, extended.tables[name])
    model = "runs/lr=0.01/seed-1/model.safetensors"
    assert_same_tensors(*(gs.load(tmp_path / out / model) for out in ("out", "whole")))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("training.lr = 0.5", "training.lr = 0.01, not 0.5"),
        ("model.heads = [1]", "setting 'main'"),
    ],
)
def test_another_study_is_never_mixed_into_a_folder(run, tmp_path, change, message):
    run(BASE)
    before = (tmp_path / "out/study.json").read_text()
    with pytest.raises(gs.GatescopeError, match=message):
        run(BASE + change)
    assert (tmp_path / "out/study.json").read_text() == before


def test_outdated_results_are_set_aside_and_a_users_own_files_stay(write, tmp_path):
    out = tmp_path / "out"
    gs.study(write(BASE.replace("[]", '["claims"]').replace("0-1", "0")), out, progress=False)
    outdated = [
        out / name for name in ("claims.json", "tables/evidence.csv", "figures/figure3.svg")
    ]
    own = [out / "tables/mine.csv", out / "figures/mine.svg"]
    assert all(path.exists() for path in outdated)
    for path in own:
        path.touch()
    gs.study(write(BASE.replace("epochs = 1", "epochs = 2")), out, workers=1, progress=False)
    assert [path for path in outdated + own if path.exists()] == own
    assert all((out / "tables/earlier" / path.name).exists() for path in outdated[:2])

    (out / "study.json").write_text('{"epochs": 9}')
    with pytest.warns(gs.GatescopeWarning, match="has not finished"):
        gs.report(out)


def test_a_failing_setting_loses_no_other(run):
    results = run(BASE.replace("[]", '["claims"]') + "training.lr = [1e30, 0.01]")
    assert results.tables["runs"]["status"].tolist() == ["failed"] * 2 + ["finished"] * 2
    assert list(results.analysed) == ["lr=0.01"]
    assert len(results.claims) == len(CLAIMS)


def test_every_analysis_gives_tidy_tables_that_load_again(run, tmp_path, monkeypatch):
    monkeypatch.setattr(gs.Subject, "split", lambda model, *_: model.task.sample(40))
    results = run(BASE.replace("[]", json.dumps(list(analyses.ANALYSES))))
    assert set(results.tables["verdicts"]["reading"]) == set(READINGS)
    assert set(results.tables["runs"]["status"]) == {"finished"}
    assert set(results.tables["unmeasured"]["analysis"]) == {"retest"}
    # These need perfect seeds, a search or a second setting.
    assert analyses.DRAWN - set(results.tables) == {
        "scores",
        "retest",
        "predictors",
        "search",
        "comparisons",
    }
    for analysis in set(analyses.ANALYSES) - {"retest"}:
        assert set(results.tables[results.made_by[analysis][0]]["seed"]) == {0, 1}
    loaded = read_results(tmp_path / "out")
    for name, table in results.tables.items():
        path = tmp_path / "out/tables" / name
        assert (
            pd.read_csv(path.with_suffix(".csv")).shape == loaded.tables[name].shape == table.shape
        )
        saved = pd.read_parquet(path.with_suffix(".parquet")).attrs
        assert saved["versions"]["gatescope"] == gs.__version__
        assert saved["settings"]["main"]["model"]["d_model"] == 8
    claims = json.loads((tmp_path / "out/claims.json").read_text())
    assert [claim["id"] for claim in claims] == [claim.id for claim in CLAIMS]
    for claim in claims:
        assert claim.keys() >= {"id", "paper", "measured", "rule", "verdict"}
        assert bool(claim["reason"]) == (claim["verdict"] == "untestable")


def test_only_perfect_seeds_are_retested_and_on_fresh_sequences(reference, monkeypatch):
    monkeypatch.setattr(retest, "RETEST_SEQUENCES", 300)
    analysis = analyses.ANALYSES["retest"]
    assert analysis.refuses(reference) is None
    assert analysis.measure(gs.FinishedRun(reference, None, 0))["n"][0] == 3000
    seen = reference.split("test").text() + reference.split("train", 9999).text()
    assert not set(retest._fresh(reference.task, reference.splits, 300).text()) & set(seen)
    assert "100%" in analysis.refuses(reference.untrained())


def test_a_search_trains_the_main_seeds_in_one_setting(run, tmp_path):
    results = run(BASE + "training.lr = [1e-6, 0.03, 1e30]\n[search]\nseeds = 9\nepochs = 3")
    search = results.tables["search"].set_index("setting")
    best = search["dev_accuracy"].idxmax()
    assert list(search.index[search["chosen"]]) == [best]
    assert search["status"].tolist() == ["finished", "finished", "failed"]
    assert not {"accuracy", "input_gating"} & set(results.tables["search"])
    assert [path.parent.name for path in tmp_path.glob("out/runs/*/seed-0")] == [best]


def test_a_search_can_look_for_a_spread_of_accuracies():
    accuracies = {"perfect": [1, 1], "even": [0.98, 0.98], "spread": [0.96, 0.995]}
    search = pd.DataFrame(
        {"setting": name, "dev_accuracy": value, "dev_loss": 0, "failure": ""}
        for name, values in accuracies.items()
        for value in values
    )
    assert choose_setting(search, None) == "perfect"
    assert choose_setting(search, (0.98, 0.02)) == "spread"


def test_a_dry_run_writes_nothing_and_counts_what_is_left(run, write, tmp_path, command):
    longer = BASE.replace("epochs = 1", "epochs = 5")
    planned = json.loads(command("study", write(longer), "--dry-run", "--json").out)
    assert (planned["runs"], planned["epochs"]) == (2, 10)
    assert planned["seconds"] > 0
    assert [path.name for path in tmp_path.iterdir()] == ["study.toml"]
    run(BASE)
    assert gs.estimate(write(longer), tmp_path / "out")["epochs"].sum() == 8
    run(longer)
    used = sum(path.stat().st_size for path in checkpoints(tmp_path))
    assert planned["megabytes"] * 1e6 == pytest.approx(used, rel=0.3)


def test_a_call_whose_worker_is_killed_is_made_again(tmp_path):
    def die_once(flag):
        if not flag.exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "survived"

    with Workers(2) as workers:
        workers.submit("killed", partial(die_once, tmp_path / "flag"))
        workers.submit("raises", partial(int, "x"))
        results = dict(workers.results())
    assert results["killed"] == "survived"
    assert isinstance(results["raises"], ValueError)


def test_a_call_that_always_kills_its_worker_fails_alone(monkeypatch):
    monkeypatch.setattr("gatescope.workers.children._ATTEMPTS", 2)
    with Workers(2) as workers:
        workers.submit("innocent", partial(time.sleep, 2))
        workers.submit("guilty", partial(os._exit, 1))
        results = dict(workers.results())
    assert results["innocent"] is None and "kept dying" in str(results["guilty"])


def test_replicate_writes_the_report_and_the_claims(command, tmp_path):
    tiny = ["--seeds", "0", "--epochs", 1, "--trials", 2, "--workers", 1]
    done = command("replicate", "--out", tmp_path, *tiny)
    assert done.code == 0
    page = (tmp_path / "report.html").read_text()
    assert all(claim.id in done.out and claim.id in page for claim in CLAIMS)
    (tmp_path / "report.html").unlink()
    command("report", tmp_path)
    assert (tmp_path / "report.html").read_text() == page


@pytest.mark.parametrize(
    "name", ["study.json", "results.json", "claims.json", "report.html", "figures/task.svg"]
)
def test_a_users_own_files_are_never_overwritten(name, run, tmp_path):
    own = tmp_path / "out" / name
    own.parent.mkdir(parents=True)
    own.write_text("{}")
    for begin in lambda: run(BASE), lambda: gs.train(out=tmp_path / "out", epochs=0):
        with pytest.raises(gs.GatescopeError, match=r"use another|is not a gatescope-study"):
            begin()
    assert own.read_text() == "{}" and not list(tmp_path.rglob("seed-*"))


@pytest.mark.parametrize(
    ("key", "said"), [("d_model", "give d_model to the model itself"), ("heads", "unknown setting")]
)
def test_only_a_setting_that_the_model_has_is_sent_to_it(key, said):
    with pytest.raises(gs.GatescopeError, match=said):
        gs.train(model=gs.LSTM(), **{key: 2})
