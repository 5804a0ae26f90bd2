"""The language-model adapter is exact. Every model here is made on the spot."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from language_models import (
    ANSWERS,
    CLEAN,
    CORRUPT,
    FAMILIES,
    SPLIT,
    UNEVEN,
    as_gpt2,
    random_network,
    saved,
    tiny,
    tokenizer_of,
)
from plain import marker_score
from transformer_lens.model_bridge import TransformerBridge

import gatescope as gs
from gatescope.language import running
from gatescope.patching import Job, Path, run_jobs
from gatescope.patching.plain import PlainRun
from gatescope.tasks import split


@pytest.fixture(scope="module")
def disguised(reference, tmp_path_factory):
    return saved(tmp_path_factory.mktemp("disguised"), *as_gpt2(reference, shots=1))


def whole_text(model, trials, index):
    """The tokenizer's own reading of a target's prompt, and the word that owns each token."""
    words = trials.text()[trials.sequence[index]].split()[: trials.query[index] + 1]
    encoded = model.tokenizer(f"{model.prompt} {' '.join(words)}")
    owners = np.array([-1 if word is None else word for word in encoded.word_ids()])
    return torch.tensor([encoded["input_ids"]]), owners - (owners[-1] + 1 - len(words))


def test_the_reference_behind_a_tokenizer_gives_its_usual_audit(reference, disguised, command):
    found = json.loads(command("audit", disguised, "--shots", 1, "--count", 40, "--json").out)
    usual = json.loads(command("audit", "reference", "--count", 40, "--json").out)
    assert found["verdict"] == usual["verdict"] != "inconclusive"
    assert found["receiver"] == usual["receiver"] == "L1"
    for measure in "accuracy", "input_gating", "role_addressing", "output_gating":
        assert found[measure] == pytest.approx(usual[measure] | {"untrained": None}, abs=1e-3)
    ranked = gs.rank_heads(reference, count=40).drop(["L0H0", "L0H1"]).reset_index()
    pd.testing.assert_frame_equal(pd.DataFrame(found["heads"]), ranked, atol=1e-4)
    assert found["baselines"] == gs.baselines(count=40)["accuracy"].to_dict()


def test_repairs_and_a_single_head(reference, disguised, command):
    model = gs.language_model(disguised, shots=1)
    repaired = [gs.audit(each, count=8, repair=True)["value"] for each in (model, reference)]
    pd.testing.assert_series_equal(*repaired)
    best = gs.rank_heads(reference, count=8).drop(["L0H0", "L0H1"]).index[0]
    done = command("audit", disguised, "--shots", 1, "--count", 8, "--top-heads", 1)
    assert f"(receiver {best})" in done.out
    assert "Ranking its heads on dev" in done.err


def test_a_model_that_cannot_do_the_task_gets_no_circuit():
    table = gs.audit(tiny(), count=20)
    assert set(table["verdict"]) == {"inconclusive"}
    assert table["n"].tolist() == [60, 0, 0, 0]
    assert table["value"][1:].isna().all()
    assert table.attrs["heads"] == []
    assert "cannot do the task" in table.attrs["reason"]


def test_dev_chooses_the_layer_from_which_heads_are_patched(monkeypatch):
    monkeypatch.setattr("gatescope.analysis.gating.audit.learnt_accuracy", lambda _: 0)
    model = tiny()
    table = gs.audit(model, count=6, top_heads=6)
    top = [head for head in gs.rank_heads(model, count=6).index if head[1] != "0"][:6]
    assert [row["head"] for row in table.attrs["heads"]] == top
    routes = replace(model, suspects=tuple(top)).gates()
    assert [gates["read"].senders for gates in routes.values()] == [
        ("L0", "MLP0", "L1", "MLP1"),
        ("L0", "MLP0"),
    ]
    route = routes[table["receiver"].iloc[0]]["read"]
    pairs = split(model.task, "test", 6).edit("target.register").flipping()
    patched = gs.patch(model, pairs, route.senders, route.receivers, "target.query")
    expected = marker_score(patched["success"], pairs.corrupt.answer)
    assert table["value"]["output_gating"] == pytest.approx(expected)


def test_a_pool_whose_symbols_are_spelt_digit_by_digit():
    digits = {f"Sym{n}": " ##".join(["Sym", *str(n)]) for n in range(50)}
    network = random_network()
    model = tiny(network, SPLIT | digits, task={"trials": 3, "pool": 50})
    trials = model.task.sample(3)
    readout = run_jobs(model, [Job(trials)])[0]
    same, diff = model.tokenizer.convert_tokens_to_ids(["sa", "di"])
    for index, found in enumerate(readout.logit_diff):
        logits = network.eval()(whole_text(model, trials, index)[0]).logits[0, -1].detach()
        assert found == pytest.approx(float(logits[same] - logits[diff]), abs=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_answers_and_attention_are_the_networks_own(family):
    network = random_network(family)
    model = tiny(network)
    trials = model.task.sample(2, seed=1)
    readout = run_jobs(model, [Job(trials)], attention=True)[0]
    same, diff = model.tokenizer.convert_tokens_to_ids(["same", "d"])
    for index in range(len(trials)):
        ids, owners = whole_text(model, trials, index)
        with torch.no_grad():
            theirs = network.eval()(ids, output_attentions=True)
        logits = theirs.logits[0, -1].numpy()
        assert readout.logit_diff[index] == pytest.approx(logits[same] - logits[diff], abs=1e-4)
        by_word = torch.cat(theirs.attentions, 1)[0, :, -1].numpy() @ (owners[:, None] == range(20))
        np.testing.assert_allclose(readout.attention[index], by_word, atol=1e-4)


@pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")
@pytest.mark.parametrize("seed", range(24))
def test_random_patches_equal_whole_runs(seed, monkeypatch):
    monkeypatch.setattr(running, "_NUMBERS_PER_BATCH", 1)
    monkeypatch.setattr(running, "_FEWEST_PIECES", 100)  # many batches, of uneven size
    rng, attention = np.random.default_rng(seed), seed % 4 == 0
    network = random_network(list(FAMILIES)[seed % 6])
    model = tiny(network, shots=seed % 2, instruction="", start_token=seed % 3 > 0)
    role = rng.choice(["stored.instruction", "target.register", "stored.register"])
    pairs, paths = model.task.sample(5, seed).edit(role), []
    for depth in rng.integers(1, 5, rng.integers(1, 3)):
        senders = [name for name, site in model.senders().items() if site.depth < depth]
        receivers = [name for name, site in model.receivers().items() if site.depth >= depth]
        at = rng.choice(["stored", "target.symbol", "all", "2,9-14", "stored.symbol,target"])
        paths.append(Path(*(tuple(rng.choice(names, 3)) for names in (senders, receivers)), at))
    job = Job.patching(model, pairs, *paths, repair=seed % 5 == 0)
    fast = run_jobs(model, [job], attention=attention)[0]

    base, source = (x.tokens[x.sequence] for x in (job.base, job.source))
    senders = frozenset(name for leg in job.legs for name in leg.senders)
    where = np.arange(len(base)), job.base.query
    plain = PlainRun(model, base, senders, attention).patch(*where, source, job.legs)
    np.testing.assert_allclose(fast.logits, plain.logits, atol=1e-9)
    if attention:
        np.testing.assert_allclose(fast.attention, plain.attention, atol=1e-9)


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def hooked(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    settings = {"num_key_value_heads": 4} if request.param == "llama" else {}
    network = random_network(request.param, **settings).float()
    saved(folder, network, tokenizer_of(UNEVEN))
    bridge = TransformerBridge.boot_transformers(str(folder), device="cpu")
    bridge.set_use_split_qkv_input(True)
    bridge.set_use_attn_result(True)
    return tiny(network), bridge.eval()


@torch.no_grad()
def through_hooks(bridge, clean, corrupt, sender, receiver, here):
    def output(ids):
        cache = bridge.run_with_cache(ids)[1]
        if sender == "embed":
            return cache["blocks.0.hook_resid_pre"]
        if sender.startswith("MLP"):
            return cache[f"blocks.{sender[3]}.hook_mlp_out"]
        return cache[f"blocks.{sender[1]}.attn.hook_result"][:, :, int(sender[3])]

    gain = (output(corrupt) - output(clean)) * torch.tensor(here)[:, None]
    name = "ln_final.hook_in"
    if receiver != "logits":
        name = f"blocks.{receiver[1]}.hook_{receiver[-1]}_input"
        gain = gain[:, :, None] * (torch.arange(4) == int(receiver[3]))[:, None]
    return bridge.run_with_hooks(clean, fwd_hooks=[(name, lambda x, hook: x + gain)])[0, -1]


PATHS = [("L0H1", "L1H2.k"), ("MLP0", "L2H0.q"), ("embed", "L0H3.v"), ("L2H1", "logits")]


@pytest.mark.parametrize(("sender", "receiver"), PATHS)
def test_patches_of_roles_equal_those_through_hooks(hooked, sender, receiver):
    model, bridge = hooked
    pairs = model.task.sample(2, seed=2).edit("target.register")
    table = gs.patch(model, pairs, sender, receiver, "stored,target")
    assert (table["patched_logit_diff"] - table["clean_logit_diff"]).abs().max() > 1e-3
    for index, found in enumerate(table["patched_logit_diff"]):
        clean, owners = whole_text(model, pairs.clean, index)
        corrupt = whole_text(model, pairs.corrupt, index)[0]
        here = np.isin(
            owners, [pairs.clean.positions(role)[index] for role in ("stored", "target")]
        )
        logits = through_hooks(bridge, clean, corrupt, sender, receiver, here)
        same, diff = logits[model.tokenizer.convert_tokens_to_ids(["same", "d"])]
        assert found == pytest.approx(float(same - diff), abs=5e-5)


@pytest.mark.parametrize(("sender", "receiver"), PATHS)
def test_patches_of_plain_prompts_equal_those_through_hooks(hooked, sender, receiver):
    model, bridge = hooked
    pairs = model.pairs(CLEAN, CORRUPT, ANSWERS, roles={"Giver": ["McCoy", "Cy", "Cy"]})
    table = gs.patch(model, pairs, sender, receiver, "giver,end")
    assert (table["patched_logit_diff"] - table["clean_logit_diff"]).abs().max() > 1e-3
    for index, places in enumerate([[7, 8, 10], [6, 11], [1, 2]]):  # after the start token
        clean, corrupt = (
            torch.tensor([model.tokenizer.encode(x[index])]) for x in (CLEAN, CORRUPT)
        )
        here = np.isin(range(clean.shape[1]), places)
        logits = through_hooks(bridge, clean, corrupt, sender, receiver, here)
        right, rival = (logits[model.tokenizer.encode(answer)[1]] for answer in ANSWERS[index])
        assert table["patched_logit_diff"][index] == pytest.approx(float(right - rival), abs=1e-4)
        assert table["patched_prediction"][index] == ANSWERS[index][int(rival > right)]


def test_no_patch_gives_the_clean_run_and_every_path_the_corrupt_one():
    model = tiny()
    pairs = model.pairs(CLEAN, CORRUPT, ANSWERS)
    assert list(pairs.corrupt.task.words(pairs.corrupt.tokens[2, :3])) == ["Cy", "to", None]
    every = gs.patch(model, pairs, model.senders(), "logits", attention=True)
    np.testing.assert_allclose(every["patched_logit_diff"], every["corrupt_logit_diff"], atol=1e-9)
    none = gs.patch(model, model.pairs(CLEAN, CLEAN, ANSWERS), "L0", "L1.k")
    assert none["patched_logit_diff"].equals(none["clean_logit_diff"])
    alone = gs.patch(model, model.pairs(CLEAN[2], CORRUPT[2], ANSWERS[2]), "L0", "L1.k")
    assert alone["clean_logit_diff"][0] == pytest.approx(every["clean_logit_diff"][2], abs=1e-9)


def test_direct_effects_are_those_of_patches(reference):
    model = tiny()
    for subject, pairs in (
        (model, model.pairs(CLEAN, CORRUPT, ANSWERS)),
        (model, model.task.sample(2).edit("target.register")),
        (reference, reference.task.sample(2).edit("target.register")),
    ):
        table = gs.rank_heads(subject, pairs)
        assert table["value"].is_monotonic_decreasing
        for head in table.index[[0, 1, -1]]:
            rows = gs.patch(subject, pairs, head, "logits")
            lost = rows["clean_logit_diff"] - rows["patched_logit_diff"]
            lost *= np.where(rows["clean_answer"] == "diff", -1, 1)
            assert table["value"][head] == pytest.approx(lost.mean(), abs=1e-4)


def test_answers_that_start_alike_are_read_where_they_part():
    task, network = gs.SIR2(symbols=3, trials=6), random_network().eval()
    controls = {word: word for word in task.fields["control"]}
    spelling = controls | {f"Sym{n}": SPLIT[f"Sym{n}"] for n in range(3)}
    model, trials = tiny(network, spelling, task=task), task.sample(3, seed=1)
    readout = run_jobs(model, [Job(trials)])[0]
    lead, ends = (
        model.tokenizer.convert_tokens_to_ids(x) for x in (["S", "##y"], ["##m0", "##m1", "##m2"])
    )
    ids = torch.cat([whole_text(model, trials, -1)[0], torch.tensor([lead])], 1)
    theirs = network(ids).logits[0, -1, ends].detach()
    np.testing.assert_allclose(readout.logits[-1, task.answer_ids], theirs, atol=1e-9)


def test_a_live_model_is_left_as_it_was():
    network = random_network()
    before, state = {k: v.clone() for k, v in network.state_dict().items()}, torch.get_rng_state()
    model = tiny(network)
    gs.audit(model, count=2)
    gs.patch(model, model.pairs(CLEAN, CORRUPT, ANSWERS), "embed", ["L0.k", "logits"])
    assert all(
        m.training and not m._forward_hooks | m._forward_pre_hooks for m in network.modules()
    )
    assert all(torch.equal(tensor, before[name]) for name, tensor in network.state_dict().items())
    assert torch.equal(state, torch.get_rng_state())


def test_half_precision_runs_in_float32():
    network = random_network(initializer_range=0.1).bfloat16()
    network.config._attn_implementation = "flash_attention_2"
    before = list(map(id, network.parameters()))
    assert {weight.dtype for weight in tiny(network).weights.values()} == {torch.float32}
    assert list(map(id, network.parameters())) == before
    assert network.config._attn_implementation == "flash_attention_2"


def test_words_of_unequal_length_are_refused_until_they_are_respelt():
    spelling = UNEVEN | {"ignore": "ig ##no ##re", "skip": "sk ##ip"}
    model = tiny(spelling=spelling)
    pairs = model.task.sample(20).edit("stored.instruction", to="ignore")
    with pytest.raises(gs.GatescopeError, match=r"'ignore' takes 3 .* in its place 2.*--word"):
        gs.patch(model, pairs, "L0", "L1.k", "stored")
    model = tiny(spelling=spelling, words={"ignore": "skip"}, shots=3)
    assert "skip" in model.prompt
    assert len(gs.patch(model, pairs, "L0", "L1.k", "stored")) == len(pairs)


@pytest.mark.parametrize(
    ("text", "places"), [(",", [3]), (".", [6]), (". Cy", [6, 7]), ("Bob,", [2, 3]), ("Cy", [7])]
)
def test_a_role_may_begin_or_end_with_punctuation(text, places):
    prompt = "Cy . Bob, met Ann. Cy"
    pairs = tiny().pairs(prompt, prompt, ANSWERS[0], {"mark": text})
    assert pairs.clean.positions("mark").tolist() == [places]


def test_a_mistral_with_layer_types(tmp_path):
    network, config = random_network("mistral").float(), tmp_path / "config.json"
    name = saved(tmp_path, network, tokenizer_of(UNEVEN))
    kinds = {"layer_types": ["sliding_attention", "full_attention", "full_attention"]}
    config.write_text(json.dumps(json.loads(config.read_text()) | kinds))
    models = tiny(name), tiny(network)
    assert models[0].architecture.context == 200
    pd.testing.assert_frame_equal(*(gs.rank_heads(model, count=2) for model in models))


def test_hidden_answers_run_with_an_instruction():
    model = tiny(spelling=UNEVEN | {"?": "?"}, task={"trials": 3, "hide_answers": True})
    assert gs.audit(model, count=2)["n"]["accuracy"] == 6


def test_the_audit_ranks_heads_as_rank_heads_does_at_any_count(monkeypatch):
    monkeypatch.setattr("gatescope.analysis.gating.audit.learnt_accuracy", lambda _: 0)
    monkeypatch.setattr("gatescope.language.LanguageModel.audited_sequences", 2)
    model = tiny()
    found = pd.DataFrame(gs.audit(model, count=6, top_heads=1).attrs["heads"]).set_index("head")
    pd.testing.assert_frame_equal(found, gs.rank_heads(model, count=6).loc[found.index])


def test_a_language_model_is_prompted_for_any_task(disguised):
    model, task = gs.language_model(disguised, shots=1), gs.ReferenceBack(registers=1, trials=3)
    moved = model.on(task)
    assert moved.prompt == gs.language_model(disguised, shots=1, task=task).prompt != model.prompt
    assert moved.trained_on is None
    with pytest.raises(gs.GatescopeError, match="give --trials 4"):
        gs.predict(moved, "store Reg0 Sym0 same " * 5)
