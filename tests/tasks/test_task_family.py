"""One suite over every task, each against a plain interpreter of its rules."""

import numpy as np
import pytest
from plain import marker_score, patched, random_model

import gatescope as gs
from gatescope.analysis.gating.markers import marker_pairs
from gatescope.tasks import make_task, split
from gatescope.tasks.enumeration import Moves
from gatescope.tasks.pools import renamings


def reference_back(task, trials):
    """Yields each trial's answer and stored trial. "chance" is an answer that nothing decides."""
    pools = {f"Reg{r}": set(task.fields["symbol"]) for r in range(task.registers)}
    possible, stored = pools if task.opening == "hidden" else {}, {}
    for index, (instruction, register, symbol, shown) in enumerate(trials):
        if register not in possible:
            yield None, None
        elif symbol in possible[register] and len(possible[register]) > 1:
            yield "chance", None
            possible[register] = {symbol} if shown == "same" else possible[register] - {symbol}
        else:
            yield "same" if symbol in possible[register] else "diff", stored.get(register)
        if instruction == "store":
            possible[register], stored[register] = {symbol}, index


def sir2(task, trials):
    full, broken = {}, False
    for index, (control, symbol) in enumerate(trials):
        kind, slot = control[0], control[1:]
        broken |= (kind == "S" and slot in full) or (kind == "R" and slot not in full)
        yield full.pop(slot) if kind == "R" and not broken else (None, None)
        if kind == "S":
            full[slot] = symbol, index


def flip_flop(task, trials):
    for index, (instruction, _) in enumerate(trials):
        writes = [(bit, at) for at, (kind, bit) in enumerate(trials[:index]) if kind == "w"]
        yield writes[-1] if instruction == "r" and writes else (None, None)


def n_back(task, trials):
    for index, (symbol, _) in enumerate(trials):
        then = index - task.n
        yield (None, None) if then < 0 else ("same" if trials[then][0] == symbol else "diff", then)


INTERPRETERS = {
    "n-back": n_back,
    "reference-back": reference_back,
    "sir-2": sir2,
    "flip-flop": flip_flop,
}
TASKS = {
    "default": gs.ReferenceBack(trials=5),
    "one register": gs.ReferenceBack(registers=1, trials=5),
    "four registers": gs.ReferenceBack(registers=4, trials=5),
    "separate symbols": gs.ReferenceBack(trials=5, separate_symbols=True),
    "held out": gs.ReferenceBack(symbols=5, trials=5, held_out_symbols=1, held_out_pairs=1),
    "other rates": gs.ReferenceBack(trials=5, ignore_rate=0.2, same_rate=0.6),
    "answers hidden": gs.ReferenceBack(trials=5, hide_answers=True),
    "opening shuffled": gs.ReferenceBack(registers=3, trials=5, opening="shuffled"),
    "opening hidden": gs.ReferenceBack(trials=7, opening="hidden"),
    "pool": gs.ReferenceBack(trials=5, pool=7),
    "symbol groups": gs.ReferenceBack(trials=5, pool=7, symbol_groups=2),
    "sir-2": gs.SIR2(trials=9),
    "sir-3": gs.SIR2(registers=3, symbols=4, trials=12),
    "flip-flop": gs.FlipFlop(trials=12, ignore_rate=0.5),
    "2-back": gs.NBack(trials=6),
    "3-back": gs.NBack(n=3, symbols=3, trials=5),
}


@pytest.fixture(params=TASKS.values(), ids=TASKS)
def task(request):
    return request.param


def words(trials):
    """Sequences by trials by fields."""
    return trials.task.words(trials.tokens).reshape(len(trials.tokens), -1, trials.task.width)


def interpreted(trials):
    rules = INTERPRETERS[trials.task.name]
    return [list(rules(trials.task, sequence.tolist())) for sequence in words(trials)]


def assert_follows_the_rules(trials):
    expected, answers = interpreted(trials), trials.task.words(trials.answer)
    found = zip(np.where(trials.decided, answers, "chance"), trials.find("stored"), strict=True)
    for sequence, trial, (answer, stored) in zip(trials.sequence, trials.trial, found, strict=True):
        assert expected[sequence][trial] == (answer, None if stored < 0 else stored)


def test_sampled_sequences_follow_the_rules(task):
    trials = task.sample(80)
    assert_follows_the_rules(trials)
    assert len(trials) == sum(a is not None for each in interpreted(trials) for a, _ in each) > 0
    shown = words(trials)[trials.sequence, trials.trial, -1]
    hidden = getattr(task, "hide_answers", task.name == "n-back")
    assert (shown == ("?" if hidden else task.words(trials.answer))).all()
    gs.check_task(task)


