"""The circuit analyses, on models whose paths are known and against plain patching."""

import json
import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from biased_models import biased
from plain import marker_score

import gatescope as gs
from gatescope import statistics
from gatescope.analysis.circuits import effects as circuit_map
from gatescope.analysis.circuits import search
from gatescope.analysis.circuits.experiments import (
    Batch,
    Places,
    edited_pairs,
    one_each,
    resampled,
    run_experiments,
)
from gatescope.patching import cuts

COUNT = 48
AT_QUERY = "target.symbol"


def known_paths(first_carriers, second_carriers):
    """From the construction: both carriers hold the gate, and the first the symbol too."""
    paths = {
        ("target.register", "embed", "L0H1.v", "target.register"),
        ("target.register", "L0H1", "L1H0.q", AT_QUERY),
        ("target.symbol", "embed", "L1H0.q", AT_QUERY),
    }
    for field in "instruction", "register", "symbol":
        edit = f"stored.{field}"
        carriers = first_carriers + (second_carriers if field != "symbol" else [])
        paths |= {(edit, "embed", "L0H0.v", edit)}
        paths |= {(edit, "L0H0", "L1H0.k", at) for at in carriers}
    return paths | {(edit, "L1H0", "logits", AT_QUERY) for edit, *_ in paths}


def known_edges(carriers):
    return {
        *(("embed", "L0H0.v", f"earlier.{f}") for f in ("instruction", "register", "symbol")),
        ("embed", "L0H1.v", "target.register"),
        ("embed", "L1H0.q", AT_QUERY),
        ("L0H1", "L1H0.q", AT_QUERY),
        *(("L0H0", "L1H0.k", at) for at in carriers),
        ("L1H0", "logits", AT_QUERY),
    }


KNOWN = {
    "gating": (
        known_paths(["stored.symbol"], ["stored.answer"]),
        known_edges(["earlier.symbol", "earlier.answer"]),
    ),
    # The trial after the stored one may be the target itself.
    "later-keys": (
        known_paths(
            ["next.instruction", "target.instruction"], ["next.register", "target.register"]
        ),
        known_edges(
            [f"{t}.{f}" for t in ("earlier", "target") for f in ("instruction", "register")]
        ),
    ),
}


def rows(table, *columns):
    return set(table[list(columns)].itertuples(index=False, name=None))


@pytest.mark.parametrize("name", KNOWN)
def test_circuit_recovers_exactly_the_known_paths(name):
    found, (paths, edges) = gs.circuit(gs.constructed(name), count=COUNT), KNOWN[name]
    acting = found.paths[found.paths["value"].abs() > 1e-3]
    assert rows(acting, "edit", "sender", "receiver", "at") == paths
    assert rows(found.edges, "sender", "receiver", "at") == edges
    survival = found.survival.set_index("measure")["value"]
    assert survival["circuit"] == survival["survives"] == 1
    assert survival["no edge"] < 0.65 and found.survival["low"].max() < 1
    lost = found.ablations.query("at == 'all'").set_index(["sender", "ablation"])["value"]
    assert (lost["L1H1"] == 0).all() and (lost["L1H0"] > 0.15).all()
    carried = found.activations.query("at == 'all' and value > 0.001")
    assert rows(carried, "edit", "sender") == {path[:2] for path in paths} | {
        (path[0], "embed") for path in paths
    }


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_the_fast_cut_run_is_the_plain_one(layers):
    model, rng = biased(gs.ReferenceBack(trials=3), layers), np.random.default_rng(layers)
    trials = model.task.sample(4, seed=1)
    substitutes = cuts.outputs(model, resampled(trials))
    fast, plain = cuts.TransformerCutRun(model, trials), cuts.CutRun(model, trials)
    for rate in 0, 0.05, 0.2, 0.5, 1:
        chosen = {
            edge: torch.tensor(rng.random((len(trials), model.task.context)) < 0.6)
            for edge in cuts.edges(model)
            if rng.random() < rate
        }
        expected = plain.logits(chosen, substitutes)
        np.testing.assert_allclose(fast.logits(chosen, substitutes), expected, atol=1e-9)


def test_cutting_every_edge_gives_the_other_sequence_its_logits():
    model = biased(gs.ReferenceBack(trials=3), 2)
    trials = model.task.sample(5, seed=1)
    places, source = Places.by_role(trials), resampled(trials)
    everything = dict.fromkeys(cuts.edges(model), places.names)
    (found,) = run_experiments(model, places, source, [everything])
    logits = model.run(torch.tensor(source).long()).logits[np.arange(len(trials)), trials.query]
    np.testing.assert_allclose(found.logits, logits, atol=1e-9)


