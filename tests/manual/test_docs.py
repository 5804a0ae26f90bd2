"""The docs agree with the committed results, and those with the committed models and the code."""

import re
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from plain import assert_same_tensors

import gatescope as gs
from doctools import topics
from doctools.collect import RESULTS, ROOT, SHIPPED, atlas_effects, study_files
from doctools.seeds import CITED, GATES, apart, claims_met_on_dev
from doctools.topics.replication import PRESETS, STUDIES
from gatescope.findings.analyses import ANALYSES
from gatescope.paper import evidence as experiments
from gatescope.paper.evidence import evidence
from gatescope.paper.readings import DEFAULT, READINGS
from gatescope.paper.seeds import seeds_table
from gatescope.paper.verdicts import FEWEST_SEEDS, REPLICATED, UNTESTABLE, holds_in, verdicts
from gatescope.reports.view import views
from gatescope.settings import defaults, flatten
from gatescope.statistics import share
from gatescope.store.record import Record
from gatescope.store.results import read_results
from gatescope.studies.search import choose_setting
from gatescope.studies.study_file import preset_path, read_study
from gatescope.tasks.past import spoilt_conditions

DOCS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.fixture(params=STUDIES)
def study(request):
    return request.param, read_results(RESULTS / request.param)


def assert_same_settings(results, study):
    """Results from before a setting was added lack it."""
    assert results.settings.keys() == study.settings.keys()
    for label, setting in study.settings.items():
        saved = results.settings[label]
        assert not Record(saved).difference({"task": setting.task})
        model = defaults(setting.architecture) | saved["model"]
        ours, theirs = (
            flatten(each)
            for each in (
                setting.describe(),
                saved | {"task": setting.task.describe(), "model": model},
            )
        )
        for each in ours, theirs:  # the digest of a class's code changes with Python's version
            each["training.intervention"] = each.get("training.intervention", "").partition(" ")[0]
        assert ours == theirs


def test_the_drawn_parts_are_those_of_the_results_and_the_code():
    stale = [path.name for path, text in topics.drawn().items() if path.read_text("utf-8") != text]
    assert not stale, "run `make docs`"


def test_the_opening_answer_quotes_the_results():
    full, short = (views(read_results(RESULTS / name)) for name in ("full", "short"))
    cited, control = (Counter(claim["verdict"] for claim in view.claims) for view in full)

    def claim(view, id):
        return next(each for each in view.claims if each["id"] == id)

    def opening(page, end):
        return " ".join((ROOT / page).read_text("utf-8").partition(end)[0].split())

    page, readme = opening("docs/findings/replication.md", "<!--"), opening("README.md", "\n## ")
    for text in page, readme:
        assert f"only {full[0].perfect} of {len(full[0].runs)} " in text
        assert f"All {full[0].perfect} " in text and f"a verdict needs {FEWEST_SEEDS}" in text
        assert f"positions, {full[1].perfect} of {len(full[1].runs)} " in text
        assert f"{control[REPLICATED]} of the 18 claims replicate" in text
    assert f"so {cited[UNTESTABLE]} of the paper's 18 claims are untestable" in page
    assert full[0].tables["seeds"].query("perfect")[GATES].all(axis=None)
    assert {claim(full[1], id)["verdict"] for id in GATES} == {REPLICATED}
    assert f"untestable; {cited[REPLICATED]} replicate" in page
    shares = (holds_in(claim(view, "input-gating"))[0] for view in short)
    whole = opening("docs/findings/replication.md", "## What came")
    assert "holds in {} perfect seeds, against {}".format(*shares) in whole


def test_the_manual_is_short():
    """Prose is all but code blocks and what is drawn from the results or the code."""
    texts = [page.read_text("utf-8") for page in DOCS]
    prose = (re.sub(r"(?s)```.*?```|<!-- figures.*?<!-- end -->", "", text) for text in texts)
    assert len(texts[0].split()) < 900 and sum(len(each.split()) for each in prose) < 24_000


