"""The report of tiny real studies, and of copies of them edited into every shape."""

import copy
import html
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from browser import assert_same_runs, chromium, shown, visit
from plain import FIGURE3, FIGURE3_B, interpret

import gatescope as gs
from gatescope.analysis.dynamics.transitions import summarise_transitions
from gatescope.reports.blocks import Text
from gatescope.reports.examples import story
from gatescope.reports.explorer.snapshots import checkpoint, snapshots, transition_epochs
from gatescope.reports.figures.curves import figure4
from gatescope.reports.figures.export import to_svg
from gatescope.reports.figures.scores import accuracy_against_gating
from gatescope.reports.measures import gating_table
from gatescope.reports.page import write_report
from gatescope.reports.sections.claims import readings
from gatescope.reports.sections.generalisation import generalisation
from gatescope.reports.sections.method import search
from gatescope.reports.sections.model import live, patches
from gatescope.reports.sections.seeds import retest
from gatescope.reports.sections.solution import alternatives
from gatescope.reports.sections.training import transitions
from gatescope.reports.view import Shelf, View, views
from gatescope.store.origin import Origin
from gatescope.training import choose_engine

NAME = "</script><b>x"
EVERYTHING = """training.batch_size = 64
analyses = ["audit", "attention", "claims", "retest", "alternatives", "generalise", "solution"]"""


def study(folder, lines="", *, epochs=1, seeds=1):
    file = folder / "study.toml"
    file.write_text(
        f'name = "{NAME}"\nseeds = {list(range(seeds))}\nepochs = {epochs}\nengine = "autograd"\n'
        f"model.d_model = 8\ntask.trials = 4\ntraining.sequences = 512\n{lines}"
    )
    return gs.study(file, folder / "out", workers=1, progress=False)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    return study(folder, EVERYTHING, epochs=2, seeds=2), folder / "out"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def results(made):
    return copy.deepcopy(made[0])


def page_of(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def sections_of(folder):
    return re.findall(r'<section id="([^"]+)"', page_of(folder))


def text_of(folder):
    body = re.sub(r"(?s)<script.*?</script>", "", page_of(folder).partition("<body>")[2])
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())


def labels_of(figure):
    root = ElementTree.fromstring(to_svg(figure))
    return [node.text for node in root.iterfind(".//{*}text")]


def as_settings(results, *labels):
    results.settings = {label: copy.deepcopy(results.settings["main"]) for label in labels}
    results.analysed = {label: seed for label in labels for seed in results.analysed.values()}
    results.claims = [claim | {"setting": label} for label in labels for claim in results.claims]
    results.tables = {
        name: pd.concat([table.assign(setting=label) for label in labels], ignore_index=True)
        for name, table in results.tables.items()
    }
    return results


def test_every_claim_stands_with_its_rule_and_verdict(made):
    results, folder = made
    assert sections_of(folder) == [
        *("verdicts", "task", "patching", "featured", "attention", "patches", "explorer", "audit"),
        *("population", "training", "gating", "seeds", "transitions", "alternatives", "solution"),
        *("generalisation", "predictors", "unmeasured", "paragraph", "method"),
    ]
    text = text_of(folder)
    for claim in results.claims:
        heading = f"{claim['claim']} Rule: {claim['rule']}."
        row = text.partition(heading)[2].partition("Rule:")[0]
        assert re.search("not replicated|replicated|untestable", row)[0] == claim["verdict"]
        assert claim["reason"] in row


def test_each_figure_is_saved_with_its_table(made):
    results, folder = made
    for name in (
        "gates",
        "task",
        "patching",
        "figure3",
        "figure4",
        "attention",
        "gating",
        "conditions",
    ):
        stem = folder / "figures" / name
        assert stem.with_suffix(".svg").read_text(encoding="utf-8") in page_of(folder)
        assert stem.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    saved = pd.read_csv(folder / "figures" / "figure3.csv")
    assert (len(saved), set(saved["seed"])) == (6 * 15, {results.analysed["main"]})


@pytest.mark.full
def test_no_pdf_has_a_font_of_type_3(made):
    files = [path.read_bytes() for path in made[1].glob("figures/*.pdf")]
    assert files and all(b"/FontFile2" in each and b"/Type3" not in each for each in files)


