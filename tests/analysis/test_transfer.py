"""The analysis `transfer`, and the groups of symbols whose combinations it tests."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

import gatescope as gs
from gatescope.analysis.generalisation.transfer import transfer
from gatescope.reports.sections.generalisation import transfer as section
from gatescope.reports.view import views
from gatescope.tasks.identity import trials_digest

HELD_OUT = gs.ReferenceBack(pool=50, symbol_groups=2, held_out_pairs=5, held_out_symbols=4)
LENGTHS = ["length x2", "length x4", "length x10"]


def fresh(architecture, task):
    return architecture.build(task, architecture.initial_weights(task, np.random.default_rng(3)))


def plainly(model, trials, keep):
    """Targets, errors and the commonest answer's share, from one whole run."""
    logits, ids = model.run(torch.tensor(trials.tokens).long()).logits, model.task.answer_ids
    given = ids[logits.numpy()[trials.sequence, trials.query][:, ids.tolist()].argmax(1)][keep]
    answers = trials.answer[keep].tolist()
    return len(answers), (given != answers).sum(), max(Counter(answers).values()) / len(answers)


def test_every_row_is_what_a_plain_run_gives():
    task = replace(HELD_OUT, trials=4)
    model = replace(fresh(gs.LSTM(8), task), data_seed=5)
    table = transfer(model, 60).set_index("condition")
    assert list(table.index) == ["test", *task.conditions(), *LENGTHS]
    assert list(table) == ["value", "low", "high", "n", "errors", "majority"]
    expected = {}
    for name, (its, keep) in {"test": (task, None), **task.conditions()}.items():
        trials = its.split("test", 60, 5)
        expected[name] = plainly(model, trials, keep(trials) if keep else slice(None))
    for times in 2, 4, 10:
        trials = replace(task, trials=4 * times).split("test", 60 // times, 5)
        expected[f"length x{times}"] = plainly(model, trials, trials.trial >= 6)
    for name, row in table.iterrows():
        assert (row.n, row.errors, row.majority) == pytest.approx(expected[name])
        assert row.low <= row.value == pytest.approx(1 - row.errors / row.n)
    assert table.loc[LENGTHS, "n"].tolist() == [30 * 4, 15 * 12, 6 * 36]


def test_a_length_that_the_model_or_the_task_refuses_has_no_row(reference):
    assert not set(transfer(reference, 10)["condition"]) & set(LENGTHS)
    table = transfer(fresh(gs.LSTM(2), gs.FlipFlop(trials=205)), 2)
    assert [name for name in table["condition"] if name in LENGTHS] == LENGTHS[:2]


@pytest.mark.full
def test_a_study_reports_it_by_condition(tmp_path):
    (tmp_path / "study.toml").write_text(
        'seeds = "0-1"\nepochs = 0\nanalyses = ["transfer"]\ntask.trials = 3\n'
        'model.kind = "lstm"\nmodel.d_model = [4, 8]\ntraining.sequences = 64\n'
    )
    results = gs.study(tmp_path / "study.toml", tmp_path / "out", workers=1, progress=False)
    compared = results.tables["comparisons"].query("table == 'transfer'").set_index("measure")
    means = results.tables["transfer"].groupby(["setting", "condition"])["value"].mean()
    assert compared["mean"].to_dict() == pytest.approx(means["d_model=8"].drop("test").to_dict())
    view = views(results)[0]
    table, (_, means, seeds) = view.tables["transfer"], section(view).blocks
    assert len(seeds.rows) == 2 * len(means.rows) == len(table)
    assert "length x10" in gs.report(tmp_path / "out").read_text("utf-8")


def symbols(trials):
    words = trials.task.words(trials.tokens[:, 2::4])
    return [[int(word[3:]) for word in row] for row in words]


@pytest.mark.parametrize(
    "settings",
    [{}, {"held_out_symbols": 2}, {"held_out_pairs": 2}, {"opening": "hidden"}],
    ids=str,
)
def test_a_sequence_keeps_to_a_group_and_every_set_of_it_is_as_likely(settings):
    task = gs.ReferenceBack(pool=9, symbol_groups=2, trials=40, **settings)
    seen, pairs = range(9 - task.held_out_symbols), task.held_out_pairs
    lacks = [set(range(pairs)), set(range(pairs, 2 * pairs))]
    allowed = [
        frozenset(each)
        for each in itertools.combinations(seen, 3)
        if len({n % 2 for n in each}) == 1 and all(len({*each} - no) >= 2 for no in lacks)
    ]
    trials = task.sample(100 * len(allowed))
    drawn = Counter(map(frozenset, symbols(trials)))
    assert all(any(each <= whole for whole in allowed) for each in drawn)
    assert [drawn[each] for each in allowed] == pytest.approx([100] * len(allowed), abs=35)
    registers = task.words(trials.tokens[:, 1::4])
    for register, no in zip(("Reg0", "Reg1"), lacks, strict=True):
        assert set(np.array(symbols(trials))[registers == register]) == set(seen) - no
    assert (trials.answer == task.ids(["same"])).mean() == pytest.approx(1 / 3, abs=0.02)


@pytest.mark.parametrize("opening", ["ordered", "hidden"])
def test_held_out_combinations_are_targets_after_a_symbol_of_another_group(opening):
    task = replace(HELD_OUT, opening=opening)
    mixed, keep = task.conditions()["held-out combinations"]
    trials = mixed.sample(60)
    shown = symbols(trials)
    expected = [
        any((n - shown[row][at]) % 2 for n in shown[row][:at])
        for row, at in zip(trials.sequence, trials.trial, strict=True)
    ]
    assert keep(trials).tolist() == expected and 0 < sum(expected) < len(expected)
    assert max(map(max, shown)) < 46 and not keep(task.sample(60)).any()
    for name in "held-out symbols", "held-out pairs":  # each tests one kind of novelty
        assert not keep(task.conditions()[name].task.sample(60)).any()


def test_an_edited_symbol_stays_in_its_group():
    edited = HELD_OUT.sample(40).edit("target.symbol").corrupt
    assert all(len({n % 2 for n in row}) == 1 for row in symbols(edited))


def test_the_sequences_of_groups_never_change():
    assert trials_digest(HELD_OUT.split("train", 50)) == "d6d84b16bd5c63e4"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"symbol_groups": 2}, "make pool at least 6"),
        ({"symbol_groups": 2, "pool": 7, "held_out_symbols": 2}, "make pool at least 8"),
        ({"symbol_groups": 0}, "symbol_groups must be a whole number"),
        ({"symbol_groups": 2, "pool": 9, "separate_symbols": True}, "drop separate_symbols"),
    ],
)
def test_groups_that_have_no_meaning_are_refused(settings, message):
    with pytest.raises(gs.GatescopeError, match=message):
        gs.ReferenceBack(**settings)
