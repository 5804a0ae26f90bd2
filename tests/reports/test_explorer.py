"""The explorer in real Chromium, against Python's numbers."""

import json
import re
import shlex
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from browser import assert_same_runs, chromium, control, shown, tokens, travel, visit
from places import ROOT
from plain import FIGURE3, FIGURE3_B, random_model
from pooled import AS_PRINTED, Lookup, Numbered, PooledSIR2, any_tokens

import gatescope as gs
from gatescope.paper.figure3 import figure3
from gatescope.reports.explorer import alone, seeds
from gatescope.reports.explorer.packing import explorer
from gatescope.reports.explorer.rules import rule_table
from gatescope.reports.memory import Memory, walk
from gatescope.reports.rendering import script
from gatescope.store.opening import load
from gatescope.tasks import make_task

DOCS = ROOT / "docs"
full = partial(pytest.param, marks=pytest.mark.full)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return gs.explore("reference", tmp_path_factory.mktemp("explorer") / "reference.html")


@pytest.fixture
def page(browser, file):
    with visit(browser, file) as opened:
        yield opened


@pytest.fixture
def agrees(command):
    """Runs the command that the page shows, which must print the page's numbers."""

    def check(page):
        program, *arguments = shlex.split(page.inner_text(".command code").replace("\\\n", ""))
        done = command(*arguments, "--json")
        assert (program, done.code) == ("gatescope", 0), done.err
        assert_same_runs(shown(page), json.loads(done.out))

    return check


def holds(page, run):
    return (
        page.locator(f'tbody[data-run="{run}"] .memory td').last.locator(".held").all_inner_texts()
    )


def test_each_row_of_figure3_is_one_click(page, reference, agrees):
    assert not page.locator(".seed").is_visible()
    for index, (name, row) in enumerate(figure3(reference).groupby("row")):
        control(page, f"preset-{index}").click()
        assert control(page, f"preset-{index}").get_attribute("aria-pressed") == "true"
        run = shown(page)["clean" if name == "a" else "patched"]
        layer1 = np.mean([run["attention"]["L1H0"], run["attention"]["L1H1"]], axis=0)
        assert layer1 == pytest.approx(list(row["attention"]), abs=1e-4)
        assert run["logit_diff"] == pytest.approx(row["logit_diff"].iloc[0], abs=1e-4)
        unlike = row["prediction"].iloc[0] != row["paper"].iloc[0]
        assert page.inner_text(".verdict").startswith("Differs" if unlike else "Agrees")
        assert ("≠" in control(page, f"preset-{index}").inner_text()) == unlike
        if name != "a":
            agrees(page)


def test_the_wider_patch_is_one_click_and_back_undoes_it(page, agrees):
    opening = shown(page)
    assert "spills" in page.inner_text(".verdict")
    assert "gatescope explore replica" in page.inner_text(".offers")
    control(page, "widen-positions").click()
    assert "--from L0 --to L1.k --at 0-14 " in page.inner_text(".command code")
    agrees(page)
    wider = shown(page)
    assert (opening["patched"]["prediction"], wider["patched"]["prediction"]) == ("same", "diff")
    travel(page, -1)
    assert shown(page) == opening
    travel(page, 1)
    assert shown(page) == wider


def test_a_click_changes_the_token_the_memory_and_the_answer(page, reference):
    control(page, "preset-0").click()
    assert (tokens(page, "clean"), holds(page, "clean")) == (FIGURE3, ["Sym2", "Sym1"])
    control(page, "clean-8").click()
    assert (tokens(page, "clean"), holds(page, "clean")) == (FIGURE3_B, ["Sym2", "Sym0"])
    expected = gs.predict(reference, FIGURE3_B).iloc[0]
    assert shown(page)["clean"]["prediction"] == expected["prediction"] == "diff"
    assert shown(page)["clean"]["logit_diff"] == pytest.approx(expected["logit_diff"], abs=1e-4)
    assert page.inner_text(".command code") == f"echo '{FIGURE3_B}' | gatescope predict reference -"
    control(page, "clean-10").click(modifiers=["Shift"])
    assert page.locator(".wrong").all_inner_texts() == ["diff"]


def test_a_click_and_its_undoing_keep_the_pair(page):
    control(page, "preset-1").click()
    pair = tokens(page, "clean"), tokens(page, "corrupt")
    control(page, "clean-8").click()
    assert (tokens(page, "corrupt"), tokens(page, "clean")) == pair
    control(page, "clean-8").click(modifiers=["Shift"])
    assert (tokens(page, "clean"), tokens(page, "corrupt")) == pair


