"""Files from before 0.2.0 open and go on, and those of a newer version are refused."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
from places import ROOT

import gatescope as gs

RELEASED = ROOT / "tests/released"


@pytest.fixture
def version1(tmp_path):
    return Path(shutil.copytree(RELEASED / "version-1", tmp_path / "version-1"))


@pytest.mark.parametrize("kind", ["transformer", "lstm", "pbwm-like"])
def test_a_model_file_gives_the_answers_that_it_gave(kind, version1):
    gave = json.loads((version1 / "answers.json").read_text())
    model = gs.load(version1 / f"study/runs/{kind}/seed-0/model.safetensors")
    assert list(gs.predict(model, gave["sequences"])["logit_diff"]) == pytest.approx(
        gave[kind], abs=1e-5
    )


@pytest.mark.filterwarnings("ignore:.*was begun with")
@pytest.mark.parametrize("reports", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_study_and_its_run_folders_open_whole_and_go_on(reports, version1):
    saved = {path: path.read_bytes() for path in version1.glob("study/**/checkpoints/*")}
    if reports:
        assert "pbwm-like" in gs.report(version1 / "study").read_text("utf-8")
    file = version1 / "study.toml"
    file.write_text(file.read_text().replace("epochs = 1", "epochs = 2"))
    runs = gs.study(file, version1 / "study", workers=1, progress=False).tables["runs"]
    assert runs["epochs"].tolist() == [2, 2, 2]
    assert len(saved) == 6 and all(path.read_bytes() == data for path, data in saved.items())
    if reports:
        assert gs.report(version1 / "study/runs/transformer", progress=False).exists()


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*was begun with")
def test_a_stage_with_a_mix_opens_and_goes_on(tmp_path):
    folder = Path(shutil.copytree(RELEASED / "version-1-stages", tmp_path / "stages"))
    saved = {path: path.read_bytes() for path in folder.rglob("checkpoints/*")}
    assert gs.results(folder / "study").model(setting="three").task.registers == 3
    (file := folder / "study.toml").write_text(file.read_text() + "epochs = 2")
    runs = gs.study(file, folder / "study", workers=1, progress=False).tables["runs"]
    assert runs["epochs"].tolist() == [1, 2]
    assert len(saved) == 4 and all(path.read_bytes() == data for path, data in saved.items())


@pytest.mark.filterwarnings("ignore:.*was begun with")
@pytest.mark.parametrize(
    "line",
    [
        "train --out train --epochs 2 --d-model 4 --trials 3 --sequences 64 --track-pairs 8",
        pytest.param(
            "replicate --out quick --preset quick --seeds 0 --epochs 1", marks=pytest.mark.full
        ),
    ],
)
def test_a_folder_goes_on_under_the_command_that_began_it(line, version1, command, monkeypatch):
    monkeypatch.chdir(version1)
    folder = line.split()[2]
    saved = {path: path.read_bytes() for path in Path(folder).rglob("checkpoints/*")}
    done = command(*line.split(), "--json")
    assert done.code == 0, done.err
    (run,) = json.loads(done.out)["runs"]
    assert (run["status"], run["engine"], run["epochs"]) == ("finished", "tables", len(saved))
    assert saved and all(path.read_bytes() == data for path, data in saved.items())


@pytest.mark.parametrize(
    ("path", "opened"),
    [
        ("study.toml", "study"),
        ("study/runs/lstm/run.json", "study"),
        ("study/runs/lstm/seed-0/checkpoints/epoch-0001.safetensors", "study"),
        ("study/study.json", "study"),
        ("study/results.json", "study"),
        ("study/results.json", "report"),
        ("study/runs/lstm/seed-0/model.safetensors", "audit"),
    ],
)
def test_a_newer_version_is_refused_by_name(path, opened, version1, command, monkeypatch):
    monkeypatch.chdir(version1)
    if path.endswith(".safetensors"):
        with safetensors.safe_open(path, "pt") as file:
            metadata = {"format": file.metadata()["format"].replace("/1", "/2")}
        safetensors.torch.save_file(safetensors.torch.load(Path(path).read_bytes()), path, metadata)
    else:
        Path(path).write_text(Path(path).read_text().replace('/1"', '/2"'))
    before = Path(path).read_bytes()
    line = {"study": ["study.toml", "--out", "study"], "report": ["study"], "audit": [path]}
    done = command(opened, *line[opened])
    assert done.code == 2 and "/2', and this gatescope reads" in done.err
    assert Path(path).read_bytes() == before


def test_a_run_folders_newer_results_are_refused_by_name(version1):
    newer = version1 / "study/runs/lstm/results.json"
    newer.write_text('{"format": "gatescope-results/2"}')
    with pytest.raises(gs.GatescopeError, match="/2', and this gatescope reads"):
        gs.report(newer.parent)
