"""The manual's examples run, with less training. Pages with a test of their own are run there."""

import re
from pathlib import Path

import nbclient
import nbformat
import pandas as pd
import pytest
from places import ROOT
from running_examples import PAGES, blocks, lines, run_line
from shrinking import shrink_studies

import gatescope as gs
from doctools import collect
from gatescope.store.results import read_results
from gatescope.studies.study_file import preset_path

STUDY_FILES = [
    *sorted(ROOT.glob("studies/*.toml")),
    *map(preset_path, ["paper", "contrast", "pool", "full", "short"]),
]
RUN_IN = {
    "behaviour": "test_behaviour",
    "clusters": "test_cluster",
    "fitting": "test_fit_use",
    "interventions": "test_interventions",
    "language-models": "test_pretrained",
    "likeness": "test_likeness_use",
    "own-analysis": "test_own_analysis",
    "own-model": "test_wrap_page",
    "own-task": "test_own_task",
    "people": "test_people_page",
    "performance": "test_benchmarks",
    "README": "test_readme",
    "recording": "test_recording_page",
    "studies": "test_results",
    "transformer-lens": "test_exchange",
}
# Slow, and test_studies.py and the page `studies` run their commands too.
ONLY_STUDIES = "other-networks", "replication", "why-seeds-gate"
SMALLER = {
    "train": ["--seeds", 0, "--epochs", 1, "--sequences", 64, "--trials", 3],
    "replicate": ["--workers", 1],
    "study": ["--workers", 1],
    **{
        name: ["--count", 12]
        for name in ("audit", "generalise", "circuit", "mechanism", "calibrate")
    },
}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.full] * (page in ONLY_STUDIES))
        for page in PAGES
        if page not in RUN_IN and blocks(PAGES[page])
    ],
)
def test_a_pages_examples_run(page, command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "studies").symlink_to(ROOT / "studies")
    (tmp_path / "results").symlink_to(ROOT / "results")
    for kind, block in blocks(PAGES[page]):
        if kind == "python":
            exec(block.replace("epochs=2", "epochs=1, sequences=64"), {})
            assert capsys.readouterr().out
        elif kind == "toml":
            text = block.replace("0-7", "0").replace("epochs = 30", "epochs = 1")
            Path("curriculum.toml").write_text(text + "[training]\nsequences = 64")
        else:
            for words in lines(block):
                if words[1] == "replicate" or any(word.startswith("studies/") for word in words):
                    analysis = "solution_kind" if page == "why-seeds-gate" else "audit"
                    shrink_studies(monkeypatch, epochs=0, analyses=[analysis])
                if words[0] == "python":
                    collect_studies(" ".join(words), monkeypatch)
                else:
                    run_line(words, SMALLER, command, monkeypatch)
    if page == "training":
        runs = gs.results("runs/curriculum").tables["runs"]
        assert runs["setting"].tolist() == ["two", "more,registers=3", "more,registers=4"]


def collect_studies(line, monkeypatch):
    assert line.startswith("python -m doctools --collect ")
    monkeypatch.setattr(collect, "RESULTS", Path("collected"))
    monkeypatch.setattr(collect, "SHIPPED", Path())
    for study, folder in re.findall(r"--collect (\S+) (\S+)", line):
        collect.collect(study, Path(folder))
        if study == "atlas":
            assert pd.read_parquet("collected/atlas/seeds.parquet")["seed"].tolist() == [0]
            continue
        runs = read_results(Path("collected", study)).tables["runs"]
        assert runs["seed"].tolist() == [0] * runs["setting"].nunique() != []
    assert "paper " not in line or gs.load("reference.safetensors").heads()


@pytest.mark.full
@pytest.mark.parametrize("file", STUDY_FILES, ids=lambda path: path.stem)
def test_every_committed_study_runs_with_all_its_analyses(file, tmp_path, monkeypatch):
    shrink_studies(monkeypatch)
    tables = gs.study(file, tmp_path, workers=1, progress=False).tables
    runs = tables["runs"]
    assert "failed" not in set(tables.get("unmeasured", {"outcome": ()})["outcome"])
    assert (runs["failure"] == "").all() and runs["accuracy"].notna().all()
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize("page", RUN_IN)
def test_the_other_pages_have_their_tests(page):
    test = next(ROOT.glob(f"tests/**/{RUN_IN[page]}.py")).read_text("utf-8")
    assert blocks(PAGES[page]) and f"{page}.md" in test


SHORTER_TUTORIAL = {
    "epochs=6": "epochs=1, sequences=512",
    "sample(200": "sample(20",
    "gs.audit(model)": "gs.audit(model, count=50)",
    "32_000": "64",
    "count=300": "count=12",
    "0-2": "0-1",
    "50_000": "64",
}


@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.full)])
def test_the_tutorial_runs_and_draws(whole, tmp_path):
    text = (ROOT / "examples/tutorial.ipynb").read_text("utf-8")
    for long, short in ({} if whole else SHORTER_TUTORIAL).items():
        assert text.count(long) == 1
        text = text.replace(long, short)
    notebook = nbformat.reads(text, as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    shown = [
        each.data for cell in notebook.cells for each in cell.get("outputs", []) if "data" in each
    ]
    assert sum("image/png" in each for each in shown) == 1
    transformer, gru = (
        html for each in shown if "Verdict: " in (html := each.get("text/html", ""))
    )
    assert ("inconclusive" not in transformer) == ("gru.update_gate" in gru) == whole
    assert "accuracy, delay 7" in shown[-1]["text/plain"]
