"""A model on another task, computing what it did. Nothing is filled in for what it lacks."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.models.carrying import carried
from gatescope.models.devices import as_ids, exact_products
from gatescope.models.subject import Architecture, Subject, Weights
from gatescope.own_code import explain, is_own
from gatescope.tasks import Task

_MOST_NAMED = 4
_GO_ON = "go on training it on this task, with train --start"


def moved(model: Subject, task: Task) -> Subject:
    architecture, own = model.architecture, is_own(model) or is_own(model.architecture)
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
    if not own:
        return found
    try:
        return checked(model, found)
    except GatescopeError:
        # Its `build` may make something of the task, such as a module of the right size.
        rebuilt = architecture.build(task, found.weights)
        history = {name: getattr(found, name) for name in ("data_seed", "trained_on", "past")}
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
    """For code that is not ours: it must run on the task, and give the logits that it gave."""
    old, new = model.task, found.task
    tokens = new.sample(2).tokens
    try:
        after = _logits(found, tokens)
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
    before, again = (_logits(model, ids[tokens[:, :length]])[..., ids] for _ in range(2))
    read = slice(None), slice(new.width - 2, length, new.width), new.answer_ids
    steady = np.array_equal(before, again, True)
    if steady and not np.allclose(after[read], before[read], 1e-3, 1e-3, True):
        raise GatescopeError(
            "on this task the model would give other logits for the same words: let its run "
            "depend on earlier tokens alone, and let `axes` name every weight that has entries "
            "for tokens or positions"
        )
    return found


@torch.no_grad()
@exact_products()
def _logits(model: Subject, tokens: np.ndarray) -> np.ndarray:
    return model.run(as_ids(tokens, model.device)).logits.cpu().double().numpy().copy()


def _weights(architecture: Architecture, weights: Weights, old: Task, new: Task) -> Weights:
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
    """As sinusoids are: never trained, the same for any seed, and the model's as far as it goes."""
    return (
        name in architecture.frozen()
        and torch.allclose(found, fresh.to(found), 1e-6, 1e-7)
        and fresh.equal(architecture.initial_weights(task, np.random.default_rng(1))[name])
    )
