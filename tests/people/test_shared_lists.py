"""Trial lists: what they confound, what sharing one does to intervals, and lists of one's own."""

import io

import made_up
import numpy as np
import pandas as pd
import pytest

import gatescope as gs
from gatescope.people.costs import estimates
from gatescope.people.costs.contrasts import ADJUSTED, COSTS
from gatescope.people.costs.scoring import read_people
from gatescope.people.likeness.sample import Sample, is_like, over_seeds
from gatescope.people.seen import SeenReferenceBack
from gatescope.tasks import split

pytestmark = pytest.mark.filterwarnings("error")
TASK = gs.ReferenceBack(trials=50, same_rate=0.5)
TWO_REGISTERS = {"registers": ("up", "down"), "symbols": "XOZ"}


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def at_most_5_in_100(alarms):
    """By rounds. The allowance is two standard errors of the simulation itself."""
    rates = np.reshape(alarms, (len(alarms), -1)).mean(1)
    return rates.mean() <= 0.05 + 2 * rates.std() / np.sqrt(len(rates))


def effects(table):
    """For each cost, what a person who has that one alone adds to each trial."""
    before = table.shift()
    reference, different = table["trial_type"] == "reference", table["match"] == "different"
    switch = table["trial_type"] != before["trial_type"]
    return {
        "opening": reference & switch,
        "closing": ~reference & switch,
        "updating": reference,
        "substitution": reference * (different - 0.5),
        "register_switch": table["register"] != before["register"],
        "response_switch": table["match"] != before["match"],
    }


@pytest.mark.parametrize("cost", COSTS)
def test_people_with_one_cost_get_0_for_the_others(cost):
    one = gs.trial_list(TASK, count=6)
    table = pd.concat([one.assign(participant=name) for name in "abc"], ignore_index=True)
    found = gs.behaviour(table.assign(rt=500 + 60 * effects(table)[cost], correct=1))
    expected = dict.fromkeys(COSTS, 0) | {cost: 60}
    assert found.costs.loc["rt", "value"].to_dict() == pytest.approx(expected, abs=1e-6)


def test_one_register_is_adjusted_for_response_switches_too():
    table = gs.trial_list(gs.ReferenceBack(registers=1, trials=50), count=3)
    table = table.assign(participant="a", correct=1)
    found = gs.behaviour(table.assign(rt=500 + 60 * effects(table)["response_switch"]))
    assert found.costs.loc["rt", "value"].abs().max() < 1e-6
    assert found.unadjusted.loc["rt", "value"].abs().max() > 1


def test_errors_are_adjusted_as_times_are():
    table = gs.trial_list(TASK, count=6).assign(participant="a", rt=500)
    wrong = effects(table)["register_switch"] & (table["match"] == "same")
    with pytest.warns(gs.GatescopeWarning, match="to tell register_switch from the other costs"):
        found = gs.behaviour(table.assign(correct=~wrong))
    expected = dict.fromkeys(COSTS, 0) | {"register_switch": 0.5}
    assert found.costs.loc["errors", "value"].to_dict() == pytest.approx(expected, abs=1e-6)


def as_run(table):
    trials = read_people(table, {})[1]
    return trials.assign(shown=table["shown"].to_numpy()[trials.index])


@pytest.mark.parametrize("length", [20, 100])
def test_a_list_is_known_in_any_order_of_blocks_and_with_rows_missing(length):
    table, rng = made_up.sharing(6, 2, blocks=3, trials=length), np.random.default_rng(0)
    person = pd.factorize(table["participant"])[0]
    table = table.assign(block=(table["block"] + person) % 3)
    lost = (rng.random(len(table)) < 0.1) & (table["trial"] > 0)
    stopped = (person == 0) & (table["trial"] > 0.8 * length)
    table = table[~lost & ~stopped].sort_values(["participant", "block"], ignore_index=True)
    trials = as_run(table)
    assert (pd.factorize(trials["item"])[0] == pd.factorize(trials["shown"])[0]).all()


@pytest.mark.parametrize("measure", ["rt", "errors"])
@pytest.mark.parametrize(
    ("people", "lists", "trials", "rounds"),
    [
        (8, 1, 75, 25),
        full(20, 1, 150, 500),
        full(6, 1, 50, 500),
        full(12, 4, 75, 500),
        full(8, 8, 75, 500),
    ],
)
def test_trials_that_are_hard_by_chance_give_no_cost(measure, people, lists, trials, rounds):
    run = as_run(made_up.sharing(people, lists, trials=trials, **TWO_REGISTERS))
    opening = effects(run)["opening"]
    run = run[(run["transition"] != "") & (run["match"] != "")]
    rng, names, alarms, found = (
        np.random.default_rng(0),
        pd.Index(run["participant"].unique()),
        [],
        [],
    )
    for _ in range(rounds):
        hard = rng.normal(size=run["shown"].max() + 1)[run["shown"]]
        values = hard + rng.normal(size=len(run)) + 2 * opening[run.index]
        rates = measure == "errors"
        _, group = estimates.of_people(
            run, values > 1.5 if rates else values, names, ADJUSTED, rates
        )
        found.append(group[0, 1] > 0)
        alarms.append((group[1:, 1] > 0) | (group[1:, 2] < 0))
    assert at_most_5_in_100(alarms)
    assert np.mean(found) > 0.8


