"""The table `seeds`: each seed's claims, its kind of solution, and the typical seed."""

import copy
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from places import ROOT

import gatescope as gs
from gatescope.findings.analyses import ANALYSES, SCORES
from gatescope.models.kinds.transformer import constructed as building
from gatescope.paper.claims import OF_ONE_MODEL
from gatescope.paper.seeds import MARKERS, how_typical, seeds_table, typical_seed
from gatescope.reports.sections import seeds as seeds_section
from gatescope.reports.view import views
from gatescope.store.results import read_results, write_results
from gatescope.studies.carried_tables import CarriedTables

TASK = gs.ReferenceBack(trials=4)
IDS = [claim.id for claim in OF_ONE_MODEL]
RESULTS = ROOT / "results"
JUDGED_BY_ONE_SEED = ROOT / "tests/released/version-1-claims"


def searching():
    """As the constructed `gating`, but the match is found by L0H1, which looks back for the
    target's symbol and marks the trials that show it. Layer 1 prefers a marked trial's `same`.
    """
    task, lead = gs.ReferenceBack(trials=4, symbols=3), 20.0
    net = building._Wiring(task)
    register, symbol = (task.ids(task.fields[field]) for field in ("register", "symbol"))
    gathers, _, reads, says = building._by_position(task, 2, 2 * lead, lead / 4)
    net.attend(0, 0, gathers)
    net.attend(1, 0, reads)
    net.copy(0, 0, np.concatenate([task.ids(["store"]), register]), net.gathered, 3)
    net.seek(net.position, net.gathered, task.ids(["store"]), building._gate(task))
    net.seek(net.gathered[register], net.gathered, register, building._gate(task))
    trials, shown = np.arange(task.length), np.arange(2, task.context, 4)
    net.q[0][1, net.own[symbol], symbol], net.k[0][1, net.own[symbol], symbol] = lead, 1
    net.v[0][1, shown, trials] = net.o[0][1, trials, net.addressed[trials]] = 1
    net.q[1][0, net.addressed[trials], shown] = 3 * lead
    net.v[1][0, net.position, 0], net.o[1][0, 0, -1] = says, 1
    net.w["unembed.W_U"][-1, task.answer_ids] = 5, -5
    net.w["unembed.b_U"][task.answer_ids] = lead
    return net.build()


class Run(gs.FinishedRun):
    @property
    def test(self):
        return self.model.split("test", 100)


@pytest.fixture(scope="module")
def constructed():
    """The table, as if each constructed model were a seed."""
    names = "gating", "later-keys", "values", "store-heuristic", "constant"
    models = {name: gs.constructed(name, TASK) for name in names} | {"searching": searching()}
    parts = {}
    for seed, model in enumerate(models.values()):
        run = Run(model, pd.DataFrame(), seed)
        found = {name: ANALYSES[name].measure(run) for name in ("audit", "solution")}
        found |= ANALYSES["claims"].measure(run) | {"runs": SCORES.measure(run)}
        for name, table in found.items():
            parts.setdefault(name, []).append(table.assign(seed=seed))
    tables = {name: pd.concat(each, ignore_index=True) for name, each in parts.items()}
    return seeds_table(tables).set_axis(list(models))


def test_a_constructed_model_is_of_the_kind_that_it_was_built_to_be(constructed):
    assert constructed["kind"].to_dict() == {
        "gating": "paper",
        "later-keys": "spilling",
        "values": "other",
        "store-heuristic": "unlearnt",
        "constant": "unlearnt",
        "searching": "searching",
    }
    assert list(constructed.index[~constructed["perfect"]]) == ["store-heuristic", "constant"]


def test_the_claims_of_constructed_models(constructed):
    gates = constructed[["input-gating", "role-addressing", "output-gating"]]
    assert gates.loc[["gating", "searching"]].all(axis=None)
    assert gates.loc["later-keys"].tolist()[:2] == gates.loc["values"].tolist()[:2] == [False] * 2
    assert constructed["query-ignores-symbol"][["gating", "searching"]].tolist() == [True, False]
    assert constructed["claims_met"].tolist() == constructed[IDS].sum(axis=1).tolist()
    assert constructed.loc["constant", ["claims_met", *MARKERS]].tolist() == [0, 0.5, 0.5, 0.5]


def made_up(*seeds):
    """Each is its kind, how many claims it meets, and its markers; `None` for an imperfect one."""
    rows = [
        {"perfect": bool(kind), "kind": kind or "other", "claims_met": met}
        | {id: index < met for index, id in enumerate(IDS)}
        | dict.fromkeys(MARKERS, markers)
        for kind, met, markers in seeds
    ]
    return pd.DataFrame(rows).rename_axis("seed")


