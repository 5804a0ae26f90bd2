"""Models go to and from the real TransformerLens."""

import json
import re
import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import safetensors.torch
import torch
from lens_models import NATIVE, assert_agree, native, write
from places import ROOT
from plain import assert_same_tensors, random_model
from transformer_lens.model_bridge import TransformerBridge

import gatescope as gs

PAGE = ROOT / "docs/guides/transformer-lens.md"
TOKENS = torch.tensor(gs.ReferenceBack().sample(20, seed=1).tokens).long()


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


def test_the_exported_files_load_in_transformer_lens_and_come_back(reference, command, tmp_path):
    files = json.loads(command("export", "reference", "--out", tmp_path / "lens", "--json").out)
    config = json.loads(Path(files["config"]).read_text())
    bridge = TransformerBridge.boot_native(config, device="cpu")
    bridge.load_state_dict(safetensors.torch.load_file(files["tensors"]))
    assert_agree(reference.run(TOKENS).logits, bridge(TOKENS))
    back = json.loads(command("import", files["out"], "--out", tmp_path / "back", "--json").out)
    assert back["model"] == reference.architecture.describe()
    assert_same_tensors(reference, gs.load(back["out"]))


@pytest.mark.parametrize("layers", [1, 3])
def test_a_live_round_trip_keeps_everything_and_shares_nothing(layers):
    task = gs.FlipFlop(trials=8)
    model = random_model(task, biases=True, layers=layers, heads=3, d_head=7, init_scale=1.0)
    model, state = replace(model.to(torch.float32), data_seed=7), torch.get_rng_state()
    bridge, tokens = gs.to_lens(model), torch.tensor(task.sample(5).tokens).long()
    assert_agree(model.run(tokens).logits, bridge(tokens))
    back = gs.from_lens(bridge)
    assert (back.task, back.architecture, back.data_seed) == (task, model.architecture, 7)
    for tensor in bridge.state_dict().values():
        tensor.zero_()
    assert_same_tensors(model, back)
    assert model.weights["embed.W_E"].all()
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "settings", [{}, {"attn_scale": 7.0}, {"n_key_value_heads": 2}, {"n_ctx": 47}], ids=str
)
def test_a_model_that_transformer_lens_made(settings, tmp_path):
    bridge = native(**settings)
    folder = write(tmp_path, bridge.cfg.to_dict(), bridge.state_dict())
    for source in bridge, folder, folder / "model.safetensors":
        model = gs.from_lens(source, out=tmp_path / "made/model")
        assert_agree(model.run(TOKENS).logits[:, :47], bridge(TOKENS[:, :47]))
        assert_same_tensors(model, gs.load(tmp_path / "made/model"))
        (tmp_path / "made/model").unlink()


@pytest.mark.parametrize("setting", [{"alibi": True}, {"residual": False}, {"uses_rms_norm": True}])
def test_an_unknown_key_is_refused_and_the_advice_imports_the_model(setting, tmp_path):
    bridge, out = native(), tmp_path / "mine"
    config = bridge.cfg.to_dict() | {"unset": None, "trust_remote_code": True}
    with pytest.raises(gs.GatescopeError, match=f"the config sets {min(setting)}, which gatescope"):
        gs.from_lens(write(tmp_path, config | setting, bridge.state_dict()), out=out)
    assert not out.exists()
    for source in write(tmp_path, config, bridge.state_dict()), bridge:
        assert_agree(gs.from_lens(source).run(TOKENS).logits, bridge(TOKENS))


def test_constructed_models_pass_the_check_of_the_logits():
    model = gs.constructed("gating")  # its scores are in the thousands, and round coarsely
    assert_same_tensors(gs.from_lens(gs.to_lens(model)), model)


def test_another_order_of_tokens_and_a_longer_context(command, tmp_path):
    bridge, task = native(d_vocab=10), gs.ReferenceBack(symbols=4, trials=5)
    write(tmp_path, bridge.cfg.to_dict(), bridge.state_dict())
    order = ",".join(task.vocabulary[::-1]).replace("diff", "DIFFERENT")
    options = "--symbols", 4, "--trials", 5, "--vocabulary", order
    with pytest.warns(gs.GatescopeWarning, match="uses the first 28"):
        assert command("import", tmp_path, "--out", tmp_path / "mine", *options).code == 0
    tokens = torch.tensor(task.sample(5).tokens).long()
    assert_agree(gs.load(tmp_path / "mine").run(tokens).logits, bridge(9 - tokens).flip(-1))


def test_the_tensor_names_of_earlier_versions(tmp_path):
    model = random_model(gs.ReferenceBack(), biases=True, heads=4, d_model=12, d_head=5)
    model = model.to(torch.float32)
    buffers = {"blocks.0.attn.mask": torch.ones(48, 48), "blocks.0.attn.IGNORE": torch.tensor(-1e5)}
    assert_same_tensors(model, gs.from_lens(write(tmp_path, NATIVE, model.weights | buffers)))


