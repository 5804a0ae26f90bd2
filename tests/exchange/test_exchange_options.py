"""Ordinary Transformers go to and from TransformerLens, and patch as its hooks do."""

import json
from dataclasses import dataclass
from itertools import product

import pytest
import safetensors.torch
import torch
from lens_models import assert_agree, native, write
from options import ALL, OPTIONS, TASK, shaken
from places import ROOT
from plain import assert_same_tensors
from transformer_lens.model_bridge import TransformerBridge

import gatescope as gs

pytestmark = pytest.mark.filterwarnings(
    "error::gatescope.GatescopeWarning", "ignore:this model has a start token"
)

TOKENS = torch.tensor(TASK.sample(5, seed=1).tokens).long()
SIZES = {"n_ctx": TASK.context, "n_heads": 2, "d_head": 6, "d_mlp": 7}
ORDINARY = SIZES | {"normalization_type": "LN", "attn_only": False}
ROTARY = {"positional_embedding_type": "rotary"}
STARTED = {"d_vocab": 10, "n_ctx": TASK.context + 1}


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


def started(tokens, start_id):
    return tokens if start_id is None else torch.nn.functional.pad(tokens, (1, 0), value=start_id)


def start_of(model):
    return 9 if model.architecture.start_token else None


def assert_same_logits(model, bridge):
    theirs = bridge(started(TOKENS, start_of(model)))[:, -TASK.context :]
    assert_agree(model.run(TOKENS).logits, theirs)


def combinations():
    for norm, d_mlp, bias, start, positions in product(
        (False, True), (0, 7), (False, True), (False, True), ("sinusoidal", "rotary", "none")
    ):
        settings = {"layer_norm": norm, "d_mlp": d_mlp, "attention_bias": bias}
        settings |= {"start_token": start, "positions": positions}
        yield pytest.param(settings, marks=pytest.mark.full)


@pytest.mark.parametrize("settings", [*OPTIONS.values(), ALL, *combinations()], ids=str)
def test_a_round_trip_gives_the_same_logits_and_weights(settings, tmp_path):
    model = shaken(**settings)
    gs.to_lens(model, tmp_path)
    loaded = TransformerBridge.boot_native(json.loads((tmp_path / "config.json").read_text()))
    loaded.load_state_dict(safetensors.torch.load_file(tmp_path / "model.safetensors"))
    assert_same_logits(model, loaded)
    for source in tmp_path, gs.to_lens(model):
        back = gs.from_lens(source)
        assert back.architecture == model.architecture
        assert_same_tensors(model, back)


@pytest.mark.parametrize(
    "settings",
    [
        {"attn_only": True},
        {"normalization_type": "LNPre", "act_fn": "gelu", "d_mlp": None},
        {"normalization_type": None, "act_fn": "swish"},
        ROTARY | {"n_key_value_heads": 1, "attn_scale": 7.0, "n_ctx": 99},
        ROTARY | {"rotary_adjacent_pairs": True, "rotary_dim": 6, "act_fn": "gelu_new"},
    ],
    ids=str,
)
def test_a_model_that_transformer_lens_made(settings, tmp_path):
    bridge = native(**ORDINARY | settings)
    write(tmp_path, bridge.cfg.to_dict(), bridge.state_dict())
    assert_same_logits(gs.from_lens(bridge, TASK), bridge)
    gs.from_lens(tmp_path, TASK, out=tmp_path / "mine")
    assert_same_logits(model := gs.load(tmp_path / "mine"), bridge)
    assert model.architecture.attention_bias


@pytest.mark.filterwarnings("ignore::UserWarning:transformer_lens")
def test_a_model_whose_norms_transformer_lens_has_folded(tmp_path):
    bridge = native(**ORDINARY)
    before = bridge.state_dict()["blocks.0.attn.q.weight"].clone()
    bridge.process_weights()
    assert not before.equal(bridge.state_dict()["blocks.0.attn.q.weight"])
    state = {name: each.contiguous() for name, each in bridge.state_dict().items()}
    for source in bridge, write(tmp_path, bridge.cfg.to_dict(), state):
        assert_same_logits(gs.from_lens(source, TASK), bridge)


def test_biases_alone_leave_a_model_on_the_fast_paths():
    model = gs.from_lens(native())
    assert model.unlike_plain() is None and "blocks.0.attn.b_Q" in model.weights


