"""Fitting as a lab uses it: any kind of model, the commands, the guide, and mistakes."""

import json
import re
import runpy
import shlex
from functools import partial
from pathlib import Path

import made_up
import pandas as pd
import pytest
from gated_cell import GatedCell
from made_up import leaky_gate
from places import ROOT
from running_examples import blocks, lines, run_line

import gatescope as gs
from doctools import collect
from doctools.fits import by_fit
from gatescope.people.fitting import power

pytestmark = pytest.mark.filterwarnings("ignore:the fit has not converged")
PAGE = ROOT / "docs/guides/fitting.md"
PEOPLE = made_up.people(4, 2, 30)


@pytest.mark.parametrize(
    ("model", "task"),
    [
        (gs.Transformer(d_model=8, positions="sinusoidal"), None),
        ({"kind": "ssm", "d_model": 4}, {"name": "n-back", "trials": 9}),
        (GatedCell(), gs.SIR2(trials=30)),
    ],
)
def test_any_kind_is_fitted_to_an_ordinary_model(model, task, tmp_path):
    table = PEOPLE if task is None else made_up.doing(task)
    found = gs.fit(table, task, model, steps=30, history=2, out=tmp_path)
    curve = found.curves.query("fit == 'everybody'")["loss"]
    assert curve.min() < curve.iloc[0]
    again = gs.load(tmp_path / "model.safetensors", model=model if model == GatedCell() else None)
    assert again.population == found.model.population and again.trained_on is None
    fresh = again.untrained().weights
    assert all(again.weights[name].equal(fresh[name]) for name in again.architecture.frozen())
    assert gs.simulate(again, 3).equals(gs.simulate(found.model, 3))
    assert gs.predict(again, again.task.sample(2))["rt"].between(100, 5000).all()


def test_a_fit_repeats_whatever_the_order_or_spelling_of_the_file():
    other = PEOPLE.sort_values("participant", ascending=False, kind="stable").replace(
        {"X": "é", "O": "-"}
    )
    fits = [
        gs.fit(each, model=gs.LSTM(3), steps=5, seed=seed)
        for each, seed in ((PEOPLE, 0), (other, 0), (PEOPLE, 1))
    ]
    assert fits[0].loss == pytest.approx(fits[1].loss, 1e-5) != fits[2].loss


@pytest.mark.parametrize("window", [3, 14])
def test_a_window_sets_a_transformers_length(window):
    found = gs.fit(PEOPLE, model=gs.Transformer(d_model=4), steps=1, window=window)
    assert found.model.task.trials == window
    assert 100 < found.weights < sum(each.numel() for each in found.model.weights.values())


