"""A model's answers to given sequences, as they are and under a patch."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from gatescope.analysis import scores
from gatescope.api.other_task import TestTask, with_trials
from gatescope.errors import GatescopeError, GatescopeWarning
from gatescope.models import Subject
from gatescope.patching import At, Job, Path, Readout, run_jobs
from gatescope.reports.display import notebook as display
from gatescope.reports.display import sequences as display_sequences
from gatescope.reports.display.sequences import Strip
from gatescope.store.opening import Model, load
from gatescope.tasks import Pairs, Trials

_DRAWN_TARGETS, _DRAWN_PAIRS = 5, 2


def predict(
    model: Model,
    sequences: str | Iterable[str] | Trials,
    *,
    device: str | None = None,
    task: TestTask = None,
) -> pd.DataFrame:
    """A row per target. Text has one sequence a line, whose last trial is the target.

    `answer` is the right one, and is missing where the rules leave it undefined.
    `sequence` and `trial` count from 0, and say which target a row is.
    `task` is another task to test on, or settings that change the model's own. Its `trials` are
    raised to fit the longest sequence.
    """
    subject, trials = with_trials(
        load(model, task, device=device, move=True), sequences, "the text", model
    )
    columns = _answers(scores.read(subject, trials))
    places = {"sequence": trials.sequence, "trial": trials.trial}
    table = pd.DataFrame(columns | {"answer": _right_answers(trials)} | places)

    def picture() -> str:
        strips = display_sequences.predicted(subject, trials, _DRAWN_TARGETS)
        note = f"The first {len(strips)} of {len(table):,}. " * (len(strips) < len(table))
        note += display_sequences.key(subject)
        return display.strips_html([strips], subject.task.width, note)

    return display.drawn(table, picture) if len(table) else table


def patch(
    model: Model,
    pairs: Pairs,
    sender: str | Iterable[str],
    receiver: str | Iterable[str],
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
    pairs.check_some()
    paths = read_paths(sender, receiver, at)
    table = _patch(model, pairs, paths, repair, attention)

    def picture() -> str:
        first = pairs.select(slice(_DRAWN_PAIRS))
        with warnings.catch_warnings(action="ignore", category=GatescopeWarning):  # given before
            found = _patch(model, first, paths, repair, attention=True)
        strips = patch_strips(model, first, found, paths, repair)
        note = (
            f"The patch succeeds in {table['success'].sum():,} of {len(table):,} pairs. Edited "
            f"tokens are outlined, and patched ones underlined. {display_sequences.key(model)}"
        )
        return display.strips_html(strips, model.task.width, note)

    return display.drawn(table, picture)


def patch_strips(
    model: Subject, pairs: Pairs, table: pd.DataFrame, paths: list[Path], repair: bool
) -> list[list[Strip]]:
    """Each pair's three runs. `table` is what `patch` gives for them, with attention."""
    with warnings.catch_warnings(action="ignore", category=GatescopeWarning):  # given before
        at = np.hstack([leg.positions for leg in _job(model, pairs, paths, repair).legs])
    return [
        display_sequences.patched(model, pairs, row, found, set(at[row].tolist()), repair)
        for row, found in enumerate(table.to_dict("records"))
    ]


def read_paths(sender: str | Iterable[str], receiver: str | Iterable[str], at: At) -> list[Path]:
    """A path for each distinct set of places."""
    by_places: dict[str | None, list[str]] = {}
    for written in listed(receiver):
        name, sign, places = str(written).partition("@")
        by_places.setdefault(places if sign else None, []).append(name)
    senders = listed(sender)
    at = at if isinstance(at, str) or not isinstance(at, Iterable) else list(at)
    if by_places and None not in by_places and at != "all":
        raise GatescopeError(
            f"every receiver has places of its own, so {at} would go unused: leave it out"
        )
    return [
        Path(senders, tuple(names), at if places is None else places)
        for places, names in (by_places or {None: []}).items()
    ]


def _job(model: Subject, pairs: Pairs, paths: list[Path], repair: bool) -> Job:
    job = Job.patching(model, pairs, *paths, repair=repair)
    parts = Counter(part for leg in job.legs for part in leg.receivers)
    if twice := sorted(part for part in parts if parts[part] > 1):
        raise GatescopeError(
            f"the receiver {twice[0]} is given twice, with different places: name it once, "
            "with all of them, as in L1.k@0-3,8"
        )
    return job


def _patch(
    model: Subject, pairs: Pairs, paths: list[Path], repair: bool, attention: bool
) -> pd.DataFrame:
    jobs = Job(pairs.clean), Job(pairs.corrupt), _job(model, pairs, paths, repair)
    found = run_jobs(model, jobs, attention=attention)
    readouts = dict(zip(("clean", "corrupt", "patched"), found, strict=True))
    table = runs_table(model, {"clean": pairs.clean, "corrupt": pairs.corrupt}, readouts, attention)
    wanted = (pairs.clean if repair else pairs.corrupt).answer
    return table.assign(success=readouts["patched"].prediction == wanted)


def runs_table(
    model: Subject, given: Mapping[str, Trials], readouts: Mapping[str, Readout], attention: bool
) -> pd.DataFrame:
    """A row per clean target: the right answer of each given side, and what each run answers."""
    clean = given["clean"]
    columns = {"sequence": clean.sequence, "trial": clean.trial}
    columns |= {f"{side}_answer": _right_answers(trials) for side, trials in given.items()}
    for run, readout in readouts.items():
        columns |= {f"{run}_{name}": column for name, column in _answers(readout).items()}
        if attention:
            columns[f"{run}_attention"] = np.array(
                [
                    dict(zip(model.heads(), patterns[:, : query + 1], strict=True))
                    for patterns, query in zip(readout.attention, clean.query, strict=True)
                ]
            )
    return pd.DataFrame(columns)


def _right_answers(trials: Trials) -> np.ndarray:
    return trials.task.words(np.where(trials.decided, trials.answer, -1))


def _answers(readout: Readout) -> dict[str, np.ndarray]:
    return {
        "prediction": readout.task.words(readout.prediction),
        "logit_diff": readout.logit_diff.astype(float),
    }


def listed(names: str | Iterable[str]) -> tuple[str, ...]:
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(map(str, names if several else [names]))
