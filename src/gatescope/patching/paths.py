"""Paths as users write them, and as runs take them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from gatescope.errors import GatescopeError, unknown, warn
from gatescope.models import Site, Subject
from gatescope.settings import parse_numbers
from gatescope.tasks import Trials
from gatescope.tasks.base import MOST_POSITIONS
from gatescope.tasks.machine import NOTHING
from gatescope.tasks.trials import TRIAL_ROLES

Names = str | Iterable[str]
At = str | int | Iterable[int | str]
T = TypeVar("T")


@dataclass(frozen=True)
class Path:
    """From every sender to every receiver, `at` token indices, roles or "all"."""

    senders: tuple[str, ...]
    receivers: tuple[str, ...]
    at: At = "all"


@dataclass(frozen=True, eq=False)
class Leg:
    """A checked path: indivisible sites, and distinct positions per target, padded with -1."""

    senders: frozenset[str]
    receivers: frozenset[str]
    positions: np.ndarray

    def select(self, keep: np.ndarray | slice) -> "Leg":
        return replace(self, positions=self.positions[keep])

    def mask(self, length: int) -> np.ndarray:
        """Booleans, targets by positions."""
        mask = np.zeros((len(self.positions), length + 1), dtype=bool)  # the last serves padding
        np.put_along_axis(mask, self.positions, True, 1)
        return mask[:, :length]


def listed(names: At) -> tuple[str, ...]:
    """One name or several, as several."""
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(map(str, names if several else [names]))  # type: ignore[arg-type]


def read_paths(senders: Names, receivers: Names, at: At) -> list[Path]:
    """A path for each distinct set of places. A receiver such as L1.k@0-3 has its own."""
    senders, at = listed(senders), listed(at)
    by_places: dict[str | None, list[str]] = {}
    for written in listed(receivers):
        name, sign, own = written.partition("@")
        by_places.setdefault(own if sign else None, []).append(name)
    if by_places and None not in by_places and at != ("all",):
        raise GatescopeError(
            f"every receiver has places of its own, so {','.join(at)} would go unused: leave it out"
        )
    return [
        Path(senders, tuple(names), at if own is None else own)
        for own, names in (by_places or {None: []}).items()
    ]


def resolve(model: Subject, path: Path, trials: Trials) -> Leg:
    senders = look_up("sender", path.senders, model.senders())
    receivers = look_up("receiver", path.receivers, model.receivers())
    for sender, early in senders.items():
        for receiver, late in receivers.items():
            if early.depth >= late.depth:
                raise GatescopeError(
                    f"the sender {sender} does not come before the receiver {receiver}: "
                    "send from an earlier layer, or to a later one"
                )
    positions = distinct(places(path.at, trials))
    if senders and receivers and positions.size:
        warn_if_futile(senders, receivers, positions, path.at, trials)
    return Leg(frozenset(parts_of(senders)), frozenset(parts_of(receivers)), positions)


def warn_if_futile(
    senders: Mapping[str, Site],
    receivers: Mapping[str, Site],
    positions: np.ndarray,
    at: At,
    trials: Trials,
) -> None:
    query, task, at = trials.query[:, None], trials.task, ",".join(listed(at))
    local = all(site.local for site in receivers.values())
    if not (positions == query if local else (positions >= 0) & (positions <= query)).any():
        warn(
            f"a patch to {', '.join(receivers)} at {at} cannot reach the answer, "
            "which is read at target.query"
        )
    for name, site in senders.items():
        if site.offsets and not np.isin(positions[positions >= 0] % task.width, site.offsets).any():
            fields = " and ".join(list(task.fields)[each] for each in sorted({*site.offsets}))
            warn(f"{name} sends nothing at {at}: it sends from each trial's {fields}")


def look_up(kind: str, names: Names, sites: Mapping[str, T]) -> dict[str, T]:
    """The named sites, under their own spellings. Case matters only where two differ by it."""
    found = {}
    for name in listed(names):
        if (spelling := _spelling(name, sites)) not in sites:
            raise unknown(kind, name, sites)
        found[spelling] = sites[spelling]
    return found


def _spelling(name: str, known: Collection[str]) -> str:
    """The name as it is `known`, whatever its case; or else in lower case."""
    folded = name.casefold()
    return name if name in known else {x.casefold(): x for x in known}.get(folded, folded)


def parts_of(sites: Mapping[str, Site]) -> list[str]:
    """The indivisible sites for which these stand, each once."""
    return list(dict.fromkeys(part for site in sites.values() for part in site.parts))


def places(at: At, trials: Trials) -> np.ndarray:
    """Token indices, targets by tokens, in the order in which `at` names them."""
    named = [place for each in listed(at) for place in each.split(",")]
    spans = [_span(place.strip(), trials) for place in named]
    return np.hstack([np.empty((len(trials), 0), dtype=int), *spans])


def distinct(positions: np.ndarray) -> np.ndarray:
    """The same, with -1 for each position that has come before in its row."""
    if (positions[:, 1:] > positions[:, :-1]).all():
        return positions
    order, again = positions.argsort(1, kind="stable"), np.empty(positions.shape, dtype=bool)
    steps = np.diff(np.take_along_axis(positions, order, 1), prepend=-1)
    np.put_along_axis(again, order, steps == 0, 1)
    return np.where(again, -1, positions)


def _span(place: str, trials: Trials) -> np.ndarray:
    length, (role, dot, field) = trials.tokens.shape[1], place.partition(".")
    roles, fields = [*trials.task.roles(), *TRIAL_ROLES, "all"], [*trials.task.fields, "query"]
    place = _spelling(role, roles) + dot + _spelling(field, fields)
    if place == "all":
        return np.tile(np.arange(length), (len(trials), 1))
    if not place[:1].isalpha():
        indices = parse_numbers(place, "token indices", MOST_POSITIONS)
        if (last := max(indices)) >= length:
            raise GatescopeError(
                f"token index {last} is past the sequence, whose trials end at {length - 1}"
            )
        # Only plain prompts are padded. A task's sequence goes on after a target's query.
        if (padded := trials.tokens[trials.sequence, last] == NOTHING).any():
            pair = padded.argmax()
            raise GatescopeError(
                f"token index {last} is past the prompts of pair {pair}, which end at "
                f"{trials.query[pair]}: patch at a role, or at end"
            )
        return np.tile(indices, (len(trials), 1))
    positions = trials.positions(place)
    if absent := int((positions[:, 0] < 0).sum()):
        where = "the clean sequence" if len(trials) == 1 else f"{absent} of {len(trials)} pairs"
        raise GatescopeError(f"the role {place!r} does not occur in {where}: patch another place")
    return positions