def test_the_same_bytes_come_whatever_the_users_style_and_it_is_left_alone(made, tmp_path):
    folder = made[1]
    shutil.copytree(folder / "runs", tmp_path / "runs")
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True, "savefig.bbox": "tight"}):
        before = matplotlib.rcParams.copy()
        write_report(gs.results(folder), tmp_path)
        assert dict.items(matplotlib.rcParams) == dict.items(before)
    for path in tmp_path.rglob("*.*"):
        again = path.read_bytes().replace(bytes(tmp_path), bytes(folder))  # advice names its folder
        assert again == (folder / path.relative_to(tmp_path)).read_bytes(), path


@pytest.mark.full
@pytest.mark.parametrize("width", [1280, 390])
def test_in_a_browser(browser, made, width):
    with visit(browser, made[1] / "report.html", width=width) as page:
        assert page.inner_text("h1") == NAME
        assert page.title().startswith(NAME)
        assert page.locator("b").count() == 0
        assert page.locator("figure svg").first.bounding_box()["height"] > 100
        assert page.locator(".board").is_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.full
def test_every_seed_and_snapshot_gives_pythons_numbers(browser, made):
    def expected(model):
        row = gs.patch(
            model, model.task.pair(FIGURE3, FIGURE3_B), "L0", "L1.k", "8-11", attention=True
        ).iloc[0]
        keys = "prediction", "logit_diff", "attention"
        return {run: {key: row[f"{run}_{key}"] for key in keys} for run in shown(page)}

    with visit(browser, made[1] / "report.html") as page:
        for seed in "01":
            page.select_option(".seed select", seed)
            file = made[1] / page.inner_text(".command code").split()[2]
            assert file == made[1] / f"runs/main/seed-{seed}/model.safetensors"
            assert_same_runs(shown(page), expected(gs.load(file)))
            page.press(".training input", "ArrowLeft")
            page.reload()
            assert page.inner_text(".epoch") == "Epoch 1"
            origin = Origin.of(made[0].setting("main"), int(seed), "autograd")
            earlier = replace(gs.load(file), weights=checkpoint(file.parent, 1, origin).weights)
            assert_same_runs(shown(page), expected(earlier))


def test_a_replay_gives_the_steps_between_checkpoints_or_nothing(made):
    folder = made[1] / "runs/main/seed-0"
    origin = Origin.of(made[0].setting("main"), 0, "autograd")
    spec, engine = origin.spec, choose_engine(origin.spec, "autograd")
    frames = snapshots(folder, origin, 2, [1], engine, 50)
    assert [frame.step for frame in frames] == [0, *range(8, 16)]
    ((direct, _),) = engine.advance([spec], [spec.initial_state()], 11)
    assert all(frames[4].weights[name].equal(each) for name, each in direct.weights.items())
    other = replace(origin, spec=replace(spec, training=replace(spec.training, lr=0.1)))
    assert [frame.step for frame in snapshots(folder, other, 2, [1], engine, 50)] == [0, 8]
    assert transition_epochs(2.7, 0.4) == [2, 3]
    assert transition_epochs(10.2, 6) == [10, 9, 11]
    # However little room there is, the eighths come before the checkpoints that are far from them.
    assert [frame.step for frame in snapshots(folder, origin, 2, [1, 0], engine, 10)] == [
        0,
        *range(8, 16),
    ]


@pytest.mark.parametrize(("room", "said"), [(10_000, "holds 1 of 2 seeds"), (1000, "too much")])
def test_a_page_is_capped_and_says_so(made, room, said):
    view = replace(views(made[0])[0], task=gs.ReferenceBack(trials=4))
    block = live(replace(view, shelf=Shelf(made[1], room, False))).blocks[-1]
    assert said in (block.text if isinstance(block, Text) else block.notes[0])


def test_a_model_that_was_trained_further_or_damaged_gives_way_to_its_checkpoint(made, tmp_path):
    runs = shutil.copytree(made[1] / "runs", tmp_path / "runs")
    (runs / "main/seed-0/status.json").write_text('{"epochs": 3}')
    (runs / "main/seed-1/model.safetensors").write_text("damaged")
    view = replace(views(made[0])[0], task=gs.ReferenceBack(trials=4))
    whole, mended = (
        [
            (seed["frames"][-1]["path"], seed["frames"][-1]["weights"])
            for seed in live(replace(view, shelf=shelf)).blocks[1].data["seeds"]
        ]
        for shelf in (Shelf(made[1], 10**6, False), Shelf(tmp_path, 10**6, False))
    )
    assert mended == [(None, weights) for path, weights in whole if path]


