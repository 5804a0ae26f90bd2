"""What a language model's user can get wrong."""

import json

import pytest
import safetensors.torch
import torch
import transformers
from language_models import (
    ANSWERS,
    CLEAN,
    CORRUPT,
    SPLIT,
    UNEVEN,
    random_network,
    saved,
    tiny,
    tokenizer_of,
)
from torch.nn.utils import prune

import gatescope as gs
from gatescope.language.prompts import _is_spaced


def with_a_hook():
    network = random_network()
    network.transformer.h[0].mlp.register_forward_hook(lambda module, inputs, output: 2 * output)
    return network


def with_a_half_precision_hook():
    network, direction = random_network().bfloat16(), torch.ones(1).bfloat16()
    network.lm_head.register_forward_hook(lambda _, __, output: output[..., :1] @ direction)
    return network


DYNAMIC = {"rope_type": "dynamic", "factor": 2.0}
MISTAKES = {
    "family 'gptj'": lambda m: tiny(random_network("gptj", rotary_dim=2)),
    "dynamic rotary": lambda m: tiny(random_network("llama", rope_scaling=DYNAMIC)),
    "remove its hooks": lambda m: tiny(with_a_hook()),
    "cannot be checked in float32": lambda m: tiny(with_a_half_precision_hook()),
    "predicts no tokens": lambda m: tiny(random_network().transformer),
    "needs its Hugging Face tokenizer": lambda m: gs.language_model(random_network()),
    "not int": lambda m: gs.language_model(3),
    "is 256: use fewer shots": lambda m: gs.audit(tiny(shots=9), count=1),
    "cannot spell ' Sym3'": lambda m: gs.audit(tiny(task={"symbols": 4}), count=1),
    "cannot tell the answers": lambda m: gs.audit(tiny(words={"diff": "same met"}), count=1),
    "did you mean 'store'": lambda m: tiny(words={"stor": "keep"}),
    "spell two tokens alike": lambda m: tiny(words={"same": "diff"}),
    "has 2 tokens and the corrupt one 3": lambda m: m.pairs("Cy met", "McCoy met", ANSWERS[0]),
    "corrupt must be a list of 3": lambda m: m.pairs(CLEAN, CORRUPT[:2], ANSWERS),
    "two texts for each pair": lambda m: m.pairs(CLEAN, CORRUPT, [" Ann"] * 3),
    "start with the same token": lambda m: m.pairs("Cy met", "Cy to", (" Mc", " McCoy")),
    "joins 'Bob'": lambda m: m.pairs("Cy met", "Cy to", ("Bob", "Ann")),
    "does not occur": lambda m: m.pairs("Cy met", "Cy to", ANSWERS[0], {"who": "Ann"}),
    "unknown role": lambda m: gs.patch(m, m.pairs(CLEAN, CORRUPT, ANSWERS), "L0", "L1.k", "stored"),
    "does not come before": lambda m: gs.patch(m, m.pairs(CLEAN, CORRUPT, ANSWERS), "MLP1", "L1.k"),
    "another tokenizer's": lambda m: gs.rank_heads(
        tiny(spelling=SPLIT | {"": "x y"}), m.pairs(CLEAN, CORRUPT, ANSWERS)
    ),
    "not train or save": lambda m: gs.save(m, "never-written"),
    "cannot hold a model of the kind 'language model'": gs.to_lens,
    "a whole run of 20,000": lambda m: m.run(torch.tensor(m.task.sample(20_000).tokens)),
    "unknown receiver 'L9.k'": lambda m: m.run(torch.zeros(1, 4).long(), {"L9.k": 0}),
    "unknown sender 'MLP9'": lambda m: m.run(torch.zeros(1, 4).long(), record=["MLP9"]),
    "unknown head 'L9H0'": lambda m: m.gated_by(("L9H0",)),
    "not for a language model": gs.generalise,
    "index 6 is past the prompts of pair 2, which end at 1": lambda m: gs.patch(
        m, m.pairs(CLEAN, CORRUPT, ANSWERS), "L0", "L1.v", ["6,0"]
    ),
    "hides its answers": lambda m: tiny(task={"hide_answers": True}, instruction=None),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(message):
    with pytest.raises(gs.GatescopeError, match=message):
        MISTAKES[message](tiny())


def test_folders_that_cannot_be_trusted_or_read(command, tmp_path):
    def refusal(*options):
        done = command("audit", name, *options)
        assert (done.code, done.out) == (2, "")
        return done.err.splitlines()[-1]

    name, weights = f"hf:{tmp_path}", tmp_path / "model.safetensors"
    assert "no config.json" in refusal()
    saved(tmp_path, random_network().float(), tokenizer_of(UNEVEN))
    assert "write --word OLD=NEW" in refusal("--word", "store")
    assert "shots must be" in refusal("--shots", -1)
    state = {key: tensor.clone() for key, tensor in safetensors.torch.load_file(weights).items()}
    bias = state.pop("transformer.ln_f.bias")
    safetensors.torch.save_file(state, weights)
    assert "lacks the tensor transformer.ln_f.bias" in refusal()
    safetensors.torch.save_file(state | {"transformer.ln_f.bias": bias / 0}, weights)
    assert "not finite" in refusal()
    weights.write_bytes(b"junk")
    assert "cannot open" in refusal()
    weights.unlink()
    torch.save(state, tmp_path / "pytorch_model.bin")
    assert "model.safetensors" in refusal()
    for config, message in (
        ({"model_type": "gpt2", "n_embd": 12_288, "n_head": 96, "n_layer": 96}, "the limit is"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "code.Own"}}, "family 'own'"),
    ):
        (tmp_path / "config.json").write_text(json.dumps(config))
        assert message in refusal()
    for option in "--shots", "--top-heads":
        assert "for a language model" in command("audit", "reference", option, 1).err


