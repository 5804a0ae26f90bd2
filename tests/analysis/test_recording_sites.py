"""Queries, keys, values and attention by role, and the dissimilarities between conditions."""

import json
import re

import numpy as np
import pytest
import rsatoolbox
import scipy.io
import torch
from plain import forward, random_model

import gatescope as gs
from gatescope.analysis.representations.export import save_recording

TASK = gs.ReferenceBack(trials=4)


def fresh(architecture):
    return architecture.build(TASK, architecture.initial_weights(TASK, np.random.default_rng(0)))


@pytest.fixture(scope="module")
def recorded(reference):
    return gs.activations(reference, "target", ["L1H0.k", "L1.q", "L0"], count=8)


def test_a_heads_sites_are_plain_arithmetic_on_the_weights():
    model = random_model(biases=True, d_head=3)
    names = ["L1H1.k", "l1.Q", "L1H0.v", "L1H1.attention", "L0.attention", "L0H1", "L0"]
    events, sites = gs.activations(model, "stored", names, count=3)
    assert list(sites) == ["L1H1.k", "L1.q", *names[2:]]
    w = {name.removeprefix("blocks.1.attn."): each.numpy() for name, each in model.weights.items()}
    for index, event in events.iterrows():
        _, sent, patterns = forward(model, model.split("test", 3).tokens[event.sequence])
        stream = sent["embed"] + sent["L0H0"] + sent["L0H1"] + w["blocks.0.attn.b_O"]
        q, k, v = (stream @ w[f"W_{side}"] + w[f"b_{side}"][:, None] for side in "QKV")
        first = np.hstack([patterns["L0H0"], patterns["L0H1"]])
        plain = k[1], np.hstack(q), v[0], patterns["L1H1"], first, sent["L0H1"], stream
        for found, wanted in zip(sites.values(), plain, strict=True):
            at = wanted[4 * event.trial : 4 * event.trial + 4]
            np.testing.assert_allclose(found[index].T, at, atol=1e-5)


ORDINARY = {"layer_norm": True, "d_mlp": 6, "positions": "rotary", "attention_bias": True}


@pytest.mark.parametrize("options", [{}, ORDINARY])
def test_they_are_what_transformer_lens_caches(options):
    model = random_model(d_model=8, **options).to(torch.float32)
    names = ["L1H1.q", "L1H1.k", "L1H1.v", "L1H1.attention"]
    sites = gs.activations(model, "target.symbol", names, count=3).sites
    test = model.split("test", 3)
    cache = gs.to_lens(model).run_with_cache(torch.tensor(test.tokens).long())[1]
    theirs = [cache[f"blocks.1.attn.hook_{side}"][:, :, 1] for side in "qkv"]
    if options:  # TransformerLens turns adjacent units, and we turn halves
        theirs[:2] = (each[..., [0, 2, 1, 3]] for each in theirs[:2])
    theirs.append(cache["blocks.1.attn.hook_pattern"][:, 1])
    for ours, cached in zip(sites.values(), theirs, strict=True):
        wanted = cached.numpy()[test.sequence, test.query]
        np.testing.assert_allclose(ours[..., 0], wanted, atol=1e-4)


@pytest.mark.parametrize(("architecture", "site"), [(gs.LSTM(3), "cell"), (gs.SSM(), "L0.write")])
def test_another_subject_gives_the_sites_that_it_has_and_lists_them(architecture, site):
    model = fresh(architecture)
    found = gs.activations(model, "target.symbol", [site, "drive"], count=2).sites
    usual, test = gs.activations(model, "target.symbol", count=2).sites, model.split("test", 2)
    drive = model.run(torch.tensor(test.tokens).long(), record=["drive"]).sent["drive"].numpy()
    assert "drive" not in usual
    np.testing.assert_array_equal(found[site], usual[site])
    # Batches of other sizes round otherwise on some processors.
    np.testing.assert_allclose(found["drive"][..., 0], drive[test.sequence, test.query], atol=1e-5)
    with pytest.raises(gs.GatescopeError, match=f"unknown site 'L0H0.k'.*{site}.*drive"):
        gs.activations(model, sites="L0H0.k")


def test_the_command_exports_named_sites_under_names_that_matlab_takes(command, tmp_path):
    line = "activations", "reference", "--count", 2, "--out", tmp_path, "--site", "L1.k", "--site"
    wrong = command(*line, "L2H0.k")
    assert wrong.code == 2 and "L1.attention" in wrong.err and not list(tmp_path.iterdir())
    shapes = json.loads(command(*line, "L1H0.attention", "--json").out)["sites"]
    assert shapes == {"L1.k": [20, 32, 4], "L1H0.attention": [20, 48, 4]}
    matlab, arrays = tmp_path / "activations.mat", np.load(tmp_path / "activations.npz")
    assert [name for name, *_ in scipy.io.whosmat(matlab)] == ["L1_k", "L1H0_attention"]
    np.testing.assert_array_equal(scipy.io.loadmat(matlab)["L1_k"], arrays["L1.k"])


