"""What `replicate` says to run next."""

import html
import json
import re
import shlex

import pytest

from gatescope.settings import parse_seeds, seeds_text
from gatescope.store.results import read_results
from gatescope.studies import study_file
from gatescope.studies.advice import advise


@pytest.fixture
def tiny_presets(tmp_path, monkeypatch):
    (presets := tmp_path / "presets").mkdir()
    for name, pool in ("quick", 0), ("pool-quick", 8):
        (presets / f"{name}.toml").write_text(
            f'seeds = "0-1"\nepochs = 1\nanalyses = ["claims"]\nengine = "autograd"\n'
            f"task.pool = {pool}\nmodel.d_model = 8\ntraining.sequences = 64\ntracking.pairs = 8"
        )
    monkeypatch.setattr(study_file, "_PRESETS", presets)
    monkeypatch.chdir(tmp_path)


def test_with_no_perfect_seed_the_reports_command_adds_seeds(tiny_presets, command, tmp_path):
    given = "--preset pool-quick --seeds 3 --epochs 0 --trials 3 --set hide_answers=true"
    folder = tmp_path / "my <runs>"
    done = command("replicate", *given.split(), "--out", folder.name, "--workers", 1)
    page = (folder / "report.html").read_text("utf-8")
    ((text, line),) = re.findall(r'<p class="advice">(.*) <code>([^<]*)</code>', page)
    assert "a setting here has 0" in text and html.unescape(line) in done.out
    (saved,) = folder.rglob("epoch-*")
    before = saved.stat().st_mtime_ns

    _, *arguments = shlex.split(html.unescape(line))
    found = json.loads(command(*arguments, "--workers", 1, "--json").out)
    assert [(run["seed"], run["epochs"]) for run in found["runs"]] == [(3, 0), (4, 0)]
    assert saved.stat().st_mtime_ns == before
    assert " --seeds 3-6 " in found["advice"][0]["command"]

    results = read_results(folder)
    results.tables["seeds"] = results.tables["seeds"].iloc[[0] * 5].assign(perfect=True)
    assert advise(results, folder) == []


@pytest.mark.parametrize("name", ["paper", "contrast"])
def test_more_seeds_avoid_the_search(name, request):
    folder = request.config.rootpath / "results" / name
    results = read_results(folder)
    assert advise(results, folder) == []

    results.tables["seeds"]["perfect"] = results.tables["seeds"].index < 4
    searched = parse_seeds(results.study["search"]["seeds"])
    results.study["seeds"] = [searched[0] - 1]
    (more,) = advise(results, folder)
    assert f"study.json --seeds {searched[0] - 1},{searched[-1] + 1} --out" in more.command


def test_seeds_are_written_as_they_are_read():
    assert seeds_text([7, 0, 1, 2, 9, 10]) == "0-2,7,9-10"
    assert seeds_text([5]) == "5"
