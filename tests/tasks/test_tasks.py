import random
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plain import FIGURE3, interpret

import gatescope as gs
from gatescope.analysis.scores import baseline_estimates
from gatescope.tasks import machine, split
from gatescope.training import RunSpec, Training

SIZES = [(1, 2, 1), (2, 3, 10), (2, 6, 7), (3, 5, 4), (6, 7, 9)]


@pytest.fixture(params=SIZES, ids=str)
def task(request):
    return gs.ReferenceBack(*request.param)


def test_the_default_vocabulary_and_rows():
    task = gs.ReferenceBack()
    assert " ".join(task.vocabulary) == "store ignore Reg0 Reg1 Sym0 Sym1 Sym2 same diff"
    assert (task.context, task.allowed.sum()) == (48, 108)


def test_answers_and_stored_trials_follow_the_rules(task):
    trials = task.sample(60, seed=1)
    texts, answers, stored = trials.text(), task.words(trials.answer), trials.find("stored")
    assert len(trials) == 60 * task.trials
    for index, (sequence, trial) in enumerate(zip(trials.sequence, trials.trial, strict=True)):
        assert interpret(texts[sequence])[trial] == (answers[index], stored[index])
        assert texts[sequence].split()[4 * trial + 3] == answers[index]


def test_one_unscored_store_per_register_opens(task):
    for text in task.sample(20).text():
        words = text.split()
        for register in range(task.registers):
            assert words[4 * register : 4 * register + 2] == ["store", f"Reg{register}"]


@pytest.mark.parametrize("symbols", [2, 3, 6])
def test_frequencies(symbols):
    task = gs.ReferenceBack(symbols=symbols)
    words = task.words(task.sample(8000).tokens).reshape(8000, 12, 4)
    scored = words[:, 2:]
    assert (scored[..., 3] == "same").mean() == pytest.approx(1 / 3, abs=0.007)
    assert (words[:, :2, 3] == "same").mean() == pytest.approx(1 / 3, abs=0.015)
    assert (scored[..., 0] == "store").mean() == pytest.approx(1 / 2, abs=0.007)
    assert (scored[..., 1] == "Reg1").mean() == pytest.approx(1 / 2, abs=0.007)
    assert (scored[..., 2] == "Sym1").mean() == pytest.approx(1 / symbols, abs=0.01)


def test_seeds_fix_the_sample_and_leave_global_state_alone():
    before = random.getstate(), np.random.get_state()[1].tolist()
    assert gs.generate(count=5, seed=3) == gs.generate(count=5, seed=3)
    assert gs.generate(count=5, seed=3) != gs.generate(count=5, seed=4)
    assert before == (random.getstate(), np.random.get_state()[1].tolist())


@pytest.mark.parametrize("task", [gs.ReferenceBack(), gs.ReferenceBack(trials=1)], ids=str)
def test_splits_share_no_sequence_even_when_few_exist(task):
    sizes = {"train": 20_000, "dev": 1000, "test": 1000}
    train, dev, test = (split(task, name, size).text() for name, size in sizes.items())
    assert list(map(len, (train, dev, test))) == list(sizes.values())
    assert not set(train) & set(dev + test)
    assert not set(dev) & set(test)


def test_a_larger_split_begins_with_the_smaller_and_the_data_seed_matters():
    task = gs.ReferenceBack()
    assert split(task, "test", 2500).text()[:1000] == split(task, "test").text()
    assert split(task, "test", data_seed=1).text() != split(task, "test").text()


def test_roles():
    trials = gs.ReferenceBack().parse(FIGURE3)
    expected = {
        "target": [12, 13, 14, 15],
        "stored": [8, 9, 10, 11],
        "overwritten": [4, 5, 6, 7],
        "other.symbol": [2],
        "stored.register": [9],
        "target.query": [14],
    }
    assert {role: np.flatnonzero(trials.where(role)).tolist() for role in expected} == expected


