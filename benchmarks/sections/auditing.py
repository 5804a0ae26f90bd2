"""The markers and the audit, beside TransformerLens's hooks; and what a seed's analyses take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import resources
from statistics import median
from typing import cast

import numpy as np
import pandas as pd

import gatescope as gs
from benchmarks.peers import lens
from benchmarks.results import Findings, Row, Target
from benchmarks.runs import POOL, pool_runs
from benchmarks.timing import Size, interleave, ratio
from gatescope.analysis.base import FinishedRun
from gatescope.analysis.gating.markers import dev_pairs, marker_pairs, marker_paths, patch_markers
from gatescope.analysis.scores import accuracy
from gatescope.findings.analyses import ANALYSES
from gatescope.models import Transformer, TransformerModel
from gatescope.patching import Job, Readout, run_jobs
from gatescope.statistics.balanced import mean_over_directions
from gatescope.statistics.bootstrap import _remembered
from gatescope.tasks import Trials
from gatescope.tasks.splits import _remembered_split

Times = dict[str, list[float]]

_TOLERANCE = 1e-4
_FEWEST_ROUNDS = 3
_POOL_EPOCHS = 25  # a model that has not learnt is spared the search for its gates


@dataclass(frozen=True, eq=False, repr=False)
class _Run(FinishedRun):
    count: int = 0

    @property
    def test(self) -> Trials:
        return self.model.split("test", self.count)


def measure(size: Size) -> Findings:
    model, source = _subject(size)
    seconds, pairs, worst = _seconds(model, size, size.rounds, audit=True)
    rows = [
        _row("the three markers", seconds, "markers"),
        _row("a whole audit", seconds, "audit"),
        _row("a first audit, which also draws its sequences", seconds, "first audit"),
    ]
    targets = [_target("the markers", seconds), _target("a whole audit", seconds, "audit")]
    for name, spec in pool_runs(size).items():
        # Training would not change the work, and large weights make attention as uneven.
        uneven = replace(
            spec, architecture=replace(cast(Transformer, spec.architecture), init_scale=2)
        )
        pooled = cast(TransformerModel, uneven.model(uneven.initial_state().weights))
        # TransformerLens takes seconds a round, and more the wider the model.
        rounds = max(size.rounds * size.widths[0] // pooled.architecture.d_model, _FEWEST_ROUNDS)
        seconds, _, error = _seconds(pooled, size, min(rounds, size.rounds), audit=False)
        rows.append(_row(f"the markers with {name}", seconds, "markers"))
        targets.append(_target(f"the markers with {name}", seconds))
        worst = max(worst, error)
    learner = _trained_with_a_pool(size)
    subjects = {"no pool": model, f"a pool of {POOL}": learner}
    analyses = [_analyses(label, subject, size) for label, subject in subjects.items()]
    notes = [
        f"The subject is {source}, with d_model {model.architecture.d_model}, on {pairs:,} pairs "
        f"from {size.test_sequences:,} test sequences. With a pool the markers' subjects are "
        f"untrained, and the analyses' has d_model {learner.architecture.d_model} and a test "
        f"accuracy of {accuracy(learner, learner.split('test', size.test_sequences)).value:.3f}.",
        f"The success rates agree, and the patched logits agree to {worst:.0e} of the largest."
        if lens.INSTALLED
        else lens.MISSING,
    ]
    targets += [target for _, target in analyses]
    return Findings([rows, [row for row, _ in analyses]], targets, notes)


def _seconds(
    model: TransformerModel, size: Size, rounds: int, *, audit: bool
) -> tuple[Times, int, float]:
    """The times, the number of pairs, and how far the logits are from TransformerLens's."""
    trials = model.split("test", size.test_sequences)
    pairs, error = marker_pairs(trials), 0.0
    calls: dict[str, Callable[[], object]] = {"markers": partial(_marker_scores, model, trials)}
    if audit:
        calls["audit"] = partial(gs.audit, model, count=size.test_sequences)
        calls["first audit"] = partial(_afresh, calls["audit"])
    for call in calls.values():
        call()
    if lens.INSTALLED:
        fresh = model.architecture.initial_weights(model.task, np.random.default_rng(0))
        trained, control = (
            partial(lens.marker_logits, lens.bridge_of(each), trials, pairs)
            for each in (model, replace(model, weights=fresh))
        )
        error = check_agreement(model, trials, trained())
        calls |= {"lens markers": trained} | ({"lens control": control} if audit else {})
    seconds = interleave(calls, rounds)
    if "lens control" in seconds:
        # Its audit is the markers and accuracy of the model, and then of the untrained control.
        seconds["lens audit"] = np.add(seconds["lens markers"], seconds["lens control"]).tolist()
        seconds["lens first audit"] = seconds["lens audit"]
    return seconds, sum(map(len, pairs.values())), error


