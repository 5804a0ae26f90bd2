"""The methods paragraph says what a study's settings and runs were, and cites what it used."""

import copy
import re

import pytest
from places import ROOT

import gatescope as gs
from gatescope.reports.methods import methods
from gatescope.store.results import read_results

KEPT = sorted(path.parent.name for path in ROOT.glob("results/*/results.json"))


def kept(name):
    return read_results(ROOT / "results" / name)


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        (
            "full",
            [
                "100 training runs, in 2 settings,",
                "2 registers, 3 symbols and 10 scored trials",
                "from a pool of 50",
                "a sinusoidal or a learned position code, no MLPs, no layer norm",
                "learning rate of 0.001, a weight decay of 3e-05",
                "The rate was constant. Runs lasted 60 epochs. Validation",
            ],
            "to stop",
        ),
        ("short", ["had been 100% for 2 epochs", "30 met the criterion", "and 2 reached"], "pool"),
        ("lengths", ["99% for 1 epoch.", "of 1 layer and", "Runs of 2 settings went on"], "Holm"),
        ("grafts", ["freeze = embed", "All runs began with"], "patching"),
        ("brain", ["learnt from reward on each trial, with 250 sequences"], "claim"),
        ("positions", ["“waves” (layers = 2;", "shuffle = none or positions or trials"], "= no;"),
        ("paper", ["20 training runs with gatescope 0.1.0", "by a search"], "16 or"),
        ("pool", ["followed the edit. A network", "own tokens."], "all tokens"),
        ("clamps", ["intervention = none or OwnTrial or"], "843c"),
        ("brain-lesions", ["4 or 1 stripes"], "AdamW"),
        ("dose", ["a pool of 3 or 6 or 12 or 25 or 50)"], "fixed"),
        ("survival", ["either no MLPs or MLPs of 64 units, either"], "a 64"),
        ("flip-flop", ["64 trials"], "reference-back"),
    ],
)
def test_it_follows_the_studys_settings(name, said, unsaid):
    text, _ = methods(kept(name))
    assert [each for each in said if each not in text] == [] and unsaid not in text


@pytest.mark.parametrize("name", KEPT)
def test_every_citation_has_its_reference_and_no_other_is_listed(name):
    text, references = methods(kept(name))
    cited = set(re.findall(r"\(([^()]+, 20\d\d)\)", text))
    assert cited and cited == {re.match(r".*?, 20\d\d", each)[0] for each in references}
    assert "(s)" not in text


def test_settings_that_differ_in_their_pool_and_their_stopping_are_told_apart():
    results = copy.deepcopy(kept("short"))
    results.settings["learned"]["task"]["pool"] = 50
    runs = results.tables["runs"]
    runs.loc[runs["setting"] == "learned", "stop_at"] = None
    text, _ = methods(results)
    assert "(fixed symbols, or symbols drawn from a pool of 50)" in text
    assert "In 16 of the runs, training was to stop once validation accuracy" in text


def test_the_version_is_the_one_that_trained():
    text, _ = methods(gs.results(ROOT / "tests/released/version-1/train"))
    assert "with gatescope 0.1.0." in text


def test_a_users_task_is_not_taken_for_the_one_whose_name_it_keeps():
    results = copy.deepcopy(kept("flip-flop"))
    results.settings["main"]["task"] |= {"rules-digest": "abc", "cue": "{x}", "pool": 0}
    text, references = methods(results)
    assert "The task was “flip-flop” (trials = 64; ignore_rate = 0.8; cue = {x}; pool = 0)." in text
    assert not any("Liu" in each for each in references)


def test_the_report_of_a_folder_of_train_has_it(tmp_path):
    settings = {"epochs": 1, "sequences": 64, "track_pairs": 0, "d_model": 4, "lr": 0.02}
    settings |= {"stop_at": 0.95}
    gs.train(gs.NBack(n=1, trials=3), model="lstm", out=tmp_path, **settings)
    page = gs.report(tmp_path, workers=1).read_text("utf-8")
    said = "We made 1 training run with", "n = 1,", "LSTM of 4 cells", "rate of 0.02", "1711.05101"
    assert all(each in page for each in said) and "had been 95% for 2 epochs" in page