def test_more_people_do_not_shrink_the_interval_of_one_list_to_nothing():
    def width(people):
        table = made_up.sharing(people, trials=75)
        hard = np.random.default_rng(0).normal(0, 100, 150)[table["shown"]]
        opening = gs.behaviour(table.assign(rt=700 + hard, correct=1)).costs.loc["rt", "opening"]
        return opening["high"] - opening["low"]

    assert 0.95 < width(30) / width(1) < 1.15


@pytest.mark.parametrize(
    ("lists", "history", "rounds"),
    [(1, 4, 20), full(1, 4, 300), full(1, 2, 300), full(4, 4, 300), full(20, 4, 300)],
)
def test_trials_that_are_hard_by_chance_give_no_likeness(lists, history, rounds):
    sample = Sample(SeenReferenceBack(as_run(made_up.sharing(20, lists, trials=100))), history)
    shown, histories = sample.trials["shown"], pd.factorize(sample.trials["history"])[0]
    rng, alarms, ceilings, found = np.random.default_rng(0), [], [], []
    for _ in range(rounds):
        noise = rng.normal(size=shown.max() + 1)[shown] + rng.normal(size=len(shown))
        margin = rng.normal(size=histories.max() + 1)[histories]
        none, real = (sample.variance("rt", noise - size * margin) for size in (0, 1))
        plain, links = none.columns(sample.baseline_cells), none.links(margin)
        baselines = none.score(plain)
        scores = baselines, none.score(None, links), none.score(plain, links).beyond(baselines)
        alarms.append([is_like(over_seeds([each]).low) for each in scores])
        ceilings.append(none.ceiling())
        found.append(is_like(over_seeds([real.score(None, links)]).low))
    assert all(at_most_5_in_100(each) for each in np.transpose(alarms))
    assert np.mean(ceilings) < 0.15
    assert np.mean(found) > 0.8


def test_a_models_costs_on_one_list_have_an_interval_over_its_trials():
    model = made_up.network(gs.LSTM())
    costs = gs.likeness(model, made_up.sharing(4, trials=60)).costs.query("model == 'lstm'")
    assert ((costs["high"] - costs["low"]) > 1e-3).all()


def test_each_person_gets_a_balanced_list_of_their_own():
    task = gs.ReferenceBack(same_rate=0.5, opening="hidden", trials=20)
    table = gs.trial_list(task, count=20, people=3)
    sequences = table.groupby(["participant", "block"])["tokens"].agg(" ".join)
    assert len(set(sequences)) == 3 * 20 and set(sequences) < set(split(task, "test", 1200).text())
    assert gs.trial_list(task, count=20, people=2).equals(table[table["participant"] != "p003"])

    def unevenness(lists):
        trials = gs.behaviour(lists.assign(rt=500, correct=1)).trials.query("reason == ''")
        cells = trials.groupby(["participant", "trial_type", "transition", "match"])
        switches = cells["register_transition"].agg(lambda each: (each == "switch").mean())
        return np.array([cells.size().std(), switches.std()])

    by_chance = gs.trial_list(task, count=60)
    by_chance = by_chance.assign(participant=by_chance["block"] % 3)
    assert (unevenness(table) < unevenness(by_chance) * [1 / 3, 2 / 3]).all()


def test_the_command_gives_lists_of_any_task(command):
    printed = command("trial-list", "--task", "sir-2", "--count", 2, "--people", 2).out
    table = pd.read_csv(io.StringIO(printed))
    assert list(table.groupby(["participant", "block"]).groups) == [
        (name, block) for name in ("p001", "p002") for block in (1, 2)
    ]
    for people in 0, 10**6:
        assert "people must be" in command("trial-list", "--people", people).err


def test_a_list_is_known_though_its_registers_are_swapped():
    table = made_up.sharing(4, trials=30, **TWO_REGISTERS)
    swapped = table["register"].map({"up": "down", "down": "up"})
    odd = pd.factorize(table["participant"])[0] % 2 == 1
    trials = as_run(table.assign(register=table["register"].mask(odd, swapped)))
    assert (pd.factorize(trials["item"])[0] == pd.factorize(trials["shown"])[0]).all()


def test_rows_deleted_from_a_shared_list_stop_it_until_their_numbers_are_named():
    table = made_up.sharing(4, trials=90).rename(columns={"trial": "Nummer"})
    table = table[table.index != 75].reset_index(drop=True)
    with pytest.raises(gs.GatescopeError, match=r"deleted.*--column trial=NAME.*--accept lists"):
        gs.behaviour(table)
    found = gs.behaviour(table, columns={"trial": "Nummer"})
    assert found.left_out["after a missing trial"] == 1
    assert "after a missing trial" not in gs.behaviour(table, accept="lists").left_out
