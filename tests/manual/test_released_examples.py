"""The examples in the manual of 0.2.0 still run, at a tiny size.

They are in tests/released/0.2.0/manual. The default run has those that today's manual has
rewritten, since the others are run from there.
"""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import made_up
import pandas as pd
import pytest
from places import ROOT
from running_examples import PAGES, blocks, lines, replaced, run_line

import gatescope as gs

MANUAL = ROOT / "tests/released/0.2.0/manual"
CHANGELOG = (ROOT / "CHANGELOG.md").read_text("utf-8")
RELEASED = {path.stem: blocks(path) for path in sorted(MANUAL.glob("*.md")) if blocks(path)}

# These take an hour, or download a model. The tests of today's manual run them.
LEFT_TO_TODAY = re.compile(r"studies/|--preset (pool|paper|contrast) |python -m |make bench|hf:")
WITH_A_TEST_BELOW = "clusters", "language-models"
GOES_ON_FROM = {"results": "studies"}

SMALLER_COMMANDS = {
    "train": ["--seeds", 0, "--epochs", 1, "--sequences", 64, "--track-pairs", 8],
    "replicate": ["--seeds", 0, "--epochs", 0, "--trials", 3, "--workers", 1],
    "study": ["--workers", 1],
    "likeness": ["--workers", 1],
    "subspace": ["--count", 12, "--steps", 0, "--dimensions", 1],
    **dict.fromkeys(["audit", "generalise", "circuit", "mechanism", "calibrate"], ("--count", 12)),
    **dict.fromkeys(["lesion", "decode", "costs"], ("--count", 40)),
}
TINY = "training.sequences = 64\ntracking.pairs = 8\n"
SMALLER_PAGES = {
    "behaviour": {'costs("reference")': 'costs("reference", count=40)'},
    "curricula": {"0-7": "0", "epochs = 30\n": f"epochs = 1\n{TINY}", "=2)": "=1, sequences=64)"},
    "own-analysis": {
        "0-4": "0-1",
        "epochs = 3\n": f"epochs = 1\ntask.trials = 3\n{TINY}",
        "epochs=3": "epochs=1, sequences=64, workers=1",
    },
    "own-model": {"64_000": "64", "40_000": "64", "count=300": "count=12"},
    "python": {"epochs=2": "epochs=1, sequences=64", "audit(model)": "audit(model, count=12)"},
    "results": {"audit(halfway)": "audit(halfway, count=12)"},
    "studies": {
        "0-7": "0-1",
        "epochs = 30\n": "epochs = 2\ntraining.sequences = 512\ntracking.pairs = 8\n",
        "[3, 6]": "[3]\ntrials = 3",
    },
    "subspace": {"subspace(model": "subspace(model, count=12, steps=0"},
    "tutorial": {
        "epochs=6": "epochs=1, sequences=512",
        "sample(200": "sample(20",
        "audit(model)": "audit(model, count=12)",
        "32_000": "64",
        "count=300": "count=12",
        "0-2": "0-1",
        "50_000": "64",
        "plt.show()": "plt.close()",
    },
}
# The blocks that a page has the reader save, by their number.
SAVED_AS = {
    "curricula": {2: "curriculum.toml"},
    "own-analysis": {0: "mine.py", 1: "norms.toml", 3: "mine.py", 5: "mine.py"}
    | {4: "tracked.toml", 6: "cell.toml"},
    "own-task": {0: "one_two_ax.py", 2: "pooled.py", 4: "mixed.py"},
    "studies": {0: "width.toml"},
}

pytestmark = pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    """A clone's results, and the files of people's data that the examples name."""
    monkeypatch.chdir(tmp_path)
    Path("results").symlink_to(ROOT / "results")
    people = made_up.people(4, 2, 60)
    people.to_csv("data.csv", index=False)
    frame = people["trial_type"].map({"reference": "red", "comparison": "blue"})
    probes = people.assign(trial_type="html-keyboard-response", frame=frame, task="probe")
    practice = probes[:9].assign(phase="practice", block=-1)
    pd.concat([practice, probes.assign(phase="main")]).to_csv("jspsych.csv", index=False)