def test_the_typical_seed_is_of_the_commonest_kind_and_in_the_middle_of_the_perfect_ones():
    paper = [("paper", 13, 1), ("paper", 9, 0.91), ("paper", 9, 0.95), ("paper", 5, 1)]
    seeds = made_up(*[(None, 2, 0.5)] * 9, ("searching", 9, 0.95), *paper)
    assert typical_seed(seeds) == 12
    assert typical_seed(seeds.assign(kind=None)) == 9
    assert typical_seed(seeds[:9]) is None
    assert how_typical(seeds.assign(typical=seeds.index == 12).reset_index()) == (
        "Seed 12 is the most typical of the 5 perfect seeds. It meets 9 of the 13 claims about "
        "one model, where their median is 9, and 3 of the 5 meet exactly these. Its kind of "
        "solution, “paper”, is that of 4 of them."
    )


def test_the_table_counts_what_the_verdicts_do_and_the_report_opens_on_the_typical_seed():
    for view in views(read_results(RESULTS / "short")):
        perfect = view.tables["seeds"].query("perfect")
        held = {c["id"]: c["perfect_seeds"]["holds"] for c in view.claims if c["id"] in IDS}
        assert perfect[IDS].sum().to_dict() == held
        assert [view.featured] == perfect.loc[perfect["typical"], "seed"].tolist()


def test_every_badge_of_the_seeds_follows_from_the_numbers_beside_it():
    seen = set()
    for view in views(read_results(RESULTS / "short")) + views(read_results(RESULTS / "pool")):
        for row in seeds_section.seeds(view).blocks[1].rows[1:]:
            markers, badge = np.array([float(c.text) for c in row.cells[-4:-1]]), row.cells[-1].text
            expected = "partly gates" if markers.max() >= 0.75 else "does not gate"
            assert badge == ("gates" if markers.min() >= 0.9 else expected)
            seen.add(badge)
    assert len(seen) == 3


def test_results_that_one_seed_decided_open_whole_and_are_judged_by_all(tmp_path):
    folder = shutil.copytree(JUDGED_BY_ONE_SEED, tmp_path / "study")
    before, found = json.loads((folder / "claims.json").read_text()), gs.results(folder)
    assert "replicated" in {claim["verdict"] for claim in before if claim["id"] in IDS[1:]}
    assert {claim["verdict"] for claim in found.claims if claim["id"] in IDS[1:]} == {"untestable"}
    assert found.tables["seeds"]["seed"].tolist() == found.tables["runs"]["seed"].tolist()
    for path in (folder / "tables").glob("*.parquet"):
        added = ["stop_at", "patience"] if path.stem == "runs" else []
        table = found.tables[path.stem].drop(columns=added)
        assert path.stem == "verdicts" or table.equals(pd.read_parquet(path))
    assert "needs 5 perfect seeds" in gs.report(folder).read_text("utf-8")


def test_a_users_own_older_table_of_seeds_is_kept_under_another_name(tmp_path):
    older = copy.deepcopy(read_results(RESULTS / "no-answers"))
    older.tables["seeds"] = older.tables["runs"][["setting", "seed"]].assign(mine=1.5)
    older.made_by = {"mine": ["seeds"]}
    write_results(older, tmp_path)
    found = read_results(tmp_path)
    assert "seeds" not in found.tables and set(found.tables["own_seeds"]["mine"]) == {1.5}
    assert found.made_by == {"mine": ["own_seeds"]}
    write_results(read_results(RESULTS / "short"), tmp_path)
    assert set(pd.read_parquet(tmp_path / "tables/earlier/seeds.parquet")["mine"]) == {1.5}


def test_a_seed_that_lacks_a_measure_has_no_kind():
    tables = views(read_results(RESULTS / "short"))[0].tables
    first, second = tables["runs"]["seed"][:2]
    fewer = {"audit": tables["audit"].query(f"seed != {first}")}
    fewer["solution"] = tables["solution"].query(f"seed != {second}")
    kinds = seeds_table({**tables, **fewer})["kind"]
    assert kinds[:2].isna().all() and kinds[2:].tolist() == tables["seeds"]["kind"][2:].tolist()


def test_the_table_goes_with_the_verdicts_when_it_no_longer_has_every_seed():
    last = read_results(RESULTS / "short")
    runs = last.tables["runs"].query("setting == 'learned'")
    tables = {"runs": pd.concat([runs, runs[:1].assign(seed=1)])}
    CarriedTables(last, ["audit"]).carry("learned", tables, drawn=True)
    assert "evidence" in tables and not {"seeds", "verdicts"} & set(tables)
