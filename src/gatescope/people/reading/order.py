"""Trials in the order in which they were run, each knowing whether the one before it is there."""

import numpy as np
import pandas as pd

from gatescope.errors import warn
from gatescope.people.reading.sheet import GROUPS, Sheet
from gatescope.people.reading.times import number
from gatescope.people.words import option


def in_order(trials: pd.DataFrame, rows: Sheet, headers_above: np.ndarray) -> pd.DataFrame:
    """Sorts the trials that were read from `rows`, and adds `trial`, `first` and `follows`."""
    options, numbers = rows.options, {role: _numbers(rows, role) for role in ("order", "trial")}
    trials = trials.assign(**numbers, run=rows.groups(*GROUPS), export=headers_above)
    sorter = next((role for role in numbers if role in rows.roles), "")
    if sorter:
        twice = trials.duplicated(["run", "order", "trial"])
        _stop(rows, twice, "an earlier trial of this block has the same number", sorter)
        if sorter not in options.columns:  # it may number the items of a list that was shuffled
            falls = trials.groupby("run")[sorter].diff() < 0
            _stop(rows, falls, "the row above has a higher number", sorter)
    else:
        before = trials["run"].groupby(rows.groups("participant", "session")).shift()
        returns = (before != trials["run"]) & trials["run"].duplicated()
        _stop(rows, returns, "this block comes back after another", "trial")
    trials = trials.sort_values(["run", "order", "trial", "line"])
    first, step = trials["run"].diff() != 0, trials["trial"].diff()
    if sorter == "order" and "trial" in rows.roles and "trial" not in options.columns:
        _stop(rows, ~first & (step <= 0), "the count falls back", "trial")
        if (step == 1).mean() < 0.5:  # it counts something else
            step[:] = np.nan
    first |= step <= 0
    rows.stop(
        (~first & (trials["export"].diff() > 0) & step.isna()).sort_index(),
        "this is below another header, yet in the block of the trial above. If it begins another "
        "block or sitting, give it a file of its own",
        accept="joins",
    )
    for line in trials["line"][~trials["run"].duplicated(keep=False)][:1]:
        warn(f"{rows.source}, line {line} is alone in its block, so it is not scored")
    is_known = trials[options.task[options.needed[0]].field] != ""
    follows = ~first & ~(step > 1) & is_known.shift(fill_value=False)
    return trials.assign(first=first, follows=follows)


def _numbers(rows: Sheet, role: str) -> np.ndarray:
    numbers = rows.read(role, number, float)
    if role in rows.roles:
        only, skip = (option(flag, rows.name(role), "*") for flag in ("only", "skip"))
        rows.stop(
            np.isnan(numbers) | ((numbers % 1 != 0) & (role == "trial")),
            f"this trial has no number. If such rows are practice or not trials, give {only}, and "
            f"if the numbered ones are, {skip}. Otherwise name another column with --column "
            f"{role}=NAME, or go by the order of the rows with --column {role}=",
            [role],
        )
    return numbers


def _stop(rows: Sheet, marked: pd.Series, problem: str, role: str) -> None:
    """Stops at trials whose order is in doubt, with the remedy for each thing that can cause it."""
    own, count = (rows.name(each) if each in rows.roles else "NAME" for each in (role, "trial"))
    rows.stop(
        marked.sort_index(),
        f"{problem}. If the rows are out of order, sort them with {option('column', role, own)}. "
        f"If the numbers are of items or of an inner loop, do without with --column {role}=. If "
        "the block was restarted, sort by a time with --column order=NAME "
        f"{option('column', 'trial', count)}. If it is another block, sitting or person, give "
        "--column block=NAME, session=NAME or participant=NAME. If it is a copy, remove it",
        [each for each in (*GROUPS, "order", "trial") if each in rows.roles] + rows.spare(),
    )
