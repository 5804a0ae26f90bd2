"""The leaky gate against its rules in plain words, and as a subject."""

import numpy as np
import pytest
from made_up import TRUTH, leaky_gate

import gatescope as gs
from gatescope.models.kinds.leaky_gate import PARAMETERS


def plain(w, task, trials):
    """Yields each trial's log odds of `same`, and its log time."""
    memory = {
        r: dict.fromkeys(task.fields["symbol"], 1 / task.symbols) for r in task.fields["register"]
    }
    last_answer, last_type, last_symbol = 0, None, None
    for instruction, register, symbol, _ in trials:
        stores, match = instruction == "store", memory[register][symbol]
        answer = 2 * match - 1
        same_type = 0 if last_type is None else 1 if instruction == last_type else -1
        same_symbol = 0 if last_type is None else 1 if symbol == last_symbol else -1
        odds = w["confidence"] * answer + w["bias"] + w["symbol_pull"] * same_symbol
        odds += (w["answer_pull"] + w["type_pull"] * same_type) * last_answer
        time = w["different"] * (1 - match) + w["doubt"] * 4 * match * (1 - match)
        if stores:
            time += w["updating"] + w["substitution"] * (0.5 - match)
            time += w["opening"] * (last_type != "store")
        elif last_type == "store":
            time += w["closing"]
        time += w["new_symbol"] * (1 - same_symbol) / 2
        time += w["new_answer"] * (1 - answer * last_answer) / 2
        yield odds, time + w["partial_repeat"] * (1 - same_type * answer * last_answer) / 2
        let_in = 1 - w["miss"] if stores else w["leak"]
        memory[register] = {
            s: x + let_in * ((s == symbol) - x) for s, x in memory[register].items()
        }
        last_answer, last_type, last_symbol = answer, instruction, symbol


@pytest.mark.parametrize("task", [{"trials": 16}, {"registers": 2, "symbols": 3, "trials": 21}])
def test_its_odds_and_times_follow_the_rules(task):
    w = dict(zip(PARAMETERS, np.random.default_rng(0).uniform(0.05, 0.4, 16), strict=True))
    model = leaky_gate(w, **task)
    task, trials = model.task, model.task.sample(5)
    words = task.words(trials.tokens).reshape(5, -1, 4)
    expected = np.array([list(plain(w, task, each)) for each in words])
    odds, time = expected[trials.sequence, trials.trial].T
    said = gs.predict(model, trials)
    assert said["logit_diff"].to_numpy() == pytest.approx(odds, abs=1e-5)
    assert said["rt"].to_numpy() == pytest.approx(600 * np.exp(time - 0.2), 1e-5)
    gs.check_subject(model)


def test_it_gates_and_saves_with_its_population(tmp_path):
    gs.save(leaky_gate(registers=2), tmp_path / "a.safetensors")
    model = gs.load(tmp_path / "a.safetensors")
    assert model.population == leaky_gate().population
    assert model.weights["leak"].item() == pytest.approx(TRUTH["leak"])
    found = gs.audit(model, count=40)
    assert set(found["verdict"]) == {"gates"} and found["untrained"].max() < 0.8


def test_its_costs_are_its_times_and_the_gate_brings_those_of_switching():
    times = {"opening": 0.02, "closing": 0.01, "updating": 0.03, "substitution": 0.04}
    found = gs.costs(leaky_gate({"confidence": 2, **times}), count=100)
    ms = [600 * np.exp(-0.2) * each for each in times.values()]
    assert list(found.costs.loc["rt", "value"]) == pytest.approx(ms, 0.06)
    assert list(found.cells.xs("errors")["value"]) == pytest.approx([1 / (1 + np.e**2)] * 8)
    paths = found.through_gate.set_index(["path", "cost"])["value"]
    assert list(paths["whole"]) == pytest.approx(ms[:2], 0.25)
    assert list(paths["through the gate"]) == pytest.approx(list(paths["whole"]))


def test_a_cost_that_comes_of_priming_does_not_follow_the_gate():
    found = gs.costs(leaky_gate({"confidence": 2, "partial_repeat": 0.1}, same_rate=0.9), count=100)
    paths = found.through_gate.set_index(["cost", "path"])["value"]["closing"]
    assert paths["whole"] > 25 and paths["through the gate"] < 1


def test_a_time_that_goes_with_the_answer_is_no_cost_of_the_gate():
    found = gs.costs(leaky_gate({"confidence": 3, "different": 0.2}, symbols=6), count=50)
    assert found.through_gate["value"].abs().max() < 1e-3 < found.through_gate["n"].min()


def test_it_is_for_reference_back_alone():
    with pytest.raises(gs.GatescopeError, match="for n-back, choose a network"):
        gs.train(gs.NBack(), model="leaky-gate")


def test_it_is_refused_other_tokens_with_a_remedy_that_a_user_has():
    with pytest.raises(gs.GatescopeError, match="tokens differ: train or fit a new one"):
        leaky_gate(registers=2).on({"registers": 1})