@pytest.mark.parametrize("name", ["halves", "adjacent"])
def test_files_of_the_real_hooked_transformer(name):
    folder = ROOT / "tests/exchange/hooked_transformer" / name
    run = safetensors.torch.load_file(folder / "run.safetensors")
    model = gs.from_lens(folder, TASK, start_id=0)
    assert_agree(model.run(run["ids"][:, 1:] - 1).logits, run["logits"][:, 1:, 1:])


@pytest.mark.parametrize(("start_id", "settings"), [(0, ORDINARY), (4, ROTARY), (9, {})])
def test_a_start_token_anywhere_in_the_vocabulary(start_id, settings, command, tmp_path):
    bridge = native(**SIZES | settings | STARTED)
    write(tmp_path, bridge.cfg.to_dict(), bridge.state_dict())
    words = list(TASK.vocabulary[::-1])
    named = [*words[:start_id], "BOS", *words[start_id:]]
    ids = torch.tensor([named.index(token) for token in TASK.vocabulary])
    theirs = bridge(started(ids[TOKENS], start_id))[:, 1:, ids]
    live = gs.from_lens(bridge, TASK, vocabulary=words, start_id=start_id)
    options = "--trials", 3, "--start-id", start_id, "--vocabulary", ",".join(named)
    assert command("import", tmp_path, "--out", tmp_path / "mine", *options).code == 0
    for model in live, gs.load(tmp_path / "mine"):
        assert_agree(model.run(TOKENS).logits, theirs)


@pytest.mark.parametrize(
    ("settings", "given", "message"),
    [
        ({}, {}, "give its id as --start-id"),
        ({}, {"start_id": 10}, "start_id must be a whole number from 0 to 9"),
        ({}, {"start_id": True}, "start_id must be a whole number"),
        ({}, {"start_id": 0, "vocabulary": [*TASK.vocabulary, "BOS"]}, "start token as number 0"),
        ({"d_vocab": 9}, {"start_id": 0}, "has 9 tokens .* has 9 beside the start token"),
        ({"d_vocab_out": 9}, {"start_id": 0}, "d_vocab_out is 9"),
        ({"n_ctx": TASK.context - 1}, {"start_id": 0}, "has 19 positions .* needs 21"),
    ],
)
def test_a_start_token_that_does_not_fit(settings, given, message):
    with pytest.raises(gs.GatescopeError, match=message):
        gs.from_lens(native(**STARTED | settings), TASK, **given)


def test_an_export_says_how_to_give_its_start_token(command, tmp_path):
    gs.save(shaken(start_token=True), tmp_path / "mine")
    with pytest.warns(gs.GatescopeWarning, match="put id 9 before every sequence"):
        assert command("export", tmp_path / "mine", "--out", tmp_path / "lens").code == 0
    notes = json.loads((tmp_path / "lens/config.json").read_text())["gatescope"]
    assert notes["vocabulary"][notes["start_id"]] == "<start>"


def test_positions_that_were_trained_after_the_export_are_kept():
    bridge = gs.to_lens(shaken(positions="none"))
    bridge.state_dict()["pos_embed.weight"][3] = 1
    assert_same_logits(model := gs.from_lens(bridge), bridge)
    assert model.architecture.positions == "learned"


@pytest.mark.parametrize(
    ("key", "value"),
    {
        "normalization_type": "RMS",
        "eps": 1e-6,
        "use_normalization_before_and_after": True,
        "architecture": "GPTNeoXForCausalLM",
        "act_fn": "solu_ln",
        "gated_mlp": True,
        "parallel_attn_mlp": True,
        "num_experts": 4,
        "rotary_dim": 4,
        "rotary_base": 500,
        "rotary_scaling_factor": 2.0,
        "rope_scaling": {"type": "linear", "factor": 2},
        "use_NTK_by_parts_rope": True,
        "use_yarn_rope": True,
    }.items(),
)
def test_what_is_near_an_option_is_refused_by_name(key, value, tmp_path):
    for settings in OPTIONS["all"], {}:
        folder = gs.to_lens(shaken(**settings), tmp_path / str(len(settings)))
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {key: value}))
        if settings or key == "normalization_type":
            with pytest.raises(gs.GatescopeError, match=rf"cannot represent .* \({key} is "):
                gs.from_lens(folder)
        else:  # the key means nothing without the option
            assert_same_tensors(gs.from_lens(folder), shaken())


