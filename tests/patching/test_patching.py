import tracemalloc
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from plain import FIGURE3, FIGURE3_B, assert_same_tensors, patched, random_model

import gatescope as gs
from gatescope.analysis.gating.markers import marker_pairs, marker_paths
from gatescope.patching import Job, Path, jobs, run_jobs
from gatescope.patching.paths import places
from gatescope.patching.shortcut import shortcut_fits


def random_path(model, rng, first_receiving_layer):
    """Sites are drawn so that every sender comes before every receiver."""
    depth = first_receiving_layer + 1
    senders = [name for name, site in model.senders().items() if site.depth < depth]
    receivers = [name for name, site in model.receivers().items() if site.depth >= depth]
    at = ["stored", "target.symbol", "all", "2,5-9", "stored,stored.symbol,target"]
    picked = (tuple(rng.choice(names, rng.integers(1, 4))) for names in (senders, receivers))
    return Path(*picked, rng.choice(at))


def positions(at, trials, index):
    if at in ("all", "2,5-9"):
        return range(trials.tokens.shape[1]) if at == "all" else [2, 5, 6, 7, 8, 9]
    return [p for role in at.split(",") for p in np.flatnonzero(trials.where(role)[index])]


@pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")
@pytest.mark.parametrize("seed", [*range(36), 36, 37, 38, 42, 43, 44, 48, 49, 50])
def test_random_patches_against_a_plain_implementation(seed, monkeypatch):
    monkeypatch.setattr(jobs, "scores_per_batch", lambda _: 1200)  # many batches, of uneven size
    rng, layers = np.random.default_rng(seed), (2, 2, 2, 1, 2, 3)[seed % 6]
    task = gs.ReferenceBack(trials=4, pool=50 if seed >= 36 else 0)
    model = random_model(task, seed, seed % 4 > 0, layers=layers, heads=int(rng.integers(1, 4)))
    role = rng.choice(["stored.symbol", "target.register", "stored.register"])
    pairs = model.task.sample(5, seed).edit(role)
    first = 1 if seed % 6 < 3 else rng.integers(layers + 1)
    paths = [random_path(model, rng, first) for _ in range(rng.integers(1, 3))]
    job = Job.patching(model, pairs, *paths, repair=seed % 5 == 0)
    assert seed % 6 >= 3 or shortcut_fits(model, job.legs)
    readout = run_jobs(model, [job], attention=True)[0]
    for index, query in enumerate(pairs.clean.query):
        base, source = (each.tokens[each.sequence[index]] for each in (job.base, job.source))
        plain = [(p.senders, p.receivers, positions(p.at, pairs.clean, index)) for p in paths]
        logits, _, patterns = patched(model, base, source, *plain)
        np.testing.assert_allclose(readout.logits[index], logits[query], atol=1e-8)
        expected = [patterns[head][query] for head in model.heads()]
        np.testing.assert_allclose(readout.attention[index], expected, atol=1e-9)


def test_the_shortcut_matches_whole_runs_on_the_trained_model(reference, monkeypatch):
    pairs = reference.task.sample(60, seed=1).edit("stored.instruction", to="ignore")
    fast = gs.patch(reference, pairs, "L0", "L1.k", "stored")
    monkeypatch.setattr(jobs, "shortcut_fits", lambda *_: False)
    slow = gs.patch(reference.to(torch.float64), pairs, "L0", "L1.k", "stored")
    np.testing.assert_allclose(fast["patched_logit_diff"], slow["patched_logit_diff"], atol=2e-3)
    assert fast["success"].equals(slow["success"])


def test_the_shortcut_matches_whole_runs_for_a_pools_markers_in_any_order(monkeypatch):
    model = random_model(gs.ReferenceBack(pool=50), d_model=32)
    pairs, rng = marker_pairs(model.task.sample(12)), np.random.default_rng(0)
    patches = [
        Job.patching(
            model,
            pairs[name].select(rng.integers(len(pairs[name]), size=40)),  # shuffled, with repeats
            path,
        )
        for name, path in marker_paths(model.task, model.gates()["L1"]).items()
    ]
    work = [*patches, *(Job(job.base) for job in patches)]
    assert shortcut_fits(model, [leg for job in work for leg in job.legs])
    fast = run_jobs(model, work)
    monkeypatch.setattr(jobs, "shortcut_fits", lambda *_: False)
    for found, right in zip(fast, run_jobs(model, work), strict=True):
        np.testing.assert_allclose(found.logits, right.logits, atol=1e-8)


def assert_same_as_whole_runs(model, work, monkeypatch):
    assert all(shortcut_fits(model, job.legs) for job in work)
    with jobs.keeping_runs():
        together, apart = run_jobs(model, work), [run_jobs(model, [job])[0] for job in work]
    monkeypatch.setattr(jobs, "shortcut_fits", lambda *_: False)
    for *found, right in zip(together, apart, run_jobs(model, work), strict=True):
        for each in found:
            np.testing.assert_allclose(each.logits, right.logits, atol=1e-8)


@pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")
@pytest.mark.parametrize(("heads", "scores"), [(1, 300_000), (2, 2000), (3, 300_000)])
def test_the_shortcut_matches_whole_runs_for_patches_into_layer_0(heads, scores, monkeypatch):
    monkeypatch.setattr(jobs, "scores_per_batch", lambda _: scores)
    model = random_model(gs.ReferenceBack(trials=7, pool=9), heads, biases=True, heads=heads)
    edits = gs.Edit("stored.symbol"), gs.Edit("target.register")
    pairs = model.task.sample(6).edit(edits)
    receivers = ["L0.q", "L0.k", "L0.v", "L0.q L0.k", "L0.k L1.k", "L0.q L0.v L1H0.q L1.v logits"]
    work = [
        Job.patching(model, pairs, Path(senders, tuple(names.split()), at))
        for names in receivers
        for senders, at in ((("embed",), "all"), (("embed",), "stored"), ((), "all"))
    ]
    assert_same_as_whole_runs(model, work, monkeypatch)


def test_the_shortcut_leaves_other_patches_into_layer_0_to_whole_runs():
    model = random_model()
    pairs = model.task.sample(2).edit("stored.symbol")
    whole, one_head = (
        Job.patching(model, pairs, Path(("embed",), (name,))).legs for name in ("L0.k", "L0H1.k")
    )
    assert shortcut_fits(model, whole) and not shortcut_fits(model, whole, attention=True)
    assert not shortcut_fits(model, one_head) and not shortcut_fits(model, whole * 2)


@pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")
def test_patches_that_share_corrupt_sequences_match_whole_runs(monkeypatch):
    """One after another, they differ in places, in senders, or in a later token of the source."""
    model = random_model(gs.ReferenceBack(trials=9), biases=True)
    trials = model.task.sample(8)
    one = trials.edit("stored.register")
    two = one.clean.edit((gs.Edit("stored.register"), gs.Edit("target.symbol")))
    work = [
        Job.patching(model, pairs, Path(senders, ("L1.q", "L1.k", "L1.v"), at))
        for pairs in (one, two)
        for senders in (("L0",), ("embed", "L0"), ("L0H1",), ("embed",))
        for at in ("stored", "all", "target")
    ]
    reads = [Job(trials.select(slice(first, None, 3))) for first in (0, 2)] + [Job(trials)]
    assert_same_as_whole_runs(model, [*reads, *work], monkeypatch)


@dataclass(frozen=True)
class TwoBitsATrial(gs.FlipFlop):
    """The vocabulary of flip-flop, in wider trials."""

    @property
    def fields(self):
        return {"instruction": ("w", "r", "i"), "spare": ("0", "1"), "bit": ("0", "1")}


def test_clean_answers_are_kept_apart_in_trials_narrower_than_the_models(monkeypatch):
    model = random_model(TwoBitsATrial(trials=8))
    trials = gs.FlipFlop(trials=12, ignore_rate=0).sample(10)
    assert_same_as_whole_runs(model, [Job(trials)], monkeypatch)


def test_sequences_may_be_asked_about_in_any_order_or_not_at_all(monkeypatch):
    model = random_model(biases=True)
    pairs, path = model.task.sample(9).edit("stored.symbol"), Path(("L0",), ("L1.k", "L1.v"))
    parts = [pairs.select(pairs.clean.sequence % 3 == rest) for rest in (2, 3, 0, 1)]
    work = [job for each in parts for job in (Job.patching(model, each, path), Job(each.clean))]
    assert_same_as_whole_runs(model, work, monkeypatch)


def test_runs_are_kept_for_their_own_model_and_tokens_and_only_for_a_while():
    models = [random_model(seed=seed) for seed in range(3)]
    cases = [(model, model.task.sample(3, seed)) for model in models for seed in range(2)] * 2
    expected = [run_jobs(model, [Job(trials)])[0].logits for model, trials in cases]
    with jobs.keeping_runs():
        for (model, trials), logits in zip(cases, expected, strict=True):
            np.testing.assert_array_equal(run_jobs(model, [Job(trials)])[0].logits, logits)
    model.weights["unembed.b_U"] += 1
    np.testing.assert_allclose(run_jobs(model, [Job(trials)])[0].logits, logits + 1)


@pytest.fixture(params=[2, 3])
def model(request):
    return random_model(layers=request.param, biases=True)


def test_a_patch_of_nothing_gives_the_clean_logits(model):
    pair, same = model.task.pair(FIGURE3, FIGURE3_B), model.task.pair(FIGURE3, FIGURE3)
    for table in (
        gs.patch(model, same, ["embed", "L0"], ["L1.k", "L1.q", "L1.v", "logits"]),
        gs.patch(model, pair, "L0", "L1.k", at=[]),
        gs.patch(model, pair, [], "L1.k"),
    ):
        assert table["patched_logit_diff"][0] == pytest.approx(table["clean_logit_diff"][0])


