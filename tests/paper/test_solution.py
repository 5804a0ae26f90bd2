"""`solution` against the plain model, and on models whose solution is known."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from plain import forward, interpret, patched, random_model

import gatescope as gs
from doctools.collect import RESULTS
from gatescope.analysis.circuits.experiments import one_each
from gatescope.paper import solution as module
from gatescope.paper.solution import solution


def measured(model, trials):
    return solution(model, trials).set_index("measure")["value"]


def says_same(logits):
    return logits[-1, -2] - logits[-1, -1]


def each_pair(pairs):
    """Clean and corrupt token ids, up to the target's symbol."""
    for row, query in enumerate(pairs.clean.query):
        yield [
            side.tokens[side.sequence[row], : query + 1] for side in (pairs.clean, pairs.corrupt)
        ]


@pytest.fixture(scope="module", params=[0, 7])
def lab(request):
    model = random_model(gs.ReferenceBack(trials=4, pool=request.param), seed=3)
    trials = model.task.sample(40, seed=1)
    # Half of the answers `same`, so that patches and shuffles turn some of them.
    middle = np.median(gs.predict(model, trials)["logit_diff"])
    model.weights["unembed.b_U"][-2] -= middle
    return model, trials, measured(model, trials)


@pytest.mark.parametrize("seed", [16, 15])  # one is perfect and spills, and one errs
def test_the_spill_is_that_of_ever_wider_plain_patches(seed):
    model = gs.load(RESULTS / f"paper/models/seed-{seed}.safetensors").to(torch.float64)
    trials, reaches = model.task.sample(6, seed=1), []
    found = measured(model, trials)
    for clean, corrupt in each_pair(trials.edit("stored.instruction", to="ignore").flipping()):
        first = int(np.flatnonzero(clean != corrupt)[0])
        wanted = interpret(" ".join(model.task.words(corrupt)))[-1][0] == "same"
        if (says_same(forward(model, clean)[0]) > 0) == wanted:
            continue
        paths = [(["L0"], ["L1.k"], range(first, end)) for end in range(first + 4, len(clean) + 1)]
        flips = [(says_same(patched(model, clean, corrupt, p)[0]) > 0) == wanted for p in paths]
        reaches += [flips.index(True)] if any(flips) else []
    reaches = np.array(reaches)
    assert reaches.any()
    assert found["spill"] == pytest.approx((reaches > 0).mean())
    assert found["spill_reach"] == pytest.approx(reaches[reaches > 0].mean())


def test_the_first_steps_are_those_of_plain_patches(lab):
    model, trials, found = lab
    routes = {"matched": ["L1.k"], "read": ["L1.v"], "copied": ["L0.v"]}
    routes["searched"] = ["L0.q", "L0.k"]
    pairs, sums = trials.edit("stored.symbol").flipping(), np.zeros(5)
    for clean, corrupt in each_pair(pairs.select(one_each(pairs.clean))):
        sign = 1 if interpret(" ".join(model.task.words(clean)))[-1][0] == "same" else -1
        runs = [forward(model, corrupt)] + [
            patched(model, clean, corrupt, (["embed"], receivers, range(len(clean))))
            for receivers in routes.values()
        ]
        before = says_same(forward(model, clean)[0])
        sums += [sign * (before - says_same(run[0])) for run in runs]
    assert [found[f"symbol_{name}"] for name in routes] == pytest.approx(sums[1:] / sums[0])


