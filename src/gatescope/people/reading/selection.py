"""Which of a sheet's rows are trials."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gatescope.errors import unknown
from gatescope.people.options import spellings
from gatescope.people.reading import columns
from gatescope.people.reading.sheet import GROUPS, Sheet
from gatescope.people.words import ABSENT, bare, folded, printable, quoted

HEADER, SKIPPED = "repeated header", "skipped"
_FEWEST_RUNS = 20


def select(sheet: Sheet) -> tuple[Sheet, np.ndarray]:
    """The sheet with columns for the task's fields, and for each row that is no trial, why."""
    options = sheet.options
    others = [~_matching(sheet, name, values) for name, values in options.only.items()]
    skipped = np.any([matching_any(sheet, options.skip), *others], axis=0)
    sheet = columns.assign(sheet, options.needed, ~skipped | skipped.all())

    def repeats(role: str) -> np.ndarray:
        place = columns.candidates(sheet.header, options)[role][0]
        return sheet.read(place, lambda text: bare(text) == bare(sheet.header[place]), bool)

    reasons = {
        HEADER: repeats(options.needed[0]) & repeats("rt"),
        "not a trial": np.all([sheet.absent(role) for role in options.needed], axis=0),
        SKIPPED: skipped,
    }
    return sheet, np.select(list(reasons.values()), list(reasons), "").astype(object)


def filter_column(sheet: Sheet, name: str) -> int:
    """The column that `--only`, `--skip` or `--exclude` means by its name or its role."""
    header = sheet.header
    found = columns.named(header, name) or columns.candidates(header, sheet.options).get(name)
    if not found:
        raise unknown(f"column of {sheet.source}", name, map(printable, header))
    problem = f"{quoted(name)} may be several columns: choose one, as in '#{found[0] + 1}=VALUE'"
    sheet.stop(len(found) > 1, problem, found)
    return found[0]


def _matching(sheet: Sheet, name: str, values: Any) -> np.ndarray:
    """The rows with one of the values. An empty one stands for an empty cell, and `*` any other."""
    wanted = spellings(values)

    def matches(text: str) -> bool:
        word = folded(text)
        return word in wanted or ("" if word in ABSENT else "*") in wanted

    return sheet.read(filter_column(sheet, name), matches, bool)


def matching_any(sheet: Sheet, filters: Mapping[str, Any]) -> np.ndarray:
    found = [_matching(sheet, name, values) for name, values in filters.items()]
    return np.any([np.zeros(len(sheet), dtype=bool), *found], axis=0)


def unmatched_values(sheet: Sheet) -> set[tuple[str, str]]:
    """The columns and values of `--only`, `--skip` and `--exclude` that no row here has."""
    options, found = sheet.options, set()
    for name, values in (*options.only.items(), *options.skip.items(), *options.exclude.items()):
        # The command line gives `a,b` both whole and in pieces, and either reading may be meant.
        met = [value for value in spellings(values) if _matching(sheet, name, value).any()]
        pieces = set(",".join(spellings(values)).split(","))
        found |= {(name, piece) for piece in pieces - {"", "*", *",".join(met).split(",")}}
    return found


def check_one_row_each(trials: Sheet) -> None:
    """Stops if hardly a trial stands alone, as when Gorilla or jsPsych write a row per screen."""
    run = np.cumsum(np.diff(trials.groups(*GROUPS, *trials.options.needed), prepend=-1) != 0) - 1
    lengths = np.bincount(run)
    trials.stop(
        len(lengths) >= _FEWEST_RUNS and (lengths == 1).mean() <= 0.05,
        "each trial seems to have several rows, such as one for each screen. Keep the screen that "
        "is answered, with its timeouts, by --only COLUMN=VALUE",
        trials.spare(),
        "screens",
    )


def check_none_skipped(sheet: Sheet, reasons: np.ndarray) -> None:
    """Stops at a trial that is skipped within a block, whose neighbours would seem to be joined."""
    skipped = pd.Series((reasons == SKIPPED) & ~sheet.absent(sheet.options.needed[0]))
    # A count of the trials shows the gap by itself.
    if not skipped.any() or ("trial" in sheet.roles and "order" not in sheet.roles):
        return
    # A row with no label is in the block of the row above.
    cells = (
        pd.Series(sheet.read(role, folded, object), dtype="string").mask(sheet.absent(role))
        for role in GROUPS
    )
    blocks = [each.ffill().fillna("") for each in cells]
    between = skipped.groupby(blocks).cumsum().where(reasons == "").dropna().groupby(blocks).diff()
    # As many as stand between all trials are their other screens.
    sheet.stop(
        skipped.index.isin(between.index[between > between.min()]),
        "rows above this trial are skipped from within its block, so a switch could be taken for "
        "a repeat. If they are trials, give --exclude COLUMN=VALUES in place of skipping them. If "
        "a block ends there, name the blocks with --column block=NAME",
        accept="skips",
    )
