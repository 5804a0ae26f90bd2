"""Pools of symbols, and what a sequence draws once, against the plain rules."""

import hashlib
import itertools
import json
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from plain import interpret, random_model
from pooled import AS_PRINTED, Lookup, Numbered, PooledSIR2, any_tokens

import gatescope as gs
from gatescope.analysis.generalisation import counterexamples
from gatescope.analysis.representations.decoding import decode
from gatescope.analysis.representations.recording import Recording, record
from gatescope.findings.analyses import ANALYSES
from gatescope.paper.figure3 import figure3
from gatescope.reports.memory import walk
from gatescope.store.record import Record
from gatescope.tasks import Trials, drawing, pools, split
from gatescope.tasks.enumeration import Moves
from gatescope.tasks.text import read_lines

POOL = gs.ReferenceBack(pool=50)
VARIANTS = {
    "plain": {},
    "three registers": {"registers": 3, "opening": "shuffled"},
    "opening hidden": {"opening": "hidden"},
    "answers hidden": {"hide_answers": True},
    "separate": {"separate_symbols": True, "held_out_pairs": 1},
    "held-out symbols": {"held_out_symbols": 1},
    "held-out pairs": {"held_out_pairs": 1, "opening": "hidden"},
}
TASKS = {name: replace(POOL, **settings) for name, settings in VARIANTS.items()}
TASKS["groups"] = replace(POOL, symbol_groups=2)
TASKS["groups, held out and hidden"] = replace(
    POOL, symbol_groups=3, held_out_pairs=5, held_out_symbols=4, opening="hidden"
)
TASKS |= {"sir-2": PooledSIR2(), "lookup": Lookup(), "numbered": Numbered()}


@dataclass(frozen=True)
class Mixed(gs.ReferenceBack):
    def sequence_odds(self):
        return {**super().sequence_odds(), "ignore_rate": {0.0: 1, 1.0: 3}}


def symbols_of(trials):
    return [{word for word in text.split() if word.startswith("Sym")} for text in trials.text()]


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_any_tokens_are_answered_as_the_plain_rules_answer_them(task, monkeypatch):
    monkeypatch.setattr(pools, "_TABLE_ENTRIES", 5000)  # several runs of sequences
    tokens = any_tokens(task, 300)
    found = Trials.of(task, tokens).outcomes
    for row, words in enumerate(task.words(tokens)):
        plain = [outcome for _, _, outcome in walk(task, words)]
        assert task.words(found.answers[row]).tolist() == [each.answer for each in plain]
        assert found.by_chance[row].tolist() == [each.by_chance for each in plain]
        numbers = [-1, *found.reads[row], *found.writes[row]]
        slots = [None, *(each.reads for each in plain), *(each.writes for each in plain)]
        assert len({*zip(numbers, slots, strict=True)}) == len({*numbers}) == len({*slots})


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_drawn_sequences_show_their_answers_and_can_be_replayed(task):
    trials, moves = task.sample(40), Moves(task)
    if not getattr(task, "hide_answers", False):
        assert (trials.tokens[trials.sequence, trials.query + 1] == trials.answer).all()
    for words in task.words(trials.tokens).reshape(40, -1, task.width):
        assert moves.replay(shown := tuple(map(tuple, words))) == shown


def test_a_sequence_uses_three_symbols_and_every_set_is_as_likely():
    trials = gs.ReferenceBack(pool=5, trials=30).sample(4000)
    sets = Counter(map(frozenset, symbols_of(trials)))
    assert {len(each) for each in sets} == {3}
    assert list(sets.values()) == pytest.approx([400] * 10, abs=60)
    assert np.bincount(trials.tokens[:, 2])[4:] == pytest.approx([800] * 5, abs=80)
    assert gs.baselines(POOL)["accuracy"].tolist() == pytest.approx([0.667, 0.80], abs=0.015)


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=VARIANTS)
def test_a_pool_of_as_many_as_a_sequence_uses_is_the_task_without_one(settings):
    def shares(pool):
        task = gs.ReferenceBack(trials=3, pool=pool, **settings)
        return pd.Series(task.sample(20_000).tokens[:, -7:].tolist()).map(tuple).value_counts()

    none, three = shares(0).align(shares(3), fill_value=0)
    chi_square = ((none - three) ** 2 / (none + three)).sum()
    assert chi_square < len(none) + 4 * np.sqrt(2 * len(none))