def test_renaming_and_shuffling_keep_the_task_and_change_the_rest(lab, monkeypatch):
    model, trials, found = lab
    seen, read = [], module.read
    monkeypatch.setattr(module, "read", lambda m, t: seen.append(t) or read(m, t))
    module._reliance(model, trials)
    _, renamed, shuffled = seen
    for changed in shuffled, renamed:
        assert (changed.answer == trials.answer).all()
    differs = [(each.tokens != trials.tokens).reshape(-1, 4).mean(0) for each in seen[:0:-1]]
    assert not differs[0][:3].any() and 0.3 < differs[0][3] < 0.6
    assert differs[1].tolist() == [0, 0, 1, 0]
    wrong = [
        np.array(
            [
                says_same(forward(model, each.tokens[sequence, : query + 1])[0]) > 0
                for sequence, query in zip(each.sequence, each.query, strict=True)
            ]
        )
        != (trials.answer == model.task.ids(["same"]))
        for each in seen
    ]
    assert found["accuracy_without_answers"] == pytest.approx(1 - wrong[2].mean())
    assert found["errors_recur"] == pytest.approx(wrong[1][wrong[0]].mean())


@pytest.mark.parametrize(("name", "spill"), [("gating", 0), ("later-keys", 1)])
def test_a_constructed_model_is_found_to_be_as_it_was_built(name, spill):
    model = gs.constructed(name, gs.ReferenceBack(trials=4))
    found = measured(model, model.task.sample(60))
    built = {"spill": spill, "symbol_copied": 1, "accuracy_without_answers": 1}
    built |= dict.fromkeys(["symbol_matched", "symbol_read", "symbol_searched", "symbol_split"], 0)
    assert found[list(built)].to_dict() == pytest.approx(built, abs=1e-3)
    assert 1 <= found["spill_reach"] <= 2 if spill else np.isnan(found["spill_reach"])
    assert np.isnan(found["errors_recur"])


def test_heads_that_each_detect_their_own_symbols_are_split():
    model = gs.constructed("gating", gs.ReferenceBack(trials=4, symbols=4))
    weights = {name: weight.clone() for name, weight in model.weights.items()}
    for side in "QKVO":
        weights[f"blocks.1.attn.W_{side}"][1] = weights[f"blocks.1.attn.W_{side}"][0]
    shared = replace(model, weights={name: weight.clone() for name, weight in weights.items()})
    embedded = model.task.context + torch.tensor(model.task.ids(model.task.fields["symbol"])).long()
    for head in 0, 1:
        weights["blocks.1.attn.W_Q"][head, embedded[head::2]] = 0
    trials = model.task.sample(100)
    assert measured(shared, trials)["symbol_split"] == pytest.approx(0, abs=1e-3)
    split = measured(replace(model, weights=weights), trials)["symbol_split"]
    assert split == pytest.approx(0.5, abs=1e-3)


def test_rare_symbols_do_not_pass_for_a_split(monkeypatch):
    """A coin picks the head that does each comparison, so a symbol's shares differ by chance."""
    model = gs.constructed("gating", gs.ReferenceBack(trials=4, pool=100))
    rng = np.random.default_rng(0)

    def by_coin(_, jobs):
        first = rng.integers(2, size=len(jobs[0].base))
        diffs = np.ones_like(first), np.zeros_like(first), first, 1 - first
        return [SimpleNamespace(logit_diff=each) for each in diffs]

    monkeypatch.setattr(module, "run_jobs", by_coin)
    # With 20 pairs a symbol, the plain deviation of a share is 0.11.
    trials = model.task.sample(1500)
    assert np.mean([module._symbol_split(model, trials).value for _ in range(12)]) < 0.11 / 2


def test_renaming_is_not_tried_when_pairs_are_held_out():
    model = gs.constructed("constant", gs.ReferenceBack(trials=3, symbols=5, held_out_pairs=1))
    assert np.isnan(measured(model, model.task.sample(10))["errors_recur"])


@pytest.mark.parametrize(
    "settings", [{"trials": 1}, {"same_rate": 0}, {"hide_answers": True, "registers": 3}]
)
def test_what_cannot_be_measured_is_missing(settings):
    model = gs.constructed("constant", gs.ReferenceBack(**{"trials": 3} | settings))
    found = measured(model, model.task.sample(10))
    assert found[["spill", "spill_reach", "symbol_matched", "symbol_split"]].isna().all()
    assert found["errors_recur"] == 1 or "same_rate" in settings
