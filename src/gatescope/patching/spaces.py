"""Where a vector can go at some receivers: into their input, or into their own units."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import pad

from gatescope.errors import GatescopeError
from gatescope.models import Site, Subject, Trace, TransformerModel
from gatescope.models.devices import as_ids, exact_products

INPUT, OWN = "input", "own"


class Space(NamedTuple):
    """`run` takes tokens, what to add at each of their positions, and what to record."""

    width: int
    run: Callable[
        [Int[Tensor, "batch position"], Float[Tensor, "batch position width"], Collection[str]],
        Trace,
    ]


@runtime_checkable
class _HasColumns(Protocol):
    """A subject whose receivers each take some columns of what its one sender sends."""

    def columns(self) -> dict[str, slice]: ...


def feeding(model: Subject, receivers: Mapping[str, Site]) -> dict[str, Site]:
    """The senders of the gates that have these receivers; with no such gate, all earlier ones."""
    senders, depth = model.senders(), min(site.depth for site in receivers.values())
    earlier = {name: site for name, site in senders.items() if site.depth < depth}
    routes = (route for gates in model.gates().values() for route in gates.values())
    gating = {name for each in routes if receivers.keys() & each.receivers for name in each.senders}
    return {name: site for name, site in earlier.items() if name in gating} or earlier


def spaces(model: Subject, receivers: Mapping[str, Site]) -> dict[str, Space]:
    """Every receiver gets the whole of an INPUT vector, and its share of an OWN one, in turn."""
    parts = list(dict.fromkeys(part for site in receivers.values() for part in site.parts))

    def run(tokens: Tensor, added: Tensor, record: Collection[str]) -> Trace:
        return model.run(tokens, dict.fromkeys(parts, added), record)

    found = {INPUT: Space(_input_width(model, receivers), run)}
    if type(model) is TransformerModel and all(p.endswith((".q", ".k", ".v")) for p in parts):
        found[OWN] = _of_heads(model, parts)
    elif isinstance(model, _HasColumns):
        # All the columns in their order are the input itself.
        columns, whole = model.columns(), found[INPUT]
        found[OWN] = (
            whole if parts == [*columns] else _of_columns(model, columns, parts, whole.width)
        )
    return found


@torch.no_grad()
@exact_products()
def _input_width(model: Subject, receivers: Mapping[str, Site]) -> int:
    parts = {part for site in feeding(model, receivers).values() for part in site.parts}
    sent = model.run(as_ids(model.task.sample(1).tokens, model.device), record=parts).sent
    if len(widths := {sent[part].shape[-1] for part in parts}) != 1:
        raise GatescopeError(
            f"the senders before {', '.join(receivers)} have the widths {sorted(widths)}, so its "
            "own is unknown: give the change to the model's `run`"
        )
    return widths.pop()


def _of_heads(model: TransformerModel, parts: list[str]) -> Space:
    def run(tokens: Tensor, added: Tensor, record: Collection[str]) -> Trace:
        shares = dict(zip(parts, added.chunk(len(parts), -1), strict=True))
        return model.run_editing(tokens, lambda part, value: value + shares.get(part, 0), record)

    return Space(len(parts) * model.architecture.d_head, run)


def _of_columns(
    model: Subject, columns: Mapping[str, slice], parts: list[str], whole: int
) -> Space:
    widths = [columns[part].stop - columns[part].start for part in parts]

    def run(tokens: Tensor, added: Tensor, record: Collection[str]) -> Trace:
        changes = {
            part: pad(share, (columns[part].start, whole - columns[part].stop))
            for part, share in zip(parts, added.split(widths, -1), strict=True)
        }
        return model.run(tokens, changes, record)

    return Space(sum(widths), run)
