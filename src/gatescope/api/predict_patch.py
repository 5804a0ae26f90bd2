"""`predict`, `patch` and `steer`: a model's answers, as they are and after a change inside it."""

from typing import Any

import pandas as pd

from gatescope.analysis import answers
from gatescope.analysis.sequences import Sequences, as_trials, with_room_for
from gatescope.patching import At, Job
from gatescope.patching.paths import Names, read_paths
from gatescope.patching.steering import Steering
from gatescope.reports.display.notebook import shaded
from gatescope.store.opening import Model, load
from gatescope.tasks import Pairs
from gatescope.tasks.registry import GivenTask


def predict(
    model: Model, sequences: Sequences, *, device: str | None = None, task: GivenTask = None
) -> pd.DataFrame:
    """A row per target. Text, or a `Path`, has one sequence a line, whose last trial is the target.

    `answer` is the right one, and is missing where the rules leave it undefined.
    `sequence` and `trial` count from 0, and say which target a row is.
    `task` is another task to test on, or settings that change the model's own. Its `trials` are
    raised to fit the longest sequence.
    """
    model, trials = with_room_for(load(model, task, device=device, move=True), sequences)
    return shaded(answers.predictions(model, trials), model, {"": Job(trials)})


def patch(
    model: Model,
    pairs: Pairs,
    sender: Names,
    receiver: Names,
    at: At = "all",
    *,
    repair: bool = False,
    attention: bool = False,
    device: str | None = None,
) -> pd.DataFrame:
    """Patch the direct paths from senders to receivers. A row per pair.

    The corrupt run's activations go into the clean run, or with `repair` the other way. `success`
    says whether the patched prediction is the right answer of the sequence that they came from.
    With `attention`, each run has a column that maps heads to their attention from the query.
    A receiver written as "L1.k@0-3" has positions of its own, in place of `at`.
    """
    model = load(model, device=device)
    jobs = answers.patch_jobs(model, pairs, read_paths(sender, receiver, at), repair)
    return shaded(answers.patched(model, jobs, attention), model, jobs)


def steer(
    model: Model,
    trials: Sequences | Pairs,
    vector: Any,
    receiver: Names,
    at: At = "all",
    *,
    space: str | None = None,
    attention: bool = False,
    device: str | None = None,
) -> pd.DataFrame:
    """Add a vector at a receiver. A row per target, with `patch`'s columns and `changed`.

    Of pairs, the clean run is steered, and only they have the corrupt run's columns and `success`.
    `vector` may have an axis of targets before its width, and one of tokens after it.
    `space` is "input", where a patch goes, or "own", for the key or the gate itself.
    The vector's width settles that. If it fits both, `space` must be given.
    """
    model = load(model, device=device, pretrained=False)
    given = trials if isinstance(trials, Pairs) else as_trials(model.task, trials)
    return answers.steered(model, given, Steering(vector, receiver, at, space), attention)
