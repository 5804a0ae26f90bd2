"""Which columns are labels, and tests between settings that fit how their seeds are related."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from owning import define, runner, write_mine
from scipy import stats

import gatescope as gs
from gatescope.findings.comparisons import comparisons
from gatescope.findings.results import Results
from gatescope.statistics.seeds import least_p, paired_difference
from gatescope.statistics.tidy import over_seeds

mine = pytest.fixture(write_mine, autouse=True, name="mine")
run = pytest.fixture(runner, name="run")
LINEAGE = {"a": None, "b": "a", "c": "a", "d": "b", "alone": None}


def results_of(accuracy, **tables):
    """`accuracy` has each setting's, by seed."""
    runs = pd.concat({k: pd.Series(x, name="accuracy") for k, x in accuracy.items()})
    settings = {k: {"after": {"setting": x}} if x else {} for k, x in LINEAGE.items()}
    runs = runs.rename_axis(["setting", "seed"]).reset_index()
    return Results("", settings, {}, [], {}, {"runs": runs, **tables})


def test_stages_of_the_same_models_are_paired_seed_by_seed():
    first = np.linspace(0.5, 0.9, 8)
    later = pd.Series(first + np.linspace(0.01, 0.03, 8))
    found = results_of({"a": first, "b": later[::-1], "c": first, "d": later[1:], "alone": later})
    pairs = [("b", "a"), ("b", "c"), ("d", "a"), ("alone", "a")]
    table = comparisons(found, pairs).query("measure == 'accuracy'")
    assert table["paired"].tolist() == [True, True, True, False]
    assert table["p"].tolist()[:3] == [2 / 2**8, 2 / 2**8, least_p(7, 7, True)]
    assert table["p"].iloc[3] > 0.5 and table["n_versus"].tolist() == [8, 8, 7, 8]
    exact = stats.ttest_rel(later, first).confidence_interval()
    assert table.iloc[0][["low", "high"]].tolist() == pytest.approx(list(exact))


@pytest.mark.parametrize("tries", [300, pytest.param(4000, marks=pytest.mark.full)])
@pytest.mark.parametrize("shares", [False, True])
def test_with_no_true_effect_paired_stages_give_few_false_alarms(shares, tries):
    rng, alarms = np.random.default_rng(0), []
    for _ in range(tries):
        first, second = rng.normal(0, 2, 8) + rng.normal(0, 1, (2, 8))
        estimate, p = paired_difference(*((first > 0, second > 0) if shares else (first, second)))
        alarms.append((p < 0.05, estimate.low > 0 or estimate.high < 0))
    assert (np.sum(alarms, 0) <= stats.binom.ppf(0.99, tries, 0.05)).all()


def test_a_study_pairs_its_stages_and_so_do_older_results(run):
    stages = "setting = [{name = 'a'}, {name = 'b', after = 'a', training.lr = 0.01}]"
    norm = define("Norm", "return {'embed': run.model.weights['embed.W_E'].norm().item()}")
    found = run([norm], seeds="0-7", more="model.d_model = 4\n" + stages)
    by_seed = found.tables["norm"].pivot(index="seed", columns="setting", values="value")
    row = found.tables["comparisons"].query("table == 'norm'").iloc[0]
    assert row["paired"] and row["p"] == paired_difference(*by_seed[["b", "a"]].T.to_numpy())[1]
    older = found.tables["comparisons"].drop(columns="paired").assign(p=1.0)
    older.to_parquet("out/tables/comparisons.parquet")
    assert gs.results("out").tables["comparisons"].equals(found.tables["comparisons"])


def by_seeds(seeds, **columns):
    """Each column is its values, or a function of the seed that gives them."""
    made = ({k: x(s) if callable(x) else x for k, x in columns.items()} for s in range(seeds))
    return pd.concat(
        [pd.DataFrame(x).assign(seed=s) for s, x in enumerate(made)], ignore_index=True
    )


@pytest.mark.parametrize(
    ("columns", "measures"),
    [
        (
            {"layer": [0, 0, 1], "head": list("xyz"), "norm": lambda s: np.arange(3.0) + s},
            ["norm, x", "norm, y", "norm, z"],
        ),
        (
            {"errors": lambda s: [s % 2, 1 - s % 2], "scale": [0.5, 2.0]},
            ["errors, scale 0.5", "errors, scale 2.0"],
        ),
        ({"scale": [0.5, 2.0], "errors": [7, 3]}, []),
        (
            {"epoch": lambda s: range(1 + s), "loss": lambda s: np.arange(1 + s) / (1 + s)},
            ["loss, epoch 0", "loss, epoch 1", "loss, epoch 2"],
        ),
        ({"errors": lambda s: [s, s + 1], "norm": lambda s: [s / 7, s / 3 + 1]}, []),
    ],
)
def test_labels_are_the_columns_that_every_seed_shares(columns, measures):
    assert over_seeds(by_seeds(3, **columns))["measure"].tolist() == measures


def test_a_lone_seeds_label_is_the_column_that_counts_up_or_else_there_is_no_summary():
    found = over_seeds(by_seeds(1, norm=[0.3, 0.7], layer=[0, 1], tries=9))[::2]
    assert found[["measure", "value"]].to_numpy().tolist() == [
        ["norm, layer 0", 0.3],
        ["norm, layer 1", 0.7],
    ]
    table = by_seeds(1, errors=[7, 3], scale=[0.5, 2.0])
    assert over_seeds(table).empty and over_seeds(table, ["scale"])["value"].tolist() == [7, 3]


def test_a_label_is_never_tested_and_a_score_that_one_setting_shares_is():
    parts = {
        "a": by_seeds(3, head=["x", "y"], layer=[0, 1], right=[1.0, 0.5]),
        "alone": by_seeds(3, head=["x", "y"], layer=[0, 1], right=lambda s: [s / 9, s / 8]),
    }
    own = pd.concat(parts, names=["setting", None]).reset_index(0)
    table = comparisons(results_of(dict.fromkeys(parts, np.ones(3)), own=own), [tuple(parts)])
    assert table.query("table == 'own'")["measure"].tolist() == ["right, x", "right, y"]


def test_declared_labels_hold_in_the_summary_and_in_any_later_comparison(run):
    body = "return pd.DataFrame({'count': [4, 9], 'unit': [run.seed, run.seed + 1]})"
    name = define("Units", body, label_columns=("unit",))
    found = run([name], more="training.lr = [0.01, 0.02]")
    expected = [f"count, unit {unit}" for unit in range(3)]
    assert found.tables["units_summary"]["measure"].tolist() == expected * 2
    for each in found, gs.results("out"), run([], more="training.lr = [0.01, 0.02]"):
        compared = each.compare("lr=0.02", "lr=0.01").query("table == 'units'")
        assert compared["measure"].tolist() == expected
    assert json.loads(Path("out/results.json").read_text())["labels"] == {"units": ["unit"]}
    with pytest.warns(gs.GatescopeWarning, match="unknown label column 'units': did you mean"):
        run([define("Misspelt", body, label_columns=("units",))], out="other")
