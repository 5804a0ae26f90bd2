"""Likeness: its margins, its link and its score, each against a plain one, and its controls."""

from types import SimpleNamespace

import made_up
import numpy as np
import pandas as pd
import pytest
from made_up import network, plain_likeness, plain_margins, seen_by, with_histories, with_times_of
from scipy import stats

import gatescope as gs
from gatescope.people.likeness import controls, diffusion
from gatescope.people.likeness.history_variance import HistoryVariance
from gatescope.people.likeness.sample import Sample, over_seeds
from gatescope.people.seen import showing
from gatescope.statistics.seeds import jackknifed

pytestmark = pytest.mark.filterwarnings("error")
# Seed 0 would give a Transformer whose margin hardly depends on the history: too weak a signal.
LSTM, TRANSFORMER = network(gs.LSTM()), network(gs.Transformer(), seed=1)


def margins_on(model, table, window=None):
    seen = seen_by(table)
    shown = showing.Showing(model, seen, np.flatnonzero(seen.filled), window)
    answers = seen.trials["answer"][seen.filled]
    found = shown.read().margin(model.task.ids(list(answers)))
    return pd.Series(found, answers.index), shown.in_view


def values(found):
    return found.table.set_index(["model", "measure"])


@pytest.mark.parametrize(
    ("architecture", "task", "window", "in_view"),
    [
        (gs.Transformer(), {}, None, 10),
        (gs.Transformer(), {"hide_answers": False, "registers": 2, "symbols": 3}, 4, 4),
        (gs.LSTM(), {"hide_answers": False}, None, None),
        (gs.LSTM(), {"registers": 2}, 3, 3),
        (gs.SSM(), {}, None, None),
    ],
)
def test_margins_are_those_of_each_trials_own_sequence(
    architecture, task, window, in_view, monkeypatch
):
    monkeypatch.setattr(showing, "_TOKENS_AT_ONCE", 300)
    model = network(architecture, **task)
    registers = ("up", "down") if model.task.registers > 1 else ("",)
    table = made_up.people(3, 1, 20, registers, "XOZ"[: model.task.symbols])
    found, seen = margins_on(model, table, window)
    plain = plain_margins(model, table, in_view)
    assert seen == in_view and list(found.index) == list(plain.index)
    assert found.to_numpy() == pytest.approx(plain.to_numpy(), abs=1e-5)


@pytest.mark.parametrize("opening", ["ordered", "shuffled"])
def test_people_who_saw_a_models_list_are_joined_to_its_predictions(opening):
    model = network(gs.Transformer(), registers=2, symbols=3, opening=opening)
    table = gs.trial_list(model, count=12)
    table = table.assign(participant=table["block"] % 3, correct=table.index % 7 > 0)
    found, _ = margins_on(model, table.assign(rt=500 + table.index))
    said = gs.predict(model, model.split("test", 12))
    joined = table.merge(said.assign(block=said["sequence"] + 1, trial=said["trial"] + 1))
    assert list(joined["match"].str[:4]) == list(joined["answer"])
    plain = joined["logit_diff"] * np.where(joined["match"] == "same", 1, -1)
    assert found.to_numpy() == pytest.approx(plain.to_numpy(float), abs=1e-5)


def test_a_missing_trial_ends_what_a_model_remembers():
    table = made_up.people(3, 1, 30)
    store = table.index[(table["trial_type"] == "reference") & (table["trial"] > 12)][0]
    gap = table.drop(store - 1).reset_index(drop=True)
    apart = gap.assign(block=(gap.index >= store - 1) * 1)
    assert margins_on(LSTM, gap)[0].equals(margins_on(LSTM, apart)[0])


def test_a_block_too_long_to_give_whole_is_given_in_overlapping_parts(monkeypatch):
    monkeypatch.setattr(showing, "MOST_TRIALS", 8)
    table = made_up.people(3, 1, 17)
    found, _ = margins_on(LSTM, table)
    for trial, window in (8, 8), (9, 5), (12, 8), (13, 5), (16, 8):
        assert found[trial] == pytest.approx(plain_margins(LSTM, table[:17], window)[trial], 1e-4)


