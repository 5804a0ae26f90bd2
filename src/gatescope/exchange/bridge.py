"""Live TransformerBridge objects."""

from collections.abc import Sequence
from typing import Any

import torch

from gatescope.errors import GatescopeError
from gatescope.exchange.config import OURS, config_of, exportable
from gatescope.exchange.importing import AskedTask, imported
from gatescope.exchange.tensors import state_of
from gatescope.extras import lens_module
from gatescope.models import Subject
from gatescope.models.agreement import disagreement, in_float32


def to_bridge(model: Subject) -> Any:
    model = exportable(model)
    config, state = config_of(model), state_of(model)
    boot = lens_module("transformer_lens.model_bridge").TransformerBridge.boot_native
    with torch.random.fork_rng(devices=[]):  # it draws weights, which ours then replace
        bridge = boot(config, device=model.device, dtype=state["embed.weight"].dtype)
    bridge.load_state_dict(state)
    setattr(bridge.cfg, OURS, config[OURS])
    return bridge


def from_bridge(bridge: Any, task: AskedTask, vocabulary: Sequence[str] | None) -> Subject:
    if not all(hasattr(bridge, name) for name in ("cfg", "state_dict")):
        raise GatescopeError(
            f"expected a TransformerBridge or the path of its files, not {type(bridge).__name__}"
        )
    model, order = imported(vars(bridge.cfg), bridge.state_dict, task, vocabulary)
    _check_same_logits(model, bridge, torch.tensor(order))
    return model


@torch.no_grad()
def _check_same_logits(model: Subject, bridge: Any, order: torch.Tensor) -> None:
    """A bridge can compute more than its config and weights say, as it does with a hook on."""
    tokens = torch.as_tensor(model.task.sample(2).tokens[:, :-1]).long()
    ids = order[tokens].to(next(bridge.parameters()).device)
    with in_float32(getattr(bridge, "original_model", bridge)):
        theirs = bridge(ids).float().cpu()[..., order]
    if gap := disagreement(model.run(tokens).logits, theirs):
        raise GatescopeError(
            f"the bridge's logits are up to {gap:.3g} from those that its weights give: "
            "remove its hooks, and any module that its config does not describe"
        )
