"""docs/findings/people.md: its command for trained networks runs, and its words are true."""

import re
import shlex

import made_up
import pandas as pd
import pytest
import rdata
from shrinking import shrink_studies

from doctools import collect
from doctools.collect import ROOT, likeness_tables
from doctools.topics import people

PAGE = ROOT / "docs/findings/people.md"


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
    times = tables["likeness"].query("measure == 'rt'").set_index("model")["value"]
    trained = people.points(tables, "rt").query("epoch == 32")["value"]
    assert f"predict {times['baseline: all three']:.0%}" in page
    assert f"trained networks {trained.min():.0%} to {trained.max():.0%}" in page
    best = tables["seeds"].loc[tables["seeds"]["rt"].idxmax()]
    assert f"scores {best.rt:.2f} on times, but adds only {best.rt_added:.2f}" in page
    counts = tables["histories"].query("measure == 'errors' and model == 'baseline: all three'")
    assert f"{counts['n'].sum():,} trials" in page
    missed = tables["controls"].query("source != 'noise' and outcome != 'right'")
    sets = missed["source"].str.removesuffix(", epoch 32").value_counts()
    assert set(missed["outcome"]) == {"none"} and set(sets.index[:2]) == {"PBWM-like", "LSTM"}
