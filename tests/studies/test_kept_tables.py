"""What a study that is run again computes, keeps and sets aside."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from owning import define, edit, runner, write_mine
from places import ROOT

import gatescope as gs
from gatescope.code_digest import code_digest
from gatescope.own_code import own_class
from gatescope.studies import analysis_cache as kept

mine = pytest.fixture(write_mine, autouse=True, name="mine")
run = pytest.fixture(runner, name="run")


def test_only_what_is_new_is_computed_and_it_equals_a_fresh_study(run):
    one = "training.lr = [0.01]"
    run(["audit"], more=one)
    assert len(run.made) == 4
    run(["audit"], more=one)
    assert run.made == []
    both = ["audit", "mine.py:Norms"]
    run(both, more=one)
    assert run.made == [("norms", 0), ("norms", 1)]
    both.append(define("Other", "return {'seed': run.seed}"))
    run(both, more=one)
    assert run.made == [("other", 0), ("other", 1)]
    run(both, seeds="0-2", more=one)
    assert {seed for _, seed in run.made} == {2}
    grown = run(both, seeds="0-2", more=(two := "training.lr = [0.01, 0.02]"))
    assert len(run.made) == 3 * 4
    fresh = run(both, seeds="0-2", more=two, out="fresh")
    assert list(fresh.tables) == list(grown.tables)
    for name, table in fresh.tables.items():
        pd.testing.assert_frame_equal(table, grown.tables[name], check_exact=True)
    run(both, seeds="0-2", epochs=2, more=two)
    assert len(run.made) == 6 * 4


def test_an_edit_a_version_or_a_damaged_file_has_it_made_again(run):
    norms = run(["mine.py:Norms"], seeds="0").tables["norms"]["norm"]
    edit("weight.norm().item()", "2 * weight.norm().item()")
    assert run(["mine.py:Norms"], seeds="0").tables["norms"]["norm"].equals(2 * norms)
    edit('name = "norms"', 'name = "norms"\n    version = 2')
    run(["mine.py:Norms"], seeds="0")
    assert run.made == [("norms", 0)]
    file = Path("out/runs/main/seed-0/analyses/norms.zip")
    whole, rng = file.read_bytes(), np.random.default_rng(0)
    key = json.loads(kept.zipfile.ZipFile(file).read("about.json"))["key"]
    right = kept._read(file, key)
    for place in rng.integers(len(whole), size=300):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :])
        assert kept._read(file, key) in (None, right)
    file.write_bytes(whole[:99])
    assert run(["mine.py:Norms"], seeds="0").tables["norms"]["norm"].equals(2 * norms)


SOURCE = """
import functools, numpy as np, gatescope as gs
SCALE, TABLE, UNUSED = 2, np.zeros(5000), 7
@functools.cache
def helper(x, power=1):
    return sum(x * SCALE for _ in "a") ** power + TABLE[-1] + (x in {"p", "q"})
class Base(gs.Analysis):
    @property
    def size(self): return 3
    @staticmethod
    def fixed(): return 4
class Mine(Base):
    limit = 5
    def measure(self, run):
        return {"x": helper(self.size), **(super().summarise({}))}  # a comment
