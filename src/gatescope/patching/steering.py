"""Whole runs with a user's vector added at some receivers: to their input, or their own units."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import pad

from gatescope.errors import GatescopeError
from gatescope.models import Site, Subject, Trace, TransformerModel
from gatescope.models.built_in import Driven
from gatescope.models.devices import as_ids, exact_products, precision_of
from gatescope.patching import jobs, paths
from gatescope.patching.plain import answers_at, batches
from gatescope.settings import check_choice
from gatescope.tasks import Trials
from gatescope.waiting import Steps

INPUT, OWN = "input", "own"


class Steering(NamedTuple):
    """What to add and where, as the user gave them."""

    vector: Any
    receivers: paths.Names
    at: paths.At
    space: str | None


class Space(NamedTuple):
    """`run` takes tokens, what to add at each of their positions, and what to record."""

    width: int
    run: Callable[
        [Int[Tensor, "batch position"], Float[Tensor, "batch position width"], Collection[str]],
        Trace,
    ]


@torch.no_grad()
@exact_products()
def run_steered(
    model: Subject, trials: Trials, steering: Steering, attention: bool
) -> jobs.Readout:
    """The model's answers to the trials, with the vector added."""
    readout, length = jobs.empty_readout(model, trials, attention), trials.tokens.shape[1]
    receivers = paths.look_up("receiver", steering.receivers, model.receivers())
    at = paths.listed(steering.at)
    named = paths.places(at, trials)
    if not receivers or not named.size:
        raise GatescopeError(f"no {'place' if receivers else 'receiver'} to steer is named")
    senders = _feeding(model, receivers)
    offered = _spaces(model, senders, receivers)
    space, vectors = _fit(offered, ", ".join(receivers), steering, *named.shape)
    positions = paths.distinct(named)
    if (positions != named).any() and vectors.shape[1] > 1:
        raise GatescopeError(f"the vector differs by token, and {','.join(at)} names a token twice")
    paths.warn_if_futile(senders, receivers, named, at, trials)
    vectors = np.broadcast_to(vectors, (*positions.shape, space.width))

    record = ["attention"] if attention and model.heads() else []
    size = jobs.scores_per_batch(model) // length**2
    for targets in Steps(batches(np.arange(len(trials)), size), jobs.RUNNING):
        added = np.zeros((len(targets), length, space.width))
        row, token = np.nonzero(positions[targets] >= 0)
        added[row, positions[targets[row], token]] = vectors[targets[row], token]
        change = torch.as_tensor(added, dtype=precision_of(model.weights)).to(model.device)
        tokens = as_ids(trials.tokens[trials.sequence[targets]], model.device)
        trace, rows = space.run(tokens, change, record), np.arange(len(targets))
        readout.fill(targets, answers_at(model, trace, rows, trials.query[targets], attention))
    if not np.isfinite(readout.logits).all():
        raise GatescopeError("the steered logits overflow: use a smaller vector")
    return readout


def _feeding(model: Subject, receivers: Mapping[str, Site]) -> dict[str, Site]:
    """The senders of the gates that have these receivers; with no such gate, all earlier ones."""
    senders, depth = model.senders(), min(site.depth for site in receivers.values())
    earlier = {name: site for name, site in senders.items() if site.depth < depth}
    routes = (route for gates in model.gates().values() for route in gates.values())
    gating = {name for each in routes if receivers.keys() & each.receivers for name in each.senders}
    return {name: site for name, site in earlier.items() if name in gating} or earlier


def _spaces(
    model: Subject, senders: Mapping[str, Site], receivers: Mapping[str, Site]
) -> dict[str, Space]:
    """The spaces in which a vector can be added at these receivers.

    Every receiver gets the whole of an INPUT vector, and its share of an OWN one, in turn.
    """
    parts, sending = paths.parts_of(receivers), paths.parts_of(senders)
    sent = model.run(as_ids(model.task.sample(1).tokens, model.device), record=sending).sent
    if len(widths := sorted({sent[part].shape[-1] for part in sending})) != 1:
        raise GatescopeError(
            f"the senders before {', '.join(receivers)} have the widths {widths}, so its "
            "own is unknown: give the change to the model's `run`"
        )

    def run(tokens: Tensor, added: Tensor, record: Collection[str]) -> Trace:
        return model.run(tokens, dict.fromkeys(parts, added), record)

    found = {INPUT: Space(widths[0], run)}
    if type(model) is TransformerModel and all(p.endswith((".q", ".k", ".v")) for p in parts):
        found[OWN] = _of_heads(model, parts)
    elif isinstance(model, Driven):
        is_input = parts == list(model.columns())  # all the columns, in their order
        found[OWN] = found[INPUT] if is_input else _of_columns(model, parts, widths[0])
    return found


