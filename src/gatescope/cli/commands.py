"""Makes a command of a function: gives it `--json` and its groups' flags, and parses them."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from copy import copy
from functools import wraps
from inspect import Parameter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from gatescope.cli import options
from gatescope.cli.lab_flags import PEOPLE_FLAG
from gatescope.cli.printing import print_json, warn

Command = Callable[..., Any]
_AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
_MODEL = re.compile(r"reference|replica|(hf|constructed):.*|.*\.(safetensors|toml)")


def as_command(function: Command) -> Command:
    """The function works, yields its `Json`, and then prints for people, unless --json is given."""

    @wraps(function)
    def run(as_json: bool, **flags: Any) -> None:
        steps = _call(function, flags)
        document, failure = next(steps)
        if as_json:
            print_json(document)
        else:
            next(steps, None)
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


class StrictCommand(TyperCommand):
    """Warns of a flag that is given twice, of which the parser keeps the last and says nothing."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if any(PEOPLE_FLAG in option.opts for option in self.params):
            args = _flag_for_each(args, PEOPLE_FLAG)
        gathering = copy(self)  # its parser keeps every value
        gathering.params = [copy(each) for each in self.params]
        for each in gathering.params:
            each.multiple = True
        every = gathering.make_parser(ctx).parse_args(list(args))[0]
        rest = super().parse_args(ctx, args)
        for option in self.params:
            flag, values = option.opts[0], every.get(option.name)
            single = flag.startswith("-") and not option.multiple
            if single and isinstance(values, list) and len(set(map(str, values))) > 1:
                # Scripts override a flag in this way, so it is no error.
                warn(f"{flag} is given more than once: the last, {values[-1]}, is used")
        return rest


def _flag_for_each(args: list[str], flag: str) -> list[str]:
    """The parser takes one value after a flag, and a shell's `*.csv` gives many."""
    spread: list[str] = []
    for each in args:
        more = spread[-2:-1] == [flag] and not each.startswith("-") and not _is_model(each)
        spread += each.split("=", 1) if each.startswith(f"{flag}=") else [*[flag] * more, each]
    return spread


def _is_model(word: str) -> bool:
    """Whether it names models, and so ends a list of people's files."""
    return bool(_MODEL.fullmatch(word)) or os.path.isdir(word)  # noqa: PTH112 (Path's can raise)
