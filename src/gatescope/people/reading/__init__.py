"""Reads a lab's files into the table of trials, or stops with the option that would settle a doubt.

`formats` opens a file as sheets of text. For each sheet, `selection` tells trials from other rows
and `columns` gives each role its column; `labels`, `answers`, `times` and `order` then read the
cells. Last, `plausibility` looks over the whole table.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.files import Location
from gatescope.people.options import Options
from gatescope.people.reading import answers, columns, labels, order, selection, times
from gatescope.people.reading.formats import open_sheets
from gatescope.people.reading.plausibility import check_plausible
from gatescope.people.reading.practice import check_practice
from gatescope.people.reading.sheet import GROUPS, Sheet, check_size, from_frame
from gatescope.people.table import COLUMNS, FLAGS
from gatescope.people.words import printable, quoted
from gatescope.waiting import Steps

People: TypeAlias = Location | Iterable[Location] | pd.DataFrame
MOST_FILES = 10_000


def read_trials(people: People, options: Options, outputs: Iterable[Path] = ()) -> pd.DataFrame:
    """The table of `people.table`. None of the files may be among the `outputs`."""
    parts, total, unmatched, roles = [], 0, [], []
    for sheet, name in _sheets(people, options, list(filter(Path.exists, outputs))):
        columns.check_present(sheet)
        unmatched.append(selection.unmatched_values(sheet))
        sheet, reasons = selection.select(sheet)
        places = pd.Series(range(total, total := total + len(sheet)), sheet.lines)
        check_size("what is given", total, 0)
        rows = pd.DataFrame({"line": sheet.lines, "reason": reasons})
        if (reasons == "").any():
            sheet = _with_roles(sheet, reasons)
            rows = pd.concat([_trials(sheet, reasons, name), rows[reasons != ""]])
            roles.append((sheet.source, sheet.roles))
        parts.append(rows.assign(file=sheet.source).set_axis(places[rows["line"]].to_numpy()))
    for name, value in sorted(set.intersection(*unmatched)):  # it is likely misspelt
        problem = f"no row has the value {quoted(value)} of {quoted(name)}"
        options.stop(f"{problem}: correct --only, --skip or --exclude", "unmatched")
    fields = [role.field for role in options.task.values()]
    table = pd.concat(parts).reindex(columns=[*COLUMNS, *fields, *FLAGS])
    table[list(FLAGS)] = table[list(FLAGS)].eq(True)
    table = table.sort_values("reason", key=lambda reason: reason != "", kind="stable")
    table["participant"] = labels.one_spelling(table["participant"], options)
    labels.check_unlabelled(roles, options)
    check_plausible(table[table["reason"] == ""], options)
    return table


def _sheets(people: Any, options: Options, outputs: list[Path]) -> Iterator[tuple[Sheet, str]]:
    """Each sheet, with the name of its person should it have no column for that."""
    if isinstance(people, pd.DataFrame):
        yield from_frame(people, "the table", options), "table"
        return
    is_several = isinstance(people, Iterable) and not isinstance(people, str)
    files = list(people) if is_several else [people]
    if not 0 < len(files) <= MOST_FILES or not all(isinstance(f, str | os.PathLike) for f in files):
        raise GatescopeError(
            f"give people's trials as files or as one DataFrame, and from 1 to {MOST_FILES:,} files"
        )
    distinct: dict[str, Path] = {}
    for path in map(Path, files):
        if path.exists() and any(map(path.samefile, outputs)):
            raise GatescopeError(f"{path} is one of the files to score: write somewhere else")
        if (whole := os.path.realpath(path)) in distinct:
            warn(f"{printable(str(path))} is given twice, and read once")
        distinct.setdefault(whole, path)
    stems = Counter(_stem(path).casefold() for path in distinct.values())
    for path in Steps(distinct.values(), "Reading files"):
        is_enough = stems[_stem(path).casefold()] == 1 and not options.name_pattern
        name = _stem(path) if is_enough else str(path)
        for title, sheet in open_sheets(path, options):
            yield sheet, f"{name}:{title}" if title else name


def _stem(path: Path) -> str:
    return Path(re.sub(r"(?i)(?<=.)\.(gz|bz2|xz)$", "", path.name)).stem


def _with_roles(sheet: Sheet, reasons: np.ndarray) -> Sheet:
    """Gives the roles their columns, once it is sure which rows are trials."""
    is_trial = reasons == ""
    sheet = columns.assign(sheet, GROUPS, is_trial)
    check_practice(sheet[is_trial & ~selection.matching_any(sheet, sheet.options.exclude)])
    sheet = columns.assign_measures(sheet, is_trial)
    selection.check_one_row_each(sheet[is_trial])
    labels.check_groups(sheet[is_trial], selection.HEADER in reasons)
    selection.check_none_skipped(sheet, reasons)
    return sheet


def _trials(sheet: Sheet, reasons: np.ndarray, name: str) -> pd.DataFrame:
    """A sheet's trials, in the order run."""
    rows, options = sheet[reasons == ""], sheet.options
    excluded = selection.matching_any(rows, options.exclude)
    table = pd.DataFrame({"line": rows.lines, "reason": "", **labels.read(rows, name)})
    for key, role in options.task.items():
        read = answers.decoded(rows, key, ~excluded) if role.codes else labels.of(rows, key)
        table[role.field] = read
    rt = times.milliseconds(rows, table["participant"].to_numpy())
    outcome = answers.correctness(rows, table["answer"].to_numpy(), ~np.isnan(rt))
    table = table.assign(
        outcome=outcome,
        rt=np.where(outcome == "miss", np.nan, rt),
        rt_as_written=rows.text("rt"),
        excluded=excluded,
    )
    return order.in_order(table, rows, np.cumsum(reasons == selection.HEADER)[reasons == ""])
