"""Reads a TransformerLens config as our Transformer, and refuses what that can't compute."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

from gatescope.errors import GatescopeError
from gatescope.files import check_format
from gatescope.models import Transformer, make_architecture
from gatescope.settings import LARGEST_SEED, check_count

Config = Mapping[str, Any]

CONFIG, TENSORS = "config.json", "model.safetensors"
OURS = "gatescope"  # a key of our own, which TransformerLens passes over
FORMAT = "gatescope-lens/1"
START = "<start>"
_NOTES = {"task": dict, "model": dict, "vocabulary": list, "data_seed": int, "past": list}

# TransformerLens's names, with ours for the same function.
_ACTIVATIONS = {name: name for name in ("gelu", "relu", "gelu_new", "silu")} | {
    "swish": "silu",
    "gelu_fast": "gelu_new",
    "gelu_pytorch_tanh": "gelu_new",
}


class _Key(NamedTuple):
    """What another value would bring, and the values that we take. The first is the default."""

    feature: str
    taken: tuple[Any, ...] = (False, None)


_ALWAYS = {
    "normalization_type": _Key("a norm other than layer norm", ("LN", "LNPre", None)),
    "final_rms": _Key("a final RMS norm"),
    "post_embedding_ln": _Key("a norm after the embedding"),
    "use_qk_norm": _Key("a norm on queries and keys"),
    "positional_embedding_type": _Key("this kind of positions", ("standard", "rotary")),
    "attention_dir": _Key("attention to later tokens", ("causal",)),
    "use_local_attn": _Key("local attention"),
    # Version 4 ignores these two and earlier ones obey them, so a file doesn't say what it means.
    "use_attn_scale": _Key("unscaled attention", (True,)),
    "scale_attn_by_inverse_layer_idx": _Key("attention scaled by depth"),
}
_WITH_NORM = {
    "eps": _Key("a layer norm whose eps is not 1e-5", (1e-5,)),
    "use_normalization_before_and_after": _Key("a norm after each block"),
    # The tensors of such a bridge have the same names, and may have other meanings.
    "architecture": _Key("another library's network", (None, "TransformerLensNative")),
}
_WITH_MLPS = {
    "act_fn": _Key("this activation", ("relu", *_ACTIVATIONS)),
    "gated_mlp": _Key("gated MLPs"),
    "parallel_attn_mlp": _Key("MLPs beside attention, not after it"),
    "num_experts": _Key("a mixture of experts"),
}
_WITH_ROTARY = {
    "rotary_base": _Key("a rotary base other than 10,000", (10_000,)),
    "rope_scaling": _Key("rescaled rotary positions"),
    "rotary_scaling_factor": _Key("rescaled rotary positions", (1,)),
    "use_NTK_by_parts_rope": _Key("rescaled rotary positions"),
    "use_yarn_rope": _Key("rescaled rotary positions"),
}
_CAPS = {"attn_scores_soft_cap": "capped attention", "output_logits_soft_cap": "capped logits"}
# The keys that are read elsewhere, and those that change nothing in a model that we accept.
_ACCOUNTED_FOR = """
    n_layers n_heads d_model d_head n_ctx d_vocab d_vocab_out n_key_value_heads attn_scale
    attn_only d_mlp layer_norm_folding rotary_dim rotary_adjacent_pairs
    window_size attn_types NTK_by_parts_low_freq_factor NTK_by_parts_high_freq_factor
    NTK_by_parts_factor NTK_original_ctx_len yarn_factor yarn_attention_factor yarn_beta_fast
    yarn_beta_slow yarn_original_max_position_embeddings device n_devices dtype attn_implementation
    seed init_mode init_weights initializer_range n_params original_architecture
    model_name from_checkpoint checkpoint_index checkpoint_label_type checkpoint_value
    tokenizer_name tokenizer_prepends_bos default_prepend_bos default_padding_side use_attn_result
    use_split_qkv_input use_attn_in use_hook_mlp_in use_hook_tokens tie_word_embeddings
    tokenizer_appends_eos trust_remote_code ungroup_grouped_query_attention split_attention_weights
"""
# These are known to change nothing while they are false. Another key's false may remove something.
_HARMLESS_IF_OFF = """
    uses_rms_norm rmsnorm_uses_offset qk_norm_after_rope rotary_interleaved_cos_sin load_in_4bit
    scale_embedding norm_topk_prob is_audio_model is_audio_seq2seq is_visual_model is_stateful
    is_multimodal