def test_every_marker_flips_the_answer_by_the_rules(task):
    pairs = marker_pairs(task.sample(150))
    assert len(pairs) == (3 if getattr(task, "registers", 1) > 1 else int(task.name != "n-back"))
    for each in pairs.values():
        assert len(each) > 5
        assert_follows_the_rules(each.corrupt)
        assert (each.clean.answer != each.corrupt.answer).all()


def test_text_and_descriptions_round_trip(task):
    assert make_task(task.describe()) == task
    for text in task.sample(5).text():
        assert task.parse(text.upper()).text() == [text]


def test_enumeration_gives_exactly_the_sequences_that_are_sampled(task):
    listed = [cases for cases in Moves(task).sequences(150) if cases]
    tokens = np.array([task.ids(np.ravel(trials)) for trials, _ in listed[-1]])
    tokens, complete = renamings(task, tokens, 1000)
    sampled = task.sample(6000).tokens[:, : tokens.shape[1]]
    assert complete and sorted(tokens.tolist()) == np.unique(sampled, axis=0).tolist()


def test_training_the_audit_and_the_model_file(task, tmp_path):
    settings = {"sequences": 64, "d_model": 8, "epochs": 1, "progress": False, "track_pairs": 8}
    fast = gs.train(task, out=tmp_path, **settings)
    plain = gs.train(task, engine="autograd", **settings)
    assert fast.runs["engine"][0] == "tables"
    np.testing.assert_allclose(fast.curves["loss"], plain.curves["loss"], rtol=1e-5)
    model = gs.load(tmp_path / "seed-0/model.safetensors")
    assert model.task == task
    assert list(gs.audit(model, count=50).index) == ["accuracy", *task.markers()]


def test_the_audit_against_plain_patches(task):
    model, trials = random_model(task), split(task, "test", 25)
    table = gs.audit(model, count=25)
    for name, pairs in marker_pairs(trials).items():
        marker, successes = task.markers()[name], []
        masks = np.any([pairs.clean.where(role) for role in marker.at.split(",")], axis=0)
        for index, mask in enumerate(masks):
            sides = (each.tokens[each.sequence[index]] for each in (pairs.clean, pairs.corrupt))
            senders = ["L0"] if isinstance(task, gs.ReferenceBack) else ["embed", "L0"]
            path = senders, ["L1.k" if marker.gate == "write" else "L1.q"], np.flatnonzero(mask)
            logits = patched(model, *sides, path)[0][pairs.clean.query[index], task.answer_ids]
            successes.append(task.answer_ids[logits.argmax()] == pairs.corrupt.answer[index])
        expected = marker_score(successes, pairs.corrupt.answer)
        if np.isnan(expected) and np.mean(successes) <= 0.5:  # one way, only a failure counts
            expected = np.mean(successes)
        assert table["value"][name] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("opening", ["ordered", "hidden"])
def test_the_rates_of_ignore_and_same(opening):
    trials = gs.ReferenceBack(symbols=4, ignore_rate=0.8, same_rate=0.6, opening=opening).sample(
        5000
    )
    scored = words(trials)[:, -10:]
    assert (scored[..., 0] == "ignore").mean() == pytest.approx(0.8, abs=0.01)
    assert (scored[..., 3] == "same").mean(0) == pytest.approx([0.6] * 10, abs=0.025)


def test_which_symbols_each_register_meets():
    def met(task):
        trials = words(task.sample(300)).reshape(-1, 4)
        return [
            "".join(sorted({s[-1] for s in trials[trials[:, 1] == r, 2]})) for r in ("Reg0", "Reg1")
        ]

    assert met(TASKS["separate symbols"]) == ["012", "345"]
    assert met(TASKS["held out"]) == ["123", "023"]


def test_shuffled_openings_come_in_every_order():
    assert len({tuple(each) for each in words(TASKS["opening shuffled"].sample(99))[:, :3, 1]}) == 6


def test_flip_flop_at_full_length_and_in_its_public_form():
    task = gs.FlipFlop()
    trials = task.sample(20)
    instructions = words(trials)[..., 0]
    assert trials.tokens.shape == (20, 512)
    assert (set(instructions[:, 0]), set(instructions[:, -1])) == ({"w"}, {"r"})
    assert (instructions == "i").mean() == pytest.approx(0.8, abs=0.03)
    assert_follows_the_rules(trials)
    assert (
        task.parse("w1i1w0r0").text()
        == task.parse("write 1 i 1 W0 r").text()
        == ["w 1 i 1 w 0 r 0"]
    )
    with pytest.raises(gs.GatescopeError, match="unknown token 'x'"):
        task.parse("w1x0")