@pytest.fixture
def run_page(command, monkeypatch):
    """Runs a page's blocks in order, or only those with the given numbers."""

    def run(page, numbers=None):
        kinds, texts = zip(*RELEASED[page], strict=True)
        texts = replaced("\0".join(texts), SMALLER_PAGES.get(page, {})).split("\0")
        names = {}
        for number in numbers or range(len(texts)):
            if file := SAVED_AS.get(page, {}).get(number):
                with Path(file).open("a") as saved:
                    saved.write(f"{texts[number]}\n")
            if kinds[number] == "python":
                exec(texts[number], names)
            elif kinds[number] == "toml":
                assert len(gs.estimate(file, workers=1))
            else:
                for words in lines(texts[number]):
                    if not left_to_today(words):
                        run_line(words, SMALLER_COMMANDS, command, monkeypatch)

    return run


def left_to_today(words):
    return LEFT_TO_TODAY.search(" ".join(words))


def shell_lines(found):
    return [words for kind, text in found if kind == "sh" for words in lines(text)]


def upgrade_step(words):
    """Marks a change to an example that the changelog asks for in these words."""
    assert words in CHANGELOG


@pytest.mark.full
@pytest.mark.parametrize(
    "page", [page for page in RELEASED if page not in (*WITH_A_TEST_BELOW, *GOES_ON_FROM.values())]
)
def test_a_pages_examples_run(page, run_page):
    if page in GOES_ON_FROM:
        run_page(GOES_ON_FROM[page])
    run_page(page)


@pytest.mark.parametrize(("page", "number"), [("behaviour", 3), ("curricula", 0)])
def test_an_example_that_has_been_rewritten_runs(page, number, run_page):
    run_page(page, [number])


def test_what_is_not_run_here_stands_in_todays_manual():
    """If this fails, find a way to run the released example here."""
    today = [block for path in PAGES.values() for block in blocks(path)]
    todays_lines = shell_lines(today)
    for page in RELEASED.values():
        for words in filter(left_to_today, shell_lines(page)):
            assert words in todays_lines
    for block in RELEASED["language-models"]:
        assert block in today
    script = "name_movers.py"
    assert (MANUAL / script).read_text() == (ROOT / "examples" / script).read_text()


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_replicate_runs_its_former_preset_after_the_upgrade_step():
    upgrade_step(step := "make replicate PRESET=pool-quick")
    shown = subprocess.check_output([*step.split(), "--dry-run"], cwd=ROOT, text=True)
    assert " ".join(shell_lines(RELEASED["replication"])[0]) in shown


@pytest.mark.full
def test_steering_prints_what_the_manual_quoted_after_the_upgrade_step(capsys):
    former = "results/pool/models/seed-45.safetensors"
    upgrade_step(f"The former one is `{former}`")
    _, example = RELEASED["recording"][0]
    exec(replaced(example, {"replica": former}), {})
    printed = re.findall(r"(\d+)%", capsys.readouterr().out)
    assert list(map(int, printed)) == pytest.approx([88, 44, 2], abs=1)


def test_a_file_with_the_columns_shown_is_scored():
    header = re.search(r"```csv\n(.*)", (MANUAL / "behaviour.md").read_text())[1]
    people = pd.read_csv("data.csv")[header.split(",")]
    people.assign(rt=people["rt"] / 1000).to_csv("shown.csv", index=False)
    assert gs.behaviour("shown.csv").costs.loc["rt", "opening"]["n"] == 4


def test_the_cluster_table_gives_a_job_script():
    Path("study.toml").write_text(RELEASED["clusters"][1][1])
    script = gs.job_script("study.toml")
    assert all(each in script for each in ("short", "08:00:00", "python/3.12", "avx2"))


@pytest.mark.full
def test_a_study_runs_on_a_plain_scheduler(command, monkeypatch):
    """The example's first two lines are Dask's. This starts the same on a free port."""
    distributed = pytest.importorskip("distributed")
    Path("width.toml").write_text(f"seeds = 0\nepochs = 1\nanalyses = []\n{TINY}")
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        address = {"tcp://localhost:8786": cluster.scheduler_address}
        run_line(lines(replaced(RELEASED["clusters"][0][1], address))[-1], {}, command, monkeypatch)
    assert gs.results("runs/width").tables["runs"]["status"].tolist() == ["finished"]


@pytest.mark.full
def test_the_readmes_picture_is_drawn(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["gates.py", "gates.svg"])
    runpy.run_path(MANUAL / "gates.py", run_name="__main__")
    assert "Input gate" in Path("gates.svg").read_text("utf-8")
