"""README.md: its examples run, and its picture is what its command draws."""

import re
import subprocess
import sys

import made_up
import pytest
import torch
from places import ROOT
from running_examples import PAGES, blocks, lines, replaced, run_line
from wrappable import Net

README = PAGES["README"]


def test_its_examples_run(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    made_up.people(4, 2, 60).to_csv("data.csv")
    commands, *things = blocks(README)
    assert [len(text.splitlines()) for _, text in (commands, *things)] == [2, 3, 3, 3]
    (_, wrap), (_, fork), (_, fit) = things
    net = Net(lambda n, x: n.rnn(x)[0], rnn=torch.nn.GRU(8, 8, batch_first=True))
    smaller = {"epochs=6": "epochs=1, sequences=202, batch_size=2, d_model=8, track_pairs=0"}
    code = replaced(wrap + fork, smaller | {").conclusion": ", count=12).conclusion"})
    exec(code, {"net": net})
    assert capsys.readouterr().out.count("cannot do the task") == 2
    fewer = {"fit": ["--steps", 1], "audit": ["--count", 12], "costs": ["--count", 20]}
    for words in lines(commands[1] + fit):
        run_line(words, fewer, command, monkeypatch)


@pytest.mark.full
def test_its_picture_is_drawn_by_its_command(tmp_path):
    (script,) = re.findall(r"Drawn by `python (\S+)`", README.read_text("utf-8"))
    subprocess.run([sys.executable, ROOT / script], cwd=tmp_path, check=True)
    drawn = re.findall(r"<!-- (\d+%|same|diff) -->", (tmp_path / "gates.svg").read_text("utf-8"))
    committed = (ROOT / "docs/figures/gates.svg").read_text("utf-8")
    assert drawn == re.findall(r">(\d+%|same|diff)</text>", committed)
    assert drawn[-3:] == ["same", "diff", "diff"]
