"""Live TransformerBridge objects."""

from typing import Any

import torch

from gatescope.errors import GatescopeError
from gatescope.exchange.config import config_of, exportable
from gatescope.exchange.features import OURS
from gatescope.exchange.importing import Asked, Imported, imported
from gatescope.exchange.tensors import state_of
from gatescope.extras import lens_module
from gatescope.models import Subject
from gatescope.models.agreement import disagreement, in_float32
from gatescope.models.devices import exact_products


def to_bridge(model: Subject) -> Any:
    model = exportable(model)
    config, state = config_of(model), state_of(model)
    boot = lens_module("transformer_lens.model_bridge").TransformerBridge.boot_native
    with torch.random.fork_rng(devices=[]):  # it draws weights, which ours then replace
        bridge = boot(config, device=model.device, dtype=state["embed.weight"].dtype)
    bridge.load_state_dict(state)
    setattr(bridge.cfg, OURS, config[OURS])
    return bridge


def from_bridge(bridge: Any, asked: Asked) -> Subject:
    if not all(hasattr(bridge, name) for name in ("cfg", "state_dict")):
        raise GatescopeError(
            f"expected a TransformerBridge or the path of its files, not {type(bridge).__name__}"
        )
    found = imported(vars(bridge.cfg), bridge.state_dict, asked)
    _check_same_logits(found, bridge)
    return found.model


@torch.no_grad()
@exact_products()
def _check_same_logits(found: Imported, bridge: Any) -> None:
    """A bridge can compute more than its config and weights say, as it does with a hook on."""
    model, order = found.model, torch.tensor(found.ids)
    tokens = torch.as_tensor(model.task.sample(2).tokens[:, :-1]).long()
    ids = order[tokens]
    if found.start_id is not None:
        ids = torch.nn.functional.pad(ids, (1, 0), value=found.start_id)
    with in_float32(getattr(bridge, "original_model", bridge)):
        theirs = bridge(ids.to(next(bridge.parameters()).device)).float().cpu()
    theirs = theirs[:, -tokens.shape[1] :, order]
    if gap := disagreement(model.run(tokens).logits, theirs):
        raise GatescopeError(
            f"the bridge's logits are up to {gap:.3g} from those that its weights give: "
            "remove its hooks, and any module that its config does not describe"
        )
