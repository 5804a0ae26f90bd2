"""Which of a sheet's rows are trials."""

from typing import Any

import numpy as np
import pandas as pd

from gatescope.people.options import Layout, Values, spellings
from gatescope.people.reading import columns
from gatescope.people.reading.labels import GROUPS
from gatescope.people.reading.sheet import Sheet
from gatescope.people.reading.times import number
from gatescope.people.table import FIELDS
from gatescope.people.words import ABSENT, bare, folded, option, quoted

HEADER, SKIPPED = "repeated header", "skipped"
_FEWEST_RUNS = 20
_MOST_SCREENS = 12


def select(sheet: Sheet, layout: Layout) -> tuple[Sheet, np.ndarray]:
    """The sheet with columns for the task's fields, and for each row that is no trial, why."""
    others = [~_matching(sheet, name, values, layout) for name, values in layout.only.items()]
    skipped = np.any([matching_any(sheet, layout.skip, layout), *others], axis=0)
    sheet = columns.assign(sheet, FIELDS, ~skipped | skipped.all(), layout)

    def repeats(role: str) -> np.ndarray:
        place = columns.candidates(sheet.header, layout)[role][0]
        return sheet.read(place, lambda text: bare(text) == bare(sheet.header[place]), bool)

    reasons = {
        HEADER: repeats(FIELDS[0]) & repeats("rt"),
        "not a trial": np.all([sheet.absent(field) for field in FIELDS], axis=0),
        SKIPPED: skipped,
    }
    return sheet, np.select(list(reasons.values()), list(reasons), "").astype(object)


def filter_column(sheet: Sheet, name: str, layout: Layout) -> int:
    """The column that `--only`, `--skip` or `--exclude` means by its name or its role."""
    found = columns.named(sheet.header, name) or columns.candidates(sheet.header, layout).get(name)
    if not found:
        raise columns.no_such_column(sheet, name, "--only, --skip or --exclude")
    if len(found) > 1:
        problem = (
            f"{quoted(name)} may be several columns: choose one, as in '#{found[0] + 1}=VALUE'"
        )
        raise sheet.ask(problem, found)
    return found[0]


def _matching(sheet: Sheet, name: str, values: Any, layout: Layout) -> np.ndarray:
    """The rows with one of the values. An empty one stands for an empty cell, and `*` any other."""
    wanted = spellings(values)

    def matches(text: str) -> bool:
        word = folded(text)
        return word in wanted or ("" if word in ABSENT else "*") in wanted

    return sheet.read(filter_column(sheet, name, layout), matches, bool)


def matching_any(sheet: Sheet, filters: Values, layout: Layout) -> np.ndarray:
    found = [_matching(sheet, name, values, layout) for name, values in filters.items()]
    return np.any([np.zeros(len(sheet), dtype=bool), *found], axis=0)


def _filters(layout: Layout) -> list[tuple[str, set[str]]]:
    kinds = layout.only, layout.skip, layout.exclude
    return [(name, spellings(values)) for kind in kinds for name, values in kind.items()]


def matched_values(sheet: Sheet, layout: Layout) -> set[tuple[str, str]]:
    """The filters' columns and values that some row has."""
    return {
        (name, value)
        for name, values in _filters(layout)
        for value in values
        if _matching(sheet, name, [value], layout).any()
    }


def check_matched(matched: set[tuple[str, str]], layout: Layout) -> None:
    """A value that no row has is likely misspelt, and the rows that were meant would be scored."""
    for name, values in _filters(layout):
        # The command line gives `a,b` both whole and in pieces, and either reading may be meant.
        met = {piece for value in values if (name, value) in matched for piece in value.split(",")}
        pieces = {piece for value in values for piece in value.split(",")}
        for value in sorted(pieces - met - {"", "*"}):
            layout.stop_unless_accepted(
                "unmatched",
                f"no row has the value {quoted(value)} of {quoted(name)}: "
                "correct --only, --skip or --exclude",
            )


def check_one_row_each(trials: Sheet, layout: Layout) -> None:
    """Gorilla and jsPsych write a row for each screen, so that no trial ever stands alone."""
    run = np.cumsum(np.diff(trials.groups(*GROUPS, *FIELDS), prepend=-1) != 0) - 1
    lengths = np.bincount(run)
    if len(lengths) < _FEWEST_RUNS or (lengths == 1).mean() > 0.05:
        return
    # The screen to keep is one that most trials have once, and whose times vary the most.
    times, screens = trials.read("rt", number, float), []
    for place in trials.spare():
        values = dict.fromkeys(trials.text(place)[~trials.absent(place)])
        for value in values if len(values) <= _MOST_SCREENS else ():
            rows = trials.text(place) == value
            if rows.mean() <= 0.55 and len(set(run[rows])) > 0.75 * len(lengths):
                variety = pd.Series(np.log(times[rows & (times > 0)])).round(2).nunique()
                screens.append((variety, rows.sum(), option("only", trials.name(place), value)))
    remedy = max(screens)[-1] if screens else "--only COLUMN=VALUE"
    layout.stop_unless_accepted(
        "screens",
        f"{trials.source} seems to have several rows for each trial, such as one for each screen: "
        f"keep those of the response with {remedy}",
    )


def check_none_skipped(sheet: Sheet, reasons: np.ndarray, layout: Layout) -> None:
    """A trial that is skipped within a block would make the next seem to follow the one before."""
    is_trial = reasons == ""
    skipped = pd.Series((reasons == SKIPPED) & ~sheet.absent(FIELDS[0]))
    # A count of the trials shows the gap by itself.
    if not skipped.any() or ("trial" in sheet.roles and "order" not in sheet.roles):
        return
    # A row with no label is in the block of the row above.
    cells = (
        pd.Series(sheet.read(role, folded, object), dtype="string").mask(sheet.absent(role))
        for role in GROUPS
    )
    blocks = [each.ffill().fillna("") for each in cells]
    between = skipped.groupby(blocks).cumsum().where(is_trial).dropna().groupby(blocks).diff()
    # As many as stand between all trials are their other screens.
    if len(after := between.index[between > between.min()]):
        gap = skipped.index[: after[0]][np.flatnonzero(is_trial[: after[0]])[-1] + 1 :]
        removed = {n: _matching(sheet, n, x, layout) for n, x in layout.skip.items()}
        removed |= {n: ~_matching(sheet, n, x, layout) for n, x in layout.only.items()}
        # Beside a skipped trial stand its other screens, which `--only` is the likelier to take.
        name, line = next((n, at) for n in removed for at in gap if removed[n][at] and skipped[at])
        row = np.arange(len(sheet)) == line
        place = filter_column(sheet, name, layout)
        values = set(sheet.text(place)[skipped]) - set(sheet.text(place)[is_trial])
        exclude = option("exclude", name, ",".join(sorted(values)))
        layout.stop_unless_accepted(
            "skips",
            f"{sheet.where(row)} is skipped from within a block, so a switch could be taken for a "
            f"repeat. If such rows are trials, give {exclude} in place of skipping them. If a "
            "block ends there, name the blocks with --column block=NAME",
        )
