"""Shaded sequences in a terminal, and results in a notebook."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib.colors import to_rgb
from plain import FIGURE3, FIGURE3_B, TINY
from rich.text import Text

import gatescope as gs
from gatescope.reports.display.notebook import training_html
from gatescope.reports.display.sequences import shade
from gatescope.reports.figures.style import PURPLES

PATCH = ["patch", "reference", "--clean", FIGURE3, "--corrupt", FIGURE3_B, "--from", "L0"]


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    settings = {"FORCE_COLOR": "1", "COLORTERM": "truecolor", "TERM": "xterm", "COLUMNS": "120"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


def in_notebook(result):
    return DisplayFormatter().format(result)[0]["text/html"]


def grounds(run):
    return [shade(x)[1] for x in np.mean([run["attention"][h] for h in ("L1H0", "L1H1")], axis=0)]


def printed_grounds(out):
    found = re.findall(r"48;2;(\d+);(\d+);(\d+)m", out)
    return ["#" + bytes(map(int, colour)).hex() for colour in found]


def test_the_shades_are_the_figures():
    for share in np.linspace(0, 1, 11):
        assert to_rgb(shade(share)[1]) == pytest.approx(PURPLES(share)[:3], abs=0.01)


def test_a_terminal_gets_attention_shaded_on_the_tokens(command, terminal, tmp_path):
    line = [*PATCH, "--to", "L1.k", "--at", "stored"]
    runs, out = json.loads(command(*line, "--json").out), command(*line).out
    assert printed_grounds(out) == [each for run in runs.values() for each in grounds(run)]
    text = "".join(Text.from_ansi(out).plain.split())
    assert "*ignore*Reg1" in text
    assert "[store][Reg1][Sym1][diff]" in text
    (tmp_path / "in").write_text(f"store Reg0 Sym0\n{FIGURE3}")
    out = command("predict", "reference", tmp_path / "in").out
    assert printed_grounds(out)[3:] == grounds(runs["clean"])
    assert "(no right answer)" in out


def test_a_pipe_gets_a_plain_table(command, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    out = command(*PATCH, "--to", "L1.k").out
    assert "\x1b" not in out
    assert "logit diff" in out.splitlines()[0]


def test_a_receiver_with_places_of_its_own(command):
    own, shared = (
        command(*PATCH, *line, "--json").out
        for line in (["--to", "L1.k@8-11"], ["--to", "L1.k", "--at", "stored"])
    )
    assert own == shared
    done = command(*PATCH, "--to", "L1.k@8", "--to", "L1H0.k@9")
    assert (done.code, "L1H0.k is given twice" in done.err) == (2, True)


def test_tables_draw_themselves_and_stay_plain_dataframes(reference):
    pairs = reference.task.pair(FIGURE3, FIGURE3_B)
    patched = gs.patch(reference, pairs, "L0", "L1.k", "stored", attention=True)
    runs = [
        {"attention": patched[f"{run}_attention"][0]} for run in ("clean", "corrupt", "patched")
    ]
    for table, expected in (patched, runs), (gs.predict(reference, FIGURE3), runs[:1]):
        found = re.findall(r"background-color: (#\w+)", in_notebook(table))
        assert found == [each for run in expected for each in grounds(run)]
        assert type(table) is pd.DataFrame
        assert "Shades" not in in_notebook(pickle.loads(pickle.dumps(table)))
        assert "Shades" not in in_notebook(table.head())
        table["mine"] = 1
        assert "Shades" not in in_notebook(table)


def test_an_audit_draws_its_bars(reference):
    table = gs.audit(reference, count=20)
    assert f"Verdict: {table['verdict'].iloc[0]}" in in_notebook(table)
    widths = re.findall(r"width:([\d.]+)%;background", in_notebook(table))
    better = table[["value", "whole"]].max(axis=1)
    assert list(map(float, widths)) == pytest.approx(list(100 * better), abs=0.06)


def test_training_draws_its_curves():
    trained = gs.train(gs.ReferenceBack(trials=3), epochs=1, engine="autograd", workers=1, **TINY)
    assert "data:image/png" in training_html(trained.runs, trained.curves)
