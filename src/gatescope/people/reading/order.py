"""Trials in the order in which they were run, each knowing whether the one before it is there."""

import re

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.people.options import Layout
from gatescope.people.reading.labels import GROUPS
from gatescope.people.reading.sheet import Sheet
from gatescope.people.reading.times import number
from gatescope.people.table import FIELDS
from gatescope.people.words import bare, option, quoted

_CLOCK = re.compile(r"time|onset|clock|start|index|^(row|order|nr|id)$")
_FEWEST_TO_TELL_A_COPY = 8


def in_order(
    trials: pd.DataFrame, rows: Sheet, headers_above: np.ndarray, layout: Layout
) -> pd.DataFrame:
    """Sorts the trials that were read from `rows`, and adds `trial`, `first` and `follows`."""
    numbers = {role: _numbers(rows, role) for role in ("order", "trial")}
    trials = trials.assign(**numbers, run=rows.groups(*GROUPS), export=headers_above)
    sorter = next((role for role in numbers if role in rows.roles), None)
    if sorter is None:
        _check_unbroken(trials, rows)
    else:
        _check_numbers(trials, rows, sorter, layout)
    trials = trials.sort_values(["run", "order", "trial", "line"])
    first, step = trials["run"].diff() != 0, trials["trial"].diff()
    if sorter == "order" and "trial" in rows.roles and "trial" not in layout.columns:
        rows.refuse(
            (~first & (step <= 0)).sort_index().to_numpy(),
            "trial",
            f"the count falls back. If the block began anew there, add "
            f"{option('column', 'trial', rows.name('trial'))}, and otherwise --column trial=",
        )
        if (step == 1).mean() < 0.5:  # it counts something else
            step[:] = np.nan
    first |= step <= 0
    for line in trials["line"][~first & (trials["export"].diff() > 0) & step.isna()][:1]:
        layout.stop_unless_accepted(
            "joins",
            f"{rows.source}, line {line} is below another header, yet in the block of the trial "
            "above. If it begins another block or sitting, give it a file of its own",
        )
    for line in trials["line"][~trials["run"].duplicated(keep=False)][:1]:
        warn(f"{rows.source}, line {line} is alone in its block, so it is not scored")
    follows = ~first & ~(step > 1) & (trials[FIELDS[0]].shift() != "")
    return trials.assign(first=first, follows=follows)


def _numbers(rows: Sheet, role: str) -> np.ndarray:
    numbers = rows.read(role, number, float)
    if role in rows.roles:
        without = f"go by the order of the rows with --column {role}="
        if not (absent := rows.absent(role)).all():
            # Of two loops, the shorter is likely the practice.
            flag, shorter = ("only", "such") if absent.mean() < 0.5 else ("skip", "the numbered")
            remedy = f"leave them out with {option(flag, rows.name(role), '*')}"
            problem = f"if {shorter} rows are practice or not trials, {remedy}"
            rows.refuse(absent, role, f"{problem}. If all are trials to score, {without}")
        rows.refuse(
            np.isnan(numbers) | ((numbers % 1 != 0) & (role == "trial")),
            role,
            f"that is not a trial's number. Name another column with --column {role}=NAME, "
            f"or {without}",
        )
    return numbers


def _check_unbroken(trials: pd.DataFrame, rows: Sheet) -> None:
    """With only the rows' order to go by, a block that comes back means that it was lost."""
    before = trials["run"].groupby(rows.groups("participant", "session")).shift()
    for row in trials[(before != trials["run"]) & trials["run"].duplicated()][:1].itertuples():
        raise rows.ask(
            f"at line {row.line}, block {quoted(row.block)} of {quoted(row.participant)} comes "
            "back after another. If the rows are out of order, name the trials' numbers with "
            "--column trial=NAME; if it is another sitting or person, use --column session=NAME "
            "or --column participant=NAME; if it is a copy, remove it",
            rows.spare(),
        )


def _check_numbers(trials: pd.DataFrame, rows: Sheet, role: str, layout: Layout) -> None:
    """The column that sorts the trials must tell them apart, and be known to give their order."""
    lines = trials.groupby(["run", "order", "trial"], dropna=False)["line"].transform("first")
    for row in trials[lines != trials["line"]][:1].itertuples():
        restart = f"{option('column', 'order', _clock(rows))} "
        restart += option(
            "column", "trial", rows.name("trial") if "trial" in rows.roles else "NAME"
        )
        raise rows.ask(
            f"lines {lines[row.Index]} and {row.line} are both trial {getattr(row, role):g} of one "
            f"block of {quoted(row.participant)}. If the block was restarted, sort by a time with "
            f"{restart}. If the column counts an inner loop, do without it with --column {role}=. "
            "Otherwise tell the rows apart with --column block=NAME, session=NAME or "
            "participant=NAME, or remove the copy",
            rows.spare(),
        )
    if role not in layout.columns:  # it may number the items of a list that was shuffled
        rows.refuse(
            (trials.groupby("run")[role].diff() < 0).to_numpy(),
            role,
            "the row above has a higher number. If the trials were run in the order of the "
            f"numbers, say so with {option('column', role, rows.name(role))}, and if in that of "
            f"the rows, with --column {role}=",
        )


def _clock(rows: Sheet) -> str:
    """The name of a column that rises all through each block."""
    blocks = rows.groups(*GROUPS)
    for place in rows.spare():
        if _CLOCK.search(bare(rows.header[place])):
            times = pd.Series(rows.read(place, number, float))
            if times.notna().all() and not (times.groupby(blocks).diff() <= 0).any():
                return rows.name(place)
    return "NAME"


def check_copies(table: pd.DataFrame, layout: Layout) -> None:
    """Nobody gives the same reaction times twice: a merged file was given beside its parts."""
    timed = table.assign(run=table["first"].cumsum())[table["rt"].notna()]
    prints = pd.util.hash_pandas_object(
        timed[["block", *FIELDS]].assign(
            rt=timed["rt"].round(), count=timed.groupby("run").cumcount()
        ),
        index=False,
    )
    blocks = timed.assign(print=prints // 2**24).groupby("run")
    found = blocks.agg({"file": "first", "participant": "first", "print": "sum"})
    found = found[blocks.size() >= _FEWEST_TO_TELL_A_COPY]
    for keys in ["print", "participant"], ["print"]:
        original = found.groupby(keys)["file"].transform("first")
        for run, row in found[original != found["file"]].head(1).iterrows():
            copy = f"{row['file']} repeats a block of {original[run]}, time for time"
            if "participant" in keys:
                raise GatescopeError(f"{copy}, for {quoted(row['participant'])}: give only one")
            layout.stop_unless_accepted("copies", f"{copy}, under another name: give only one")
