"""Studies in which each seed draws its setting."""

import numpy as np
import pandas as pd
import pytest
from browser import chromium, visit
from places import ROOT
from plain import assert_same_tensors
from scipy.stats import chi2_contingency, chisquare

import gatescope as gs
from gatescope.findings.analyses import ANALYSES
from gatescope.findings.atlas import atlas_tables
from gatescope.findings.results import Results
from gatescope.studies.study_file import read_study

STUDY = """
seeds = "0-7"
draw = true
epochs = 1
analyses = ["solution_kind"]
task.trials = 3
model = { d_model = [8, 4], positions = ["learned", "sinusoidal"] }
training = { sequences = 64, freeze = [[], ["L0", "embed"]] }
tracking = { pairs = 0, per_epoch = 1 }
"""
CHOICES = ["model.d_model", "model.positions", "training.freeze"]


def written(folder, text=STUDY):
    (folder / "study.toml").write_text(text)
    return folder / "study.toml"


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    return gs.study(written(folder), folder / "out", progress=False, workers=1)


def test_draws_are_even_and_independent_and_stay_as_seeds_or_axes_are_added(tmp_path):
    draws = read_study(written(tmp_path), {"seeds": "0-1999"}).draws
    assert all(chisquare(draws[name].value_counts()).pvalue > 0.001 for name in CHOICES)
    assert chi2_contingency(pd.crosstab(*(draws[name] for name in CHOICES[:2]))).pvalue > 0.001
    more = read_study(written(tmp_path), {"seeds": [5, 3], "task": {"symbols": [3, 4]}}).draws
    assert more[CHOICES].values.tolist() == draws.loc[[5, 3], CHOICES].values.tolist()


def test_each_seed_runs_once_in_the_setting_that_its_row_names(drawn):
    atlas = gs.results(drawn.folder).tables["atlas"]
    assert sorted(drawn.tables["runs"]["seed"]) == list(atlas["seed"]) == list(range(8))
    assert set(atlas["kind"]) == {"unlearnt"} and "comparisons" not in drawn.tables
    for _, row in atlas[:3].iterrows():
        settings = {name.partition(".")[2]: row[name] for name in CHOICES}
        settings["freeze"] = settings["freeze"].replace("none", "")
        small = {"epochs": 1, "sequences": 64, "track_pairs": 0, "progress": False}
        alone = gs.train({"trials": 3}, seed=row["seed"], **small, **settings)
        assert_same_tensors(drawn.model(row["seed"], setting=row["setting"]), alone.model)


def test_the_command_extends_a_drawn_study_and_estimates_it(tmp_path, command):
    file = written(tmp_path, STUDY.replace('["solution_kind"]', "[]"))
    assert gs.estimate(file)["runs"].sum() == 8
    options = "study", file, "--out", tmp_path / "out", "--workers", 1, "--seeds"
    assert command(*options, "0").code == 0
    done = command(*options, "0-3")
    assert "Training 3 runs" in done.err and "model.positions" in done.out
    assert command(*options, "1").code == 0
    written(tmp_path, STUDY.replace("[8, 4]", "[4, 8]"))
    assert "which now draws another setting" in command(*options, "0-3").err


def test_an_effect_that_was_planted_is_found_and_no_other(tmp_path):
    draws = read_study(written(tmp_path), {"seeds": "0-399"}).draws
    rng, wide = np.random.default_rng(0), draws["model.d_model"] == 8
    perfect = rng.random(400) < np.where(wide, 0.8, 0.3)
    runs = draws[["setting", "seed"]].assign(
        status="", epochs=1, learnt=perfect, accuracy=np.where(perfect, 1, 0.9)
    )
    searches = np.where(draws["model.positions"] == "learned", "searching", "paper")
    kinds = runs.assign(kind=np.where(perfect, searches, "unlearnt"), claims_met=0)
    results = Results("", {}, {}, [], {}, {"runs": runs, "solution_kind": kinds})
    effects = atlas_tables(results, draws)["atlas_effects"].set_index(
        ["measure", "choice", "level"]
    )

    narrow = effects.loc["perfect", "model.d_model", "4"]
    assert (narrow["versus"], narrow["n"], narrow["n_versus"]) == ("8", (~wide).sum(), wide.sum())
    assert narrow["value"] == pytest.approx(perfect[~wide].mean() - perfect[wide].mean())
    assert narrow["low"] < -0.5 < narrow["high"]
    search = effects.loc["searching", "model.positions", "sinusoidal"]
    assert search["value"] == -1 and search["n"] + search["n_versus"] == perfect.sum()
    assert {
        (measure, choice) for measure, choice, _ in effects.index[effects["p_holm"] < 0.05]
    } == {
        ("accuracy", "model.d_model"),
        ("perfect", "model.d_model"),
        ("learnt", "model.d_model"),
        ("paper", "model.positions"),
        ("searching", "model.positions"),
    }


def test_a_seeds_kind_is_that_of_the_committed_table():
    results = gs.results(ROOT / "results/short")
    saved = results.tables["seeds"].query("setting == 'learned' and typical").iloc[0]
    run = gs.FinishedRun(results.model(saved["seed"], setting="learned"), None, saved["seed"])
    found = ANALYSES["solution_kind"].measure(run).iloc[0]
    assert dict(found) == pytest.approx(dict(saved.drop(["setting", "typical"])), abs=2e-3)


def test_a_reader_filters_the_seeds(drawn):
    atlas = drawn.tables["atlas"]
    assert "effects" in drawn.figures()
    with chromium() as browser, visit(browser, drawn.folder / "report.html") as page:
        shown = page.locator("table.filtered tbody tr:visible th")
        assert shown.count() == 8
        page.get_by_label("d_model").select_option("8")
        page.get_by_label("positions").select_option("learned")
        left = atlas[(atlas["model.d_model"] == 8) & (atlas["model.positions"] == "learned")]
        assert shown.all_inner_texts() == list(map(str, left["seed"])) != []
        assert page.locator(".filters output").inner_text() == f"{len(left)} of 8 seeds"
        page.get_by_label("d_model").select_option("")
        assert shown.count() == (atlas["model.positions"] == "learned").sum()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('seeds = "0-3"\nepochs = 1\ndraw = true', "nothing to draw"),
        (STUDY + '[[setting]]\nname = "a"', r"drop \[\[setting\]\]"),
        (STUDY.replace("[8, 4]", "[8, 0]"), "d_model must be"),
        (STUDY.replace("[8, 4]", "[8, 8]"), "occurs twice|two values of one name"),
        (STUDY.replace("[8, 4]", "[8, 8]").replace("0-7", "0"), "two values of one name"),
        (STUDY.replace("solution_kind", "claims"), 'use "solution_kind"'),
    ],
)
def test_a_bad_draw_is_refused(tmp_path, text, said):
    with pytest.raises(gs.GatescopeError, match=said):
        read_study(written(tmp_path, text))
