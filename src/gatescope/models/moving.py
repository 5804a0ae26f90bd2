"""Moves a model to another task. Tokens are matched by name, and positions by number."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.models.subject import Architecture, Labels, Subject, Weights, logits_array
from gatescope.own_code import explain, is_own
from gatescope.tasks import Task

_MOST_NAMED = 4
_GO_ON = "go on training it on this task, with train --start"


def moved(model: Subject, task: Task) -> Subject:
    """The model on another task, computing what it did. Nothing is filled in for what it lacks."""
    architecture = model.architecture
    if not isinstance(architecture, Architecture):
        check_known("token", model.task.vocabulary, task.vocabulary, "train one on this task")
        if task.vocabulary != model.task.vocabulary:
            raise GatescopeError(
                "the model numbers its tokens as its own task does, and this task has other "
                "numbers: keep the tokens as they are, or give it an Architecture with `axes`"
            )
        return checked(model, retasked(model, task, model.weights))
    try:
        found = retasked(model, task, _weights(architecture, model.weights, model.task, task))
    except GatescopeError:
        if model.trained_on is None:
            raise
        raise GatescopeError(
            "the model is on another task already, and has only the weights that that one needs: "
            "start again from the model as it was trained, and give the larger task"
        ) from None
    if not (is_own(model) or is_own(architecture)):
        return found
    try:
        return checked(model, found)
    except GatescopeError:
        # Its `build` may make something of the task, such as a module of the right size.
        rebuilt = architecture.build(task, found.weights)
        kept = "data_seed", "trained_on", "past", "population"
        history = {name: getattr(found, name) for name in kept}
        return checked(model, replace(rebuilt, **history))


def retasked(model: Subject, task: Task, weights: Weights) -> Subject:
    first = model.first_task
    return replace(model, task=task, weights=weights, trained_on=None if task == first else first)


def check_own_task(model: Subject) -> None:
    if model.trained_on is not None:
        raise GatescopeError(
            "a model file, an export or an explorer would say that this model was trained on the "
            "task that it is only being tested on: give the original"
        )


def check_known(
    noun: str, known: Iterable[Hashable], needed: Iterable[Hashable], remedy: str = _GO_ON
) -> None:
    has = set(known)
    if lacking := [repr(label) for label in needed if label not in has]:
        more = f" and {len(lacking) - _MOST_NAMED:,} more" * (len(lacking) > _MOST_NAMED)
        raise GatescopeError(
            f"the model has no weights for the {noun} {', '.join(lacking[:_MOST_NAMED])}{more}: "
            f"test it on a task that has only what it knows, or {remedy}"
        )


def checked(model: Subject, found: Subject) -> Subject:
    """`found`, if it runs on its task and gives the model's logits. A user's code may not."""
    old, new = model.task, found.task
    tokens = new.sample(2).tokens
    try:
        after = logits_array(found, tokens)
        if after.shape[:2] != tokens.shape:
            raise ValueError(f"it gives logits for {after.shape[1]} positions")
    except Exception as error:
        raise GatescopeError(
            f"the model fails on this task's sequences of {new.context:,} tokens, with "
            f"{explain(error)}. Its own have {model.first_task.context:,}: keep to that "
            "length, or use a model that takes any"
        ) from None
    if not set(new.vocabulary) <= set(old.vocabulary):
        return found
    ids, length = old.ids(new.vocabulary), min(old.context, new.context)
    before, again = (logits_array(model, ids[tokens[:, :length]])[..., ids] for _ in range(2))
    read = slice(None), slice(new.width - 2, length, new.width), new.answer_ids
    steady = np.array_equal(before, again, True)
    if steady and not np.allclose(after[read], before[read], 1e-3, 1e-3, True):
        raise GatescopeError(
            "on this task the model would give other logits for the same words: let its run "
            "depend on earlier tokens alone, and let `axes` name every weight that has entries "
            "for tokens or positions"
        )
    return found


def _weights(architecture: Architecture, weights: Weights, old: Task, new: Task) -> Weights:
    """The weights for the task `new`, if they have all the tokens and positions that it needs."""
    before, after = architecture.axes(old), architecture.axes(new)
    pairs = [
        (name, known, needed)
        for name in weights
        if name in before
        for known, needed in zip(before[name], after[name], strict=True)
        if known is not None and needed is not None
    ]
    named = [(known, needed) for _, known, needed in pairs if not _are_positions(needed)]
    for known, needed in named or [(old.vocabulary, new.vocabulary)]:
        tokens = all(label is None or label in new.vocabulary for label in needed)
        check_known("token" if tokens else "cue", known, needed)
    architecture.check_fits(new)
    fresh = architecture.initial_weights(new, np.random.default_rng(0))
    found = carried(architecture, weights, old, new, fresh)
    for name, known, needed in pairs:
        longer = _are_positions(needed) and len(needed) > len(known)
        if longer and not _is_formula(architecture, new, name, found[name], fresh[name]):
            raise GatescopeError(
                f"the model has learned {len(known):,} positions, and this task needs "
                f"{len(needed):,}: use fewer trials, or {_GO_ON}. A recurrent model takes any "
                "length, and so does a Transformer with positions rotary or none"
            )
    return {name: found[name] for name in weights}


def _are_positions(labels: Sequence[Hashable]) -> bool:
    return all(isinstance(label, int) for label in labels)


def _is_formula(
    architecture: Architecture, task: Task, name: str, found: torch.Tensor, fresh: torch.Tensor
) -> bool:
    """Whether a weight is untrained, the same for any seed, and the model's, as sinusoids are."""
    return (
        name in architecture.frozen()
        and torch.allclose(found, fresh.to(found), 1e-6, 1e-7)
        and fresh.equal(architecture.initial_weights(task, np.random.default_rng(1))[name])
    )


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
        sources, targets = zip(*map(_shared, weight.shape, before[name], after[name]), strict=True)
        found[name] = fresh[name].to(weight, copy=True)
        found[name][np.ix_(*targets)] = weight[np.ix_(*sources)]
    return found


def _shared(size: int, before: Labels, after: Labels) -> tuple[list[int], list[int]]:
    """Where the entries of an axis that both tasks have are in the one, and in the other."""
    place = {label: index for index, label in enumerate(before or range(size))}
    both = [(place[x], index) for index, x in enumerate(after or range(size)) if x in place]
    return [source for source, _ in both], [target for _, target in both]


def _cannot(architecture: Architecture, cause: str) -> GatescopeError:
    remedy = "give its class a method `axes` that says which token or position each entry is for"
    return GatescopeError(
        f"a {architecture.kind} model can't move to this task, since {cause}: "
        + (remedy if is_own(architecture) else "train or fit a new one on this task")
    )


def in_token_order(
    architecture: Architecture, weights: Weights, task: Task, order: list[int]
) -> Weights:
    """Reorder the weights of a model whose token `order[i]` is the task's token i."""
    found: Weights = {}
    for name, axes in architecture.axes(task).items():
        for dimension, labels in enumerate(axes):
            if tuple(labels or ()) == task.vocabulary:
                weight = found.get(name, weights[name])
                found[name] = weight.index_select(dimension, torch.tensor(order))
    if not found:
        raise GatescopeError("its vocabulary is not in the order of its task's")
    return weights | found
