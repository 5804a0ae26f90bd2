"""The benchmark runs, its checks bite, and the docs show what it found. No time is asserted."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from places import ROOT

import gatescope as gs
from benchmarks import processes, results, rivals
from benchmarks.__main__ import main
from benchmarks.peers import lens
from benchmarks.results import Findings, Target
from benchmarks.sections import SECTIONS, auditing
from benchmarks.timing import TINY
from gatescope.analysis.gating.markers import marker_pairs
from gatescope.tasks import splits

# Even when tiny, these start processes or draw reports, on paths that other tests cover.
_SLOW = "avx2", "workers", "coordinator", "scale"


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.full] * (n in _SLOW)) for n in SECTIONS]
)
def test_each_section_runs_alone_and_keeps_the_others(name, tmp_path, capsys):
    out = tmp_path / "results.json"
    out.write_text(json.dumps({"earlier": {}}))
    main([name, "--tiny", "--out", str(out)])
    found, printed = results.read(out), capsys.readouterr().out
    assert list(found) == ["earlier", name]
    assert found[name]["targets"]
    assert all(target["name"] in printed for target in found[name]["targets"])
    assert (lens.MISSING in printed) == (name in ("training", "auditing") and not lens.INSTALLED)


def test_the_commands_of_performance_md_measure_what_they_name(monkeypatch, tmp_path):
    page, measured = Path(shutil.copy(ROOT / "docs/reference/performance.md", tmp_path)), []
    monkeypatch.setattr(results, "DOCS", page)
    monkeypatch.setattr(results, "FILE", tmp_path / "results.json")
    for name in SECTIONS:
        monkeypatch.setitem(
            SECTIONS, name, lambda _, n=name: measured.append(n) or Findings([], [])
        )
    for line in re.findall(r"^python -m benchmarks ([^#]*)", page.read_text("utf-8"), re.M):
        main(line.split())
    assert measured == ["training", "auditing"]
    assert page.read_text("utf-8").count("Not measured.") == len(SECTIONS) - 2


def test_a_contender_with_other_losses_is_caught():
    contenders = {"gatescope": np.ones, "peer": lambda steps: np.full(steps, 1.001)}
    with pytest.raises(RuntimeError, match="peer"):
        rivals.check_losses(contenders)


@pytest.mark.skipif(not lens.INSTALLED, reason="needs TransformerLens")
def test_a_different_patch_is_caught():
    task, shape = gs.ReferenceBack(), gs.Transformer(init_scale=2)
    model = shape.build(task, shape.initial_weights(task, np.random.default_rng(0)))
    trials = task.sample(8)
    pairs = marker_pairs(trials)
    logits = lens.marker_logits(lens.bridge_of(model), trials, pairs)
    auditing.check_agreement(model, trials, logits)
    clean = pairs["output_gating"].clean
    unpatched = model.run(lens._inputs(clean.tokens)).logits.numpy()[clean.sequence, clean.query]
    with pytest.raises(RuntimeError, match="output_gating"):
        auditing.check_agreement(model, trials, logits | {"output_gating": unpatched})


def test_every_first_audit_draws_its_own_sequences(reference, monkeypatch):
    drawn, draw = [], splits._draw
    monkeypatch.setattr(splits, "_draw", lambda *given: drawn.append(given[1]) or draw(*given))
    monkeypatch.setattr(lens, "INSTALLED", False)
    auditing._seconds(reference, TINY, 3, audit=True)
    assert drawn.count("test") > 3 and drawn.count("dev") > 3


def test_a_new_process_does_not_inherit_the_peak():
    ballast = np.ones(50_000_000)
    peak = processes.in_new_process(processes.peak_megabytes)
    assert 10 < peak < processes.peak_megabytes() - ballast.nbytes / 2e6


def test_figures_replace_only_what_is_between_the_markers():
    targets = [
        Target("quick", 9, "at least", 8),
        Target("small", 1200, "under", 1000),
        Target("absent", None, "at least", 1),
    ]
    sections = {"a": results.record(Findings([[{"what": "x", "ms": 1.2345}]], targets))}
    page = "".join(f"{n}\n<!-- figures: {n} -->\nold\n<!-- end -->\n" for n in ("a", "b"))
    written = results.with_figures(page, sections)
    assert written.startswith(
        "a\n<!-- figures: a -->\n| what | ms |\n| --- | --- |\n| x | 1.23 |\n"
    )
    assert "b\n<!-- figures: b -->\nNot measured.\n<!-- end -->" in written
    printed = results.targets_text(sections)
    assert re.findall(r"\| (met|\*\*missed\*\*|not measured) \|", printed) == [
        "met",
        "**missed**",
        "not measured",
    ]
    assert results.with_figures(written, sections) == written


@pytest.mark.parametrize(
    "arguments", [["trainig"], ["--tiny", "--write-docs"], ["--write-docs", "--out", "absent.json"]]
)
def test_mistakes_exit_with_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)


def test_the_docs_agree_with_the_committed_results():
    page = results.DOCS.read_text(encoding="utf-8")
    assert set(re.findall(r"<!-- figures: (\w+) -->", page)) == {*SECTIONS, "machine"}
    wanted = results.with_figures(page, results.read(results.FILE))
    assert page == wanted, "run `python -m benchmarks --write-docs`"


def test_the_readme_repeats_the_committed_ratios():
    found = results.read(results.FILE)
    _, *peer = found["training"]["tables"][0][0].values()
    markers = [each["value"] for each in found["auditing"]["targets"] if "markers" in each["name"]]
    readme = " ".join((ROOT / "README.md").read_text("utf-8").split())
    assert f"is {min(peer):.0f} to {max(peer):.0f} times as fast as plain PyTorch" in readme
    assert f"markers {min(markers):.0f} to {max(markers):.0f} times as fast" in readme