@pytest.mark.full
def test_one_enter_too_many_does_no_harm(page):
    def enter(key, times=1):
        control(page, key).focus()
        for _ in range(times):
            page.keyboard.press("Enter")
        return page.evaluate("document.activeElement.dataset.key")

    control(page, "preset-1").click()
    clean = tokens(page, "clean")
    for kind in "receiver", "sender":
        assert enter(f"add-{kind}", 8) == f"add-{kind}"
        assert control(page, f"add-{kind}").is_disabled()
        assert enter(f"drop-{kind}-1") == enter(f"drop-{kind}-0") == f"{kind}-0"
    assert tokens(page, "clean") == clean
    for key, length in ("add-trial", 47), ("drop-trial", 3):
        assert (enter(key, 13), len(tokens(page, "clean").split())) == (key, length)
    assert enter("drop-copy") == "make-copy"


def test_a_patch_by_keyboard_alone_and_the_address_keeps_it(page, agrees):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    def tab_to(key):
        for _ in range(30):
            press("Tab")
            if page.evaluate("document.activeElement.dataset.key") == key:
                return
        raise AssertionError(f"Tab never reaches {key}")

    tab_to("preset-0")
    press("Enter")
    tab_to("make-copy")
    press("Enter", "End", "ArrowLeft", "ArrowDown")
    assert tokens(page, "corrupt") == FIGURE3.replace("ignore Reg1", "ignore Reg0")
    tab_to("sender-0")
    press("ArrowDown")
    tab_to("receiver-0")
    press("ArrowUp", "ArrowUp", "ArrowUp", "Tab", "Enter", "Tab", "End", "Space")
    assert "--from L0H0 --to L1.q --at 14 " in page.inner_text(".command code")
    agrees(page)
    before = page.inner_text(".explorer")
    page.reload()
    assert page.inner_text(".explorer") == before


def test_a_patch_that_cannot_be_made_or_reach_the_answer_says_so(page):
    control(page, "receiver-0").select_option("logits")
    assert "cannot reach the answer" in page.inner_text(".finding")
    control(page, "receiver-0").select_option("L0.k")
    assert "must come before" in page.inner_text(".card.patched")
    assert list(shown(page)) == ["clean", "corrupt"]


@pytest.mark.parametrize(
    "change", ["Sym2>Sym9", "seed=model>seed=4", "8-11>8-9999999999", "L1.k>L7.k", "&from=L0>"]
)
def test_a_bad_address_is_ignored_with_a_message(page, change):
    control(page, "preset-1").click()
    before = shown(page)
    page.evaluate(
        "hash => location.hash = hash", "#" + page.url.split("#")[1].replace(*change.split(">"))
    )
    page.wait_for_selector(".refusal:not(:empty)")
    assert shown(page) == before


def own_task(folder):
    source = re.search(
        r"```python\n(.*?)```", (DOCS / "guides/own-task.md").read_text(), re.DOTALL
    )[1]
    (folder / "ax.py").write_text(source)
    return make_task({"name": "ax.py:OneTwoAX"}, folder)


