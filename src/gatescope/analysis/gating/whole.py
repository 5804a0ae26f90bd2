"""The whole gate: a marker's receivers at every token. Where it sits is found on dev."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import cast

import numpy as np

from gatescope.analysis.gating.markers import Gates, dev_pairs, with_embedding
from gatescope.models import Route, Subject
from gatescope.patching import Job, Path, run_jobs
from gatescope.patching.jobs import RunsJobs
from gatescope.patching.paths import places
from gatescope.patching.shortcut import shortcut_fits
from gatescope.statistics.balanced import mean_over_directions
from gatescope.tasks import Marker, Pairs
from gatescope.tasks.machine import NOTHING

_KEPT = 0.9
_ALL_BUT_PERFECT = 0.98
_PROBED = 8


def whole_paths(model: Subject, pairs: int) -> dict[str, Path]:
    """Each marker's whole gate: the first candidate all but perfect on dev, or else the best.

    With no pairs to choose by, it is the first.
    """
    fixed, paths = dev_pairs(model.task, model.splits, pairs) if pairs else {}, {}
    for name, marker in model.task.markers().items():
        routes = [gates[marker.gate] for gates in _candidates(model)]
        options = [Path(route.senders, route.receivers, "all") for route in routes]
        paths[name], best = options[0], 0.0
        for path in options if name in fixed and len(options) > 1 else ():
            job = Job.patching(model, fixed[name], path)
            if (score := next(_scores(model, job, [job.legs[0].positions]))) > best:
                paths[name], best = path, score
            if best >= _ALL_BUT_PERFECT:
                break
    return paths


def _candidates(model: Subject) -> list[Gates]:
    """The model's gates, then layer 0 and all layers: they can gate an item that is its own cue."""
    candidates = list(with_embedding(model).values())
    layers = [name[:-2] for name in model.receivers() if re.fullmatch(r"L\d+\.k", name)]
    for some in (layers[:1], layers) if layers and "embed" in model.senders() else ():
        keys, queries = (Route(("embed",), tuple(f"{x}.{side}" for x in some)) for side in "kq")
        if (gates := {"write": keys, "read": queries}) not in candidates:
            candidates.append(cast(Gates, gates))
    return candidates


def _scores(model: Subject, job: Job, tried: Sequence[np.ndarray]) -> Iterator[float]:
    """With the patch at each of these positions in turn, the mean over the directions of flip."""
    assert job.source is not None
    [leg], wanted = job.legs, job.source.answer
    # The shortcut is twice as fast with all at once. Whole runs are made only when asked for.
    size = max(len(tried), 1) if shortcut_fits(model, job.legs) else 1
    for first in range(0, len(tried), size):
        positions = np.vstack(tried[first : first + size])
        rows = np.arange(len(positions)) % len(wanted)
        legs = (replace(leg, positions=positions),)
        many = Job(job.base.select(rows), job.source.select(rows), legs)
        for brought in run_jobs(model, [many])[0].prediction.reshape(-1, len(wanted)) == wanted:
            yield mean_over_directions(brought, wanted)


def place(model: Subject, name: str, whole: Path, pairs: int) -> str:
    """Where a whole gate sits, in words: a short run of tokens that keeps most of its score.

    The run is cut from the marked trial and the one after it: from its end, and then its start.
    """
    marker, width = model.task.markers()[name], model.task.width
    receivers = _in_words(whole.receivers)
    if (fixed := dev_pairs(model.task, model.splits, pairs).get(name)) is None:
        return receivers
    job, last = Job.patching(model, fixed, whole), 2 * width - 1
    marked, everywhere = places(marker.at, fixed.clean), job.legs[0].positions
    starts = np.where(marked == NOTHING, everywhere.shape[1], marked // width * width)
    offsets = everywhere - starts.T[:, :, None]

    def run(first: int, last: int) -> np.ndarray:
        return np.where(((offsets >= first) & (offsets <= last)).any(0), everywhere, NOTHING)

    def sufficing(scores: Iterator[float]) -> int:
        return len(list(takewhile(lambda score: score >= needed, scores)))

    scores = _scores(model, job, [everywhere, *(run(0, end) for end in range(last, -1, -1))])
    needed = _KEPT * next(scores)
    if not (enough := sufficing(scores)):
        return f"{receivers}, but not within the {_trial(marker)} tokens and the next trial's"
    last -= enough - 1
    first = sufficing(_scores(model, job, [run(start, last) for start in range(1, last + 1)]))
    fields = [list(model.task.fields)[offset % width] for offset in (first, last)]
    start, end = (_trial(marker) if offset < width else "next trial's" for offset in (first, last))
    if first == last:
        return f"{receivers}, at the {start} {fields[0]}"
    end = "" if start == end else f"the {end} "
    return f"{receivers}, from the {start} {fields[0]} to {end}{fields[1]}"


def _in_words(receivers: tuple[str, ...]) -> str:
    sides = {name[-2:] for name in receivers}
    if sides not in ({".k"}, {".q"}):
        return " and ".join(receivers)
    owners = ", ".join(re.sub(r"^L(\d+)$", r"layer \1", name[:-2]) for name in receivers)
    return f"the {'keys' if sides == {'.k'} else 'queries'} of {owners}"


def _trial(marker: Marker) -> str:
    roles = dict.fromkeys(role.strip().partition(".")[0] for role in marker.at.split(","))
    if not all(role[:1].isalpha() and role != "all" for role in roles):
        return "marked trial's"
    return " and ".join(roles) + (" trials'" if len(roles) > 1 else " trial's")


def untestable(model: Subject) -> list[str]:
    """The markers whose gate no patch reaches, in a model whose answers do follow its input."""
    return _markers_where(model, lambda clean, patched, _: np.array_equal(patched, clean))


def all_carrying(model: Subject) -> list[str]:
    """The markers whose gate is no gate: with it patched, nothing of the clean sequence is left."""
    return _markers_where(model, lambda _, patched, corrupt: np.allclose(patched, corrupt, 0, 1e-5))


def _markers_where(model: Subject, holds: Callable[..., bool]) -> list[str]:
    """Patches each gate from unrelated sequences, and asks of the three runs' logits."""
    if not model.unlike_plain() or isinstance(model, RunsJobs):  # those are the package's own
        return []
    trials, markers = model.split("dev", _PROBED), model.task.markers()
    others = replace(trials, tokens=np.roll(trials.tokens, 1, axis=0))

    def holds_in(route: Route) -> bool:
        path = Path(route.senders, route.receivers)
        jobs = [Job.patching(model, Pairs(trials, source), path) for source in (trials, others)]
        clean, patched, corrupt = (each.logits for each in run_jobs(model, [*jobs, Job(others)]))
        return not np.allclose(clean, corrupt, 0, 1e-4) and holds(clean, patched, corrupt)

    needed = {marker.gate for marker in markers.values()}
    found = {gate for gate in needed if all(holds_in(each[gate]) for each in _candidates(model))}
    return [name for name, marker in markers.items() if marker.gate in found]
