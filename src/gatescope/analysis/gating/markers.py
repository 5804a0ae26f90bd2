"""The gating markers: does patching one gate make the model give the edited sequence's answer?"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from gatescope.analysis.gating.flips import Flips
from gatescope.analysis.scores import portions
from gatescope.models import Route, Subject
from gatescope.patching import Job, Path, run_jobs
from gatescope.statistics.balanced import mean_over_directions
from gatescope.tasks import Gate, Marker, Pairs, ReferenceBack, Task, Trials
from gatescope.tasks.edits import ONLY_AN_ITEM, gating_pairs
from gatescope.tasks.splits import HELD_OUT_SEQUENCES, Splits

Gates = Mapping[Gate, Route]
DEV_PAIRS = 256
_SAMPLED_TRIALS = 2048


def marker_pairs(trials: Trials) -> dict[str, Pairs]:
    """Each marker's pairs: those whose edit flips the answer by what is written or read."""
    return {name: gating_pairs(trials, marker) for name, marker in trials.task.markers().items()}


def content_markers(task: Task) -> list[str]:
    """The markers that flip answers only by editing an item, and so test no gate."""
    pairs = marker_pairs(task.sample(max(_SAMPLED_TRIALS // task.length, 1)))
    return [name for name, each in pairs.items() if not len(each) and ONLY_AN_ITEM in each.dropped]


def sends_embedding(task: Task) -> bool:
    """On the paper's task the markers send as it does, from attention heads alone."""
    return not isinstance(task, ReferenceBack)


def narrow_gates(model: Subject) -> Mapping[str, Gates]:
    return with_embedding(model) if sends_embedding(model.task) else model.gates()


def with_embedding(model: Subject) -> dict[str, Gates]:
    """An edited token reaches its own key and query straight from the embedding."""
    own = ("embed",) if model.heads() and "embed" in model.senders() else ()
    return {
        candidate: {
            gate: Route(tuple(dict.fromkeys([*own, *route.senders])), route.receivers)
            for gate, route in gates.items()
        }
        for candidate, gates in model.gates().items()
    }


def marker_path(marker: Marker, gates: Gates) -> Path:
    route = gates[marker.gate]
    return Path(route.senders, route.receivers, marker.at)


def count_flips(
    trials: Trials, patches: Sequence[tuple[Subject, Mapping[str, Path]]], *, repair: bool = False
) -> list[dict[str, Flips]]:
    """Each of `patches` is a model, with a path for every marker. All get the same pairs."""
    parts: list[dict[str, list[Flips]]] = [{name: [] for name in paths} for _, paths in patches]
    for part in portions(trials):
        pairs = marker_pairs(part)
        for model in {id(model): model for model, _ in patches}.values():
            work = [
                (each, paths[name], found[name])
                for name, each in pairs.items()
                for (subject, paths), found in zip(patches, parts, strict=True)
                if subject is model
            ]
            jobs = [Job.patching(model, each, path, repair=repair) for each, path, _ in work]
            readouts = run_jobs(model, [each for job in jobs for each in (Job(job.base), job)])
            for (each, _, found), *both in zip(work, readouts[::2], readouts[1::2], strict=True):
                wanted = each.clean if repair else each.corrupt
                found.append(Flips.of(each.clean.sequence, wanted.answer, *both))
    return [{name: Flips.joined(found) for name, found in each.items()} for each in parts]


def dev_markers(model: Subject, pairs: int = DEV_PAIRS) -> tuple[str, dict[str, float]]:
    """The candidate gates that score best on fixed dev pairs, and their scores.

    A marker whose pairs all flip one way helps to choose, but gets no score.
    """
    fixed, markers = dev_pairs(model.task, model.splits, pairs), model.task.markers()
    wanted, scored = {name: each.corrupt.answer for name, each in fixed.items()}, {}
    for candidate, gates in narrow_gates(model).items():
        jobs = [Job.patching(model, fixed[n], marker_path(markers[n], gates)) for n in fixed]
        scored[candidate] = {
            name: mean_over_directions(readout.prediction == wanted[name], wanted[name])
            for name, readout in zip(fixed, run_jobs(model, jobs), strict=True)
        }
    best = max(scored, key=lambda candidate: sum(scored[candidate].values()))
    return best, {name: score for name, score in scored[best].items() if np.ptp(wanted[name])}


def best_receiver(model: Subject, pairs: int = DEV_PAIRS) -> str:
    """Which of the model's candidate gates to test. Dev decides, where there are several."""
    candidates = list(model.gates())
    return dev_markers(model, pairs)[0] if len(candidates) > 1 else candidates[0]


@lru_cache(maxsize=8)
def dev_pairs(task: Task, splits: Splits, count: int) -> dict[str, Pairs]:
    """The first pairs of each marker. They share sequences, and so their clean runs."""
    # A larger split begins with the smaller one, and in a large task each sequence is dear.
    sequences, most_targets = 8 + 8 * count // task.length, 40 * count
    while True:
        dev = splits.draw(task, "dev", min(sequences, HELD_OUT_SEQUENCES))
        pairs = marker_pairs(dev.select(slice(most_targets)))
        enough = all(len(each) >= count for each in pairs.values())
        if enough or len(dev) >= most_targets or sequences >= HELD_OUT_SEQUENCES:
            break
        sequences *= 4
    return {name: each.select(slice(count)) for name, each in pairs.items() if len(each)}
