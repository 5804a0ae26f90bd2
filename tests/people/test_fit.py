"""Fitting: its likelihood against a plain one, what it recovers, and that it leaks nothing."""

from dataclasses import replace

import made_up
import numpy as np
import pandas as pd
import pytest
import torch
from made_up import GROUP, TRUTH, leaky_gate, seen_by
from scipy import special, stats

import gatescope as gs
from gatescope.people.fitting import fitted
from gatescope.people.fitting.folds import dealt
from gatescope.people.fitting.lessons import DEVIATIONS, Lessons
from gatescope.people.fitting.likelihood import FACTORS, Responses
from gatescope.people.fitting.power import people_for
from gatescope.people.likeness.sample import LeftOut, Sample

pytestmark = pytest.mark.filterwarnings("error")
TIMES = "opening", "closing", "updating", "substitution", "doubt"


def likeness_of(found, measure="rt"):
    return found.likeness[found.likeness["measure"] == measure].iloc[0]


@pytest.mark.parametrize("has_responses", [True, False])
def test_the_likelihood_is_that_of_plain_loops(has_responses):
    task, rng = gs.SIR2(trials=30), np.random.default_rng(0)
    table = made_up.doing(task, 3)
    said = table["answer"].where(table["correct"] == 1, rng.choice(task.answers, len(table)))
    table = table.drop(columns="correct").assign(response=said) if has_responses else table
    trials = seen_by(table, task).trials.query("reason in ['', 'error']")
    logits, responses = rng.normal(size=(len(trials), 3)), Responses.of(trials, task)
    found = responses.log_likelihood(torch.tensor(logits), torch.tensor([0.3, 0.5]).log())
    factors = FACTORS.numpy()
    for person, rows in trials.groupby("participant").indices.items():
        own, right = trials.iloc[rows], trials["reason"].to_numpy()[rows] == ""
        place = np.arange(1, len(rows) + 1)[right]
        trend = np.column_stack([place**0, np.log(place), place])
        slowness, log_time = -0.25 * logits[rows][right].mean(1), np.log(own["rt"][right])
        given = [
            task.answers.index(each) for each in own["response" if has_responses else "answer"]
        ]
        squares, choices = [], []
        for factor in factors:
            squares.append(np.linalg.lstsq(trend, log_time - factor * slowness)[1].item())
            odds = special.softmax(factor * logits[rows], 1)[np.arange(len(rows)), given]
            choices.append(np.log(np.where(right | has_responses, odds, 1 - odds)).sum())
        squares = np.array(squares) + 4 * responses.usual_variance
        times = -(right.sum() + 1) / 2 * np.log(squares / squares[0])
        priors = (stats.norm.pdf(factors, 1, sd) for sd in (0.3, 0.5))
        parts = [
            special.logsumexp(x, b=p / p.sum())
            for x, p in zip((times, choices), priors, strict=True)
        ]
        assert found[int(person)].item() == pytest.approx(sum(parts), 1e-6)


@pytest.mark.parametrize("window", [None, 6])
def test_a_step_shows_each_trial_in_its_own_sequence(window):
    """Of this model, the sign of the logits gives the right answer if the last store is in view."""
    model, seen = (
        leaky_gate({"confidence": 1}, registers=2, symbols=3),
        seen_by(made_up.people(4, 2, 25, "ab", "XOZ")),
    )
    lessons = Lessons(model, seen, window)
    people = pd.Index(["p01", "p03"])
    for batch in next(lessons.shuffled(people, np.random.default_rng(0))), *lessons.steady(people):
        said, did = lessons.logits(model.weights, batch).argmax(1), batch.responses
        assert len(said) == 2 * 2 * 23
        assert did.possible[range(len(said)), said].equal(did.timed > 0)


