"""People's costs, intervals and exclusions, against plain loops and scipy."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from places import ROOT
from scipy import stats
from simulated import HEADER, PUBLISHED, as_text, plain_costs, simulate, unadjusted_costs

import gatescope as gs

PAGE = (ROOT / "docs/guides/behaviour.md").read_text("utf-8")
NOISY = simulate(people=4, trials=90, noise=0.2)
pytestmark = pytest.mark.filterwarnings("error")


def scored(rows, **options):
    return gs.behaviour(pd.DataFrame(rows), **options)


def changed(rows, changes):
    return [row | changes.get(index, {}) for index, row in enumerate(rows)]


def assert_as_plain(found, rows, timed, rated):
    for name in {row["participant"] for row in rows}:
        own = [row for row in rows if row["participant"] == name]
        for measure, value in ("rt", timed), ("errors", rated):
            values = found.participants.xs((name, measure), level=[0, 1])["value"]
            assert values.to_dict() == pytest.approx(plain_costs(own, value, True))


@pytest.mark.parametrize("people", [1, 3])
@pytest.mark.parametrize("scale", [1, 1000])
def test_the_published_means_give_the_published_costs(command, tmp_path, people, scale):
    rows = [row | {"rt": round(row["rt"] * scale, 3)} for row in simulate(people)]
    (tmp_path / "a.csv").write_text(as_text(rows))
    found = json.loads(command("behaviour", tmp_path / "a.csv", "--json").out)
    assert {cost: found[cost]["value"] for cost in PUBLISHED} == pytest.approx(PUBLISHED)
    for each in (group[cost] for group in (found, found["errors"]) for cost in PUBLISHED):
        assert each["low"] <= each["value"] <= each["high"]
        assert each["n"] == len(found["participants"]) == people
    assert found["register_switch"] is found["errors"]["response_switch"] is None
    assert found["rows"] == len(rows) == found["used"] + sum(found["left_out"].values())


def test_each_person_is_scored_as_by_plain_loops_and_the_group_as_by_scipy():
    found = scored(NOISY)
    assert_as_plain(
        found,
        NOISY,
        lambda row, _: 1000 * row["rt"] if row["correct"] else None,
        lambda row, _: 1 - row["correct"],
    )
    for cost, group in found.costs.loc["rt"].iterrows():
        values = found.participants.xs(("rt", cost), level=[1, 2])["value"]
        interval = stats.ttest_1samp(values, 0).confidence_interval()
        assert list(group) == pytest.approx([values.mean(), *interval, 4])


def test_unadjusted_costs_are_contrasts_of_cell_means_with_welchs_interval(tmp_path):
    own = [row for row in NOISY if row["participant"] == "p01"]
    found = scored(own, out=tmp_path)
    plain = unadjusted_costs(own, lambda row, _: 1000 * row["rt"] if row["correct"] else None)
    assert found.unadjusted.loc["rt", "value"].to_dict() == pytest.approx(plain)
    saved = pd.read_csv(tmp_path / "unadjusted-costs.csv").query("measure == 'rt'")
    assert list(saved["value"]) == pytest.approx(list(plain.values()))
    used = found.trials[found.trials["reason"] == ""]
    for cell, times in used.groupby(["trial_type", "transition", "match"])["rt"]:
        expected = [times.mean(), *stats.ttest_1samp(times, 0).confidence_interval()]
        assert list(found.cells.sort_index().loc["rt", *cell][:3]) == pytest.approx(expected)


def test_a_persons_intervals_cover_the_truth_about_95_times_in_100():
    found = scored(simulate(people=200, blocks=1, trials=160, noise=0.2)).participants
    for measure, truth in ("rt", PUBLISHED), ("errors", dict.fromkeys(PUBLISHED, 0)):
        rows = found.xs(measure, level="measure").reset_index().query("cost in @PUBLISHED")
        covered = rows["cost"].map(truth).between(rows["low"], rows["high"])
        assert 0.925 < covered.mean() < 0.98


def test_no_error_at_all_still_has_an_interval():
    errors = scored([row | {"correct": 1} for row in NOISY]).costs.loc["errors"]
    assert ((errors["value"] == 0) & (errors["low"] < 0) & (errors["high"] > 0)).all()


def test_switches_are_defined_before_any_exclusion():
    rows = [row | {"blink": int(index % 7 == 3)} for index, row in enumerate(NOISY)]
    rows = changed(rows, {index: {"rt": 0, "correct": 0} for index in range(5, 700, 31)})

    def kept(row, before):
        return before["correct"] and not row["blink"] and 0.8 <= row["rt"] <= 1.7

    options = {"min_rt": 800, "max_rt": 1700, "drop_after_error": True}
    found = scored(rows, exclude={"blink": 1}, **options)
    assert_as_plain(
        found,
        rows,
        lambda row, before: 1000 * row["rt"] if kept(row, before) and row["correct"] else None,
        lambda row, before: 1 - row["correct"] if kept(row, before) else None,
    )
    assert found.left_out.keys() == {
        *("first of its block", "excluded", "no response", "error"),
        *("too fast", "too slow", "after an error"),
    }


def test_misses_can_count_as_errors():
    rows = changed(NOISY, {index: {"rt": -1, "correct": 0} for index in range(5, 700, 11)})
    assert_as_plain(
        scored(rows, misses_as_errors=True),
        rows,
        lambda row, _: 1000 * row["rt"] if row["correct"] else None,
        lambda row, _: 1 - row["correct"],
    )


def test_outliers_are_found_in_each_persons_cell_and_stay_in_the_error_rates():
    whole, trimmed = scored(NOISY), scored(NOISY, trim_sd=2)
    used = whole.trials[whole.trials["reason"] == ""]
    far = set()
    for _, cell in used.groupby(["participant", "trial_type", "transition", "match"]):
        far |= set(cell["line"][np.abs(stats.zscore(cell["rt"], ddof=1)) > 2])
    assert far == set(trimmed.trials.query("reason == 'outlier'")["line"]) != set()
    assert trimmed.costs.loc["errors"].equals(whole.costs.loc["errors"])
    assert "outlier" not in scored(simulate(), trim_sd=1).left_out


def test_right_and_wrong_answers_are_trimmed_alike_for_hssm():
    """Errors are as fast as right answers here, and cells are small, as they are in a lab."""
    table, rng = pd.DataFrame(simulate(people=100, blocks=1, trials=200)), np.random.default_rng(0)
    table = table.assign(rt=0.4 + rng.exponential(0.15, len(table)))
    found = scored(table.assign(correct=rng.random(len(table)) < 0.75), trim_sd=2.5)
    right, wrong = (1000 * found.hssm.query(f"response == {each}")["rt"] for each in (1, -1))
    assert abs(wrong.mean() - right.mean()) < 5 < 550 - wrong.mean()
    lost = found.left_out["outlying error"] / len(wrong), found.left_out["outlier"] / len(right)
    assert lost[0] == pytest.approx(lost[1], abs=0.008)


def test_every_row_has_its_line_and_one_reason():
    blank = {"trial_type": "", "match": "", "trial": ""}
    changes = {3: {"trial_type": ""}, 9: {"match": "NA"}, 12: {"correct": ""}, 15: blank}
    rows = changed([row | {"correct": 1} for row in NOISY], changes)
    del rows[20]
    reasons = scored(rows).trials.set_index("line")["reason"]
    assert len(reasons) == len(rows)
    assert reasons[reasons != ""].loc[:50].to_dict() == {
        2: "first of its block",
        5: "no trial type",
        6: "after a missing trial",
        11: "no right answer",
        14: "correctness not given",
        17: "not a trial",
        18: "after a missing trial",
        22: "after a missing trial",
    }


def test_a_person_who_lacks_a_cell_keeps_the_other_costs():
    switches = scored(NOISY).trials.query("participant == 'p02' and transition == 'switch'")
    lost = switches.query("trial_type == 'reference' and match == 'same'").index
    with pytest.warns(gs.GatescopeWarning, match="of 'p02' are of too few kinds to tell opening"):
        found = scored(changed(NOISY, {index: {"correct": 0} for index in lost}))
    assert list(found.costs.loc["rt", "n"]) == [3, 4, 4, 4, 4, 4]


def test_people_can_be_left_out_whole():
    guessing = [row | {"participant": "guesser", "correct": row["trial"] % 2} for row in NOISY[:90]]
    brief = [row | {"participant": "brief", "correct": 1} for row in NOISY[:3]]
    with pytest.warns(gs.GatescopeWarning, match="'guesser', 'brief'"):
        found = scored([*NOISY, *guessing, *brief], min_accuracy=0.7)
    assert found.costs.equals(scored(NOISY).costs)
    assert found.left_out["participant under min accuracy"] == 90
    assert found.left_out["participant has no cost"] == 2


def test_names_stay_text_in_the_terminal_and_in_tables(command, tmp_path):
    names = {"p01": "=1+1", "p02": "[bold]Zoë[/]", "p03": "\x1b[2J$x$", "p04": "007"}
    rows = [row | {"participant": names[row["participant"]]} for row in NOISY]
    (tmp_path / "a.csv").write_text(as_text(rows), "utf-8")
    done = command("behaviour", tmp_path / "a.csv", "--out", tmp_path, "--plot", tmp_path / "a.png")
    assert all(name in done.out for name in ("=1+1", "[bold]Zoë[/]", r"\x1b[2J$x$", "007"))
    saved = pd.read_csv(tmp_path / "participants.csv", dtype=str)["participant"].unique()
    assert list(saved) == ["'=1+1", "[bold]Zoë[/]", r"\x1b[2J$x$", "007"]
    assert len(pd.read_csv(tmp_path / "scored-trials.csv")) == len(rows)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_labs_own_files_are_never_replaced(tmp_path):
    for name, cause in ("costs.csv", "one of the files to score"), ("a.csv", "something else"):
        (tmp_path / name).write_text(as_text(NOISY))
        with pytest.raises(gs.GatescopeError, match=cause):
            gs.behaviour(tmp_path / name, out=tmp_path)
        assert (tmp_path / "costs.csv").read_text() == as_text(NOISY)
    for _ in range(2):
        gs.behaviour(tmp_path / "a.csv", out=tmp_path / "scores")


def test_scoring_people_loads_neither_torch_nor_matplotlib(process, tmp_path):
    (tmp_path / "a.csv").write_text(as_text(NOISY))
    script = "import sys, gatescope as gs; gs.behaviour(sys.argv[1]); print(*sys.modules)"
    loaded = set(process("-c", script, tmp_path / "a.csv").out.split())
    assert loaded & {"pandas", "torch", "matplotlib"} == {"pandas"}


def test_the_commands_on_the_page_run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text(as_text(NOISY))
    assert f"```csv\n{','.join(HEADER)}\n" in PAGE
    events = []
    for row in [*(row | {"phase": "practice", "block": 0} for row in NOISY[:9]), *NOISY]:
        frame = "red" if row["trial_type"] == "reference" else "blue"
        event = {"phase": "main", **row, "trial_type": "html-keyboard-response", "frame": frame}
        events += [event | {"task": "fixation", "rt": "null"}, event | {"task": "probe"}]
    Path("jspsych.csv").write_text(as_text(events, [*HEADER, "frame", "task", "phase"]))
    lines = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).replace("\\\n", "")
    done = [command(*shlex.split(line)[1:]) for line in lines.splitlines()]
    assert [each.code for each in done] == [0] * 4
    logged = pd.DataFrame(NOISY)[HEADER]
    expected = scored(logged, min_rt=150, trim_sd=2.5).costs.loc["rt", "opening"]["value"]
    assert re.search(rf"opening +{expected:.1f} ", done[1].out)
    rows = re.findall(r"^\| (\w+) \| (\S+) / (\S+) \| (\S+) / (\S+) \|$", PAGE, re.MULTILINE)
    assert len(rows) == 4
    for cost, *numbers in rows:
        for sample, (rt, errors) in ("Trutti", numbers[:2]), ("Stevenson", numbers[2:]):
            assert re.search(rf"^{cost} +{sample}.* {rt} .* {errors} ", done[2].out, re.MULTILINE)


def test_the_python_on_the_page_draws_its_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    drawn, kept = tmp_path / "behaviour.svg", ROOT / "docs/figures"
    labels = [
        re.findall(r">([^<]+)</text>", f.read_text("utf-8")) for f in (drawn, kept / drawn.name)
    ]
    assert labels[0] == labels[1] != []


def test_a_misspelt_exclusion_stops_though_another_matches(command, tmp_path):
    (tmp_path / "a.csv").write_text(as_text(NOISY), "utf-8")
    done = command("behaviour", tmp_path / "a.csv", "--skip", "participant=p01,p09")
    assert done.code == 2 and "no row has the value 'p09' of 'participant'" in done.err