def test_no_site_is_lost_to_matlabs_names(recorded, reference, tmp_path):
    keys, source = recorded.sites["L1H0.k"], (reference, "target")
    with pytest.raises(gs.GatescopeError, match=r"both a\.k and a_k"):
        save_recording(recorded._replace(sites={"a.k": keys, "a_k": keys}), tmp_path, *source)
    assert not list(tmp_path.iterdir())
    save_recording(recorded._replace(sites={"0": keys, "_gate": keys}), tmp_path, *source)
    assert [each[0] for each in scipy.io.whosmat(tmp_path / "activations.mat")] == ["x0", "x_gate"]


def test_the_limit_counts_the_named_sites(reference):
    with pytest.raises(gs.GatescopeError, match="would take 1,406 MB"):
        gs.activations(reference, sites=["L0.attention", "L1.attention"], count=40_000)
    with pytest.raises(gs.GatescopeError, match="no site is named"):
        gs.activations(reference, sites=[])


@pytest.mark.parametrize("method", ["euclidean", "correlation"])
def test_rsatoolbox_loads_the_matrices_and_computes_the_same(recorded, method, tmp_path):
    """Early trials have overwritten nothing, so they are in no condition."""
    by, file = ["instruction", "overwritten"], tmp_path / "rdms.pkl"
    found = gs.dissimilarities(recorded, by, method=method, out=file)
    loaded = rsatoolbox.rdm.load_rdm(str(file))
    assert loaded == rsatoolbox.rdm.rdms_from_dict(found.to_dict())
    loaded.save(str(tmp_path / "rdms.h5"))
    kept = recorded.events.dropna(subset="overwritten")
    labels = (kept["shown_instruction"] + " " + kept["overwritten"]).tolist()
    assert found.conditions["events"].sum() == len(kept) < len(recorded.events)
    for site, values in recorded.sites.items():
        patterns = values[kept.index].reshape(len(kept), -1).astype(float)
        data = rsatoolbox.data.Dataset(patterns, obs_descriptors={"condition": labels})
        theirs = rsatoolbox.rdm.calc_rdm(data, method, "condition")
        assert (
            list(theirs.pattern_descriptors["condition"]) == loaded.pattern_descriptors["condition"]
        )
        assert theirs.dissimilarity_measure == loaded.dissimilarity_measure
        np.testing.assert_allclose(found.matrices[site], theirs.get_matrices()[0], atol=1e-9)
        np.testing.assert_allclose(loaded.subset("site", site).get_vectors(), theirs.get_vectors())


def test_a_selection_of_events_with_a_column_of_ones_own_makes_conditions(recorded):
    keep = (recorded.events["sequence"] > 2).to_numpy()
    events, keys = recorded.events[keep], recorded.sites["L1H0.k"][keep].astype(float)
    events = events.assign(late=(late := events["trial"] > 5))
    found = gs.dissimilarities(recorded._replace(events=events, sites={"k": keys}), "late")
    plain = np.mean((keys[late].mean(0) - keys[~late].mean(0)) ** 2)
    np.testing.assert_allclose(found.matrices["k"], [[0, plain], [plain, 0]])


def test_bad_input_to_dissimilarities_is_named(recorded, tmp_path):
    flat = recorded._replace(sites={"dopamine": np.ones((len(recorded.events), 1, 4))})
    fewer = recorded._replace(events=recorded.events[1:])
    stores = gs.activations("reference", "stored", count=2)
    for given, by, options, message in [
        (recorded, "registr", {}, "did you mean 'register'"),
        (recorded, [], {}, "`by` is empty"),
        (recorded, None, {}, "unknown column of the events 'None'"),
        (recorded._replace(events=recorded.events.assign(events=1)), "events", {}, "rename yours"),
        (stores, "instruction", {}, "these events have 1 by instruction"),
        (recorded, "register", {"method": "cosine"}, "unknown method"),
        (recorded, "register", {"out": tmp_path / "rdms.h5"}, "end its name with .pkl"),
        (flat, "register", {"method": "correlation"}, "all units of dopamine are equal"),
        (fewer, "register", {}, "select the same ones"),
        ("reference", "register", {}, "gs.activations(model"),
    ]:
        with pytest.raises(gs.GatescopeError, match=re.escape(message)):
            gs.dissimilarities(given, by, **options)
