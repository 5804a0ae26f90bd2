"""TransformerLens configs: writing ours, and reading the architecture from theirs."""

from dataclasses import replace
from typing import Any, cast

from gatescope.errors import GatescopeError
from gatescope.exchange.features import ACTIVATIONS, OURS, Config, has_mlps, is_rotary, norm_of
from gatescope.models import Subject, Transformer, TransformerModel, make_architecture
from gatescope.models.moving import check_own_task
from gatescope.settings import LARGEST_SEED, check_count, defaults
from gatescope.tasks import Task
from gatescope.tasks.identity import recorded
from gatescope.tasks.past import Past, read_past, record_of

FORMAT = "gatescope-lens/1"
START = "<start>"

# What `config_of` and `state_of` write. A later setting is refused until they know it.
_OPTIONS = "layer_norm", "d_mlp", "activation", "attention_bias", "start_token"


def exportable(model: Subject) -> TransformerModel:
    reason = model.unlike_plain()
    if reason and type(model) is TransformerModel:
        shape, usual = model.architecture, defaults(Transformer)
        known = _OPTIONS + ("positions",) * (shape.positions in ("rotary", "none"))
        reason = replace(shape, **{name: usual[name] for name in known}).unlike_plain()
    if reason:
        raise GatescopeError(
            f"TransformerLens cannot hold a model of the kind {model.architecture.kind!r}: "
            f"only gatescope's own Transformer can be exported, and {reason}"
        )
    check_own_task(model)
    return cast(TransformerModel, model)


def config_of(model: TransformerModel) -> dict[str, Any]:
    shape, task = model.architecture, model.task
    vocabulary = [*task.vocabulary, *[START] * shape.start_token]
    config: dict[str, Any] = {
        "n_layers": shape.layers,
        "n_heads": shape.heads,
        "d_model": shape.d_model,
        "d_head": shape.d_head,
        "n_ctx": task.context + shape.start_token,
        "d_vocab": len(vocabulary),
        "attn_only": not shape.d_mlp,
        "normalization_type": "LN" if shape.layer_norm else None,
        "default_prepend_bos": shape.start_token,
    }
    notes = {
        "format": FORMAT,
        "task": recorded(task),
        # A subclass's own settings made its weights, and mean nothing to the class that imports.
        "model": {"kind": Transformer.kind} | {n: getattr(shape, n) for n in defaults(Transformer)},
        "vocabulary": vocabulary,
        "data_seed": int(model.data_seed),
        "past": record_of(model.splits.past),
    }
    if shape.d_mlp:
        config |= {"d_mlp": shape.d_mlp, "act_fn": shape.activation}
    if shape.positions == "rotary":
        config |= {"positional_embedding_type": "rotary", "rotary_adjacent_pairs": True}
    if shape.start_token:
        config["d_vocab_out"] = len(task.vocabulary)
        notes["start_id"] = len(task.vocabulary)  # last, so that the task's tokens keep their ids
    return config | {OURS: notes}


def architecture_of(config: Config, start_token: bool) -> Transformer:
    """The Transformer that a config describes. An export's notes add what it has no key for."""
    for key in "n_layers", "d_model", "d_head", "n_ctx":
        check_count(f"the config's {key}", config.get(key), 1, 2**31)
    heads, noted = config.get("n_heads", -1), own_entry(config, "model", dict, {})
    settings = noted | {
        "kind": Transformer.kind,
        "layers": config["n_layers"],
        "heads": config["d_model"] // config["d_head"] if heads == -1 else heads,
        "d_model": config["d_model"],
        "d_head": config["d_head"],
        "layer_norm": norm_of(config) is not None,
        "d_mlp": 0,
        "activation": Transformer.activation,
        "start_token": start_token,
    }
    if has_mlps(config):
        settings["d_mlp"] = config.get("d_mlp") or 4 * config["d_model"]
        settings["activation"] = ACTIVATIONS[config.get("act_fn", "relu")]
    if is_rotary(config):
        settings["positions"] = "rotary"
    elif noted.get("positions") == "rotary":
        settings["positions"] = "learned"
    architecture = make_architecture(settings)
    assert isinstance(architecture, Transformer)
    # TransformerLens trains its attention biases. In an otherwise plain model they stay optional
    # weights, which every fast path reads.
    if OURS not in config and architecture.unlike_plain():
        return replace(architecture, attention_bias=True)
    return architecture


def data_seed_of(config: Config) -> int:
    seed = own_entry(config, "data_seed", int, 0)
    check_count("the config's data_seed", seed, 0, LARGEST_SEED)
    return seed


def past_of(config: Config, task: Task) -> Past | None:
    """What an export noted of the model's training. An older one noted nothing."""
    noted = "past" in config.get(OURS, ())
    return read_past(own_entry(config, "past", list, []), task) if noted else None


def own_entry(config: Config, key: str, kind: type, default: Any) -> Any:
    """What an export noted about the model. One that TransformerLens made has no such notes."""
    if OURS not in config:
        return default
    if not isinstance(value := config[OURS].get(key), kind):
        raise GatescopeError(f"the config's {OURS}.{key} is damaged: export the model again")
    return value