def _afresh(call: Callable[[], object]) -> object:
    """Call it as a user first would: with no split, dev pair or resample left from before."""
    for remembered in _remembered_split, dev_pairs, _remembered:
        remembered.cache_clear()
    return call()


def _speed(seconds: Times, work: str) -> float | None:
    return ratio(seconds[f"lens {work}"], seconds[work]) if lens.INSTALLED else None


def _row(label: str, seconds: Times, work: str) -> Row:
    return {
        "work": label,
        "gatescope, s": median(seconds[work]),
        "TransformerLens, s": median(seconds[f"lens {work}"]) if lens.INSTALLED else None,
        "times as fast": _speed(seconds, work),
    }


def _target(label: str, seconds: Times, work: str = "markers") -> Target:
    return Target(f"{label}, times TransformerLens", _speed(seconds, work), "at least", 10)


def _analyses(label: str, model: TransformerModel, size: Size) -> tuple[Row, Target]:
    """Three of a seed's analyses, called as a study calls them."""
    run = _Run(model, pd.DataFrame(), seed=0, count=size.test_sequences)
    names = "audit", "claims", "solution"
    calls = {name: partial(ANALYSES[name].measure, run) for name in names}
    # Once a round: within a seed, the others do share what the audit has drawn.
    calls["audit"] = partial(_afresh, calls["audit"])
    for call in calls.values():
        call()
    seconds = interleave(calls, size.rounds)
    together = median(map(sum, zip(*seconds.values(), strict=True)))
    row: Row = {"a seed's analyses": label}
    row |= {f"`{name}`, s": median(each) for name, each in seconds.items()}
    name = f"a seed's audit, claims and solution with {label}, s"
    return row | {"together, s": together}, Target(name, together, "under", 2)


def _marker_scores(model: TransformerModel, trials: Trials) -> dict[str, float]:
    [found] = patch_markers(trials, [(model, marker_paths(model.task, model.gates()["L1"]))])
    return {name: flips.score().value for name, flips in found.items()}


def check_agreement(
    model: TransformerModel, trials: Trials, theirs: Mapping[str, np.ndarray]
) -> float:
    """Compare every pair's logits, and then the success rates that the timed call reports.

    It returns the worst difference of logits, as a share of the largest.
    """
    pairs, gates, worst = marker_pairs(trials), model.gates()["L1"], 0.0
    rates = _marker_scores(model, trials)
    for name, path in marker_paths(model.task, gates).items():
        [ours] = run_jobs(model, [Job.patching(model, pairs[name], path)])
        error = np.abs(ours.logits - theirs[name]).max() / np.abs(ours.logits).max()
        prediction = Readout(model.task, theirs[name], ours.attention).prediction
        wanted = pairs[name].corrupt.answer
        rate = mean_over_directions(prediction == wanted, wanted)
        # Rounding may tip a pair whose two answers are all but tied.
        close = np.abs(ours.logit_diff) < 2 * _TOLERANCE * np.abs(ours.logits).max()
        tied = mean_over_directions(close, wanted)
        if not (error < _TOLERANCE and abs(rate - rates[name]) <= tied + 1e-12):
            raise RuntimeError(
                f"{name} differs from TransformerLens's: logits by {error:.0e}, "
                f"and a success rate of {rates[name]} against {rate}"
            )
        worst = max(worst, error)
    return float(worst)


def _subject(size: Size) -> tuple[TransformerModel, str]:
    if (resources.files("gatescope.models") / "reference.safetensors").is_file():
        return cast(TransformerModel, gs.load("reference")), "the reference model"
    trained = gs.train(epochs=2, sequences=size.training.sequences, track_pairs=0, progress=False)
    return cast(TransformerModel, trained.model), "a model trained for 2 epochs"


def _trained_with_a_pool(size: Size) -> TransformerModel:
    """A seed of the study `paper-pool`, stopped early."""
    trained = gs.train(
        {"pool": POOL},
        seed=60,
        epochs=1 if size.tiny else _POOL_EPOCHS,
        sequences=size.training.sequences,
        lr=0.01,
        track_pairs=0,
        progress=False,
    )
    return cast(TransformerModel, trained.model)
