"""The markers and the whole audit, beside the same patches through TransformerLens's hooks."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib import resources
from statistics import median
from typing import cast

import numpy as np

import gatescope as gs
from benchmarks.peers import lens
from benchmarks.results import Findings, Row, Target
from benchmarks.timing import Size, interleave, ratio
from gatescope.analysis.markers import marker_pairs, marker_path, score_markers
from gatescope.models import TransformerModel
from gatescope.patching import Job, Readout, run_jobs
from gatescope.tasks import Trials, split

_TOLERANCE = 1e-4


def measure(size: Size) -> Findings:
    model, source = _subject(size)
    trials = split(model.task, "test", size.test_sequences, model.data_seed)
    pairs = marker_pairs(trials)
    calls: dict[str, Callable[[], object]] = {
        "markers": partial(score_markers, model, trials, model.gates()["L1"]),
        "audit": partial(gs.audit, model, count=size.test_sequences),
    }
    for call in calls.values():
        call()
    notes = [
        f"The subject is {source}, with d_model {model.architecture.d_model}, on "
        f"{sum(map(len, pairs.values())):,} pairs from {size.test_sequences:,} test sequences."
    ]
    if lens.INSTALLED:
        fresh = model.architecture.initial_weights(model.task, np.random.default_rng(0))
        trained, control = (
            partial(lens.marker_logits, lens.bridge_of(each), trials, pairs)
            for each in (model, replace(model, weights=fresh))
        )
        notes.append(check_agreement(model, trials, trained()))
        calls |= {"lens markers": trained, "lens control": control}
    else:
        notes.append(lens.MISSING)

    seconds = interleave(calls, size.rounds)
    if lens.INSTALLED:
        # Its audit is the markers and accuracy of the model, and then of the untrained control.
        seconds["lens audit"] = np.add(seconds["lens markers"], seconds["lens control"]).tolist()
    rows: list[Row] = []
    speeds = {}
    for name, label in ("markers", "the three markers"), ("audit", "a whole audit"):
        ours, theirs = seconds[name], seconds.get(f"lens {name}")
        speeds[name] = ratio(theirs, ours) if theirs else None
        rows.append(
            {
                "work": label,
                "gatescope, s": median(ours),
                "TransformerLens, s": median(theirs) if theirs else None,
                "times as fast": speeds[name],
            }
        )
    target = Target("the markers, times TransformerLens", speeds["markers"], "at least", 10)
    return Findings([rows], [target], notes)


def check_agreement(
    model: TransformerModel, trials: Trials, theirs: Mapping[str, np.ndarray]
) -> str:
    """Compare every pair's logits, and then the success rates that the timed call reports."""
    pairs, gates, worst = marker_pairs(trials), model.gates()["L1"], 0.0
    rates = score_markers(model, trials, gates)["value"]
    for name, marker in model.task.markers().items():
        [ours] = run_jobs(model, [Job.patching(model, pairs[name], marker_path(marker, gates))])
        error = np.abs(ours.logits - theirs[name]).max() / np.abs(ours.logits).max()
        prediction = Readout(model.task, theirs[name], ours.attention).prediction
        rate = (prediction == pairs[name].corrupt.answer).mean()
        # Rounding may tip a pair whose two answers are all but tied.
        tied = (np.abs(ours.logit_diff) < 2 * _TOLERANCE * np.abs(ours.logits).max()).mean()
        if not (error < _TOLERANCE and abs(rate - rates[name]) <= tied + 1e-12):
            raise RuntimeError(
                f"{name} differs from TransformerLens's: logits by {error:.0e}, "
                f"and a success rate of {rates[name]} against {rate}"
            )
        worst = max(worst, error)
    return f"The success rates agree, and the patched logits agree to {worst:.0e} of the largest."


def _subject(size: Size) -> tuple[TransformerModel, str]:
    if (resources.files("gatescope.models") / "reference.safetensors").is_file():
        return cast(TransformerModel, gs.load("reference")), "the reference model"
    trained = gs.train(epochs=2, sequences=size.training.sequences, track_pairs=0, progress=False)
    return cast(TransformerModel, trained.model), "a model trained for 2 epochs"