def test_shared_keys_and_values_under_their_earlier_names(tmp_path):
    bridge = native(n_key_value_heads=2)
    model, state = gs.from_lens(bridge), {}
    for name, tensor in model.weights.items():
        block, _, kind = name.rpartition(".")
        shared = kind in ("W_K", "W_V", "b_K", "b_V")
        state |= {f"{block}._{kind}": tensor[::2].clone()} if shared else {name: tensor}
    classic = gs.from_lens(write(tmp_path, NATIVE | {"n_key_value_heads": 2}, state))
    assert_agree(classic.run(TOKENS).logits, bridge(TOKENS))


def through_hooks(bridge, pairs, sender, receiver, at):
    clean, corrupt = (
        torch.tensor(x.tokens[x.sequence]).long() for x in (pairs.clean, pairs.corrupt)
    )

    def output(tokens):
        cache = bridge.run_with_cache(tokens)[1]
        if sender == "embed":
            return cache["hook_embed"] + cache["hook_pos_embed"]
        if "H" not in sender:
            return cache[f"blocks.{sender[1]}.hook_attn_out"]
        layer, head = int(sender[1]), int(sender[3])
        return cache[f"blocks.{layer}.attn.hook_z"][:, :, head] @ bridge.W_O[layer, head]

    gain = (output(corrupt) - output(clean)) * torch.tensor(pairs.clean.where(at))[..., None]
    if receiver == "logits":
        name = "unembed.hook_in"
    elif "H" not in receiver:
        name = f"blocks.{receiver[1]}.attn.{receiver[-1]}.hook_in"
    else:
        layer, head, side = int(receiver[1]), int(receiver[3]), receiver[-1]
        weight = getattr(bridge, f"W_{side.upper()}")[layer]
        name = f"blocks.{layer}.attn.hook_{side}"
        gain = torch.einsum("bpd,hde->bphe", gain, weight)
        gain *= (torch.arange(len(weight)) == head)[:, None]
    logits = bridge.run_with_hooks(clean, fwd_hooks=[(name, lambda x, hook: x + gain)])
    same, diff = logits[range(len(clean)), pairs.clean.query][:, -2:].T
    return same - diff


@pytest.mark.parametrize(
    ("edit", "sender", "receiver", "at"),
    [
        ("stored.instruction", "L0", "L1.k", "stored"),
        ("stored.register", "L0H1", "L1H0.k", "stored"),
        ("target.register", "L0", "L1.q", "target.symbol"),
        ("stored.symbol", "embed", "L1H1.v", "stored"),
        ("target.register", "embed", "L0.k", "target"),
        ("stored.symbol", "L1H0", "logits", "target.symbol"),
    ],
)
def test_our_patches_equal_those_through_its_hooks(reference, edit, sender, receiver, at):
    imported, effects = native(), []
    for model, bridge in (reference, gs.to_lens(reference)), (gs.from_lens(imported), imported):
        pairs = model.task.sample(4, seed=1).edit(edit)
        ours = gs.patch(model, pairs, sender, receiver, at)
        assert_agree(ours["patched_logit_diff"], through_hooks(bridge, pairs, sender, receiver, at))
        effects.append((ours["patched_logit_diff"] - ours["clean_logit_diff"]).abs().max())
    assert min(effects) > 1e-3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"attn_only": False, "gated_mlp": True, "normalization_type": "RMS"}, "'RMS'.*; gated"),
        ({"final_rms": True}, "a final RMS norm"),
        ({"positional_embedding_type": "shortformer"}, "'shortformer'"),
        ({"attention_dir": "bidirectional"}, "attention to later tokens"),
        ({"attn_scores_soft_cap": 5.0}, "capped attention"),
        ({"output_logits_soft_cap": 5.0}, "capped logits"),
        ({"use_attn_scale": False}, "unscaled attention"),
        ({"d_vocab_out": 2}, "d_vocab_out is 2"),
        ({"d_vocab": 10}, "has 10 tokens .* has 9"),
        ({"n_ctx": 40}, "has 40 positions .* needs 48"),
    ],
)
def test_what_cannot_be_represented_is_refused_by_name(settings, message, tmp_path):
    bridge = native(**settings)
    for source in bridge, write(tmp_path, bridge.cfg.to_dict(), bridge.state_dict()):
        with pytest.raises(gs.GatescopeError, match=message):
            gs.from_lens(source)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_bridge_that_computes_something_else_is_refused(dtype):
    bridge = native().to(dtype)
    before = list(bridge.parameters())
    gs.from_lens(bridge)
    assert list(map(id, bridge.parameters())) == list(map(id, before))
    bridge.add_hook("blocks.0.hook_attn_out", lambda x, hook: 1.02 * x)
    with pytest.raises(gs.GatescopeError, match="remove its hooks"):
        gs.from_lens(bridge)


