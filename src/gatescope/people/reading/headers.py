"""Finds the header below any title lines, and the headers of other exports that were joined on."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise

from gatescope.errors import GatescopeError
from gatescope.people.options import CODES, Layout
from gatescope.people.reading.columns import NAMES, NEEDED, candidates
from gatescope.people.reading.sheet import Row, Sheet, empty, from_rows
from gatescope.people.words import bare

SEPARATORS = ",;\t|"
MOST_COLUMNS = 16_384
HEADER_WITHIN = 100  # rows from the top
_CODES = {code for codes in CODES.values() for code in codes.split()}
_NUMBER = re.compile(r" ?-?[0-9][0-9.,]*")


def header_fit(cells: Sequence[str], layout: Layout) -> tuple[int, int]:
    """Greatest for the row that is the header: the roles that it names, then its filled cells."""
    filled = [cell for cell in cells if cell.strip()]
    return len(candidates(filled, layout)), len(filled)


def header_row(top: list[Row], layout: Layout, source: str) -> Row:
    """The likeliest row, unless a header stands above it: that of the first of several exports."""
    if any(len(cells) > MOST_COLUMNS for _, cells in top):
        raise GatescopeError(f"{source} has over {MOST_COLUMNS:,} columns: keep those to score")
    if not any(cell.strip() for _, cells in top for cell in cells):
        raise empty(source)
    best = max(top, key=lambda row: header_fit(row[1], layout))
    is_header = header_test(best[1], layout)
    return next((row for row in top[: top.index(best)] if is_header(row[1])), best)


def header_test(header: Sequence[str], layout: Layout) -> Callable[[list[str]], bool]:
    """Tells whether a row is a header too, with these columns or others, in any order."""
    found = candidates(header, layout)
    own = {header[index] for role in ("trial_type", "rt") for index in found.get(role, [])[:1]}
    # Values such as `reference` and `correct` are names too, and so tell nothing.
    known = {*map(bare, header), *(name for each in NAMES.values() for name in each)} - _CODES
    telling = {*map(bare, own), *NAMES["trial_type"], *NAMES["rt"]} - _CODES - {""}

    def is_header(cells: list[str]) -> bool:
        if len(own) == 2 and own.issubset(cells) and telling.intersection(map(bare, own)):
            return True
        if any(map(_NUMBER.fullmatch, cells)):
            return False
        names = set(map(bare, re.split(f"[{SEPARATORS}]", ",".join(cells)))) - {""}
        return len(names) >= len(NEEDED) and len(names & known) > 1 and bool(names & telling)

    return is_header


def exports(source: str, rows: Iterable[Row], layout: Layout) -> Iterator[Sheet]:
    """A sheet for each stretch of rows that has other columns. The first row is a header."""
    rows = iter(rows)
    _, header = next(rows)
    is_header = header_test(header, layout)
    stretch: list[Row] = []
    for (line, cells), (_, below) in pairwise(chain(rows, [(0, [])])):
        if is_header(cells):
            names = _without_labels(cells, header, below)
            if list(map(bare, names)) != list(map(bare, header)):
                _check_places(header, names, f"{source}, line {line}", layout)
                yield from_rows(source, header, stretch)
                header, stretch = names, []
        if len(cells) != 1 or not is_header(below):  # E-Prime puts the file's name above a header
            stretch.append((line, cells))
    yield from_rows(source, header, stretch)


def _without_labels(cells: list[str], header: list[str], below: list[str]) -> list[str]:
    """A label that was put on every line of an export, such as its person, is on its header too."""
    names, known = list(cells), {"", *map(bare, header)}
    for index, (cell, name, value) in enumerate(zip(cells, header, below, strict=False)):
        if cell == value and bare(cell) not in known:
            names[index] = name
    return names


def _check_places(above: list[str], header: list[str], where: str, layout: Layout) -> None:
    if sum(map(bool, header)) == 1:
        raise GatescopeError(f"{where} is a header with another separator: save both exports alike")
    given = " ".join(
        map(str, (*layout.columns.values(), *layout.only, *layout.skip, *layout.exclude))
    )
    for number in map(int, re.findall(r"(?<![^ +])#([0-9]{1,6})\b", given)):
        place = slice(number - 1, number)
        if list(map(bare, header[place])) != list(map(bare, above[place])):
            raise GatescopeError(
                f"{where} is a header with another column at #{number}: "
                "give the column by its name, or score the exports apart"
            )