@pytest.mark.parametrize("measure", ["rt", "errors"])
def test_the_score_is_that_of_plain_loops(measure):
    table = with_times_of(LSTM, made_up.people(7, 2, 30))
    found = gs.likeness({"it": LSTM}, table, history=3)
    rows = with_histories(table, 3)
    z = stats.zscore(plain_margins(LSTM, table)[rows.index])
    links = pd.DataFrame(diffusion.curves(measure, np.asarray(z)), rows.index).add_prefix("link")
    before = table.shift().loc[rows.index]
    switch, repeats = before["trial_type"] != rows["trial_type"], before["symbol"] == rows["symbol"]
    cells = {
        "right answer": rows["match"],
        "eight cells": rows["match"] + rows["trial_type"] + switch.map(str),
        "repetitions": repeats.map(str) + (before["match"] == rows["match"]).map(str),
    }
    cells = {name: pd.get_dummies(each, name, dtype=float) for name, each in cells.items()}
    cells["all three"] = pd.concat(cells.values(), axis=1)
    rows = rows.join([links, cells["all three"]])
    times = np.log(rows["rt"]).where(rows["correct"] == 1)
    observed = times if measure == "rt" else 1.0 - rows["correct"]
    plain = {
        (f"baseline: {name}", measure): plain_likeness(rows, observed, list(each))
        for name, each in cells.items()
    }
    plain["it", measure] = plain_likeness(rows, observed, [], list(links))
    both = plain_likeness(rows, observed, list(cells["all three"]), list(links))
    together = plain["baseline: all three", measure]
    plain["it", f"{measure}_added"] = both[0] - together[0], both[1] - together[1]
    for key, (value, without) in plain.items():
        half = stats.t.ppf(0.975, 6) * np.sqrt(6 * without.var())
        expected = [value, value - half, value + half]
        assert list(values(found).loc[key][:3]) == pytest.approx(expected, abs=1e-4), key
    assert (found.people, found.trials) == (7, len(rows))


def test_the_margins_costs_are_those_that_behaviour_gives_for_the_same_numbers():
    table = made_up.people(4, 2, 60).assign(correct=1)
    with pytest.warns(
        gs.GatescopeWarning, match="errors cannot be scored: they vary in fewer than 3"
    ):
        found = gs.likeness(LSTM, table, history=2)
    margin = plain_margins(LSTM, table).reindex(table.index, fill_value=0)
    plain = gs.behaviour(table.assign(rt=700 + margin)).costs.loc["rt"]
    assert found.costs.iloc[:4, 2:].to_numpy() == pytest.approx(plain.to_numpy(), abs=1e-5)
    assert found.models["accuracy"][0] == pytest.approx((margin[margin != 0] > 0).mean())
    assert set(found.table["measure"]) == {"rt", "rt_added"}


def test_the_ceiling_is_what_the_true_effects_would_score():
    rng, ceilings, scores = np.random.default_rng(0), [], []
    for _ in range(20):
        person, history = np.repeat(range(12), 150), rng.integers(40, size=1800)
        effect = rng.normal(0, 0.2, 40)[history]
        own = rng.normal(0, 0.3, (12, 40))[person, history]
        trials = pd.DataFrame({"participant": person, "history": history})
        trials = trials.assign(session="", file="", item=trials.index)
        variance = HistoryVariance(
            "rt", trials.assign(observed=effect + own + rng.normal(size=1800))
        )
        ceilings.append(variance.ceiling())
        scores.append(variance.score(variance.columns(effect[:, None])).value)
    assert 0.4 < np.mean(scores) < 0.7
    assert np.mean(ceilings) == pytest.approx(np.mean(scores), abs=0.05)


def test_many_weights_fitted_to_noise_gain_nothing():
    sample, rng = Sample(seen_by(made_up.people(15)), 2), np.random.default_rng(0)
    cells = pd.get_dummies(sample.trials["history"]).to_numpy(float)
    variances = (sample.variance("rt", rng.normal(size=len(cells))) for _ in range(20))
    scores = [each.score(each.columns(cells)) for each in variances]
    assert np.mean([each.value for each in scores]) < 0
    assert sum(over_seeds([each]).low > 0 for each in scores) <= 1


def test_practice_on_one_list_is_no_history():
    table = made_up.sharing(8, trials=100)
    faster = table["rt"] * np.exp(-np.tile(np.arange(200), 8) / 200)
    steady, practised = (gs.likeness(LSTM, table.assign(rt=x)) for x in (table["rt"], faster))
    pd.testing.assert_frame_equal(practised.table, steady.table, atol=0.02)


def test_an_interval_counts_people_and_seeds():
    x = np.random.default_rng(0).normal(size=9)
    means = (x.sum() - x) / 8
    over_people = jackknifed(x.mean(keepdims=True), means[None])
    over_seeds = jackknifed(x, np.tile(x[:, None], 4), comparisons=5)
    assert over_people[1:3] == pytest.approx(stats.ttest_1samp(x, 0).confidence_interval())
    assert over_seeds[1:3] == pytest.approx(stats.ttest_1samp(x, 0).confidence_interval(0.99))


