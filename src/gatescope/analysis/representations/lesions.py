"""Accuracy without some of a subject's parts, by the register that each trial reads."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gatescope.analysis.scores import read
from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.models.devices import as_ids, exact_products
from gatescope.patching.paths import Names, listed, look_up
from gatescope.statistics import share
from gatescope.tasks import Trials
from gatescope.tasks.contents import contents
from gatescope.tasks.machine import NOTHING
from gatescope.waiting import Steps

CHOSEN = "chosen"
DEDICATED_FROM = 0.9
_DEV_SEQUENCES = 100

Lesions = Mapping[str, Sequence[str]]


@exact_products()
def dedicated(model: Subject) -> dict[str, list[str]]:
    """For each register, the parts that hold its contents on DEDICATED_FROM of dev trials."""
    dev = model.split("dev", _DEV_SEQUENCES).tokens
    held = []
    for tokens in as_ids(dev, model.device):
        found = model.traffic(tokens)
        if found is None or found.held is None or list(found.places) != list(model.removable()):
            return {}
        held.append(found.held[:-1].cpu().numpy())
    parts, groups = np.array(model.removable()), {}
    for register, items in contents(model.task, dev)[0].items():
        agrees = (np.array(held) == items[:, 1:, None])[items[:, 1:] != NOTHING]
        groups[register] = parts[agrees.sum(0) >= DEDICATED_FROM * max(len(agrees), 1)].tolist()
    return groups


def usual_lesions(model: Subject) -> Lesions:
    """Each register's parts together, since one may stand in for another, then each alone."""
    groups = {f"holding {name}": parts for name, parts in dedicated(model).items() if parts}
    return groups | {name: [name] for name in model.removable()}


def choose(model: Subject, parts: Names | None) -> Lesions:
    """One lesion of the named parts, or with none the usual lesions."""
    if not model.removable():
        raise GatescopeError("this model has nothing to lesion: define `removable` and `without`")
    if parts is None:
        return usual_lesions(model)
    names = parts.split(",") if isinstance(parts, str) else listed(parts) or [""]
    return {CHOSEN: list(look_up("part", map(str.strip, names), dict.fromkeys(model.removable())))}


def lesions(model: Subject, trials: Trials, chosen: Lesions) -> pd.DataFrame:
    """A row per lesion and register. The lesion `none` and the register `all` come first."""
    register = contents(model.task, trials.tokens)[1][trials.sequence, trials.trial]
    names = sorted(set(register) - {None}, key=lambda name: (len(name), name))
    masks = {"all": np.ones(len(trials), dtype=bool)} | {name: register == name for name in names}
    rows = []
    for lesion, parts in Steps({"none": (), **chosen}.items(), "Lesioning"):
        right = read(model.without(parts) if parts else model, trials).prediction == trials.answer
        rows += [
            {"lesion": lesion, "parts": ",".join(parts), "register": name}
            | share(right[mask], trials.sequence[mask])._asdict()
            for name, mask in masks.items()
        ]
    return pd.DataFrame(rows)