@pytest.mark.parametrize("role", ["stored.instruction", "stored.register", "target.symbol"])
def test_an_edit_changes_one_token_and_recomputes_the_answer(task, role):
    trials = task.sample(40, seed=2)
    pairs = trials.edit(role)
    assert len(pairs) + sum(pairs.dropped.values()) == len(trials)
    clean, corrupt = pairs.clean.tokens[pairs.clean.sequence], pairs.corrupt
    assert np.array_equal(clean != corrupt.tokens[corrupt.sequence], pairs.clean.where(role))
    texts, answers = corrupt.text(), task.words(corrupt.answer)
    for sequence, trial, answer in zip(corrupt.sequence, corrupt.trial, answers, strict=True):
        assert answer is not None
        assert interpret(texts[sequence])[trial][0] == answer


def test_flipping_keeps_exactly_the_pairs_that_flip():
    trials = gs.ReferenceBack().sample(50)
    texts, expected = trials.text(), []
    for sequence, trial in zip(trials.sequence, trials.trial, strict=True):
        words = texts[sequence].split()
        answer, stored = interpret(texts[sequence])[trial]
        words[4 * stored] = "ignore"
        if interpret(" ".join(words))[trial][0] not in (None, answer):
            expected.append((sequence, trial))
    kept = trials.edit("stored.instruction", to="ignore").flipping().clean
    assert expected
    assert list(zip(kept.sequence, kept.trial, strict=True)) == expected


def test_rewriting_makes_past_answers_right():
    trials = gs.ReferenceBack().sample(50)

    def wrong_answers(corrupt):
        texts = corrupt.text()
        return sum(
            answer not in (None, texts[sequence].split()[4 * earlier + 3])
            for sequence, trial in zip(corrupt.sequence, corrupt.trial, strict=True)
            for earlier, (answer, _) in enumerate(interpret(texts[sequence])[:trial])
        )

    assert wrong_answers(trials.edit("stored.register").corrupt) > 0
    assert wrong_answers(trials.edit("stored.register", rewrite=True).corrupt) == 0


def test_the_other_token_is_spread_evenly_and_ignores_the_batch():
    task = gs.ReferenceBack(symbols=4)
    trials = task.sample(300)
    pairs = trials.edit("target.symbol")
    new = pairs.corrupt.tokens[np.arange(len(pairs)), trials.query]
    steps = (new - trials.tokens[trials.sequence, trials.query]) % 4
    assert np.bincount(steps) / len(steps) == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3], abs=0.04)
    later = trials.of_sequences(np.arange(100, 300)).edit("target.symbol")
    assert np.array_equal(later.corrupt.tokens, pairs.corrupt.tokens[1000:])


@pytest.mark.parametrize(
    ("edit", "to", "message"),
    [
        ("storde.symbol", None, "did you mean 'stored'"),
        ("stored.symbl", None, "did you mean 'symbol'"),
        ("stored", None, "one token"),
        ("stored.symbol", "ignore", "unknown symbol 'ignore'"),
        (gs.Edit("stored.symbol", like="target.register"), None, "cannot stand"),
    ],
)
def test_bad_edits_are_refused(edit, to, message):
    with pytest.raises(gs.GatescopeError, match=message):
        gs.ReferenceBack().sample(3).edit(edit, to)


def test_the_store_heuristic_against_its_definition():
    task = gs.ReferenceBack()
    trials = task.sample(40)
    texts, said = trials.text(), task.words(task.baselines()["store-heuristic"](trials))
    for sequence, trial, answer in zip(trials.sequence, trials.trial, said, strict=True):
        words = texts[sequence].split()
        store = " ".join(["store", *words[4 * trial + 1 : 4 * trial + 3]])
        assert (answer == "same") == (store in " ".join(words[: 4 * trial]))


def test_baselines_score_as_in_the_paper():
    table = gs.baselines()
    assert table.loc["majority"].tolist() == pytest.approx([0.66, 0.33, 0.5], abs=0.02)
    assert table.loc["store-heuristic"].tolist() == pytest.approx([0.8, 0.82, 0.85], abs=0.02)
    estimates = baseline_estimates(split(gs.ReferenceBack(), "test"))
    assert [each.value for each in estimates.values()] == table.to_numpy().ravel().tolist()
    majority = estimates["majority_accuracy"]
    assert majority.high - majority.low == pytest.approx(
        2 * 1.96 * (2 / 9 / 10_000) ** 0.5, rel=0.15
    )


