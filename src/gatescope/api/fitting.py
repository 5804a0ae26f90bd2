"""Fitting a model to people, simulating people from it, and planning a study."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gatescope.api.plots import plotter
from gatescope.api.training import listed
from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.models import Subject
from gatescope.models.devices import check_device
from gatescope.models.kinds.leaky_gate import LeakyGate
from gatescope.models.kinds.lstm import LSTM
from gatescope.people import saving
from gatescope.people.costs.scoring import Behaviour, people_or_none
from gatescope.people.fitting.descent import Fitting
from gatescope.people.fitting.fitted import Fitted, fitted
from gatescope.people.fitting.power import needed
from gatescope.people.fitting.simulation import simulated
from gatescope.people.likeness.sample import Sample
from gatescope.people.reading import People
from gatescope.people.seen import SeenReferenceBack, read_seen
from gatescope.people.seen.showing import of_length
from gatescope.reports.figures.likeness import fit_against_people
from gatescope.store.model_file import save
from gatescope.store.opening import Model, load
from gatescope.store.seed_folder import MODEL
from gatescope.studies.one_setting import GivenModel, architecture_of
from gatescope.tasks import ReferenceBack
from gatescope.tasks.registry import GivenTask, changed_task


def fit(
    people: People,
    task: GivenTask | str = None,
    model: GivenModel = None,
    *,
    seed: int = Fitting.seed,
    folds: int = Fitting.folds,
    steps: int = Fitting.steps,
    lr: float = Fitting.lr,
    removals: bool = True,
    history: int = 4,
    window: int | None = None,
    plot: Location | None = None,
    out: Location | None = None,
    device: str = "cpu",
    **options: Any,
) -> Fitted:
    """Fit a model to people's responses and times. It takes `behaviour`'s options.

    `model` is "lstm" (the default), "transformer", "ssm", "leaky-gate", an architecture or
    FILE.py:CLASS. The settings of reference-back that `task` leaves out are found from the trials.
    It is scored on each of so many `folds` of the people, by a copy that was fitted to the others.
    Without `removals`, the leaky gate is not fitted again without each of its parameters.
    `history` and `window` are as in `likeness`.
    """
    draw, outputs = plotter(plot), saving.paths(saving.OF_FIT, out)
    fitting = Fitting(seed, folds, steps, lr, removals)
    architecture = architecture_of(model, LSTM.kind)
    check_device(device)
    if architecture.learns_from_reward:
        raise GatescopeError(f"{architecture.kind} learns from reward, and a fit needs gradients")
    if out is not None:
        saving.check_room(Path(out, MODEL))
    task = {"name": task} if isinstance(task, str) else task or {}
    done = changed_task(ReferenceBack(), task)
    seen = read_seen(done, people, options, outputs.values())
    sample = Sample(seen, history, window)
    if isinstance(seen, SeenReferenceBack) and isinstance(task, Mapping):
        done = changed_task(done, {k: v for k, v in seen.settings().items() if k not in task})
    if window is not None:
        if isinstance(architecture, LeakyGate):
            raise GatescopeError(f"{architecture.kind} takes whole blocks: leave out the window")
        done = of_length(done, window + int(seen.openings(done).max()))
    architecture.check_fits(done)
    seen.check_can_see(done)
    weights = architecture.initial_weights(done, np.random.default_rng([seed, 0]))
    found = fitted(replace(architecture.build(done, weights), past=()).to(device), sample, fitting)
    if out is not None:
        save(found.model, Path(out, MODEL))
    saving.write_tables(found, outputs)
    draw(fit_against_people, found.likeness, found.histories)
    return found


def simulate(
    model: Model,
    people: int = 30,
    *,
    count: int = 20,
    seed: int = 0,
    task: GivenTask = None,
    out: Location | None = None,
) -> pd.DataFrame:
    """Made-up people from a fitted model, with a row for each trial. Each does `count` blocks.

    `task` changes the model's own, as {"trials": 100} does the length of a block.
    """
    table = simulated(load(model, task, move=True), people, count, seed)
    if out is not None:
        saving.write_list(table, Path(out))
    return table


def power(
    model: Model | None = None,
    people: People | Behaviour | None = None,
    *,
    trials: int | Iterable[int] = (100, 200, 400, 800),
    power: float = 0.8,
    **options: Any,
) -> pd.DataFrame:
    """How many people each cost of reference-back needs, if each does so many `trials`.

    Give a fitted `model`, or a pilot's `people` with `behaviour`'s options.
    """
    if (model is None) == (people is None):
        raise GatescopeError("give either a fitted model, or a pilot's files as --people")
    source: Behaviour | Subject = people_or_none(people, options) or load(model or "")
    return needed(source, listed(trials), power)
