"""What users stored with 0.2.0 opens whole, goes on, and is still told from a mix-up.

The files are in tests/released/0.2.0/files, with the script that made them.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import scipy.io
from places import ROOT
from plain import assert_same_tensors

import gatescope as gs

FILES = ROOT / "tests/released/0.2.0/files"
ANSWERS = json.loads((FILES / "answers.json").read_text())
COMMANDS = json.loads((FILES / "commands.json").read_text())
OWN = {"task": "mine.py:LastLetter", "model": "mine.py:Sum"}
OWN_FILES = [path for path in ANSWERS if path.startswith(("own/", "models/own"))]

# They warn of the older version, and of test sequences that so short a task has shown before.
pytestmark = pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    return shutil.copytree(FILES, tmp_path_factory.mktemp("released") / "files")


@pytest.fixture(autouse=True)
def working_folder(untouched, monkeypatch):
    """Tests that only read share one copy of the files."""
    monkeypatch.chdir(untouched)


@pytest.fixture
def own_copy(working_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FILES, tmp_path / "files"))


def load(path):
    if path in OWN_FILES:
        return gs.load(path, {"name": OWN["task"]}, OWN["model"])
    return gs.load(path)


def results(folder):
    return gs.results(folder, **OWN if folder == "own" else {})


def run_again(folder, command, *more):
    return command(*COMMANDS[folder].split(), *more)


def contents(folder, pattern):
    found = {path: path.read_bytes() for path in Path(folder).rglob(pattern)}
    assert found
    return found


def edit(file, old, new):
    text = Path(file).read_text()
    assert text.count(old) == 1
    Path(file).write_text(text.replace(old, new))


def upgrade_study_file():
    """The changelog's step: `[start]` needs `layers`."""
    edit("study.toml", "start.model", 'start.layers = "none"\nstart.model')


def assert_answers_as(path, model):
    gave = ANSWERS[path]
    trials = model.split("test", 1)
    assert trials.text()[-1] == gave["sequence"]
    logit_diff = gs.predict(model, trials)["logit_diff"]
    assert logit_diff.tolist() == pytest.approx(gave["logit_diff"], abs=1e-5)


def assert_holds(table, stored, **tolerance):
    """Later versions may add columns to a table."""
    pd.testing.assert_frame_equal(table[stored.columns], stored, check_dtype=False, **tolerance)


def assert_within(stored, found):
    """Later versions may add keys, at any depth."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_within(value, found[key])
    else:
        assert found == stored


@pytest.mark.parametrize("path", ANSWERS)
def test_a_model_file_or_checkpoint_gives_the_answers_that_it_gave(path):
    assert_answers_as(path, load(path))


@pytest.mark.parametrize("path", ["train/seed-1/checkpoints/epoch-0002.safetensors", OWN_FILES[-1]])
def test_it_does_so_away_from_its_folder_and_when_saved_again(path, tmp_path):
    own = ({"name": OWN["task"]}, OWN["model"]) if path in OWN_FILES else ()
    gs.save(gs.load(shutil.copy(path, tmp_path), *own), tmp_path / "again")
    assert_answers_as(path, gs.load(tmp_path / "again", *own))


@pytest.mark.parametrize("folder", ["train", "own"])
def test_a_run_folder_gives_the_tables_and_models_that_it_gave(folder):
    before = contents(folder, "*.*")
    found = results(folder)
    for name in "runs", "curves":
        stored = pd.read_csv(f"{folder}-{name}.csv", dtype={"failure": object}).fillna(
            {"failure": ""}
        )
        assert_holds(found.tables[name], stored, atol=1e-5)
    assert_answers_as(f"{folder}/seed-0/model.safetensors", found.model(0))
    first = f"{folder}/seed-0/checkpoints/epoch-0000.safetensors"
    assert_answers_as(first, found.model(0, epoch=0))
    assert contents(folder, "*.*") == before


def test_a_study_gives_the_tables_and_models_that_it_gave():
    found, said = results("study"), json.loads(Path("study/results.json").read_text())
    assert {"audit", "norms", "norms_summary", "comparisons"} < set(said["tables"])
    # Comparisons are made again, since the changelog has them pair the seeds of stages.
    kept = ["setting", "versus", "table", "measure", "mean", "mean_versus", "value"]
    for name in said["tables"]:
        stored = pd.read_parquet(f"study/tables/{name}.parquet")
        assert_holds(found.tables[name], stored[kept] if name == "comparisons" else stored)
    assert found.analysed == said["analysed"] and found.versions == said["versions"]
    assert_within(said["settings"], found.settings)
    for setting in "two", "three":
        model = found.model(1, setting=setting)
        assert_answers_as(f"study/runs/{setting}/seed-1/model.safetensors", model)


@pytest.mark.parametrize(("folder", "epochs"), [("train", 4), ("own", 2)])
def test_a_run_folder_goes_on_under_the_command_that_began_it(folder, epochs, own_copy, command):
    saved, curves = contents(folder, "epoch-*"), results(folder).tables["curves"]
    for more in [], ["--epochs", epochs]:
        done = run_again(folder, command, "--json", *more)
        assert done.code == 0, done.err
    assert {run["epochs"] for run in json.loads(done.out)["runs"]} == {epochs}
    assert saved.items() < contents(folder, "epoch-*").items()
    longer = results(folder).tables["curves"]
    assert_holds(longer[longer["epoch"] < epochs].reset_index(), curves)


def test_a_study_goes_on_under_the_command_that_began_it(own_copy, command):
    saved, stored = contents("study", "epoch-*"), results("study").tables
    upgrade_study_file()
    edit("study.toml", 'after = "two"', 'after = "two"\nepochs = 2')
    done = run_again("study", command)
    assert done.code == 0, done.err
    assert saved.items() < contents("study", "epoch-*").items()
    tables = results("study").tables
    assert tables["runs"]["epochs"].tolist() == [1, 1, 2, 2]
    assert tables["curves"]["own_embedding"].notna().all()
    assert tables["audit"]["measure"].equals(stored["audit"]["measure"])
    for name in "norms", "norms_summary", "curves":
        assert_holds(*(each[name].query("setting == 'two'") for each in (tables, stored)))
    assert "norms" in Path("study/report.html").read_text("utf-8")


@pytest.mark.full
@pytest.mark.parametrize("folder", ["train", "study"])
def test_a_folders_report_is_drawn(folder, own_copy):
    assert "Reg2" in gs.report(folder, workers=1, progress=False).read_text("utf-8")


def test_a_lens_export_is_imported_and_may_be_repeated(own_copy, command):
    assert_answers_as("models/ordinary.safetensors", gs.from_lens("lens"))
    done = run_again("lens", command)
    assert done.code == 0, done.err
    stored, again = (
        safetensors.torch.load_file(each / "lens/model.safetensors") for each in (FILES, Path())
    )
    assert stored.keys() == again.keys() and all(stored[key].equal(again[key]) for key in stored)


def test_exported_activations_are_written_as_they_were(own_copy, command):
    """Only users' programs read these, so the format is kept by writing the same again."""
    done = run_again("activations", command)
    assert done.code == 0, done.err
    stored, again = FILES / "activations", Path("activations")
    assert_holds(*(pd.read_csv(each / "events.tsv", sep="\t") for each in (again, stored)))
    assert_within(
        *(json.loads((each / "activations.json").read_text()) for each in (stored, again))
    )
    matlab = scipy.io.loadmat(again / "activations.mat")
    for site, array in np.load(stored / "activations.npz").items():
        for written in np.load(again / "activations.npz")[site], matlab[site.replace(".", "_")]:
            np.testing.assert_allclose(written, array, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('if state == "A"', 'if state == "B"', "rules"),
        ('{"A": 1, "B": 1}', '{"A": 1, "B": 2}', "rules"),
        (".cumsum(1)", ".cumsum(1) * 1.1", "code"),
    ],
)
def test_edited_rules_or_model_code_are_refused(old, new, cause, own_copy, command):
    before = contents("own", "*.*")
    edit("mine.py", old, new)
    for path in OWN_FILES:
        with pytest.raises(gs.GatescopeError, match=cause):
            load(path)
    with pytest.raises(gs.GatescopeError, match=cause):
        results("own")
    done = run_again("own", command, "--epochs", 2)
    assert done.code == 2 and cause in done.err
    assert contents("own", "*.*") == before


