"""The explorer as a reader meets it: its reasons, its history, and screens and paper."""

import shutil
import subprocess
from dataclasses import replace

import pytest
from browser import chromium, control, navigate, shown, tokens, travel, visit
from places import ROOT
from plain import FIGURE3, FIGURE3_B, random_model

import gatescope as gs
from gatescope.paper.evidence import Experiments
from gatescope.paper.figure3 import figure3
from gatescope.paper.readings import Reading
from gatescope.store.checkpoints import checkpoint_path, read_checkpoint
from gatescope.training import RunSpec

pytestmark = pytest.mark.full

RESULTS = ROOT / "results"
# What sticks out of the window, or of its own box.
CLIPPED = """root => [...root.querySelectorAll("button, select, td, th, .card, .board, p, pre")]
  .filter(each => each.checkVisibility()).filter(each => {
    const {left, right} = each.getBoundingClientRect();
    return left < 0 || right > innerWidth || each.scrollWidth > each.clientWidth + 2;
  }).map(each => each.outerHTML.slice(0, 120))"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explorers")
    models = {
        "reference": "reference",
        "replica": "replica",
        "sir-2": random_model(gs.SIR2(), layers=3, heads=3),
        "flip-flop": random_model(gs.FlipFlop(trials=12), layers=1, heads=1),
    }
    return {name: gs.explore(model, folder / f"{name}.html") for name, model in models.items()}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Three settings, which start folded. Seed 1 diverges in each."""
    folder, initial_state = tmp_path_factory.mktemp("study"), RunSpec.initial_state

    def doomed(spec):
        state = initial_state(spec)
        if spec.seed == 1:
            state.first_moments["embed.W_E"].fill_(1e38)
        return state

    (folder / "study.toml").write_text(
        'name = "Widths"\nseeds = [0, 1]\nepochs = 3\nengine = "autograd"\nanalyses = []\n'
        "task.trials = 4\ntraining.sequences = 256\nmodel.d_model = [4, 6, 8]\ntracking.pairs = 16"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RunSpec, "initial_state", doomed)
        gs.study(folder / "study.toml", folder / "out", workers=1, progress=False)
    return folder / "out/report.html"


def view(setting="s1-", rest="from=L0&to=L1.k@8-11"):
    """An address in its released form."""
    pair = f"clean={FIGURE3}&corrupt={FIGURE3_B}".replace(" ", "+")
    return f"#{setting}explorer&seed={0 if setting else 'model'}&{pair}&{rest}"


def add_trials(page, count):
    click = "document.querySelector('[data-key=add-trial]').click();"
    page.evaluate(click * count)


def test_the_page_names_the_paper_and_the_model_and_gives_the_task_in_two_lines(browser, pages):
    with visit(browser, pages["reference"], height=720) as page:
        model, task, paper = page.locator(".introduction").all()
        assert "The model reference" in model.inner_text()
        assert "Traylor, Merullo, Frank and Pavlick (2024)" in paper.inner_text()
        assert all(word in task.inner_text() for word in ("store", "ignore", "same", "diff"))
        line = task.evaluate("each => parseFloat(getComputedStyle(each).lineHeight)")
        assert task.bounding_box()["height"] < 2.5 * line


@pytest.mark.parametrize(
    ("file", "row", "why", "mended_by"),
    [
        ("paper/models/seed-19", "f", "embedding", "embed"),
        ("paper/models/seed-16", "f", "values", "values"),
        ("paper/models/seed-3", "f", "other trials, and travels in the values", "positions-values"),
        ("pool/models/seed-40", "e", "other inputs of the patched layer", "layer"),
    ],
)
def test_the_reason_is_the_models_own(browser, tmp_path, file, row, why, mended_by):
    model = gs.load(RESULTS / f"{file}.safetensors")
    table = figure3(model, with_embed=True).set_index("row").loc[row].iloc[0]
    with visit(browser, gs.explore(model, tmp_path / "page.html")) as page:
        control(page, f"preset-{'abcdef'.index(row)}").click()
        assert why in page.inner_text(".verdict.differs")
        control(page, "widen-embed").click()
        assert f"→ {table['prediction']} " in control(page, "widen-embed").inner_text()
        assert shown(page)["patched"]["logit_diff"] == pytest.approx(table["logit_diff"], abs=1e-3)
        control(page, f"widen-{mended_by}").click()
        assert shown(page)["patched"]["prediction"] == table["paper"]
        assert page.locator(".offers button", has_text="✓").count() == 1
        control(page, "clean-6").press("ArrowDown")
        assert page.locator(".verdict").count() == 0


