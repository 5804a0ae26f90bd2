"""What gatescope's own subjects share: sites by any of their names, and none passed over."""

import math
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from gatescope.errors import GatescopeError, unknown
from gatescope.models.devices import exact_products
from gatescope.models.subject import Axes, Changes, Site, Subject, Trace
from gatescope.settings import check_choice

DRIVE = "drive"
MOST_WEIGHTS = 100_000_000


class BuiltIn(Subject):
    """Its `run` takes whole layers as well as their parts, and refuses any other name."""

    @abstractmethod
    def _run(self, tokens: Tensor, changes: Changes, record: Collection[str]) -> Trace:
        """The forward pass. Every name that it gets is that of an indivisible part."""

    @exact_products()
    def run(
        self, tokens: Tensor, changes: Changes | None = None, record: Collection[str] = ()
    ) -> Trace:
        names = [record] if isinstance(record, str) else record
        senders = self._parts("sender", names) if record else {}
        receivers = self._parts("receiver", changes) if changes else {}
        by_part: dict[str, Tensor] = {}
        for name, change in (changes or {}).items():
            for part in receivers[name]:
                by_part[part] = by_part[part] + change if part in by_part else change
        parts = dict.fromkeys(part for each in senders.values() for part in each)
        trace = self._run(tokens, by_part, parts)
        sent: dict[str, Any] = dict(trace.sent)
        for name in senders:
            if name not in parts:
                sent[name] = sum(sent[part] for part in senders[name])
        return replace(trace, sent=sent)

    def _parts(self, kind: str, names: Collection[str]) -> dict[str, tuple[str, ...]]:
        """The parts for which each name stands. A part need not be listed as a site too."""
        sites = self.senders() if kind == "sender" else self.receivers()
        known = {name: site.parts for name, site in sites.items()}
        known |= {part: (part,) for site in sites.values() for part in site.parts}
        if kind == "sender":
            known["attention"] = ("attention",)
        for name in names:
            if name not in known and name in self.receivers():
                raise GatescopeError(
                    f"{name} is a receiver, and only what is sent can be recorded: name a sender, "
                    f"such as {next(iter(known))}"
                )
            if name not in known:
                remedy = "a wrapper must pass on only the inner model's names"
                raise GatescopeError(f"{unknown(kind, name, known)} ({remedy})")
        return {name: known[name] for name in names}


class Driven(BuiltIn):
    """Its one sender, `drive`, is every receiver's value in the unchanged run, side by side.

    A changed receiver is held at that value, plus the change. Adding to its live value would count
    twice whatever an earlier patch has already brought to it.
    """

    @abstractmethod
    def _widths(self) -> dict[str, int]:
        """Each receiver's number of units."""

    def senders(self) -> Mapping[str, Site]:
        return {DRIVE: Site(0, (DRIVE,))}

    def receivers(self) -> Mapping[str, Site]:
        return {name: Site(1, (name,)) for name in self._widths()}

    def columns(self) -> dict[str, slice]:
        """Where each receiver is in `drive`."""
        columns, start = {}, 0
        for name, width in self._widths().items():
            columns[name] = slice(start, start + width)
            start += width
        return columns


def chosen(kind: str, names: Collection[str], known: Collection[str]) -> list[str]:
    """One name or several as a list, if all of them are known."""
    for name in (listed := [names] if isinstance(names, str) else list(names)):
        check_choice(kind, name, known)
    return listed


def token_axes(tokens: Sequence[str], embedding: str) -> Axes:
    """The axes of a model in which only `embedding` and the unembedding have one for tokens."""
    return {embedding: (tokens, None), "unembed.W_U": (None, tokens), "unembed.b_U": (tokens,)}


def check_weight_count(
    shapes: Mapping[str, tuple[int, ...]], most: int = MOST_WEIGHTS, remedy: str = "make it smaller"
) -> None:
    if (count := sum(map(math.prod, shapes.values()))) > most:
        raise GatescopeError(f"the model has {count:,} weights; the limit is {most:,}: {remedy}")
