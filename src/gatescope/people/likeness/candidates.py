"""The models that are set against people: single networks, and settings' seeds at each epoch."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

import pandas as pd
from torch.nn import Module

from gatescope.errors import GatescopeError, warn
from gatescope.models import Subject
from gatescope.people.likeness.sample import LeftOut
from gatescope.settings import check_number, seeds_text

MODEL, UNTRAINED, BASELINE = "model", "untrained", "baseline"


class Runs(NamedTuple):
    """A folder's table of runs, and what opens a network by its seed, epoch and setting."""

    table: pd.DataFrame
    network: Callable[[int, float, str], Subject]


class Candidate(NamedTuple):
    """One network, or a setting's seeds at one epoch, each to be opened when its turn comes."""

    label: str
    networks: Mapping[int | None, Callable[[], Subject | LeftOut]]
    kind: str = MODEL
    setting: str = ""
    epoch: float | None = None
    is_last: bool = True


def baseline_label(name: str) -> str:
    return f"{BASELINE}: {name}"


def as_pairs(models: Any) -> list[tuple[str, Any]]:
    """One model or several, each after its label: a mapping's key, a name as written, or ""."""
    if isinstance(models, str | Module) or not isinstance(models, Iterable):
        models = [models]
    if isinstance(models, Mapping):
        pairs = [(str(label), each) for label, each in models.items()]
    else:
        pairs = [(str(each) if isinstance(each, str | PathLike) else "", each) for each in models]
    if not pairs:
        raise GatescopeError("there is no model to set against the people: give at least one")
    return pairs


def by_label(opened: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """Gives each model a label of its own. One with none takes its kind, or its folder's name."""
    labels = [
        label or (each.architecture.kind if isinstance(each, Subject) else each.name)
        for label, each in opened
    ]
    return {
        label if labels.count(label) == 1 else f"{label} ({index})": each
        for index, (label, (_, each)) in enumerate(zip(labels, opened, strict=True), 1)
    }


def chosen_epochs(epochs: float | Iterable[float] | None, given: Iterable[object]) -> list[float]:
    """The epochs that a user asks for, of these models. With none, the usual ones are scored."""
    if epochs is None:
        return []
    points = list(epochs) if isinstance(epochs, Iterable) else [epochs]
    if not points or all(isinstance(each, Subject) for each in given):
        raise GatescopeError(
            "epochs are for a folder of seeds or a study: name some of its own, or leave them out"
        )
    for epoch in points:
        check_number("an epoch", epoch, 0)
    return points


def candidates(given: Mapping[str, Subject | Runs], epochs: Sequence[float]) -> list[Candidate]:
    """The candidates, and an untrained copy for each kind of single network."""
    listed, untrained = list[Candidate](), dict[str, Candidate]()
    for label, source in given.items():
        if isinstance(source, Runs):
            listed += _of_runs(label, source, epochs, len(given) == 1)
            continue
        listed.append(Candidate(label, _alone(source)))
        alike = str((source.architecture.describe(), source.task.describe()))
        if alike not in untrained and (fresh := source.untrained()) is not None:
            name = baseline_label(f"untrained {label}")
            untrained[alike] = Candidate(name, _alone(fresh), UNTRAINED, is_last=False)
    labels = [each.label for each in listed]
    for label in labels:
        if labels.count(label) > 1 or label.startswith(baseline_label("")):
            raise GatescopeError(f"the label {label!r} is taken: give that model another")
    return [*listed, *untrained.values()]


def _alone(model: Subject) -> dict[int | None, Callable[[], Subject]]:
    return {None: lambda: model}


def _of_runs(label: str, runs: Runs, epochs: Sequence[float], alone: bool) -> Iterator[Candidate]:
    """Each setting at the `epochs`, or else at 0, 1, 2, 4, ... and the last.

    A seed that stopped before an epoch gives its last model.
    """
    if runs.table["failure"].astype(bool).all():
        raise GatescopeError(f"every seed of {label} failed, so it has no model")
    if (latest := max(epochs, default=0)) > (longest := runs.table["epochs"].max()):
        raise GatescopeError(f"there is no epoch {latest:g}: training ended at epoch {longest}")
    settings = runs.table.groupby("setting", sort=False)
    for setting, rows in settings:
        name = label if len(settings) == 1 else str(setting) if alone else f"{label}: {setting}"
        if (failed := rows["failure"].astype(bool)).any():
            warn(f"{name}: the failed seeds, {seeds_text(rows['seed'][failed])}, are left out")
        if not (ends := dict(rows.loc[~failed, ["seed", "epochs"]].itertuples(index=False))):
            continue
        last = max(ends.values())
        usual = 0, *(2**power for power in range(last.bit_length())), last
        points = sorted({min(epoch, last) for epoch in epochs or usual})
        for epoch in points:
            networks = {s: partial(runs.network, s, min(epoch, ends[s]), setting) for s in ends}
            kind, is_last = MODEL if epoch else UNTRAINED, epoch == points[-1]
            yield Candidate(f"{name}, epoch {epoch:g}", networks, kind, name, epoch, is_last)
