"""Tiny Hugging Face models and tokenizers, made on the spot."""

import math

import tokenizers
import torch
import transformers

import gatescope as gs
from gatescope.language.fewshot import Wording

# Every word is split, and its last piece tells which word it is.
SPLIT = {
    "store": "st ##ore",
    "ignore": "ig ##nore",
    **{f"Reg{n}": f"R ##eg{n}" for n in range(2)},
    **{f"Sym{n}": f"S ##y ##m{n}" for n in range(3)},
    "same": "sa ##me",
    "diff": "di ##ff",
}
# Words of one field differ in length here, so a word's place differs between sequences.
UNEVEN = SPLIT | {"Sym1": "Sym1", "same": "same", "diff": "d ##i ##ff"}
PLAIN = "Ann Bob Cy met gave to and the Mc ##Coy , ."

CLEAN = ["Ann met McCoy , and McCoy gave to", "Bob and Cy met . Cy gave the McCoy to", "Cy met"]
CORRUPT = ["Cy met McCoy , and Ann Bob gave to", "Bob and Cy met . Bob gave the McCoy to", "Cy to"]
ANSWERS = [(" Ann", " McCoy"), (" Bob", " Cy"), (" Bob", " Ann")]

SIZES = {
    "vocab_size": 48,
    "hidden_size": 16,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "max_position_embeddings": 256,
    "initializer_range": 0.4,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
GROUPED = {"intermediate_size": 24, "num_key_value_heads": 2}
FAMILIES = {
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": {"intermediate_size": 24, "rotary_pct": 0.5},
    "llama": GROUPED | {"rope_scaling": {"rope_type": "yarn", "factor": 2.0}},
    "mistral": GROUPED | {"sliding_window": 200},
    "qwen2": GROUPED,
    "qwen3": GROUPED | {"head_dim": 6},
}


def tokenizer_of(spelling):
    pieces = dict.fromkeys(" ".join(["<s>", "<unk>", *spelling.values(), PLAIN]).split())
    ids = {piece: index for index, piece in enumerate(pieces)}
    core = tokenizers.Tokenizer(tokenizers.models.WordPiece(ids, unk_token="<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    core.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", 0)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="<s>", unk_token="<unk>"
    )


def random_network(family="gpt2", **settings):
    """In float64, with random biases and norms, and in training mode."""
    config = transformers.AutoConfig.for_model(
        family, **SIZES | FAMILIES.get(family, {}) | settings
    )
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        network = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
        for weight in network.parameters():
            if weight.ndim == 1:
                weight += 0.3 * torch.randn_like(weight)
    return network.double()


def tiny(network=None, spelling=UNEVEN, **options):
    options = {"task": {"trials": 3}, "shots": 1, "instruction": "Ann met Bob ."} | options
    return gs.language_model(network or random_network(), tokenizer_of(spelling), **options)


@torch.no_grad()
def as_gpt2(model, shots):
    """A GPT-2 that computes a two-head gatescope model at each word's last piece.

    Its norms have so large an epsilon that they only centre, and one spare dimension keeps every
    vector centred. Another marks the prompt and the other pieces, which the keys then hide.
    """
    tokenizer, task, weights = tokenizer_of(SPLIT), model.task, model.weights
    width, d_head = model.architecture.d_model, model.architecture.d_head
    hidden, balance, one, size = width, width + 1, width + 2, 2 * (d_head + 4)
    start = len(tokenizer(Wording(shots).prompt(task))["input_ids"])
    lengths = [len(SPLIT[words[0]].split()) for words in task.fields.values()] * task.length
    ends = start - 1 + torch.tensor(lengths).cumsum(0)
    config = transformers.GPT2Config(
        **SIZES | {"hidden_size": size, "num_hidden_layers": 2, "num_attention_heads": 2}
        | {"max_position_embeddings": int(ends[-1]) + 1},
        layer_norm_epsilon=1e12,
        tie_word_embeddings=False,
    )  # fmt: skip
    with torch.random.fork_rng():
        network = transformers.GPT2LMHeadModel(config)
    for name, weight in network.named_parameters():
        weight.fill_(1e6 if "ln_" in name and name.endswith("weight") else 0)

    body = network.transformer
    pieces = [tokenizer.convert_tokens_to_ids(SPLIT[word].split()) for word in task.vocabulary]
    body.wte.weight[[each[-1] for each in pieces], :width] = weights["embed.W_E"]
    body.wpe.weight[:, hidden] = 1
    body.wpe.weight[ends, hidden] = 0
    body.wpe.weight[ends, :width] = weights["pos_embed.W_pos"]
    for layer, block in enumerate(body.h):
        qkv = block.attn.c_attn.weight.view(size, 3, 2, -1)
        for index, side in enumerate("QKV"):
            qkv[:width, index, :, :d_head] = model.weight(layer, f"W_{side}").transpose(0, 1)
        qkv[:, 0] *= math.sqrt(size / 2 / d_head)
        qkv[hidden, 1, :, d_head] = -1e4
        block.attn.c_attn.bias.view(3, 2, -1)[0, :, d_head] = 1
        block.attn.c_proj.weight.view(2, -1, size)[:, :d_head, :width] = model.weight(layer, "W_O")
    for rows in body.wte, body.wpe, *(block.attn.c_proj for block in body.h):
        rows.weight[:, balance] = -rows.weight.sum(1)
    body.ln_f.bias[one] = 1
    for answer in task.answer_ids:
        network.lm_head.weight[pieces[answer][0], :width] = weights["unembed.W_U"][:, answer]
        network.lm_head.weight[pieces[answer][0], one] = weights["unembed.b_U"][answer]
    return network, tokenizer


def saved(folder, network, tokenizer):
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"hf:{folder}"
