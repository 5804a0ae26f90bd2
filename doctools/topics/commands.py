"""The reference for commands, from the program's own help."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import typer

from doctools import markdown
from doctools.topics import Drawn
from gatescope.cli import app, grouped_names

_SHARED_FROM = 4  # an option that so many commands take is explained once


def drawn() -> Drawn:
    commands = typer.main.get_command(app).commands  # type: ignore[attr-defined]
    options = [each for command in commands.values() for each in command.params]
    uses = Counter(_row(each) for each in options if each.param_type_name == "option")
    shared = [row for row, count in uses.items() if count >= _SHARED_FROM]
    groups = grouped_names().items()
    links = ([group, ", ".join(f"[`{x}`](#{x})" for x in names)] for group, names in groups)
    parts = [markdown.table(["", "commands"], links)]
    for group, names in groups:
        parts += [f"## {group}", *(x for name in names for x in _command(commands[name], shared))]
    return {"all": "\n\n".join([*parts, "## Shared options", _table(shared)])}


def _command(command: Any, shared: Collection[tuple[str, str]]) -> Iterator[str]:
    rows = list(map(_row, command.params))
    yield f"### {command.name}"
    yield markdown.escaped(command.help)
    if own := [row for row in rows if row not in shared]:
        yield _table(own)
    also = ", ".join(f"`{each.opts[0]}`" for each in command.params if _row(each) in shared)
    yield f"[Shared options](#shared-options): {also}."


def _row(parameter: Any) -> tuple[str, str]:
    """Its name with the form of its value, and its help with its default."""
    if parameter.param_type_name == "argument":
        name = parameter.metavar or parameter.name.upper() + "..." * (parameter.nargs < 0)
    else:
        name = " ".join(
            filter(None, [*parameter.opts, *parameter.secondary_opts, parameter.metavar])
        )
    said = markdown.escaped(parameter.help or "")
    if parameter.required:
        said += " Required."
    elif parameter.default is not None and not isinstance(parameter.default, bool):
        said += f" Default: {parameter.default}."
    return f"`{name}`".replace("|", r"\|"), said


def _table(rows: Iterable[tuple[str, str]]) -> str:
    return markdown.table(["give", "for"], rows)
