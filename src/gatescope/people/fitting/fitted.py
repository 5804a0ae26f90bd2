"""Fits a model to everybody, and scores copies of it on people whom they never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import torch

from gatescope.errors import warn
from gatescope.models import Subject, Weights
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
from gatescope.waiting import Steps, stages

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


@torch.no_grad()
@without_denormals()
def fitted(first: Subject, sample: Sample, fitting: Fitting) -> Fitted:
    """Fits the model from these `first` weights: without each fold in turn, and then with all."""
    is_readable = isinstance(first, LeakyGateModel)
    lessons = Lessons(
        first.to("cpu").to(torch.float64) if is_readable else first, sample.seen, sample.window
    )
    people = above_chance(lessons.trials, len(first.task.answers), fitting.folds)
    turn = dealt(lessons.trials, people, fitting.folds)
    groups = [people[turn[people] != fold] for fold in range(fitting.folds)]
    fit: Callable[[pd.Index], Descent] = partial(descend, lessons, fitting=fitting)
    if is_readable:
        fit = partial(readable.solve, lessons, first=first_weights(lessons), steps=fitting.steps)
    with (
        one_thread(quietly=False),
        stages("Fitting", 1, 5 * is_readable * fitting.removals) as stage,
    ):
        *copies, whole = stage(lambda: [fit(each) for each in Steps([*groups, people], "Fitting")])
        participants, population = individuals(lessons, whole.weights, people)

        def left_out(found: Sequence[Descent]) -> LeftOut:
            models = [_model(lessons, first, each.weights, population) for each in found]
            return LeftOut(models, turn.to_dict())

        scored = standings(
            sample, [Candidate(first.architecture.kind, {None: lambda: left_out(copies)})]
        )
        parameters, removals = pd.DataFrame(columns=_PARAMETERS), pd.DataFrame(columns=_REMOVALS)
        if is_readable:
            parameters = readable.parameters(lessons, people, whole.weights, population.ms)
        if is_readable and fitting.removals:
            removals = stage(_removals, sample, lessons, fitting, groups, copies, left_out)
        each_fold = zip(left_out(copies).models, copies, strict=True)
        likelihoods = np.array([lessons.scored(model, own.weights) for model, own in each_fold])
        total = likelihoods[turn[lessons.owners], np.arange(len(lessons.owners))].sum()
        in_use = weights_in_use(lessons, whole.weights, people)
    named = {f"without fold {n}": each for n, each in enumerate(copies, 1)} | {"everybody": whole}
    curves = [(name, *point) for name, each in named.items() for point in each.curve.items()]
    if late := [name for name, each in named.items() if not each.converged]:
        warn(
            f"the fit has not converged within {fitting.steps:,} steps ({', '.join(late)}): "
            "raise --steps"
        )
    return Fitted(
        _model(lessons, first, whole.weights, population),
        scored.table,
        scored.histories,
        participants,
        parameters,
        removals,
        pd.DataFrame(curves, columns=["fit", "step", "loss"]),
        not late,
        float(-total / len(lessons.rows)),
        float(scored.models["accuracy"].item()),
        float(sample.trials["outcome"].eq("correct").mean()),
        scored.people,
        scored.trials,
        in_use,
        sample.seen.trials["reason"].value_counts().drop(list(RATED), errors="ignore").to_dict(),
    )


def _model(lessons: Lessons, first: Subject, weights: Weights, population: Population) -> Subject:
    """The model with these weights, on the task that it began with."""
    own = {name: weights[name].to(like) for name, like in first.weights.items()}
    return replace(lessons.model, weights=own, population=population).on(first.task)


def _removals(
    sample: Sample,
    lessons: Lessons,
    fitting: Fitting,
    groups: Sequence[pd.Index],
    copies: Sequence[Descent],
    left_out: Callable[[Sequence[Descent]], LeftOut],
) -> pd.DataFrame:
    """The likeness lost when each of the leaky gate's weights is 0, and the rest are refitted."""
    whole, rows = sample.score(left_out(copies)).scores, []
    for name in Steps(list(PARAMETERS), "Removing parameters"):
        starts = zip(groups, copies, strict=True)
        again = [readable.solve(lessons, g, c.weights, fitting.steps, name) for g, c in starts]
        less = sample.score(left_out(again)).scores
        rows += [(name, m, *over_seeds([whole[m].beyond(less[m])])[:3]) for m in sample.variances]
    return pd.DataFrame(rows, columns=_REMOVALS)
