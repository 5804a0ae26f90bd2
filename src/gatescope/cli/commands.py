"""Makes a command of a function: gives it `--json` and the flags of its groups."""

import inspect
import sys
from collections.abc import Callable, Iterator
from functools import wraps
from inspect import Parameter
from typing import Annotated, Any

import typer

from gatescope.cli import options
from gatescope.cli.printing import print_json

Command = Callable[..., Any]
_AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def as_command(function: Command) -> Command:
    """Wrap a function that works, yields its `Json`, and then prints for people."""

    @wraps(function)
    def run(as_json: bool, **flags: Any) -> None:
        steps = _call(function, flags)
        document, failure = next(steps)
        if as_json:
            print_json(document)
        else:
            next(steps, None)  # runs what follows the yield
        if failure:
            print(f"error: {failure}", file=sys.stderr)
            raise typer.Exit(1)

    own = [parameter for parameter, _ in _parameters(function)]
    json_flag = Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=_AsJson)
    listed = [*_flags(function), json_flag]
    # What is required comes first, then the command's own flags, and then the shared ones.
    listed.sort(key=lambda flag: 0 if flag.default is flag.empty else 1 if flag in own else 2)
    run.__signature__ = inspect.Signature(listed)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in listed}
    return run


def _parameters(function: Command) -> Iterator[tuple[Parameter, Command | None]]:
    """Each parameter, with the function that makes it if it is a group. Keyword-only is no flag."""
    for parameter in inspect.signature(function).parameters.values():
        (mark,) = getattr(parameter.annotation, "__metadata__", [None])
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield parameter, mark.make if isinstance(mark, options.FromFlags) else None


def _flags(function: Command) -> Iterator[Parameter]:
    """Its parameters, with each group's in that group's place."""
    for parameter, make in _parameters(function):
        yield from _flags(make) if make else [parameter]


def _call(function: Command, flags: dict[str, Any]) -> Any:
    """Call it with its own flags, and with what each group makes of the group's."""
    arguments = {}
    for parameter, make in _parameters(function):
        arguments[parameter.name] = _call(make, flags) if make else flags[parameter.name]
    return function(**arguments)