def test_simulated_people_are_those_of_the_population():
    model = leaky_gate(trials=60)
    table = gs.simulate(model, 150, count=2)
    costs, people = gs.costs(model, count=100), gs.behaviour(table, max_rt=9000)
    for measure in "rt", "errors":
        assert (
            abs(people.costs["value"] - costs.costs["value"])
            < people.costs["high"] - people.costs["low"]
        )[measure].all()
    assert people.cells.xs("rt")["value"].mean() == pytest.approx(
        costs.cells.xs("rt")["value"].mean(), 0.06
    )
    means = np.log(table["rt"]).groupby(table["participant"]).mean()
    assert means.std() == pytest.approx(GROUP.speed_sd, 0.2)
    assert ((table["response"] == table["match"]) == table["correct"]).all()
    assert table.equals(gs.simulate(model, 150, count=2))


def test_the_leaky_gates_parameters_are_recovered():
    found = gs.fit(
        gs.simulate(leaky_gate(trials=50), 40, count=5),
        model="leaky-gate",
        removals=False,
        max_rt=9000,
    )
    group, table = found.model.population, found.parameters.set_index("parameter")
    truth = pd.Series(TRUTH).reindex(table.index, fill_value=0)
    truth[list(TIMES)] *= group.ms
    assert truth.between(table["low"], table["high"]).sum() >= 14
    assert (table["low"][list(TRUTH)] > 0).all()
    assert group.spread == pytest.approx(GROUP.spread, 0.05)
    assert group.time_factor_sd == pytest.approx(GROUP.time_factor_sd, abs=0.1)
    assert group.odds_factor_sd == pytest.approx(GROUP.odds_factor_sd, abs=0.1)
    assert found.converged and likeness_of(found)["value"] > 0.9 * likeness_of(found)["ceiling"]
    assert found.accuracy == pytest.approx(found.peoples_accuracy, abs=0.02)


@pytest.mark.parametrize("seed", range(2))
def test_large_costs_are_not_traded_for_small_personal_factors(seed):
    """With so little noise, a search that began with free factors ended at several times these."""
    truth = {
        "confidence": 3,
        "closing": 0.1,
        "updating": 0.2,
        "substitution": 0.2,
        "different": 0.1,
    }
    model = replace(leaky_gate(truth, trials=60), population=replace(GROUP, spread=0.1))
    found = gs.fit(gs.simulate(model, 10, count=3), model="leaky-gate", removals=False, seed=seed)
    assert found.participants["time_factor"].mean() == pytest.approx(1, abs=0.1)
    assert found.model.weights["updating"].item() == pytest.approx(0.2, abs=0.05)


def test_removing_a_parameter_loses_what_it_explained(monkeypatch):
    monkeypatch.setattr(fitted, "PARAMETERS", ["closing", "new_answer"])
    table = gs.simulate(
        leaky_gate({"confidence": 2.5, "closing": 0.3, "different": 0.1}, trials=30), 12, count=4
    )
    lost = gs.fit(table, model="leaky-gate", max_rt=9000).removals.query("measure == 'rt'")
    assert lost["low"].iloc[0] > 0.1 and abs(lost["value"].iloc[1]) < 0.02


def test_people_made_of_noise_give_nothing():
    found = gs.fit(made_up.people(12, 2, 60), model="leaky-gate", removals=False)
    assert likeness_of(found)["low"] < 0.02 and likeness_of(found, "errors")["low"] < 0.02
    times = found.parameters.query("unit == 'ms'")
    assert ((times["low"] < 0) & (times["high"] > 0)).sum() >= len(times) - 1


def test_nobody_is_scored_by_a_model_that_saw_them(monkeypatch):
    groups, turns, descend, score = [], [], fitted.descend, Sample.score
    monkeypatch.setattr(fitted, "descend", lambda *a, **k: groups.append(a[1]) or descend(*a, **k))
    monkeypatch.setattr(Sample, "score", lambda self, m: turns.append(m.turn) or score(self, m))
    table = made_up.people(8, 1, 30)
    table.loc[table["participant"] == "p02", "correct"] ^= 1
    with pytest.warns(gs.GatescopeWarning) as warned:
        found = gs.fit(table, model=gs.LSTM(2), steps=1, folds=3)
    said = " ".join(str(each.message) for each in warned)
    assert "'p02' did worse than by guessing" in said and "has not converged" in said
    assert len(turns[0]) == 8 and not any(name in groups[turn] for name, turn in turns[0].items())
    assert list(found.participants["fitted"]) == [name != 2 for name in range(8)]
    assert "p02" not in groups[-1] and len(groups[-1]) == 7 and not found.converged


