"""The gating markers: does patching one gate make the model give the edited sequence's answer?"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gatescope.analysis.scores import portions
from gatescope.errors import GatescopeError
from gatescope.models import Route, Subject
from gatescope.patching import Job, Path, run_jobs
from gatescope.statistics import Estimate, share
from gatescope.statistics.balanced import balanced_share, mean_over_directions
from gatescope.tasks import Gate, Pairs, ReferenceBack, Task, Trials
from gatescope.tasks.edits import ONLY_AN_ITEM, gating_pairs
from gatescope.tasks.splits import HELD_OUT_SEQUENCES, Splits

Gates = Mapping[Gate, Route]
NO_CANDIDATES = "The model names no gates, so there is none to test: give a route in its gates()."
DEV_PAIRS = 256
_SAMPLED_TRIALS = 2048


class Flips(NamedTuple):
    """What a marker's patch did to each pair. `target` is the pair's row among the trials.

    `before` and `after` are the logit differences, signed toward the `wanted` answer.
    """

    target: np.ndarray
    sequence: np.ndarray
    wanted: np.ndarray
    brought: np.ndarray
    before: np.ndarray
    after: np.ndarray

    def score(self) -> Estimate:
        """The balanced share. Pairs that all flip one way can show only that a gate is missing."""
        score = balanced_share(self.brought, self.wanted, self.sequence)
        missing = np.isnan(score.value) and self.brought.sum() <= score.n / 2
        return share(self.brought, self.sequence) if missing else score


def marker_pairs(trials: Trials) -> dict[str, Pairs]:
    """Each marker's pairs: those whose edit flips the answer by what is written or read."""
    return {name: gating_pairs(trials, marker) for name, marker in trials.task.markers().items()}


def content_markers(task: Task) -> list[str]:
    """The markers that flip answers only by editing an item, and so test no gate."""
    pairs = marker_pairs(task.sample(max(_SAMPLED_TRIALS // task.length, 1)))
    return [name for name, each in pairs.items() if not len(each) and ONLY_AN_ITEM in each.dropped]


def sends_embedding(task: Task) -> bool:
    """Whether the embedding sends the narrow patches too. On the paper's task, only heads do."""
    return not isinstance(task, ReferenceBack)


def narrow_gates(model: Subject) -> Mapping[str, Gates]:
    """The candidates for the narrow patches, by the name of their receiver."""
    return with_embedding(model) if sends_embedding(model.task) else model.gates()


def with_embedding(model: Subject) -> dict[str, Gates]:
    """The model's gates, fed by the embedding too: by that a token reaches its own key."""
    own = ("embed",) if model.heads() and "embed" in model.senders() else ()
    return {
        candidate: {
            gate: Route(tuple(dict.fromkeys([*own, *route.senders])), route.receivers)
            for gate, route in gates.items()
        }
        for candidate, gates in model.gates().items()
    }


def marker_paths(task: Task, gates: Gates) -> dict[str, Path]:
    """Each marker's patch: into its gate, at its tokens."""
    return {
        name: Path(gates[marker.gate].senders, gates[marker.gate].receivers, marker.at)
        for name, marker in task.markers().items()
    }


def patch_markers(
    trials: Trials, patches: Sequence[tuple[Subject, Mapping[str, Path]]], *, repair: bool = False
) -> list[dict[str, Flips]]:
    """Patch every pair of every marker, once for each model and its paths in `patches`."""
    parts: list[dict[str, list[Flips]]] = [{name: [] for name in paths} for _, paths in patches]
    done = 0
    for part in portions(trials):
        pairs = marker_pairs(part)
        # All of a model's patches go together, so that they share its clean runs.
        for model in {id(model): model for model, _ in patches}.values():
            work = [
                (each, paths[name], found[name])
                for name, each in pairs.items()
                for (subject, paths), found in zip(patches, parts, strict=True)
                if subject is model
            ]
            jobs = [Job.patching(model, each, path, repair=repair) for each, path, _ in work]
            readouts = run_jobs(model, [each for job in jobs for each in (Job(job.base), job)])
            runs = zip(work, readouts[::2], readouts[1::2], strict=True)
            for (each, _, found), before, after in runs:
                target = done + part.rows_of(each.clean)
                wanted = each.clean.answer if repair else each.corrupt.answer
                outcome = after.prediction == wanted, before.margin(wanted), after.margin(wanted)
                found.append(Flips(target, trials.sequence[target], wanted, *outcome))
        done += len(part)
    return [{name: _joined(found) for name, found in each.items()} for each in parts]


def _joined(parts: list[Flips]) -> Flips:
    return Flips(*map(np.concatenate, zip(*parts, strict=True)))


def dev_markers(model: Subject, pairs: int = DEV_PAIRS) -> tuple[str, dict[str, float]]:
    """The candidate gates that score best on fixed dev pairs, and their scores.

    A marker whose pairs all flip one way helps to choose, but gets no score.
    """
    if not model.gates():
        raise GatescopeError(NO_CANDIDATES)
    fixed = dev_pairs(model.task, model.splits, pairs)
    wanted, scored = {name: each.corrupt.answer for name, each in fixed.items()}, {}
    for candidate, gates in narrow_gates(model).items():
        paths = marker_paths(model.task, gates)
        jobs = [Job.patching(model, each, paths[name]) for name, each in fixed.items()]
        scored[candidate] = {
            name: mean_over_directions(readout.prediction == wanted[name], wanted[name])
            for name, readout in zip(fixed, run_jobs(model, jobs), strict=True)
        }
    best = max(scored, key=lambda candidate: sum(scored[candidate].values()))
    return best, {name: score for name, score in scored[best].items() if np.ptp(wanted[name])}


def best_receiver(model: Subject, pairs: int = DEV_PAIRS) -> str:
    """Which of the model's candidate gates to test. Dev decides, where there are several."""
    candidates = list(model.gates())
    return candidates[0] if len(candidates) == 1 else dev_markers(model, pairs)[0]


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