@pytest.mark.parametrize(
    "text",
    [FIGURE3.upper(), FIGURE3.replace(" ", ", "), "\t" + FIGURE3.replace("diff", "Different")],
)
def test_spellings_of_one_sequence(text):
    task = gs.ReferenceBack()
    assert task.parse(text).text() == task.parse(FIGURE3).text()


def test_wrong_answers_and_missing_opening_stores_are_accepted():
    task = gs.ReferenceBack()
    assert task.words(task.parse(FIGURE3.replace("diff", "same") + " diff").answer) == ["same"]
    assert task.words(task.parse("ignore Reg1 Sym0").answer) == [None]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(gs.ReferenceBack().vocabulary) | st.text(max_size=3), max_size=9))
def test_any_text_parses_or_is_refused(words):
    try:
        trials = gs.ReferenceBack().parse(" ".join(words))
    except gs.GatescopeError as error:
        assert str(error)
    else:
        assert len(trials) == 1


@pytest.mark.parametrize(("columns", "tokens"), [(0, 1), (3, 2), (3, 50), (9, 30_000)])
def test_distinct_rows_by_counting_and_by_sorting(columns, tokens):
    rng = np.random.default_rng(0)
    states, ids = rng.integers(3, size=40), 5 + rng.integers(tokens, size=(40, columns))
    repeated = rng.integers(40, size=100)
    rows = np.column_stack([states, ids])[repeated]
    distinct, which = machine.distinct_rows(rows[:, 0], rows[:, 1:].astype(np.int16))
    assert distinct == np.unique(rows, axis=0).tolist()
    assert np.array_equal(np.array(distinct)[which], rows)


def test_a_tasks_split_is_what_training_sees():
    task = gs.ReferenceBack(trials=3)
    spec = RunSpec(task, gs.Transformer(), Training(sequences=50, data_seed=4), 0)
    arrays = task.split("train", 50, data_seed=4).arrays()
    for ours, trained_on in zip(arrays, spec.data(), strict=True):
        assert np.array_equal(ours, trained_on) and ours.dtype == np.int64 and ours.flags.writeable
    assert (
        task.split("test").text()
        == gs.train(task, epochs=0, progress=False).model.split("test").text()
    )


def test_limits_hold_in_a_subclass_that_declares_a_setting_again():
    @dataclass(frozen=True)
    class Longer(gs.FlipFlop):
        trials: int = 512
        own: "NotImported" = None  # noqa: F821

    assert Longer().length == 512
    with pytest.raises(gs.GatescopeError, match="trials must be a whole number from 2 to 2,048"):
        Longer(trials=1)


def test_a_subclass_that_evens_the_odds_it_inherits_still_opens_with_stores():
    class Even(gs.ReferenceBack):
        def odds(self, state, index, field, drawn):
            odds = super().odds(state, index, field, drawn)
            return dict.fromkeys(odds, 1) if field == "instruction" else odds

    assert Even().sample(20).text() == gs.ReferenceBack().sample(20).text()


@pytest.mark.parametrize("old", ["Sym0", "Sym1", "Sym2", "Sym3"])
def test_an_edit_draws_evenly_among_the_other_tokens_given(old):
    task, among = gs.ReferenceBack(symbols=4), ("Sym1", "Sym2", "Sym3")
    pairs = task.sample(1000).edit(gs.Edit("target.symbol", among=among))
    before, after = (each.token("target.symbol") for each in (pairs.clean, pairs.corrupt))
    drawn, counts = np.unique(after[before == task.ids([old])], return_counts=True)
    assert list(task.words(drawn)) == [each for each in among if each != old]
    assert counts / counts.sum() == pytest.approx(1 / len(drawn), abs=0.05)