def test_people_who_share_a_list_are_left_out_together():
    trials, names = (
        seen_by(made_up.sharing(12, 6)).trials,
        pd.Index([f"p{n:02}" for n in range(12)]),
    )
    fold = dealt(trials, names, 3).to_numpy()
    assert list(fold[:6]) == list(fold[6:]) and list(np.bincount(fold)) == [4, 4, 4]
    with pytest.warns(gs.GatescopeWarning, match="may do worse on a new list"):
        assert dealt(seen_by(made_up.sharing(12)).trials, names, 2).sum() == 6


def test_the_loss_does_not_depend_on_where_windows_are_cut():
    model = leaky_gate({"confidence": 3, "opening": 0.2, "closing": 0.2}, trials=40)
    seen, own = seen_by(gs.simulate(model, 4, count=2)), {DEVIATIONS: torch.zeros(2)}
    whole, cut = (Lessons(model, seen, window).scored(model, own) for window in (None, 5))
    assert cut.numpy() == pytest.approx(whole.numpy(), 1e-5)


def test_models_that_take_turns_are_scored_on_their_own_people_alone():
    """Half of the people are slow to open and half to close. Each model knows one half."""
    models = [leaky_gate({"confidence": 3, name: 0.3}, trials=40) for name in TIMES[:2]]
    tables = [gs.simulate(model, 10, count=3, seed=n) for n, model in enumerate(models)]
    table = pd.concat([tables[0], tables[1].assign(participant="q" + tables[1]["participant"])])
    sample = Sample(seen_by(table, max_rt=9000), 2)
    own = {name: int(name[0] == "q") for name in table["participant"]}
    turns = own, {name: 1 - turn for name, turn in own.items()}
    right, crossed = (sample.score(LeftOut(models, each)).scores["rt"].value for each in turns)
    assert right > 0.8 and crossed < 0


@pytest.mark.full
def test_a_network_learns_what_made_the_people_and_nothing_of_noise():
    table = gs.simulate(leaky_gate(trials=50), 40, count=5)
    found, noise = (
        gs.fit(each, model=gs.LSTM(8), max_rt=9000) for each in (table, made_up.people(20, 4, 60))
    )
    assert found.converged and likeness_of(found)["value"] > 0.9 * likeness_of(found)["ceiling"]
    assert gs.audit(found.model, count=100)["value"]["accuracy"] > 0.95
    assert likeness_of(noise)["low"] < 0.02


def test_the_number_of_people_is_that_of_a_t_test():
    assert [people_for(size, 0.8) for size in (0.2, 0.5, 0.8)] == [199, 34, 15]
    assert np.isnan(people_for(0.001, 0.8)) and np.isnan(people_for(-1, 0.8))


def test_a_planned_study_finds_its_cost_as_often_as_was_asked():
    model = replace(leaky_gate({"confidence": 3, "closing": 0.05}, trials=50), population=GROUP)
    pilot = gs.behaviour(gs.simulate(model, 600, count=2, seed=1), max_rt=9000)
    plans = [gs.power(people=pilot, trials=100), gs.power(model, trials=100)]
    values = pilot.participants.xs(("rt", "closing"), level=[1, 2])["value"].to_numpy()
    for plan in (each.set_index("cost").loc["closing"] for each in plans):
        studies = np.random.default_rng(0).choice(values, (2000, int(plan["people"])))
        assert (stats.ttest_1samp(studies, 0, axis=1).pvalue < 0.05).mean() == pytest.approx(
            0.8, abs=0.08
        )
        assert plan["cautious_people"] > plan["people"]
