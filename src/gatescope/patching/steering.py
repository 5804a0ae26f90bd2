"""Whole runs with a vector added at some receivers."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.models.devices import as_ids, exact_products, precision_of
from gatescope.patching import jobs, paths
from gatescope.patching.paths import At
from gatescope.patching.spaces import INPUT, OWN, Space, feeding, spaces
from gatescope.patching.vectors import as_numbers, lay_out
from gatescope.settings import check_choice
from gatescope.tasks import Trials
from gatescope.waiting import Steps


@dataclass(frozen=True, eq=False)
class Steering:
    """`vectors` are targets by tokens by width, and `positions` targets by tokens, or -1."""

    space: Space
    vectors: np.ndarray
    positions: np.ndarray


def plan(
    model: Subject, trials: Trials, vector: Any, names: Iterable[str], at: At, space: str | None
) -> Steering:
    jobs.check_fit(model, trials)
    receivers = paths.look_up("receiver", names, model.receivers())
    positions = paths.places(at, trials)
    if not receivers or not positions.size:
        raise GatescopeError(f"no {'place' if receivers else 'receiver'} to steer is named")
    named, offered = ", ".join(receivers), spaces(model, receivers)
    if space is not None:
        check_choice(f"space of {named}", space, offered)
        offered = {space: offered[space]}
    widths = {name: each.width for name, each in offered.items()}
    array, tokens = as_numbers(vector), positions.shape[1]
    if (vectors := lay_out(array, widths.values(), len(trials), tokens)) is None:
        wanted = " or ".join(f"{width} wide in its {name} space" for name, width in widths.items())
        raise GatescopeError(
            f"the vector has shape {array.shape}, and {named} takes one {wanted}. It may have an "
            f"axis of {len(trials):,} targets before its width, and one of {tokens} tokens after it"
        )
    once = paths.distinct(positions)
    if (once != positions).any() and vectors.shape[1] > 1:
        raise GatescopeError(f"the vector differs by token, and {at} names a token twice")
    fitting = [each for each in offered.values() if each.width == vectors.shape[2]]
    if len(set(fitting)) > 1:  # in the wrong space, a vector's effect is weaker but believable
        raise GatescopeError(
            f"the vector fits both the input of {named} and its own units. For a difference of "
            f'recordings of {named}, say space="{OWN}". For one of what its senders send, as in a '
            f'patch, say space="{INPUT}"'
        )
    paths.warn_if_futile(feeding(model, receivers), receivers, positions, at, trials)
    vectors = np.broadcast_to(vectors, (*positions.shape, vectors.shape[2]))
    return Steering(fitting[0], vectors, once)


@torch.no_grad()
@exact_products()
def run_steered(
    model: Subject, trials: Trials, steering: Steering, attention: bool
) -> jobs.Readout:
    readout = jobs.empty_readout(model, trials, attention)
    heads, length = model.heads() if attention else (), trials.tokens.shape[1]
    size, ids = jobs.scores_per_batch(model) // length**2, partial(as_ids, device=model.device)
    for targets in Steps(jobs.batches(np.arange(len(trials)), size), jobs.RUNNING):
        positions = steering.positions[targets]
        added = np.zeros((len(targets), length, steering.vectors.shape[2]))
        row, token = np.nonzero(positions >= 0)
        added[row, positions[row, token]] = steering.vectors[targets[row], token]
        change = torch.as_tensor(added, dtype=precision_of(model.weights)).to(model.device)
        tokens = ids(trials.tokens[trials.sequence[targets]])
        trace = steering.space.run(tokens, change, ["attention"] if heads else [])
        where = ids(np.arange(len(targets))), ids(trials.query[targets])
        readout.logits[targets] = trace.logits[where].cpu().numpy()
        for index, head in enumerate(heads):
            readout.attention[targets, index] = trace.attention[head][where].cpu().numpy()
    if not np.isfinite(readout.logits).all():
        raise GatescopeError("the steered logits overflow: use a smaller vector")
    return readout
