"""A few numbers that a user's model or task gives, by which a file knows the code that made it."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch

from gatescope.analysis.scores import scores
from gatescope.models import Architecture
from gatescope.models.subject import Subject, logits_array
from gatescope.own_code import is_own
from gatescope.tasks import Task, split
from gatescope.tasks.identity import trials_digest

_SEQUENCES, _KEPT = 4, 64  # saved logits are of these, so they can never change


def logits_to_save(model: Subject) -> list[float] | None:
    """The logits for its file. None for a built-in model, and for one that is random."""
    if not (is_own(model) or is_own(model.architecture)):
        return None
    logits = answer_logits(model)
    return None if logits is None else logits.round(6).tolist()


def has_logits(model: Subject, saved: Sequence[float] | None) -> bool:
    """Whether it gives the saved logits, as far as that can be told."""
    if saved is None or (logits := answer_logits(model)) is None:
        return True
    # Processors round differently, by the size of a sum's terms. A mask's -1e9 is no such term.
    size = min(np.abs(logits[np.isfinite(logits)]).max(initial=0), 10)
    return len(saved) == len(logits) and np.allclose(saved, logits, 1e-4, 1e-5 + 1e-3 * size, True)


def untrained_loss(architecture: Architecture, task: Task, data_seed: int) -> float:
    """The dev loss of seed 0's first weights: a run folder begins before it has any model."""
    model = architecture.build(
        task, architecture.initial_weights(task, np.random.default_rng([0, 0]))
    )
    return scores(model, split(task, "dev", data_seed=data_seed))["loss"]


def dev_digest(task: Task, data_seed: int) -> str:
    """A digest of the dev split. It is all that a run folder of 0.1 has of a task's rules."""
    return trials_digest(split(task, "dev", data_seed=data_seed))


def answer_logits(model: Subject) -> np.ndarray | None:
    """Every answer's logit, at some scored positions. None if the model does not repeat itself."""
    trials, answers = model.task.sample(_SEQUENCES), np.sort(model.task.answer_ids)
    logits = _steady_logits(model, trials.tokens)
    if logits is None:
        return None
    # A task may score so few trials that these sequences have none.
    scored = logits[trials.sequence, trials.query] if len(trials) else logits[:, -2]
    count = min(max(_KEPT // len(answers), 2), len(scored))
    return scored[np.arange(1, count + 1) * len(scored) // count - 1][:, answers].flatten()


def _steady_logits(model: Subject, tokens: np.ndarray) -> np.ndarray | None:
    """Its logits as saved, if two runs agree and draw nothing: a rare draw may not show in them."""
    before = _random_states()
    try:
        for precision in torch.float32, torch.float64:
            # A model that runs in neither on the CPU can still be trained and saved.
            with suppress(Exception):
                saved = {n: w.float().to("cpu", precision) for n, w in model.weights.items()}
                copy = replace(model, weights=saved)
                one, other = logits_array(copy, tokens), logits_array(copy, tokens)
                steady = _random_states() == before and np.array_equal(one, other, True)
                return one if steady else None
        return None
    finally:  # so that saving changes no later draw
        torch.set_rng_state(torch.tensor(before[0], dtype=torch.uint8))
        np.random.set_state(before[1])
        random.setstate(before[2])


def _random_states() -> tuple[Any, ...]:
    name, keys, *rest = cast(Any, np.random.get_state())
    return torch.get_rng_state().tolist(), (name, keys.tolist(), *rest), random.getstate()
