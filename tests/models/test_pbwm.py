"""The PBWM-like model against plain loops that follow docs/reference/models.md."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax

import gatescope as gs
from gatescope.models.kinds.pbwm import draws
from gatescope.studies.study_file import read_study
from gatescope.training import RunSpec, Training, choose_engine
from gatescope.training.reward import training_draws

TASKS = [gs.ReferenceBack(), gs.SIR2(), gs.ReferenceBack(registers=3, symbols=4), gs.FlipFlop(12)]
QUIET = {"workers": 1, "progress": False}


def trials_of(task, tokens):
    """Per trial: the number of its cue and of its item, and its right answer's or None."""
    state, fields = task.start(), list(task.fields.values())
    for trial in task.words(tokens).reshape(-1, task.width).tolist():
        state, outcome = task.step(state, tuple(trial))
        ranks = [options.index(word) for options, word in zip(fields, trial, strict=True)]
        cue, item = ranks[:2]
        if task.name == "reference-back":
            cue, item = ranks[0] * task.registers + ranks[1], ranks[2]
        yield cue, item, None if outcome.answer is None else task.answers.index(outcome.answer)


def features(task, item, content, size):
    symbol, held = np.zeros(size), np.zeros(size)
    symbol[0] = held[0] = 1
    if task.name == "reference-back":
        symbol[1 + item] = 1
    if content is not None:
        held[1 + content] = 1
    return np.outer(symbol, held)[..., None]


def pick(odds, draw):
    return int((draw >= odds.cumsum()[:-1]).sum())


def plain_learning(spec, steps):
    w = {name: each.double().numpy() for name, each in spec.initial_state().weights.items()}
    go, nogo, go_out, nogo_out, value, response = w.values()
    task, stripes, losses = spec.task, spec.architecture.stripes, []
    drawn = training_draws(spec.seed, range(steps), task.length, stripes)
    for (row,), numbers in zip(spec.batches(range(steps)), drawn, strict=True):
        held, trace, loss = [None] * stripes, np.zeros((stripes, len(value))), []
        for (cue, item, answer), u in zip(
            trials_of(task, spec.data()[0][row]), numbers, strict=True
        ):
            if answer is not None:
                read = pick(softmax(10 * (go_out - nogo_out)[cue]), u[0])
                x = features(task, item, held[read], len(response))
                odds = softmax((x * response).sum((0, 1)))
                given = np.arange(len(odds)) == pick(odds, u[1])
                reward = given[answer]
                possible = odds * (given == reward)
                response += 0.2 * x * (possible / possible.sum() - odds)
                d = reward - value[cue]
                value[cue] += 0.05 * d
                go_out[cue, read] += 0.01 * d
                nogo_out[cue, read] -= 0.01 * d
                go[:, read] += 0.05 * d * trace[read]
                nogo[:, read] -= 0.05 * d * trace[read]
                for weight in go, nogo, go_out, nogo_out:
                    weight.clip(0, 1, out=weight)
                loss.append(-np.log(odds[answer]))
            trace *= 0.9
            for stripe in np.flatnonzero(u[2:] < expit(10 * (go - nogo)[cue])):
                held[stripe], trace[stripe] = item, np.arange(len(value)) == cue
        losses.append(np.mean(loss))
    return w, losses


def plain_answers(model, tokens):
    w, task = {name: each.numpy() for name, each in model.weights.items()}, model.task
    trials, held = list(trials_of(task, tokens)), [None] * model.architecture.stripes
    to_write, to_read = (x[0] for x in draws(np.array([[t[1] for t in trials]]), len(held)))
    for (cue, item, _), writing, reading in zip(trials, to_write, to_read, strict=True):
        read = pick(softmax(10 * (w["output_gate.go"] - w["output_gate.nogo"])[cue]), reading)
        yield (features(task, item, held[read], len(w["response.W"])) * w["response.W"]).sum((0, 1))
        opens = writing < expit(10 * (w["input_gate.go"] - w["input_gate.nogo"])[cue])
        held = [item if opened else old for opened, old in zip(opens, held, strict=True)]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_learning_and_answering_are_those_of_plain_loops(task):
    spec = RunSpec(task, gs.PBWMLike(), Training(sequences=100), seed=3)
    engine, state, losses = choose_engine(spec), spec.initial_state(), []
    for steps in 1, 79, 70:
        ((state, found),) = engine.advance([spec], [state], steps)
        losses += found.tolist()
    weights, plain_losses = plain_learning(spec, 150)
    np.testing.assert_allclose(losses, plain_losses, atol=1e-4)
    for name, weight in state.weights.items():
        np.testing.assert_allclose(weight, weights[name], atol=1e-4, err_msg=name)

    model, tokens = spec.model(state.weights), task.sample(10).tokens
    logits = model.run(torch.tensor(tokens).long()).logits.numpy()
    found = logits[:, task.width - 2 :: task.width, task.answer_ids]
    np.testing.assert_allclose(found, [list(plain_answers(model, t)) for t in tokens], atol=1e-5)


