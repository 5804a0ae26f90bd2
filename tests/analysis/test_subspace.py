"""The search finds planted subspaces, and no others."""

import gzip
import json
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.linalg import subspace_angles

import gatescope as gs
from doctools.collect import RESULTS
from gatescope.analysis.subspace import account
from gatescope.analysis.subspace.interchange import batches, successes
from gatescope.analysis.subspace.places import choose_places
from gatescope.analysis.subspace.search import Search, SplitPairs
from gatescope.analysis.subspace.variables import JOINT, interchanges, variables_of
from gatescope.models.kinds.transformer.constructed import _Wiring
from gatescope.models.kinds.transformer.model import TransformerModel

SHORT = gs.ReferenceBack(trials=3)
QUICK = {"dimensions": "1-3", "count": 32, "steps": 4}


@pytest.fixture(autouse=True)
def few_pairs(monkeypatch, request):
    if not request.node.get_closest_marker("full"):
        monkeypatch.setattr(account, "_TRAIN_PAIRS", 64)
        monkeypatch.setattr(account, "_DEV_PAIRS", 64)


def pairs_of(task, count=64):
    return interchanges(task.sample(count), variables_of(task), count, np.random.default_rng(0))


def rotated(model):
    """The same function, with its residual stream in random coordinates; and the rotation."""
    width = model.architecture.d_model
    turn = torch.linalg.qr(torch.randn(width, width, generator=torch.Generator().manual_seed(0))).Q
    weights = dict(model.weights)
    for name, weight in model.weights.items():
        if name.endswith(("W_E", "W_pos", "W_O")):
            weights[name] = weight @ turn
        elif name.endswith(("W_Q", "W_K", "W_V", "W_U")):
            weights[name] = turn.T @ weight
    return replace(model, weights=weights), turn.numpy()


def degrees(first, second):
    return np.degrees(subspace_angles(first, second))


def test_it_recovers_planted_subspaces_after_a_rotation():
    model, turn = rotated(gs.constructed("later-keys", SHORT))
    net = _Wiring(SHORT)

    def contrasts(block, field):
        units = turn[block[SHORT.ids(SHORT.fields[field])]]
        return (units[1:] - units[0]).T

    planted = {
        "gate": turn[net.gathered[SHORT.ids(["store"])]].T,
        "address": contrasts(net.gathered, "register"),
        "content": contrasts(net.gathered, "symbol"),
        "read address": contrasts(net.addressed, "register"),
        "read content": contrasts(net.own, "symbol"),
    }
    found = gs.subspace(model, **QUICK)
    assert list(found.bases) == list(planted)
    for name, basis in found.bases.items():
        assert basis.shape == planted[name].shape
        assert basis.T @ basis == pytest.approx(np.eye(basis.shape[1]), abs=1e-5)
        # An idle head of layer 0 attends evenly, and so adds a faint copy that nothing reads.
        assert degrees(basis, planted[name]).max() < (16 if name.startswith("read") else 5), name
    assert (found.summary["value"] == 1).all()
    assert found.summary[["random", "untrained"]].max().max() < 0.8
    assert found.summary["receivers"].tolist() == ["L1.k"] * 3 + ["L1.q"] * 2
    for (first, second), rows in found.angles.groupby(["first", "second"]):
        plain = degrees(found.bases[first], found.bases[second])[::-1]
        assert rows["degrees"].tolist() == pytest.approx(plain, abs=0.01)
    keys = found.coordinates.query("variable == 'gate'")
    assert keys["token"].str.startswith("the next trial's").all()
    stores = keys["condition"].str.startswith("store")
    assert keys["x"][stores].abs().min() > 0.9 > 0.1 > keys["x"][~stores].abs().max()


def test_it_finds_no_gate_apart_from_the_address_where_one_code_is_both():
    """The constructed SIR-2 model has a unit for a store to each slot, and none for storing."""
    task = gs.SIR2(trials=6)
    model, turn = rotated(gs.constructed("gating", task))
    found = gs.subspace(model, **QUICK)
    summary = found.summary.set_index("variable")
    for name in "gate", "address":
        assert summary["ceiling"][name] == 1 and "none found" in summary["note"][name]
    assert list(found.bases) == [JOINT, "content", "read address"]
    planted = turn[_Wiring(task).gathered[task.ids(["S1", "S2"])]].T
    assert found.bases[JOINT].shape[1] == 2 and degrees(found.bases[JOINT], planted).max() < 5
    assert summary["note"]["read content"] == "no item comes before the query"
    assert np.isnan(summary["stayed"]["read address"])


def test_a_variable_that_never_reaches_the_gate_is_not_searched_for():
    found = gs.subspace(gs.constructed("gating", SHORT).without(["L0H1"]), **QUICK)
    assert "read address" not in found.bases
    assert "even the whole space" in found.summary.set_index("variable")["note"]["read address"]


def test_a_study_s_tables_do_not_pass_a_ceiling_off_as_a_subspace():
    quick = {"sequences": 8, "epochs": 0, "track_pairs": 0, "workers": 1, "progress": False}
    task = gs.ReferenceBack(trials=1)
    tables = gs.train(task, d_model=4, seeds="0-1", analyses=["subspace"], **quick).tables
    assert not tables["subspace"]["found"].any() and tables["subspace"]["ceiling"].notna().any()
    assert not {"subspace_dimensions_summary", "unmeasured"} & tables.keys()


