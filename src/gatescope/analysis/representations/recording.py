"""A subject's activity at a role, beside what was shown and what the registers truly held."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float, Int
from torch import Tensor

from gatescope.analysis.answers import right_answers
from gatescope.analysis.scores import portions, read
from gatescope.errors import GatescopeError
from gatescope.models import Subject, TransformerModel
from gatescope.models.devices import as_ids, exact_products
from gatescope.patching.paths import Names, look_up, parts_of
from gatescope.tasks import Trials
from gatescope.tasks.contents import contents, item_place
from gatescope.tasks.machine import NOTHING

MOST_BYTES = 2**30
ATTENTION = "attention"

# Each site's parts, whose units stand side by side.
Sites = Mapping[str, tuple[str, ...]]


class Recording(NamedTuple):
    """`sites` are float32 arrays of events by units by tokens, in the order of `events`."""

    events: pd.DataFrame
    sites: dict[str, np.ndarray]


def every_trial(trials: Trials) -> Trials:
    """The same sequences, in which the unscored trials are targets too."""
    sequence, trial = np.indices(trials.outcomes.answers.shape).reshape(2, -1)
    return replace(trials, sequence=sequence, trial=trial)


def record_test(
    model: Subject, role: str, sites: Names | None, count: int, unscored: bool
) -> Recording:
    """Record the first `count` test sequences, which are drawn only once they are known to fit."""
    model.task.check_sample_size("count", count)
    chosen = None if sites is None else look_up("site", sites, _recordable(model))
    if chosen == {}:
        raise GatescopeError("no site is named: name one, or leave `sites` out for the usual ones")
    _check_size(model, count * model.task.length, role, chosen)
    trials = model.split("test", count)
    return record(model, every_trial(trials) if unscored else trials, role, chosen)


def _check_size(model: Subject, events: int, role: str, chosen: Sites | None) -> None:
    sample = model.task.sample(1)
    first, tokens = as_ids(sample.tokens, model.device), sample.positions(role).shape[1]
    units = sum(each.shape[-1] for each in _measure(model, first, chosen).values())
    if (needed := 4 * events * units * tokens) > MOST_BYTES:
        raise GatescopeError(
            f"the activations would take {needed >> 20:,} MB, and the limit is "
            f"{MOST_BYTES >> 20:,} MB: lower the count, or name one token, as in target.query"
        )


def record(model: Subject, trials: Trials, role: str, chosen: Sites | None = None) -> Recording:
    """An event for each target that has the role."""
    positions = trials.positions(role)
    trials = trials.select(positions[:, 0] != NOTHING)
    if not len(trials):
        raise GatescopeError(f"the role {role!r} does not occur in these trials: name another")
    _check_size(model, len(trials), role, chosen)
    sites: dict[str, np.ndarray] = {}
    done = 0
    for part in portions(trials):
        for name, values in _measure(model, as_ids(part.tokens, model.device), chosen).items():
            if name not in sites:
                shape = len(trials), values.shape[-1], positions.shape[1]
                sites[name] = np.empty(shape, np.float32)
            picked = values.cpu().numpy()[part.sequence[:, None], part.positions(role)]
            sites[name][done : done + len(part)] = picked.swapaxes(1, 2)
        done += len(part)
    return Recording(_events(model, trials, role.partition(".")[0]), sites)


def _events(model: Subject, trials: Trials, role: str) -> pd.DataFrame:
    """Everything but `target` describes the trial that has the role, as that trial begins."""
    task, own = trials.task, replace(trials, trial=trials.find(role))
    held, used = contents(task, trials.tokens)
    where, place = (own.sequence, own.trial), item_place(task)
    addressed = np.full(len(own), NOTHING)
    for name, items in held.items():
        addressed = np.where(used[where] == name, items[where], addressed)
    item = None if place is None else list(task.fields)[place]
    overwritten = own.token(f"overwritten.{item}") if item else np.full(len(own), NOTHING)
    columns = {"sequence": own.sequence, "target": trials.trial, "trial": own.trial}
    columns |= {f"shown_{field}": task.words(own.token(f"target.{field}")) for field in task.fields}
    columns |= {
        "answer": right_answers(own),
        "prediction": task.words(np.where(own.decided, read(model, own).prediction, NOTHING)),
        "register": used[where],
        "contents": task.words(addressed),
        "overwritten": task.words(overwritten),
    }
    columns |= {f"contents_{name}": task.words(items[where]) for name, items in held.items()}
    return pd.DataFrame(columns)


@torch.no_grad()
@exact_products()
def _measure(
    model: Subject, tokens: Int[Tensor, "batch position"], sites: Sites | None
) -> dict[str, Float[Tensor, "batch position unit"]]:
    """Each site's activity: by default the subject's own `activity`, whose names win a clash."""
    found = dict(model.activity(tokens))
    if sites is None:
        return found
    wanted = {part for parts in sites.values() for part in parts} - set(found)
    senders = wanted & set(parts_of(model.senders()))
    patterns = {head for head in model.heads() if f"{head}.{ATTENTION}" in wanted}
    if senders or patterns:
        trace = model.run(tokens, record=senders | ({ATTENTION} if patterns else set()))
        found |= {name: trace.sent[name] for name in senders}
        found |= {f"{head}.{ATTENTION}": trace.attention[head] for head in patterns}
    if wanted - set(found) and type(model) is TransformerModel:
        model.run_editing(tokens, found.setdefault)
    return {name: torch.cat([found[part] for part in parts], -1) for name, parts in sites.items()}


def _recordable(model: Subject) -> Sites:
    """Every site. Whole layers precede heads, so that an error's short list shows every kind."""
    usual = _measure(model, as_ids(model.task.sample(1).tokens, model.device), None)
    kinds = [*"qkv", ATTENTION] if type(model) is TransformerModel else [ATTENTION]
    layers: dict[str, tuple[str, ...]] = {}
    heads = []
    for head in model.heads():
        for kind in kinds:
            heads.append(part := f"{head}.{kind}")
            if layer := re.fullmatch(r"(.+?)\.?H\d+", head):
                name = f"{layer[1]}.{kind}"
                layers[name] = (*layers.get(name, ()), part)
    sites = {name: (name,) for name in usual}
    others = layers | {name: (name,) for name in [*parts_of(model.senders()), *heads]}
    return {**sites, **{name: parts for name, parts in others.items() if name not in usual}}
