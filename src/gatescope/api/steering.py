"""A model's answers with a vector of the user's added inside it."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from gatescope.api.inspection import listed, runs_table
from gatescope.api.other_task import open_trials
from gatescope.errors import GatescopeError
from gatescope.patching import At, Job, run_jobs
from gatescope.patching.steering import plan, run_steered
from gatescope.store.opening import Model, load
from gatescope.tasks import Pairs, Trials


def steer(
    model: Model,
    trials: str | Iterable[str] | Trials | Pairs,
    vector: Any,
    receiver: str | Iterable[str],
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
    if isinstance(trials, Pairs):
        trials.check_some()
        given = {"clean": trials.clean, "corrupt": trials.corrupt}
    else:
        given = {"clean": open_trials(model.task, trials)}
    if not len(clean := given["clean"]):
        raise GatescopeError("there is no target to steer")
    at = at if isinstance(at, str) or not isinstance(at, Iterable) else list(at)
    steering = plan(model, clean, vector, listed(receiver), at, space)
    found = run_jobs(model, [Job(each) for each in given.values()], attention=attention)
    readouts = dict(zip(given, found, strict=True))
    steered = readouts["patched"] = run_steered(model, clean, steering, attention)
    table = runs_table(model, given, readouts, attention)
    if isinstance(trials, Pairs):
        table["success"] = steered.prediction == trials.corrupt.answer
    return table.assign(changed=steered.prediction != readouts["clean"].prediction)