@pytest.mark.parametrize("task", [SHORT, gs.ReferenceBack(registers=3, trials=4, pool=9)], ids=str)
def test_pairs_are_balanced_and_follow_the_rules(task):
    places = {"gate": [0], "address": [1], JOINT: [0, 1], "content": [2]}
    places |= {"read address": [1], "read content": [2]}
    for name, pairs in pairs_of(task).items():
        rows, mixed = np.arange(64)[:, None], pairs.base.copy()
        own = pairs.start[:, None] + places[name]
        mixed[rows, own] = pairs.source[rows, own]
        assert (mixed == pairs.mixed).all()
        base, source, wanted = (
            gs.Trials.of(task, tokens, pairs.query // 4).answer
            for tokens in (pairs.base, pairs.source, mixed)
        )
        assert (wanted == pairs.wanted).all() and (pairs.moves == (wanted != base)).all()
        assert (source != base)[~pairs.moves].all()
        assert pd.crosstab(pairs.moves, wanted).to_numpy().tolist() == [[16, 16], [16, 16]]
        assert (source != wanted)[pairs.moves].any()


@pytest.mark.parametrize(
    "architecture",
    [gs.Transformer(layer_norm=True, d_mlp=8, positions="rotary"), gs.LSTM(8), gs.SSM(d_model=8)],
    ids=lambda each: each.kind,
)
def test_the_whole_space_is_a_plain_patch_and_any_subject_can_be_searched(
    architecture, monkeypatch
):
    rng, pairs = np.random.default_rng(0), pairs_of(SHORT)["gate"]
    model = architecture.build(SHORT, architecture.initial_weights(SHORT, rng))
    (place,) = choose_places(model, {"gate": "write"}, {"gate": pairs}).values()
    route, trial = place.route, pairs.query // 4
    both = gs.Pairs(*(gs.Trials.of(SHORT, each, trial) for each in (pairs.base, pairs.source)))
    plain = gs.patch(model, both, sender=route.senders, receiver=route.receivers, at="all")
    right = successes(batches(model, route, pairs))
    assert (right == (plain["patched_prediction"] == SHORT.words(pairs.wanted))).all()

    monkeypatch.setattr("gatescope.analysis.subspace.search.WORKS_FROM", 0)
    search = Search(model, place, SplitPairs(*[pairs] * 3), (2,), 2, (0, 0))
    start, end = search._learn(model)
    assert not start.allclose(end) and (start + end).isfinite().all()
    if architecture.kind == "lstm":
        columns = [name in route.receivers for name in model.receivers()]
        assert end.any(1).tolist() == np.repeat(columns, 8).tolist() != [True] * 32


def test_descent_makes_a_subspace_specific(reference):
    pairs = account._draw_pairs(reference, 64, 0)["gate"]
    (place,) = choose_places(reference, {"gate": "write"}, {"gate": pairs.dev}).values()

    def stayed(steps):
        *_, scores = Search(reference, place, pairs, (8,), steps, (0, 0)).run(None)
        return next(row["stayed"] for row in scores if row["subspace"] == "learned")

    assert stayed(0) < 0.6 and stayed(32) > 0.85


@dataclass(frozen=True, eq=False, repr=False)
class Detached(TransformerModel):
    def run(self, tokens, changes=None, record=()):
        with torch.no_grad():
            return super().run(tokens, changes, record)


def test_a_model_without_a_gradient_says_so():
    model = gs.constructed("gating", SHORT)
    found = gs.subspace(Detached(model.architecture, SHORT, model.weights), **QUICK)
    assert not found.bases and found.summary["note"].str.contains("no gradient").all()
    assert (found.summary["ceiling"] == 1).all()


def test_the_command_repeats_itself_and_says_what_the_task_lacks(command):
    line = "subspace constructed:gating --registers 1 --trials 2 --dimensions 1 --steps 2"
    first, again, other = (
        json.loads(command(*line.split(), "--count", 16, "--seed", seed, "--json").out)
        for seed in [0, 0, 1]
    )
    assert first == again != other
    assert first["summary"][1]["note"] == "the task has no marker role_addressing"
    assert first["summary"][0]["n"] == 16 and list(first["bases"]) == ["gate"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("reference --dimensions 0", "a dimension"),
        ("reference --dimensions two", "cannot read dimensions"),
        ("reference --count 3", "count"),
        ("reference --steps -1", "steps"),
        ("reference --plot a.txt", "cannot draw"),
        ("hf:gpt2", "not for a language model"),
    ],
)
def test_bad_input_is_refused(command, arguments, cause):
    done = command("subspace", *arguments.split())
    assert done.code == 2 and cause in done.err


@pytest.mark.full
@pytest.mark.parametrize("name", ["reference", "replica"])
def test_the_shipped_models_give_the_committed_numbers(name):
    saved = json.loads(gzip.decompress((RESULTS / f"subspace/{name}.json.gz").read_bytes()))
    saved, found = pd.DataFrame(saved["summary"]), gs.subspace(name).summary
    assert found["note"].tolist() == saved["note"].tolist()
    # Another processor rounds otherwise, and descent makes more of that.
    for column in "value", "ceiling", "random", "untrained":
        assert list(found[column]) == pytest.approx(list(saved[column]), abs=0.05, nan_ok=True)
