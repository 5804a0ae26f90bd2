"""Opens a Hugging Face model. Only safetensors are read, and no remote code is run."""

import os
from typing import Any

import torch

from gatescope.errors import GatescopeError
from gatescope.extras import lens_module
from gatescope.language.decoder import Decoder, Pretrained
from gatescope.language.families import check_family, read_network
from gatescope.language.fewshot import Wording
from gatescope.language.model import LanguageModel
from gatescope.models import Weights
from gatescope.models.checker import disagreement
from gatescope.models.devices import in_float32
from gatescope.settings import PRETRAINED_PREFIX
from gatescope.tasks import Task

MOST_WEIGHTS = 15_000_000_000


def open_language_model(
    source: Any, tokenizer: Any, task: Task, wording: Wording, progress: bool = True
) -> LanguageModel:
    """Opens a name on the hub, a folder, or a live model, which then needs its tokenizer."""
    wording.opening(task)  # a mistake in the wording should not wait for the download
    transformers = lens_module("transformers")
    if isinstance(source, str | os.PathLike):
        name = os.path.expanduser(os.fspath(source).removeprefix(PRETRAINED_PREFIX))  # noqa: PTH111
        network, tokenizer = _fetch(transformers, name, tokenizer)
    elif isinstance(source, transformers.PreTrainedModel):
        network, name = source, source.name_or_path or type(source).__name__
        check_family(name, network.config.to_dict())
    else:
        raise GatescopeError(
            f"expected a model's name, its folder or a Hugging Face model, not "
            f"{type(source).__name__}"
        )
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise GatescopeError(f"{name} needs its Hugging Face tokenizer: give it as `tokenizer`")
    _check_usable(name, network)
    with in_float32(network):  # the weights are views of its copies, so only one set is made
        shape, weights = read_network(name, network)
        _check_same_logits(network, shape, weights)
    _check_unhooked(name, network)
    return LanguageModel(
        shape, task, weights, tokenizer=tokenizer, wording=wording, progress=progress, past=()
    )


def _fetch(transformers: Any, name: str, tokenizer: Any) -> tuple[Any, Any]:
    """The network of this name or folder, and its tokenizer unless one is given."""
    if not name:
        raise GatescopeError("hf: lacks a name: write hf:openai-community/gpt2 or hf:FOLDER")
    try:
        network = _fetch_network(transformers, name)
        if tokenizer is None:
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except GatescopeError:
        raise
    except Exception as error:  # the hub, the file readers and the configs each have their own
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise GatescopeError(
            f"cannot open {name} ({cause}): name a model on the Hugging Face hub or a folder, "
            "with its config, tokenizer and safetensors weights"
        ) from None
    return network, tokenizer


def _fetch_network(transformers: Any, name: str) -> Any:
    if not (described := transformers.PretrainedConfig.get_config_dict(name)[0]):
        raise FileNotFoundError("it has no config.json")
    check_family(name, described)
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    check_family(name, config.to_dict())  # transformers may have chosen another
    models, utils = transformers.AutoModelForCausalLM, transformers.utils
    with torch.device("meta"):
        count = models.from_config(config, trust_remote_code=False).num_parameters()
    if count > MOST_WEIGHTS:
        raise GatescopeError(f"{name} has {count:,} weights; the limit is {MOST_WEIGHTS:,}")
    # Without safetensors, transformers would ask the hub to convert the model, in public.
    own_file = described.get("transformers_weights")
    files = [own_file] if own_file else [utils.SAFE_WEIGHTS_NAME, utils.SAFE_WEIGHTS_INDEX_NAME]
    if not any(".safetensors" in file and utils.has_file(name, file) for file in files):
        raise GatescopeError(
            f"{name} has no model.safetensors, and gatescope never unpickles .bin weights: if you "
            "trust them, load the model yourself and give it to gs.language_model"
        )
    network, loading = models.from_pretrained(
        name,
        dtype=torch.float32,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
    )
    if loading["missing_keys"]:
        raise GatescopeError(f"{name} lacks the tensor {min(loading['missing_keys'])}")
    # Old checkpoints also hold buffers, such as masked_bias, which no model needs.
    if extra := [key for key in loading["unexpected_keys"] if key.endswith((".weight", ".bias"))]:
        raise GatescopeError(
            f"the tensor {min(extra)} of {name} is no part of its config's model: correct "
            "config.json, or load the model yourself and give it to gs.language_model"
        )
    return network


def _check_usable(name: str, network: Any) -> None:
    if network.get_output_embeddings() is None:
        raise GatescopeError(f"{name} predicts no tokens: load it with AutoModelForCausalLM")
    devices = {weight.device for weight in network.parameters()}
    if len(devices) > 1 or devices == {torch.device("meta")}:
        raise GatescopeError(f"{name} is offloaded or split between devices: put it on one")
    for key, weight in network.named_parameters():
        if not weight.isfinite().all():
            raise GatescopeError(f"the tensor {key} of {name} holds values that are not finite")


@torch.no_grad()
def _check_same_logits(network: Any, shape: Pretrained, weights: Weights) -> None:
    """Refuses a network that our decoder does not repeat, as one with an adapter or a hook."""
    decoder, last = Decoder(shape, weights), len(weights["embed"]) - 1
    pieces = torch.linspace(0, last, min(8, shape.context)).long().numpy()
    ids = decoder.tensor(pieces[None])
    modes = {module: module.training for module in network.modules()}
    attention = network.config._attn_implementation
    try:
        if "flash" in str(attention):  # it cannot run in float32
            network.config._attn_implementation = "eager"
        theirs = network.eval()(ids, use_cache=False).logits[0][:, pieces]
    finally:
        network.config._attn_implementation = attention
        for module, training in modes.items():
            module.training = training
    ours = decoder.logits(decoder.run(ids).residual[shape.layers][0], pieces)
    if gap := disagreement(ours, theirs):
        raise GatescopeError(
            f"the logits of {shape.name} are up to {gap:.3g} from those that its weights give in "
            f"a plain {network.config.model_type}: merge its adapters, remove its hooks, and make "
            "any pruning permanent with torch.nn.utils.prune.remove"
        )


def _check_unhooked(name: str, network: Any) -> None:
    """Refuses a user's hook, which may act only on prompts that the check of logits never saw."""
    for path, module in network.named_modules():
        for hook in *module._forward_pre_hooks.values(), *module._forward_hooks.values():
            if not str(getattr(hook, "__module__", "")).startswith(("torch.", "transformers.")):
                raise GatescopeError(
                    f"{path or name} has a hook, which gatescope's own forward pass would leave "
                    "out: take it off while you open the model"
                )