def test_an_edit_that_changes_nothing_is_allowed(own_copy):
    edit("mine.py", 'if trial[0] in "AB":', 'if trial[0] in ("B", "A"):  # a letter')
    edit("mine.py", ".cumsum(1)", ".cumsum(dim=1)")
    assert_same_tensors(results("own").model(), load("own/seed-0/model.safetensors"))


def test_a_model_with_no_gates_trains_and_is_scored(own_copy, command):
    asked = "train", "--out", "new", "--task", OWN["task"], "--model", OWN["model"]
    assert command(*asked, "--sequences", 64, "--epochs", 1, "--workers", 1).code == 0
    model = gs.load("new/seed-0/model.safetensors", {"name": OWN["task"]}, OWN["model"])
    table = gs.audit(model, count=20)
    assert list(table.index) == ["accuracy"] and "no markers" in table.attrs["reason"]


def test_a_users_files_need_their_classes():
    for path in OWN_FILES:
        for given in {"task": {"name": OWN["task"]}}, {"model": OWN["model"]}:
            with pytest.raises(gs.GatescopeError, match=r"FILE\.py:CLASS"):
                gs.load(path, **given)


def test_an_edited_measure_is_refused(own_copy, command):
    saved = contents("study/runs", "*.*")
    upgrade_study_file()
    edit("mine.py", '["embed.W_E"].norm()', '["embed.W_E"].sum()')
    done = run_again("study", command)
    assert done.code == 2 and "code" in done.err
    assert contents("study/runs", "*.*") == saved


def test_another_start_or_mix_is_refused(own_copy, command):
    saved, model = contents("train", "*.*"), load("study/runs/two/seed-0/model.safetensors")
    done = command(*COMMANDS["train"].replace("0.25", "0.5").split())
    assert done.code == 2 and "mix" in done.err
    gs.save(model, "other")
    Path("other").replace("models/plain.safetensors")
    done = run_again("train", command, "--data-seed", 1)
    assert done.code == 2 and "start" in done.err
    assert contents("train", "*.*") == saved


@pytest.mark.parametrize(
    ("source", "seed"),
    [
        ("train/seed-0", "train/seed-1"),
        ("study/runs/three/seed-1", "train/seed-1"),
        ("study/runs/two/seed-1", "study/runs/three/seed-1"),
        ("study/runs/three/seed-0", "study/runs/three/seed-1"),
    ],
)
def test_a_seed_of_another_run_is_refused(source, seed, own_copy, command):
    shutil.rmtree(seed)
    shutil.copytree(source, seed)
    upgrade_study_file()
    folder, saved = Path(seed).parts[0], contents(seed, "*.*")
    with pytest.raises(gs.GatescopeError, match="another run"):
        results(folder).model(1, setting="three" if folder == "study" else "main")
    done = run_again(folder, command)
    assert done.code == 2 and "another run" in done.err
    assert contents(seed, "*.*") == saved