def test_the_hub_is_not_asked_to_convert_bin_weights(tmp_path, monkeypatch):
    """A folder stands in for the hub. The conversion would start in `from_pretrained`."""
    name = saved(tmp_path, random_network().float(), tokenizer_of(UNEVEN))
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    asked = []
    monkeypatch.setattr(
        transformers.AutoModelForCausalLM, "from_pretrained", lambda *a, **_: asked.append(a)
    )
    with pytest.raises(gs.GatescopeError, match=r"never unpickles \.bin weights"):
        gs.load(name)
    assert not asked


def test_sharded_safetensors_are_read(tmp_path):
    random_network().float().save_pretrained(tmp_path, max_shard_size="20KB")
    assert not (tmp_path / "model.safetensors").exists()
    assert gs.language_model(tmp_path, tokenizer_of(UNEVEN)).architecture.layers == 3


@pytest.mark.parametrize("lifted", [slice(None), slice(-1)], ids=["all", "all but one"])
@torch.no_grad()
def test_large_logits_hide_no_hook(lifted):
    """As in Pythia, whose logits are near 1,000, but for those of tokens that never occur."""
    network = random_network(tie_word_embeddings=False).float()
    network.transformer.ln_f.weight[0], network.transformer.ln_f.bias[0] = 0, 1
    network.lm_head.weight[lifted, 0] = 1000
    tiny(network)
    network.transformer.h[2].mlp.register_forward_hook(lambda _, __, output: 1.05 * output)
    with pytest.raises(gs.GatescopeError, match="remove its hooks"):
        tiny(network)


def test_a_layer_s_name_stands_for_its_heads():
    model = tiny()
    tokens = torch.tensor(model.task.sample(2).tokens).long()
    change = model.run(tokens, record=["L0"]).sent["L0"].flip(0)
    by_heads = model.run(tokens, {f"L1H{head}.k": change for head in range(4)}).logits
    assert model.run(tokens, {"L1.k": change}).logits.equal(by_heads)
    assert not model.run(tokens).logits.equal(by_heads)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_hides_no_adapter(dtype):
    network = random_network("llama", initializer_range=0.2).to(dtype)
    tiny(network)
    values = network.model.layers[0].self_attn.v_proj
    values.adapter = torch.nn.Linear(16, 8, bias=False, dtype=dtype)
    values.adapter.weight.data = 0.05 * values.weight.data.flip(0)
    values.register_forward_hook(lambda module, inputs, output: output + module.adapter(*inputs))
    with pytest.raises(gs.GatescopeError, match="merge its adapters"):
        tiny(network)
    assert {weight.dtype for weight in network.parameters()} == {dtype}