"""


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("= 2,", "= 3,", True),
        ("np.zeros(5000)", "np.arange(5000.0) == 2500", True),
        ("power=1", "power=2", True),
        ("x * SCALE", "x + SCALE", True),
        ('"q"', '"r"', True),
        ("return 3", "return 6", True),
        ("return 4", "return 6", True),
        ("limit = 5", "limit = 6", True),
        (", 7", ", 8", False),
        ("# a comment", "\n\nclass Unrelated: pass", False),
        ("class Base", "\n\nclass Base", False),
    ],
)
def test_the_digest_follows_what_a_class_uses_and_no_more(old, new, counts):
    digests = set()
    for source in SOURCE, SOURCE.replace(old, new):
        Path("mine.py").write_text(source)
        digests.add(code_digest(own_class("mine.py:Mine", gs.Analysis, "analysis", Path())))
    assert old in SOURCE and len(digests) == 1 + counts


def test_a_dropped_analysis_keeps_its_tables_while_they_are_true(run):
    define("Total", "return {'one': 1}")
    with Path("mine.py").open("a") as file:
        file.write("    def summarise(self, tables): return {'sum': tables['total'][['value']]}")
    first = run(["robustness", "mine.py:Total"])
    Path("mine.py").unlink()
    for analyses in ["claims"], []:
        later = run(analyses)
        assert run.made == [] and later.claims == first.claims
        for name, table in first.tables.items():
            order = [key for key in ("seed", "reading") if key in table]
            same = (
                each.sort_values(order, kind="stable", ignore_index=True)
                for each in (table, later.tables[name])
            )
            pd.testing.assert_frame_equal(*same)

    grown = run([], seeds="0-2")
    assert run.made == [("scores", 2)] and grown.tables["total_summary"]["n"].tolist() == [2]
    assert set(grown.tables["evidence"]["seed"]) == {0, 1} and not grown.claims
    lacks = grown.tables["unmeasured"].dropna()
    assert set(lacks["seed"]) == {2} and set(lacks["outcome"]) == {"left out"}
    assert {"sum.csv", "verdicts.csv", "claims.json"} < {
        p.name for p in Path("out/tables/earlier").iterdir()
    }
    assert "results are missing from" in gs.report("out").read_text("utf-8")

    Path("out/tables/figure3.parquet").unlink()
    assert "figure3" not in run([], seeds="0-2").tables and gs.report("out").exists()
    assert not {"total", "evidence", "unmeasured"} & set(run([], epochs=2).tables)
    assert len(pd.read_csv("out/tables/earlier/total.csv")) == 2


@pytest.mark.filterwarnings("ignore:.*was begun with")
def test_the_tables_of_a_released_folder_outlast_another_list():
    shutil.copytree(ROOT / "tests/released/version-1", "old")
    before, file = gs.results("old/study").tables["audit"], Path("old/study.toml")
    file.write_text('analyses = ["mine.py:Norms"]\n' + re.sub("analyses.*", "", file.read_text()))
    shutil.copy("mine.py", "old")
    tables = gs.study(file, "old/study", workers=1, progress=False).tables
    pd.testing.assert_frame_equal(tables["audit"], before)
    assert tables["norms"]["setting"].nunique() == 3


def test_old_rows_never_mix_into_a_new_analysiss_table_of_the_same_name(run):
    kinds = "model.kind = ['transformer', 'lstm']"
    run([define("Old", "return {'sizes': pd.DataFrame({'x': [1.0]})}")], more=kinds)
    body = "return {'sizes': pd.DataFrame({'x': [2.0] * bool(run.model.heads())})}"
    found = run([define("New", body)], more=kinds)
    assert found.tables["sizes"]["x"].tolist() == [2, 2] and list(found.made_by) == ["new"]
    assert "sizes" not in set(found.tables["comparisons"]["table"])
    assert pd.read_csv("out/tables/earlier/sizes.csv")["x"].tolist() == [1] * 4


def test_a_dropped_analysis_keeps_all_of_a_settings_seeds_or_none(run):
    """Those that had met `stop_at` already would be no fair sample."""
    grid = "training.lr = [0.01, 0.03]\npatience = 1\nstop_at = "
    probe = run([], seeds="0-2", more=grid + "1.0", out="probe").tables["runs"]
    best = probe.groupby("setting")["dev_accuracy"].min()
    # Every seed of one setting has met it, and some of the other's.
    stop, done = grid + str(best.max()), best.idxmax()
    assert (probe["dev_accuracy"] >= best.max()).sum() in (4, 5)
    first = run(["mine.py:Norms"], seeds="0-2", more=stop).tables["norms"]
    later = run([], seeds="0-2", epochs=2, more=stop).tables
    assert later["norms"].equals(first[first["setting"] == done].reset_index(drop=True))
    assert "norms" not in set(later["comparisons"]["table"])
    assert "norms" not in run([], seeds="0-1", epochs=2, more=stop).tables
    kept = [len(pd.read_csv(f"out/tables/earlier/{name}.csv")) for name in ("norms", "norms.2")]
    assert kept == [len(first), len(first) / 2]


def test_a_change_to_gatescope_itself_has_the_tables_made_again(run, monkeypatch):
    run(["plateau"], seeds="0")
    monkeypatch.setattr(kept, "package_digest", lambda: "another")
    run(["plateau"], seeds="0")
    assert run.made == [("scores", 0), ("plateau", 0)]


def test_a_users_file_of_a_new_tables_name_is_not_lost(run):
    run([], seeds="0")
    Path("out/tables/norms.csv").write_text("mine")
    run(["mine.py:Norms"], seeds="0")
    assert Path("out/tables/earlier/norms.csv").read_text() == "mine"


def test_a_finished_folder_is_extended_from_its_own_study_file(run, command, monkeypatch):
    monkeypatch.setattr("gatescope.api.studies.write_report", lambda *_: None)
    run(["mine.py:Norms"], more="training.lr = [0.01, 0.02]")
    Path("study.toml").unlink()
    line = "study", "out/study.json", "--out", "out", "--workers", 1, "--seeds", "0-2"
    assert json.loads(command(*line, "--dry-run", "--json").out)["epochs"] == 2
    assert command(*line, "--epochs", 2).code == 0
    runs = gs.results("out").tables["runs"]
    assert runs[["seed", "epochs"]].to_numpy().tolist() == [[0, 2], [1, 2], [2, 2]] * 2
    for text, cause in ("{", "not a study in valid JSON"), ("[]", "no keys"):
        Path("other.json").write_text(text)
        assert cause in command("study", "other.json", "--dry-run").err


def test_a_number_of_seeds_is_said_to_be_one_seed(run):
    with pytest.warns(gs.GatescopeWarning, match='seeds 20 is that one seed.*"0-19"'):
        assert run([], seeds=20, epochs=0).tables["runs"]["seed"].tolist() == [20]