@pytest.mark.parametrize("name", PRESETS)
def test_the_results_are_those_of_their_preset(name):
    results, preset = read_results(RESULTS / name), read_study(preset_path(name))
    assert results.study == preset.document
    assert_same_settings(results, preset)
    if preset.search:
        chosen = choose_setting(results.tables["search"], preset.search.like)
        assert list(results.analysed) == [chosen]
    runs = results.tables["runs"]
    assert runs["seed"].tolist() == preset.seeds * len(results.analysed)
    assert name == "short" or set(runs["epochs"]) == {60}


def test_the_verdicts_follow_from_the_tables(study):
    _, results = study
    judged = {label: own for label, own in results.by_setting().items() if "runs" in own}
    assert results.claims == [
        entry | {"setting": label} for label, own in judged.items() for entry in verdicts(own)
    ]
    for own in judged.values():
        saved = own["seeds"].drop(columns="setting").reset_index(drop=True)
        pd.testing.assert_frame_equal(seeds_table(own), saved, check_dtype=False)


def rows_of(tables, seed):
    return {name: rows[rows["seed"] == seed] for name, rows in tables.items() if "seed" in rows}


def assert_same_numbers(found, saved, **tolerance):
    """Another processor may round a borderline pair the other way."""
    assert list(found) == pytest.approx(list(saved), nan_ok=True, **tolerance)


def assert_the_model_gives_its_tables(model, seed, tables, *, with_evidence):
    run = gs.FinishedRun(model, tables["curves"], seed)
    found = ANALYSES["transitions"].measure(run)
    assert_same_numbers(found["epoch"], tables["transitions"]["epoch"])
    if with_evidence:
        saved = tables["evidence"].query(f"reading == '{DEFAULT}'")["value"]
        again = evidence(model, run.test, READINGS[DEFAULT])["value"]
        assert_same_numbers(again, saved, abs=2e-3, rel=1e-3)
        if "solution" in tables:
            found = ANALYSES["solution"].measure(run)
            assert_same_numbers(found["value"], tables["solution"]["value"], abs=5e-3)


@pytest.mark.parametrize("name", ["full", pytest.param("short", marks=pytest.mark.full)])
def test_the_typical_models_give_the_committed_numbers(name):
    results = gs.results(RESULTS / name)
    for view in views(results):
        model = results.model(view.typical, setting=view.label)
        tables = rows_of(view.tables, view.typical)
        assert_same_numbers(gs.audit(model)["value"], tables["audit"]["value"], abs=1e-3)
        assert_the_model_gives_its_tables(model, view.typical, tables, with_evidence=True)


@pytest.mark.full
@pytest.mark.parametrize("name", ["pool", "paper", "contrast"])
def test_the_earlier_models_give_the_committed_numbers_as_they_were_then_scored(name, monkeypatch):
    """Over all pairs together, and with no least attention."""
    monkeypatch.setattr(experiments, "balanced_share", lambda hits, _, groups: share(hits, groups))
    monkeypatch.setattr(experiments, "ATTENDED_FROM", 0)
    results = read_results(RESULTS / name)
    for path in (RESULTS / name).glob("models/*"):
        model, seed = gs.load(path), int(path.stem.removeprefix("seed-"))
        tables, audit = rows_of(results.tables, seed), gs.audit(model)
        flips = pd.DataFrame(audit.attrs["directions"]).groupby("measure", sort=False)
        pooled = [np.average(each["value"], weights=each["n"]) for _, each in flips]
        assert_same_numbers([audit["value"].iloc[0], *pooled], tables["audit"]["value"], abs=1e-3)
        analysed = seed in results.analysed.values()
        assert_the_model_gives_its_tables(model, seed, tables, with_evidence=analysed)


def test_the_reference_is_the_analysed_model(reference):
    (seed,) = read_results(RESULTS / "paper").analysed.values()
    assert_same_tensors(reference, gs.load(RESULTS / f"paper/models/seed-{seed}.safetensors"))


