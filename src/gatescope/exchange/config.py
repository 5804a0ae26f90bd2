"""TransformerLens configs: writing ours, and refusing what our Transformer can't compute."""

from collections.abc import Mapping
from typing import Any, cast

from gatescope.errors import GatescopeError, warn
from gatescope.models import Subject, Transformer, TransformerModel, make_architecture
from gatescope.settings import LARGEST_SEED, check_count
from gatescope.tasks.identity import recorded

Config = Mapping[str, Any]

OURS = "gatescope"  # a key of our own, which TransformerLens passes over
FORMAT = "gatescope-lens/1"

# Each key, with what it brings, TransformerLens's default, and the one value that we can take.
_FEATURES = {
    "attn_only": ("MLPs", False, True),
    "normalization_type": ("layer or RMS norm", "LN", None),
    "final_rms": ("a final RMS norm", False, False),
    "post_embedding_ln": ("a norm after the embedding", False, False),
    "use_qk_norm": ("a norm on queries and keys", False, False),
    "positional_embedding_type": ("positions that are not added to tokens", "standard", "standard"),
    "attention_dir": ("attention to later tokens", "causal", "causal"),
    "use_local_attn": ("local attention", False, False),
    # Version 4 ignores these two and earlier ones obey them, so a file doesn't say what it means.
    "use_attn_scale": ("unscaled attention", True, True),
    "scale_attn_by_inverse_layer_idx": ("attention scaled by depth", False, False),
}
_CAPS = {"attn_scores_soft_cap": "capped attention", "output_logits_soft_cap": "capped logits"}
# The keys that are read elsewhere, and those that change nothing in a model that we accept.
_ACCOUNTED_FOR = """
    n_layers n_heads d_model d_head n_ctx d_vocab d_vocab_out n_key_value_heads attn_scale
    d_mlp act_fn gated_mlp parallel_attn_mlp eps layer_norm_folding rotary_base rotary_dim
    window_size attn_types NTK_by_parts_low_freq_factor NTK_by_parts_high_freq_factor
    NTK_by_parts_factor NTK_original_ctx_len yarn_factor yarn_attention_factor yarn_beta_fast
    yarn_beta_slow yarn_original_max_position_embeddings device n_devices dtype attn_implementation
    seed init_mode init_weights initializer_range n_params architecture original_architecture
    model_name from_checkpoint checkpoint_index checkpoint_label_type checkpoint_value
    tokenizer_name tokenizer_prepends_bos default_prepend_bos default_padding_side use_attn_result
    use_split_qkv_input use_attn_in use_hook_mlp_in use_hook_tokens tie_word_embeddings
"""


def exportable(model: Subject) -> TransformerModel:
    if reason := model.unlike_plain():
        raise GatescopeError(
            f"TransformerLens cannot hold a model of the kind {model.architecture.kind!r}: "
            f"only gatescope's plain Transformer can be exported, and {reason}"
        )
    return cast(TransformerModel, model)


def config_of(model: TransformerModel) -> dict[str, Any]:
    shape, task = model.architecture, model.task
    return {
        "n_layers": shape.layers,
        "n_heads": shape.heads,
        "d_model": shape.d_model,
        "d_head": shape.d_head,
        "n_ctx": task.context,
        "d_vocab": len(task.vocabulary),
        "attn_only": True,
        "normalization_type": None,
        "default_prepend_bos": False,
        OURS: {
            "format": FORMAT,
            "task": recorded(task),
            "model": shape.describe(),
            "vocabulary": list(task.vocabulary),
            "data_seed": int(model.data_seed),
        },
    }


def check_representable(config: Config) -> None:
    found = [
        f"{feature} ({key} is {config.get(key, default)!r})"
        for key, (feature, default, ours) in _FEATURES.items()
        if config.get(key, default) != ours
    ]
    for key, feature in _CAPS.items():
        if number(config, key) > 0:
            found.append(f"{feature} ({key} is {config[key]!r})")
    if found:
        raise GatescopeError(
            f"gatescope's Transformer cannot represent {'; '.join(found)}. Import an "
            "attention-only model with no norm, or open a pretrained language model as hf:NAME"
        )


def warn_of_unknown_keys(config: Config) -> None:
    known = {OURS, *_FEATURES, *_CAPS, *_ACCOUNTED_FOR.split()}
    if unknown := [key for key, value in config.items() if value and key not in known]:
        warn(
            f"the config sets {', '.join(unknown)[:200]}, which gatescope does not know and leaves "
            "out: if that changes what the model computes, no result for it holds"
        )


def architecture_of(config: Config) -> Transformer:
    for key in "n_layers", "d_model", "d_head", "n_ctx":
        check_count(f"the config's {key}", config.get(key), 1, 2**31)
    heads = config.get("n_heads", -1)
    sizes = {
        "kind": Transformer.kind,
        "layers": config["n_layers"],
        "heads": config["d_model"] // config["d_head"] if heads == -1 else heads,
        "d_model": config["d_model"],
        "d_head": config["d_head"],
    }
    architecture = make_architecture(own_entry(config, "model", dict, {}) | sizes)
    assert isinstance(architecture, Transformer)
    return architecture


def data_seed_of(config: Config) -> int:
    seed = own_entry(config, "data_seed", int, 0)
    check_count("the config's data_seed", seed, 0, LARGEST_SEED)
    return seed


def own_entry(config: Config, key: str, kind: type, default: Any) -> Any:
    """What an export noted about the model. One that TransformerLens made has no such notes."""
    if OURS not in config:
        return default
    if not isinstance(value := config[OURS].get(key), kind):
        raise GatescopeError(f"the config's {OURS}.{key} is damaged: export the model again")
    return value


def number(config: Config, key: str) -> float:
    """A setting that is off when it is absent or not positive."""
    value = config.get(key) or -1
    if isinstance(value, bool) or not (isinstance(value, int | float) and abs(value) < 1e38):
        raise GatescopeError(f"the config's {key} must be a number under 1e38, not {value!r}")
    return value
