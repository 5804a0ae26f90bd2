"""Flags with several values. Of two in conflict, the parser would keep the last and say nothing."""

import os
import re
import warnings
from collections.abc import Iterable
from copy import copy
from typing import Any

from typer.core import TyperCommand

import gatescope as gs
from gatescope.cli.lab_flags import PEOPLE_FLAG

# These may be repeated, with one value for each key.
_KEYED = "--set", "--model-set", "--word", "--column"
_MODEL = re.compile(r"reference|replica|(hf|constructed):.*|.*\.(safetensors|toml)")


class StrictCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if any(PEOPLE_FLAG in option.opts for option in self.params):
            args = _flag_for_each(args, PEOPLE_FLAG)
        every = self._every_value(ctx, list(args))
        rest = super().parse_args(ctx, args)
        for option in self.params:
            flag, values = option.opts[0], every.get(option.name)
            if flag in _KEYED:
                _check_agree((f"{flag} {_key(flag, v)}", v.partition("=")[2]) for v in values or ())
            elif not option.multiple and isinstance(values, list) and flag.startswith("-"):
                _warn_if_overridden(flag, values)
        return rest

    def _every_value(self, ctx: Any, args: list[str]) -> dict[Any, Any]:
        gathering = copy(self)
        gathering.params = [copy(each) for each in self.params]
        for each in gathering.params:
            each.multiple = True
        return gathering.make_parser(ctx).parse_args(args)[0]


def _flag_for_each(args: list[str], flag: str) -> list[str]:
    """The parser takes one value after a flag, and a shell's `*.csv` gives many."""
    spread: list[str] = []
    for each in args:
        more = spread[-2:-1] == [flag] and not each.startswith("-") and not _is_model(each)
        spread += each.split("=", 1) if each.startswith(f"{flag}=") else [*[flag] * more, each]
    return spread


def _is_model(word: str) -> bool:
    return bool(_MODEL.fullmatch(word)) or os.path.isdir(word)  # noqa: PTH112 (Path's can raise)


def _warn_if_overridden(flag: str, values: list[Any]) -> None:
    """Scripts override a flag in this way, so it is no error."""
    if len(set(map(str, values))) > 1:
        warnings.warn(
            f"{flag} is given more than once: the last, {values[-1]}, is used",
            gs.GatescopeWarning,
            stacklevel=2,
        )


def _key(flag: str, written: str) -> str:
    key = written.partition("=")[0].strip().replace("-", "_")
    return key if flag.endswith("set") else key.lower()


def _check_agree(given: Iterable[tuple[str, str]]) -> None:
    first: dict[str, str] = {}
    for name, value in given:
        if first.setdefault(name, value) != value:
            raise gs.GatescopeError(
                f"{name} is given twice, as {first[name]!r} and as {value!r}: drop one"
            )
