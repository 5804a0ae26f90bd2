"""A user's file and the helpers beside it: an edit to either never mixes old values with new."""

import sys
from importlib import import_module
from pathlib import Path

import pytest
from owning import define, edit, runner, write_mine

import gatescope as gs
from gatescope.code_digest import code_digest
from gatescope.own_code import is_users_module, own_class

mine = pytest.fixture(write_mine, autouse=True, name="mine")
run = pytest.fixture(runner, name="run")
HELPER = "import deeper\n\ndef size():\n    return deeper.SIZE\n"


def write_helpers(size, folder=Path()):
    (folder / "helper.py").write_text(HELPER)
    (folder / "deeper.py").write_text(f"SIZE = {size}\n")


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.full)])
@pytest.mark.parametrize(
    ("line", "call"), [("import helper", "helper.size()"), ("from helper import size", "size()")]
)
def test_an_edit_to_a_helper_has_every_seed_measured_again(line, call, workers, run):
    write_helpers(1)
    edit("import pandas", f"{line}\nimport pandas")
    name = define("Sized", f"return {{'size': {call}}}")
    assert run([name], workers=workers).tables["sized"]["value"].tolist() == [1, 1]
    run([name])
    assert not run.made
    write_helpers(2)
    assert run([name], "0-2", workers=workers).tables["sized"]["value"].tolist() == [2, 2, 2]
    assert "helper" not in sys.modules and not list(Path().glob("__pycache__"))


def test_two_folders_may_have_helpers_of_one_name():
    for size in 1, 2:
        (folder := Path(str(size))).mkdir()
        write_helpers(size, folder)
        text = "import gatescope as gs, helper\nclass A(gs.Measure):\n    size = helper.size()"
        (folder / "mine.py").write_text(text)
    assert [own_class("mine.py:A", gs.Measure, "", Path(n)).size for n in "121"] == [1, 2, 1]


def test_a_module_that_a_function_imports_itself_counts_too(monkeypatch):
    class Lazy(gs.Measure):
        def measure(self, model):
            import lazily_imported

            return {"size": lazily_imported.SIZE}

    Path("lazily_imported.py").write_text("SIZE = 1")
    monkeypatch.syspath_prepend(Path.cwd())
    before = code_digest(Lazy)
    assert code_digest(Lazy) == before
    import_module("lazily_imported").SIZE = 2
    assert code_digest(Lazy) != before
    del sys.modules["lazily_imported"]


GROWN = """
LIMIT = 0.005

class Grown(gs.Measure):
    def measure(self, model):
        return {"grown": (model.weights["unembed.b_U"].abs() > LIMIT).sum().item()}
"""


@pytest.mark.parametrize("more", [{"seeds": "0-2"}, {"epochs": 2}])
def test_a_tracked_threshold_that_no_untrained_model_shows_is_noticed(more, run):
    edit("class EmbeddingSize", GROWN + "\nclass EmbeddingSize")
    tracked = 'tracking.measures = ["mine.py:Grown"]'
    grown = run([], more=tracked).tables["curves"]["own_grown"]
    assert grown.iloc[0] == 0 < grown.iloc[-1]
    edit("LIMIT = 0.005", "LIMIT = 0.5")
    with pytest.raises(gs.GatescopeError, match=r"other code.*epoch-0001.*own_grown was 9, and is"):
        run([], more=tracked, **more)
    edit("LIMIT = 0.5", "LIMIT = 0.00501")  # another text, with the same values
    assert len(run([], more=tracked, **more).tables["curves"]) > len(grown)


def test_a_measure_whose_threshold_is_in_a_file_is_noticed_too(run):
    reading = GROWN.replace("> LIMIT", "> float(open('limit').read())")
    edit("class EmbeddingSize", reading + "\nclass EmbeddingSize")
    Path("limit").write_text("0.005")
    run([], more=(tracked := 'tracking.measures = ["mine.py:Grown"]'))
    Path("limit").write_text("0.5")
    with pytest.raises(gs.GatescopeError, match="other code"):
        run([], "0-2", more=tracked)


def test_a_digest_harms_nothing_and_stays_out_of_installed_packages(monkeypatch):
    Path("target/theirs-1.0.dist-info").mkdir(parents=True)
    Path("target/theirs.py").touch()
    Path("ours.py").touch()
    for folder in "target", ".":
        monkeypatch.syspath_prepend(Path(folder).resolve())
    assert list(map(is_users_module, ["ours", "theirs", "numpy", "json"])) == [True] + [False] * 3
    exec("def made(): pass", scope := {})
    with Path("log").open("w") as log:
        assert code_digest(log, scope["made"]) and log.write("still open")
