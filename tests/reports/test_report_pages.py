"""Reports in Chromium: on a laptop, on a phone, and on paper."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from browser import chromium, visit
from places import ROOT
from playwright.sync_api import expect

import gatescope as gs
from gatescope.reports.page import write_report
from gatescope.store.results import read_results

pytestmark = pytest.mark.full

RESULTS = ROOT / "results"
A4 = 688  # pixels between the margins
# Text that is cut off by its figure's edge, and the smallest text, in pixels on screen.
FIGURES = """() => [...document.querySelectorAll(".picture > svg")]
  .filter(svg => svg.checkVisibility()).map(svg => {
    const box = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll("text")];
    const out = ({left, right}) => left < box.left - 2 || right > box.right + 2;
    const sizes = texts.map(text => parseFloat(getComputedStyle(text).fontSize));
    return {
      name: svg.querySelector("[id]").id, left: box.left, right: box.right,
      cut: texts.filter(text => out(text.getBoundingClientRect())).map(text => text.textContent),
      smallest: Math.min(...sizes) * box.width / svg.viewBox.baseVal.width,
    };
  })"""
SCROLLED = """() => [...document.querySelectorAll(".scroll")]
  .filter(box => box.scrollWidth > box.clientWidth + 1).map(box => {
    box.scrollLeft = box.scrollWidth;
    const name = box.querySelector("tbody th").getBoundingClientRect();
    return {section: box.closest("section").id, left: name.left, right: name.right};
  })"""


def redrawn(name, folder):
    results = read_results(shutil.copytree(RESULTS / name, folder))
    return write_report(results, folder)


def with_a_failed_seed(folder):
    """Three settings, which start folded, on a third task."""
    (folder.parent / "study.toml").write_text(
        'name = "Widths"\nseeds = [0, 1]\nepochs = 1\nengine = "autograd"\nanalyses = ["audit"]\n'
        'task = {name = "sir-2", trials = 8}\ntraining.sequences = 256\nmodel.d_model = [4, 6, 8]'
    )
    results = gs.study(folder.parent / "study.toml", folder, workers=1, progress=False)
    runs, audit = results.tables["runs"], results.tables["audit"]
    setting = runs["setting"].iloc[0]
    failed = (runs["setting"] == setting) & (runs["seed"] != results.analysed[setting])
    runs.loc[failed, ["status", "failure", "accuracy"]] = "failed", "the loss diverged", np.nan
    results.tables["audit"] = audit.merge(runs.loc[~failed, ["setting", "seed"]])
    return write_report(results, folder)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module", params=["full", "pool", "brain", "brain-capacity", "failed"])
def report(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / request.param
    if request.param == "failed":
        return with_a_failed_seed(folder)
    return redrawn(request.param, folder)


def unfold(page):
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")


def test_a_laptop_shows_the_whole_opening_and_clips_nothing(browser, report):
    with visit(browser, report) as page:
        page.set_viewport_size({"width": 1280, "height": 720})
        for part in ".about", ".task", ".strip", ".gate", ".answer", "figure":
            box = page.locator(f".opening {part}").bounding_box()
            assert 0 < box["height"] <= 720 - box["y"], part
        assert ("1 failed to train" in page.inner_text(".answer")) == ("failed" in report.parts)
        links = page.locator(".opening nav a").all()
        assert 1 < len(links) <= 7
        for link in links:  # one that leads into a folded setting must open it
            link.click()
            expect(page.locator(link.get_attribute("href"))).to_be_in_viewport()
        unfold(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280
        assert page.evaluate(SCROLLED) == []
        assert [each for each in page.evaluate(FIGURES) if each["cut"]] == []


def test_a_phone_fits_every_figure_legibly_and_keeps_row_names_in_view(browser, report):
    with visit(browser, report, width=390) as page:
        unfold(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        drawn, tables = page.evaluate(FIGURES), page.evaluate(SCROLLED)
        assert len(drawn) + page.locator("figure .strip:visible").count() == (
            page.locator("figure").count()
        )
        for each in drawn:
            assert 0 <= each["left"] < each["right"] <= 390, each
            assert each["smallest"] >= 7 and not each["cut"], each
        assert tables and all(0 <= each["left"] < each["right"] < 230 for each in tables), tables


def test_paper_has_every_fold_open_and_no_heading_at_the_foot_of_a_page(browser, report):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on PATH")
    with visit(browser, report, width=A4) as page:
        headings = page.locator("main :is(h2, h3, h4, summary)").all_text_contents()
        folded = page.locator("details:not([open]) .scroll tbody").evaluate_all(
            "all => all.map(each => each.querySelector('tr:last-child th').textContent)"
        )
        page.pdf(path=report.with_suffix(".pdf"), format="A4")
        page.emulate_media(media="print")
        assert page.locator(".scroll:visible").count() == page.locator(".scroll").count()
        assert page.evaluate(SCROLLED) == []
    command = ["pdftotext", "-layout", report.with_suffix(".pdf"), "-"]
    sheets = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\f")
    headings = {" ".join(each.split()) for each in headings}
    lines = [[" ".join(line.split()) for line in each.strip().splitlines()] for each in sheets[:-1]]
    printed = {line for each in lines for line in each}
    assert all(any(line.startswith(each[:40]) for line in printed) for each in headings)
    assert all(each.split()[0] in re.findall(r"\S+", " ".join(printed)) for each in folded)
    assert [each[-1] for each in lines if each[-1] in headings] == []