def test_what_is_held_out_of_a_pool_is_never_trained_on_and_is_tested():
    task = gs.ReferenceBack(pool=8, held_out_pairs=2, held_out_symbols=1, trials=30)
    trials = task.sample(3000)
    words = task.words(trials.tokens).reshape(-1, 4)
    met = [sorted({s[3] for s in words[words[:, 1] == r, 2]}) for r in ("Reg0", "Reg1")]
    assert met == [list("23456"), list("01456")]
    assert (trials.answer == task.ids(["same"])).mean() == pytest.approx(1 / 3, abs=0.01)
    sets = Counter("".join(sorted(s[3] for s in each)) for each in symbols_of(trials))
    allowed = ["".join(each) for each in itertools.combinations("0123456", 3)]
    allowed = [each for each in allowed if "01" not in each and "23" not in each]
    assert [sets[each] for each in allowed] == pytest.approx([3000 / 25] * 25, abs=40)

    condition = task.conditions()["held-out pairs"]
    tested = condition.task.sample(50)
    register, *shown = (
        task.words(tested.token(role))
        for role in ("target.register", "target.symbol", "stored.symbol")
    )
    lacks = {"Reg0": {"Sym0", "Sym1"}, "Reg1": {"Sym2", "Sym3"}}
    novel = [bool(lacks[r] & {a, b}) for r, a, b in zip(register, *shown, strict=True)]
    assert condition.keep(tested).tolist() == novel and any(novel)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pool": 2}, "cannot draw 3 symbols from a pool of 2"),
        ({"pool": -1}, "pool must be a whole number"),
        ({"pool": 600, "separate_symbols": True}, "1,206 tokens"),
        ({"pool": 50, "held_out_pairs": 25}, "leave each register the two"),
        ({"pool": 50, "held_out_pairs": 1, "symbols": 2}, "that include Sym0"),
        ({"pool": 90, "held_out_pairs": 4, "symbols": 9, "registers": 20}, "fewer registers"),
    ],
)
def test_a_pool_that_has_no_meaning_is_refused(settings, message):
    with pytest.raises(gs.GatescopeError, match=message):
        gs.ReferenceBack(**settings)


@pytest.mark.parametrize(
    ("task", "digest"),
    [(gs.ReferenceBack(), "e69205f6b5c4"), (gs.SIR2(), "e9980d8ee1d6"), (POOL, "d68361093fdb")],
    ids=["default", "sir-2", "pool"],
)
def test_splits_keep_their_sequences_and_a_small_one_draws_few(task, digest, monkeypatch):
    large = split(task, "test", 1400, data_seed=7).tokens
    assert hashlib.sha256(large.tobytes()).hexdigest()[:12] == digest
    rows, drawn = drawing.Sampler.rows, []
    monkeypatch.setattr(
        drawing.Sampler, "rows", lambda *given: drawn.append(given[-1]) or rows(*given)
    )
    assert (split(task, "test", 9, data_seed=7).tokens == large[:9]).all()
    assert 0 < sum(drawn) < 600