def test_patching_every_path_gives_the_corrupt_logits(model):
    pairs = model.task.sample(6).edit("target.symbol")
    for senders, receivers in ("embed", model.receivers()), (model.senders(), "logits"):
        table = gs.patch(model, pairs, senders, receivers)
        np.testing.assert_allclose(table["patched_logit_diff"], table["corrupt_logit_diff"])
        assert not np.allclose(table["patched_logit_diff"], table["clean_logit_diff"])
        table = gs.patch(model, pairs, senders, receivers, repair=True)
        np.testing.assert_allclose(table["patched_logit_diff"], table["clean_logit_diff"])


def test_a_misaligned_pair_is_refused_with_both_lengths():
    with pytest.raises(gs.GatescopeError, match=r"has 15 tokens .* 16"):
        gs.ReferenceBack().pair(FIGURE3, FIGURE3 + " same")


@pytest.mark.parametrize(
    ("sender", "receiver", "at", "message"),
    [
        ("embd", "L1.k", "all", "did you mean 'embed'"),
        ("L0H2", "L1.k", "all", "unknown sender 'L0H2'"),
        ("L0", "L1.key", "all", "unknown receiver 'L1.key'"),
        ("L1", "L1.k", "all", "L1 does not come before"),
        (["embed", "L0"], ["L0.q", "L1.q"], "all", "L0 does not come before"),
        ("L0", "L1.k", "overwritten", "does not occur"),
        ("L0", "L1.k", "stord", "did you mean 'stored'"),
        ("L0", "L1.k", "8-40", "40 is past the sequence"),
        ("L0", "L1.k", ["50,2"], "50 is past the sequence"),
        ("L0", "L1.k", -1, "cannot read token indices"),
    ],
)
def test_a_patch_that_would_do_nothing_is_an_error(sender, receiver, at, message):
    model = random_model()
    with pytest.raises(gs.GatescopeError, match=message):
        gs.patch(model, model.task.pair(FIGURE3_B, FIGURE3), sender, receiver, at)


@pytest.mark.parametrize(
    ("receiver", "at"), [("logits", "stored"), ("L1.q", "stored"), ("L1.k", "target.answer")]
)
def test_a_patch_that_cannot_reach_the_answer_warns(receiver, at):
    model = random_model()
    pair = model.task.pair(FIGURE3, FIGURE3_B)
    with pytest.warns(gs.GatescopeWarning, match="cannot reach"):
        gs.patch(model, pair, "L0", receiver, at)
    with warnings.catch_warnings(action="error"):
        gs.patch(model, pair, "L0", receiver, "target")


def test_an_index_may_lie_after_some_targets(reference):
    pairs = reference.task.sample(2).edit("target.register")
    table = gs.patch(reference, pairs, "L0", "L1.q", 46)
    changed = (table["patched_logit_diff"] - table["clean_logit_diff"]).abs() > 1e-4
    assert changed.tolist() == (pairs.clean.query == 46).tolist()


def test_trials_of_another_task_are_refused():
    with pytest.raises(gs.GatescopeError, match="symbols=5"):
        gs.predict(random_model(), gs.ReferenceBack(symbols=5, trials=4).sample(2))
    with pytest.raises(gs.GatescopeError, match="context is 24"):
        gs.predict(random_model(), gs.ReferenceBack().sample(2))


def test_nothing_changes_the_model_and_results_can_be_edited(model):
    before = model.architecture.build(model.task, {n: w.clone() for n, w in model.weights.items()})
    pairs = model.task.sample(4).edit("target.register")
    arguments = model, pairs, ["embed", "L0"], ["L1.q", "L1.k", "L1.v", "logits"]
    first = gs.patch(*arguments, attention=True)
    expected = first["patched_logit_diff"].tolist()
    first["patched_attention"][0]["L1H0"][:] = 7
    first.loc[:, ["trial", "sequence"]] = 0
    for tensor in model.run(torch.zeros(1, 3).long(), record=["embed", "L0H0"]).sent.values():
        tensor.fill_(7)
    gs.audit(model, count=20)
    assert_same_tensors(model, before)
    assert gs.patch(*arguments)["patched_logit_diff"].tolist() == expected


def test_ten_times_the_pairs_takes_about_the_same_memory(reference, monkeypatch):
    from gatescope.analysis import scores
    from gatescope.analysis.gating import markers

    monkeypatch.setattr(scores, "_TOKENS_AT_ONCE", 48 * 100)
    paths, peaks = marker_paths(reference.task, reference.gates()["L1"]), []
    for count in 100, 1000:
        trials = reference.task.sample(count)
        tracemalloc.start()
        for flips in markers.patch_markers(trials, [(reference, paths)])[0].values():
            flips.score()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]


@dataclass(frozen=True)
class WithCapitals(gs.ReferenceBack):
    @property
    def fields(self):
        return {name.replace("symbol", "theSymbol"): x for name, x in super().fields.items()}

    def roles(self):
        return {"lastStore": lambda trials: trials.find("stored"), "STORED": lambda x: x.trial}


@pytest.mark.parametrize("at", ["lastStore.theSymbol", "laststore.THESYMBOL", "stored.theSymbol"])
def test_a_place_is_found_whatever_the_case_of_its_role_and_field(at):
    trials = gs.ReferenceBack().sample(5)
    renamed = replace(trials, task=WithCapitals())
    assert np.array_equal(places(at, renamed), places("stored.symbol", trials))
