"""Reads a lab's files into the table of trials, or stops with the option that would settle a doubt.

`formats` opens a file as sheets of text. For each sheet, `selection` tells trials from other rows
and `columns` gives each role its column; `answers`, `times` and `order` then read the cells.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.people.options import Layout
from gatescope.people.reading import answers, columns, labels, order, selection, times
from gatescope.people.reading.formats import open_sheets
from gatescope.people.reading.practice import check_practice
from gatescope.people.reading.sheet import Sheet, from_frame
from gatescope.people.table import FIELDS, MOST_ROWS, table_of
from gatescope.people.words import listed, printable
from gatescope.waiting import Steps

MOST_FILES = 10_000
_WITHOUT = {
    "participant": "each is taken as one person, named after it",
    "block": "a person's trials in each are taken as one block",
}


def read_trials(files: Sequence[Path] | pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The table of `people.table`."""
    parts, total, matched = [], 0, set()
    without: dict[str, list[str]] = {role: [] for role in _WITHOUT if role not in layout.columns}
    for whole, name in _sheets(files, layout):
        columns.check_present(whole, layout)
        matched |= selection.matched_values(whole, layout)
        sheet, reasons = selection.select(whole, layout)
        places = pd.Series(range(total, total := total + len(sheet)), sheet.lines)
        if total > MOST_ROWS:
            raise GatescopeError(f"the files have over {MOST_ROWS:,} rows: score fewer at once")
        rows = pd.DataFrame({"file": sheet.source, "line": sheet.lines, "reason": reasons})
        if (reasons == "").any():
            sheet = _with_roles(sheet, reasons, layout)
            trials = _trials(sheet, reasons, name, layout)
            rows = pd.concat([trials.assign(file=sheet.source, reason=""), rows[reasons != ""]])
            for role in without.keys() - sheet.roles.keys():
                without[role].append(sheet.source)
        parts.append(rows.set_axis(places[rows["line"]].to_numpy()))
    selection.check_matched(matched, layout)
    table = table_of(parts)
    table["participant"] = labels.one_spelling(table["participant"], layout)
    order.check_copies(table, layout)
    if layout.name_pattern:
        without.pop("participant", None)
    labels.check_one_file_each(without.get("participant", []))
    for role, sources in without.items():
        if sources:
            warn(
                f"no {role} column in {listed(sources, 3)}: {_WITHOUT[role]}. "
                f"Say so with --column {role}="
            )
    return table


def _sheets(files: Sequence[Path] | pd.DataFrame, layout: Layout) -> Iterator[tuple[Sheet, str]]:
    """Each sheet, with the name of its person should it have no column for that."""
    if isinstance(files, pd.DataFrame):
        yield from_frame(files, "the table", layout), "table"
        return
    if not 0 < len(files) <= MOST_FILES:
        raise GatescopeError(f"give from 1 to {MOST_FILES:,} files, not {len(files):,}")
    distinct: dict[Path, Path] = {}
    for path in files:
        if (whole := Path(os.path.realpath(path))) in distinct:
            warn(f"{printable(str(path))} is given twice, and read once")
        distinct.setdefault(whole, path)
    stems = Counter(_stem(path).casefold() for path in distinct.values())
    for path in Steps(distinct.values(), "Reading files"):
        is_enough = stems[_stem(path).casefold()] == 1 and not layout.name_pattern
        name = _stem(path) if is_enough else str(path)
        for title, sheet in open_sheets(path, layout):
            yield sheet, f"{name}:{title}" if title else name


def _stem(path: Path) -> str:
    return Path(re.sub(r"(?i)(?<=.)\.(gz|bz2|xz)$", "", path.name)).stem


def _with_roles(sheet: Sheet, reasons: np.ndarray, layout: Layout) -> Sheet:
    """Gives the roles their columns, once it is sure which rows are trials."""
    is_trial = reasons == ""
    sheet = columns.assign(sheet, labels.GROUPS, is_trial, layout)
    check_practice(sheet[is_trial & ~selection.matching_any(sheet, layout.exclude, layout)], layout)
    sheet = columns.assign_measures(sheet, is_trial, layout)
    selection.check_one_row_each(sheet[is_trial], layout)
    labels.check_groups(sheet[is_trial], selection.HEADER in reasons, layout)
    selection.check_none_skipped(sheet, reasons, layout)
    return sheet


def _trials(sheet: Sheet, reasons: np.ndarray, name: str, layout: Layout) -> pd.DataFrame:
    """A sheet's trials, in the order run."""
    rows = sheet[reasons == ""]
    table = pd.DataFrame({"line": rows.lines, **labels.read(rows, name, layout)})
    excluded = selection.matching_any(rows, layout.exclude, layout)
    table = table.assign(**{f: answers.decoded(rows, f, layout, ~excluded) for f in FIELDS})
    rt = times.milliseconds(rows, table["participant"].to_numpy(), layout)
    outcome = answers.correctness(rows, table["match"].to_numpy(), ~np.isnan(rt), layout)
    table = table.assign(
        outcome=outcome,
        rt=np.where(outcome == "miss", np.nan, rt),
        rt_as_written=rows.text("rt"),
        excluded=excluded,
    )
    headers_above = np.cumsum(reasons == selection.HEADER)[reasons == ""]
    return order.in_order(table, rows, headers_above, layout)
