"""The gating markers: does patching one gate make the model give the edited sequence's answer?"""

from collections.abc import Hashable, Mapping
from functools import lru_cache

import numpy as np
import pandas as pd

from gatescope.analysis.scores import portions
from gatescope.models import Route, Subject
from gatescope.patching import Job, Path, Readout, run_jobs
from gatescope.statistics.bootstrap import share_of_counts
from gatescope.tasks import Gate, Marker, Pairs, Task, Trials, split

Gates = Mapping[Gate, Route]


def marker_pairs(trials: Trials) -> dict[str, Pairs]:
    """A pair counts if the edit flips the target's right answer and leaves it defined."""
    markers = trials.task.markers()
    return {name: trials.edit(marker.edits).flipping() for name, marker in markers.items()}


def marker_path(marker: Marker, gates: Gates) -> Path:
    route = gates[marker.gate]
    return Path(route.senders, route.receivers, marker.at)


def score_markers(
    model: Subject, trials: Trials, gates: Gates, *, repair: bool = False
) -> pd.DataFrame:
    """A row per marker: its success rate, and the mean logit difference before and after.

    Logit differences are signed toward the answer that the patch should bring. `constant` is
    the best that one fixed answer scores on these pairs.
    """
    markers, answers = model.task.markers(), model.task.answer_ids
    sums: dict[str, list[np.ndarray]] = {name: [] for name in markers}
    for part in portions(trials):
        pairs = marker_pairs(part)
        patches = [
            Job.patching(model, pairs[name], marker_path(marker, gates), repair=repair)
            for name, marker in markers.items()
        ]
        for name, (before, after) in zip(markers, _before_and_after(model, patches), strict=True):
            wanted = (pairs[name].clean if repair else pairs[name].corrupt).answer
            columns = [after.prediction == wanted, before.margin(wanted), after.margin(wanted)]
            columns += [wanted == answer for answer in answers]
            sequence = pairs[name].clean.sequence
            sums[name].append(np.array([np.bincount(sequence, column) for column in columns]))
    rows = [_summary(np.hstack(parts)) for parts in sums.values()]
    return pd.DataFrame(rows, index=pd.Index(list(markers), name="measure"))


def _before_and_after(model: Subject, patches: list[Job]) -> list[tuple[Readout, Readout]]:
    """Markers often have the same targets, which are then read once."""
    bases = [_identity(job.base) for job in patches]
    reads = {base: Job(job.base) for base, job in zip(bases, patches, strict=True)}
    readouts = run_jobs(model, [*reads.values(), *patches])
    before, after = dict(zip(reads, readouts, strict=False)), readouts[len(reads) :]
    return [(before[base], each) for base, each in zip(bases, after, strict=True)]


def _identity(trials: Trials) -> Hashable:
    return id(trials.tokens), trials.sequence.tobytes(), trials.trial.tobytes()


def _summary(per_sequence: np.ndarray) -> dict[str, float]:
    successes, before, after, *per_answer = per_sequence
    estimate = share_of_counts(successes, np.sum(per_answer, axis=0))
    pairs = estimate.n or np.nan
    return estimate._asdict() | {
        "logit_diff": before.sum() / pairs,
        "patched_logit_diff": after.sum() / pairs,
        "constant": max(counts.sum() for counts in per_answer) / pairs,
    }


def dev_markers(model: Subject, pairs: int = 256) -> tuple[str, dict[str, float]]:
    """The candidate gates that score best on fixed dev pairs, and their scores."""
    fixed, markers = _dev_pairs(model.task, model.data_seed, pairs), model.task.markers()
    scored = {}
    for candidate, gates in model.gates().items():
        jobs = [Job.patching(model, fixed[n], marker_path(markers[n], gates)) for n in fixed]
        scored[candidate] = {
            name: float((readout.prediction == fixed[name].corrupt.answer).mean())
            for name, readout in zip(fixed, run_jobs(model, jobs), strict=True)
        }
    return max(scored.items(), key=lambda candidate: sum(candidate[1].values()))


def best_receiver(model: Subject, pairs: int = 256) -> str:
    """Which of the model's candidate gates to test. Dev decides, where there are several."""
    candidates = list(model.gates())
    return dev_markers(model, pairs)[0] if len(candidates) > 1 else candidates[0]


@lru_cache(maxsize=8)
def _dev_pairs(task: Task, data_seed: int, count: int) -> dict[str, Pairs]:
    """The first pairs of each marker. They share sequences, and so their clean runs."""
    dev = split(task, "dev", data_seed=data_seed)
    pairs = marker_pairs(dev.select(slice(40 * count)))
    return {name: each.select(slice(count)) for name, each in pairs.items() if len(each)}