def test_an_edit_picks_among_the_sequences_own_symbols_whatever_the_batch():
    trials = POOL.sample(200)
    pairs = trials.edit("stored.symbol")
    assert len(pairs) == len(trials)
    own, new = symbols_of(trials), POOL.words(pairs.corrupt.token("stored.symbol"))
    assert all(symbol in own[row] for symbol, row in zip(new, trials.sequence, strict=True))
    was_diff = trials.answer == POOL.ids(["diff"])
    flips = pairs.corrupt.answer != trials.answer
    assert flips[was_diff].mean() == pytest.approx(0.5, abs=0.05)
    alone = trials.select(slice(7, 8)).edit("stored.symbol")
    assert alone.corrupt.text() == pairs.corrupt.text()[7:8]


def test_an_edit_of_typed_text_never_takes_a_symbol_from_its_padding():
    lines = [f"store Reg0 Sym{n} diff store Reg1 Sym9 diff ignore Reg0 Sym9" for n in range(10, 30)]
    pairs = read_lines(POOL, [*lines, AS_PRINTED], "").edit("target.symbol")
    new = POOL.words(pairs.corrupt.token("target.symbol"))
    assert new[:-1].tolist() == [f"Sym{n}" for n in range(10, 30)]


def test_an_edit_of_a_lone_symbol_takes_one_that_is_not_held_out():
    task = replace(POOL, held_out_symbols=45)
    lines = [
        f"store Reg0 Sym{n % 5} diff " * (1 + n // 5) + f"ignore Reg0 Sym{n % 5}" for n in range(40)
    ]
    pairs = read_lines(task, lines, "").edit("target.symbol").flipping()
    assert len(pairs) == 40
    assert set(task.words(pairs.corrupt.token("target.symbol"))) == {f"Sym{n}" for n in range(5)}


def test_figure3_runs_as_printed(command):
    model = gs.load("constructed:gating", replace(POOL, trials=2))
    table = figure3(model)
    assert " ".join(table.query("row == 'a'")["clean"]) == AS_PRINTED
    assert (table["prediction"] == table["paper"]).all()
    assert gs.predict(model, AS_PRINTED)["prediction"].tolist() == ["same"]


def test_the_audit_tells_the_constructed_models_apart():
    found = gs.calibrate(replace(POOL, trials=4), count=60).groupby("model").first()
    found, narrow = found["verdict"], found["narrow_verdict"]
    assert narrow["gating"] == "gates" != narrow["later-keys"]
    assert found["later-keys"] == "gates" != found["values"]
    assert found["untrained"] == found["constant"] == "inconclusive"


@pytest.mark.parametrize("separate", [False, True])
def test_knowing_a_sequences_symbols_does_not_pass_for_knowing_the_contents(separate):
    task = replace(POOL, pool=12, separate_symbols=separate)
    trials = task.sample(300)
    events = record(random_model(task), trials, "target.query").events
    one_hot = np.eye(len(task.vocabulary))
    tokens = trials.tokens[trials.sequence]
    its_own = (tokens[:, 1::4] == trials.token("target.register")[:, None]) | (not separate)
    sites = {
        "which three": (one_hot[tokens[:, 2::4]] * its_own[:, :, None]).max(1),
        "contents": one_hot[trials.token("stored.symbol")],
    }
    table = decode(Recording(events, sites), pools=task.symbol_pools())
    scores = table.query("variable == 'contents'").set_index("site")[["value", "shuffled"]]
    # A register of its own may not have shown all three of its symbols.
    chance = np.mean(1 / sites["which three"].sum(1))
    assert scores.loc["which three"].tolist() == pytest.approx([chance, chance], abs=0.05)
    assert scores.loc["contents"].tolist() == pytest.approx([1, chance], abs=0.05)


def blind_to(symbol, task):
    """The constructed model, but that it never sees a match with this symbol."""
    model = gs.load("constructed:gating", task)
    embeddings = model.weights["embed.W_E"].clone()
    embeddings[int(task.ids([symbol])[0])] = 0
    return replace(model, weights=model.weights | {"embed.W_E": embeddings})


@pytest.mark.parametrize(("pool", "searched"), [(4, 3), (12, 2)])
def test_the_search_finds_an_error_of_one_symbol_and_says_how_far_it_was_whole(
    pool, searched, monkeypatch
):
    monkeypatch.setattr(counterexamples, "_MOST_ENUMERATED", 1100)
    model = blind_to(f"Sym{pool - 1}", replace(POOL, pool=pool, trials=3))
    errors, found = counterexamples.shortest_errors(model, 10)
    assert (found, set(errors["trials"])) == (searched, {3})
    for error in errors.itertuples():
        assert error.sequence.endswith(f"Sym{pool - 1}")
        assert interpret(error.sequence)[-1][0] == error.answer != error.prediction


def test_sampled_errors_are_shortened_with_their_own_symbols(monkeypatch, command, tmp_path):
    monkeypatch.setattr(counterexamples, "_MOST_ENUMERATED", 40)
    gs.save(blind_to("Sym11", replace(POOL, pool=12, trials=5)), tmp_path / "model")
    printed = command("generalise", tmp_path / "model", "--count", 40).out
    _, _, errors = printed.partition("up to 2 trials right. The pool gives too many")
    assert {len(line.split()) for line in errors.splitlines()[1:]} == {11 + 4}
    assert errors.count("Sym11  ->  diff, not same") == 5


def test_an_error_in_a_condition_is_answered_by_that_conditions_rules(monkeypatch):
    class Reversed(gs.ReferenceBack):
        def step(self, state, trial):
            after, outcome = super().step(state, trial)
            answer = {"same": "diff", "diff": "same"}.get(outcome.answer)
            return after, outcome._replace(answer=answer)

    monkeypatch.setattr(counterexamples, "_MOST_ENUMERATED", 40)
    conditions = {"reversed": gs.Condition(Reversed(trials=3))}
    monkeypatch.setattr(gs.ReferenceBack, "conditions", lambda _: conditions)
    model = gs.load("constructed:gating", gs.ReferenceBack(trials=3))
    errors, _ = counterexamples.shortest_errors(model, 10)
    assert len(errors) == 5
    for error in errors.itertuples():
        assert interpret(error.sequence)[-1][0] == error.prediction != error.answer


def test_each_sequence_keeps_what_it_drew():
    task = Mixed(pool=50, held_out_pairs=3)
    gs.check_task(task)
    ignored = (task.sample(2000).tokens[:, 8::4] == task.ids(["ignore"])).mean(1)
    assert set(ignored) == {0, 1} and ignored.mean() == pytest.approx(0.75, abs=0.03)
    assert (split(task, "dev", 3).tokens == split(task, "dev", 300).tokens[:3]).all()


def test_what_is_drawn_once_bounds_the_search_and_the_conditions():
    task = Mixed(trials=2)
    *_, longest = Moves(task).sequences(10_000)
    assert {(trials[2][0], trials[3][0]) for trials, _ in longest} == {
        ("store",) * 2,
        ("ignore",) * 2,
    }
    levels = set(gs.generalise(random_model(task), count=20).conditions["level"])
    assert "lure: other register" in levels and "sparse stores" not in levels


def special(self, state, trial):
    after, outcome = gs.ReferenceBack.step(self, state, trial)
    return after, outcome._replace(answer="same") if trial[2] == "Sym37" else outcome


def neighbours(self, state, trial):
    after, outcome = gs.ReferenceBack.step(self, state, trial)
    confused = (state[int(trial[1][3])], trial[2]) == ("Sym20", "Sym21")
    return after, outcome._replace(answer="same") if confused else outcome


def special_slot(self, state, trial):
    after, outcome = gs.ReferenceBack.step(self, state, trial)
    return after, outcome._replace(writes=None) if trial[2] == "Sym37" else outcome


def reads_the_draw(self, state, trial):
    after, outcome = gs.ReferenceBack.step(self, state, trial)
    return after, outcome._replace(answer="same") if self.context_cue else outcome


def own_task(**members):
    return type("Own", (gs.ReferenceBack,), {"context_cue": False, **members})(pool=50)


def giving(value):
    return lambda *_: value


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"step": special}, "renaming the symbols.*Sym37"),
        ({"step": neighbours}, "renaming the symbols.*Sym21"),
        ({"step": special_slot}, "renaming the symbols.*Sym37"),
        ({"odds": lambda _, s, i, f, d: {"Sym9": 1} if f == "symbol" else None}, "name only the"),
        ({"symbol_pools": giving(gs.Pool(("Sym0",), 1))}, "must give a list"),
        ({"symbol_pools": giving([gs.Pool(("Sym0", "Reg0"), 1)])}, "all of a pool's tokens"),
        ({"symbol_pools": giving([gs.Pool(("Sym0",), 1)] * 2)}, "two pools share"),
        ({"symbol_pools": giving([gs.Pool(("Sym99",), 1)])}, "unknown token 'Sym99'"),
        ({"sequence_odds": giving({"rate": {1: 1}})}, "no attribute"),
        ({"sequence_odds": giving({"ignore_rate": [0.1, 0.9]})}, "a weight for each"),
        ({"sequence_odds": giving({"ignore_rate": {2: 1}})}, "ignore_rate must be"),
        ({"sequence_odds": giving({"trials": {3: 1}})}, "may change only its odds"),
        ({"sequence_odds": giving({"context_cue": dict.fromkeys(range(1001), 1)})}, "1,001 comb"),
        (
            {"sequence_odds": giving({"context_cue": {False: 9, True: 1}}), "step": reads_the_draw},
            "depends on context_cue",
        ),
        (
            {
                "sequence_odds": giving({"context_cue": {False: 1, True: 1}}),
                "start": lambda self: ("Sym0" if self.context_cue else None, None),
            },
            "changes the task's fields, length, start",
        ),
        ({"context": 7}, "`context` counts its tokens"),
    ],
)
def test_the_checker_names_a_broken_promise(members, message):
    with pytest.raises(gs.GatescopeError, match=message):
        gs.check_task(own_task(**members))


