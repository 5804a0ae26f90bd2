"""Finds the header below any title lines, and the headers of other exports that were joined on."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

from gatescope.errors import GatescopeError
from gatescope.people.options import Options
from gatescope.people.reading.answers import codes_of
from gatescope.people.reading.columns import candidates
from gatescope.people.reading.sheet import Row, Sheet, check_size, from_rows
from gatescope.people.words import bare, folded

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # rows from the top
_NUMBER = re.compile(r" ?-?[0-9][0-9.,]*")

Test = Callable[[list[str]], bool]


def header_fit(cells: Sequence[str], options: Options) -> tuple[int, int]:
    """Greatest for the row that is the header: the roles that it names, then its filled cells."""
    filled = [cell for cell in cells if cell.strip()]
    return len(candidates(filled, options)), len(filled)


def header_row(rows: Iterable[Row], options: Options, source: str) -> Row:
    """The likeliest row, unless a header stands above it: that of the first of several exports."""
    top = list(islice(rows, HEADER_WITHIN))
    check_size(source, columns=max((len(cells) for _, cells in top), default=0))
    if not any(cell.strip(f" \xa0{SEPARATORS}") for _, cells in top for cell in cells):
        return 1, []
    best = max(top, key=lambda row: header_fit(row[1], options))
    is_header = header_test(best[1], options)
    return next((row for row in top[: top.index(best)] if is_header(row[1])), best)


def header_test(header: Sequence[str], options: Options) -> Test:
    """Tells whether a row is a header too, with these columns or others, in any order."""
    found, usual = candidates(header, options), options.usual_roles
    roles = options.needed[0], "rt"
    own = {header[index] for role in roles for index in found.get(role, [])[:1]}
    # Values such as `reference` and `correct` are names too, and so tell nothing.
    codes = {""}
    for role in options.roles.values():
        codes.update(role.codes, *map(str.split, role.codes.values()))
    known = {*map(bare, header), *usual} - codes
    telling = {*map(bare, own), *(name for name in usual if usual[name] in roles)} - codes

    def is_header(cells: list[str]) -> bool:
        if len(own) == 2 and own.issubset(cells) and telling.intersection(map(bare, own)):
            return True
        if any(map(_NUMBER.fullmatch, cells)):
            return False
        names = set(map(bare, re.split(f"[{SEPARATORS}]", ",".join(cells)))) - {""}
        return len(names) > 3 and len(names & known) > 1 and bool(names & telling)

    return is_header


def row_test(header: list[str], is_header: Test, options: Options) -> Test:
    """Tells a row from a line of text: it is a header, or has a number and a field's code."""
    found = candidates(header, options)
    coded = [name for name, role in options.task.items() if role.codes]
    known = {i: codes_of(r, header[i], options) for r in coded for i in found.get(r, [])}

    def is_row(cells: list[str]) -> bool:
        shift = len(cells) - len(header)  # at most, by separators within its texts
        near = ((cell, known[i]) for i in known for cell in cells[i : i + shift + 1])
        is_wide = shift >= 0 and any(re.match('"?[0-9]', cell) for cell in cells[1:])
        has_code = any(folded(cell.strip('"')) in codes for cell, codes in near)
        return (is_wide and has_code) or is_header(cells)

    return is_row


def exports(source: str, rows: Iterable[Row], options: Options) -> Iterator[Sheet]:
    """A sheet for each stretch of rows that has other columns. The first row is a header."""
    rows = iter(rows)
    _, header = next(rows, (1, []))
    is_header = header_test(header, options)
    stretch: list[Row] = []
    for (line, cells), (_, below) in pairwise(chain(rows, [(0, [])])):
        if is_header(cells):
            names = _without_labels(cells, header, below)
            if list(map(bare, names)) != list(map(bare, header)):
                check_separated(names, f"{source}, line {line}")
                _check_places(header, names, f"{source}, line {line}", options)
                yield from_rows(source, header, stretch, options)
                header, stretch = names, []
        if len(cells) != 1 or not is_header(below):  # E-Prime puts the file's name above a header
            stretch.append((line, cells))
    yield from_rows(source, header, stretch, options)


def _without_labels(cells: list[str], header: list[str], below: list[str]) -> list[str]:
    """A header's names, without any label, such as a person, that was put on all of its lines."""
    names, known = list(cells), {"", *map(bare, header)}
    for index, (cell, name, value) in enumerate(zip(cells, header, below, strict=False)):
        if cell == value and bare(cell) not in known:
            names[index] = name
    return names


def check_separated(header: list[str], where: str) -> None:
    if sum(map(bool, header)) == 1:
        raise GatescopeError(f"{where} has one column: use commas, semicolons or tabs throughout")


def _check_places(above: list[str], header: list[str], where: str, options: Options) -> None:
    """Stops if a column that the user gave by its place is another one in this export."""
    given = *options.columns.values(), *options.only, *options.skip, *options.exclude
    for number in map(int, re.findall(r"(?<![^ +])#([0-9]{1,6})\b", " ".join(map(str, given)))):
        place = slice(number - 1, number)
        if list(map(bare, header[place])) != list(map(bare, above[place])):
            raise GatescopeError(f"{where} is a header with another column at #{number}: name it")