def test_a_study_draws_itself_in_a_notebook(made):
    drawn = made[0]._repr_html_()
    assert html.escape(NAME) in drawn
    assert NAME not in drawn
    assert "data:image/png" in drawn


def test_the_captions_of_the_follow_ups_come_from_their_tables(results):
    wider, levels = results.tables["alternatives"], results.tables["generalisation"]
    wider.loc[wider["measure"] == "input_gating_all_keys", "value"] = [0.8, 0.9]
    levels["value"] = np.where(levels["level"] == "dense stores", 0.25, 1.0)
    (view,) = views(results)
    assert "85% of the time through the keys at every" in alternatives(view).blocks[1].finding
    _, conditions, _, by_level = generalisation(view).blocks
    assert conditions.finding.endswith("the hardest is “dense stores”, at 25.00%.")
    assert by_level.finding == "No seed errs at any position or distance."


def test_the_tasks_figure_follows_its_rules():
    table = story(gs.ReferenceBack())
    trials = table.drop_duplicates("trial")
    assert list(trials["answer"]) == [a or "" for a, _ in interpret(" ".join(trials["tokens"]))]
    for row in table[table["read"]].itertuples():
        _, register, symbol, answer = row.tokens.split()
        assert (row.slot, row.holds == symbol) == (register, answer == "same")
    assert set(trials["answer"]) == {"", "same", "diff"}