def test_people_made_from_a_model_pick_it_and_noise_picks_none():
    noise = made_up.people(8, 3, 40)
    models = {"lstm": LSTM, "transformer": TRANSFORMER, "other": network(gs.LSTM(), 5)}
    for name, window in ("lstm", None), ("transformer", 10):
        found = gs.likeness(models, with_times_of(models[name], noise, window, strength=0.4))
        assert found.best == name
        assert values(found).loc[(name, "rt"), "low"] > 0
    found = gs.likeness(models, made_up.people(12, 2, 100), controls=True)
    assert found.best is None
    assert values(found).xs("rt", level="measure")["value"].max() < 0.1
    assert list(found.controls["source"][:3]) == list(models)
    assert "wrong" not in set(found.controls["outcome"][:3])
    assert list(found.controls["source"][3:]) == ["noise"] * 20
    assert (found.controls["outcome"][3:] == "none").sum() >= 19


def beyond_the_baselines(sample, count):
    """Margins that depend on the history in ways that the baselines do not."""
    history = pd.factorize(sample.trials["history"])[0]
    return np.random.default_rng(0).normal(size=(count, history.max() + 1))[:, history]


def test_the_best_model_is_the_one_that_adds_most(monkeypatch):
    table = made_up.people(12, 2, 60)
    sample = Sample(seen_by(table), 4)
    bias, (subtle,) = sample.seen.is_same[sample.rows] * 1.0, beyond_the_baselines(sample, 1)
    given = {id(LSTM): bias, id(TRANSFORMER): subtle}
    monkeypatch.setattr(
        showing.Showing, "__init__", lambda self, model, *_: vars(self).update(of=model)
    )
    monkeypatch.setattr(showing.Showing, "in_view", None)
    monkeypatch.setattr(
        showing.Showing,
        "read",
        lambda self: SimpleNamespace(margin=lambda _: given.get(id(self.of), bias)),
    )
    table.loc[sample.trials.index, "rt"] *= np.exp(-0.5 * bias - 0.1 * subtle)
    found = gs.likeness({"bias": LSTM, "subtle": TRANSFORMER}, table)
    assert values(found).loc[("bias", "rt"), "low"] > values(found).loc[("subtle", "rt"), "high"]
    assert found.best == "subtle"
    assert gs.likeness({"bias": LSTM}, table).best is None


def test_people_made_from_one_seed_pick_it_and_those_from_all_pick_their_model(monkeypatch):
    monkeypatch.setattr(controls, "NOISE_SETS", 0)
    sample = Sample(seen_by(made_up.people(12, 3, 100)), 4)
    a, b, own = beyond_the_baselines(sample, 3)
    weights = {0: 0.7, 1: -0.7, 2: 0.2, 3: -0.2}
    seeds = {m: {s: x + w * own for s, w in weights.items()} for m, x in (("a", a), ("b", b))}
    found = controls.controls(sample, seeds)
    assert found["seed"][:5].tolist() == [0, 1, 2, 3, pd.NA]
    assert list(found["best_model"][[4, 9]]) == ["a", "b"]
    assert list(found["best_seed"][[0, 1, 5, 6]]) == [0, 1, 0, 1]
    assert set(found["outcome"][[0, 1, 4, 5, 6, 9]]) == {"right"}
    twins = controls.controls(sample, {"a": {None: a}, "b": {None: a}})
    assert list(twins["outcome"][:2]) == ["right", "wrong"]


def test_a_margin_that_runs_against_people_is_no_likeness():
    contrary = with_times_of(LSTM, made_up.people(), strength=-0.3)
    assert list(values(gs.likeness(LSTM, contrary)).loc[("lstm", "rt")][:3]) == [0, 0, 0]


def test_walks_have_the_means_of_the_closed_form():
    for drift in 0.5, 2:
        seconds, right = diffusion.walk(np.full(20_000, drift), 1.5, np.random.default_rng(0))
        assert 1 - right.mean() == pytest.approx(diffusion.error_rate(1.5 * drift), abs=0.008)
        assert seconds.mean() == pytest.approx(1.5**2 * diffusion.decision_time(1.5 * drift), 0.02)


@pytest.mark.full
@pytest.mark.parametrize("drift", [0, 0.7, 3])
def test_the_closed_form_is_pyddms(drift):
    import pyddm

    solved = pyddm.gddm(drift=drift, bound=0.75, mixture_coef=0, T_dur=8, dt=0.002).solve()
    assert diffusion.error_rate(1.5 * drift) == pytest.approx(solved.prob("error"), abs=1e-3)
    seconds = 1.5**2 * diffusion.decision_time(1.5 * drift)
    assert seconds == pytest.approx(solved.mean_decision_time(), 0.01)
