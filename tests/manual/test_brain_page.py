"""docs/findings/brain.md: its examples run, and its results are those of its study files."""

import re
import shlex

import made_up
import pandas as pd
import pytest
import rdata
from shrinking import shrink_studies

import gatescope as gs
from doctools import collect, likeness
from doctools.collect import RESULTS, ROOT, likeness_tables
from doctools.pages.brain import PAGE
from gatescope.store.results import read_results

SMALL = {
    "train": ["--epochs", 1, "--sequences", 64, "--track-pairs", 0],
    **{name: ["--count", 40] for name in ("audit", "lesion", "decode", "activations")},
}


@pytest.mark.parametrize("smaller", [SMALL, pytest.param({}, marks=pytest.mark.full)])
def test_the_examples_run(smaller, command, tmp_path, monkeypatch, capsys):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL))
    monkeypatch.chdir(tmp_path)
    for line in blocks["sh"].splitlines():
        _, name, *arguments = shlex.split(line)
        done = command(name, *arguments, *smaller.get(name, []))
        assert done.code == 0, done.err
    assert all((tmp_path / f"{n}.png").read_bytes()[1:4] == b"PNG" for n in ("traffic", "decoding"))
    exec(blocks["python"], {})
    assert len(re.findall(r"\d\.", capsys.readouterr().out)) == 4 * 3


@pytest.mark.full
def test_the_commands_against_people_run_on_a_file_of_that_layout(command, tmp_path, monkeypatch):
    names = {"participant": "subjectNumber", "trial_type": "type", "match": "correctRName"}
    table = made_up.people(4, 2, 60).rename(columns=names | {"symbol": "stimulus"})
    table = table.assign(SessionNr=1, phase="test", rt=table["rt"] / 1000)
    skipped = [
        table.assign(phase="practice"),
        *(table.assign(subjectNumber=n) for n in ("23", "150")),
    ]
    monkeypatch.chdir(tmp_path)
    table = pd.concat([table, *skipped], ignore_index=True)
    texts = dict.fromkeys(table.select_dtypes(exclude="number"), object)
    rdata.write_rda("data_RB.RData", {"dat": table.astype(texts)})
    (tmp_path / "studies").symlink_to(ROOT / "studies")
    shrink_studies(monkeypatch)
    line = re.search(r"```sh\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1]
    done = command(*shlex.split(line.replace("\\\n", ""))[1:], "--workers", 1)
    assert done.code == 0 and "4 people" in done.out, done.err
    monkeypatch.setattr(collect, "RESULTS", tmp_path / "kept")
    collect.collect("people", tmp_path / "runs/people")
    kept = likeness_tables("people")
    assert list(kept["models"]["epoch"]) == [0, 1] * 4
    assert not any("participant" in name for each in kept.values() for name in each)


def test_the_words_about_people_quote_the_results():
    tables, page = likeness_tables("people"), " ".join(PAGE.read_text("utf-8").split())
    readme = " ".join((ROOT / "README.md").read_text("utf-8").split())
    times = tables["likeness"].query("measure == 'rt'").set_index("model")["value"]
    trained = likeness.points(tables, "rt").query("epoch == 32")["value"]
    for text in page, readme:
        assert f"predict {times['baseline: all three']:.0%}" in text
        assert f"trained networks {trained.min():.0%} to {trained.max():.0%}" in text
    best = tables["seeds"].loc[tables["seeds"]["rt"].idxmax()]
    assert f"scores {best.rt:.2f} on times, but adds only {best.rt_added:.2f}" in page
    counts = tables["histories"].query("measure == 'errors' and model == 'baseline: all three'")
    assert f"{counts['n'].sum():,} trials" in page
    missed = tables["controls"].query("source != 'noise' and outcome != 'right'")
    sets = missed["source"].str.removesuffix(", epoch 32").value_counts()
    assert set(missed["outcome"]) == {"none"} and len(sets) == 3
    assert (
        f"All {sets['PBWM-like']} of the PBWM-like model's sets miss, {sets['LSTM']} of the LSTM's "
        f"and {sets['state-space']} of the state-space model's"
    ) in page


def test_the_lstms_rate_is_the_one_that_dev_chose():
    rates, main = (read_results(RESULTS / name) for name in ("brain-rates", "brain"))
    best = rates.tables["runs"].groupby("setting")["dev_accuracy"].mean().idxmax()
    assert rates.settings[best]["training"] == main.settings["LSTM"]["training"]


def test_a_committed_run_of_the_pbwm_like_model_repeats():
    saved = read_results(RESULTS / "brain").of_setting("PBWM-like")["curves"].query("seed == 0")
    again = gs.train(model="pbwm-like", sequences=250, epochs=3, progress=False).curves
    both = again.dropna(subset="dev_accuracy").merge(saved, on="step")
    assert len(both) == 4
    assert list(both["dev_accuracy_x"]) == pytest.approx(list(both["dev_accuracy_y"]), abs=1e-3)
