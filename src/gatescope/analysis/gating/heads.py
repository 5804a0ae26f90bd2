"""Heads in order: of their attention to the stored trial, or of their direct effect on logits."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gatescope.analysis.gating.attention import Shares
from gatescope.analysis.scores import portions, read
from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.patching import Job, Path, run_jobs
from gatescope.statistics import mean
from gatescope.tasks import Pairs, Trials
from gatescope.tasks.machine import NOTHING

_SHARES_AT_ONCE = 2**24


class Observed(NamedTuple):
    """A row per target. `on_stored` has a column per head."""

    trials: Trials
    prediction: np.ndarray
    margin: np.ndarray
    on_stored: np.ndarray

    def stored(self) -> tuple[np.ndarray, np.ndarray]:
        """`on_stored` and the sequences, of the targets that have a stored trial."""
        has_one = self.trials.find("stored") != NOTHING
        if not has_one.any():
            raise GatescopeError("no target has a stored trial, so heads cannot be ranked by it")
        return self.on_stored[has_one], self.trials.sequence[has_one]


def observe(model: Subject, trials: Trials, *, attention: bool = False) -> Observed:
    """Answers, and attention if it is asked for, from one pass."""
    per_sequence = model.task.length * len(model.heads()) * trials.tokens.shape[1]
    parts = []
    for part in (
        trials.batches(max(_SHARES_AT_ONCE // per_sequence, 1)) if attention else portions(trials)
    ):
        readout = read(model, part, attention=attention)
        shares = Shares.of(readout).heads_on(part.find("stored"))
        parts.append((readout.prediction, readout.margin(part.answer), shares))
    return Observed(trials, *map(np.concatenate, zip(*parts, strict=True)))


def by_attention(model: Subject, test: Observed) -> pd.DataFrame:
    """Heads by their attention to the stored trial: ranked on dev, and estimated on `test`."""
    shares, sequence = test.stored()
    dev = observe(model, model.split("dev", len(test.trials.tokens)), attention=True)
    table = _means(model, shares.T, sequence)
    table.insert(0, "dev", dev.stored()[0].mean(0, dtype=float))
    return table.sort_values("dev", ascending=False, kind="stable")


def suspects(model: Subject, test: Observed) -> pd.DataFrame:
    """`by_attention`, less the first layer's heads, since only the embedding can feed those."""
    table = by_attention(model, test)
    later = table[~table.index.str.startswith("L0H")]
    return later if len(later) else table


def patched_margins(model: Subject, pairs: Pairs) -> np.ndarray:
    """The clean run's margins, and then those with each head's path to the logits patched."""
    paths = [Path((head,), ("logits",), "target.query") for head in model.heads()]
    jobs = [Job(pairs.clean), *(Job.patching(model, pairs, path) for path in paths)]
    return np.array([each.margin(pairs.clean.answer) for each in run_jobs(model, jobs)])


def by_direct_effect(
    model: Subject, pairs: Pairs, measure: Callable[[Any, Pairs], np.ndarray]
) -> pd.DataFrame:
    """What the clean answer's lead loses when a head's path to the logits is patched.

    `measure` is `patched_margins`, or a model's faster way to the same numbers.
    """
    pairs.check_some()
    margins = measure(model, pairs)
    table = _means(model, margins[0] - margins[1:], pairs.clean.sequence)
    table["clean_logit_diff"] = margins[0].mean(dtype=float)
    return table.sort_values("value", ascending=False, kind="stable")


def _means(model: Subject, by_head: np.ndarray, sequence: np.ndarray) -> pd.DataFrame:
    heads = pd.Index(model.heads(), name="head")
    return pd.DataFrame([mean(each, sequence) for each in by_head], index=heads)
