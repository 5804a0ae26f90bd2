"""Generated parts of Markdown pages."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gatescope.reports import phrases

_GENERATED = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def fill(page: str, text_of: Callable[[str], str]) -> str:
    """The page, with fresh text between each `<!-- figures: NAME -->` and its `<!-- end -->`."""
    return _GENERATED.sub(lambda found: f"{found[1]}{text_of(found[2])}\n{found[3]}", page)


def escaped(text: str) -> str:
    """A docstring or a help text as Markdown that shows it as it is, with its `code`."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = (re.sub(r"([*<|\[\\])", r"\\\1", each) for each in parts[::2])
    return "".join(parts)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def interval(estimate: Any, digits: int, missing: str = "-") -> str:
    """A value with its 95% interval, from anything that has `value`, `low` and `high`."""
    value, low, high = (
        missing if math.isnan(x) else f"{x:z.{digits}f}"
        for x in (estimate.value, estimate.low, estimate.high)
    )
    return value if low == high == missing else f"{value} [{low}, {high}]"


def percent(share: float, digits: int = 0) -> str:
    """A near miss never reads as 100%."""
    return phrases.percent(share if share > 0.5 else round(share, digits + 2), digits)


def percents(estimate: Any, digits: int = 0, unit: str = "%") -> str:
    """A share and its interval, as `91% [90, 92]`. A difference of shares is in ` points`."""
    value, low, high = (
        percent(x, digits).removesuffix("%") for x in (estimate.value, estimate.low, estimate.high)
    )
    return value + unit * (value != "n/a") + f" [{low}, {high}]" * (low != "n/a")
