"""Any table with rows for each seed, as one number for each seed and measure."""

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_numeric_dtype

from gatescope.statistics.estimates import Estimate, as_table
from gatescope.statistics.seeds import seed_mean

MOST_MEANS = 1000


def by_seed(table: pd.DataFrame) -> pd.DataFrame:
    """A row per seed and a column per measure; none, if a seed's rows can't be told apart.

    The columns that it takes to tell them apart are labels, and the other numbers are measures.
    """
    keys, labels = ["seed"], _labels(table)
    passed = [*keys, *labels, *(Estimate._fields[1:] if "value" in table else ())]
    numeric = [name for name in table if name not in passed and is_numeric_dtype(table[name])]
    kinds = len(table[labels].drop_duplicates()) if labels else 1
    if table.duplicated(keys + labels).any() or not 0 < kinds * len(numeric) <= MOST_MEANS:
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
            named = [name] * (numeric != ["value"] or not words)
            found[", ".join(named + words)] = rows.set_index(keys)[name]
    return pd.concat(found, axis=1, sort=False)


def over_seeds(table: pd.DataFrame) -> pd.DataFrame:
    """Each measure's mean over the seeds in which it is finite."""
    columns = by_seed(table).items()
    return as_table({str(name): seed_mean(finite(each).to_numpy()) for name, each in columns})


def finite(values: pd.Series) -> pd.Series:
    """As floats, or as booleans if they are."""
    values = values.dropna().infer_objects()
    return (
        values if values.dtype == bool else values[np.isfinite(values.astype(float))].astype(float)
    )


def _labels(table: pd.DataFrame) -> list[str]:
    """Columns that have the same values in every seed come first, and fractions last."""

    def repeats(labels: list[str]) -> int:
        return int(table.duplicated(["seed", *labels]).sum())

    seeds, labels = table.groupby("seed"), ["measure"] * ("measure" in table)
    most = seeds.size().max()
    others = [
        name
        for name in table
        if name not in ("seed", "measure", "value")
        and (not is_numeric_dtype(table[name]) or table[name].nunique() <= most)
    ]
    varies = {name: (seeds[name].nunique() != table[name].nunique()).any() for name in others}
    if seeds.ngroups == 1:  # nothing shows what would vary, and a number is likelier to
        varies = {name: is_numeric_dtype(table[name]) for name in others}
    for name in sorted(others, key=lambda name: (varies[name], is_float_dtype(table[name]))):
        labels += [name] * (repeats([*labels, name]) < repeats(labels))
    for name in [name for name in labels if name != "measure"]:
        if not repeats(fewer := [other for other in labels if other != name]):
            labels = fewer
    return labels
