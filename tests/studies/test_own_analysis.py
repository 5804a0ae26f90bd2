"""A user's own analysis, tracked measure and model, as docs/guides/own-analysis.md shows them."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from owning import CLASSES, COMMANDS, IN_PYTHON, SMALL, STUDIES, define, edit, runner, write_mine
from plain import TINY, assert_same_tensors
from scipy import stats

import gatescope as gs
from gatescope.findings.analyses import ANALYSES
from gatescope.own_code import own_class

TASK = gs.ReferenceBack(trials=3)

mine = pytest.fixture(write_mine, autouse=True, name="mine")
run = pytest.fixture(runner, name="run")


def test_the_pages_analysis_gets_tables_a_summary_a_comparison_and_a_section(command):
    assert len(CLASSES[0].splitlines()) + len(STUDIES[0].splitlines()) < 25
    Path("norms.toml").write_text(STUDIES[0] + SMALL)
    done = command(*shlex.split(COMMANDS[0])[1:], "--workers", 1)
    assert done.code == 0, done.err
    found, labels = gs.results("runs/norms"), ("weight_decay=0.1", "weight_decay=0.0")
    norms = [
        [found.model(seed, setting=label).weights["embed.W_E"].norm().item() for seed in range(5)]
        for label in labels
    ]
    rows = pd.read_csv("runs/norms/tables/norms.csv").query("weight == 'embed.W_E'")
    assert rows["norm"].tolist() == pytest.approx(norms[1] + norms[0])
    mean = (
        found.tables["norms_summary"]
        .set_index(["setting", "measure"])
        .loc[labels[0], "norm, embed.W_E"]
    )
    assert mean.value == pytest.approx(np.mean(norms[0]))
    assert (mean.low, mean.high) == pytest.approx(
        stats.ttest_1samp(norms[0], 0).confidence_interval()
    )
    row = found.tables["comparisons"].set_index("measure").loc["norm, embed.W_E"]
    assert (row.setting, row.versus) == labels
    assert (row.low, row.high) == pytest.approx(
        stats.ttest_ind(*norms, equal_var=False).confidence_interval()
    )
    page = Path("runs/norms/report.html").read_text("utf-8")
    assert '<section id="s2-table-norms">' in page and f"{mean.value:.4g}" in page
    assert "Corrected p" in page and "none could pass the correction" in page
    Path("mine.py").unlink()
    assert gs.report("runs/norms").read_text("utf-8") == page


def test_the_pages_measure_is_tracked_and_is_no_marker():
    Path("study.toml").write_text(
        STUDIES[1].replace("0-4", "0-1") + SMALL + "training.batch_size = 16"
    )
    found = gs.study("study.toml", "out", workers=1, progress=False)
    curve = found.tables["curves"].query("seed == 1")
    models = [found.model(1, step=step) for step in curve["step"]]
    assert len(models) == 13
    assert curve["own_embedding"].tolist() == [m.weights["embed.W_E"].norm().item() for m in models]
    figures = found.figures()
    assert len(figures["tracked"].axes[0].lines) == 2
    assert len(figures["figure4"].legends[0].texts) == 1  # the loss alone


def test_the_pages_model_trains_in_a_study_and_from_the_command_line(command):
    Path("study.toml").write_text(STUDIES[2].replace("0-4", "0") + SMALL)
    found = gs.study("study.toml", "out", workers=1, progress=False)
    assert found.tables["audit"]["n"].min() > 0 and list(found.settings) == ["width=8", "width=16"]
    train, audit = (shlex.split(line)[1:] for line in COMMANDS[1:])
    assert command(*train, "--trials", 3, "--sequences", 64).code == 0
    audited = json.loads(command(*audit, "--json").out)
    assert audited["accuracy"]["value"] == found.tables["runs"]["accuracy"][0]
    assert "--model FILE.py:CLASS" in command(*audit[:2]).err
    assert command("report", "runs/cell", "--model", "mine.py:Cell", "--workers", 1).code == 0

    with pytest.raises(gs.GatescopeError, match="name it again"):
        gs.results("out").model(setting="width=16")
    again = gs.results("out", model="mine.py:Cell").model(setting="width=16", epoch=2)
    assert_same_tensors(again, found.model(setting="width=16", epoch=2))
    edit("read = torch.stack", "read = 2 * torch.stack")
    with pytest.raises(gs.GatescopeError, match="made with other code"):
        gs.study("study.toml", "out", workers=1, progress=False)
    with pytest.raises(gs.GatescopeError, match="made with other code"):
        gs.results("out", model="mine.py:Cell").model(setting="width=8")


def test_the_pages_python_runs(capsys):
    code = IN_PYTHON.replace("epochs=3", "epochs=1, sequences=64, workers=1").replace("0-4", "0")
    exec("\n\n".join([*CLASSES[:2], code]), names := {"__name__": "notebook"})
    assert "norm, embed.W_E" in capsys.readouterr().out
    assert {"audit", "norms"} < set(names["trained"].tables)
    assert names["trained"].curves["own_embedding"].notna().all()


def test_a_saved_file_never_runs_the_model_that_it_names(run):
    run([], seeds="0")
    Path("trap.py").write_text("open('sprung', 'w')")
    for file in Path("out/results.json"), Path("out/runs/main/run.json"):
        file.write_text(file.read_text().replace('"transformer"', '"trap.py:Trap"'))
        with pytest.raises(gs.GatescopeError, match="name it again"):
            gs.results(file.parent).model()
    assert not Path("sprung").exists()


def test_what_train_analyses_reaches_its_report():
    settings = TINY | {"epochs": 1, "out": "out", "workers": 1}
    gs.train(TASK, seed=0, **settings)
    tables = gs.train(TASK, seed=1, analyses=["mine.py:Norms"], **settings).tables
    assert set(tables["norms"]["seed"]) == {0, 1}
    assert 'id="table-norms"' in gs.report("out", workers=1, progress=False).read_text("utf-8")
    assert {"audit", "norms_summary"} < set(gs.results("out").tables)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return 1 / 0", r"ZeroDivisionError: division by zero \(mine.py, line \d+\)"),
        ("raise SystemExit", "SystemExit"),
        ("return {'best': 'L0H1'}", "'best', which is not one number"),
        ("run.model.weights['embed.W_E'].zero_()\nrun.curve.pop('step')", "gave NoneType"),
        ("return {'../up': pd.DataFrame({'a': [1]})}", "can't name a table"),
        ("return {'runs': pd.DataFrame({'a': [1]})}", "a table of gatescope's"),
        ("return pd.DataFrame({'setting': [1]})", "called setting"),
        ("return pd.DataFrame({'seed': [7]})", "gatescope's to fill"),
        ("return pd.DataFrame({'a': [1, 'x']})", "numbers or text"),
        ("return pd.DataFrame({'a': [1j]})", "numbers or text"),
        ("return pd.DataFrame({'a': [{}]})", "numbers or text"),
    ],
)
def test_an_analysis_that_fails_costs_no_other(run, body, reason):
    with pytest.warns(gs.GatescopeWarning, match=f"bad failed in 1 of 1 runs: .*{reason}"):
        found = run([define("Bad", body), "mine.py:Norms", "learning"], seeds="0")
    assert found.tables["norms"]["norm"][0] > 0 and len(found.tables["learning"]) == 1
    assert found.tables["runs"]["status"].tolist() == ["finished"]
    assert found.tables["unmeasured"]["outcome"].tolist() == ["failed"]


@pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")
def test_a_failure_is_tried_again_shown_as_text_and_gives_status_1(run, command):
    body = "assert run.seed, '=<b>x'\nreturn pd.DataFrame({'@a': ['=<i>y'], 'n': [torch.ones(())]})"
    run([define("Bad", body), "audit"])
    run(["mine.py:Bad", "audit"])
    assert run.made == [("bad", 0)]
    done = command("study", "study.toml", "--out", "out", "--workers", 1, "--json")
    assert done.code == 1 and "the analysis bad failed" in done.err
    assert [(row["seed"], row["outcome"]) for row in json.loads(done.out)["unmeasured"]] == [
        (0, "failed")
    ]
    page = Path("out/report.html").read_text("utf-8")
    assert "=&lt;b&gt;x" in page and "=&lt;i&gt;y" in page and "<i>y" not in page
    assert Path("out/tables/bad.csv").read_text().split() == [
        "setting,seed,'@a,n",
        "main,1,'=<i>y,1.0",
    ]


def test_two_analyses_never_share_a_table(run):
    with pytest.warns(gs.GatescopeWarning, match="the analysis norms has a table norms too"):
        found = run(["mine.py:Norms", define("Twin", "return {'norms': run.curve}")])
    assert list(found.tables["norms"]) == ["setting", "seed", "weight", "norm"]


@pytest.mark.full
def test_one_that_kills_its_worker_costs_no_other(run, monkeypatch):
    monkeypatch.setattr("gatescope.workers.children._ATTEMPTS", 1)
    fatal = define("Fatal", "import os\nreturn {'fine': run.seed or os._exit(1)}")
    with pytest.warns(
        gs.GatescopeWarning, match="fatal failed in 1 of 2 runs: its worker kept dying"
    ):
        tables = run([fatal, "mine.py:Norms"], workers=2).tables
    assert set(tables["norms"]["seed"]) == {0, 1} and tables["fatal"]["seed"].tolist() == [1]


def test_one_that_does_not_apply_says_why(run):
    found = run(
        ["claims", "attention", "mechanism", "retest"], seeds="0", more="model.kind = 'lstm'"
    )
    reasons = found.tables["unmeasured"].set_index("analysis")["reason"]
    assert "two-layer Transformer" in reasons["claims"] and "'lstm'" in reasons["mechanism"]
    assert "no attention heads" in reasons["attention"] and "100%" in reasons["retest"]
    assert "no attention heads" in gs.report("out").read_text("utf-8")


def test_checkpoints_are_sent_to_the_analysis_that_reads_them(run):
    body = "return {epoch: m.weights['embed.W_E'].sum() for epoch, m in run.checkpoints.items()}"
    found = run([define("Sums", body)], seeds="0", epochs=3, more="checkpoint_every = 2")
    sums = dict(found.tables["sums"][["measure", "value"]].to_numpy())
    assert sums == {
        str(e): found.model(epoch=e).weights["embed.W_E"].sum().item() for e in (0, 2, 3)
    }


def test_a_new_analysis_of_the_package_needs_no_more_than_its_line(run, monkeypatch):
    monkeypatch.setitem(ANALYSES, "norms", own_class("mine.py:Norms", gs.Analysis, "", Path())())
    assert len(run(["norms"], seeds="0").tables["norms_summary"]) == 12
    assert 'id="table-norms"' in gs.report("out").read_text("utf-8")


@pytest.mark.parametrize(
    ("analyses", "more", "message"),
    [
        (["mine.py"], "", "lacks its class"),
        (["mine.py:Norm"], "", "did you mean 'Norms'"),
        (["gone.py:Norms"], "", "cannot read gone.py"),
        (["mine.py:Cell"], "", "no Cell that is a subclass of gs.Analysis"),
        (["mine.py:Audit"], "", "as something of gatescope's is"),
        (["mine.py:Nameless"], "", "needs a name"),
        (["mine.py:Needy"], "", "needs, 'audits': did you mean 'audit'"),
        (["mine.py:Circle"], "", "need each other: circle"),
        (["mine.py:Norms", "mine.py:Twin"], "", "two analyses are named 'norms'"),
        ([], "tracking.measures = 'mine.py:EmbeddingSize'", "must be a list"),
        ([], "tracking.measures = ['mine.py:Norms']", "subclass of gs.Measure"),
        ([], f"tracking.measures = {['mine.py:EmbeddingSize'] * 2}", "gives 'embedding' too"),
        ([], "tracking.measures = ['mine.py:EmbeddingSize']\nmodel.kind = 'lstm'", "KeyError"),
        ([], "model.kind = 'mine.py:Cell'\nmodel.widht = 3", "did you mean 'width'"),
        ([], "checkpoint_every = 0", "checkpoint_every must be"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(run, analyses, more, message):
    define("Audit", "pass")
    define("Circle", "pass", needs=("circle",))
    define("Needy", "pass", needs=("audits",))
    with Path("mine.py").open("a") as file:
        file.write("class Twin(Norms): pass\nclass Nameless(Norms): name = None")
    with pytest.raises(gs.GatescopeError, match=message):
        run(analyses, more=more)
    assert not Path("out").exists()


def test_a_folder_refuses_a_new_or_edited_measure(run):
    tracked = "tracking.measures = ['mine.py:EmbeddingSize']"
    run([], seeds="0", more=tracked)
    with pytest.raises(gs.GatescopeError, match=r"tracking\.measures = 'own_embedding', not None"):
        run([], seeds="0")
    edit('["embed.W_E"].norm()', '["embed.W_E"].sum()')
    with pytest.raises(gs.GatescopeError, match="own_embedding was"):
        run([], seeds="0", epochs=2, more=tracked)


def test_summarise_reads_the_summaries_of_what_it_needs(run):
    define("Both", "return {'one': 1}", needs=("norms", "transitions"))
    with Path("mine.py").open("a") as file:
        file.write("    def summarise(self, t): return {'a': t['lags'], 'b': t['norms_summary']}")
    tables = run(["mine.py:Both", "mine.py:Norms"]).tables
    assert tables["a"].equals(tables["lags"]) and tables["b"].equals(tables["norms_summary"])


def test_settings_are_compared_on_the_labels_that_they_share(run):
    steps = define("Steps", "return run.curve[['step', 'dev_loss']].dropna()")
    table = run([steps], epochs=2, more="training.batch_size = [16, 32]").tables["comparisons"]
    assert list(table.query("table == 'steps'")["measure"]) == [
        f"dev_loss, step {n}" for n in (0, 4)
    ]