def test_the_replica_is_the_perfect_seed_that_meets_most_claims_on_dev():
    results, replica = apart(read_results(RESULTS / "full"))[CITED], gs.load("replica")
    met = claims_met_on_dev(results)
    runs = results.tables["runs"].query("accuracy == 1").set_index("seed")
    assert sorted(met.index) == list(runs.index)
    seed = min(runs.index, key=lambda seed: (-met[seed], runs["dev_loss"][seed]))
    saved = results.tables["dev_evidence"].query(f"seed == {seed}")["value"].tolist()
    again = evidence(replica, replica.split("dev"), READINGS[DEFAULT])["value"].tolist()
    assert again == pytest.approx(saved, abs=2e-3, rel=1e-3, nan_ok=True)
    assert results.tables["seeds"].set_index("seed").loc[seed, "kind"] == "paper"


def test_the_committed_results_are_small():
    files = [*SHIPPED.glob("*.safetensors"), *ROOT.glob("docs/figures/*"), *RESULTS.rglob("*.*")]
    drawn_later = [*RESULTS.glob("*/report.html"), *RESULTS.glob("*/figures/*")]
    assert sum(path.stat().st_size for path in {*files} - {*drawn_later}) < 15_000_000


@pytest.mark.full
def test_the_committed_results_draw_their_reports(study, tmp_path):
    name, results = study
    page = gs.report(shutil.copytree(RESULTS / name, tmp_path / name)).read_text()
    assert all(claim["id"] in page for claim in results.claims)


@pytest.mark.parametrize("page", DOCS, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_index_lists_every_page():
    index = ROOT / "docs/index.md"
    listed = re.findall(r"\]\(([^)#]*\.md)", index.read_text("utf-8"))
    assert {(index.parent / page).resolve() for page in listed} == {*DOCS[1:]} - {index}


def test_the_lstms_rate_is_the_one_that_dev_chose():
    rates, main = (read_results(RESULTS / name) for name in ("brain-rates", "brain"))
    best = rates.tables["runs"].groupby("setting")["dev_accuracy"].mean().idxmax()
    assert rates.settings[best]["training"] == main.settings["LSTM"]["training"]


def test_a_committed_run_of_the_pbwm_like_model_repeats():
    saved = read_results(RESULTS / "brain").of_setting("PBWM-like")["curves"].query("seed == 0")
    again = gs.train(model="pbwm-like", sequences=250, epochs=3, progress=False).curves
    both = again.dropna(subset="dev_accuracy").merge(saved, on="step")
    assert len(both) == 4
    assert list(both["dev_accuracy_x"]) == pytest.approx(list(both["dev_accuracy_y"]), abs=1e-3)


def test_the_atlas_has_the_seeds_and_settings_that_its_study_file_draws():
    seeds, draws = (
        pd.read_parquet(RESULTS / "atlas/seeds.parquet"),
        read_study(study_files()["atlas"]).draws,
    )
    columns = ["seed", "setting"]
    assert seeds[columns].values.tolist() == draws[columns].values.tolist()
    assert not seeds["failure"].any()


@pytest.mark.full
def test_the_atlas_effects_follow_from_its_seeds():
    seeds, effects = (pd.read_parquet(RESULTS / f"atlas/{n}.parquet") for n in ("seeds", "effects"))
    pd.testing.assert_frame_equal(atlas_effects(seeds), effects)


@pytest.mark.parametrize("name", [name for name in study_files() if name != "atlas"])
def test_the_results_are_those_of_their_study_file(name):
    results, study = read_results(RESULTS / name), read_study(study_files()[name])
    assert results.study == study.document
    assert_same_settings(results, study)
    assert results.tables["runs"]["seed"].tolist() == study.seeds * len(study.settings)
    assert not results.tables["runs"]["failure"].any()


@pytest.mark.full
@pytest.mark.parametrize("name", study_files())
def test_no_committed_model_had_seen_its_dev_or_test_sequences(name):
    for setting in read_study(study_files()[name]).settings.values():
        model = setting.untrained()
        for split in ("dev", "test") if setting.goes_on else ():
            np.testing.assert_array_equal(model.split(split).tokens, model.task.split(split).tokens)
        assert not spoilt_conditions(model.task, model.past)
