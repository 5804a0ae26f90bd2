"""A number with its 95% interval."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

Tables = Mapping[str, pd.DataFrame]


class Estimate(NamedTuple):
    """NaN stands for what can't be estimated."""

    value: float
    low: float
    high: float
    n: int

    def as_json(self) -> dict[str, float | None]:
        return {key: None if math.isnan(x) else x for key, x in self._asdict().items()}


NO_ESTIMATE = Estimate(math.nan, math.nan, math.nan, 0)


def point(value: float, n: int) -> Estimate:
    """A number that has no interval."""
    return Estimate(float(value), math.nan, math.nan, n)


def as_table(estimates: Mapping[str, Estimate]) -> pd.DataFrame:
    table = pd.DataFrame(list(estimates.values()), columns=list(Estimate._fields))
    table.insert(0, "measure", list(estimates))
    return table


def number(value: float | None) -> str:
    """Three decimals, or as many more as keep a near miss from reading as 0 or 1."""
    if value is None or value != value:
        return "n/a"
    if abs(value) >= 100:
        return f"{value:,.0f}" if abs(value) < 1e7 else f"{value:.1e}"
    if abs(value) > 1:
        return f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"
    if 0 < abs(value) < 0.0005:
        return f"{value:.0e}"
    digits = next((n for n in range(3, 8) if round(value, n) != 1), 3)
    return f"{value:.{digits}f}"