def _of_heads(model: TransformerModel, parts: list[str]) -> Space:
    def run(tokens: Tensor, added: Tensor, record: Collection[str]) -> Trace:
        shares = dict(zip(parts, added.chunk(len(parts), -1), strict=True))
        return model.run_editing(tokens, lambda part, value: value + shares.get(part, 0), record)

    return Space(len(parts) * model.architecture.d_head, run)


def _of_columns(model: Driven, parts: list[str], whole: int) -> Space:
    columns = model.columns()
    widths = [columns[part].stop - columns[part].start for part in parts]

    def run(tokens: Tensor, added: Tensor, record: Collection[str]) -> Trace:
        changes = {
            part: pad(share, (columns[part].start, whole - columns[part].stop))
            for part, share in zip(parts, added.split(widths, -1), strict=True)
        }
        return model.run(tokens, changes, record)

    return Space(sum(widths), run)


def _fit(
    offered: Mapping[str, Space], named: str, steering: Steering, targets: int, tokens: int
) -> tuple[Space, np.ndarray]:
    """The one space that fits, and the vector as targets or 1, by tokens or 1, by width."""
    if steering.space is not None:
        check_choice(f"space of {named}", steering.space, offered)
        offered = {steering.space: offered[steering.space]}
    array = _as_numbers(steering.vector)
    shape = array.shape
    # As in a recording, the axes are targets, width and tokens. The first or last may be left out.
    readings = {1: [(1, *shape, 1)], 2: [(*shape, 1), (1, *shape)], 3: [shape]}.get(array.ndim, [])
    fitting = {
        (space, (first, width, last))
        for first, width, last in readings
        for space in offered.values()
        if first in (1, targets) and width == space.width and last in (1, tokens)
    }
    if not fitting:
        wanted = " or ".join(f"{each.width} wide in its {n} space" for n, each in offered.items())
        raise GatescopeError(
            f"the vector has shape {shape}, and {named} takes one {wanted}. It may have an "
            f"axis of {targets:,} targets before its width, and one of {tokens} tokens after it"
        )
    if len({reading for _, reading in fitting}) > 1:
        raise GatescopeError(
            f"the shape {shape} may be targets by width, or width by tokens: give all three "
            "axes, as in vector[:, :, None] or vector[None]"
        )
    if len(fitting) > 1:  # in the wrong space, a vector's effect is weaker but believable
        raise GatescopeError(
            f"the vector fits both the input of {named} and its own units. For a difference of "
            f'recordings of {named}, say space="{OWN}". For one of what its senders send, as in a '
            f'patch, say space="{INPUT}"'
        )
    space, reading = fitting.pop()
    return space, array.reshape(reading).swapaxes(1, 2)


def _as_numbers(vector: Any) -> np.ndarray:
    try:
        array = np.asarray(_without_tensors(vector))
    except (ValueError, TypeError):  # rows of unequal length
        array = np.array(None)
    if array.dtype.kind not in "fiu":
        raise GatescopeError("the vector must be a list, array or tensor of real numbers")
    if bad := np.count_nonzero(~np.isfinite(array)):
        raise GatescopeError(f"the vector is NaN or infinite in {bad:,} of {array.size:,} places")
    return array


def _without_tensors(vector: Any) -> Any:
    """Turn tensors into arrays, since NumPy takes no bfloat16, no gradient and nothing on a GPU."""
    if isinstance(vector, Tensor):
        vector = vector.detach().cpu()
        return (vector.double() if vector.is_floating_point() else vector).numpy()
    if isinstance(vector, list | tuple):
        return [_without_tensors(each) for each in vector]
    return vector
