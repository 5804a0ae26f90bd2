"""docs/guides/recording.md: its examples run, and print what it says."""

import re

import pytest
from running_examples import PAGES, blocks, lines, replaced, run_line

PAGE = PAGES["recording"]
STEERING, DIRECTIONS, MATRICES = (text for kind, text in blocks(PAGE) if kind == "python")
SMALL = {
    "train": ["--epochs", 1, "--sequences", 64, "--track-pairs", 0],
    "subspace": ["--count", 12, "--steps", 0, "--dimensions", 1],
    **{name: ["--count", 40] for name in ("lesion", "decode")},
}


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("smaller", [SMALL, pytest.param({}, marks=pytest.mark.full)])
def test_its_commands_run(smaller, command, tmp_path, monkeypatch):
    for words in lines("".join(text for kind, text in blocks(PAGE) if kind == "sh")):
        run_line(words, smaller, command, monkeypatch)
    assert all((tmp_path / f"{n}.png").read_bytes()[1:4] == b"PNG" for n in ("traffic", "decoding"))
    assert "input to the keys" in (tmp_path / "subspace.svg").read_text("utf-8")


def test_it_quotes_what_steering_prints(capsys):
    exec(STEERING, {})
    finding = PAGE.read_text("utf-8").partition(STEERING)[2].partition("##")[0]
    printed, quoted = (re.findall(r"(\d+)%", each) for each in (capsys.readouterr().out, finding))
    assert list(map(int, printed)) == pytest.approx(list(map(int, quoted)), abs=1)


def test_a_direction_that_was_found_steers(capsys):
    exec(replaced(DIRECTIONS, {"subspace(model": "subspace(model, count=12, steps=0"}), {})
    assert float(capsys.readouterr().out) > 0.8


def test_rsatoolbox_reads_the_matrices():
    exec(MATRICES, names := {})
    assert names["rdms"].n_rdm == 2
