"""Likeness as a lab uses it: its files and models, the command, the tables, and mistakes."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import made_up
import pandas as pd
import pytest
from made_up import network, with_times_of
from places import ROOT

import gatescope as gs

PAGE = ROOT / "docs/guides/likeness.md"
LSTM = network(gs.LSTM())
PEOPLE = with_times_of(LSTM, made_up.people(4, 2, 50))
STUDY = """
seeds = "0-1"
epochs = 3
analyses = []
task = { registers = 1, symbols = 2, trials = 4, hide_answers = true }
training.sequences = 32
tracking = { per_epoch = 1, pairs = 0 }
[[setting]]
name = "cells"
model.kind = "lstm"
[[setting]]
name = "heads"
"""


@pytest.fixture(scope="module")
def clean():
    return gs.likeness(LSTM, PEOPLE)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (PEOPLE.sort_values("participant", ascending=False, kind="stable"), {}),
        (PEOPLE.replace({"symbol": {"X": "-", "O": "face 2.png"}}), {}),
        (PEOPLE.assign(symbol=PEOPLE["symbol"] + PEOPLE["block"].map(str)), {}),
        (PEOPLE.assign(rt=PEOPLE["rt"] / 1000).rename(columns={"symbol": "Letter"}), {}),
        (PEOPLE.assign(stimulus="<p>", s=PEOPLE["symbol"]), {"columns": {"symbol": "s"}}),
        (pd.concat([PEOPLE, PEOPLE.assign(block=9)]), {"skip": {"block": 9}}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_labs_own_file_gives_a_clean_ones_result(table, options, clean):
    found = gs.likeness(LSTM, table.sort_values("block", kind="stable"), **options)
    pd.testing.assert_frame_equal(found.table, clean.table, atol=1e-5)


def test_the_command_takes_many_files_and_saves_its_tables(command, tmp_path, monkeypatch, clean):
    monkeypatch.chdir(tmp_path)
    gs.save(LSTM, "=a$_$.safetensors")
    files = [f"{name}.csv" for name in PEOPLE["participant"].unique()]
    for name, rows in PEOPLE.groupby("participant"):
        rows.assign(participant=f"+{name}").to_csv(f"{name}.csv")
    line = "likeness", "=a$_$.safetensors", "--people", *files, "--out", "out"
    rows = json.loads(command(*line, "--plot", "a.svg", "--json").out)
    assert list(rows[0])[:6] == ["model", "measure", "value", "low", "high", "ceiling"]
    assert [row["value"] for row in rows] == pytest.approx(list(clean.table["value"]))
    assert ">=a$_$.safetensors<" in Path("a.svg").read_text("utf-8")
    assert pd.read_csv("out/likeness.csv")["model"][0] == "'=a$_$.safetensors"
    hssm = pd.read_csv("out/hssm-margins.csv")
    assert len(hssm) == clean.trials and hssm["margin_a_safetensors"].std() == pytest.approx(
        1, 0.01
    )
    printed = command("likeness", "--people", *files, "=a$_$.safetensors").out
    assert re.search(rf"^=a\$_\$.safetensors +{clean.table['value'][0]:.3f} ", printed, re.M)
    files[0] = "out/seeds.csv"
    assert "one of the files to score" in command(*line[:3], *files, *line[-2:]).err


def test_trials_are_exported_as_hssm_reads_them():
    table = PEOPLE.assign(rt=PEOPLE["rt"].mask(PEOPLE.index == 5))
    found, kept = gs.behaviour(table).hssm, table[table["rt"].notna() & (table["trial"] > 0)]
    assert list(found["rt"]) == pytest.approx(list(kept["rt"] / 1000))
    assert list(found["response"]) == list(2 * kept["correct"] - 1)
    assert list(found["participant_id"]) == list(kept["participant"])


@pytest.mark.full
def test_a_study_file_is_run_and_its_seeds_are_scored_through_training(tmp_path):
    (tmp_path / "a.toml").write_text(STUDY)
    found = gs.likeness(
        tmp_path / "a.toml", PEOPLE, out=tmp_path, workers=1, plot=tmp_path / "a.svg"
    )
    labels = [f"{name}, epoch {epoch}" for name in ("cells", "heads") for epoch in range(4)]
    assert list(found.models["model"]) == labels
    assert list(found.models["kind"][:2]) == ["untrained", "model"]
    assert "epochs of training" in (tmp_path / "a.svg").read_text("utf-8")
    results = gs.results(tmp_path / "study")
    each = gs.likeness([results.model(seed, 2, "heads") for seed in (0, 1)], PEOPLE).seeds[:2]
    rows = found.seeds[found.seeds["model"] == "heads, epoch 2"]
    assert list(rows["errors"]) == pytest.approx(list(each["errors"]))
    mean = found.table.set_index(["model", "measure"]).loc[("heads, epoch 2", "errors"), "value"]
    assert mean == pytest.approx(each["errors"].mean())

    runs = results.tables["runs"]
    runs.loc[0, "failure"], runs.loc[2, "epochs"] = "it diverged", 1
    with pytest.warns(gs.GatescopeWarning, match="cells: the failed seeds, 0, are left out"):
        uneven = gs.likeness(results, PEOPLE, epochs=2).seeds.set_index(["model", "seed"])
    assert len(uneven) == 3
    sooner = found.seeds.set_index(["model", "seed"]).loc["heads, epoch 1", 0]
    assert uneven.loc["heads, epoch 2", 0].equals(sooner)
    with pytest.raises(gs.GatescopeError, match="no epoch 4: training ended at epoch 3"):
        gs.likeness(tmp_path / "study", PEOPLE, epochs=[1, 4])


@pytest.mark.parametrize(
    ("models", "table", "options", "message"),
    [
        (LSTM, PEOPLE.drop(columns="symbol"), {}, "--column symbol=NAME"),
        (LSTM, PEOPLE.assign(symbol="X"), {}, "line 4: the right answer is given as"),
        (LSTM, made_up.people(symbols="XOZ"), {}, "lstm: .* has 3 symbols, and the model knows 2"),
        (LSTM, made_up.people(registers="ab"), {}, "Train one with --registers 2"),
        (LSTM, made_up.people(2), {}, "it takes 3 people"),
        (LSTM, made_up.people(trials=3), {}, "none of the 36 trials can be scored"),
        (LSTM, PEOPLE.assign(rt=PEOPLE["rt"].mask(PEOPLE.index == 9, 99999)), {}, "no_rt=99999"),
        (LSTM, PEOPLE.assign(correct=1 - PEOPLE["correct"]), {}, "most answers are errors"),
        (LSTM, PEOPLE, {"history": 1}, "history must be"),
        (LSTM, PEOPLE, {"epochs": [1]}, "epochs are for a folder"),
        (LSTM, PEOPLE, {"min_tr": 100}, "min_rt"),
        (LSTM, PEOPLE, {"plot": "a.jpg"}, "cannot draw"),
        (network(gs.LSTM(), symbols=3, held_out_pairs=1), PEOPLE, {}, "kept some symbols apart"),
        ([LSTM, replace(LSTM, task=gs.FlipFlop())], PEOPLE, {}, "are not reference-back's"),
        (LSTM, None, {}, "as files or as one DataFrame"),
        (None, PEOPLE, {}, "expected a model"),
        ([], PEOPLE, {}, "no model"),
        ({"baseline: eight cells": LSTM}, PEOPLE, {}, "is taken"),
        ("a.toml", PEOPLE, {}, "give --out"),
    ],
)
def test_a_mistake_is_named(models, table, options, message):
    with pytest.raises(gs.GatescopeError, match=message):
        gs.likeness(models, table, **options)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (PEOPLE.replace({"symbol": {"X": "NA"}}), "has no symbol, so it is left out"),
        (PEOPLE.assign(symbol=PEOPLE["symbol"][100:]), "no trial of 'p00' can be scored"),
        (PEOPLE.assign(correct=PEOPLE["correct"] | (PEOPLE.index > 99)), "errors cannot be scored"),
    ],
)
def test_what_could_mislead_is_warned_of(table, message):
    with pytest.warns(gs.GatescopeWarning) as warned:
        gs.likeness(LSTM, table, history=2)
    assert any(message in str(each.message) for each in warned)


def test_sessions_in_files_of_their_own_are_told_apart(tmp_path):
    table = PEOPLE.assign(session=PEOPLE["block"], rt=PEOPLE["rt"] * (1 + PEOPLE["block"]))
    for day, rows in table.groupby("session"):
        rows.drop(columns="session").to_csv(tmp_path / f"{day}.csv")
    apart, together = (gs.likeness(LSTM, x).table for x in (sorted(tmp_path.iterdir()), table))
    pd.testing.assert_frame_equal(apart, together)


@pytest.mark.full
def test_a_model_of_your_own_stands_beside_others(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(
        "import gatescope as gs\nfrom gated_cell import GatedCell\nclass Cell(GatedCell): pass"
    )
    PEOPLE.to_csv("data.csv")
    small = "--epochs 1 --sequences 32 --trials 3 --workers 1 --track-pairs 0 --seeds 0"
    for name, kind in ("own", "mine.py:Cell"), ("lstm", "lstm"):
        assert command("train", "--model", kind, "--out", name, *small.split()).code == 0
    rest = "--people", "data.csv", "--model", "mine.py:Cell", "--json"
    rows = json.loads(command("likeness", "own", "lstm", "lstm/seed-0", "reference", *rest).out)
    values = {row["model"]: row["value"] for row in rows if row["measure"] == "errors"}
    assert {"own, epoch 1", "reference"} < set(values)
    assert values["lstm/seed-0"] == values["lstm, epoch 1"]
    assert command("likeness", "lstm", "--epochs", 0, "--controls", *rest[:2]).code == 0
    assert "leave those flags out" in command("likeness", "a.toml", *rest).err


def test_a_model_that_reads_the_answers_is_warned_of(reference):
    with pytest.warns(gs.GatescopeWarning, match="right answers as tokens"):
        assert gs.likeness(reference, PEOPLE).models["accuracy"][0] == 1


@pytest.mark.full
@pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")
def test_any_kind_of_subject_is_scored():
    from gated_cell import GatedCell
    from language_models import tiny

    models = {"own": network(GatedCell()), "language": tiny(), "stripes": network(gs.PBWMLike())}
    found = gs.likeness(models, PEOPLE)
    assert found.table["value"].notna().all()
    assert list(found.models["window"][:3].fillna(0)) == [0, 3, 0]


@pytest.mark.full
@pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")
def test_the_guides_examples_run(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    made_up.people(8).to_csv("data.csv")
    smaller = {"train": ["--epochs", 2, "--sequences", 64, "--workers", 1]}
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        if kind == "python":
            exec(block, {})
            assert "baseline: all three" in capsys.readouterr().out
            continue
        for line in block.replace("\\\n", "").splitlines():
            _, name, *arguments = shlex.split(line)
            done = command(name, *arguments, *smaller.get(name, []))
            assert done.code == 0, done.err


def test_the_command_asks_for_people(command):
    done = command("likeness", "reference")
    assert done.code == 2
    assert "Missing option '--people'" in done.err
