"""Sequences in a terminal, with attention shaded on them."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from gatescope.reports.display.sequences import Strip, shade, share_text


def is_terminal() -> bool:
    return Console().is_terminal


def print_strips(strips: Iterable[Strip], width: int, note: str) -> None:
    """`width` is the number of tokens in a trial. The numbers serve where colour is off."""
    console, strips = Console(highlight=False), list(strips)
    fields = [
        max([2, *(len(token) for strip in strips for token in strip.tokens[place::width])]) + 2
        for place in range(width)
    ]
    per_line = width * max(1, console.width // (sum(fields) + 1))
    for strip in strips:
        console.print(Text.assemble((strip.title, "bold"), f": {strip.said}"))
        for first in range(0, len(strip.tokens), per_line):
            tokens, numbers = Text(), Text(style="dim")
            for position in range(first, min(first + per_line, len(strip.tokens))):
                size, gap = fields[position % width], " " * (position % width == width - 1)
                share = strip.shares[position] if strip.shares else None
                style = "" if share is None else " on ".join(shade(share))
                tokens.append(_marked(strip, position).center(size), style).append(gap)
                numbers.append(share_text(share or 0).center(size) + gap)
            console.print(tokens, *[numbers] * bool(strip.shares), sep="\n")
    console.print(Text(note, "dim"))


def _marked(strip: Strip, position: int) -> str:
    token = strip.tokens[position]
    if position in strip.edited:
        return f"*{token}*"
    return f"[{token}]" if position in strip.patched else token
