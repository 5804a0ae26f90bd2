"""Real Chromium, and what a page's explorer shows."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

BROWSERS = "chromium", "chromium-browser", "google-chrome"
_READ = """root => Object.fromEntries([...root.querySelectorAll(".card[data-run]")].map(card => {
  const rows = root.querySelectorAll(`tbody[data-run="${card.dataset.run}"] [data-head]`);
  const shares = row => [...row.querySelectorAll("td")].map(cell => Number(cell.dataset.value));
  return [card.dataset.run, {
    prediction: card.querySelector(".prediction").textContent,
    logit_diff: Number(card.querySelector(".logit").dataset.value),
    attention: Object.fromEntries([...rows].map(row => [row.dataset.head, shares(row)])),
  }];
}))"""


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not path and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    assert path, "CI must have chromium"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@contextmanager
def visit(browser, file, fragment="", width=1280, height=900):
    """The page, which must log nothing and ask for nothing but itself."""
    page, requests, errors = browser.new_page(viewport={"width": width, "height": height}), [], []
    page.on("request", lambda request: requests.append(request.url.partition("#")[0]))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(file.as_uri() + fragment)
    yield page
    page.close()
    assert (set(requests), errors) == ({file.as_uri()}, [])


def control(page, key):
    return page.locator(f'[data-key="{key}"]')


def navigate(page, action):
    """Runs JavaScript that changes the address's fragment, and waits for the page to follow it."""
    page.evaluate(f"new Promise(done => {{ onhashchange = () => setTimeout(done); {action} }})")


def travel(page, steps):
    navigate(page, f"history.go({steps})")


def shown(page):
    """Each run on screen, shaped like the output of `gatescope patch --json`."""
    return page.locator(".explorer").first.evaluate(_READ)


def tokens(page, run):
    cells = page.locator(f'tbody[data-run="{run}"] .tokens td > *')
    return " ".join(cells.evaluate_all("all => all.map(each => each.value || each.textContent)"))


def assert_same_runs(found, expected):
    assert list(found) == list(expected)
    for run, wanted in expected.items():
        assert found[run]["prediction"] == wanted["prediction"]
        assert found[run]["logit_diff"] == pytest.approx(wanted["logit_diff"], abs=1e-4)
        assert list(found[run]["attention"]) == list(wanted["attention"])
        for head, shares in wanted["attention"].items():
            assert found[run]["attention"][head] == pytest.approx(list(shares), abs=1e-4)
