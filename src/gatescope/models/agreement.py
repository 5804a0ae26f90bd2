"""Whether another library's live network computes what we read from its weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from gatescope.errors import GatescopeError
from gatescope.models.devices import exact_products

_OF_SPREAD, _OF_SIZE = 1e-3, 2e-5


@contextmanager
def in_float32(network: nn.Module) -> Iterator[None]:
    """Float32 copies stand in for narrower tensors, whose rounding can hide an adapter or a hook.

    torch.func.functional_call won't do: it fails to restore a module that has two names.
    """
    stores: list[Any] = [
        store for module in network.modules() for store in (module._parameters, module._buffers)
    ]
    narrow = [
        (store, name, tensor)
        for store in stores
        for name, tensor in store.items()
        if tensor is not None and tensor.is_floating_point() and tensor.element_size() < 4
    ]
    wide = {tensor: tensor.detach().float() for tensor in {each[2] for each in narrow}}
    try:
        for store, name, tensor in narrow:
            store[name] = wide[tensor]
        with exact_products():
            yield
    except RuntimeError as error:
        if not narrow:
            raise
        raise GatescopeError(
            f"the model cannot be checked in float32 ({error}): remove its hooks, or widen it first"
        ) from None
    finally:
        for store, name, tensor in narrow:
            store[name] = tensor


def disagreement(ours: Tensor, theirs: Tensor) -> float | None:
    """The largest gap between the logits, if it is more than rounding explains.

    What all tokens share changes no answer, so the logits are centred. Their spread is a median,
    since a token that training never showed may lie hundreds below the rest.
    """
    gaps, spreads = (x - x.median(-1, keepdim=True).values for x in (ours - theirs, theirs))
    gap, spread = float(gaps.abs().max()), float(spreads.abs().median(-1).values.max())
    allowed = _OF_SPREAD * max(spread, 1) + _OF_SIZE * float(theirs.abs().max())
    return None if gap <= allowed else gap