"""


def notes_in(config: Config) -> Config:
    """What an export noted about the model. One that TransformerLens made has no such notes."""
    if OURS not in config:
        return {}
    notes = config[OURS]
    check_format(notes, FORMAT, f"the config's {OURS} entry")
    whole = {"past": [], **notes}  # an older export noted no past
    for key, kind in _NOTES.items():
        if not isinstance(whole.get(key), kind):
            raise GatescopeError(f"the config's {OURS}.{key} is damaged: export the model again")
    check_count("the config's data_seed", notes["data_seed"], 0, LARGEST_SEED)
    return notes


def architecture_of(config: Config, noted: Config, start_token: bool) -> Transformer:
    """The Transformer that a config describes. An export's notes add what it has no key for."""
    norm, mlps = config.get("normalization_type", "LN"), not config.get("attn_only")
    rotary = config.get("positional_embedding_type") == "rotary"
    _check_representable(config, norm, mlps, rotary)
    for key in "d_vocab", "n_layers", "d_model", "d_head", "n_ctx":
        check_count(f"the config's {key}", config.get(key), 1, 2**31)
    heads = config.get("n_heads", -1)
    activation = config.get("act_fn", "relu") if mlps else Transformer.activation
    settings = {
        **noted,
        "kind": Transformer.kind,
        "layers": config["n_layers"],
        "heads": config["d_model"] // config["d_head"] if heads == -1 else heads,
        "d_model": config["d_model"],
        "d_head": config["d_head"],
        "layer_norm": norm is not None,
        "d_mlp": (config.get("d_mlp") or 4 * config["d_model"]) if mlps else 0,
        "activation": _ACTIVATIONS[activation],
        "start_token": start_token,
    }
    if rotary:
        settings["positions"] = "rotary"
    elif noted.get("positions") == "rotary":
        settings["positions"] = "learned"
    architecture = cast(Transformer, make_architecture(settings))
    # TransformerLens trains its attention biases. In an otherwise plain model they stay optional
    # weights, which every fast path reads.
    if OURS not in config and architecture.unlike_plain():
        return replace(architecture, attention_bias=True)
    return architecture


def _check_representable(config: Config, norm: str | None, mlps: bool, rotary: bool) -> None:
    keys = _ALWAYS | (_WITH_NORM if norm else {}) | (_WITH_MLPS if mlps else {})
    if rotary:
        whole = _Key("rotary positions on a part of each head", (None, config.get("d_head")))
        keys |= _WITH_ROTARY | {"rotary_dim": whole}
    found = {
        key: feature
        for key, (feature, taken) in keys.items()
        if config.get(key, taken[0]) not in taken
    }
    found |= {key: feature for key, feature in _CAPS.items() if number(config, key) > 0}
    if found:
        named = (f"{feature} ({key} is {config[key]!r})" for key, feature in found.items())
        raise GatescopeError(
            f"gatescope's Transformer cannot represent {'; '.join(named)}. Audit the live model "
            "with gs.wrap, or open a pretrained language model as hf:NAME"
        )


def check_known_keys(config: Config) -> None:
    """Refuses a setting that may change what the model computes. A null sets nothing."""
    known = {OURS, *_ALWAYS, *_WITH_NORM, *_WITH_MLPS, *_WITH_ROTARY, *_CAPS}
    known |= {*_ACCOUNTED_FOR.split(), *(k for k in _HARMLESS_IF_OFF.split() if not config.get(k))}
    if unknown := [key for key, value in config.items() if value is not None and key not in known]:
        raise GatescopeError(
            f"the config sets {', '.join(unknown)[:200]}, which gatescope does not know. Delete "
            "from the config what has no effect on the logits. If in doubt, give the live "
            "TransformerBridge to gs.from_lens, which compares them"
        )


def number(config: Config, key: str) -> float:
    """A setting that is off when it is absent or not positive."""
    value = config.get(key) or -1
    if isinstance(value, bool) or not (isinstance(value, int | float) and abs(value) < 1e38):
        raise GatescopeError(f"the config's {key} must be a number under 1e38, not {value!r}")
    return value
