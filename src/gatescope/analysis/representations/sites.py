"""What can be recorded from a subject, by name: its activity, what it sends, and its heads."""

import re
from collections.abc import Mapping

import torch
from jaxtyping import Float, Int
from torch import Tensor

from gatescope.errors import GatescopeError
from gatescope.models import Subject, TransformerModel
from gatescope.models.devices import as_ids, exact_products
from gatescope.patching.paths import Names, look_up

ATTENTION = "attention"

# Each site's parts, whose units stand side by side.
Sites = Mapping[str, tuple[str, ...]]


def choose(model: Subject, names: Names) -> Sites:
    if not (sites := look_up("site", names, _recordable(model))):
        raise GatescopeError("no site is named: name one, or leave `sites` out for the usual ones")
    return sites


@torch.no_grad()
@exact_products()
def measure(
    model: Subject, tokens: Int[Tensor, "batch position"], sites: Sites | None
) -> dict[str, Float[Tensor, "batch position unit"]]:
    """With no `sites`, the subject's own `activity`, whose names also win over any other's."""
    found = dict(model.activity(tokens))
    if sites is None:
        return found
    wanted = {part for parts in sites.values() for part in parts} - set(found)
    senders = wanted & set(_sender_parts(model))
    patterns = {head for head in model.heads() if f"{head}.{ATTENTION}" in wanted}
    if senders or patterns:
        trace = model.run(tokens, record=senders | ({ATTENTION} if patterns else set()))
        found |= {name: trace.sent[name] for name in senders}
        found |= {f"{head}.{ATTENTION}": trace.attention[head] for head in patterns}
    if wanted - set(found) and type(model) is TransformerModel:
        model.run_editing(tokens, found.setdefault)
    return {name: torch.cat([found[part] for part in parts], -1) for name, parts in sites.items()}


def _recordable(model: Subject) -> Sites:
    """Whole layers come before heads, so that an error's short list shows every kind."""
    usual = measure(model, as_ids(model.task.sample(1).tokens, model.device), None)
    kinds = [*"qkv", ATTENTION] if type(model) is TransformerModel else [ATTENTION]
    layers: dict[str, tuple[str, ...]] = {}
    heads = []
    for head in model.heads():
        for kind in kinds:
            heads.append(part := f"{head}.{kind}")
            if layer := re.fullmatch(r"(.+?)\.?H\d+", head):
                name = f"{layer[1]}.{kind}"
                layers[name] = (*layers.get(name, ()), part)
    sites = {name: (name,) for name in usual}
    others = layers | {name: (name,) for name in [*_sender_parts(model), *heads]}
    return {**sites, **{name: parts for name, parts in others.items() if name not in usual}}


def _sender_parts(model: Subject) -> list[str]:
    return [part for site in model.senders().values() for part in site.parts]
