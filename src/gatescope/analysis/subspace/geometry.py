"""How the subspaces lie to each other, and where real trials lie in them."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from gatescope.analysis.subspace.interchange import Basis, batches, projected, sent
from gatescope.analysis.subspace.places import Place
from gatescope.analysis.subspace.variables import JOINT, Interchanges
from gatescope.models import Subject
from gatescope.models.devices import as_ids
from gatescope.statistics.bootstrap import TAIL
from gatescope.tasks import Gate, Trials
from gatescope.tasks.contents import contents, item_place
from gatescope.tasks.machine import NOTHING

_RANDOM_PAIRS = 200
_SHOWN_TRIALS = 240
_ANGLES = "first", "second", "rank", "degrees", "random", "random_low", "random_high"
_COORDINATES = "variable", "site", "token", "x_axis", "y_axis", "condition", "x", "y"
# What a subspace of one dimension is drawn against.
_PARTNERS = {"gate": "address", "address": "content", "read address": "read content"}


class Found(NamedTuple):
    side: Gate
    place: Place
    basis: Basis


def principal_angles(first: Basis, second: Basis) -> np.ndarray:
    """In degrees, from the smallest, between the spans of orthonormal columns."""
    cosines = torch.linalg.svdvals(first.double().T @ second.double())
    return cosines.clamp(max=1).arccos().rad2deg().cpu().numpy()


def angles(found: Mapping[str, Found], rng: np.random.Generator) -> pd.DataFrame:
    """A row for each principal angle, beside its median and 95% range for random subspaces."""
    rows = []
    for names in combinations(found, 2):
        pair = [found[name] for name in names]
        if len({each.place.route.senders for each in pair}) > 1:
            continue  # they lie in different spaces
        drawn = [
            principal_angles(*(each.place.random_basis(each.basis.shape[1], rng) for each in pair))
            for _ in range(_RANDOM_PAIRS)
        ]
        random = np.quantile(drawn, [0.5, TAIL, 1 - TAIL], axis=0).T
        for rank, degrees in enumerate(principal_angles(*(each.basis for each in pair))):
            rows.append([*names, rank + 1, degrees, *random[rank]])
    return pd.DataFrame(rows, columns=_ANGLES)


def coordinates(
    model: Subject, found: Mapping[str, Found], dev: Mapping[str, Interchanges]
) -> pd.DataFrame:
    """Unedited test trials in a plane for each subspace, at the token where it does most."""
    test = model.split("test", -(-_SHOWN_TRIALS // model.task.length))
    tables = [
        _plane(model, test, name, found, _best_offset(model, each, dev[name]))
        for name, each in found.items()
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=_COORDINATES)


def _best_offset(model: Subject, found: Found, dev: Interchanges) -> int:
    """The token, from the start of the edited trial, whose interchange alone moves answers most."""
    moving, width = dev.select(dev.moves), model.task.width
    leads = np.zeros(2 * width if found.side == "write" else width - 1)
    for batch in batches(model, found.place.route, moving, alone=True):
        change = projected(batch.gain, found.basis)
        offsets = np.arange(change.shape[1]) - moving.start[batch.rows, None]
        if found.side == "write":  # the next trial may be the target, whose query is no key
            change[range(len(change)), batch.query] = 0
        for offset in range(len(leads)):
            here = change.new_tensor(offsets == offset)[..., None]
            with torch.no_grad():
                leads[offset] += float(batch.lead(change * here))
    return int(leads.argmax())


def _plane(
    model: Subject, test: Trials, name: str, found: Mapping[str, Found], offset: int
) -> pd.DataFrame:
    task, (side, place, _) = model.task, found[name]
    conditions = _conditions(test, name)
    sequence, trial = np.nonzero(conditions)
    position = trial * task.width + offset
    sequence, trial, position = (x[position < task.context] for x in (sequence, trial, position))
    activity = sent(model, place.route.senders, as_ids(test.tokens, model.device))
    axes = {
        f"{each} {index + 1}": (activity[sequence, position] @ column).cpu().double().numpy()
        for each in (name, _PARTNERS.get(name, ""))
        if each in found and found[each].place.route.senders == place.route.senders
        for index, column in enumerate(found[each].basis.T[:2])
    }
    (x_axis, x), (y_axis, y), *_ = *axes.items(), ("trial", trial.astype(float))
    sites = {"write": "keys", "read": "queries"} if model.heads() else {}
    field = list(task.fields)[offset % task.width]
    token = f"the next trial's {field}" if offset >= task.width else f"the trial's {field}"
    site, condition = sites.get(side, f"{side} gate"), conditions[sequence, trial]
    values = name, site, token, x_axis, y_axis, condition, x, y
    return pd.DataFrame(dict(zip(_COORDINATES, values, strict=True)))


def _conditions(test: Trials, name: str) -> np.ndarray:
    """Sequences by trials: each one's value of the variable, empty if it has none."""
    task, stores = test.task, test.outcomes.writes != NOTHING
    meant = test.outcomes.answers != NOTHING if name.startswith("read") else stores
    if name.endswith("content"):
        return np.where(meant, task.words(test.tokens[:, item_place(task) :: task.width]), "")
    registers = contents(task, test.tokens)[1]
    if name not in ("gate", JOINT):
        return np.where(meant, registers, "")
    label = np.frompyfunc(lambda *words: ", ".join(filter(None, words)), 2, 1)
    return label(np.where(stores, "store", "no store"), registers)
