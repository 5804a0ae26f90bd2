"""Do a fitted model's costs of opening and closing follow its gate?"""

import numpy as np
import pandas as pd

from gatescope.analysis.gating.markers import best_receiver, with_embedding
from gatescope.analysis.scores import portions
from gatescope.models import Subject
from gatescope.patching import Job, Path, run_jobs
from gatescope.people.fitting.simulation import population_of
from gatescope.statistics import Estimate
from gatescope.statistics.bootstrap import limits, totals
from gatescope.tasks import Trials
from gatescope.tasks.symmetry import as_seen

_TARGETS = {"opening": "store", "closing": "ignore"}
_LAST_TRIALS = 10  # of a sequence: each target takes a whole patched run
_COLUMNS = ["cost", "path", *Estimate._fields]


def through_gate(model: Subject, trials: Trials) -> pd.DataFrame:
    """The two costs in ms, from making the trial before a repeat one of the other type.

    The whole model sees that change, or else only its write gate does, on that trial. Its symbol is
    one that was held already, so that the memory and the right answer stay as they are.
    """
    route = with_embedding(model)[best_receiver(model)]["write"]
    path, rows = Path(route.senders, route.receivers, "previous"), []
    for cost, instruction in _TARGETS.items():
        sums = np.concatenate([_sums(model, p, instruction, path) for p in portions(trials)])
        total, drawn = sums.sum(0), totals(sums)
        for column, name in enumerate(("whole", "through the gate"), 1):
            ends = limits(drawn[:, column] / drawn[:, 0].clip(1), len(sums))
            rows.append((cost, name, total[column] / (total[0] or np.nan), *ends, int(total[0])))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _sums(model: Subject, trials: Trials, instruction: str, path: Path) -> np.ndarray:
    """For each sequence: its repeats of this type, and the time that each change adds to them."""
    types = np.array([trials.token(f"{role}.instruction") for role in ("target", "previous")])
    repeats = (types == model.task.ids([instruction])).all(0)
    was_held = trials.outcomes.answers[trials.sequence, trials.trial - 1] == model.task.ids(
        ["same"]
    )
    repeats &= was_held & (trials.trial > 0)
    repeats &= trials.trial >= model.task.length - _LAST_TRIALS
    pairs = as_seen(trials).select(repeats).edit("previous.instruction")
    sums = np.zeros((len(trials.tokens), 3))
    if len(pairs):
        jobs = Job(pairs.clean), Job(pairs.corrupt), Job.patching(model, pairs, path)
        logits = np.array([each.logits for each in run_jobs(model, jobs)])
        clean, *changed = population_of(model).milliseconds(logits[..., model.task.answer_ids])
        np.add.at(sums, pairs.clean.sequence, np.transpose([np.ones(len(pairs)), *changed - clean]))
    return sums
