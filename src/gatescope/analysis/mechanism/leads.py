"""How the stored trial wins a layer's attention from its rivals, and where that fails.

A trial enters with the best-scoring of its *carriers*: as many tokens in a row as a trial has,
shifted to where the head looks for a store, which may be partly in the next trial.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from gatescope.analysis.gating.markers import marker_pairs
from gatescope.analysis.generalisation.conditions import levels
from gatescope.analysis.mechanism.score_parts import part_names, split_scores
from gatescope.analysis.scores import read
from gatescope.models import TransformerModel
from gatescope.patching.cuts import batches
from gatescope.statistics import mean, ratios, share
from gatescope.tasks import Trials
from gatescope.tasks.machine import NOTHING
from gatescope.tasks.trials import last_true
from gatescope.waiting import Steps

HOLDS_FROM = 0.95
_NAMED_FROM = 0.1


class Carriers(NamedTuple):
    """`places` names those that get a tenth of the head's attention; `attention` is on them all."""

    shift: int
    places: str
    attention: float


def carriers(model: TransformerModel, layer: int, dev: Trials) -> dict[str, Carriers]:
    """For each head of the layer."""
    width, heads, found = model.task.width, model.layer_heads(layer), {}
    # The target is no candidate: a head may attend to it for reasons of its own.
    dev = dev.select((dev.find("stored") != NOTHING) & (dev.find("next") < dev.trial))
    if not len(dev):
        return {}
    attention = read(model, dev, attention=True).attention[:, [*map(model.heads().index, heads)]]
    tokens = np.hstack([dev.positions("stored"), dev.positions("next")])
    names = np.array([f"{role}.{f}" for role in ("stored", "next") for f in model.task.fields])
    shares = np.take_along_axis(attention, tokens[:, None], 2).mean(0)
    for head, own in zip(heads, shares, strict=True):
        shift = int(np.convolve(own, np.ones(width), "valid").argmax())
        inside = slice(shift, shift + width)
        named = ", ".join(names[inside][own[inside] >= _NAMED_FROM])
        found[head] = Carriers(shift, named, float(own[inside].sum()))
    return found


def contests(
    model: TransformerModel,
    layer: int,
    trials: Trials,
    carried: Mapping[str, Carriers],
    right: np.ndarray,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The stored trial's lead in score: over each rival by part, and over `overwritten` by span."""
    names, decisive = part_names(model.task), _decisive(trials)
    labels = pd.DataFrame({"query": query, "key": key} for query in names for key in names)
    by_part, by_span = [], []
    for (head, rival), parts in _leads(model, layer, trials, carried).items():
        met = ~np.isnan(parts[:, 0, 0]) & (decisive | (rival != "overwritten"))
        if met.any():
            flat = parts[met].reshape(met.sum(), -1).T
            found = labels.join(ratios(flat, np.ones(met.sum()), trials.sequence[met]))
            by_part.append(found.assign(head=head, rival=rival)[["head", "rival", *found]])
        if rival == "overwritten":
            rows = _recency(trials.select(met), parts[met], right[met])
            by_span += [{"head": head} | row for row in rows]
    return pd.concat(by_part or [pd.DataFrame()], ignore_index=True), pd.DataFrame(by_span)


def fails_from(rows: pd.DataFrame) -> str | None:
    """The first of these levels at which under 95% of the answers are right."""
    return next(iter(rows.loc[rows["accuracy"] < HOLDS_FROM, "level"]), None)


def _decisive(trials: Trials) -> np.ndarray:
    """The targets whose answer would change without the stored trial's write."""
    pairs = marker_pairs(trials).get("input_gating")
    if pairs is None:
        return np.ones(len(trials), dtype=bool)
    return np.isin(np.arange(len(trials)), trials.rows_of(pairs.clean))


def _rivals(trials: Trials) -> dict[str, np.ndarray]:
    slots = trials.outcomes.reads[trials.sequence]
    own_slot = slots == slots[np.arange(len(trials)), trials.trial][:, None]
    unwritten = trials.outcomes.writes[trials.sequence] == NOTHING
    # An ignored trial of the target's own slot is the nearest miss, where the task has such trials.
    ignored = trials.earlier() & unwritten & (own_slot | (slots == NOTHING))
    roles = {role: trials.find(role) for role in ("overwritten", "other")}
    return roles | {"ignored": last_true(ignored)}


def _leads(
    model: TransformerModel, layer: int, trials: Trials, carried: Mapping[str, Carriers]
) -> dict[tuple[str, str], np.ndarray]:
    """Targets by query parts by key parts; NaN where either trial has no carrier in sight."""
    found: dict[tuple[str, str], list[np.ndarray]] = {}
    for rows in Steps(list(batches(model, trials)), "Splitting scores"):
        some = trials.select(rows)
        parts, rivals = split_scores(model, layer, some).parts, _rivals(some)
        for index, (head, (shift, *_)) in enumerate(carried.items()):
            ours = _best_carrier(some, parts[:, index], some.find("stored"), shift)
            for rival, trial in rivals.items():
                lead = ours - _best_carrier(some, parts[:, index], trial, shift)
                found.setdefault((head, rival), []).append(lead)
    return {key: np.concatenate(each) for key, each in found.items()}


def _best_carrier(trials: Trials, parts: np.ndarray, trial: np.ndarray, shift: int) -> np.ndarray:
    width, rows = trials.task.width, np.arange(len(trials))
    tokens = trial[:, None] * width + shift + np.arange(width)
    seen = (trial[:, None] != NOTHING) & (tokens <= trials.query[:, None])
    candidates = parts[rows[:, None], tokens * seen]
    best = np.where(seen, candidates.sum((2, 3)), -np.inf).argmax(1)
    return np.where(seen.any(1)[:, None, None], candidates[rows, best], np.nan)


def _recency(trials: Trials, parts: np.ndarray, right: np.ndarray) -> Iterator[dict[str, object]]:
    stored, lead = trials.find("stored"), parts.sum((1, 2))
    spans = {"distance": trials.trial - stored, "gap": stored - trials.find("overwritten")}
    for by, span in spans.items():
        for level, keep in levels(span):
            if keep.any():
                wins = share(lead[keep] > 0, trials.sequence[keep])
                yield (
                    {"by": by, "level": level}
                    | mean(lead[keep], trials.sequence[keep])._asdict()
                    | {"from_position": float(parts[keep][:, :, -1].sum(1).mean())}
                    | {"wins": wins.value, "wins_low": wins.low, "wins_high": wins.high}
                    | {"accuracy": float(right[keep].mean())}
                )
