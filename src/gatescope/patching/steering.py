"""Whole runs with a user's vector added at some receivers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.models import Site, Subject
from gatescope.models.devices import as_ids, exact_products, precision_of
from gatescope.patching import jobs, paths
from gatescope.patching.plain import answers_at, batches
from gatescope.patching.spaces import INPUT, OWN, Space, feeding, spaces
from gatescope.settings import check_choice
from gatescope.tasks import Trials
from gatescope.waiting import Steps


class Steering(NamedTuple):
    """What to add and where, as the user gave them."""

    vector: Any
    receivers: paths.Names
    at: paths.At
    space: str | None


@torch.no_grad()
@exact_products()
def run_steered(
    model: Subject, trials: Trials, steering: Steering, attention: bool
) -> jobs.Readout:
    jobs.check_fit(model, trials)
    receivers = paths.look_up("receiver", steering.receivers, model.receivers())
    at = paths.listed(steering.at)
    named = paths.places(at, trials)
    if not receivers or not named.size:
        raise GatescopeError(f"no {'place' if receivers else 'receiver'} to steer is named")
    space, vectors = _fit(model, receivers, steering, *named.shape)
    positions = paths.distinct(named)
    if (positions != named).any() and vectors.shape[1] > 1:
        raise GatescopeError(f"the vector differs by token, and {','.join(at)} names a token twice")
    paths.warn_if_futile(feeding(model, receivers), receivers, named, at, trials)
    vectors = np.broadcast_to(vectors, (*positions.shape, space.width))

    readout, length = jobs.empty_readout(model, trials, attention), trials.tokens.shape[1]
    record = ["attention"] if attention and model.heads() else []
    size = jobs.scores_per_batch(model) // length**2
    for targets in Steps(batches(np.arange(len(trials)), size), jobs.RUNNING):
        added = np.zeros((len(targets), length, space.width))
        row, token = np.nonzero(positions[targets] >= 0)
        added[row, positions[targets[row], token]] = vectors[targets[row], token]
        change = torch.as_tensor(added, dtype=precision_of(model.weights)).to(model.device)
        tokens = as_ids(trials.tokens[trials.sequence[targets]], model.device)
        trace, rows = space.run(tokens, change, record), np.arange(len(targets))
        readout.fill(targets, answers_at(model, trace, rows, trials.query[targets], bool(record)))
    if not np.isfinite(readout.logits).all():
        raise GatescopeError("the steered logits overflow: use a smaller vector")
    return readout


def _fit(
    model: Subject, receivers: Mapping[str, Site], steering: Steering, targets: int, tokens: int
) -> tuple[Space, np.ndarray]:
    """The one space that fits, and the vector as targets or 1, by tokens or 1, by width."""
    named, offered = ", ".join(receivers), spaces(model, receivers)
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
    if isinstance(vector, torch.Tensor):
        vector = vector.detach().cpu()
        return (vector.double() if vector.is_floating_point() else vector).numpy()
    if isinstance(vector, list | tuple):
        return [_without_tensors(each) for each in vector]
    return vector