def test_several_settings_are_compared_first_and_share_no_id(results, tmp_path):
    for name in "alternatives", "generalisation":
        del results.tables[name]
    results = as_settings(results, "$a_$<i>", "../b")
    results.settings["../b"]["training"]["lr"] = 0.125
    write_report(results, tmp_path)
    page = page_of(tmp_path)
    assert sections_of(tmp_path)[:3] == ["claims", "comparison", "s1-verdicts"]
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()#([^")]+)', page)) <= set(ids)
    assert "<i>" not in page
    assert "$a_$<i> training.lr = 0.01 ../b training.lr = 0.125" in text_of(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["figures", "report.html"]
    assert "$a_$<i>" in labels_of(accuracy_against_gating(gating_table(results.tables), 0.5))


@pytest.mark.full
@pytest.mark.parametrize(
    ("lines", "options", "expected"),
    [
        ("analyses = []\ntracking.pairs = 0", {}, ["task", "explorer", "training", "seeds"]),
        (
            'analyses = ["audit"]',
            {"epochs": 0},
            ["verdicts", "task", "patching", "explorer", "audit", "seeds"],
        ),
        (
            'analyses = ["audit", "claims"]\ntask.registers = 1',
            {"seeds": 2, "epochs": 2},
            [
                *("verdicts", "task", "patching", "explorer", "audit"),
                *("training", "gating", "seeds", "transitions", "unmeasured"),
            ],
        ),
    ],
    ids=["no analysis", "no epoch", "one register"],
)
def test_there_is_a_section_only_for_what_was_run(tmp_path, lines, options, expected):
    study(tmp_path, lines, **options)
    assert sections_of(tmp_path / "out") == [*expected, "paragraph", "method"]
    assert not re.search(r"\b(nan|None)\b", text_of(tmp_path / "out"))


def test_a_study_whose_seeds_all_failed_says_so(results, tmp_path):
    runs = results.tables["runs"][["setting", "seed", "epochs", "engine", "stop_at", "patience"]]
    failed = runs.assign(status="failed", failure="it <broke>", dev_accuracy=None, accuracy=None)
    results.tables, results.claims, results.analysed = {"runs": failed}, [], {}
    write_report(results, tmp_path)
    assert sections_of(tmp_path) == ["task", "seeds", "paragraph", "method"]
    assert "There is no answer" in text_of(tmp_path)
    assert "Seeds 0, 1 failed: it <broke>" in text_of(tmp_path)
    write_report(as_settings(results, "a", "b"), tmp_path)
    assert sections_of(tmp_path) == [
        "comparison",
        "s1-task",
        "s1-seeds",
        "s2-task",
        "s2-seeds",
        "paragraph",
        "method",
    ]


def test_figure3_names_the_rows_that_differ(results):
    table = results.tables["figure3"]
    table["prediction"] = table["paper"].where(table["row"] != "f", "diff")
    plot = patches(views(results)[0]).blocks[1]
    assert plot.finding.endswith("5 of 6 rows, and differs in row f.")
    labels = labels_of(plot.figure)
    assert [labels.count(label) for label in ("≠", "keys", "query")] == [1, 4, 2]


def test_figure4_puts_perfect_seeds_first_in_a_colour_of_their_own(results):
    runs, curves = results.tables["runs"].assign(accuracy=[0.9999, 1]), results.tables["curves"]
    first, second = figure4(curves, runs).axes
    assert [each.get_title("left") for each in (first, second)] == [
        "seed 1: 100%",
        "seed 0: 99.99%",
    ]
    assert first.lines[0].get_color() != second.lines[0].get_color()
    assert [line.is_dashed() for line in first.lines] == [False, True, True, True]
    assert list(first.lines[1].get_ydata()) == list(curves.query("seed == 1")["input_gating"])


def test_gating_is_the_mean_of_the_two_gates_with_or_without_an_audit(results):
    gates = results.tables["audit"].query("measure in ('input_gating', 'output_gating')")
    expected = pytest.approx(list(gates.groupby("seed")["value"].mean()))
    assert list(gating_table(results.tables)["gating"]) == expected
    del results.tables["audit"]
    assert list(gating_table(results.tables)["gating"]) == expected


@pytest.mark.parametrize(
    ("lags", "said"),
    [
        ([1, 1, 1, 1, 1, np.nan], "Input gating comes first, by 1.00 epochs .* 5 of 6 seeds"),
        ([-1, -2, -1, -2, -1], "Output gating comes first"),
        ([1, -1, 2, -1, 1], "Neither gate"),
        ([1, 1], "There are too few seeds"),
    ],
)
def test_a_gate_comes_first_only_if_the_interval_leaves_out_zero(lags, said):
    table = pd.DataFrame(
        {"seed": seed, "curve": curve, "epoch": epoch, "width": 1.0, "halfway": epoch}
        for seed, lag in enumerate(lags)
        for curve, epoch in (("loss", 5.0), ("input_gating", 5.0), ("output_gating", 5.0 + lag))
    )
    view = View("main", {"transitions": table, "lags": summarise_transitions(table)}, [], 0)
    _, text = (block.text for block in transitions(view).blocks if isinstance(block, Text))
    assert re.match(said, text)


def test_only_a_changed_verdict_is_highlighted(results):
    default = results.tables["verdicts"]
    other = default.assign(reading="another")
    other.loc[other["id"] == "perfect-model", "verdict"] = "replicated"
    results.tables["verdicts"] = pd.concat([default, other])
    text, table = readings(views(results)[0]).blocks
    assert text.text.endswith("change 1 verdict: “A model scores 100% on test”.")
    changed = [
        (row.cells[0].text, column)
        for row in table.rows
        for column, cell in zip(table.columns, row.cells, strict=True)
        if "changed" in cell.style
    ]
    assert changed == [("A model scores 100% on test", "Another")]


def test_the_retest_shows_one_error_in_a_million():
    table = pd.DataFrame({"seed": [0, 1], "value": [1, 0.999999], "errors": [0, 1]})
    view = View("main", {"retest": table.assign(low=0.9999, high=1.0, n=10**6)}, [], 0)
    text, _ = retest(view).blocks
    assert text.text.endswith("1 of 2 seeds made no error. The lowest accuracy was 99.9999%.")


def test_the_search_marks_its_choice_and_a_setting_it_turned_down_gets_no_part(results):
    runs = results.tables["runs"]
    lost = runs.assign(setting="lost", chosen=False, failure="diverged", dev_accuracy=np.nan)
    results.tables["search"] = pd.concat([lost, runs.assign(chosen=True)])
    results.settings["lost"] = results.settings["main"]
    plot, table = search(results).blocks
    assert "the search chose main" in plot.finding
    assert [row.marked for row in table.rows] == [False, True]
    assert [view.label for view in views(results)] == ["main"]