def test_weights_that_the_config_leaves_out_are_refused_and_old_buffers_are_not(tmp_path):
    name = saved(tmp_path, random_network().float(), tokenizer_of(UNEVEN))
    weights, config = tmp_path / "model.safetensors", tmp_path / "config.json"
    buffers = {f"transformer.h.0.attn.{key}": torch.ones(1) for key in ("bias", "masked_bias")}
    safetensors.torch.save_file(safetensors.torch.load(weights.read_bytes()) | buffers, weights)
    assert gs.load(name).architecture.layers == 3
    config.write_text(json.dumps(json.loads(config.read_text()) | {"n_layer": 2}))
    with pytest.raises(gs.GatescopeError, match=r"h\.2\..* no part of its config's model"):
        gs.load(name)


def test_tokens_that_the_model_lacks_are_refused_where_they_are_used():
    coy = tokenizer_of(UNEVEN).convert_tokens_to_ids("##Coy")
    model = tiny(random_network(vocab_size=coy))
    assert len(gs.rank_heads(model, model.pairs("Cy met", "Cy to", (" Ann", " Bob")))) == 12
    for use in (
        lambda: gs.audit(model, count=1),
        lambda: gs.rank_heads(model, model.pairs("Cy met to", "McCoy met", (" Ann", " Bob"))),
        lambda: gs.rank_heads(model, model.pairs("Cy met", "Cy to", (" Ann", " ."))),
    ):
        with pytest.raises(gs.GatescopeError, match=f"has {coy} tokens: use the model's own"):
            use()


def test_a_second_start_token_is_refused_and_either_remedy_gives_the_same():
    def patch(model, start):
        pairs = model.pairs(f"{start}Cy met", f"{start}Cy to", ANSWERS[0])
        return gs.patch(model, pairs, "L0", "L1.k")["patched_logit_diff"].item()

    with pytest.raises(gs.GatescopeError, match="start_token=False"):
        patch(tiny(), "<s> ")
    with pytest.raises(gs.GatescopeError, match="start_token=False"):
        gs.audit(tiny(instruction="<s> Ann met"), count=1)
    assert patch(tiny(start_token=False), "<s> ") == pytest.approx(patch(tiny(), ""))


def test_an_answer_without_its_space_is_refused_unless_it_ends_the_word():
    model, given = tiny(), ("Cy met Mc", "Cy to Mc", ("Coy", " Bob"))
    with pytest.raises(gs.GatescopeError, match=r"start it with a space.*within_word=True"):
        model.pairs(*given)
    assert list(map(_is_spaced, "a\ud55c\u4e2d.")) == [True, True, False, False]
    pieces = model.pairs(*given, within_word=True).clean.choice_pieces[0].tolist()
    assert model.tokenizer.convert_ids_to_tokens(pieces) == ["##Coy", "Bob"]


def test_a_hook_that_acts_only_on_long_prompts_is_refused():
    def late(module, given, output):
        return output * (torch.arange(output.shape[1]) < 20)[:, None]

    network = random_network()
    hook = network.transformer.h[0].mlp.register_forward_hook(late)
    with hook, pytest.raises(gs.GatescopeError, match=r"transformer\.h\.0\.mlp has a hook"):
        tiny(network)
    network(torch.zeros(1, 2).long(), output_hidden_states=True)  # this leaves transformers' own
    assert tiny(network).architecture.layers == 3


def test_pruning_that_is_out_of_date_is_refused_until_it_is_made_permanent():
    layer = (network := random_network()).transformer.h[0].mlp.c_fc
    prune.l1_unstructured(layer, "weight", 0.5)
    layer.weight_orig.data.neg_()
    with pytest.raises(gs.GatescopeError, match=r"prune\.remove"):
        tiny(network)
    prune.remove(layer, "weight")
    assert (tiny(network).weights["0.in.weight"] == 0).double().mean() == 0.5