@pytest.mark.parametrize(
    ("task", "shape", "slots"),
    [
        (gs.SIR2(), {"layers": 3, "heads": 3, "biases": True}, ["slot 1", "slot 2"]),
        (gs.FlipFlop(trials=12), {"layers": 1, "heads": 1}, ["bit"]),
        full(gs.ReferenceBack(opening="hidden"), {"biases": True}, ["Reg0", "Reg1"]),
        full(gs.ReferenceBack(symbols=10, hide_answers=True), {"d_head": 3}, ["Reg0", "Reg1"]),
        (None, {"positions": "sinusoidal"}, ["digit", "part 2"]),
    ],
    ids=["sir-2", "flip-flop", "hidden opening", "many symbols", "a user's"],
)
def test_any_transformer_on_any_task(
    browser, command, agrees, tmp_path, monkeypatch, task, shape, slots
):
    monkeypatch.chdir(tmp_path)
    # The page works in float64, and these wild weights lose more than 1e-4 in float32.
    monkeypatch.setattr(gs, "load", lambda *given, **how: load(*given, **how).to(torch.float64))
    named = [] if task else ["--task", "ax.py:OneTwoAX"]
    model, rng = random_model(task or own_task(tmp_path), **shape), np.random.default_rng(0)
    assert Memory.of(model.task).names == slots
    gs.save(model, "a model's.safetensors")
    done = command("explore", "a model's.safetensors", *named, "--json")
    assert json.loads(done.out) == {"out": "explorer.html"}
    with visit(browser, tmp_path / "explorer.html") as page:
        agrees(page)
        for key in "add-trial", "add-sender", "add-receiver", "all-0", "all-1":
            control(page, key).click()
        first, last = model.heads()[0], model.heads()[-1]
        choices = ["embed", "embed" if first == last else first, f"{last}.v", "logits"]
        menus = "sender-0", "sender-1", "receiver-0", "receiver-1"
        for menu, choice in zip(menus, choices, strict=True):
            control(page, menu).select_option(choice)
        for side in "clean", "corrupt":
            token = control(page, f"{side}-{rng.integers(len(tokens(page, side).split()))}")
            token.press("ArrowDown")
            trials = model.task.parse(tokens(page, side))
            right = model.task.words(trials.answer)[0] if trials.decided[0] else None
            said = shown(page)[side]["prediction"]
            remark = "✓ right" if said == right else f"✗ should be {right}"
            assert page.inner_text(f".card.{side} .remark") == (
                remark if right else "no right answer"
            )
        agrees(page)


def test_a_pool_shows_figure3_as_printed_and_takes_any_symbol(browser, tmp_path):
    model = gs.load("constructed:gating", gs.ReferenceBack(trials=3, pool=50))
    with visit(browser, gs.explore(model, tmp_path / "pool.html")) as page:
        control(page, "preset-0").click()
        assert (tokens(page, "clean"), holds(page, "clean")) == (AS_PRINTED, ["Sym5", "Sym4"])
        control(page, "clean-10").select_option("Sym47")
        assert holds(page, "clean") == ["Sym5", "Sym47"]
        assert shown(page)["clean"]["prediction"] == "diff"
        assert page.inner_text(".card.clean .remark") == "✓ right"


@pytest.mark.parametrize(
    "task",
    [
        gs.ReferenceBack(pool=50, registers=3),
        gs.ReferenceBack(pool=3),
        gs.ReferenceBack(pool=12, held_out_pairs=2, held_out_symbols=1),
        gs.ReferenceBack(pool=9, opening="hidden", trials=5),
        full(gs.ReferenceBack(pool=50, opening="hidden")),
        PooledSIR2(),
        Lookup(),
    ],
    ids=["3 registers", "of 3", "held out", "hidden", "hidden, of 50", "sir-2", "symbols as slots"],
)
def test_a_pools_table_is_complete_and_follows_the_plain_rules(page, task):
    table, memory = rule_table(task), Memory.of(task)
    assert table["complete"]
    sequences = [task.words(each[:-1]).tolist() for each in any_tokens(task, 60)]
    found = page.evaluate(
        f"""([task, all]) => {{
          {script().partition("const explorers")[0]}
          return all.map((tokens) => follow(task, readRules(task), tokens));
        }}""",
        [{"fields": list(task.fields), "rules": json.loads(json.dumps(table))}, sequences],
    )
    for sequence, trials in zip(sequences, found, strict=True):
        for trial, (state, _, outcome) in zip(trials, walk(task, sequence), strict=True):
            assert trial["answer"] == (None if outcome.by_chance else outcome.answer)
            assert trial["reads"] == memory.name(outcome.reads)
            assert trial["writes"] == memory.name(outcome.writes)
            for text, true in zip(trial["contents"], memory.contents(state), strict=True):
                if "…" not in text + true:
                    assert sorted(re.split("[ /]", text)) == sorted(re.split("[ /]", true))


def test_a_symbol_held_as_a_number_is_not_shown_under_another_name():
    assert {tuple(each) for each in rule_table(Numbered())["contents"]} == {("?",)}


@dataclass(frozen=True)
class Tally(gs.Task):
    """Its states are far too many to list, and its tokens look like markup."""

    name = "</script><b>x"
    length = 12

    @property
    def fields(self):
        return {"item": ("</script>", "<b>", *"abcdef"), "answer": ("<!--", "it's")}

    def start(self):
        return ""

    def step(self, state, trial):
        return state + trial[0][1:2] + trial[0][0], gs.Outcome(self.answers[len(state) % 3 == 0])


