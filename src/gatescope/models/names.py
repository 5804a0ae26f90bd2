"""Holds a built-in subject to the names that it is given: none is passed over."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

from torch import Tensor

from gatescope.errors import GatescopeError, unknown
from gatescope.models.devices import exact_products
from gatescope.models.subject import Site, Subject, Trace
from gatescope.settings import check_choice

Run = TypeVar("Run", bound=Callable[..., Trace])


def takes_any_site(run: Run) -> Run:
    """Lets a `run` that knows only indivisible sites take whole layers, and refuse other names."""

    @wraps(run)
    @exact_products()
    def by_parts(
        self: Subject,
        tokens: Tensor,
        changes: Mapping[str, Tensor] | None = None,
        record: Collection[str] = (),
    ) -> Trace:
        recorded = _recorded(self, record) if record else {}
        parts = dict.fromkeys(part for each in recorded.values() for part in each)
        trace = run(self, tokens, _changed(self, changes) if changes else None, parts)
        sums: dict[str, Any] = {
            name: sum(trace.sent[part] for part in each)
            for name, each in recorded.items()
            if name not in parts
        }
        return replace(trace, sent={**trace.sent, **sums}) if sums else trace

    return cast(Run, by_parts)


def chosen(kind: str, names: Collection[str], known: Collection[str]) -> list[str]:
    """One name or several, all of them known."""
    for name in (listed := [names] if isinstance(names, str) else list(names)):
        check_choice(kind, name, known)
    return listed


def _changed(model: Subject, changes: Mapping[str, Tensor]) -> dict[str, Tensor]:
    known, by_part = _parts(model.receivers()), dict[str, Tensor]()
    for name, change in changes.items():
        if name not in known:
            raise _unknown("receiver", name, known)
        for part in known[name]:
            by_part[part] = by_part[part] + change if part in by_part else change
    return by_part


def _recorded(model: Subject, record: Collection[str]) -> dict[str, tuple[str, ...]]:
    known = _parts(model.senders()) | {"attention": ("attention",)}
    for name in (names := [record] if isinstance(record, str) else record):
        if name not in known and name in model.receivers():
            raise GatescopeError(
                f"{name} is a receiver, and only what is sent can be recorded: name a sender, such "
                f"as {next(iter(known))}"
            )
        if name not in known:
            raise _unknown("sender", name, known)
    return {name: known[name] for name in names}


def _unknown(kind: str, name: str, known: Collection[str]) -> GatescopeError:
    return GatescopeError(
        f"{unknown(kind, name, known)} (a wrapper must pass on only the inner model's names)"
    )


def _parts(sites: Mapping[str, Site]) -> dict[str, tuple[str, ...]]:
    """What each name stands for. A part need not be listed as a site too."""
    whole = {name: site.parts for name, site in sites.items()}
    return whole | {part: (part,) for parts in whole.values() for part in parts}
