"""A model as a participant, and the trial lists that it shares with people."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from gated_cell import GatedCell
from simulated import PUBLISHED, plain_costs, simulate, unadjusted_costs

import gatescope as gs
from gatescope.tasks import split


def untrained(task):
    """A recurrent subject, which the package knows only by the protocol."""
    cell = GatedCell()
    return cell.build(task, cell.initial_weights(task, np.random.default_rng(3)))


def with_answers(model, count):
    """The model's trial list, with its answer to each trial asked for as text."""
    table = gs.trial_list(model, count=count)
    so_far = table.groupby("block")["tokens"].transform(lambda each: (each + " ").cumsum())
    same = gs.predict(model, list(so_far))["logit_diff"].to_numpy(dtype=float)
    margin = np.where(table["match"] == "same", same, -same)
    return table.assign(margin=margin, response=np.where(same > 0, "same", "diff"))


@pytest.mark.parametrize("kind", ["transformer", "recurrent"])
def test_a_model_is_scored_as_by_plain_loops(reference, kind):
    model = reference if kind == "transformer" else untrained(gs.ReferenceBack(opening="hidden"))
    rows, scored = with_answers(model, 40).to_dict("records"), gs.costs(model, count=40)
    found = scored.costs
    for measure, value in ("margin", float), ("errors", lambda margin: int(margin < 0)):
        plain = plain_costs(
            rows, lambda r, _, value=value: value(r["margin"]) if r["match"] else None, True
        )
        assert found.loc[measure, "value"].to_dict() == pytest.approx(plain, abs=1e-4)
    plain = unadjusted_costs(rows, lambda row, _: row["margin"] if row["match"] else None)
    assert scored.unadjusted.loc["margin", "value"].to_dict() == pytest.approx(plain, abs=1e-4)
    assert ((found["low"] < found["value"]) & (found["value"] < found["high"])).all()


def test_a_list_with_responses_goes_straight_into_behaviour(tmp_path):
    model = untrained(gs.ReferenceBack())
    with_answers(model, 40).assign(participant="m", rt=0.7).to_csv(tmp_path / "a.csv")
    person = gs.behaviour(tmp_path / "a.csv", accept="errors")
    errors = gs.costs(model, count=40).costs.loc["errors", "value"]
    assert list(person.costs.loc["errors", "value"]) == pytest.approx(list(errors))
    assert person.left_out["first of its block"] == person.left_out["no right answer"] == 40


@pytest.mark.parametrize("name", ["train", "dev", "test"])
def test_a_list_holds_the_very_sequences_of_a_split(reference, name):
    table = gs.trial_list(replace(reference, data_seed=5), split=name, count=7)
    expected = split(reference.task, name, 100, data_seed=5).text()[:7]
    assert list(table.groupby("block")["tokens"].agg(" ".join)) == expected


def test_the_list_command(command, tmp_path):
    printed = command("trial-list", "--count", 3, "--registers", 1).out
    assert len(pd.read_csv(io.StringIO(printed))) == 3 * 11
    saving = "trial-list", "--count", 3, "--registers", 1, "--out", tmp_path / "a.csv"
    assert command(*saving).code == command(*saving).code == 0
    assert (tmp_path / "a.csv").read_text() == printed
    (tmp_path / "a.csv").write_text("responses")
    assert command(*saving).code == 2
    assert (tmp_path / "a.csv").read_text() == "responses"
    other = json.loads(command("trial-list", "--task", "sir-2", "--count", 1, "--json").out)
    assert " ".join(row["tokens"] for row in other) == split(gs.SIR2(), "test", 1).text()[0]


def test_the_costs_command_sets_people_beside_the_model(command, tmp_path):
    plot = tmp_path / "a.svg"
    found = json.loads(command("costs", "reference", "--count", 30, "--plot", plot, "--json").out)
    assert found["human"]["rt"] == pytest.approx(PUBLISHED)
    assert found["human"]["errors"]["opening"] == pytest.approx(0.03471)
    assert "eLife 97874" in found["human"]["source"]
    assert found["margin"]["register_switch"]["n"] == 300
    for text in found["note"], plot.read_text("utf-8"), command("costs", "reference").out:
        assert "A margin is not a reaction time" in text


def test_a_labs_own_people_stand_beside_the_two_samples(command, reference, tmp_path):
    table = pd.DataFrame(simulate(noise=0.1))
    table.to_csv(tmp_path / "a.csv")
    line = "costs", "reference", "--count", 9, "--people", tmp_path / "a.csv", "--max-rt", 1100
    people = json.loads(command(*line, "--json").out)["people"]
    own = gs.behaviour(table, max_rt=1100)
    assert people["your people"]["rt"]["closing"] == own.costs.loc["rt", "closing"].to_dict()
    assert people["Stevenson et al."]["rt"]["closing"]["value"] == 64.58
    assert people["Trutti et al. 2025"]["rt"]["closing"]["value"] == 9.5
    assert gs.costs(reference, count=9, people=own).people.loc["your people"].equals(own.costs)
    rows = command(*line).out.split("─\n")[-1].splitlines()
    assert [row.split()[0] for row in rows[:6]] == ["opening"] * 3 + ["closing"] * 3
    assert "give --people" in command(*line[:4], *line[-2:]).err


def test_what_cannot_be_scored(reference):
    assert len(gs.costs(untrained(gs.ReferenceBack(registers=1)), count=9).costs) == 2 * 4
    assert gs.costs(reference, count=1).costs["low"].isna().all()
    with pytest.raises(gs.GatescopeError, match="defined for reference-back"):
        gs.costs(untrained(gs.SIR2()))
    with pytest.raises(gs.GatescopeError, match="count must be"):
        gs.trial_list(count=10**7)
    with pytest.raises(gs.GatescopeError, match="data_seed is 0"):
        gs.trial_list(reference, data_seed=1)