def test_the_map_holds_what_patch_gives(reference):
    edited = edited_pairs(reference.task.sample(30, seed=2))
    pairs = edited["stored.instruction"]
    table = circuit_map.path_effects(reference, {"edit": pairs}).set_index(
        ["sender", "receiver", "at"]
    )
    for path in ("L0H1", "L1H0.k", "stored.symbol"), ("embed", "L0H1.v", "stored.instruction"):
        plain = gs.patch(reference, pairs, *path)
        sign = np.where(plain["corrupt_answer"] == "same", 1, -1)
        moved, whole = (
            (sign * (plain[f"{run}_logit_diff"] - plain["clean_logit_diff"])).sum()
            for run in ("patched", "corrupt")
        )
        assert table.loc[path, "value"] == pytest.approx(moved / whole, abs=1e-4)
        assert table.loc[path, "success"] == marker_score(plain["success"], pairs.corrupt.answer)
        assert abs(moved / whole) > 0.05


def test_batches_change_nothing(reference, monkeypatch):
    trials = reference.task.sample(12, seed=3)
    whole = circuit_map.ablations(reference, trials, trials, by_place=False)
    monkeypatch.setattr(cuts, "scores_per_batch", lambda _: 5 * 48**2)
    parts = circuit_map.ablations(reference, trials, trials, by_place=False)
    np.testing.assert_allclose(parts["logit_diff_lost"], whole["logit_diff_lost"], atol=1e-4)


def test_what_does_not_fit_in_memory_is_made_again_or_in_turns(reference, monkeypatch):
    trials = reference.task.sample(12, seed=3)
    edited = dict([next(iter(edited_pairs(trials).items()))])

    def found():
        senders = circuit_map.activation_effects(reference, edited, by_place=False)
        return senders, search.find_circuit(reference, trials, 0.2)

    monkeypatch.setattr(cuts, "scores_per_batch", lambda _: 6 * 48**2)
    whole, alive, most, prepare = found(), weakref.WeakSet(), [], Batch.__init__

    def counted(self, *arguments):
        prepare(self, *arguments)
        alive.add(self)
        most.append(len(alive))

    monkeypatch.setattr(Batch, "__init__", counted)
    monkeypatch.setattr(search, "_KEPT_BYTES", 0)
    monkeypatch.setattr(circuit_map, "_LOGITS_AT_ONCE", 2 * 12 * 9)
    for ours, right in zip(found(), whole, strict=True):
        pd.testing.assert_frame_equal(ours, right)
    assert max(most) == 2 and len(most) > 29  # the second batch, for each of the edges


def test_a_mean_ablation_of_the_embeddings_leaves_only_position(reference):
    trials = reference.task.sample(20, seed=3)
    chosen = trials.select(one_each(trials))
    mean = reference.weights["embed.W_E"][torch.tensor(trials.tokens).long()].mean(0)
    blind = replace(
        reference,
        weights=reference.weights
        | {
            "embed.W_E": 0 * reference.weights["embed.W_E"],
            "pos_embed.W_pos": reference.weights["pos_embed.W_pos"] + mean,
        },
    )
    right = [
        (gs.predict(m, chosen).eval("prediction == answer")).mean() for m in (reference, blind)
    ]
    table = circuit_map.ablations(reference, trials, trials, by_place=False)
    assert table["value"][0] == pytest.approx(right[0] - right[1]) and right[0] > right[1]


def test_many_ratios_are_each_the_plain_ratio():
    rng = np.random.default_rng(0)
    tops, bottom, groups = rng.random((3, 90)), rng.random(90), rng.integers(5, 40, 90)
    for top, row in zip(
        tops, statistics.ratios(tops, bottom, groups).itertuples(False), strict=True
    ):
        assert tuple(row) == pytest.approx(statistics.ratio(top, bottom, groups))


@pytest.mark.parametrize(
    "task",
    [gs.SIR2(trials=8), gs.FlipFlop(trials=8, ignore_rate=0.3), gs.ReferenceBack(1, trials=4)],
    ids=lambda task: task.name,
)
def test_other_tasks_get_a_map_and_a_mechanism(task):
    model = biased(task, 2)
    found = gs.circuit(model, count=24)
    assert found.paths["value"].notna().all() and found.paths["edit"].nunique() >= 2
    assert set(gs.mechanism(model, count=24).instead["marker"]) <= set(task.markers())


def test_the_command_prints_and_draws(command, tmp_path):
    done = command(
        "circuit",
        "constructed:gating",
        "--trials",
        3,
        "--count",
        24,
        "--plot",
        tmp_path / "map.svg",
    )
    assert "of the behaviour survives" in done.out and "L1H0.k" in done.out
    assert "edit of stored.register" in (tmp_path / "map.svg").read_text()
    assert "end its name with .svg" in command("circuit", "reference", "--plot", "map.jpg").err


def test_a_model_that_ignores_its_input_has_no_circuit(command, tmp_path):
    gs.save(gs.constructed("constant", gs.ReferenceBack(trials=3)), tmp_path / "model")
    options = "--count", 24, "--plot", tmp_path / "map.png"
    found = json.loads(command("circuit", tmp_path / "model", *options, "--json").out)
    assert found["edges"] == [] and {row["value"] for row in found["paths"]} == {None}
    assert "do not depend" in command("circuit", tmp_path / "model", *options).out
    assert "errors in" in command("mechanism", tmp_path / "model", "--count", 24).out
