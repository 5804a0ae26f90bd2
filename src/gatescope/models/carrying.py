"""Weights from one task to another. Tokens are matched by name, and positions by number."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.models.subject import Architecture, Axes, Weights
from gatescope.tasks import Task


def token_axes(tokens: Sequence[str], embedding: str) -> Axes:
    """The axes of a model in which only `embedding` and the unembedding have one for tokens."""
    return {embedding: (tokens, None), "unembed.W_U": (None, tokens), "unembed.b_U": (tokens,)}


def in_token_order(
    architecture: Architecture, weights: Weights, task: Task, order: list[int]
) -> Weights:
    """Reorder the weights of a model whose token `order[i]` is the task's token i."""
    axes, found = architecture.axes(task), dict(weights)
    of_tokens = [
        (name, dimension)
        for name in axes
        for dimension, labels in enumerate(axes[name])
        if tuple(labels or ()) == task.vocabulary
    ]
    if not of_tokens:
        raise GatescopeError("its vocabulary is not in the order of its task's")
    for name, dimension in of_tokens:
        found[name] = found[name].index_select(dimension, torch.tensor(order))
    return found


def carried(
    architecture: Architecture, weights: Weights, old: Task, new: Task, fresh: Weights
) -> Weights:
    """`fresh` weights for the task `new`, with all that those of the task `old` can fill in."""
    before, after = architecture.axes(old), architecture.axes(new)
    labels = (label for axes in before.values() for axis in axes for label in axis or ())
    if old.vocabulary != new.vocabulary and not any(isinstance(x, str) for x in labels):
        raise _cannot(architecture, "its tokens differ")
    found = dict(fresh)
    for name, weight in weights.items():
        if name not in before:
            if name in fresh and weight.shape != fresh[name].shape:
                raise _cannot(architecture, f"{name} would change its shape")
            found[name] = weight.clone()
            continue
        for held, axes in (weight, before[name]), (fresh[name], after[name]):
            sizes = [
                n if axis is None else len(axis)
                for n, axis in zip(weight.shape, axes, strict=False)
            ]
            if len(axes) != weight.ndim or sizes != list(held.shape):
                raise _cannot(architecture, f"`axes` does not fit the shape of {name}")
        sources, targets = zip(*_shared(weight.shape, before[name], after[name]), strict=True)
        found[name] = fresh[name].to(weight, copy=True)
        found[name][_grid(targets)] = weight[_grid(sources)]
    return found


def _shared(
    shape: Sequence[int], *named: Sequence[Sequence[Hashable] | None]
) -> Iterator[tuple[list[int], list[int]]]:
    """For each axis, where the entries that both tasks have are in the one, and in the other."""
    for size, before, after in zip(shape, *named, strict=True):
        place = {label: index for index, label in enumerate(before or range(size))}
        both = [(place[x], index) for index, x in enumerate(after or range(size)) if x in place]
        yield [source for source, _ in both], [target for _, target in both]


def _grid(indices: Sequence[list[int]]) -> tuple[torch.Tensor, ...]:
    return tuple(map(torch.tensor, np.ix_(*indices)))


def _cannot(architecture: Architecture, cause: str) -> GatescopeError:
    return GatescopeError(
        f"a {architecture.kind} model can't move to this task, since {cause}: give its class a "
        "method `axes` that says which entries belong to which token or position"
    )
