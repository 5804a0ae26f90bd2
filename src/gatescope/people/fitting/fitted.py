"""Fits a model to everybody, and scores copies of it on people whom they never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import torch

from gatescope.errors import warn
from gatescope.models import Subject
from gatescope.models.devices import one_thread, without_denormals
from gatescope.models.kinds.leaky_gate import PARAMETERS, LeakyGateModel
from gatescope.models.population import Population
from gatescope.people.fitting import readable
from gatescope.people.fitting.descent import (
    Descent,
    Fitting,
    descend,
    first_weights,
    weights_in_use,
)
from gatescope.people.fitting.folds import above_chance, dealt
from gatescope.people.fitting.individuals import individuals
from gatescope.people.fitting.lessons import Lessons
from gatescope.people.likeness.candidates import Candidate
from gatescope.people.likeness.sample import LeftOut, Sample, over_seeds
from gatescope.people.likeness.standings import standings
from gatescope.people.reasons import RATED
from gatescope.waiting import Steps

_PARAMETERS = ["parameter", "value", "low", "high", "unit", "meaning"]
_REMOVALS = ["parameter", "measure", "value", "low", "high"]


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """`model` is fitted to everybody. `likeness`, `loss` and `accuracy` are of people left out.

    `accuracy` is by the model's odds, and `loss` is minus the log likelihood of a trial.
    `weights` counts those in use, and `left_out` the trials that were not, by reason.
    Only the leaky gate has `parameters`, and `removals`: the likeness lost without each.
    """

    model: Subject
    likeness: pd.DataFrame
    histories: pd.DataFrame
    participants: pd.DataFrame
    parameters: pd.DataFrame
    removals: pd.DataFrame
    curves: pd.DataFrame
    converged: bool
    loss: float
    accuracy: float
    peoples_accuracy: float
    people: int
    trials: int
    weights: int
    left_out: dict[str, int]

    def __repr__(self) -> str:
        return f"{self.likeness}\n{self.model} was fitted to {self.people:,} people"


@dataclass(frozen=True)
class _Copies:
    """Fits of one model, each to a group of people that lacks one fold. `turn` has their folds."""

    lessons: Lessons
    first: Subject
    population: Population
    turn: pd.Series
    groups: Sequence[pd.Index]
    fits: Sequence[Descent]

    def model(self, fit: Descent) -> Subject:
        """The model with this fit's weights, on the task that it began with."""
        own = {name: fit.weights[name].to(like) for name, like in self.first.weights.items()}
        found = replace(self.lessons.model, weights=own, population=self.population)
        return found.on(self.first.task)

    def left_out(self) -> LeftOut:
        return LeftOut([self.model(each) for each in self.fits], self.turn.to_dict())

    def loss(self) -> float:
        """Minus the log likelihood of a trial, under the copy that never saw its person."""
        by_copy = np.array([self.lessons.scored(self.model(f), f.weights) for f in self.fits])
        own = by_copy[self.turn[self.lessons.owners], np.arange(by_copy.shape[1])]
        return float(-own.sum() / len(self.lessons.rows))


@torch.no_grad()
@without_denormals()
@one_thread(quietly=False)
def fitted(first: Subject, sample: Sample, fitting: Fitting) -> Fitted:
    """Fits the model from these `first` weights: without each fold in turn, and then with all."""
    is_readable = isinstance(first, LeakyGateModel)
    learner = first.to("cpu").to(torch.float64) if is_readable else first
    lessons = Lessons(learner, sample.seen, sample.window)
    people = above_chance(lessons.trials, len(first.task.answers), fitting.folds)
    turn = dealt(lessons.trials, people, fitting.folds)
    groups = [people[turn[people] != fold] for fold in range(fitting.folds)]
    fit: Callable[[pd.Index], Descent] = partial(descend, lessons, fitting=fitting)
    if is_readable:
        fit = partial(readable.solve, lessons, first=first_weights(lessons), steps=fitting.steps)
    *fits, whole = (fit(each) for each in Steps([*groups, people], "Fitting"))

    participants, population = individuals(lessons, whole.weights, people)
    copies = _Copies(lessons, first, population, turn, groups, fits)
    scored = standings(sample, [Candidate(first.architecture.kind, {None: copies.left_out})])
    parameters, removals = pd.DataFrame(columns=_PARAMETERS), pd.DataFrame(columns=_REMOVALS)
    if is_readable:
        parameters = readable.parameters(lessons, people, whole.weights, population.ms)
        removals = _removals(sample, copies, fitting.steps) if fitting.removals else removals

    named = {f"without fold {n}": each for n, each in enumerate(fits, 1)} | {"everybody": whole}
    curves = [(name, *point) for name, each in named.items() for point in each.curve.items()]
    if late := ", ".join(name for name, each in named.items() if not each.converged):
        warn(f"the fit has not converged within {fitting.steps:,} steps ({late}): raise --steps")
    reasons = sample.seen.trials["reason"]
    return Fitted(
        model=copies.model(whole),
        likeness=scored.table,
        histories=scored.histories,
        participants=participants,
        parameters=parameters,
        removals=removals,
        curves=pd.DataFrame(curves, columns=["fit", "step", "loss"]),
        converged=not late,
        loss=copies.loss(),
        accuracy=float(scored.models["accuracy"].item()),
        peoples_accuracy=float(sample.trials["outcome"].eq("correct").mean()),
        people=scored.people,
        trials=scored.trials,
        weights=weights_in_use(lessons, whole.weights, people),
        left_out=reasons[~reasons.isin(RATED)].value_counts().to_dict(),
    )


def _removals(sample: Sample, copies: _Copies, steps: int) -> pd.DataFrame:
    """The likeness lost when each of the leaky gate's weights is 0, and the rest are refitted."""
    whole, rows = sample.score(copies.left_out()).scores, []
    for name in Steps(list(PARAMETERS), "Removing parameters"):
        starts = zip(copies.groups, copies.fits, strict=True)
        again = [readable.solve(copies.lessons, g, fit.weights, steps, name) for g, fit in starts]
        less = sample.score(replace(copies, fits=again).left_out()).scores
        rows += [(name, m, *over_seeds([whole[m].beyond(less[m])])[:3]) for m in sample.variances]
    return pd.DataFrame(rows, columns=_REMOVALS)
