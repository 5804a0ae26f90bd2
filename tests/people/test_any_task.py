"""People's trials of any task: read by its fields, answered by its rules, and shown to a model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from made_up import doing, seen_by

import gatescope as gs
from gatescope.people.fitting.lessons import Lessons
from gatescope.people.seen.showing import Showing
from gatescope.tasks.machine import outcomes
from gatescope.tasks.registry import is_built_in
from gatescope.tasks.symmetry import interchangeable, reads_last_field, without_answers


@dataclass(frozen=True)
class Cued(gs.Task):
    """Is the probe the last cue? It has no setting for its length, and awkward names."""

    name = "cued"
    fields = {"file": ("none", "A", "B"), "probe": ("a1", "b1"), "response": ("go", "no-go")}  # noqa: RUF012
    length = 8

    def start(self):
        return None

    def step(self, state, trial):
        if trial[0] != "none":
            return trial[0], gs.Outcome(writes="cue")
        answer = state and ("go" if trial[1][0] == state.lower() else "no-go")
        return state, gs.Outcome(answer, reads="cue")


TASKS = [gs.NBack(trials=12), gs.SIR2(trials=14), gs.FlipFlop(14, 0.4), Cued()]
N_BACK = doing(TASKS[0])


def network(task, architecture=None):
    architecture = architecture or gs.LSTM(8)
    return architecture.build(task, architecture.initial_weights(task, np.random.default_rng(0)))


def logits_on(model, table, window=None, **options):
    seen = seen_by(table, model.task, **options)
    return Showing(model, seen, np.flatnonzero(seen.filled), window).read().logits


def test_what_answers_depend_on_is_found_from_the_rules():
    found = [
        (interchangeable(task), reads_last_field(task)) for task in (gs.ReferenceBack(), *TASKS)
    ]
    assert found == [
        (("register", "symbol"), False),
        (("symbol",), False),
        (("symbol",), True),
        (("bit",), True),
        ((), False),
    ]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_a_model_is_shown_the_sequences_that_people_saw(task):
    model, trials = network(task), task.split("test", 24)
    table = doing(task).drop(columns="answer")
    found, said = logits_on(model, table), gs.predict(model, trials)
    if task.name == "cued":  # its unscored trials show an answer that no file has
        assert len(found) == len(said)
        return
    assert list(task.words(task.answer_ids[found[:, task.answer_ids].argmax(1)])) == list(
        said["prediction"]
    )
    assert list(seen_by(table, task).trials["answer"].replace("", None).dropna()) == list(
        said["answer"]
    )


@pytest.mark.parametrize("task", TASKS[:3], ids=lambda task: task.name)
def test_a_window_opens_with_what_brings_the_task_to_its_state(task):
    seen = seen_by(doing(task), task)
    rows = np.flatnonzero(seen.filled)
    shown = Showing(network(task, gs.Transformer()), seen, rows, 3)
    tokens, sequence, trial = shown.sequences(rows, shown.starts(1))
    assert shown.is_cut and shown.model.task.length <= 7
    answers = gs.Trials.of(shown.model.task, tokens).outcomes.answers[sequence, trial]
    assert list(task.words(answers)) == list(seen.trials["answer"].iloc[rows])
    words = task.words(tokens).reshape(len(tokens), -1, task.width)
    assert (words[sequence, trial] == seen.words[rows]).all()


def test_no_right_answer_is_left_in_what_people_see():
    trials = gs.SIR2().sample(200)
    shown = without_answers(trials.task, trials.tokens, np.random.default_rng(0))
    scored = trials.sequence, trials.query + 1
    assert (shown[scored] == trials.answer).mean() == pytest.approx(1 / 3, abs=0.04)
    shown[scored] = trials.answer
    assert (shown == trials.tokens).all()


def test_the_histories_of_n_back():
    letters = pd.DataFrame({"symbol": list("bBtbT"), "participant": 1, "block": 1, "correct": 1})
    seen = seen_by(letters.assign(rt=500), gs.NBack())
    assert list(seen.trials["answer"]) == ["", "", "diff", "same", "same"]
    assert list(seen.histories(np.array([3, 4]), 3)) == ["-= diff! > same", "diff= same! > same"]


def test_after_a_missing_trial_only_what_was_seen_since_counts():
    table = N_BACK[(N_BACK["participant"] == 0) & (N_BACK["block"] == 0)]
    with pytest.warns(gs.GatescopeWarning, match="Of 8 trials that do so in their block, 6 have"):
        seen = seen_by(table.drop(index=5), TASKS[0])
    assert list(seen.trials["trial"][~seen.filled]) == [1, 2, 7, 8]


@dataclass(frozen=True)
class Flanker(gs.Task):
    name, length = "flanker", 20
    fields = dict.fromkeys(("flank", "target", "answer"), ("left", "right"))

    def start(self):
        return None

    def step(self, state, trial):
        return None, gs.Outcome(trial[1])


@pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")
def test_a_field_that_no_answer_depends_on_still_matters_to_people():
    table = doing(Flanker(), 6, 6).drop(index=1)
    table["rt"] *= np.where(table["flank"] == table["target"], 1, 1.4)
    assert seen_by(table, Flanker()).filled.all()
    found = gs.fit(table, Flanker(), gs.LSTM(6), steps=100, history=2)
    assert found.likeness["value"][0] > 0.7


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_a_step_asks_for_the_answers_that_its_own_tokens_call_for(task):
    lessons = Lessons(network(task), seen_by(doing(task).assign(correct=1), task), None)
    batch = next(lessons.shuffled(pd.Index(lessons.owners), np.random.default_rng(0)))
    answers = outcomes(lessons.model.task, batch.tokens.numpy()).answers
    due = answers[batch.sequence, batch.query // task.width]
    assert list(task.answer_ids[batch.responses.possible.int().argmax(1)]) == list(due)


@pytest.mark.parametrize("column", ["correct", "response"])
def test_a_key_that_is_withheld_is_a_response(column):
    pressed = (N_BACK["answer"] == "same") == (N_BACK["correct"] == 1)
    table = N_BACK.assign(rt=N_BACK["rt"].where(pressed), response=np.where(pressed, "space", ""))
    table = table.drop(columns={"correct", "response"} - {column})
    trials = seen_by(table, TASKS[0], codes={"same": "space", "diff": ""}).trials.query(
        "answer != ''"
    )
    assert set(trials["reason"]) == {"", "error", "withheld"}
    assert list(trials["outcome"] == "correct") == list(N_BACK["correct"][trials.index] == 1)


def test_a_block_whose_first_trial_is_blank_is_still_a_block():
    table = doing(Cued()).drop(columns="answer")
    with pytest.warns(gs.GatescopeWarning) as warned:
        seen = seen_by(table.assign(probe=table["probe"].mask(table["trial"] == 1)), Cued())
    assert "line 2 has no probe" in str(warned[0].message) and seen.trials["first"].sum() == 24


LETTERS = dict(zip(TASKS[0].fields["symbol"], "BdGtV", strict=True))
KEYS = np.where((N_BACK["answer"] == "same") == (N_BACK["correct"] == 1), "f", "j")


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (N_BACK.drop(columns="answer").rename(columns={"symbol": "Letter"}), {}),
        (N_BACK.replace({"answer": {"diff": "Different"}}), {}),
        (
            N_BACK.drop(columns=["answer", "correct"]).assign(key=KEYS),
            {"columns": {"response": "key"}, "codes": {"same": "f", "diff": "j"}},
        ),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_labs_own_file_gives_a_clean_ones_result(table, options):
    model, named = network(TASKS[0]), lambda each: each.replace(LETTERS)
    clean, found = (
        gs.likeness(model, named(N_BACK), history=2),
        gs.likeness(model, named(table), history=2, **options),
    )
    pd.testing.assert_frame_equal(found.table, clean.table)
    assert found.costs.empty and "history" in found.hssm
    assert "baseline: this trial" in set(found.table["model"])


@pytest.mark.parametrize(
    ("task", "table", "message"),
    [
        (gs.NBack(n=3), N_BACK, "line .*by the rules of n-back it is"),
        (gs.NBack(symbols=3), N_BACK.replace(LETTERS), "Give --symbols 5"),
        (TASKS[0], N_BACK.drop(columns="symbol"), "no column holds symbol"),
        (TASKS[0], N_BACK.rename(columns={"symbol": "stim"}).assign(letter="a"), "several columns"),
        (
            TASKS[0],
            N_BACK.assign(rt=N_BACK["rt"].mask(N_BACK.index == 9, 99999)).drop(columns="answer"),
            "no_rt=99999",
        ),
        (TASKS[1], doing(TASKS[1]).drop(columns="symbol"), "has no symbol, which this trial shows"),
        (TASKS[1], doing(TASKS[1]).replace("S1", "first"), "--code s1=VALUE"),
    ],
)
def test_a_mistake_is_named(task, table, message):
    with pytest.raises(gs.GatescopeError, match=message):
        gs.likeness(network(task), table)


def test_an_old_file_of_a_users_n_back_is_not_taken_for_ours():
    assert is_built_in(gs.NBack(n=3).describe())
    assert not is_built_in({"name": "n-back", "n": 2, "trials": 14})
