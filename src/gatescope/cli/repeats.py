"""Flags with several values: one that is given twice, and a list of files after --people."""

import os
import re
from copy import copy
from typing import Any

from typer.core import TyperCommand

from gatescope.cli.lab_flags import PEOPLE_FLAG
from gatescope.cli.printing import warn

_MODEL = re.compile(r"reference|replica|(hf|constructed):.*|.*\.(safetensors|toml)")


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