@pytest.mark.parametrize(
    ("seed", "row", "lacks"),
    [(56, "e", "attention does not move"), (40, "f", "the new content changes nothing")],
)
def test_the_papers_answer_without_the_claims_mechanism_differs(
    browser, tmp_path, seed, row, lacks
):
    file = RESULTS / f"pool/models/seed-{seed}.safetensors"
    table = figure3(gs.load(file)).set_index("row").loc[row].iloc[0]
    assert table["prediction"] == table["paper"]
    with visit(browser, gs.explore(file, tmp_path / "page.html")) as page:
        (button := control(page, f"preset-{'abcdef'.index(row)}")).click()
        assert lacks in page.inner_text(".verdict.differs") and "≠" in button.inner_text()
        assert f"seed-{seed}" in page.inner_text("h1")


@pytest.mark.parametrize(
    "file", ["paper/models/seed-19", "paper/models/seed-16", "contrast/models/seed-21"]
)
def test_the_page_agrees_only_where_the_claims_own_rule_does(browser, tmp_path, file):
    model = gs.load(RESULTS / f"{file}.safetensors")
    lab = Experiments(model, model.task.parse(FIGURE3).select([-1]), Reading())
    keys, queries = lab.reading.keys("stored"), lab.reading.queries()
    rows = {1: ("input_gating", keys), 2: ("role_addressing", keys), 4: ("output_gating", queries)}
    with visit(browser, gs.explore(model, tmp_path / "page.html")) as page:
        for index, (name, path) in rows.items():
            effect = lab.effect(lab.marker_pairs(name), path)
            holds = effect.flips & effect.moves_off & (effect.arrives | (path is keys))
            control(page, f"preset-{index}").click()
            assert page.inner_text(".verdict").startswith("Agrees") == holds.item(), name


def test_a_seeds_model_is_saved_under_its_seed_and_a_link_leads_to_it(browser, report):
    with visit(browser, report) as page:
        page.click(".opening nav a:text('Try it live')")
        with page.expect_download() as download:
            page.locator('#s1-explorer [data-key="save"]').click()
    assert download.value.suggested_filename == "seed-0-d_model=4.safetensors"


def test_an_answer_that_matches_by_luck_is_not_called_agreement(browser, tmp_path):
    with visit(browser, gs.explore("constructed:constant", tmp_path / "page.html")) as page:
        verdicts = set()
        for index in range(6):
            control(page, f"preset-{index}").click()
            assert "sequence wrong with no patch" in page.inner_text(".verdict")
            verdicts.add(page.inner_text(".verdict strong"))
        assert verdicts == {"Differs from the paper."}
    file = RESULTS / "pool/models/seed-40.safetensors"
    with visit(browser, gs.explore(file, tmp_path / "page.html")) as page:
        control(page, "preset-3").click()
        assert "row e fails to steer it" in page.inner_text(".verdict.doubtful")


def test_back_and_forward_retrace_every_edit(browser, pages):
    with visit(browser, pages["reference"], view("", "from=embed&to=L1.v@3,8-9")) as page:
        assert "--from embed --to L1.v --at 3,8-9 " in page.inner_text(".command code")
        assert page.evaluate("scrollY") == 0
        seen = [page.inner_text(".explorer")]
        for key in "clean-2", "at-0-5", "add-trial", "drop-copy", "preset-4":
            control(page, key).click()
            seen.append(page.inner_text(".explorer"))
        control(page, "preset-4").click()  # changes nothing, so is no step
        page.reload()
        for step, expected in (-1, seen[-2::-1]), (1, seen[1:]):
            for text in expected:
                travel(page, step)
                assert page.inner_text(".explorer") == text


def test_a_contents_link_keeps_every_view_in_the_address(browser, report):
    def both(page):
        codes = (page.locator(f"#s{number}-explorer .command code") for number in (1, 2))
        return [code.text_content() for code in codes]

    with visit(browser, report, view("s2-", "from=embed&to=L1.k@8"), height=720) as page:
        assert abs(page.locator("#s2-explorer .explorer").bounding_box()["y"]) < 20
        opened = both(page)
        navigate(page, "location.hash = 's1-explorer'")
        page.locator('#s1-explorer [data-key="preset-4"]').click()
        edited = both(page)
        assert edited[0] != opened[0] and edited[1] == opened[1]
        link = page.locator("header nav a").last
        target = link.get_attribute("href")
        link.click()
        page.wait_for_url(lambda url: url.endswith(f";{target[1:]}"))
        assert -1 < page.locator(target).bounding_box()["y"] < 720
        with visit(browser, report, f"#{page.url.partition('#')[2]}", height=720) as copied:
            assert both(copied) == edited
            assert -1 < copied.locator(target).bounding_box()["y"] < 720
        for expected in edited, opened:
            travel(page, -1)
            assert both(page) == expected


