"""Every path's effect by role, every sender's, and what ablating each sender costs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from gatescope.analysis.circuits.experiments import (
    PATCHING,
    Experiment,
    Places,
    Source,
    one_each,
    resampled,
    run_experiments,
)
from gatescope.analysis.scores import read
from gatescope.models import Subject
from gatescope.patching import Readout
from gatescope.patching.cuts import Outputs, batches, indivisible, outputs
from gatescope.statistics import ratios
from gatescope.statistics.balanced import balanced_score
from gatescope.tasks import Pairs, Trials
from gatescope.waiting import Steps, counting

NOTABLE = 0.05
EVERYWHERE = "all"
_LOGITS_AT_ONCE = 2**25


def path_effects(model: Subject, edited: Mapping[str, Pairs]) -> pd.DataFrame:
    """A row per edit, sender, receiver and place."""

    def plan(_: str, places: Places) -> Iterator[tuple[str, str, str, int, Experiment]]:
        for edge, names in places.reaching(model).items():
            for at in names:
                yield *edge, at, places.order[at], {edge: [at]}

    return by_edit(model, edited, ["edit", "sender", "receiver", "at", "place_order"], plan)


def activation_effects(
    model: Subject, edited: Mapping[str, Pairs], *, by_place: bool = True
) -> pd.DataFrame:
    """A row per edit, sender and place. Every receiver hears the corrupt output."""
    labels = ["edit", "sender", "at"]
    return by_edit(model, edited, labels, lambda _, places: _whole_senders(model, places, by_place))


def by_edit(
    model: Subject,
    edited: Mapping[str, Pairs],
    labels: list[str],
    plan: Callable[[str, Places], Iterable[tuple[Any, ...]]],
    *,
    target: bool = True,
) -> pd.DataFrame:
    """The `effects` of each edit's experiments, in one table that starts with these `labels`.

    Given an edit's name and places, `plan` lists tuples: the other labels, and then an experiment.
    """
    tables = []
    for edit, pairs in Steps(edited.items(), PATCHING):
        places = Places.by_role(pairs.clean, target=target)
        planned = list(plan(edit, places))
        named = pd.DataFrame([(edit, *each[:-1]) for each in planned], columns=labels)
        tables.append(named.join(effects(model, pairs, places, [each[-1] for each in planned])))
    empty = pd.DataFrame(columns=[*labels, "value", "low", "high", "n", "success"])
    return pd.concat(tables or [empty], ignore_index=True)


def effects(
    model: Subject, pairs: Pairs, places: Places, experiments: Sequence[Experiment]
) -> pd.DataFrame:
    """A row per experiment. `value` is its share of the edit's change in logit difference.

    `success` is how often it brings the corrupt sequence's right answer, scored as a marker is.
    """
    source, rows = pairs.corrupt.tokens[pairs.corrupt.sequence], np.arange(len(pairs))
    wanted, was = pairs.corrupt.answer, pairs.clean.answer

    def lead(readout: Readout) -> np.ndarray:
        return readout.logits[rows, wanted].astype(float) - readout.logits[rows, was]

    size, tables = max(_LOGITS_AT_ONCE // len(pairs) // len(model.task.vocabulary), 1), []
    with counting(PATCHING, len(experiments) + 1) as begin:
        begin(1)
        whole = lead(read(model, pairs.corrupt))
        for first in range(0, len(experiments), size):
            begin(len(some := experiments[first : first + size]))
            clean, *patched = run_experiments(model, places, source, [{}, *some])
            table = ratios(np.array(list(map(lead, patched))) - lead(clean), whole - lead(clean))
            success = [balanced_score(each.prediction == wanted, wanted) for each in patched]
            tables.append(table.assign(success=success))
    return pd.concat(tables, ignore_index=True)


def ablations(
    model: Subject, trials: Trials, dev: Trials | None = None, *, by_place: bool = True
) -> pd.DataFrame:
    """A row per kind of ablation, sender and place. `value` is the accuracy that is lost.

    Senders are resampled, and with `dev` also replaced by their means on it.
    """
    trials, tables = trials.select(one_each(trials)), []
    places, rows = Places.by_role(trials), np.ones(len(trials))
    senders, at, cuts = zip(*_whole_senders(model, places, by_place), strict=True)
    means = {} if dev is None else {"mean": _mean_outputs(model, dev)}
    sources: dict[str, Source] = {**means, "resample": resampled(trials)}
    for kind, source in Steps(sources.items(), PATCHING):
        readouts = run_experiments(model, places, source, [{}, *cuts])
        right = np.array([each.prediction == trials.answer for each in readouts], dtype=float)
        margins = np.array([each.margin(trials.answer).mean() for each in readouts])
        labels = pd.DataFrame({"ablation": kind, "sender": senders, "at": at})
        lost = ratios(right[0] - right[1:], rows).assign(logit_diff_lost=margins[0] - margins[1:])
        tables.append(labels.join(lost))
    return pd.concat(tables, ignore_index=True)


def notable(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["value"].abs() >= NOTABLE]


def _whole_senders(
    model: Subject, places: Places, by_place: bool
) -> Iterator[tuple[str, str, Experiment]]:
    """Cut all of each sender's edges: everywhere, and if `by_place` at each place that matters."""
    reaching = places.reaching(model)
    for sender in indivisible(model.senders()):
        own = [edge for edge in reaching if edge.sender == sender]
        yield sender, EVERYWHERE, dict.fromkeys(own, places.names)
        for at in places.names:
            if by_place and any(at in reaching[edge] for edge in own):
                yield sender, at, dict.fromkeys(own, (at,))


def _mean_outputs(model: Subject, trials: Trials) -> Outputs:
    """Each sender's mean over sequences, position by position."""
    trials = trials.select(one_each(trials))
    sums = [
        {n: each.sum(0) for n, each in outputs(model, trials.tokens[trials.sequence[rows]]).items()}
        for rows in batches(model, trials)
    ]
    return {n: torch.stack([part[n] for part in sums]).sum(0) / len(trials) for n in sums[0]}
