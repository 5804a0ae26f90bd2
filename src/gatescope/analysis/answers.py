"""Tables of a model's answers, a row per target: as they are, under a patch, and steered."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gatescope.analysis.scores import read
from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.patching import Job, Path, Readout, run_jobs
from gatescope.patching.steering import Steering, run_steered
from gatescope.tasks import Pairs, Trials
from gatescope.tasks.machine import NOTHING


def predictions(model: Subject, trials: Trials) -> pd.DataFrame:
    table = pd.DataFrame(_said(model, read(model, trials)))
    return table.assign(answer=right_answers(trials), sequence=trials.sequence, trial=trials.trial)


def patch_jobs(model: Subject, pairs: Pairs, paths: Sequence[Path], repair: bool) -> dict[str, Job]:
    """The clean, the corrupt and the patched run of these pairs."""
    pairs.check_some()
    job = Job.patching(model, pairs, *paths, repair=repair)
    parts = Counter(part for leg in job.legs for part in leg.receivers)
    if twice := sorted(part for part in parts if parts[part] > 1):
        raise GatescopeError(
            f"the receiver {twice[0]} is given twice, with different places: name it once, "
            "with all of them, as in L1.k@0-3,8"
        )
    return {"clean": Job(pairs.clean), "corrupt": Job(pairs.corrupt), "patched": job}


def patched(model: Subject, jobs: Mapping[str, Job], attention: bool) -> pd.DataFrame:
    """Make the runs of `patch_jobs`, and set them side by side."""
    readouts = run_jobs(model, list(jobs.values()), attention=attention)
    return _side_by_side(model, jobs, readouts, attention)


def steered(
    model: Subject, given: Trials | Pairs, steering: Steering, attention: bool
) -> pd.DataFrame:
    """The same table with the steered run as `patched`, and whether its answer has `changed`."""
    clean, corrupt = (given.clean, given.corrupt) if isinstance(given, Pairs) else (given, None)
    if not len(clean):
        raise GatescopeError(f"there is no target to steer in {given}")
    jobs = {"clean": Job(clean)}
    if corrupt is not None:
        jobs["corrupt"] = Job(corrupt)
    readout = run_steered(model, clean, steering, attention)
    readouts = [*run_jobs(model, list(jobs.values()), attention=attention), readout]
    table = _side_by_side(model, jobs | {"patched": Job(clean, corrupt)}, readouts, attention)
    return table.assign(changed=readout.prediction != readouts[0].prediction)


def right_answers(trials: Trials) -> np.ndarray:
    """Each target's answer as a word, or None where the rules leave it undefined."""
    return trials.task.words(np.where(trials.decided, trials.answer, NOTHING))


def _side_by_side(
    model: Subject, jobs: Mapping[str, Job], readouts: Sequence[Readout], attention: bool
) -> pd.DataFrame:
    """The right answers, what each run says, and whether the last gives its source's answer."""
    clean, source = jobs["clean"].base, jobs["patched"].source
    columns = {"sequence": clean.sequence, "trial": clean.trial}
    for run in list(jobs)[:-1]:
        columns[f"{run}_answer"] = right_answers(jobs[run].base)
    for run, readout in zip(jobs, readouts, strict=True):
        columns |= {f"{run}_{name}": column for name, column in _said(model, readout).items()}
        if attention:
            by_head = [
                dict(zip(model.heads(), patterns[:, : query + 1], strict=True))
                for patterns, query in zip(readout.attention, clean.query, strict=True)
            ]
            columns[f"{run}_attention"] = np.array(by_head)
    if source is not None:
        columns["success"] = readouts[-1].prediction == source.answer
    return pd.DataFrame(columns)


def _said(model: Subject, readout: Readout) -> dict[str, np.ndarray]:
    """Its answers. A model that was fitted to people also gives their mean times, in ms."""
    said = {
        "prediction": readout.task.words(readout.prediction),
        "logit_diff": readout.logit_diff.astype(float),
    }
    if model.population:
        said["rt"] = model.population.milliseconds(readout.logits[:, readout.task.answer_ids])
    return said