def test_the_commands(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gs.save(leaky_gate(), "truth.safetensors")
    assert command("simulate", "truth.safetensors", "--people", 6, "--out", "a.csv").code == 0
    Path("a.csv").write_text(Path("a.csv").read_text().replace("p001", "=1+1"))
    line = "fit", "a.csv", "--model", "leaky-gate", "--no-removals", "--out", "out"
    found = json.loads(command(*line, "--plot", "a.svg", "--json").out)
    assert list(found["likeness"][0])[:6] == ["model", "measure", "value", "low", "high", "ceiling"]
    assert (found["people"], found["weights"], found["converged"]) == (6, 16, True)
    assert pd.read_csv("out/participant-parameters.csv")["participant"][0] == "'=1+1"
    assert "would be lost" in command(*line).err
    assert "through the gate" in command("costs", found["model"], "--count", 20).out
    assert "closing" in command("power", "--people", "a.csv", "--trials", "100,200").out
    saved = {path: path.read_bytes() for path in Path("out").iterdir()}
    with pytest.warns(gs.GatescopeWarning, match="its likeness is too high"):
        assert gs.likeness(found["model"], "a.csv", out="out").models["accuracy"][0] < 0.99
    assert gs.behaviour("a.csv", out="out").costs.size
    assert [path.name for path, data in saved.items() if path.read_bytes() != data] == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gs.fit(PEOPLE, model="pbwm-like"), "needs gradients"),
        (lambda: gs.fit(PEOPLE, model="gru"), "unknown kind of model"),
        (lambda: gs.fit(made_up.people(3)), "takes 4 people"),
        (lambda: gs.fit(PEOPLE, folds=5), "in 5 folds takes 5 people"),
        (lambda: gs.fit(PEOPLE, steps=0), "steps must be"),
        (lambda: gs.fit(PEOPLE, task="n-bak"), "did you mean 'n-back'"),
        (lambda: gs.fit(made_up.people(symbols="XOZ"), {"symbols": 2}), "has 3 symbols"),
        (lambda: gs.fit(PEOPLE, model="transformer", lr=1e12), "diverged"),
        (lambda: gs.fit(made_up.doing(gs.NBack()), gs.NBack(), "leaky-gate"), "choose a network"),
        (lambda: gs.simulate("reference"), "was not fitted to people"),
        (lambda: gs.simulate(leaky_gate(), 0), "people must be"),
        (lambda: gs.power(), "give either"),
        (lambda: gs.power(leaky_gate(), power=80), "power must be"),
        (lambda: gs.power(people=made_up.people(2)), "a pilot takes 3 people"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(gs.GatescopeError, match=message):
        call()


@pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")
@pytest.mark.parametrize("steps", [2, pytest.param(3000, marks=pytest.mark.full)])
def test_the_guides_examples_run(steps, command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if steps == 2:
        monkeypatch.setattr(power, "_SIMULATED_PEOPLE", 5)
    gs.simulate(leaky_gate(), 8).to_csv("data.csv")
    made_up.doing(gs.NBack()).rename(columns={"symbol": "letter"}).to_csv("n-back.csv")
    for kind, block in re.findall(r"```(sh|python)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        if kind == "python":
            assert len(block.splitlines()) < 30
            task, _, rest = block.partition("found = ")
            exec(task, names := {"__name__": "guide"})
            doers(names["CuedMatch"](), 20 if steps > 2 else 4).to_csv("lab.csv")
            exec("found = " + rest.replace("CuedMatch(),", f"CuedMatch(), steps={steps},"), names)
            assert ("cannot do the task" not in capsys.readouterr().out) == (steps > 2)
            continue
        for line in block.replace("\\\n", "").splitlines():
            _, name, *arguments = shlex.split(line)
            smaller = {
                "fit": ["--steps", steps],
                "audit": ["--count", 20],
                "costs": ["--count", 20],
            }
            done = command(name, *arguments, *smaller.get(name, []))
            assert done.code == 0, done.err


@pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")
def test_the_findings_commands_run_on_files_of_those_layouts(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"participant": "subjectNumber", "trial_type": "type", "match": "correctRName"}
    table = PEOPLE.rename(columns=names).assign(SessionNr=1, phase="test")
    others = [table.assign(phase="practice"), *(table.assign(subjectNumber=n) for n in (23, 150))]
    pd.concat([table, *others]).to_csv("data_RB.RData")
    table = made_up.doing(gs.NBack()).rename(columns={"participant": "worker_id", "symbol": "stim"})
    table.assign(exp_stage="adaptive", load=2, stimulus="<p>").to_csv("adaptive_n_back.csv.gz")
    _, (_, block) = blocks(ROOT / "docs/findings/people.md")
    monkeypatch.setattr(collect, "RESULTS", tmp_path / "kept")
    for words, name in zip(lines(block), collect.FITS, strict=True):
        run_line(words, {"fit": ["--steps", 1]}, command, monkeypatch)
        collect.collect(name, Path(words[words.index("--out") + 1]))
    kept = [pd.read_parquet(path) for path in Path("kept/fits").iterdir()]
    assert len(kept) == 4 and not any("participant" in each for each in kept)


def test_the_words_about_fits_quote_the_results():
    fits = by_fit(pd.read_parquet(collect.RESULTS / "fits/fits.parquet"))
    each, alike = fits.query("kind == 'lstm'"), fits.query("rt >= 0.85")
    words = (ROOT / "docs/findings/people.md").read_text("utf-8")
    assert len(re.findall(r"\.\**\s", words.split("\n\n")[1] + " ")) == 5
    transformers, ssms = (alike[alike["kind"] == kind] for kind in ("transformer", "ssm"))
    assert f"Of {sum(fits['kind'] == 'transformer')} that we fitted to people, 1 behaves" in words
    assert transformers[["gates", "converged"]].values.tolist() == [[True, 0]]
    next_two = fits.query("kind == 'transformer'").nlargest(3, "rt")[1:]
    assert (next_two["rt"] > 0.84).all() and not next_two["gates"].any()
    assert ssms["gates"].all() and f"all {len(ssms)} state-space" in words
    bypasses = alike["closing through the gate"] < alike["closing whole"] / 2
    assert f"in {bypasses.sum()} of the {len(alike)} fits" in words
    for page in ROOT / "README.md", ROOT / "docs/findings/people.md":
        text = page.read_text("utf-8")
        assert f"only {each['gates'].sum()} of {len(each)} " in text
        assert f"predicts {each['rt'][each['size'] == 8].mean():.0%} of" in text


def doers(task, count):
    """People of the guide's task, in the words of its lab."""
    table = made_up.doing(task, count, 10).drop(columns="answer")
    return table.rename(columns={"cue": "frame"}).replace({"keep": "red", "test": "blue"})


@pytest.mark.full
@pytest.mark.parametrize(
    "job", ["leaky-gate 0 0", "ssm 2 0", "from-leaky-gate 0 0", "from-noise 0 0"]
)
def test_each_part_of_the_study_runs(job, monkeypatch):
    study = runpy.run_path(str(ROOT / "studies/fits.py"))
    monkeypatch.setattr(gs, "fit", partial(gs.fit, steps=10))
    table = gs.simulate(leaky_gate(trials=30), 8, count=2)
    names = study["READING"]["columns"]
    table = table.assign(session=table["block"], phase="test", trial=table.index)
    table = table.replace({"p001": 23, "p002": 150}).rename(columns=names)
    table.loc[0, "phase"] = "practice"
    rows = study["run"](job, study["trials_of"](table))
    assert rows.set_index("measure")["value"][["rt", "loss"]].notna().all()
