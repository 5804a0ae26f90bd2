"""Numbers, lists and descriptions in words."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from gatescope.analysis.gating.conclusion import GATES_FROM, PARTLY_FROM
from gatescope.reports.blocks import Cell
from gatescope.statistics import number
from gatescope.statistics.seeds import UNIT, seed_mean


def words(name: str) -> str:
    return name.replace("_", " ")


def heading(name: str) -> str:
    return words(name).capitalize()


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def description(thing: object) -> str:
    """The first paragraph of its class's docstring."""
    said = inspect.cleandoc(type(thing).__doc__ or "").partition("\n\n")[0].replace("`", "")
    # A dataclass with no description of its own gets its signature as one.
    return "" if said.startswith(f"{type(thing).__name__}(") else said


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listing(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def percent(value: float, digits: int = 2, bars: Iterable[float] = ()) -> str:
    """A percentage, with more decimals if a near miss would read as 0%, 100% or one of `bars`."""
    if pd.isna(value):
        return "n/a"
    if value == 1:
        return "100%"
    return f"{fixed(100 * value, digits, [100 * bar for bar in (0, 1, *bars)])}%"


def proportion(value: float) -> str:
    """Two decimals of a score that is 1 at best. A near miss does not read as 1."""
    return fixed(value, 2, [1])


def marker(value: float) -> str:
    """Three decimals of a marker's score. One that misses a verdict's bar never reads as it."""
    return fixed(value, 3, [1, GATES_FROM, PARTLY_FROM])


def fixed(value: float, digits: int = 2, marks: Iterable[float] = ()) -> str:
    """So many decimals, or more where a near miss would read as one of the `marks`."""
    if pd.isna(value):
        return "n/a"
    missed = [round(mark, 9) for mark in marks if abs(mark - value) > 1e-9]
    digits = next((n for n in range(digits, 8) if round(value, n) not in missed), digits)
    return f"{round(value, digits) + 0.0:.{digits}f}"


def significant(value: float) -> str:
    """Four figures of a number whose scale is unknown. A near miss does not read as 1."""
    if pd.isna(value):
        return "n/a"
    if 1000 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return number(value) if 0.99 < value < 1 else f"{value + 0.0:.4g}"


def span(values: pd.Series, show: Callable[[float], str] = number) -> str:
    low, high = show(values.min()), show(values.max())
    return low if low == high else f"{low} to {high}"


def estimate(row: Any, show: Callable[[float], str] = number) -> Cell:
    """A row's value, over its interval if it has one."""
    known = pd.notna(row.value) and (pd.notna(row.low) or pd.notna(row.high))
    return Cell(show(row.value), f"[{show(row.low)}, {show(row.high)}]" if known else "")


def estimates(table: pd.DataFrame, show: Callable[[float], str] = number) -> list[Cell]:
    return [estimate(row, show) for row in table.itertuples()]


def mean(shares: pd.Series, show: Callable[[float], str] = number) -> Cell:
    """The mean over the seeds that have a share, over its interval."""
    return estimate(seed_mean(shares.dropna().to_numpy(float), UNIT), show)
