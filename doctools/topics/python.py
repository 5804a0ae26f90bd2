"""The reference for Python, from the public names' signatures and docstrings."""

import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any

import gatescope as gs
from doctools import markdown
from doctools.topics import Drawn
from gatescope.people.costs.model_costs import Costs

# What the manual lists is kept from version to version, so a class's other members stay out.
_MEMBERS = {
    "Analysis": "measure refuses summarise",
    "Architecture": "initial_weights build axes",
    "FinishedRun": "test checkpoints",
    "Intervention": "run penalty adjust",
    "Measure": "measure",
    "Pairs": "flipping select",
    "Results": "model fork compare figures",
    "Subject": "senders receivers gates run activity traffic removable without split on",
    "Task": "fields length answers vocabulary start step odds markers symbol_pools sequence_odds "
    "baselines roles conditions sample split parse pair",
    "Trained": "model models runs curves tables",
    "Trials": "answer arrays text select token where edit",
}


def drawn() -> Drawn:
    public = {name: getattr(gs, name) for name in sorted(vars(gs)["__all__"]) if name[0] != "_"}
    groups = {
        "Functions": {name: x for name, x in public.items() if not inspect.isclass(x)},
        "Classes": {name: x for name, x in public.items() if inspect.isclass(x)},
    }
    parts = []
    for group, own in groups.items():
        parts += [f"## {group}", ", ".join(f"[`{name}`](#gs{name.lower()})" for name in own)]
        parts += [part for name, each in own.items() for part in _entry(name, each)]
    return {"all": "\n\n".join(parts)}


def _entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### gs.{name}"
    if name not in _MEMBERS and name not in ("GatescopeError", "GatescopeWarning", "Trace"):
        yield f"`{name}{_signature(thing)}`"
    yield _said(thing)
    if members := _MEMBERS.get(name, "").split():
        yield "\n".join(_member(each, inspect.getattr_static(thing, each)) for each in members)
    if inspect.isfunction(thing) and (fields := _fields(result := _returned(thing))):
        yield f"It gives {', '.join(f'`.{each}`' for each in fields)}. {_said(result)}"


def _member(name: str, member: Any) -> str:
    called = _signature(member) if inspect.isfunction(member) else ""
    return f"- `.{name}{called}`: {' '.join(_said(member).split())}"


def _signature(thing: Any) -> str:
    """Its parameters with their defaults, and without their types."""
    given = [x for x in inspect.signature(thing).parameters.values() if x.name != "self"]
    bare = [x.replace(annotation=x.empty) for x in given]
    return str(inspect.Signature(bare))


def _said(thing: Any) -> str:
    said = inspect.getdoc(thing)
    assert said and not said.startswith(f"{getattr(thing, '__name__', '')}("), f"describe {thing}"
    return markdown.escaped(said)


def _returned(function: Any) -> Any:
    """The type of its result. `api` imports `Costs` only for type checkers, to start quickly."""
    named = function.__annotations__["return"]
    return eval(named, function.__globals__ | {"Costs": Costs}) if isinstance(named, str) else named


def _fields(result: Any) -> list[str]:
    """The parts of a result whose class has no entry of its own."""
    if not inspect.isclass(result) or issubclass(result, (gs.Subject, gs.Results, gs.Trained)):
        return []
    if dataclasses.is_dataclass(result):
        names = [each.name for each in dataclasses.fields(result)]
    else:
        names = list(getattr(result, "_fields", ()))
    properties = inspect.getmembers(result, lambda x: isinstance(x, property)) if names else []
    return [name for name in [*names, *dict(properties)] if name[0] != "_"]
