"""Any table with rows for each seed, as one number for each seed and measure."""

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_numeric_dtype

from gatescope.statistics.bootstrap import mean
from gatescope.statistics.estimates import Estimate, as_table

MOST_MEASURES = 1000


def by_run(table: pd.DataFrame) -> pd.DataFrame:
    """A row per run and a column per measure; none, if a run's rows can't be told apart.

    The columns that it takes to tell them apart are labels. `value` holds the numbers, or else
    every other numeric column does.
    """
    keys = [name for name in ("setting", "seed") if name in table]
    labels = _labels(table, keys)
    numeric = [
        name for name in table if name not in keys + labels and is_numeric_dtype(table[name])
    ]
    numeric = ["value"] if "value" in numeric else numeric
    kinds = len(table[labels].drop_duplicates()) if labels else 1
    if table.duplicated(keys + labels).any() or not 0 < kinds * len(numeric) <= MOST_MEASURES:
        return pd.DataFrame()
    found = {}
    for values, rows in (
        table.groupby(labels, sort=False, dropna=False) if labels else [((), table)]
    ):
        words = [
            f"{name} {value}" if is_numeric_dtype(table[name]) else str(value)
            for name, value in zip(labels, values, strict=True)
        ]
        for name in numeric:
            named = [name] * (name != "value" or not words)
            found[", ".join(named + words)] = rows.set_index(keys)[name]
    return pd.concat(found, axis=1, sort=False)


def over_seeds(table: pd.DataFrame) -> pd.DataFrame:
    """Each measure's mean over the seeds in which it is finite."""
    found: dict[str, Estimate] = {}
    for name, column in by_run(table).items():
        values = column.to_numpy(float, na_value=np.nan)
        found[str(name)] = mean(values[np.isfinite(values)])
    return as_table(found)


def _labels(table: pd.DataFrame, keys: list[str]) -> list[str]:
    """Text comes first. A number is a label only if the runs share its values."""
    labels, most = ["measure"] * ("measure" in table), table.groupby(keys).size().max()
    left = table.duplicated(keys + labels).sum()
    others = [name for name in table if name not in (*keys, *labels, "value")]
    for name in sorted(others, key=lambda n: is_numeric_dtype(table[n]) + is_float_dtype(table[n])):
        column = table[name]
        if not left or not all(map(pd.api.types.is_scalar, column.dropna().head(1))):
            continue
        shared = not is_numeric_dtype(column) or column.nunique() <= most
        if shared and (fewer := table.duplicated([*keys, *labels, name]).sum()) < left:
            labels, left = [*labels, name], fewer
    return labels
