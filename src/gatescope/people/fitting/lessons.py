"""People's trials as a model learns from them: a few whole sittings at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from gatescope.errors import GatescopeError
from gatescope.models import Subject, Weights
from gatescope.models.devices import as_ids
from gatescope.people.fitting.likelihood import Responses
from gatescope.people.reasons import RATED
from gatescope.people.seen import Seen
from gatescope.people.seen.showing import Showing
from gatescope.tasks.symmetry import mere_labels, shuffled_ids, without_answers

# It stands among the weights while they are fitted: the log deviations of people's two factors.
DEVIATIONS = "people.log_deviations"
_TRIALS_IN_A_STEP, _TRIALS_AT_ONCE = 2000, 8000


class Batch(NamedTuple):
    """Sequences, and for each of the `responses` its sequence and the position of its query."""

    responses: Responses
    tokens: Tensor
    sequence: Tensor
    query: Tensor


class Lessons:
    """Every answered trial. `model` is the one given, made to take people's sequences.

    `owners` has each sitting's person.
    """

    def __init__(self, model: Subject, seen: Seen, window: int | None) -> None:
        self.rows = np.flatnonzero(seen.trials["reason"].isin(RATED) & seen.filled)
        self.trials = seen.trials.iloc[self.rows]
        self.showing = Showing(model, seen, self.rows, window)
        self.model, self._window = self.showing.model, window
        self.responses = Responses.of(self.trials, model.task)
        sittings = self.trials["participant"].groupby(self.responses.sitting.numpy())
        self._sittings, self.owners = sittings.indices, sittings.first().to_numpy()

    def steady(self, people: pd.Index) -> list[Batch]:
        """All of these people's trials, the same every time. Their sittings keep their order."""
        parts = self._in_parts(np.flatnonzero(pd.Index(self.owners).isin(people)), _TRIALS_AT_ONCE)
        return [self._batch(each, None) for each in parts]

    def shuffled(self, people: pd.Index, rng: np.random.Generator) -> Iterator[Batch]:
        """Their trials over and over, with new names for symbols and new places for any cuts."""
        sittings = np.flatnonzero(pd.Index(self.owners).isin(people))
        while True:
            for each in self._in_parts(rng.permutation(sittings), _TRIALS_IN_A_STEP):
                yield self._batch(each, rng)

    def logits(self, weights: Weights, batch: Batch) -> Float[Tensor, "trial answer"]:
        own = {name: weights[name] for name in self.model.weights}
        logits = replace(self.model, weights=own).run(batch.tokens).logits
        return logits[batch.sequence, batch.query][:, self.model.task.answer_ids.tolist()].cpu()

    def log_likelihood(self, weights: Weights, batch: Batch) -> Float[Tensor, " sitting"]:
        found = batch.responses.log_likelihood(self.logits(weights, batch), weights[DEVIATIONS])
        if not found.isfinite().all():
            raise GatescopeError("the fit diverged: lower the learning rate, lr")
        return found

    def scored(self, model: Subject, weights: Weights) -> Float[Tensor, " sitting"]:
        """Every sitting's log likelihood under a fitted model, shown as `likeness` shows it."""
        logits = Showing(model, self.showing.seen, self.rows, self._window).read().logits
        logits = logits[:, self.model.task.answer_ids]
        return self.responses.log_likelihood(torch.tensor(logits), weights[DEVIATIONS])

    def _in_parts(self, sittings: np.ndarray, size: int) -> list[np.ndarray]:
        """The sittings' trials, in parts of about so many."""
        rows = [self._sittings[each] for each in sittings]
        count = int(np.clip(round(sum(map(len, rows)) / size), 1, len(rows)))
        parts = np.array_split(np.arange(len(rows)), count)
        return [np.concatenate([rows[index] for index in part]) for part in parts]

    def _batch(self, chosen: np.ndarray, rng: np.random.Generator | None) -> Batch:
        """A block that is too long is cut into windows, so that every position of one is fitted."""
        showing, task, rows = self.showing, self.model.task, self.rows[chosen]
        place, size = rows - showing.first[chosen], showing.size
        shift = rng.integers(size) if rng and showing.is_cut else 0
        start = rows - np.minimum((place + shift) % size, place)
        tokens, sequence, trial = showing.sequences(rows, start)
        tokens = without_answers(task, tokens[:, : (trial.max() + 1) * task.width], rng)
        if rng:
            names = shuffled_ids(task, mere_labels(task), len(tokens), rng)
            tokens = np.take_along_axis(names, tokens, 1)
        places = tokens, sequence, (trial + 1) * task.width - 2
        return Batch(self.responses[chosen], *(as_ids(each, self.model.device) for each in places))
