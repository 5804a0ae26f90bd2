"""A user's task file, and the checker."""

import json
import re
from pathlib import Path

import pytest
import safetensors.torch
from places import ROOT

import gatescope as gs
from gatescope.tasks import make_task

PAGE = (ROOT / "docs/guides/own-task.md").read_text()
SOURCE = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
NAMED = "one_two_ax.py:OneTwoAX"


@pytest.fixture(autouse=True)
def task_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("one_two_ax.py").write_text(SOURCE)


def test_the_page_runs_and_its_task_is_learnt(command):
    assert len(SOURCE.splitlines()) < 60
    lines = re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines()
    check, train, audit, _ = (command(*line.split()[1:], "--json") for line in lines)
    assert json.loads(check.out)["markers"] == ["input_gating"]
    assert json.loads(train.out)["runs"][0]["engine"] == "tables"
    assert json.loads(audit.out)["accuracy"]["value"] > 0.9
    assert "conditions" in json.loads(_.out)


def test_its_rules_against_a_plain_interpreter():
    trials = make_task({"name": NAMED}).sample(100)
    stimuli = ["".join(text.split()[::2]) for text in trials.text()]
    answers = trials.task.words(trials.answer)
    assert len(trials) == sum(each.count("X") + each.count("Y") for each in stimuli)
    for sequence, trial, answer in zip(trials.sequence, trials.trial, answers, strict=True):
        so_far = stimuli[sequence][: trial + 1]
        assert (answer == "yes") == bool(re.search(r"(1[^12]*AX|2[^12]*BY)$", so_far))


def test_a_study_finds_the_file_beside_it_and_ships_it_to_workers(tmp_path, monkeypatch):
    text = f'seeds = "0-1"\nepochs = 1\ntask.name = "{NAMED}"\ntraining.sequences = 64'
    Path("study.toml").write_text(text)
    monkeypatch.chdir(tmp_path.parent)
    results = gs.study(tmp_path / "study.toml", tmp_path / "out", workers=2, progress=False)
    assert results.tables["runs"]["status"].tolist() == ["finished"] * 2


def test_a_model_file_never_runs_code_that_it_names(command):
    Path("trap.py").write_text("open('ran', 'w')")
    gs.save(gs.train(make_task({"name": NAMED}), epochs=0, progress=False).model, "model")
    assert "--task FILE.py:CLASS" in command("audit", "model").err
    with safetensors.safe_open("model", "pt") as file:
        metadata = file.metadata() | {"task": json.dumps({"name": "trap.py:Trap"})}
    safetensors.torch.save_file(safetensors.torch.load_file("model"), "named", metadata)
    for options in [], ["--trials", 12], ["--task", NAMED]:
        assert command("audit", "named", *options).code == 2
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("class OneTwoAX(gs.Task):", "class OneTwoAX(gs.Task)", "line 10: SyntaxError"),
        ("class OneTwoAX", "class OneTwoAx", "did you mean 'OneTwoAx'"),
        ("@dataclass(frozen=True)", "", r"put @dataclass"),
        ("def start", "def begin", "abstract method.*start"),
        ('name = "1-2-ax"', "", "needs a name"),
        ('"3", "A"', '"3", "a b", "A"', "'a b' must be a string that can be typed"),
        ('"3", "A"', '"3", "a", "A"', "letter case"),
        ("return None, None", "return [None, None]", "must be hashable"),
        ('"Y") and digit:', '"Y"):', "step raised KeyError.*must accept any trial"),
        ("(digit, stimulus), gs.Outcome()", "(digit, stimulus)", r"must return \(state, Outcome"),
        ("(digit, stimulus), gs", "(digit, object()), gs", "keep it pure"),
        ("return (digit, None), gs", "return (digit, trial[1]), gs", "answer's place"),
        ('else "no"', 'else "nope"', "answered 'nope'"),
        ('{"X": 1, "Y": 1}', '{"X": 1, "Z": 1}', "name other tokens"),
        ('writes="digit"', 'writes="digits"', "no answer has a stored trial"),
        ('"stored.stimulus", to="3"', '"stored.answer", to="yes"', "never flips"),
    ],
)
def test_the_checker_names_each_mistake(right, wrong, message):
    assert right in SOURCE
    Path("one_two_ax.py").write_text(SOURCE.replace(right, wrong))
    with pytest.raises(gs.GatescopeError, match=message):
        make_task({"name": NAMED})


def test_any_setting_can_be_given_on_the_command_line(command):
    options = ["--set", "hide-answers=True", "--set", "opening=shuffled", "--set", "same_rate=0.5"]
    task = gs.ReferenceBack(hide_answers=True, opening="shuffled", same_rate=0.5)
    assert command("generate", *options).out.splitlines() == gs.generate(task)
    assert "did you mean 'opening'" in command("generate", "--set", "openin=hidden").err
    assert (
        "unknown task setting 'symbols'" in command("generate", "--task", NAMED, "--symbols", 4).err
    )


def test_own_baselines_stand_beside_the_majority_and_a_lone_edit_is_a_marker():
    Path("one_two_ax.py").write_text(
        SOURCE.replace("(distract,)", "distract")
        .replace('stimulus":', 'position":')
        .replace(".stimulus", ".position")
        + "\n    def baselines(self):\n        return {'right': lambda trials: trials.answer}\n"
    )
    task = make_task({"name": NAMED})
    assert list(gs.baselines(task).index) == ["majority", "right"]
    model = gs.train(task, epochs=0, progress=False).model
    assert not gs.mechanism(model, count=30).strategy["learnt"][0]
    parts = gs.score_parts(model, task.sample(1))
    assert list(parts.filter(like="*").sum(axis=1)) == pytest.approx(list(parts["score"]), abs=1e-6)


def test_a_folder_is_not_resumed_under_other_rules(command):
    line = "train", "--task", NAMED, "--out", "runs", "--sequences", 64, "--epochs"
    assert command(*line, 0).code == 0
    Path("one_two_ax.py").write_text(SOURCE.replace('("B", "Y")', '("B", "X")'))
    assert "other rules" in command(*line, 1).err


@pytest.mark.parametrize("block", [1, 2], ids=["a pool", "once a sequence"])
def test_the_pages_short_tasks_run(command, block):
    source, line = (
        re.findall(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)[block] for kind in ("python", "sh")
    )
    Path(source.split()[1]).write_text(source)
    symbols = [
        set(re.findall(r"Sym\d+", each)) for each in command(*line.split()[1:]).out.splitlines()
    ]
    assert max(map(len, symbols)) == 3 < len(set.union(*symbols))