def test_too_many_states_degrade_and_say_so_and_markup_stays_text(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(alone, "explorer", partial(explorer, most_cells=1000))
    model = random_model(Tally())
    with visit(browser, gs.explore(model, tmp_path / "tally.html")) as page:
        assert page.inner_text("h1") == f"A model on {Tally.name}"
        assert "too many states" in page.inner_text("main")
        assert "unknown" not in page.inner_text(".card.clean")
        for position in 0, 2, 4:
            control(page, f"clean-{position}").click()
        assert "right answer unknown" in page.inner_text(".card.clean")
        expected = gs.predict(model, tokens(page, "clean"))["logit_diff"][0]
        assert shown(page)["clean"]["logit_diff"] == pytest.approx(expected, abs=1e-4)
        assert page.locator("b").count() == 0
        with page.expect_download() as download:
            control(page, "save").click()
        saved = gs.load(download.value.path(), Tally())
    assert all((saved.weights[name] == w.float()).all() for name, w in model.weights.items())


@dataclass(frozen=True)
class Steps(gs.Task):
    """Short steps reach late what a long one reaches at once."""

    name = "steps"
    length = 4

    @property
    def fields(self):
        return {"step": ("1", "2"), "answer": ("y", "n")}

    def start(self):
        return 0

    def step(self, state, trial):
        return state + int(trial[0]), gs.Outcome("y")


@pytest.mark.parametrize("example", ["", "1 y 1 y 1 y 1", "2 y 2 y 2 y 2", "1 y 1 y 2 y 1"])
def test_examples_neither_add_states_nor_hide_any(example):
    table = rule_table(Steps(), [example.split()], most_cells=4 * 7)
    assert table["complete"]
    assert sorted(int(held) for (held,) in table["contents"]) == list(range(7))
    assert not rule_table(Steps(), [example.split()], most_cells=4 * 6)["complete"]


@pytest.mark.parametrize("points", [1, 1000, 1002, 2999])
def test_a_thinned_curve_keeps_both_ends(points):
    table = pd.DataFrame({"seed": 0, "epoch": range(points), "loss": 1.0})
    epochs = seeds._curves(SimpleNamespace(tables={"curves": table}), 0)[0]["epochs"]
    assert (epochs[0], epochs[-1]) == (0, points - 1)
    assert len(set(epochs)) == len(epochs) <= seeds.MOST_POINTS


def test_the_script_holds_no_token_of_any_task():
    words = set(re.findall(r"\w+", re.sub(r"//.*", "", script())))
    assert not words & {"store", "ignore", "Reg0", "Sym0", "diff", "register", "symbol", "S1"}


def test_what_cannot_be_explored_is_refused(command, tmp_path, monkeypatch):
    done = command("explore", "reference", "--out", tmp_path / "model.safetensors")
    assert (done.code, "FILE.html" in done.err) == (2, True)
    monkeypatch.setattr(alone, "MOST_WEIGHTS", 1000)
    done = command("explore", "reference", "--out", tmp_path / "page.html")
    assert (done.code, "a page can run 1,000" in done.err) == (2, True)
    assert not list(tmp_path.iterdir())


def test_a_report_needs_a_users_task_named_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own_task(tmp_path)
    Path("ax.toml").write_text(
        'name = "ax"\nseeds = [0]\nepochs = 0\nanalyses = []\nengine = "autograd"\n'
        'task.name = "ax.py:OneTwoAX"\nmodel.d_model = 8\ntracking.pairs = 0'
    )
    gs.study("ax.toml", "out", workers=1, progress=False)
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert '"option": "../ax.py:OneTwoAX"' in page
    assert "--task FILE.py:CLASS" in gs.report("out").read_text(encoding="utf-8")
    assert gs.report("out", task={"name": "ax.py:OneTwoAX"}).read_text(encoding="utf-8") == page


def test_an_explorer_replaces_an_explorer_and_no_other_page(tmp_path):
    page = tmp_path / "page.html"
    assert gs.explore("reference", page) == gs.explore("constructed:constant", page)
    assert re.findall(r"The model (\S+) is", page.read_text("utf-8")) == ["constructed:constant"]
    page.write_text("<h1>My report</h1>")
    with pytest.raises(gs.GatescopeError, match="not an explorer, and would be lost"):
        gs.explore("reference", page)
    assert page.read_text() == "<h1>My report</h1>"