class Hooks:
    """Path patches made of TransformerLens's hooks and arithmetic alone."""

    def __init__(self, bridge, pairs, at, start_id):
        self.bridge, first = bridge, int(start_id is not None)
        self.ids, corrupt = (
            started(torch.tensor(x.tokens[x.sequence]).long(), start_id)
            for x in (pairs.clean, pairs.corrupt)
        )
        self.caches = [bridge.run_with_cache(each)[1] for each in (self.ids, corrupt)]
        self.where = torch.nn.functional.pad(torch.tensor(pairs.clean.where(at)), (first, 0))
        self.query = pairs.clean.query + first

    def output(self, cache, sender):
        if sender == "embed":
            return cache["blocks.0.hook_resid_pre"]
        if sender.startswith("MLP"):
            return cache[f"blocks.{sender[3]}.hook_mlp_out"]
        if "H" not in sender:
            return cache[f"blocks.{sender[1]}.hook_attn_out"]
        layer, head = int(sender[1]), int(sender[3])
        return cache[f"blocks.{layer}.attn.hook_z"][:, :, head] @ self.bridge.W_O[layer, head]

    def patch(self, sender, receiver):
        clean, corrupt = (self.output(cache, sender) for cache in self.caches)

        def add(stream, hook):
            return stream + (corrupt - clean) * self.where[..., None]

        if receiver == "logits":
            return self.run(("ln_final.hook_in", add))
        if receiver.startswith("MLP"):
            return self.run((f"blocks.{receiver[3]}.ln2.hook_in", add))
        # One norm feeds all of a layer's projections. So one run finds what they make of the
        # patched stream, and another gives that to the receiver alone.
        block, kept = f"blocks.{receiver[1]}", []
        name = f"{block}.attn.hook_{receiver[-1]}"
        self.run((f"{block}.ln1.hook_in", add), (name, lambda x, hook: kept.append(x)))
        heads = torch.arange(2) == int(receiver[3]) if "H" in receiver else torch.ones(2).bool()
        return self.run((name, lambda x, hook: torch.where(heads[:, None], kept[0], x)))

    def run(self, *hooks):
        logits = self.bridge.run_with_hooks(self.ids, fwd_hooks=list(hooks))
        same, diff = logits[range(len(logits)), self.query][:, -2:].T
        return same - diff


SOME_PATHS = """
    embed>L0H1.k embed>L0.q embed>L1H0.v embed>logits L0>L1.k L0H1>L1H0.q L0H0>L1.v L1H1>logits
    embed>MLP0.in L0H1>MLP0.in L1H0>MLP1.in MLP0>L1H1.k MLP0>L1.q MLP0>L1.v MLP0>MLP1.in MLP1>logits
"""


@pytest.mark.parametrize("every", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.parametrize("option", OPTIONS)
def test_patches_equal_those_through_its_hooks(option, every):
    model, at = shaken(**OPTIONS[option]), "target"
    trials = TASK.sample(8 if every else 2, seed=1)
    pairs = trials.edit("target.symbol")
    hooks, gaps = Hooks(gs.to_lens(model), pairs, at, start_of(model)), []
    for (sender, early), (receiver, late) in product(
        model.senders().items(), model.receivers().items()
    ):
        if early.depth < late.depth and (every or f"{sender}>{receiver}" in SOME_PATHS.split()):
            ours = gs.patch(model, pairs, sender, receiver, at)
            assert (ours["patched_logit_diff"] - ours["clean_logit_diff"]).abs().max() > 1e-3
            theirs = hooks.patch(sender, receiver).numpy()
            gaps.append((ours["patched_logit_diff"] - theirs).abs().max())
    print(f"{option}: {len(gaps)} paths, largest difference {max(gaps):.1e}")
    assert len(gaps) >= (16 if model.architecture.d_mlp else 8) and max(gaps) < 1e-4


@dataclass(frozen=True)
class OwnStart(gs.Transformer):
    gain: float = 2.0


def test_the_export_of_a_subclass_with_a_setting_of_its_own_is_imported(tmp_path):
    plain = shaken(layer_norm=True)
    model = OwnStart(d_model=10, d_head=6, layer_norm=True).build(TASK, plain.weights)
    assert gs.from_lens(gs.to_lens(model, tmp_path)).architecture == plain.architecture