def test_the_draws_are_uniform_and_independent():
    to_write, to_read = draws(np.random.default_rng(0).integers(3, size=(4000, 12)), 4)
    late = np.column_stack([to_write[:, -2:].reshape(4000, -1), to_read[:, -2:]])
    assert np.abs(np.sort(late, 0) - np.linspace(0, 1, 4000)[:, None]).max() < 0.04
    assert np.abs(np.corrcoef(late.T) - np.eye(10)).max() < 0.07


def reached(task, seeds, **settings):
    runs = gs.train(task, model="pbwm-like", seeds=seeds, epochs=5, stop_at=0.99, **settings).runs
    return runs["status"] == "reached criterion"


@pytest.mark.parametrize("task", TASKS[:2], ids=lambda task: task.name)
@pytest.mark.parametrize("seeds", ["0-1", pytest.param("0-99", marks=pytest.mark.full)])
def test_it_learns_but_not_without_dopamine_or_with_one_stripe(task, seeds):
    assert reached(task, seeds, **QUIET).mean() >= 0.95
    assert not reached(task, seeds, dopamine=0, **QUIET).any()
    assert not reached(task, seeds, stripes=1, **QUIET).any()


@pytest.fixture(scope="module", params=TASKS[:2], ids=lambda task: task.name)
def learnt(request):
    return gs.train(request.param, model="pbwm-like", epochs=2, **QUIET).model


@pytest.mark.filterwarnings("ignore:a patch to output_gate")
def test_each_marker_goes_through_its_own_gate_alone(learnt):
    assert gs.audit(learnt, count=100)["verdict"].iloc[0] == "gates"
    for marker in learnt.task.markers().values():
        pairs = learnt.task.sample(50).edit(marker.edits).flipping()
        wrong = "output_gate" if marker.gate == "write" else "input_gate"
        assert gs.patch(learnt, pairs, "stimulus", wrong, marker.at)["success"].mean() < 0.05


def test_losing_a_registers_stripes_spares_the_other_register(learnt):
    table = gs.lesion(learnt, count=200).pivot(index="lesion", columns="register", values="value")
    first, second = table.columns.drop("all")
    for lost, spared in (first, second), (second, first):
        assert (
            table.loc[f"holding {lost}", lost] < 0.75 < 0.98 < table.loc[f"holding {lost}", spared]
        )


def test_dopamine_is_the_reward_less_its_prediction(learnt):
    weights = learnt.weights | {"critic.V": torch.full_like(learnt.weights["critic.V"], 0.25)}
    model = learnt.architecture.build(learnt.task, weights).without(["stripe2", "stripe3"])
    events, sites = gs.activations(model, count=30, every_trial=True)
    expected = ((events["prediction"] == events["answer"]) - 0.25) * events["answer"].notna()
    assert set(expected) == {-0.25, 0, 0.75}
    np.testing.assert_allclose(sites["dopamine"][:, 0, -1], expected)
    assert not sites["dopamine"][:, 0, :-1].any()


@dataclass(frozen=True)
class Backwards(gs.FlipFlop):
    """The bit comes before its instruction."""

    @property
    def fields(self):
        return {"bit": ("0", "1"), "instruction": ("w", "r", "i"), "answer": ("0", "1")}

    def odds(self, state, index, field, drawn):
        return None

    def step(self, state, trial):
        return super().step(state, trial[1::-1])


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (Backwards(8), "it stores its 'bit'"),
        (gs.ReferenceBack(opening="hidden", ignore_rate=1), "no trial stores"),
        (gs.SIR2(symbols=200), "use fewer symbols"),
    ],
)
def test_a_task_that_it_cannot_do_is_refused(task, message):
    with pytest.raises(gs.GatescopeError, match=message):
        gs.train(task, model="pbwm-like", **QUIET)


def test_a_study_file_cannot_give_it_a_learning_rate(tmp_path):
    text = 'seeds = 0\nepochs = 1\nmodel.kind = "pbwm-like"\ntraining.sequences = 50\n'
    (file := tmp_path / "study.toml").write_text(text)
    described = read_study(file).settings["main"].describe()
    assert described["training"] == {"sequences": 50, "data_seed": 0}
    assert gs.estimate(file)["engine"].tolist() == ["reward"]
    file.write_text(text + "training.lr = 0.3")
    with pytest.raises(gs.GatescopeError, match="lr means nothing for a pbwm-like"):
        read_study(file)