@pytest.mark.parametrize(
    ("config", "tensors", "message"),
    [
        ({}, {"blocks.1.attn.k.weight": None}, "blocks.1.attn.k.weight is missing"),
        ({}, {"ln_final.weight": torch.ones(32)}, "ln_final.weight is no part"),
        ({}, {"blocks.2.attn.mask": torch.ones(48, 48)}, "blocks.2.attn.mask is no part"),
        ({}, {"unembed.bias": torch.ones(3)}, "unembed.bias has shape (3,)"),
        ({}, {"unembed.bias": torch.ones(9) / 0}, "not finite"),
        ({}, {"unembed.bias": torch.ones(9).int()}, "not floating point"),
        ({"n_layers": "two"}, {}, "n_layers must be a whole number"),
        ({"attn_scale": 1e-40}, {}, "attn_scale, 1e-40, makes the queries too large"),
        ({"attn_scale": float("nan")}, {}, "attn_scale must be a number"),
        ({"attn_scale": 10**400}, {}, "attn_scale must be a number"),
        ({"attn_scale": "big"}, {}, "attn_scale must be a number"),
        ({"gatescope": {"format": "gatescope-lens/2"}}, {}, "upgrade"),
        ({"gatescope": {"format": "gatescope-lens/1"}}, {}, "is damaged"),
    ],
)
def test_damaged_files(config, tensors, message, command, tmp_path):
    gs.to_lens("reference", tmp_path)
    state = safetensors.torch.load((tmp_path / "model.safetensors").read_bytes()) | tensors
    config = json.loads((tmp_path / "config.json").read_text()) | config
    write(tmp_path, config, {name: each for name, each in state.items() if each is not None})
    done = command("import", tmp_path, "--out", tmp_path / "mine")
    assert done.code == 2
    assert message in done.err
    assert not (tmp_path / "mine").exists()


def test_bfloat16_files_are_read_without_the_reader_that_spoils_a_ctrl_c(tmp_path, monkeypatch):
    state = {name: each.bfloat16() for name, each in native().state_dict().items()}
    write(tmp_path, NATIVE, state)
    monkeypatch.delattr(safetensors.torch, "safe_open")
    assert gs.from_lens(tmp_path).weights["embed.W_E"].equal(state["embed.weight"].float())


@dataclass(frozen=True)
class Inverted(gs.ReferenceBack):
    def step(self, state, trial):
        state, outcome = super().step(state, trial)
        return state, outcome._replace(answer={"same": "diff", "diff": "same"}.get(outcome.answer))


def test_an_export_remembers_the_rules_of_a_task_of_one_s_own(tmp_path):
    gs.to_lens(random_model(Inverted()), tmp_path)
    assert gs.from_lens(tmp_path, Inverted()).task == Inverted()
    for other in None, gs.ReferenceBack():
        with pytest.raises(gs.GatescopeError, match="has other rules"):
            gs.from_lens(tmp_path, other)


def test_nothing_is_overwritten_or_unpickled(reference, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gs.save(reference, "run/model.safetensors")
    torch.save(reference.weights, "weights.pt")
    for _ in range(2):
        assert command("export", "reference", "--out", "lens").code == 0
    Path("lens/model.safetensors").unlink()  # as if interrupted
    assert command("export", "reference", "--out", "lens").code == 0
    Path("hub").mkdir()
    write(Path("hub"), {"model_type": "gpt2"}, {})
    for line, message in {
        "export reference --out run": "is not from an export",
        "export replica --out lens": "a model with other weights",
        "export reference --out hub": "is not from an export",
        "export reference --out weights.pt": "cannot write",
        "import lens --out lens/model.safetensors": "would be lost",
        "import lens --out run": "run exists",
        "import lens --out x --vocabulary store,ignore": "each of the task's tokens once",
        "import lens --out x --task sir-2": "its task is reference-back",
        "import weights.pt --out x": "never unpickles",
        "import run --out x": "has no config.json",
        "import hub --out x": "open it as hf:hub",
        "import absent --out x": "absent is missing",
    }.items():
        done = command(*line.split())
        assert (done.code, message in done.err) == (2, True), (line, done.err)
    assert_same_tensors(reference, gs.load("run/model.safetensors"))


def test_files_need_no_extra_and_the_rest_names_it(reference, command, tmp_path, monkeypatch):
    for module in "transformer_lens.model_bridge", "transformers":
        monkeypatch.setitem(sys.modules, module, None)
    assert_same_tensors(reference, gs.from_lens(gs.to_lens(reference, tmp_path)))
    with pytest.raises(gs.GatescopeError, match=r"pip install 'gatescope\[lens\]'"):
        gs.to_lens(reference)
    assert "pip install 'gatescope[lens]'" in command("audit", f"hf:{tmp_path}").err


def test_the_page_runs(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks, names = re.findall(r"```(sh|python)\n(.*?)```", PAGE.read_text(), re.DOTALL), {}
    for language, block in blocks:
        if language == "python":
            exec(block, names)
        else:
            for line in block.splitlines():
                assert command(*shlex.split(line, comments=True)[1:]).code == 0, line
    assert gs.load("theirs.safetensors").task == gs.ReferenceBack(symbols=4)
