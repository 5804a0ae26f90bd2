"""Curricula: settings of a study in which each seed goes on from its own earlier model."""

import re
import shutil
from pathlib import Path

import pytest
from places import ROOT
from plain import assert_same_tensors

import gatescope as gs
from gatescope.api import studies
from gatescope.studies.study_file import read_study

PAGE = (ROOT / "docs/guides/training.md").read_text("utf-8")
HEAD = """analyses = []
task.trials = 3
model.d_model = 8
training.sequences = 64
tracking.pairs = 0
"""
STAGES = """
[[setting]]
name = "two"
[[setting]]
name = "three"
after = "two"
epochs = 2
task.registers = 3
[[setting]]
name = "longer"
after = "three"
task.trials = 4
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(studies, "write_report", lambda *_: None)

    def run(stages=STAGES, seeds="0-1", epochs=1, out="out", more="", workers=1):
        Path("s.toml").write_text(f'seeds = "{seeds}"\nepochs = {epochs}\n{more}\n{HEAD}{stages}')
        return gs.study("s.toml", out, workers=workers, progress=False)

    return run


def by_hand(seed, engine):
    small = {"seed": seed, "engine": engine, "sequences": 64, "track_pairs": 0, "progress": False}
    model = gs.train(gs.ReferenceBack(trials=3), d_model=8, epochs=1, **small).model
    for trials, epochs in (3, 2), (4, 1):
        task = gs.ReferenceBack(registers=3, trials=trials)
        model = gs.train(task, start=model, epochs=epochs, **small).model
    return model


@pytest.mark.parametrize("engine", ["tables", "stacked"])
def test_each_seed_goes_on_from_its_own_earlier_stage(run, engine):
    found = run(more=f'engine = "{engine}"')
    assert found.tables["runs"]["epochs"].tolist() == [1, 1, 2, 2, 1, 1]
    for seed in 0, 1:
        ours, theirs = found.model(seed, setting="longer"), by_hand(seed, engine)
        for name, weight in theirs.weights.items():  # seeds in a stack round otherwise
            assert ours.weights[name].allclose(weight, 0, 0 if engine == "tables" else 1e-4)


@pytest.mark.full
def test_workers_train_the_same_stages(run):
    found = run(workers=2)
    assert_same_tensors(found.model(1, setting="longer"), by_hand(1, "auto"))


def test_seeds_stages_and_last_epochs_can_be_added(run):
    run(STAGES[: STAGES.index('[[setting]]\nname = "longer"')], seeds="1")
    run(STAGES + "epochs = 0", seeds="1")
    grown, whole = run(), run(out="whole")
    for seed in 0, 1:
        assert_same_tensors(*(each.model(seed, setting="longer") for each in (grown, whole)))
    assert grown.tables["curves"].equals(whole.tables["curves"])
    assert gs.estimate("s.toml", "out")["epochs"].tolist() == [0, 0, 0]
    assert gs.estimate("s.toml")["epochs"].tolist() == [2, 4, 2]
    assert_same_tensors(
        gs.results("out/runs/longer").model(1), gs.results("out").model(1, setting="longer")
    )


def test_a_stage_is_never_kept_beside_an_earlier_one_that_has_changed(run):
    run()
    saved = {path: path.read_bytes() for path in Path("out").rglob("*.safetensors")}
    with pytest.raises(gs.GatescopeError, match=r"after\.epochs = 2, not 3.*all later stages"):
        run(STAGES.replace("epochs = 2", "epochs = 3"))
    assert saved == {path: path.read_bytes() for path in Path("out").rglob("*.safetensors")}

    run(STAGES.replace('"two"\n[', '"two"\ntraining.lr = 0.02\n['), out="other")
    shutil.rmtree("out/runs/two")
    with pytest.raises(gs.GatescopeError, match="three went on from two, whose folder is gone"):
        run()
    shutil.copytree("other/runs/two", "out/runs/two")
    mismatched = STAGES.replace('"two"\n[', '"two"\ntraining.lr = 0.02\n[')
    with pytest.raises(gs.GatescopeError, match=r"of another run.*earlier_stage"):
        run(mismatched.replace("epochs = 2", "epochs = 2\ntraining.lr = 0.001"))


def test_a_seed_that_failed_fails_in_its_later_stages_alone(run):
    diverging = STAGES.replace('"two"\n[', '"two"\ntraining.lr = [0.01, 1e30]\n[')
    runs = run(diverging, seeds="0").tables["runs"].set_index("setting")
    assert runs["status"].tolist() == ["finished", "failed"] * 3
    assert runs["failure"]["longer,lr=1e+30"] == (
        "it goes on from three,lr=1e+30, where this seed failed"
    )


def settings(tmp_path, text):
    (tmp_path / "s.toml").write_text(f"seeds = 0\nepochs = 1\n{text}")
    return read_study(tmp_path / "s.toml").settings


def test_a_stage_goes_on_from_each_point_of_a_grid(tmp_path):
    stages = [
        "{name = 'a', task.registers = [1, 2], training.lr = 0.5, mix = [{trials = 2}]}",
        "{name = 'b', after = 'a', task.registers = [3]}",
        "{name = 'c', after = 'b', task.registers = 4, mix = []}",
    ]
    found = settings(tmp_path, f"model.d_model = [8]\nsetting = [{', '.join(stages)}]")
    assert {label: s.after and s.after.setting for label, s in found.items()} == {
        **{f"a,d_model=8,registers={n}": None for n in (1, 2)},
        **{
            f"b,d_model=8,from_registers={n},registers=3": f"a,d_model=8,registers={n}"
            for n in (1, 2)
        },
        **{
            f"c,d_model=8,from_registers={n},from_registers=3": (
                f"b,d_model=8,from_registers={n},registers=3"
            )
            for n in (1, 2)
        },
    }
    assert [(s.task.registers, s.training.lr, len(s.mix)) for s in found.values()] == [
        (registers, 0.5, registers < 4) for registers in (1, 2, 3, 3, 4, 4)
    ]


def test_a_stage_on_another_task_keeps_no_setting_of_the_old_one(tmp_path):
    first = "{name = 'a', task.pool = 5, mix = [{trials = 2}]}"
    text = f"setting = [{first}, {{name = 'b', after = 'a', task.name = 'sir-2'}}]"
    found = settings(tmp_path, text)["b"]
    assert (found.task, found.mix, found.after.setting) == (gs.SIR2(), (), "a")


def test_only_a_first_stage_takes_the_files_head_start(tmp_path):
    text = "start = {model = 'reference', layers = 'none'}\n"
    text += "setting = [{name = 'a'}, {name = 'b', after = 'a'}]"
    assert [bool(each.start) for each in settings(tmp_path, text).values()] == [True, False]


@pytest.mark.parametrize(
    ("stage", "cause"),
    [
        ("after = 'b'", "no [[setting]] above it has that name: name one of a"),
        ("after = ['a']", "after is"),
        ("after = 'a'\nmodel.d_model = 8", "so it has the same model"),
        ("after = 'a'\nstart.model = 'reference'", "both `after` and `start`"),
        ("after = 'a'\n[search]\nseeds = 1\nepochs = 1", "drop [search]"),
        ("after = 'a'\nepochs = -1", "epochs must be"),
        ("afer = 'a'", "'after'"),
    ],
)
def test_a_stage_that_cannot_be_is_refused(tmp_path, stage, cause):
    with pytest.raises(gs.GatescopeError, match=re.escape(cause)):
        settings(tmp_path, f"[[setting]]\nname = 'a'\n[[setting]]\nname = 'b'\n{stage}")


def test_the_manuals_curriculum_is_short():
    (text,) = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
    assert "after = " in text and len(text.splitlines()) < 15
