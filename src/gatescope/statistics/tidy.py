"""Any table with rows for each seed, as one number for each seed and measure."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_integer_dtype, is_numeric_dtype

from gatescope.statistics.estimates import Estimate, as_table
from gatescope.statistics.seeds import seed_mean

MOST_MEANS = 1000
COLLAPSED = "run_collapsed"  # a column that marks a row's run, and measures nothing
_SAME_ROWS, _SAME_VALUES, _OWN_VALUES = range(3)
_TEXT, _COUNTING, _NUMBERS = range(3)


def by_run(table: pd.DataFrame, declared: Sequence[str] = ()) -> pd.DataFrame:
    """A row per run and a column per measure; none, if a run's rows can't be told apart.

    A run is a seed, of a setting if the table has several. Its rows are told apart by the labels
    that are `declared`, or else by text and by the numbers that all seeds share.
    """
    run = [name for name in ("setting", "seed") if name in table]
    passed = {*run, COLLAPSED, *(Estimate._fields[1:] if "value" in table else ())}
    columns = [name for name in table if name not in passed]
    labels = [name for name in columns if name in declared]
    numeric = [name for name in columns if name not in labels and is_numeric_dtype(table[name])]
    if not labels:
        labels = _labels(table, run, columns)
        numeric = [name for name in numeric if name not in labels]
        fixed = [name for name in numeric if _is_fixed(table, labels, name)]
        if fixed != numeric:  # seeds that differ in nothing, or a lone one, show no label
            numeric = [n for n in numeric if n not in fixed or not _can_label(table[n])]
    kinds = len(table[labels].drop_duplicates()) if labels else 1
    if table.duplicated(run + labels).any() or not 0 < kinds * len(numeric) <= MOST_MEANS:
        return pd.DataFrame()
    found = {}
    groups = table.groupby(labels, sort=False, dropna=False) if labels else [((), table)]
    for values, rows in groups:
        words = [
            f"{name} {value}" if is_numeric_dtype(table[name]) else str(value)
            for name, value in zip(labels, values, strict=True)
        ]
        for name in numeric:
            named = [name] * (numeric != ["value"] or not words)
            found[", ".join(named + words)] = rows.set_index(run)[name]
    return pd.concat(found, axis=1, sort=False)


def over_seeds(table: pd.DataFrame, declared: Sequence[str] = ()) -> pd.DataFrame:
    """Each measure's mean over the seeds in which it is finite."""
    columns = by_run(table, declared).items()
    return as_table({str(name): seed_mean(finite(each).to_numpy()) for name, each in columns})


def finite(values: pd.Series) -> pd.Series:
    """As floats, or as booleans if they are."""
    values = values.dropna().infer_objects()
    return (
        values if values.dtype == bool else values[np.isfinite(values.astype(float))].astype(float)
    )


def _labels(table: pd.DataFrame, run: list[str], columns: list[str]) -> list[str]:
    """The fewest columns that tell a run's rows apart; none, if others would serve as well.

    The most shared come first, and of those text, and then numbers that count up.
    """

    def repeats(labels: list[str]) -> int:
        return int(table.duplicated([*run, *labels]).sum())

    labels = ["measure"] * ("measure" in table)
    others = [name for name in columns if name not in ("measure", "value")]
    ranks = {name: (_unshared(table, name), _kind(table[name])) for name in others}
    for name in sorted(others, key=ranks.__getitem__):
        if ranks[name] <= (_OWN_VALUES, _TEXT):  # numbers of a seed's own are its results
            labels += [name] * (repeats([*labels, name]) < repeats(labels))
    for name in [name for name in reversed(labels) if name != "measure"]:
        if not repeats(fewer := [other for other in labels if other != name]):
            labels = fewer
        elif ranks[name][1] == _NUMBERS:
            rivals = [
                other for other in others if other not in labels and ranks[other] == ranks[name]
            ]
            if any(not repeats([*fewer, other]) for other in rivals):
                return []
    return labels


def _kind(column: pd.Series) -> int:
    if not is_numeric_dtype(column):
        return _TEXT
    values = column.dropna().unique().tolist()
    counts_up = (
        is_integer_dtype(column) and values[:1] in ([0], [1]) and (np.diff(values) == 1).all()
    )
    return _COUNTING if counts_up else _NUMBERS


def _unshared(table: pd.DataFrame, name: str) -> int:
    """How far a column differs between the seeds of any setting. A seed may have fewer rows."""
    worst = _SAME_ROWS
    for _, rows in table.groupby("setting") if "setting" in table else [("", table)]:
        fullest = rows.loc[rows["seed"] == rows["seed"].value_counts().idxmax(), name]
        if not rows[name].isin(fullest).all():
            return _OWN_VALUES
        if rows.groupby(rows.groupby("seed").cumcount())[name].nunique(dropna=False).max() > 1:
            worst = _SAME_VALUES
    return worst


def _is_fixed(table: pd.DataFrame, labels: list[str], name: str) -> bool:
    """Whether the labels decide this column in all runs, as a weight's name does its layer."""
    kinds = len(table.drop_duplicates(labels)) if labels else 1
    return len(table.drop_duplicates([*labels, name])) == kinds


def _can_label(column: pd.Series) -> bool:
    """One value throughout names no row, and true or false is a result."""
    return column.name != "value" and not is_bool_dtype(column) and column.nunique() > 1