@pytest.mark.parametrize("setting", ["held_out_symbols", "held_out_pairs", "separate_symbols"])
def test_a_subclasss_own_pool_cannot_bring_back_what_is_held_out(setting):
    class Own(gs.ReferenceBack):
        def symbol_pools(self):
            return [gs.Pool(self.fields["symbol"], 3)]

    with pytest.raises(gs.GatescopeError, match="into other registers"):
        Own(symbols=9, **{setting: True if setting == "separate_symbols" else 1})


def test_an_unchecked_task_is_checked_before_it_is_drawn():
    for draw in gs.generate, gs.baselines:
        with pytest.raises(gs.GatescopeError, match="renaming the symbols"):
            draw(own_task(step=special))


def test_a_description_from_before_the_pool_means_none():
    old = {key: value for key, value in gs.ReferenceBack().describe().items() if key != "pool"}
    record = Record({"task": old})
    assert not record.difference({"task": gs.ReferenceBack()})
    assert record.difference({"task": POOL}).setting == "task.pool"


@pytest.mark.full
@pytest.mark.parametrize("kind", ["transformer", "lstm", "pbwm-like"])
def test_every_analysis_and_the_report_run_on_a_pool(kind, tmp_path):
    (tmp_path / "pool.toml").write_text(
        f'seeds = 0\nepochs = 1\nanalyses = {json.dumps(list(ANALYSES))}\nmodel.kind = "{kind}"\n'
        "task.pool = 50\ntask.trials = 4\ntraining.sequences = 256"
    )
    results = gs.study(tmp_path / "pool.toml", tmp_path / "out", workers=1, progress=False)
    assert not results.tables["runs"]["failure"].any()
    assert "3 symbols from a pool of 50" in (tmp_path / "out/report.html").read_text("utf-8")
