"""Progress and estimates, by a clock of our own; and work that must not grow."""

import itertools
import json
import re
import sys
from dataclasses import dataclass

import pytest

import gatescope as gs
from gatescope import waiting
from gatescope.studies import coordinator, timing
from gatescope.tasks.drawing import Sampler
from gatescope.tasks.text import read_lines
from gatescope.waiting import Steps, stages
from gatescope.workers.local import attempt


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(waiting, "QUICK_SECONDS", 3.0)
    monkeypatch.setattr(waiting, "monotonic", lambda: now[0])
    return now


def work(clock, steps, seconds=1.0):
    for _ in Steps(range(steps), "Working"):
        clock[0] += seconds


def test_quick_work_is_silent(clock, capsys):
    work(clock, 100, 0.029)
    assert capsys.readouterr() == ("", "")


def test_slow_work_says_early_how_long_it_will_take_and_then_a_line_now_and_then(clock, capsys):
    work(clock, 300)
    out, err = capsys.readouterr()
    assert err.splitlines()[::9] == [
        "Working: 1%, about 5 minutes left",
        "Working: 91%, about 30 seconds left",
    ]
    assert (out, len(err.splitlines())) == ("", 10)


def test_inner_counts_refine_the_outermost_one(clock, capsys):
    with stages("All", 1, 119) as stage:
        stage(work, clock, 60)
    assert capsys.readouterr().err.splitlines()[0] == "All: 0%, about 2 hours left"


def test_a_single_step_leaves_the_word_to_what_is_inside_it(clock, capsys):
    for _ in Steps([0], "All"):
        work(clock, 5)
        work(clock, 10)
    assert re.findall(r"\w+: \d+%", capsys.readouterr().err) == ["Working: 60%", "Working: 30%"]


def test_a_terminal_gets_one_line_which_is_erased(clock, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    work(clock, 5)
    drawn = "Working: 60%, about 5 seconds left", "Working: 80%, about 5 seconds left", " " * 34
    assert capsys.readouterr().err == "\r".join(drawn) + "\r"


def test_a_study_s_work_is_silent_even_in_this_process(clock, capsys):
    assert attempt(lambda: work(clock, 300)) is None
    assert capsys.readouterr().err == ""


def test_a_failure_leaves_no_count_open(clock, capsys):
    def fail():
        steps = Steps([0], "Failed")
        for each in steps:
            raise KeyError(each)

    with pytest.raises(KeyError) as kept:
        fail()
    work(clock, 5)
    assert kept and capsys.readouterr().err.startswith("Working: 60%")


SLOW = {
    "circuit small --count 8": "Finding the circuit",
    "explore small": "Listing the task's rules",
    "generate --count 100 --trials 100": "Drawing sequences",
    "baselines --count 1001": "Drawing the test split",
    "predict reference lines": "Reading lines",
    "activations small --count 8 --out out": "",
    "audit small --count 8": "",
    "mechanism small --count 8": "Explaining the model",
    "generalise small --count 8": "Testing each condition",
    "lesion small --count 8": "Lesioning",
    "decode small --count 30": "Decoding",
}


@pytest.mark.parametrize("line", SLOW)
def test_on_a_slow_machine_commands_show_progress(line, command, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    task = gs.ReferenceBack(trials=2)
    gs.save(gs.constructed("untrained", task), "small")
    (tmp_path / "lines").write_text("\n".join(gs.generate(count=5)))
    monkeypatch.setattr(waiting, "QUICK_SECONDS", 3.0)
    monkeypatch.setattr(waiting, "monotonic", itertools.count(step=20).__next__)
    done = command(*line.split(), "--json")
    assert json.loads(done.out)
    assert re.search(rf"{SLOW[line]}: \d+%, about \d+ \w+ left", done.err)


def test_a_small_split_draws_few_sequences_and_the_same_ones(monkeypatch):
    drawn, rows = [], Sampler.rows
    monkeypatch.setattr(Sampler, "rows", lambda *given: drawn.append(given[-1]) or rows(*given))
    few = gs.ReferenceBack().split("test", 5, data_seed=4321)
    assert sum(drawn) == 170
    assert few.text() == gs.ReferenceBack().split("test", 1300, data_seed=4321).text()[:5]


@pytest.mark.parametrize("use", [lambda model: gs.audit(model, count=5), gs.compare])
def test_a_quick_look_at_a_long_task_draws_few_sequences(use, monkeypatch):
    drawn, rows = [], Sampler.rows
    monkeypatch.setattr(Sampler, "rows", lambda *given: drawn.append(given[-1]) or rows(*given))
    use(gs.constructed("untrained", gs.ReferenceBack(trials=61)))
    assert 0 < sum(drawn) < 2000  # a whole split takes over 11,000


def test_reading_many_lines_looks_at_each_spelling_once():
    looked = []

    @dataclass(frozen=True)
    class Counting(gs.ReferenceBack):
        def split_word(self, word):
            looked.append(word)
            return [word]

    sample = gs.ReferenceBack().sample(200)
    assert (read_lines(Counting(), sample.text(), "the text").tokens == sample.tokens).all()
    assert sorted(looked) == sorted(sample.task.vocabulary)


@pytest.mark.parametrize(("seconds", "said"), [(1.0, "about 7 minutes"), (0.01, None)])
def test_training_says_first_if_it_will_take_minutes(seconds, said, monkeypatch, command, tmp_path):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(timing, "_seconds", lambda call: call() and seconds)
    monkeypatch.setattr(coordinator, "_submit", stop)
    # 10 epochs of 42 steps, each of the 256 sequences that are timed.
    asked = "--sequences", 42 * 256, "--epochs", 10, "--trials", 10, "--model", "lstm"
    monkeypatch.setattr(timing, "_FEW_TOKENS", 0)
    printed = command("train", "--out", tmp_path / "out", "--workers", 1, *asked).err
    assert said in printed if said else "would take" not in printed
