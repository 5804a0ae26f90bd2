"""Reads a lab's files into the table of trials, or stops with the option that would settle a doubt.

`formats` opens a file as sheets of text. For each sheet, `selection` tells trials from other rows
and `columns` gives each role its column; `labels`, `answers`, `times` and `order` then read the
cells. Once the right answers are known, `plausibility` looks over the whole table.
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
from gatescope.people.reading.sheet import GROUPS, Sheet, check_size, from_frame
from gatescope.people.table import COLUMNS, FLAGS
from gatescope.people.words import printable, quoted
from gatescope.waiting import Steps

People: TypeAlias = Location | Iterable[Location] | pd.DataFrame
MOST_FILES = 10_000


def read_trials(people: People, options: Options, outputs: Iterable[Path] = ()) -> pd.DataFrame:
    """Reads the files into the table of `people.table`. None may be among the `outputs`."""
    trials, others, unmatched, roles, total = [], [], [], [], 0
    for sheet, name in _sheets(people, options, list(filter(Path.exists, outputs))):
        columns.check_present(sheet)
        unmatched.append(selection.unmatched_values(sheet))
        sheet, reasons = selection.select(sheet)
        index = range(total, total := total + len(sheet))
        check_size("what is given", rows=total)
        rows = pd.DataFrame({"file": sheet.source, "line": sheet.lines, "reason": reasons}, index)
        others.append(rows[reasons != ""])
        if (reasons == "").any():
            sheet = _with_roles(sheet, reasons)
            trials.append(_trials(rows[reasons == ""], sheet, reasons, name))
            roles.append((sheet.source, sheet.roles))
    for name, value in sorted(set.intersection(*unmatched)):  # it is likely misspelt
        problem = f"no row has the value {quoted(value)} of {quoted(name)}"
        options.stop(f"{problem}: correct --only, --skip or --exclude", "unmatched")
    fields = [role.field for role in options.task.values()]
    table = pd.concat([*trials, *others]).reindex(columns=[*COLUMNS, *fields, *FLAGS])
    table[list(FLAGS)] = table[list(FLAGS)].eq(True)
    table["participant"] = labels.one_spelling(table["participant"], options)
    labels.check_unlabelled(roles, options)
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
        sheets = open_sheets(path, options)
        for title, parts in sheets.items():
            yield from ((part, f"{name}:{title}" if len(sheets) > 1 else name) for part in parts)


def _stem(path: Path) -> str:
    return Path(re.sub(r"(?i)(?<=.)\.(gz|bz2|xz)$", "", path.name)).stem


def _with_roles(sheet: Sheet, reasons: np.ndarray) -> Sheet:
    """Gives the roles their columns, once it is sure which rows are trials."""
    is_trial = reasons == ""
    sheet = columns.assign(sheet, GROUPS, is_trial)
    selection.check_practice(sheet[is_trial])
    sheet = columns.assign_measures(sheet, is_trial)
    selection.check_one_row_each(sheet[is_trial])
    labels.check_groups(sheet[is_trial], selection.HEADER in reasons)
    selection.check_none_skipped(sheet, reasons)
    return sheet


def _trials(table: pd.DataFrame, sheet: Sheet, reasons: np.ndarray, name: str) -> pd.DataFrame:
    """Fills in the table of a sheet's trials, and puts it in the order run."""
    rows, options = sheet[reasons == ""], sheet.options
    excluded = selection.matching_any(rows, options.exclude)
    table = table.assign(**labels.read(rows, name), excluded=excluded)
    for key, role in options.task.items():
        is_coded = role.codes and key in rows.roles
        table[role.field] = (
            answers.decoded(rows, key, ~excluded) if is_coded else labels.of(rows, key)
        )
    rt = times.milliseconds(rows, table["participant"].to_numpy())
    table = table.assign(**answers.correctness(rows, table["answer"].to_numpy(), ~np.isnan(rt)))
    table["rt"] = np.where(table["outcome"] == "miss", np.nan, rt)
    table["rt_as_written"] = rows.text("rt")
    return order.in_order(table, rows, np.cumsum(reasons == selection.HEADER)[reasons == ""])
