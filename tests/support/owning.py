"""The classes of docs/guides/own-analysis.md as a user's file, and small studies that name them."""

import json
import re
from pathlib import Path

from places import ROOT

import gatescope as gs
from gatescope.api import studies
from gatescope.studies import analysis_cache as kept

PAGE = (ROOT / "docs/guides/own-analysis.md").read_text("utf-8")
*CLASSES, IN_PYTHON = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
STUDIES = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
COMMANDS = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
SMALL = "task.trials = 3\ntraining.sequences = 64\ntracking.pairs = 0\n"


def write_mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("\n\n".join(CLASSES))


def define(name, body, **attributes):
    """Adds an analysis to mine.py, and gives its name in a study."""
    lines = [f"{key} = {value!r}" for key, value in {"name": name.lower(), **attributes}.items()]
    lines += ["def measure(self, run):", *(f"    {line}" for line in body.splitlines())]
    with Path("mine.py").open("a") as file:
        file.write(f"\nclass {name}(gs.Analysis):\n" + "".join(f"    {x}\n" for x in lines))
    return f"mine.py:{name}"


def edit(old, new):
    text = Path("mine.py").read_text()
    assert old in text
    Path("mine.py").write_text(text.replace(old, new))


def runner(monkeypatch):
    """Runs a study with no report. `run.made` then lists what was measured."""
    measure_run = kept.measure_run

    def watched(analyses, model, curve, seed, *rest):
        run.made += [(each.name, seed) for each in analyses]
        return measure_run(analyses, model, curve, seed, *rest)

    def run(analyses, seeds="0-1", epochs=1, more="", out="out", workers=1):
        text = f'seeds = "{seeds}"\nepochs = {epochs}\nanalyses = {json.dumps(analyses)}\n'
        Path("study.toml").write_text(text + SMALL + more)
        run.made = []
        with monkeypatch.context() as patch:
            patch.setattr(studies, "write_report", lambda *_: None)
            patch.setattr(kept, "measure_run", watched if workers == 1 else measure_run)
            return gs.study("study.toml", out, workers=workers, progress=False)

    return run
