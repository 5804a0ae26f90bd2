"""`figure`: the paper's Fig. 3 and Fig. 4, for any model or folder."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from plain import TINY, assert_same_tensors, patched, random_model

import gatescope as gs
from doctools.collect import RESULTS
from gatescope.reports.figures.curves import five_of_each
from gatescope.reports.figures.style import BLUE, VERMILION

STUDY = """
seeds = "0-1"
epochs = 1
analyses = []
engine = "autograd"
task.trials = 3
model.d_model = [4, 8]
training.sequences = 64
tracking.pairs = 8
"""


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


@pytest.mark.parametrize(("layers", "with_embed"), [(2, True), (3, False)])
def test_figure3_patches_the_gates_that_the_audit_tests(layers, with_embed):
    model = random_model(layers=layers)
    layer = gs.audit(model, count=5)["receiver"].iloc[0]
    senders = ["embed"] * with_embed + [f"L{each}" for each in range(int(layer[1:]))]
    table, figure = gs.figure(3, model, with_embed=with_embed)
    assert len(table) == 6 * 15
    for _, row in table.groupby("row"):
        clean, corrupt = (model.task.ids(list(row[side])) for side in ("clean", "corrupt"))
        paths = [
            (senders, [f"{layer}.{kind[0]}"], row["position"][row["patched"] == kind])
            for kind in ("keys", "queries")
        ]
        logits, _, patterns = patched(model, clean, corrupt, *paths)
        heads = patterns[f"{layer}H0"] + patterns[f"{layer}H1"]
        np.testing.assert_allclose(row["attention"], heads[-1] / 2)
        assert row["logit_diff"].iloc[0] == pytest.approx(logits[-1, -2] - logits[-1, -1])
    assert ("embedding sends" in texts(figure)[-1]) == with_embed
    assert (f"go to {layer}" in texts(figure)[-1]) == (layers == 3)


@pytest.mark.parametrize("architecture", [gs.LSTM(), gs.PBWMLike()])
def test_figure3_of_a_model_without_attention(architecture):
    task = gs.ReferenceBack(trials=3)
    model = architecture.build(task, architecture.initial_weights(task, np.random.default_rng(0)))
    table, figure = gs.figure(3, model)
    assert table["attention"].isna().all()
    assert set(table["patched"]) == {"", "write gate", "read gate"}
    assert not any("ttention" in text for text in texts(figure))
    with pytest.raises(gs.GatescopeError, match="needs a Transformer of two"):
        gs.figure(3, model, with_embed=True)
    with pytest.raises(gs.GatescopeError, match="drop `task`"):
        gs.figure(3, model, task={"trials": 4})


@pytest.mark.parametrize(
    "settings", [{}, {"registers": 3}, {"held_out_symbols": 3}, {"held_out_pairs": 1}]
)
def test_figure3_says_when_training_may_have_had_no_such_sequence(settings):
    model = random_model(gs.ReferenceBack(trials=3, symbols=6, **settings))
    assert ("no sequence like this" in texts(gs.figure(3, model).figure)[-1]) == bool(settings)


def test_figure3_says_that_the_replica_is_an_illustration(command, tmp_path):
    done = command("figure", 3, "replica", "--plot", tmp_path / "3.svg", "--json")
    assert "an illustration" in (tmp_path / "3.svg").read_text("utf-8")
    first = [row["clean"] for row in json.loads(done.out)["table"][:15]]
    assert first[2::4] == ["Sym5", "Sym3", "Sym4", "Sym4"]
    assert "an illustration" in gs.explore("replica", tmp_path / "e.html").read_text("utf-8")


def test_a_file_called_replica_is_meant_only_as_a_path(tmp_path, monkeypatch, reference):
    monkeypatch.chdir(tmp_path)
    gs.save(reference, "replica")
    assert_same_tensors(gs.load("./replica"), reference)
    assert "illustration" not in texts(gs.figure(3, "./replica").figure)[-1]
    assert gs.load("replica").architecture.positions == "sinusoidal"
    assert "illustration" in texts(gs.figure(3, "replica").figure)[-1]


def test_a_folder_called_reference_is_meant_only_as_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reference").mkdir()
    assert "The model reference" in texts(gs.figure(3, "reference").figure)[-1]
    shutil.copytree(RESULTS / "contrast", "reference", dirs_exist_ok=True)
    assert "The model reference" in texts(gs.figure(3, "reference").figure)[-1]
    assert "did best on dev" in texts(gs.figure(3, "./reference").figure)[-1]


def test_figure4_draws_five_seeds_of_each_kind_whatever_their_markers():
    runs = pd.DataFrame({"seed": range(21), "accuracy": [1.0] * 8 + [0.9999] * 12 + [np.nan]})
    scores = np.random.default_rng(0).random((2, 21))
    curves = runs[["seed"]].assign(epoch=1.0, loss=0.1, role_addressing=0.5)
    first, second = (
        five_of_each(curves.assign(input_gating=each, output_gating=each), runs) for each in scores
    )
    assert list(first["seed"]) == list(second["seed"]) != [*range(5), *range(8, 13)]
    assert first["accuracy"].value_counts().to_dict() == {1.0: 5, 0.9999: 5}
    assert "role_addressing" not in first


def test_figure4_has_a_panel_per_patch_and_a_colour_per_kind():
    table, figure = gs.figure(4, RESULTS / "paper")
    labels = [text.get_text() for text in figure.legends[0].get_texts()[:2]]
    assert labels == ["100% on test (5 of 18 seeds)", "under 100% (2 of 2 seeds)"]
    for axes, marker in zip(figure.axes, ["input_gating", "output_gating"], strict=True):
        lines = iter(axes.lines)
        for _, curve in table.groupby("seed"):
            for column, solid in ("loss", True), (marker, False):
                line = next(lines)
                assert list(line.get_ydata()) == list(curve[column].dropna())
                assert (line.get_linestyle() == "-") == solid
                assert line.get_color() == (BLUE if curve["accuracy"].min() == 1 else VERMILION)
        assert len(axes.lines) == 2 * 7


def test_both_figures_of_a_study_and_of_a_folder_of_train(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    out, label = tmp_path / "out", "d_model=8"
    results = gs.study(tmp_path / "study.toml", out, workers=1, progress=False)
    with pytest.raises(gs.GatescopeError, match="name one of d_model=4; d_model=8"):
        gs.figure(4, out)
    with pytest.raises(gs.GatescopeError, match="unknown setting"):
        gs.figure(4, out, setting="d_model=9")
    trained, before = out / "runs" / label, set(out.rglob("*"))
    for number in 3, 4:
        of_study = gs.figure(number, out, setting=label).table
        pd.testing.assert_frame_equal(of_study, gs.figure(number, trained).table)
    assert set(out.rglob("*")) == before
    analysed = trained / f"seed-{results.analysed[label]}/model.safetensors"
    pd.testing.assert_frame_equal(gs.figure(3, analysed).table, gs.figure(3, trained).table)
    pd.testing.assert_frame_equal(gs.figure(3, analysed).table, gs.figure(3, analysed.parent).table)
    shutil.rmtree(out / "runs")
    with pytest.raises(gs.GatescopeError, match="keeps no checkpoint"):
        gs.figure(3, out, setting=label)


def test_figure4_of_another_task_has_a_panel_for_each_of_its_markers(tmp_path):
    task = gs.FlipFlop(trials=6)
    gs.train(task, seed=0, epochs=1, out=tmp_path, engine="autograd", **TINY)
    titles = [axes.get_title("left") for axes in gs.figure(4, tmp_path).figure.axes]
    assert titles == [f"The patch for {name.replace('_', ' ')}" for name in task.markers()]
    with pytest.raises(gs.GatescopeError, match="needs reference-back"):
        gs.figure(3, tmp_path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([2, "reference"], "are 3 and 4"),
        ([4, "reference"], "Fig. 4 needs a folder"),
        ([4, "."], "holds nothing that train"),
        ([4, ".", "--with-embed"], "is for Fig. 3"),
        ([3, "reference", "--setting", "main"], "a setting needs a folder"),
        ([3, "hf:gpt2"], "not for a language model"),
        ([3, "constructed:gating", "--registers", 1], "2 or more registers"),
        ([3, "constructed:gating", "--set", "separate_symbols=true"], "registers share"),
        ([4, RESULTS / "curriculum", "--setting", "two"], "these runs have none"),
        ([4, RESULTS / "brain-lesions", "--setting", "intact,name=sir-2"], "runs have none"),
        ([4, RESULTS / "paper", "--task", "flip-flop"], "takes no task"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_drawn(arguments, cause, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = command("figure", *arguments, "--plot", "figure.svg")
    assert done.code == 2 and cause in done.err
    assert not list(tmp_path.iterdir())