def test_the_slider_shows_real_checkpoints_and_a_drag_is_one_step(browser, report):
    with visit(browser, report, view(), height=720) as page:
        file = report.parent / page.locator(".command code").first.inner_text().split()[2]
        model, slider = gs.load(file), page.locator(".training input").first
        final, box = shown(page), slider.bounding_box()
        page.mouse.move(box["x"] + box["width"] - 8, middle := box["y"] + box["height"] / 2)
        page.mouse.down()
        for epoch in 2, 1, 0:
            page.mouse.move(box["x"] + 8 + (box["width"] - 16) * epoch / 3, middle)
            assert page.locator(".epoch").first.inner_text() == f"Epoch {epoch}"
            weights = read_checkpoint(checkpoint_path(file.parent, epoch))[0].weights
            row = figure3(replace(model, weights=weights)).set_index("row").loc["b"].iloc[0]
            found = shown(page)["patched"]
            assert found["logit_diff"] == pytest.approx(row["logit_diff"], abs=1e-4)
            # It has not learnt, so whatever it answers, its attention does not move.
            assert page.locator("#s1-explorer .verdict.differs").count() == 1
        page.mouse.up()
        assert "step=0" in page.evaluate("location.hash")
        travel(page, -1)
        assert shown(page) == final


def test_a_failed_seed_is_named_and_not_offered(browser, report):
    with visit(browser, report, view().replace("seed=0", "seed=1")) as page:
        assert "it lacks a seed" in page.inner_text("#s1-explorer .refusal")
        assert page.locator("#s1-explorer .seed option").count() == 1
        assert "Training failed in seed 1" in page.inner_text("#s1-explorer")


@pytest.mark.parametrize("name", ["reference", "replica", "sir-2", "flip-flop", "report"])
def test_every_preset_fits_a_laptop_and_a_phone(browser, pages, report, name):
    file, fragment = (report, view()) if name == "report" else (pages[name], "")
    with visit(browser, file, fragment, height=720) as page:
        root = page.locator(".explorer").first
        presets = root.locator(".presets button").all()
        for width in 1280, 390:
            page.set_viewport_size({"width": width, "height": 720})
            for preset in presets:
                preset.dispatch_event("click")
                assert root.evaluate(CLIPPED) == []
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                if width == 1280:
                    board = root.locator(".board").bounding_box()
                    assert 0 <= presets[0].bounding_box()["y"] < board["y"] <= 720 - board["height"]


def test_a_long_sequence_fits_a_laptop_and_keeps_its_row_names_on_a_phone(browser, pages):
    with visit(browser, pages["replica"]) as page:
        add_trials(page, 8)
        assert len(tokens(page, "clean").split()) == 47
        assert page.locator(".explorer").evaluate(CLIPPED) == []
        page.set_viewport_size({"width": 390, "height": 720})
        board, name = page.locator(".board"), page.locator(".tokens th").last
        for end in 0, 46:
            control(page, f"clean-{end}").scroll_into_view_if_needed()
            box = name.bounding_box()
            assert 0 <= box["x"] < box["x"] + box["width"] < 100
        assert board.evaluate("each => each.scrollWidth > 2 * each.clientWidth")


def printed(page, path):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on PATH")
    page.pdf(path=path, format="A4")
    command = ["pdftotext", "-layout", path, "-"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\f")


def test_paper_keeps_each_folded_explorer_whole_under_its_heading(browser, report, tmp_path):
    with visit(browser, report) as page:
        sheets = [each for each in printed(page, tmp_path / "a.pdf") if "Try it live" in each]
    assert len(sheets) == 3
    assert all("gatescope patch" in each.partition("Try it live")[2] for each in sheets)


def test_paper_has_every_head_and_the_whole_of_a_long_sequence(browser, pages, tmp_path):
    with visit(browser, pages["sir-2"]) as page:
        add_trials(page, 12)
        length, folded = len(tokens(page, "clean").split()), page.locator('[data-head="L0H0"]')
        assert not folded.first.is_visible()
        sheet = printed(page, tmp_path / "a.pdf")[0]
        page.check(".heads input")
        assert folded.first.is_visible()
    assert sheet.count("L0H0") == 3
    positions = next(line for line in sheet.splitlines() if line.split()[:1] == ["position"])
    assert "".join(positions.split()[1:]) == "".join(map(str, range(length)))
